"""Finds the span of the program during which each allocation is in use."""

from dataclasses import dataclass

from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal


@dataclass(eq=False)
class Lifetime:
    """An allocation, and the first and last steps of the program at which it is in use."""

    allocation: ir.Operation
    first: int
    last: int
    parallel_loop: ir.Operation | None  # The loop that needs one copy for each worker.


def lifetimes(function: ir.Operation) -> list[Lifetime]:
    """In program order."""
    finder = _Finder()
    finder.visit(traversal.body_of(function), None)
    return finder.found


class _Finder:
    def __init__(self) -> None:
        self.found: list[Lifetime] = []
        self._position = 0
        self._behind: dict[ir.Value, frozenset[Lifetime]] = {}  # What each memref may point into.

    def _reach(self, values: list[ir.Value]) -> frozenset[Lifetime]:
        return frozenset().union(*(self._behind.get(value, ()) for value in values))

    def visit(self, block: ir.Block, parallel_loop: ir.Operation | None) -> set[Lifetime]:
        """Returns the allocations that `block` uses."""
        used: set[Lifetime] = set()
        for operation in traversal.operations(block):
            name = operation.name
            if name == "memref.dim" or (
                name.startswith(("arith.", "math.")) and name != "arith.select"
            ):
                continue
            self._position += 1
            start = self._position
            if name == "memref.alloc":
                self.found.append(Lifetime(operation, start, start, parallel_loop))
                self._behind[operation.result] = frozenset(self.found[-1:])
                continue
            # Whatever goes into an operation may come out of it, as any memref that it makes.
            flowing = self._reach(list(operation.operands))
            touched = set(flowing)
            inside = operation if markers.PARALLEL in operation.attributes else parallel_loop
            for inner in traversal.blocks(operation):
                self._alias(list(inner.arguments), flowing)
                touched |= self.visit(inner, inside)
                flowing |= self._reach(list(traversal.terminator(inner).operands))
            self._alias(list(operation.results), flowing)
            # What a loop uses from outside is in use until the loop ends.
            for lifetime in touched:
                if lifetime.first < start:
                    lifetime.last = self._position
            used |= touched
        return used

    def _alias(self, values: list[ir.Value], targets: frozenset[Lifetime]) -> None:
        if targets:
            self._behind.update({value: targets for value in values if traversal.is_memref(value)})
