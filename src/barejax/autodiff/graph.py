"""The IR that differentiation works on: a jaxpr as nested blocks.

Calls are inlined, each value is defined once, and a block names the values of the blocks around it
directly, where a jaxpr would pass them in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from barejax.core.jax_internals import Aval, Dim, Equation


@dataclass(eq=False)
class Value:
    """An SSA value: an array, or a pytree that is only handed on, such as a tape."""

    array_type: Aval | None = None

    @property
    def aval(self) -> Aval:
        assert self.array_type is not None
        return self.array_type


@dataclass(eq=False)
class Constant(Value):
    """A literal, or an array that the function closes over."""

    data: object = None


@dataclass(eq=False)
class Op:
    """Computes `outputs = apply(*inputs)`. `equation` is None for bookkeeping of our own."""

    apply: Callable[..., Sequence[Any]]
    inputs: list[Value]
    outputs: list[Value]
    equation: Equation | None = None

    @property
    def name(self) -> str:
        return self.equation.primitive.name if self.equation else ""

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params if self.equation else {}

    @property
    def blocks(self) -> list[Block]:
        return []


class Accumulation(Op):
    """A store of what the place held plus a term. The old items are `detached` in that sum."""


@dataclass(eq=False)
class Branch:
    """A `cond`: runs the block that `index` selects."""

    index: Value
    blocks: list[Block]
    outputs: list[Value]
    equation: Equation

    @property
    def inputs(self) -> list[Value]:
        return [self.index]


@dataclass(eq=False)
class Loop:
    """A `while` if it has a `test`, and else a `scan` of `length` iterations.

    The body takes the carried values and a row of each of `scanned`. It gives the carried values
    and a row of each further output. The test reads the body's parameters.
    """

    initial: list[Value]
    scanned: list[Value]
    body: Block
    outputs: list[Value]
    equation: Equation
    test: Block | None = None
    length: Dim | None = None
    reverse: bool = False

    @property
    def inputs(self) -> list[Value]:
        return [*self.initial, *self.scanned]

    @property
    def blocks(self) -> list[Block]:
        return [self.body, self.test] if self.test else [self.body]

    def copy(self) -> Loop:
        """A loop with the same nodes, to which more can be added."""
        body = Block(list(self.body.params), list(self.body.nodes), list(self.body.results))
        return replace(self, initial=list(self.initial), body=body, outputs=list(self.outputs))

    def carry(self, initial: Value, param: Value, result: Value, output: Value) -> None:
        """Adds a carried value after the present ones."""
        slot = len(self.initial)
        self.initial.append(initial)
        self.body.params.insert(slot, param)
        self.body.results.insert(slot, result)
        self.outputs.insert(slot, output)


Node = Op | Branch | Loop


@dataclass(eq=False)
class Block:
    """A sequence of nodes: a whole function, a loop's body or test, or one arm of a branch."""

    params: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


def _identity(x: object) -> list[object]:
    return [x]


def alias(source: Value, name: Value) -> Op:
    return Op(_identity, [source], [name])


def _without_derivative(x: object) -> list[object]:
    return [x]


def detached(source: Value, name: Value) -> Op:
    """An alias that the derivative at hand passes over. A higher one sees an ordinary alias."""
    return Op(_without_derivative, [source], [name])


def is_alias(op: Op) -> bool:
    return op.apply in (_identity, _without_derivative)


def is_detached(op: Op) -> bool:
    return op.apply is _without_derivative


def makers(block: Block) -> dict[Value, Op]:
    """For each value that an op of `block` itself makes, that op."""
    return {value: op for op in block.nodes if isinstance(op, Op) for value in op.outputs}


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes at every depth."""
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from walk(block.nodes)


def captured(node: Node) -> list[Value]:
    """The values from outside `node` that its blocks use."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for inner in walk([node]):
        if inner is not node:
            used.update(dict.fromkeys(inner.inputs))
            defined.update(inner.outputs)
        for block in inner.blocks:
            used.update(dict.fromkeys(block.results))
            defined.update(block.params)
    return [value for value in used if value not in defined and not isinstance(value, Constant)]


def binds_size(node: Node) -> bool:
    return isinstance(node, Op) and node.name == "barejax_bind_size"


def is_while(node: Node) -> bool:
    return isinstance(node, Loop) and node.test is not None
