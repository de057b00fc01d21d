"""Scalar promotion: an item that each iteration of a loop updates stays in a register meanwhile.

LLVM cannot do this for `c[i, j] += a[i, k] * b[k, j]`, since most arrays share one workspace.
"""

from typing import NamedTuple

from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of, is_short_loop
from barejax.pipeline.kernel.shapes import Shape, homes
from barejax.pipeline.loops.polynomials import Polynomials


def promote_items(function: ir.Operation) -> None:
    if any(map(_is_candidate, traversal.nested(function))):
        finder = _Finder(function)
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
    return any(all(traversal.home(i) != body for i in list(x.operands)[2:]) for x in stores)


class _Cell(NamedTuple):
    """The one item of a carried array that a loop stores to."""

    number: int  # Among the carried values.
    accesses: list[ir.Operation]  # In the order of the array's versions.
    store: ir.Operation  # One of them.


class _Finder(Polynomials):
    def __init__(self, function: ir.Operation) -> None:
        super().__init__(function)
        self.found: list[tuple[ir.Operation, list[_Cell]]] = []

    def visit_regions(self, operation: ir.Operation) -> None:
        super().visit_regions(operation)
        if _is_candidate(operation):
            _, arguments, yielded = traversal.loop_carries(operation)
            cells = (self._cell(k, *pair) for k, pair in enumerate(zip(arguments, yielded)))
            if kept := list(filter(None, cells)):
                self.found.append((operation, kept))

    def _cell(self, number: int, array: ir.Value, last: ir.Value) -> _Cell | None:
        body, versions = traversal.home(array), [array]
        accesses: list[ir.Operation] = []
        for version in versions if traversal.is_tensor(array) else ():
            users = sorted(traversal.users(version), key=lambda x: x.name != "tensor.extract")
            for user in users:
                is_store = user.name == "tensor.insert" and user.block == body
                if is_store and version == versions[-1]:
                    versions.append(user.result)
                elif user == traversal.terminator(body) and list(user.operands).count(version) == 1:
                    continue
                elif user.name != "tensor.extract":
                    return None
                accesses.append(user)
        stores = [x for x in accesses if x.name == "tensor.insert"]
        if (
            not stores
            or last != versions[-1]
            or any(x in traversal.terminator(body).operands for x in versions[:-1])
        ):
            return None
        indices, place = _indices(stores[0]), self._place(stores[0])
        own = [x for x in accesses if self._place(x) == place]
        others = (self._place(x) for x in accesses if x not in own)
        is_fixed = all(traversal.home(i) != body for i in indices) and body not in homes(place)
        if (
            is_fixed
            and all(x in own for x in stores)
            and all(self._differ(place, x) for x in others)
        ):
            return _Cell(number, own, stores[0])
        return None

    def _place(self, access: ir.Operation) -> Shape:
        return tuple(map(self.of, _indices(access)))

    def _differ(self, first: Shape, second: Shape) -> bool:
        return any(self.holds(a - b - 1) or self.holds(b - a - 1) for a, b in zip(first, second))


def _indices(access: ir.Operation) -> list[ir.Value]:
    return list(access.operands)[1 + (access.name == "tensor.insert") :]


def _promote(loop: ir.Operation, cells: list[_Cell]) -> None:
    """The loop carries each item in place of its array, which it then only reads."""
    initial = traversal.loop_carries(loop)[0]
    places = {cell.number: _indices(cell.store) for cell in cells}
    start, stop, step = list(loop.operands)[:3]
    old = traversal.body_of(loop)

    def body(counter: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
        *computation, last = traversal.operations(old)
        for operation in computation:
            ir.InsertionPoint.current.insert(operation.detach_from_parent())
        items, arrays = {}, list(carried)
        for cell in cells:
            items[cell.number], arrays[cell.number] = carried[cell.number], initial[cell.number]
            for access in cell.accesses:
                if access.name == "tensor.insert":
                    items[cell.number] = access.operands[0]
                is_load = access.name == "tensor.extract"
                access.result.replace_all_uses_with((items if is_load else initial)[cell.number])
            last.operands[cell.number] = items[cell.number]
        for value, new in zip(old.arguments, [counter, *arrays]):
            value.replace_all_uses_with(new)
        for access in (access for cell in cells for access in cell.accesses):
            access.erase()
        return list(last.operands)

    def run() -> list[ir.Value]:
        starts = [
            tensors.extract(x, places[k]) if k in places else x for k, x in enumerate(initial)
        ]
        results = ops.for_loop(start, stop, step, starts, body)
        for k, place in places.items():
            results[k] = tensors.insert(results[k], initial[k], place)
        return results

    # A loop that does not run must not touch the item, which may not even exist.
    if constant_of(start) is None or constant_of(stop) is None or is_short_loop(loop, 0):
        runs, types = ops.compare("slt", start, stop), list(loop.results.types)
        results = ops.branch(runs, run, lambda: initial, types)
    else:
        results = run()
    for result, new in zip(loop.results, results):
        result.replace_all_uses_with(new)
    loop.erase()
