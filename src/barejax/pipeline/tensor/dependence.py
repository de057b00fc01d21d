"""Dependence analysis: reads a nest of loops as array formulas, if iterations are independent.

A loop is *parallel* if every element that it writes is indexed by its counter. It is *summing* if
none is: those elements, and the numbers that it carries, are then the accumulators of a reduction.
A `while` is a reduction too, with a limit on its steps and a flag that says whether it goes on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Accumulator, Apply, Axis, Index, Node
from barejax.pipeline.kernel.kernel import load
from barejax.pipeline.kernel.reader import LoopReader, UnreadableError, require
from barejax.pipeline.kernel.shapes import Shape, Shapes, homes
from barejax.pipeline.tensor.accesses import (
    Access,
    are_apart,
    is_distinct_in_each_iteration,
    is_within,
)
from barejax.pipeline.tensor.reductions import Carried, Reduction, held_once_ended, merged

# A kernel cannot be interrupted within a tile, so longer reductions are left to the loops.
_MOST_STEPS = 1 << 14  # Of a `while`, which finds out only by trying.
_MOST_TERMS = 1 << 20


@dataclass(frozen=True)
class Nest:
    """A loop nest as formulas: its reductions, and the value that each access writes."""

    reductions: list[Reduction]
    writes: dict[Access, Node]
    obstacles: list[Node]  # If one of these holds beforehand, the formulas must not be evaluated.


def read_nest(loop: ir.Operation, shapes: Shapes) -> Nest | None:
    try:
        return _NestReader(loop, shapes).nest()
    except UnreadableError:
        return None


class _NestReader(LoopReader):
    """Executes a loop nest symbolically, and raises `UnreadableError` at a dependence."""

    def __init__(self, loop: ir.Operation, shapes: Shapes) -> None:
        super().__init__(loop, shapes)
        self._bases, arguments, _ = traversal.loop_carries(loop)
        require(arguments and all(map(traversal.is_tensor, arguments)))
        self._numbers = dict(zip(arguments, range(len(arguments))))
        self._latest = list(arguments)  # Only the latest version of an array may be used.
        self._written: dict[ir.Operation, list[Access]] = {}  # For each loop around them.
        self._axes: dict[ir.Operation, Axis] = {}
        self._writes: dict[Access, Node] = {}
        self._reads: set[Access] = set()
        self._reductions: list[Reduction] = []
        self._obstacles: list[Node] = []
        self._unplanned: set[Axis] = set()  # No array may be as long as one of these.
        self._parallel: tuple[Axis, ...] = ()  # Those of the loops that the reader is in.

    def nest(self) -> Nest:
        self._survey(self._loop, [])
        self._choose_axes()
        self._run_loop(self._loop, self._latest[:])
        for access in (access for access in self._writes if access.array is not None):
            others = {*self._writes, *self._reads} - {access}
            require(is_distinct_in_each_iteration(access))
            require(all(are_apart(access, x) for x in others if x.array == access.array))
        for reduction in self._reductions:
            require(
                all(
                    self._unplanned.isdisjoint(x.axes)
                    for x in expression.loads_in(reduction.values)
                )
            )
            self._limit([axis.extent for axis in reduction.reduced])
        return Nest(self._reductions, self._writes, self._obstacles)

    def _limit(self, extents: list[Index]) -> None:
        if not self._shapes.follows_from_arguments(extents):
            # The product alone could wrap around.
            for count in dict.fromkeys([expression.product(extents), *extents]):
                self._obstacles.append(expression.compare("sgt", count, Index.of(_MOST_TERMS)))

    def _survey(self, operation: ir.Operation, loops: list[ir.Operation]) -> None:
        """Numbers the versions of the arrays, and notes what each loop writes."""
        name, numbers = operation.name, self._numbers

        def hand_over(values: Sequence[ir.Value], receivers: Sequence[ir.Value]) -> None:
            for value, receiver in zip(values, receivers):
                if traversal.is_tensor(receiver):
                    require(value in numbers)
                    numbers[receiver] = numbers[value]

        if name in traversal.LOOPS:
            loops = [*loops, operation]
            self._written[operation] = []
            if operation is not self._loop:
                hand_over(*traversal.loop_carries(operation)[:2])
        elif name == "tensor.insert":
            _, array, *indices = operation.operands
            hand_over([array], [operation.result])
            for loop in loops:
                self._written[loop].append(Access(numbers[array], self._shapes.indices(indices)))
        elif name != "scf.if":
            require(not len(operation.regions))
        blocks = traversal.blocks(operation)
        if name == "scf.while":
            test = blocks.pop(0)
            *computation, condition = traversal.operations(test)
            require(all(x.name.startswith(("arith.", "math.", "complex.")) for x in computation))
            for receivers in (blocks[0].arguments, operation.results):
                hand_over(list(condition.operands)[1:], list(receivers))
        for block in blocks:
            for inner in traversal.operations(block):
                self._survey(inner, loops)
            if name != "scf.while":
                hand_over(list(traversal.terminator(block).operands), list(operation.results))

    def _choose_axes(self) -> None:
        shapes, positions = self._shapes, {}
        # Temporaries must not make the workspace's size depend on the data, if it did not before.
        sizes = [size for array in self._bases for size in shapes.of(array)]
        is_workspace_fixed = shapes.follows_from_arguments(sizes)
        for loop, writes in self._written.items():
            if loop.name == "scf.while":
                self._axes[loop] = Axis(Index.of(_MOST_STEPS), reduced=True)
                continue
            counter = traversal.body_of(loop).arguments[0]
            start, stop, step = shapes.indices(list(loop.operands)[:3])
            require(step == 1 and self._inside.isdisjoint(homes([start, stop])))
            is_planned = shapes.follows_from_arguments([start, stop])
            atom, extent = shapes.index(counter).atom, stop - start
            uses = {any(atom in index.operands for index in access.indices) for access in writes}
            require(len(uses) < 2 and (extent.constant is None or extent.constant > 1))
            if not is_planned:  # Bounds that are far apart in the wrong order would wrap `extent`.
                extent = shapes.shared("arith.maxsi", stop, start) - start
            elif any(factor < 0 for factor in extent.terms.values()):
                extent = shapes.shared("arith.maxsi", extent, ZERO)
            self._axes[loop] = Axis(extent, reduced=uses != {True})
            if is_workspace_fixed and not is_planned:
                require(self._axes[loop].reduced)
                self._unplanned.add(self._axes[loop])
            positions[atom] = self._nodes[counter] = start + self._axes[loop]
        for writes in self._written.values():
            moved = (
                Access(x.array, _as_shape(expression.rewrite(x.indices, positions))) for x in writes
            )
            writes[:] = dict.fromkeys(moved)

    def _results(self, operation: ir.Operation, guard: Node | None) -> list[Node]:
        name, operands = operation.name, list(operation.operands)
        if name == "scf.for":
            require(guard is None)
            return self._run_loop(operation, operands[3:])
        if name == "scf.while":
            return self._run_while(operation, guard)
        if traversal.is_check(operation):
            (condition,) = self._operands(operation)
            if condition.axes:
                self._give_up_if(expression.both(guard, condition))
            else:  # A check that is the same in every iteration may be what makes the loads valid.
                require(not expression.loads_in([condition]))
                self._obstacles.append(condition)
            return []
        if name == "scf.if":
            return self._branch(operation, guard)
        if name == "tensor.extract" and operands[0] in self._numbers:
            access = self._cell(operands[0], self._operands(operation, skip=1))
            self._reads.add(access)
            return [self._read(access, guard)]
        if name == "tensor.insert":
            value, _, *indices = self._operands(operation)
            access = self._cell(operands[1], indices)
            require(access in next(iter(self._written.values())))
            self._writes[access] = value
            self._advance([operation.result])
            return [ZERO]
        if name == "tensor.extract":
            place = _as_shape(self._operands(operation, skip=1))
            guard = self._needed(guard, operands[0], place)
        return super()._results(operation, guard)

    def _needed(self, guard: Node | None, array: ir.Value, place: Shape) -> Node | None:
        return None if is_within(place, self._shapes.of(array)) else guard

    def _cell(self, array: ir.Value, indices: Sequence[Node]) -> Access:
        self._check_latest([array])
        return Access(self._numbers[array], _as_shape(indices))

    def _flag(self) -> Access:
        return Access(None, _as_shape(self._parallel))

    def _give_up_if(self, condition: Node) -> None:
        flag = self._flag()
        self._writes[flag] = Apply("arith.ori", (self._read(flag), condition), types.integer(1))

    def _cells_of(self, loop: ir.Operation) -> list[Access]:
        tests = (x.operands[0] for x in traversal.nested(loop) if traversal.is_check(x))
        has_checks = any(traversal.home(test) in self._inside for test in tests)
        return [*self._written[loop], *[self._flag()] * has_checks]

    def _read(self, access: Access, guard: Node | None = None) -> Node:
        if access in self._writes:
            return self._writes[access]
        if access.array is None:
            return expression.constant(0, types.integer(1))
        array = self._bases[access.array]
        return load(array, access.indices, self._needed(guard, array, access.indices))

    def _check_latest(self, values: Sequence[ir.Value]) -> None:
        for array in filter(traversal.is_tensor, values):
            require(array in self._numbers and self._latest[self._numbers[array]] == array)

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
        require(list(map(self._numbers.get, yielded)) == list(map(self._numbers.get, like)))
        return values

    def _branch(self, branch: ir.Operation, guard: Node | None) -> list[Node]:
        (condition,), results = self._operands(branch), list(branch.results)
        before, latest, sides = self._writes, self._latest, []
        for block, taken in zip(
            traversal.blocks(branch), (condition, expression.negated(condition))
        ):
            self._writes, self._latest = dict(before), latest[:]
            values = self._run_block(block, expression.both(guard, taken), results)
            sides.append((values, self._writes))
        require(len(sides) == 2)
        (first, first_cells), (second, second_cells) = sides
        self._writes, self._latest = dict(before), latest[:]
        for access in {**first_cells, **second_cells}:
            pair = (
                writes.get(access) or self._read(access) for writes in (first_cells, second_cells)
            )
            self._writes[access] = expression.select(condition, *pair)
        self._advance(results)
        return [expression.select(condition, *pair) for pair in zip(first, second)]

    def _run_loop(self, loop: ir.Operation, initial: list[ir.Value]) -> list[Node]:
        body = traversal.body_of(loop)
        _, *arguments = body.arguments
        axis, outer = self._axes[loop], self._parallel
        self._check_latest(initial)
        self._advance(arguments)
        if axis.reduced:
            results = self._run_sum(loop, axis)
        else:
            require(all(map(traversal.is_tensor, arguments)))
            self._parallel = (*outer, axis)
            results = self._run_block(body, None, arguments)
            self._parallel = outer
        self._advance(list(loop.results))
        return results

    def _run_sum(self, loop: ir.Operation, axis: Axis) -> list[Node]:
        body = traversal.body_of(loop)
        _, *arguments = body.arguments
        numbers = [k for k, argument in enumerate(arguments) if not traversal.is_tensor(argument)]
        writes = self._cells_of(loop)
        extents = {frozenset(access.axes) for access in writes}
        extents |= {frozenset(self._parallel)} if numbers else set()
        require(len(extents) == 1 and all(extents))
        parallel = writes[0].axes if writes else self._parallel
        given = self._operands(loop, skip=3)
        initial = (*(given[k] for k in numbers), *map(self._read, writes))
        require(all(node.type is not None for node in initial))

        def bind(nodes: Sequence[Accumulator], values: Sequence[ir.Value]) -> None:
            self._nodes.update((values[k], node) for k, node in zip(numbers, nodes))
            self._writes.update(zip(writes, nodes[len(numbers) :]))

        accumulators = tuple(Accumulator(node.type, [*parallel, axis]) for node in initial)
        bind(accumulators, arguments)
        earlier, untouched = len(self._reductions), self._cells_but(writes)
        last = self._run_block(body, None, arguments)
        values = (*(last[k] for k in numbers), *map(self._read, writes))
        require(self._cells_but(writes) == untouched)
        results = tuple(Accumulator(node.type, parallel) for node in initial)
        own = Reduction(parallel, (axis,), accumulators, initial, values, results)
        self._reductions[earlier:] = [merged(own, self._reductions[earlier:])]
        bind(results, list(loop.results))
        return [self._nodes.get(result, ZERO) for result in loop.results]

    def _cells_but(self, writes: list[Access]) -> dict[Access, Node]:
        return {access: value for access, value in self._writes.items() if access not in writes}

    def _run_while(self, loop: ir.Operation, guard: Node | None) -> list[Node]:
        test, body = traversal.blocks(loop)
        arguments, writes = list(test.arguments), self._cells_of(loop)
        numbers = [x for x in arguments if not traversal.is_tensor(x)]
        parallel, axis = self._parallel, self._axes[loop]
        require(parallel and all(set(access.axes) == set(parallel) for access in writes))

        def state(carried: Sequence[Node]) -> list[Node]:
            own = (node for x, node in zip(arguments, carried) if x in numbers)
            return [*own, *map(self._read, writes)]

        def run_test(nodes: Sequence[Node], where: Node | None) -> list[Node]:
            """The condition, and then what the test passes on."""
            self._nodes.update(zip(numbers, nodes))
            self._writes.update(zip(writes, nodes[len(numbers) :]))
            return self.read(test, where)

        self._check_latest(list(loop.operands))
        self._advance(list(body.arguments))
        initial = state(self._operands(loop))
        require(all(node.type is not None for node in initial))
        initial.append(expression.both(guard, run_test(initial, guard)[0]))
        accumulators = [Accumulator(node.type, [*parallel, axis]) for node in initial]
        earlier, untouched, goes_on = (
            len(self._reductions),
            self._cells_but(writes),
            accumulators[-1],
        )
        self._nodes.update(zip(body.arguments, run_test(accumulators, goes_on)[1:]))
        values = state(self._run_block(body, goes_on, arguments))
        require(len(self._reductions) == earlier and self._cells_but(writes) == untouched)
        again = run_test(values, goes_on)[0]
        if self._flag() in writes:
            again = expression.both(again, expression.negated(values[-1]))
        values.append(expression.both(goes_on, again))

        results = [Accumulator(node.type, parallel) for node in initial]
        passed = run_test(results, guard)[1:]
        used = [node for node, result in zip(passed, loop.results) if traversal.is_used(result)]
        wanted = {*expression.postorder(used), *results[len(numbers) :]}
        columns = held_once_ended(
            list(map(Carried, accumulators, initial, values, results)), wanted
        )
        kept_totals, starts, steps, outcomes = zip(*columns)
        self._reductions.append(
            Reduction(parallel, (axis,), kept_totals, starts, steps, outcomes, True)
        )
        self._give_up_if(results[-1])
        self._advance(list(loop.results))
        return passed


def _as_shape(nodes: Sequence[Node]) -> Shape:
    return tuple(map(Index.of, nodes))
