"""Reads a nest of loops that only adds terms to arrays and numbers, as independent sums.

The backward sweep of a gradient is such a nest wherever the forward one only read its inputs.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, External, Index, Node
from barejax.pipeline.kernel.kernel import identity, load
from barejax.pipeline.kernel.reader import LoopReader, UnreadableError, require
from barejax.pipeline.kernel.shapes import Shape, Shapes, homes
from barejax.pipeline.tensor.accesses import is_within

# The operation that each of these is, once its second operand has been negated.
_SUMS = {"addf": "addf", "subf": "addf", "addi": "addi", "subi": "addi", "ori": "ori"}


class Total(Node):
    """`term`, added up over some axes. `step` is an addition of the kind that does it."""

    __slots__ = ("over", "step")
    over: tuple[Axis, ...]
    step: Apply

    def __init__(self, term: Node, over: tuple[Axis, ...], step: Apply) -> None:
        if isinstance(term, Total) and term.step.name == step.name:
            over, step = (*over, *term.over), term.step
            term = term.operands[0]
        super().__init__((term,), term.type)
        self.over, self.step, self.axes = over, step, term.axes - set(over)

    def rebuilt(self, operands: Sequence[Node]) -> Node:
        return Total(operands[0], self.over, self.step)


class _Running(Node):
    """What a carried number, or an item of a carried array, holds at some point."""

    __slots__ = ()

    def __init__(self, type_: ir.Type | None, axes: Sequence[Axis]) -> None:
        super().__init__((), type_)
        self.axes = frozenset(axes)


@dataclass(frozen=True)
class Statement:
    """In the loops over `scope`, an item gets `value`. With a `step`, it gets that added."""

    array: int
    indices: Shape
    scope: tuple[Axis, ...]
    value: Node
    step: Apply | None = None
    guard: Node | None = None  # `value` allows for it already.


@dataclass(frozen=True)
class Accumulations:
    """A nest as statements, and as the formula of each number that it gives."""

    statements: list[Statement]
    numbers: dict[int, Node]  # By position among the results.
    extents: list[Index]  # If one is not positive, the formulas must not be evaluated.
    work: float  # Of the loops as they are.


def read_accumulations(loop: ir.Operation, shapes: Shapes) -> Accumulations | None:
    try:
        return _Reader(loop, shapes).accumulations()
    except UnreadableError:
        return None


class _Reader(LoopReader):
    def __init__(self, loop: ir.Operation, shapes: Shapes) -> None:
        super().__init__(loop, shapes)
        self._bases = traversal.loop_carries(loop)[0]
        self._latest = list(self._bases)  # Only the latest version of an array may be used.
        self._numbers: dict[ir.Value, int] = {}
        self._scope: tuple[Axis, ...] = ()
        self._events: list[Statement] = []  # A read is one whose value is a new `_Running`.
        self._extents: list[Index] = []
        self._visits, self._work = 1.0, 0.0

    def accumulations(self) -> Accumulations:
        results = self._run_loop(self._loop, None, list(range(len(self._bases))))
        numbers = {k: x for k, x in enumerate(results) if not traversal.is_tensor(self._bases[k])}
        arrays = {event.array for event in self._events}
        sums = {array: self._as_sums(array) for array in sorted(arrays)}
        statements = [x for found in sums.values() for x in found or ()]
        roots = [*numbers.values(), *(x.value for x in statements)]
        others = [x for x in self._events if sums[x.array] is None]
        roots += [
            node for x in others if not self._is_read(x) for node in (x.value, x.guard) if node
        ]
        # An array whose items are put to other uses is no mere sum.
        seen = set(expression.postorder(roots))
        plain = {x.array for x in self._events if self._is_read(x) and x.value in seen}
        plain |= {x.array for x in others}
        known, assigned = self._as_assignments(plain)
        statements = [x for x in statements if x.array not in plain]
        values = expression.rewrite([*numbers.values(), *(x.value for x in statements)], known)
        statements = [replace(x, value=y) for x, y in zip(statements, values[len(numbers) :])]
        places = (index for x in self._events for index in x.indices)
        everything = expression.postorder([*values, *places, *(x.value for x in assigned)])
        require(not any(isinstance(node, _Running) for node in everything))
        return Accumulations(
            statements + assigned, dict(zip(numbers, values)), self._extents, self._work
        )

    def _is_read(self, event: Statement) -> bool:
        return event.step is _READ

    def _as_sums(self, array: int) -> list[Statement] | None:
        """None unless each store to `array` adds to what has just been read from its place."""
        found: dict[tuple[Shape, tuple[Axis, ...]], Statement] = {}
        fresh: list[Statement] = []
        for event in (x for x in self._events if x.array == array):
            if self._is_read(event):
                fresh.append(event)
                continue
            place = event.indices, event.scope
            reads = (x.value for x in fresh if (x.indices, x.scope) == place)
            split = next(filter(None, (_split(event.value, read) for read in reads)), None)
            if split is None:
                return None
            term, step = split
            term, fresh = _where(event.guard, term, step), []
            if (earlier := found.get(place)) and earlier.step:
                term = _added(step, earlier.value, term)
            guard = event.guard or (earlier.guard if earlier else None)
            found[place] = replace(event, value=term, step=step, guard=guard)
        return list(found.values())

    def _as_assignments(self, arrays: set[int]) -> tuple[dict[Node, Node], list[Statement]]:
        """What each read of `arrays` finds, and what they end with. No two iterations may meet."""
        known: dict[Node, Node] = {}
        last: dict[int, Statement] = {}
        places: dict[int, Shape] = {}
        for event in (x for x in self._events if x.array in arrays):
            require(places.setdefault(event.array, event.indices) == event.indices)
            base = self._bases[event.array]
            guard = self._needed(event.guard, base, event.indices)
            guard = guard and expression.rewrite([guard], known)[0]
            old = (
                last[event.array].value if event.array in last else load(base, event.indices, guard)
            )
            if self._is_read(event):
                known[event.value] = old
                continue
            axes = [axis for index in event.indices for axis in index.axes]
            require(len(axes) == len(event.scope) and set(axes) == set(event.scope))
            require(all(len(index.axes) < 2 for index in event.indices))
            value = expression.select(event.guard, event.value, old) if event.guard else event.value
            last[event.array] = replace(event, value=expression.rewrite([value], known)[0])
        return known, list(last.values())

    def _needed(self, guard: Node | None, array: ir.Value, place: Shape) -> Node | None:
        return None if guard is None or is_within(place, self._shapes.of(array)) else guard

    def _number_of(self, array: ir.Value) -> int:
        require(array in self._numbers and self._latest[self._numbers[array]] == array)
        return self._numbers[array]

    def _advance(self, arrays: Sequence[ir.Value], numbers: Sequence[int | None]) -> None:
        for array, number in zip(arrays, numbers):
            if number is not None and traversal.is_tensor(array):
                self._numbers[array], self._latest[number] = number, array

    def _numbers_of(self, values: Sequence[ir.Value]) -> list[int | None]:
        return [self._number_of(x) if traversal.is_tensor(x) else None for x in values]

    def _results(self, operation: ir.Operation, guard: Node | None) -> list[Node]:
        name, operands = operation.name, list(operation.operands)
        if name == "scf.for":
            return self._run_loop(operation, guard, self._numbers_of(operands[3:]))
        if name == "scf.if":
            return self._branch(operation, guard)
        require(not len(operation.regions))
        is_address = len(operation.results) == 1 and operation.result.type == types.index()
        self._work += self._visits * (not is_address) * cost_model.instructions(name)
        if name in ("tensor.extract", "tensor.insert"):
            return [self._access(operation, guard)]
        return super()._results(operation, guard)

    def _access(self, operation: ir.Operation, guard: Node | None) -> Node:
        is_store = operation.name == "tensor.insert"
        array = operation.operands[is_store]
        indices = tuple(map(Index.of, self._operands(operation, skip=1 + is_store)))
        if not is_store and array not in self._numbers:
            require(traversal.home(array) not in self._inside)
            return load(array, indices, self._needed(guard, array, indices))
        number = self._number_of(array)
        if not is_store:
            value: Node = _Running(expression.node_type(operation.result.type), self._scope)
            self._events.append(Statement(number, indices, self._scope, value, _READ, guard))
            return value
        require(self._needed(guard, array, indices) is None)
        # Straight after a store elsewhere, it is neither a sum nor an assignment.
        last = next((x for x in reversed(self._events) if x.array == number), None)
        require(last is None or self._is_read(last) or last.indices == indices)
        value = self._node(operation.operands[0])
        self._events.append(Statement(number, indices, self._scope, value, None, guard))
        self._advance([operation.result], [number])
        return ZERO

    def _run_block(
        self, block: ir.Block, guard: Node | None
    ) -> tuple[list[Node], list[int | None]]:
        return self.read(block, guard), self._numbers_of(list(traversal.terminator(block).operands))

    def _branch(self, branch: ir.Operation, guard: Node | None) -> list[Node]:
        (condition,), blocks = self._operands(branch), traversal.blocks(branch)
        require(len(blocks) == 2)
        latest, visits, sides = self._latest, self._visits, []
        self._visits /= 2
        for block, taken in zip(blocks, (condition, expression.negated(condition))):
            loops = (x for each in traversal.operations(block) for x in traversal.nested(each))
            require(all(_few_steps(x) for x in loops if x.name == "scf.for"))
            self._latest = latest[:]
            sides.append(self._run_block(block, expression.both(guard, taken)))
        (first, numbers), (second, others) = sides
        require(numbers == others)
        self._latest, self._visits = latest, visits
        self._advance(list(branch.results), numbers)
        return [expression.select(condition, *pair) for pair in zip(first, second)]

    def _run_loop(
        self, loop: ir.Operation, guard: Node | None, numbers: Sequence[int | None]
    ) -> list[Node]:
        body = traversal.body_of(loop)
        counter, *arguments = body.arguments
        numbers = [k if traversal.is_tensor(x) else None for k, x in zip(numbers, arguments)]
        require(counter.type == types.index())
        start, stop, step, *values = self._operands(loop)

        def run(position: Index, carried: Sequence[Node], where: Node | None) -> list[Node]:
            self._nodes.update(zip([counter, *arguments], [position, *carried]))
            self._advance(arguments, numbers)
            last, yielded = self._run_block(body, where)
            require(yielded == numbers)
            return last

        if steps := _few_steps(loop):
            for count in steps:
                values = run(Index.of(count), values, guard)
        else:
            require(Index.of(step) == 1)
            outer, visits = self._scope, self._visits
            axis, position, within = self._axis(Index.of(start), Index.of(stop))
            self._scope = (*outer, axis)
            self._visits *= max(axis.extent.estimate(), 1) / (2 if within else 1)
            running = [_Running(x.type, self._scope) for x in values]
            last = run(position, running, expression.both(guard, within))
            for k in (k for k, number in enumerate(numbers) if number is None):
                values[k] = _summed(values[k], running[k], last[k], axis, within)
            self._scope, self._visits = outer, visits
        self._advance(list(loop.results), numbers)
        return values

    def _axis(self, start: Index, stop: Index) -> tuple[Axis, Index, Node | None]:
        """A triangular loop runs over all the positions that it ever has, under a condition."""
        low, high = _extreme(start, -1), _extreme(stop, 1)
        require(self._inside.isdisjoint(homes([low, high])))
        axis = Axis(high - low)
        require(axis.extent.constant is None or axis.extent.constant > 1)
        is_wild = not self._shapes.follows_from_arguments([low, high])
        # Temporaries must not make the workspace's size depend on the data, if it did not before.
        sizes = [size for x in self._bases if traversal.is_tensor(x) for size in self._shapes.of(x)]
        require(not is_wild or not self._shapes.follows_from_arguments(sizes))
        # Bounds that are far apart in the wrong order would wrap the extent around.
        self._extents.append(
            self._shapes.shared("arith.maxsi", high, low) - low if is_wild else axis.extent
        )
        position, within = low + axis, None
        if start.axes:
            within = expression.compare("sge", position, start)
        if stop.axes:
            within = expression.both(within, expression.compare("slt", position, stop))
        return axis, position, within


_READ = Apply("read", (), None)


def _extreme(index: Index, sign: int) -> Index:
    """Its greatest value, or its least, over all its axes."""
    for axis in sorted(index.axes, key=lambda x: x.serial):
        slope = index.slope(axis).constant or 0
        index = index + ((axis.extent - 1 if slope * sign > 0 else ZERO) - axis) * slope
    require(not index.axes)
    return index


def _few_steps(loop: ir.Operation) -> range | None:
    start, stop, step = map(constant_of, list(loop.operands)[:3])
    if start is None or stop is None or not step or stop - start > cost_model.TINY * step:
        return None
    return range(start, stop, step) or None


def _bare(term: Node) -> Node:
    """A product without the `0 +` that a cotangent starts with. Only a zero's sign changes."""

    def is_zero(node: Node) -> bool:
        maker = traversal.producer(node.value) if isinstance(node, External) else None
        return bool(
            maker and maker.name == "arith.constant" and maker.attributes["value"].value == 0
        )

    def bare(factor: Node) -> Node:
        is_sum = isinstance(factor, Apply) and factor.name == "arith.addf"
        return factor.operands[1] if is_sum and is_zero(factor.operands[0]) else factor

    if not isinstance(term, Apply) or term.name != "arith.mulf":
        return term
    factors = [*map(bare, term.operands)]
    return term if all(map(operator.is_, factors, term.operands)) else term.rebuilt(factors)


def _summed(start: Node, running: Node, last: Node, axis: Axis, within: Node | None) -> Node:
    if last is running:
        return start
    split = _split(last, running)
    if split is None:
        raise UnreadableError
    term, step = split
    # A program may well compare the last bits of `time += step` with another's.
    require(axis in term.axes or step.name != "arith.addf")
    return _added(step, start, Total(_where(within, term, step), (axis,), step))


def _split(value: Node, running: Node) -> tuple[Node, Apply] | None:
    """The term that `value` adds to `running`, and the addition."""
    if not isinstance(value, Apply) or value.type is None:
        return None
    if value.name == "arith.select":
        condition, *sides = value.operands
        splits = [None if side is running else _split(side, running) for side in sides]
        found = next(filter(None, splits), None)
        if not found or any(x is None and side is not running for x, side in zip(splits, sides)):
            return None
        if any(x and x[1].name != found[1].name for x in splits):
            return None
        terms = (x[0] if x else _nothing(found[1]) for x in splits)
        return expression.select(condition, *terms), found[1]
    if (name := _SUMS.get(value.name.removeprefix("arith."))) is None:
        return None
    step, (left, right) = Apply(f"arith.{name}", (), value.type, value.attributes), value.operands
    is_difference = step.name != value.name
    for total, term in [(left, right), (right, left)][: 2 - is_difference]:
        term = _negated(term, step) if is_difference else term
        if total is running:
            return _bare(term), step
        if total.axes >= running.axes and (inner := _split(total, running)):
            return (_added(step, inner[0], term), step) if inner[1].name == step.name else None
    return None


def _negated(term: Node, step: Apply) -> Node:
    if step.name == "arith.addi":
        return Apply("arith.subi", (_nothing(step), term), term.type)
    if isinstance(term, Apply) and term.name == "arith.mulf":  # It can still fuse with the sum.
        return term.rebuilt([_negated(term.operands[0], step), term.operands[1]])
    return Apply("arith.negf", (term,), term.type)


def _added(step: Apply, left: Node, right: Node) -> Node:
    return Apply(step.name, (left, right), step.type)


def _nothing(step: Apply) -> Node:
    return expression.constant(identity(step), step.type)


def _where(guard: Node | None, term: Node, step: Apply) -> Node:
    if guard is None:
        return term
    if isinstance(term, Total) and term.step.name == step.name:
        return Total(_where(guard, term.operands[0], step), term.over, term.step)
    return expression.select(guard, term, _nothing(step))
