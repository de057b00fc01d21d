"""Emits a kernel as loops of vector code, following its schedule."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Accumulator, Apply, Axis, External, Index
from barejax.pipeline.kernel.kernel import Kernel, identity
from barejax.pipeline.kernel.schedule import Scheduler, varying_nodes
from barejax.pipeline.kernel.writer import ScalarWriter, write_apply
from barejax.pipeline.vectorize import vectors
from barejax.pipeline.vectorize.budget import Budget, chunk_length
from barejax.pipeline.vectorize.dot_units import DotUnit
from barejax.pipeline.vectorize.pacing import paces
from barejax.pipeline.vectorize.skipping import Formulas
from barejax.pipeline.vectorize.vector_emitter import Point, Spot, VectorEmitter
from barejax.pipeline.vectorize.vectors import Lanes

Spots = dict[Axis, list[Spot]]
Body = Callable[[Spots, list[ir.Value]], list[ir.Value]]

# The loops are as the schedule wants them, and LLVM would only spend time on them.
_FINISHED = "#llvm.loop_annotation<unroll = <disable = true>, isVectorized = true>"


def emit_kernel(kernel: Kernel, target: Target, budget: Budget | None) -> None:
    """`kernel` is flat. With a `budget`, it polls if it may run long."""
    if not any(axis.extent == 0 for axis in kernel.parallel):
        _LoopNest(kernel, target, budget).emit()


def _points(spots: Spots) -> list[Point]:
    return [dict(zip(spots, choice)) for choice in itertools.product(*spots.values())]


class _LoopNest:
    """Emits the loops that a `Schedule` describes, with their ragged ends."""

    def __init__(self, kernel: Kernel, target: Target, budget: Budget | None) -> None:
        # In vector code each point has accumulators of its own.
        accumulators = tuple(
            Accumulator(accumulator.type, kernel.axes) for accumulator in kernel.accumulators
        )
        kernel = replace(
            kernel.rewritten(dict(zip(kernel.accumulators, accumulators))),
            accumulators=accumulators,
        )
        self._kernel, self._target = kernel, target
        self._schedule = schedule = Scheduler(kernel, target, lambda x: x.indices[0]).choose()
        has_results_in_lanes = schedule.vector_axis in kernel.parallel
        roots = kernel.roots if has_results_in_lanes else (*kernel.values, *kernel.initial)
        nodes = expression.postorder([*roots, *kernel.targets])
        self._varying = varying_nodes(nodes, schedule.vector_axis, schedule.lanes)
        self._parallel = [axis for axis in schedule.order if not axis.reduced]
        self._reduced = [axis for axis in schedule.order if axis.reduced]
        self._marks = {"loop_annotation": ir.Attribute.parse(_FINISHED)}
        self._budget = budget
        skips = kernel.iterations >= cost_model.SKIPPING_ITERATIONS
        self._initial = Formulas(kernel.initial, (), skips=False)
        self._values = Formulas(kernel.values, [x.guard for x in kernel.targets], skips)
        self._epilogue = Formulas(kernel.epilogue, (), skips)
        self._paces = paces(kernel, [*self._parallel, *self._reduced]) if budget else {}

    def emit(self) -> None:
        self._nest(self._parallel, {}, [], self._compute)

    def _step(self) -> VectorEmitter:
        return VectorEmitter(self._schedule, self._varying, self._target)

    def _nest(
        self, axes: Sequence[Axis], spots: Spots, carried: list[ir.Value], body: Body
    ) -> list[ir.Value]:
        if not axes:
            return body(spots, carried)

        pace = self._paces.get(axes[0])
        work = _at_least_one(pace.work) if pace and not pace.in_chunks else None

        def inner(along: list[Spot], values: list[ir.Value]) -> list[ir.Value]:
            if self._budget and work is not None:
                self._budget.spend_and_poll(work)
            return self._nest(axes[1:], {**spots, axes[0]: along}, values, body)

        return self._sweep(axes[0], carried, inner)

    def _sweep(
        self,
        axis: Axis,
        carried: list[ir.Value],
        body: Callable[[list[Spot], list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        """Whole steps first, and then the ragged end."""
        width = self._schedule.lanes if axis is self._schedule.vector_axis else 1
        span = width * self._schedule.unroll.get(axis, 1)
        head = self._unaligned_head(axis, width)

        def spots(start: Index, count: int) -> list[Spot]:
            return [
                Spot(start + k, Lanes(width, min(width, count - k))) for k in range(0, count, width)
            ]

        def whole(counter: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
            return body(spots(Index.of(External(counter)) * span + head, span), values)

        def single(counter: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
            return body(spots(Index.of(External(counter)), 1), values)

        if axis.extent.constant is not None:
            if head:
                carried = body(spots(ZERO, head), carried)
            steps, rest = divmod(axis.extent.constant - head, span)
            if steps == 1:
                carried = body(spots(Index.of(head), span), carried)
            elif steps > 1:
                carried = self._whole_steps(axis, steps, carried, whole)
            done = head + steps * span
            if rest > 1 and width == 1 and not self._kernel.accumulators:
                return ops.for_loop(done, done + rest, 1, carried, single, self._marks)
            return body(spots(Index.of(done), rest), carried) if rest else carried

        extent = ScalarWriter().value(axis.extent)
        count = ops.value("arith.divsi", [extent, ops.index(span)]) if span > 1 else extent
        carried = self._whole_steps(axis, count, carried, whole)
        if span == 1:
            return carried

        def ragged(start: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
            mask = None
            if width > 1:
                left = ops.value("arith.subi", [extent, start])
                mask = ops.value(
                    "vector.create_mask", [left], types.with_lanes(types.integer(1), width)
                )
            return body([Spot(Index.of(External(start)), Lanes(width, width, mask))], values)

        first = ops.value("arith.muli", [count, ops.index(span)])
        return ops.for_loop(first, extent, width, carried, ragged, self._marks)

    def _whole_steps(
        self,
        axis: Axis,
        count: int | ir.Value,
        carried: list[ir.Value],
        step: Callable[[ir.Value, list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        def some(
            first: int | ir.Value, end: int | ir.Value, values: list[ir.Value]
        ) -> list[ir.Value]:
            return ops.for_loop(first, end, 1, values, step, self._marks)

        pace, budget = self._paces.get(axis), self._budget
        if not (budget and pace and pace.in_chunks):
            return some(0, count, carried)
        stop, work = ops.index(count), pace.work.offset

        def chunk(first: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
            return budget.chunk(first, stop, work, values, some)

        return ops.for_loop(0, stop, chunk_length(work), carried, chunk)

    def _unaligned_head(self, axis: Axis, width: int) -> int:
        """How many elements to do apart so that no later store crosses a cache line."""
        address, extent = self._kernel.targets[0].indices[0], axis.extent.constant
        if (
            self._kernel.accumulators
            or extent is None
            or extent < 8 * width
            or address.slope(axis) != 1
        ):
            return 0
        rest = address - axis - address.offset
        return -address.offset % width if rest.is_multiple_of(width) else 0

    def _compute(self, spots: Spots, _: list[ir.Value]) -> list[ir.Value]:
        kernel, step = self._kernel, self._step()
        # The vector axis goes last, so that one broadcast operand at a time needs a register.
        points = _points(
            dict(sorted(spots.items(), key=lambda x: x[0] is self._schedule.vector_axis))
        )
        if kernel.accumulators:
            reduce = self._reduce_serially if self._schedule.is_serial else self._reduce
            values = reduce(points, step.values(self._initial, points))
            if kernel.epilogue:
                totals = [dict(zip(kernel.totals, row)) for row in values]
                values = step.values(self._epilogue, points, totals)
        else:
            values = step.values(self._values, points)
        step.store(kernel.targets, points, values)
        return []

    def _reduce(self, points: list[Point], initial: list[list[ir.Value]]) -> list[list[ir.Value]]:
        """The accumulators of each point. Each has several chains, which are joined at the end."""
        kernel, innermost = self._kernel, self._reduced[-1]
        combiners = kernel.combiners() or []
        chains, count = self._schedule.unroll.get(innermost, 1), len(kernel.accumulators)
        across_lanes = innermost is self._schedule.vector_axis and self._schedule.lanes > 1
        starts = [] if across_lanes else [value for row in initial for value in row]
        while len(starts) < chains * len(points) * count:
            combiner = combiners[len(starts) % count]
            type_ = types.with_lanes(expression.mlir_type(combiner), self._schedule.lanes)
            starts.append(ops.constant(identity(combiner), type_))

        def advance(spots: Spots, flat: list[ir.Value]) -> list[ir.Value]:
            places = [{**point, **inner} for inner in _points(spots) for point in points]
            old = [flat[k * count : (k + 1) * count] for k in range(len(places))]
            new = self._step().values(
                self._values, places, [dict(zip(kernel.accumulators, x)) for x in old]
            )
            for k, place in enumerate(places):
                lanes = place[innermost].lanes
                if not lanes.is_full:
                    new[k] = [ops.select(lanes.as_mask(), *pair) for pair in zip(new[k], old[k])]
            return [value for row in new for value in row] + flat[len(places) * count :]

        if kernel.ends_early:
            flat = self._until_all_end(points, starts, advance)
        else:
            flat = self._nest(self._reduced, {}, starts, advance)
        results = []
        for p in range(len(points)):
            row = []
            for k in range(count):
                parts = flat[p * count + k :: len(points) * count]
                if len(parts) == 1 and not across_lanes:
                    row.append(parts[0])
                    continue
                join = functools.partial(_join, combiners[k])
                while len(parts) > 1:
                    parts = [*map(join, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :]]
                row.append(
                    join(initial[p][k], vectors.fold(parts[0], join)) if across_lanes else parts[0]
                )
            results.append(row)
        return results

    def _reduce_serially(
        self, points: list[Point], initial: list[list[ir.Value]]
    ) -> list[list[ir.Value]]:
        """The accumulators of each point, which take the steps in order."""
        kernel, dot = self._kernel, self._schedule.dot
        unit = DotUnit(dot, self._target) if dot else None
        factors = Formulas([factor.load for factor in dot.factors] if dot else [], (), skips=False)
        count = len(kernel.accumulators)

        def advance(spots: Spots, flat: list[ir.Value]) -> list[ir.Value]:
            step, rows = self._step(), [flat[k : k + count] for k in range(0, len(flat), count)]
            for inner, k in itertools.product(_points(spots), range(len(points))):
                place = {**points[k], **inner}
                if unit:
                    (items,), lanes = step.values(factors, [place]), inner[self._reduced[-1]].lanes
                    rows[k] = [unit.step(rows[k][0], items, lanes)]
                else:
                    (rows[k],) = step.values(
                        self._values, [place], [dict(zip(kernel.accumulators, rows[k]))]
                    )
            return [value for row in rows for value in row]

        starts = [value for row in initial for value in row]
        flat = self._nest(
            self._reduced, {}, list(map(unit.start, starts)) if unit else starts, advance
        )
        flat = list(map(unit.finish, flat, starts)) if unit else flat
        return [flat[k : k + count] for k in range(0, len(flat), count)]

    def _until_all_end(
        self, points: list[Point], starts: list[ir.Value], advance: Body
    ) -> list[ir.Value]:
        (axis,), count = self._reduced, len(self._kernel.accumulators)
        for k, point in enumerate(points):
            last = (k + 1) * count - 1
            for spot in point.values():
                starts[last] = spot.lanes.restricted(starts[last]).as_mask()

        def goes_on(end: ir.Value, carried: list[ir.Value]) -> ir.Value:
            within = ops.compare("slt", carried[0], end)
            flags = ops.either(carried[count::count])
            return ops.value("arith.andi", [within, vectors.any_lane(flags)])

        def step(carried: list[ir.Value]) -> list[ir.Value]:
            accumulators = advance({axis: [Spot(Index.of(External(carried[0])))]}, carried[1:])
            return [ops.value("arith.addi", [carried[0], ops.index(1)]), *accumulators]

        extent, budget = ScalarWriter().value(axis.extent), self._budget
        if budget is None or axis not in self._paces:
            whole = functools.partial(goes_on, extent)
            return ops.while_loop([ops.index(0), *starts], whole, step)[1:]
        work = self._paces[axis].work.offset

        def chunk(state: list[ir.Value]) -> list[ir.Value]:
            """The state is whether the last chunk was cut off, and then what the steps carry."""
            cut = ops.value("arith.addi", [state[1], ops.index(chunk_length(work))])
            end = ops.value("arith.minsi", [cut, extent])
            carried = ops.while_loop(state[1:], functools.partial(goes_on, end), step)
            done = ops.value("arith.subi", [carried[0], state[1]])
            budget.spend_and_poll(ops.value("arith.muli", [done, ops.index(work)]))
            return [ops.compare("eq", carried[0], cut), *carried]

        first = [ops.constant(True, types.integer(1)), ops.index(0), *starts]
        return ops.while_loop(first, lambda state: state[0], chunk)[2:]


def _at_least_one(work: Index) -> int | ir.Value:
    """An extent may be negative, where a `range` is empty."""
    if work.constant is not None:
        return max(work.constant, 1)
    return ops.value("arith.maxsi", [ScalarWriter().value(work), ops.index(1)])


def _join(combiner: Apply, left: ir.Value, right: ir.Value) -> ir.Value:
    return write_apply(combiner, [left, right], left.type)
