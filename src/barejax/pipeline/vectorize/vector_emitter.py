"""Emits one step of a kernel's loops: straight-line code for a block of neighbouring points."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import (
    ZERO,
    Accumulator,
    Apply,
    Axis,
    Dimension,
    External,
    Index,
    Load,
    Node,
)
from barejax.pipeline.kernel.schedule import SHORT_STRIDE, TRANSPOSED_ROWS, Schedule, lane_stride
from barejax.pipeline.kernel.writer import ScalarWriter, write_apply, write_polynomial
from barejax.pipeline.vectorize import division, pointers, vectors
from barejax.pipeline.vectorize.skipping import Formulas, Skippable, Step
from barejax.pipeline.vectorize.vectors import Lanes

SCALAR = Lanes(1, 1)
_CHOICES = ("arith.select", "arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")


@dataclass(frozen=True, eq=False)
class Spot:
    """Where a loop stands. Along the vector axis, that is where the first lane stands."""

    position: Index
    lanes: Lanes = SCALAR


Point = dict[Axis, Spot]
# A pointer, an element type, an address without its constant part, a stride and a lane count.
_Run = tuple[ir.Value, ir.Type, Index, Index, int]


class VectorEmitter:
    """Emits the vector code for one step of a kernel's loops.

    A node is emitted once for each combination of the spots that it depends on. So a load that does
    not depend on an axis is shared by all the points along it.
    """

    def __init__(self, schedule: Schedule, varying: set[Node], target: Target) -> None:
        self._axis, self._lanes = schedule.vector_axis, schedule.lanes
        self._varying, self._target, self._is_paired = varying, target, schedule.is_paired
        self._values: dict[tuple[object, ...], ir.Value] = {}
        self._externals: dict[ir.Value, External] = {}
        self._blocks: dict[tuple[_Run, int], list[ir.Value]] = {}
        self._scalars = ScalarWriter()
        self._runs: dict[_Run, set[int]] = defaultdict(set)

    def values(
        self,
        formulas: Formulas,
        points: Sequence[Point],
        accumulators: Sequence[dict[Accumulator, ir.Value]] = (),
    ) -> list[list[ir.Value]]:
        """Each root at each point: a vector if the point has the vector axis."""
        for access in (x for x in formulas.steps if isinstance(x, Load) and x.guard is None):
            if self._stride(access) not in (None, 0, 1) and not expression.loads_in(
                access.operands
            ):
                for run, start in (self._run(access, point) for point in points):
                    self._runs[run].add(start)
        if self._is_paired and len(points) == 2:
            self._emit_steps(formulas.steps, points)
        results = []
        for number, point in enumerate(points):
            for accumulator, value in accumulators[number].items() if accumulators else ():
                self._values[self._key(accumulator, point)] = value
            self._emit_steps(formulas.steps, [point])
            lanes = self._lanes if self._axis in point else 1
            results.append([self._widened(root, point, lanes) for root in formulas.roots])
        return results

    def _emit_steps(self, steps: Sequence[Step], points: Sequence[Point]) -> None:
        for step in steps:
            if isinstance(step, Skippable):
                self._emit_unless_skipped(step, points)
            elif len(points) == 2 and isinstance(step, Apply) and self._is_long(step):
                self._emit_side_by_side(step, points)
            else:
                for point in points:
                    self._value(step, point)

    def _is_long(self, node: Apply) -> bool:
        is_vector = node in self._varying and self._axis in node.axes
        return is_vector and cost_model.is_math_function(node.name)

    def _emit_side_by_side(self, node: Apply, points: Sequence[Point]) -> None:
        """A math function takes both vectors as one. Its long chain of steps then comes as two."""
        lanes = self._lanes
        halves = ([self._widened(x, point, lanes) for point in points] for x in node.operands)
        operands = [vectors.shuffle(left, right, range(2 * lanes)) for left, right in halves]
        both = write_apply(node, operands, types.with_lanes(expression.mlir_type(node), 2 * lanes))
        for k, point in enumerate(points):
            half = vectors.pick(both, range(k * lanes, (k + 1) * lanes))
            self._values[self._key(node, point)] = half

    def _emit_unless_skipped(self, part: Skippable, points: Sequence[Point]) -> None:
        wanted = {self._key(x, point): (x, point) for x in part.results for point in points}
        if wanted.keys() <= self._values.keys():
            return
        for point in points:  # What the caches of addresses hold must not come from the branch.
            for node in part.inputs:
                self._value(node, point)
        flags = [self._value(part.condition, point) for point in points]
        if not part.taken:
            flags = [ops.value("arith.xori", [x, ops.constant(1, x.type)]) for x in flags]
        outer = self._values
        kinds = [
            types.with_lanes(expression.mlir_type(x), self._lanes if x in self._varying else 1)
            for x, _ in wanted.values()
        ]

        def computed() -> list[ir.Value]:
            self._values = dict(outer)
            self._emit_steps(part.steps, points)
            return [self._values[key] for key in wanted]

        def unread() -> list[ir.Value]:
            return [ops.constant(0, kind) for kind in kinds]

        values = ops.branch(vectors.any_lane(ops.either(flags)), computed, unread, kinds)
        self._values = outer
        outer.update(zip(wanted, values))

    def store(
        self, targets: Sequence[Load], points: Sequence[Point], values: list[list[ir.Value]]
    ) -> None:
        runs: dict[_Run, dict[int, ir.Value]] = defaultdict(dict)
        for point, row in zip(points, values):
            for target, value in zip(targets, row):
                lanes, stride = self._lanes_for(target, point), self._short_stride(target)
                if lanes.count == 1:
                    write = functools.partial(pointers.store, value, self._pointer(target, point))
                    write() if lanes.mask is None else ops.branch(lanes.mask, write)
                elif stride == 1:
                    self._store_contiguous(value, self._pointer(target, point), lanes)
                elif lanes.mask is not None:
                    vectors.store_masked(value, self._lane_pointers(target, point), lanes)
                elif stride == -1:
                    backwards = vectors.pick(value, range(lanes.active)[::-1])
                    pointers.store(backwards, self._pointer(target, point, lanes.active - 1))
                elif stride is not None and stride > 1:
                    run, start = self._run(target, point)
                    runs[run][start] = value
                else:
                    for number in range(lanes.active):
                        pointers.store(
                            vectors.lane(value, number), self._pointer(target, point, number)
                        )
        for run, by_start in runs.items():
            self._store_runs(run, by_start)

    def _store_contiguous(self, value: ir.Value, pointer: ir.Value, lanes: Lanes) -> None:
        if self._needs_mask(lanes):
            vectors.store_masked(value, pointer, lanes)
            return
        maker = traversal.producer(value)
        if maker is not None and maker.name in _CHOICES and not self._target.has_masks:
            # LLVM would make a masked store of a choice that may keep the old items. That takes
            # several times as long on AMD's processors, and this hides the old items from it.
            stored = pointers.to_stored(value)
            value = ops.value("llvm.freeze", [stored], stored.type)
        pointers.store(vectors.pick(value, range(lanes.active)), pointer)

    def _store_runs(self, run: _Run, by_start: dict[int, ir.Value]) -> None:
        base, scalar, address, spacing, active = run
        stride = spacing.offset
        for starts in _neighbours(by_start, stride):
            if len(starts) == stride:
                whole = vectors.interleave([by_start[start] for start in starts], active)
                pointers.store(whole, self._at(base, address + starts[0], scalar))
                continue
            for start in starts:
                for number in range(active):
                    where = self._at(base, address + start + number * stride, scalar)
                    pointers.store(vectors.lane(by_start[start], number), where)

    def _needs_mask(self, lanes: Lanes) -> bool:
        is_ragged = lanes.active < lanes.count and lanes.active & (lanes.active - 1) != 0
        return lanes.mask is not None or (is_ragged and self._target.has_masks)

    def _lanes_at(self, point: Point) -> Lanes:
        return point[self._axis].lanes if self._axis in point else SCALAR

    def _lanes_for(self, access: Load, point: Point) -> Lanes:
        lanes = self._lanes_at(point)
        if access.guard is None:
            return lanes
        return lanes.restricted(self._widened(access.guard, point, lanes.count))

    def _key(self, node: Node, point: Point) -> tuple[object, ...]:
        return (node, *[point[axis] for axis in node.axes])

    def _value(self, node: Node, point: Point) -> ir.Value:
        key = self._key(node, point)
        value = self._values.get(key)
        if value is None:
            value = self._values[key] = self._emit(node, point)
        return value

    def _widened(self, node: Node, point: Point, lanes: int) -> ir.Value:
        value = self._value(node, point)
        if lanes == 1 or node in self._varying:
            return value
        if (value,) not in self._values:
            self._values[value,] = vectors.splat(value, lanes)
        return self._values[value,]

    def _emit(self, node: Node, point: Point) -> ir.Value:
        lanes = self._lanes if node in self._varying else 1
        is_panel = lanes == 1 and not self._varying.isdisjoint(node.operands)
        if isinstance(node, Apply) and not is_panel:
            operands = [self._widened(operand, point, lanes) for operand in node.operands]
            if (
                lanes > 1
                and self._target.vector_float_bits == 64
                and division.is_better_in_floats(node)
            ):
                return division.in_floats(node.name, *operands)
            return write_apply(node, operands, types.with_lanes(expression.mlir_type(node), lanes))
        if isinstance(node, Load):
            return self._load_vector(node, point) if lanes > 1 else self._load_scalar(node, point)
        if lanes == 1:
            is_outside = isinstance(node, External | Dimension)
            return self._scalars.value(node if is_outside else self._resolve(Index.of(node), point))
        if isinstance(node, Axis):
            first = vectors.splat(self._scalars.value(point[node].position), lanes)
            return ops.value("arith.addi", [first, vectors.lane_numbers(lanes)])
        assert isinstance(node, Index)
        type_ = types.with_lanes(types.index(), lanes)
        return write_polynomial(
            node, lambda atom: self._widened(atom, point, lanes), lambda k: ops.constant(k, type_)
        )

    def _resolve(self, index: Index, point: Point) -> Index:
        """An index at the first lane of `point`, in terms of values outside the step."""
        return index.rebuilt([self._resolve_atom(atom, point) for atom in index.operands])

    def _resolve_atom(self, atom: Node, point: Point) -> Node:
        if isinstance(atom, Axis):
            return point[atom].position
        if not atom.axes and not isinstance(atom, Apply | Load):
            return atom
        if isinstance(atom, Apply) and atom.name == "arith.divui":
            dividend, divisor = (self._resolve(Index.of(x), point) for x in atom.operands)
            width = divisor.constant
            if width and all(
                factor % width == 0 for term, factor in dividend.terms.items() if term
            ):
                return Index({term: factor // width for term, factor in dividend.terms.items()})
            value = ops.value(atom.name, [self._scalars.value(x) for x in (dividend, divisor)])
        else:
            value = self._value(atom, point)
        if value not in self._externals:
            self._externals[value] = External(value)
        return self._externals[value]

    def _at(self, base: ir.Value, address: Index, scalar: ir.Type) -> ir.Value:
        """Points that differ by a constant share the rest of their address."""
        moving = address - address.offset
        key = (base, moving, scalar)
        if key not in self._values:
            count = self._scalars.size(moving)
            self._values[key] = pointers.advance(base, count, scalar, in_bounds=False)
        return pointers.advance(self._values[key], address.offset, scalar, in_bounds=False)

    def _pointer(self, access: Load, point: Point, lane: int = 0) -> ir.Value:
        if lane:
            assert self._axis
            point = {**point, self._axis: Spot(point[self._axis].position + lane)}
        address = self._resolve(access.indices[0], point)
        return self._at(access.source, address, expression.mlir_type(access))

    def _lane_pointers(self, access: Load, point: Point) -> ir.Value:
        offsets = self._widened(access.indices[0], point, self._lanes)
        return pointers.advance(
            access.source, offsets, expression.mlir_type(access), in_bounds=False
        )

    def _stride(self, access: Load) -> Index | None:
        if self._axis is None or self._lanes == 1:
            return ZERO
        return lane_stride(access.indices[0], self._axis, self._varying)

    def _short_stride(self, access: Load) -> int | None:
        stride = self._stride(access)
        step = None if stride is None else stride.constant
        return (
            step if step and abs(step) <= SHORT_STRIDE and (step == 1 or not access.guard) else None
        )

    def _run(self, access: Load, point: Point) -> tuple[_Run, int]:
        address, stride = self._resolve(access.indices[0], point), self._stride(access)
        assert stride is not None
        scalar, active = expression.mlir_type(access), self._lanes_at(point).active
        return (
            access.source,
            scalar,
            address - address.offset,
            self._resolve(stride, point),
            active,
        ), address.offset

    def _load_scalar(self, access: Load, point: Point) -> ir.Value:
        pointer, scalar = self._pointer(access, point), expression.mlir_type(access)
        if access.guard is None:
            return pointers.load(pointer, scalar)
        sides = (lambda: [pointers.load(pointer, scalar)]), (lambda: [ops.constant(0, scalar)])
        return ops.branch(self._value(access.guard, point), *sides, [scalar])[0]

    def _load_vector(self, access: Load, point: Point) -> ir.Value:
        lanes, scalar = self._lanes_for(access, point), expression.mlir_type(access)
        stride = self._short_stride(access)
        if stride == 1:
            pointer = self._pointer(access, point)
            if self._needs_mask(lanes):
                return vectors.load_masked(pointer, scalar, lanes)
            loaded = pointers.load(pointer, scalar, lanes.active)
            return vectors.pick(loaded, range(lanes.active), lanes.count)
        if lanes.mask is not None or self._stride(access) is None:
            return vectors.load_masked(self._lane_pointers(access, point), scalar, lanes)
        load = self._load_scattered if stride is None else self._load_from_run
        return load(*self._run(access, point), lanes)

    def _load_scattered(self, run: _Run, start: int, lanes: Lanes) -> ir.Value:
        """Each lane has a load of its own. Neighbours share those, and transpose what they get."""
        base, scalar, address, stride, active = run
        starts = next(
            x for x in _neighbours({start, *self._runs[run]}, TRANSPOSED_ROWS) if start in x
        )
        width = len(starts)
        is_block = (
            starts[-1] - starts[0] == width - 1
            and width in (4, 8)
            and lanes.count in (width, 2 * width, 4 * width)
        )
        first, width = (starts[0], width) if is_block else (start, 1)
        if (run, first) not in self._blocks:
            places = [self._at(base, address + stride * k + first, scalar) for k in range(active)]
            rows = [pointers.load(place, scalar, width) for place in places]
            rows = vectors.cycled(rows, lanes.count)
            self._blocks[run, first] = vectors.transpose(rows)
        return self._blocks[run, first][start - first]

    def _load_from_run(self, run: _Run, start: int, lanes: Lanes) -> ir.Value:
        """Neighbours share one wide load, which reaches from the first element to the last."""
        base, scalar, address, spacing, active = run
        stride = spacing.offset
        starts = next(x for x in _neighbours({start, *self._runs[run]}, abs(stride)) if start in x)
        reach = (active - 1) * stride
        low, high = starts[0] + min(reach, 0), starts[-1] + max(reach, 0)
        if (run, low, high) not in self._values:
            pointer = self._at(base, address + low, scalar)
            self._values[run, low, high] = pointers.load(pointer, scalar, high - low + 1)
        picks = [start - low + number * stride for number in range(active)]
        return vectors.pick(self._values[run, low, high], picks, lanes.count)


def _neighbours(starts: Iterable[int], stride: int) -> list[list[int]]:
    """Groups of starts that lie within one stride."""
    groups: list[list[int]] = []
    for start in sorted(starts):
        if not groups or start >= groups[-1][0] + stride:
            groups.append([])
        groups[-1].append(start)
    return groups
