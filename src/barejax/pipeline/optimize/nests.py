"""Reads a nest of scalar loops as whole-array formulas, if its trips leave each other alone.

A loop is *parallel* if every element that it writes is indexed by its counter. It is *summing* if
none is: those elements, and the numbers that it carries, are then the totals of a reduction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline import traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, Index, Node, Total
from barejax.pipeline.kernel.kernel import load
from barejax.pipeline.kernel.reader import BodyReader, UnreadableError
from barejax.pipeline.kernel.shapes import Shape, Shapes


class Cell(NamedTuple):
    """An element of one of the arrays that the nest carries, or a flag that a check has failed."""

    array: int | None
    indices: Shape

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis for index in self.indices for axis in index.axes)


@dataclass(frozen=True)
class Sum:
    """A reduction. Later formulas name its outcome by `results`."""

    parallel: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    totals: tuple[Total, ...]
    initial: tuple[Node, ...]
    values: tuple[Node, ...]
    results: tuple[Total, ...]


@dataclass(frozen=True)
class Nest:
    sums: list[Sum]
    cells: dict[Cell, Node]


def read_nest(loop: ir.Operation, shapes: Shapes) -> Nest | None:
    try:
        return _NestReader(loop, shapes).nest()
    except UnreadableError:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise UnreadableError


def _is_check(operation: ir.Operation) -> bool:
    if operation.name != "scf.if" or len(operation.results) or len(traversal.blocks(operation)) > 1:
        return False
    return any(x.name == "cf.assert" for x in traversal.operations(traversal.body_of(operation)))


class _NestReader(BodyReader):
    def __init__(self, loop: ir.Operation, shapes: Shapes) -> None:
        super().__init__(shapes, (), {})
        self._loop = loop
        self._bases, arguments, _ = traversal.loop_carries(loop)
        _require(arguments and all(map(traversal.is_tensor, arguments)))
        self._numbers = dict(zip(arguments, range(len(arguments))))
        self._latest = list(arguments)  # Only the latest version of an array may be used.
        self._written: dict[ir.Value, list[Cell]] = {}  # By the counter of each loop around them.
        self._axes: dict[ir.Value, Axis] = {}
        self._cells: dict[Cell, Node] = {}
        self._reads: set[Cell] = set()
        self._sums: list[Sum] = []
        self._parallel: tuple[Axis, ...] = ()  # Those of the loops that the reader is in.

    def nest(self) -> Nest:
        self._survey(self._loop, [])
        self._choose_axes()
        self._run_loop(self._loop, self._latest[:])
        for cell in (cell for cell in self._cells if cell.array is not None):
            others = {*self._cells, *self._reads} - {cell}
            _require(_is_distinct_on_each_trip(cell))
            _require(all(_are_apart(cell, x) for x in others if x.array == cell.array))
        return Nest(self._sums, self._cells)

    def _survey(self, operation: ir.Operation, counters: list[ir.Value]) -> None:
        """Numbers the versions of the arrays, and notes what each loop writes."""
        name, numbers = operation.name, self._numbers
        if name == "scf.for":
            counters = [*counters, traversal.body_of(operation).arguments[0]]
            self._written[counters[-1]] = []
            initial, arguments, _ = traversal.loop_carries(operation)
            if operation is not self._loop:
                numbers.update((x, numbers[y]) for x, y in zip(arguments, initial) if y in numbers)
        elif name == "tensor.insert":
            _, array, *indices = operation.operands
            _require(array in numbers)
            numbers[operation.result] = numbers[array]
            for counter in counters:
                self._written[counter].append(Cell(numbers[array], self._shapes.indices(indices)))
        elif name != "scf.if":
            _require(not len(operation.regions))
        for block in traversal.blocks(operation):
            for inner in traversal.operations(block):
                self._survey(inner, counters)
            for result, last in zip(operation.results, traversal.terminator(block).operands):
                if traversal.is_tensor(result):
                    _require(last in numbers)
                    numbers[result] = numbers[last]

    def _choose_axes(self) -> None:
        shapes, positions = self._shapes, {}
        for counter, cells in self._written.items():
            start, stop, step = shapes.indices(list(counter.owner.owner.operands)[:3])
            _require(step == 1 and shapes.follows_from_arguments([start, stop]))
            atom, extent = shapes.index(counter).atom, stop - start
            uses = {any(atom in index.operands for index in cell.indices) for cell in cells}
            _require(len(uses) < 2 and (extent.constant is None or extent.constant > 1))
            if any(factor < 0 for factor in extent.terms.values()):
                extent = shapes.shared("arith.maxsi", extent, ZERO)
            self._axes[counter] = Axis(extent, reduced=uses != {True})
            positions[atom] = self._nodes[counter] = start + self._axes[counter]
        for cells in self._written.values():
            moved = (
                Cell(x.array, _as_shape(expression.rewrite(x.indices, positions))) for x in cells
            )
            cells[:] = dict.fromkeys(moved)

    def _results(self, operation: ir.Operation, guard: Node | None) -> list[Node]:
        name, operands = operation.name, list(operation.operands)
        if name == "scf.for":
            _require(guard is None)
            return self._run_loop(operation, operands[3:])
        if _is_check(operation):
            (condition,) = self._operands(operation)
            # A check that is the same on every trip may be what makes the loads valid.
            _require(condition.axes)
            failed, flag = expression.both(guard, condition) or condition, self._flag()
            self._cells[flag] = Apply("arith.ori", (self._read(flag), failed), types.integer(1))
            return []
        if name == "scf.if":
            return self._branch(operation, guard)
        if name == "tensor.extract" and operands[0] in self._numbers:
            cell = self._cell(operands[0], self._operands(operation, skip=1))
            self._reads.add(cell)
            return [self._read(cell, guard)]
        if name == "tensor.insert":
            value, _, *indices = self._operands(operation)
            cell = self._cell(operands[1], indices)
            _require(cell in next(iter(self._written.values())))
            self._cells[cell] = value
            self._advance([operation.result])
            return [ZERO]
        return super()._results(operation, guard)

    def _operands(self, operation: ir.Operation, skip: int = 0) -> list[Node]:
        """An array has no formula, and stands as zero."""
        values = list(operation.operands)[skip:]
        return [ZERO if traversal.is_tensor(x) else self._node(x) for x in values]

    def _cell(self, array: ir.Value, indices: Sequence[Node]) -> Cell:
        self._check_latest([array])
        return Cell(self._numbers[array], _as_shape(indices))

    def _flag(self) -> Cell:
        return Cell(None, _as_shape(self._parallel))

    def _read(self, cell: Cell, guard: Node | None = None) -> Node:
        if cell in self._cells:
            return self._cells[cell]
        if cell.array is None:
            return expression.constant(0, types.integer(1))
        return load(self._bases[cell.array], cell.indices, guard)

    def _check_latest(self, values: Sequence[ir.Value]) -> None:
        for array in filter(traversal.is_tensor, values):
            _require(array in self._numbers and self._latest[self._numbers[array]] == array)

    def _advance(self, values: Sequence[ir.Value]) -> None:
        for array in filter(traversal.is_tensor, values):
            self._latest[self._numbers[array]] = array

    def _run_block(
        self, block: ir.Block, guard: Node | None, like: Sequence[ir.Value]
    ) -> list[Node]:
        """The block must leave each array in the place that `like` gives it."""
        values = self.read(block, guard)
        yielded = list(traversal.terminator(block).operands)
        self._check_latest(yielded)
        _require(list(map(self._numbers.get, yielded)) == list(map(self._numbers.get, like)))
        return values

    def _branch(self, branch: ir.Operation, guard: Node | None) -> list[Node]:
        (condition,), results = self._operands(branch), list(branch.results)
        before, latest, sides = self._cells, self._latest, []
        for block, taken in zip(
            traversal.blocks(branch), (condition, expression.negated(condition))
        ):
            self._cells, self._latest = dict(before), latest[:]
            values = self._run_block(block, expression.both(guard, taken), results)
            sides.append((values, self._cells))
        _require(len(sides) == 2)
        (first, first_cells), (second, second_cells) = sides
        self._cells, self._latest = dict(before), latest[:]
        for cell in {**first_cells, **second_cells}:
            pair = (cells.get(cell) or self._read(cell) for cells in (first_cells, second_cells))
            self._cells[cell] = _choice(condition, *pair)
        self._advance(results)
        return [_choice(condition, *pair) for pair in zip(first, second)]

    def _run_loop(self, loop: ir.Operation, initial: list[ir.Value]) -> list[Node]:
        body = traversal.body_of(loop)
        counter, *arguments = body.arguments
        axis, outer = self._axes[counter], self._parallel
        self._check_latest(initial)
        self._advance(arguments)
        if axis.reduced:
            results = self._run_sum(loop, axis)
        else:
            _require(all(map(traversal.is_tensor, arguments)))
            self._parallel = (*outer, axis)
            results = self._run_block(body, None, arguments)
            self._parallel = outer
        self._advance(list(loop.results))
        return results

    def _run_sum(self, loop: ir.Operation, axis: Axis) -> list[Node]:
        body = traversal.body_of(loop)
        counter, *arguments = body.arguments
        numbers = [k for k, argument in enumerate(arguments) if not traversal.is_tensor(argument)]
        cells = self._written[counter][:]
        if any(map(_is_check, traversal.nested(loop))):
            cells.append(self._flag())
        extents = {frozenset(cell.axes) for cell in cells}
        extents |= {frozenset(self._parallel)} if numbers else set()
        _require(len(extents) == 1 and all(extents))
        parallel = cells[0].axes if cells else self._parallel
        given = self._operands(loop, skip=3)
        initial = (*(given[k] for k in numbers), *map(self._read, cells))
        _require(all(node.type is not None for node in initial))

        def bind(nodes: Sequence[Total], values: Sequence[ir.Value]) -> None:
            self._nodes.update((values[k], node) for k, node in zip(numbers, nodes))
            self._cells.update(zip(cells, nodes[len(numbers) :]))

        totals = tuple(Total(node.type, [*parallel, axis]) for node in initial)
        bind(totals, arguments)
        earlier, untouched = (
            len(self._sums),
            {k: x for k, x in self._cells.items() if k not in cells},
        )
        last = self._run_block(body, None, arguments)
        values = (*(last[k] for k in numbers), *map(self._read, cells))
        _require({k: x for k, x in self._cells.items() if k not in cells} == untouched)
        results = tuple(Total(node.type, parallel) for node in initial)
        own = Sum(parallel, (axis,), totals, initial, values, results)
        self._sums[earlier:] = [_merged(own, self._sums[earlier:])]
        bind(results, list(loop.results))
        return [self._nodes.get(result, ZERO) for result in loop.results]


def _merged(outer: Sum, inside: list[Sum]) -> Sum:
    """A summing loop may hold another only if that just goes on with the same totals."""
    if not inside:
        return outer
    inner = inside[0]
    _require(len(inside) == 1 and len(inner.totals) == len(outer.totals))
    _require(set(zip(inner.initial, inner.results)) == set(zip(outer.totals, outer.values)))
    _require(set(outer.totals).isdisjoint(expression.postorder(inner.values)))
    order = [inner.initial.index(total) for total in outer.totals]
    return replace(
        outer,
        reduced=(*outer.reduced, *inner.reduced),
        totals=tuple(inner.totals[k] for k in order),
        values=tuple(inner.values[k] for k in order),
    )


def _as_shape(nodes: Sequence[Node]) -> Shape:
    return tuple(map(Index.of, nodes))


def _choice(condition: Node, first: Node, second: Node) -> Node:
    return first if first is second else expression.select(condition, first, second)


def _is_distinct_on_each_trip(cell: Cell) -> bool:
    """Whether each index is a fixed place, or that plus a counter of its own."""
    return len(set(cell.axes)) == len(cell.axes) > 0 and all(
        len(index.axes) < 2 and not sum((x * -1 for x in map(Index.of, index.axes)), index).axes
        for index in cell.indices
    )


def _are_apart(first: Cell, second: Cell) -> bool:
    """Whether they differ on an axis on which neither moves."""
    pairs = zip(first.indices, second.indices)
    return any(not a.axes and not b.axes and (a - b).constant for a, b in pairs)
