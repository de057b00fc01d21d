"""Basic blocks, and the graph algorithms that they share with instructions."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from barejax.capture.convert.bytecode.opcodes import ProtectedRange

Vertex = TypeVar("Vertex", bound=Any)


@dataclass(eq=False)
class BasicBlock:
    """Straight-line statements, then `end`, a statement with no body that picks a successor.

    `Pass` has one successor; `Return` and `Raise` have none. The others have two: `If` true and
    false, `For` the body and exhaustion, `Try` the body and the handler, `With` the body and
    where a suppressed exception leads.
    """

    offset: int
    regions: tuple[ProtectedRange, ...]
    statements: list[ast.stmt] = field(default_factory=list)
    end: ast.stmt = field(default_factory=ast.Pass)
    successors: list["BasicBlock"] = field(default_factory=list)


def reverse_postorder(entry: Vertex) -> list[Vertex]:
    """What `entry` reaches, ordered so that only the edges that close a loop go backwards."""
    order, seen = [], {entry}
    path = [(entry, reversed(entry.successors))]
    while path:
        vertex, remaining = path[-1]
        for successor in remaining:
            if successor not in seen:
                seen.add(successor)
                path.append((successor, reversed(successor.successors)))
                break
        else:
            order.append(vertex)
            path.pop()
    return order[::-1]


def predecessors(vertices: list[Vertex]) -> dict[Vertex, list[Vertex]]:
    found: dict[Vertex, list[Vertex]] = {vertex: [] for vertex in vertices}
    for vertex in vertices:
        for successor in vertex.successors:
            found[successor].append(vertex)
    return found


def closure(
    start: Iterable[BasicBlock],
    edges: dict[BasicBlock, list[BasicBlock]],
    stop: Iterable[BasicBlock] = (),
) -> set[BasicBlock]:
    """The blocks that `edges` lead to from `start`, itself included, without entering `stop`."""
    barred = set(stop)
    found, waiting = set(), list(start)
    while waiting:
        block = waiting.pop()
        if block not in found and block not in barred:
            found.add(block)
            waiting += edges[block]
    return found
