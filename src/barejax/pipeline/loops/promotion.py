"""Scalar promotion: an item that each iteration of a loop updates stays in a register meanwhile.

LLVM cannot do this for `c[i, j] += a[i, k] * b[k, j]`, since most arrays share one workspace.
"""

from collections.abc import Iterator
from typing import NamedTuple

from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of, is_short_loop
from barejax.pipeline.kernel.shapes import Shape
from barejax.pipeline.loops.polynomials import Polynomials

_FORMULAS = ("arith.constant", "arith.addi", "arith.subi", "arith.muli", "arith.index_cast")


def promote_items(function: ir.Operation) -> None:
    if any(map(_is_candidate, traversal.nested(function))):
        finder = _CellFinder(function)
        finder.visit(finder.body)
        for loop, cells in finder.found:
            with ir.InsertionPoint(loop), loop.location:
                _promote(loop, cells)


def _is_candidate(loop: ir.Operation) -> bool:
    """Whether it is a loop that stores to some place that its body does not work out."""
    if loop.name != "scf.for":
        return False
    body = traversal.body_of(loop)
    stores = (x for x in traversal.operations(body) if x.name == "tensor.insert")
    return any(all(_is_fixed(index, body) for index in _indices(x)) for x in stores)


class _Cell(NamedTuple):
    """An item of a carried array that a loop stores to, and touches under no other index."""

    number: int  # Among the carried values.
    accesses: list[ir.Operation]  # In the order of the array's versions.
    store: ir.Operation  # One of them.


class _CellFinder(Polynomials):
    def __init__(self, function: ir.Operation) -> None:
        super().__init__(function)
        self.found: list[tuple[ir.Operation, list[_Cell]]] = []

    def visit_regions(self, operation: ir.Operation) -> None:
        super().visit_regions(operation)
        if _is_candidate(operation):
            pairs = enumerate(zip(*traversal.loop_carries(operation)[1:]))
            if cells := [cell for k, pair in pairs for cell in self._cells(k, *pair)]:
                self.found.append((operation, cells))

    def _cells(self, number: int, array: ir.Value, last: ir.Value) -> Iterator[_Cell]:
        body, accesses = traversal.home(array), _accesses(array, last)
        places = {x: self._place(x) for x in accesses}
        stores = {places[x]: x for x in accesses if x.name == "tensor.insert"}
        for place, store in stores.items():
            is_fixed = all(_is_fixed(index, body) for index in _indices(store))
            if is_fixed and all(self._differ(place, x) for x in {*places.values()} - {place}):
                yield _Cell(number, [x for x in accesses if places[x] == place], store)

    def _place(self, access: ir.Operation) -> Shape:
        return tuple(map(self.of, _indices(access)))

    def _differ(self, first: Shape, second: Shape) -> bool:
        return any(self.holds(a - b - 1) or self.holds(b - a - 1) for a, b in zip(first, second))


def _indices(access: ir.Operation) -> list[ir.Value]:
    return list(access.operands)[1 + (access.name == "tensor.insert") :]


def _accesses(array: ir.Value, last: ir.Value) -> list[ir.Operation]:
    """The loads and stores by which `array` becomes `last`. Empty if anything else uses it."""
    body, versions = traversal.home(array), [array]
    accesses: list[ir.Operation] = []
    for version in versions if traversal.is_tensor(array) else ():
        for user in sorted(traversal.users(version), key=lambda x: x.name != "tensor.extract"):
            if user.name == "tensor.insert" and user.block == body and version == versions[-1]:
                versions.append(user.result)
            elif user == traversal.terminator(body) and version == last:
                continue
            elif user.name != "tensor.extract":
                return []
            accesses.append(user)
    is_yielded_once = list(traversal.terminator(body).operands).count(last) == 1
    return accesses if last == versions[-1] and is_yielded_once else []


def _is_fixed(index: ir.Value, body: ir.Block) -> bool:
    """Whether it can be had before the loop. Fusion writes an index out where it is used."""
    if traversal.home(index) != body:
        return True
    maker = traversal.producer(index)
    return bool(
        maker and maker.name in _FORMULAS and all(_is_fixed(x, body) for x in maker.operands)
    )


def _hoisted(index: ir.Value, loop: ir.Operation) -> ir.Value:
    if traversal.home(index) == traversal.body_of(loop):
        maker = traversal.defining_operation(index)
        for operand in maker.operands:
            _hoisted(operand, loop)
        maker.move_before(loop)
    return index


def _promote(loop: ir.Operation, cells: list[_Cell]) -> None:
    """The loop carries each item, and its array has the old one until the loop has ended."""
    initial, old = traversal.loop_carries(loop)[0], traversal.body_of(loop)
    start, stop, step = list(loop.operands)[:3]
    places = [[_hoisted(index, loop) for index in _indices(cell.store)] for cell in cells]

    def body(counter: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        *computation, last = traversal.operations(old)
        for operation in computation:
            ir.InsertionPoint.current.insert(operation.detach_from_parent())
        for value, new in zip(old.arguments, [counter, *carried]):
            value.replace_all_uses_with(new)
        items = carried[len(initial) :]
        for k, cell in enumerate(cells):
            for access in cell.accesses:
                if access.name == "tensor.insert":
                    items[k] = access.operands[0]
                new = items[k] if access.name == "tensor.extract" else access.operands[1]
                items = [new if item == access.result else item for item in items]
                access.result.replace_all_uses_with(new)
        for access in (access for cell in cells for access in cell.accesses):
            access.erase()
        return [*last.operands, *items]

    def run() -> list[ir.Value]:
        starts = [tensors.extract(initial[x.number], place) for x, place in zip(cells, places)]
        results = ops.for_loop(start, stop, step, [*initial, *starts], body)
        for cell, place, item in zip(cells, places, results[len(initial) :]):
            results[cell.number] = tensors.insert(item, results[cell.number], place)
        return results[: len(initial)]

    # A loop that does not run must not touch the item, which may not even exist.
    if constant_of(start) is None or constant_of(stop) is None or is_short_loop(loop, 0):
        runs, types = ops.compare("slt", start, stop), list(loop.results.types)
        results = ops.branch(runs, run, lambda: initial, types)
    else:
        results = run()
    for result, new in zip(loop.results, results):
        result.replace_all_uses_with(new)
    loop.erase()
