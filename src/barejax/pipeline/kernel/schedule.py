"""Chooses the axis that a kernel is vectorised along, and how much of each axis one step covers.

Every figure comes from the target's vector width and register count.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from barejax.core.target import Target
from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model, dot_products, expression, register_tiles
from barejax.pipeline.kernel.dot_products import DotProduct
from barejax.pipeline.kernel.expression import ZERO, Accumulator, Apply, Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel

SHORT_STRIDE = 8  # Up to this stride, lanes are shuffled out of one wide load.
TRANSPOSED_ROWS = 8  # Neighbouring loads of a long stride that are transposed in registers.
_SHORT_AXIS = 4
_MAX_LANES = 16
_MANY_STEPS = 8
_CHOOSING = ("arith.select", "arith.cmpi", "arith.index_cast")


@dataclass(frozen=True)
class Schedule:
    """How a kernel's loops are ordered, vectorised and unrolled."""

    vector_axis: Axis | None
    lanes: int
    unroll: dict[Axis, int]  # In vectors along the vector axis, and in elements along the others.
    order: tuple[Axis, ...]  # The parallel loops from the outside in, and then the reduced ones.
    is_paired: bool = False  # A step takes two vectors, whose instructions alternate.
    is_serial: bool = False  # The unrolled steps of a reduction share their accumulators.
    dot: DotProduct | None = None  # The lanes are terms for the target's dot-product unit.


def varying_nodes(nodes: Iterable[Node], axis: Axis | None, lanes: int) -> set[Node]:
    """Those of `nodes`, given operands first, that differ between the lanes of a vector."""
    varying: set[Node] = set()
    if axis is None or lanes == 1:
        return varying
    for node in nodes:
        inherits = not varying.isdisjoint(node.operands) and not _is_panel(node, axis, lanes)
        if node is axis or isinstance(node, Accumulator) or inherits:
            varying.add(node)
    return varying


def _is_panel(node: Node, axis: Axis, lanes: int) -> bool:
    """Vectors start at multiples of `lanes`, so all lanes of one lie in the same panel."""
    if not isinstance(node, Apply) or node.name != "arith.divui":
        return False
    position, width = map(Index.of, node.operands)
    start = position - axis
    return (
        width.constant is not None
        and not start.axes
        and all(x.is_multiple_of(lanes) for x in (start, width))
    )


def lane_stride(address: Index, axis: Axis, varying: set[Node]) -> Index | None:
    """How far apart the lanes' addresses are; None if that is irregular."""
    if any(atom in varying and atom is not axis for atom in address.operands):
        return None
    slope = address.slope(axis)
    return None if axis in slope.operands else slope


class Scheduler:
    """Chooses the `Schedule` of least estimated cost for a kernel.

    `address` gives a load's position in memory. `reuse` says how often each element of a load is
    read, where the caller could copy the array into a better layout first.
    """

    def __init__(
        self,
        kernel: Kernel,
        target: Target,
        address: Callable[[Load], Index],
        reuse: Callable[[Load], float] | None = None,
    ) -> None:
        self._kernel, self._target, self._reuse = kernel, target, reuse
        self._nodes = expression.postorder([*kernel.values, *kernel.targets])
        self._loads = expression.loads_in(kernel.values)
        self._addresses = {node: address(node) for node in (*self._loads, *kernel.targets)}
        self._address_nodes = expression.postorder(self._addresses.values())
        self._cost = max(expression.cost(self._nodes), 1)
        self._reorderable = kernel.combiners() is not None
        self._native_lanes = self._widest_lanes()

    def choose(self) -> Schedule:
        kernel = self._kernel
        if (dot := self._dot_product()) is not None:
            return self._counted(kernel.reduced[-1], dot)
        candidates = [a for a in kernel.axes if self._reorderable or not a.reduced]
        if not candidates:
            return Schedule(None, 1, {}, kernel.axes)
        axis = min(reversed(candidates), key=self._cost_along)
        lanes = self._lanes(axis)
        scalar_cost = self._cost + len(self._loads) + len(kernel.targets)
        # After one vector copy, LLVM would keep a tiny array as a vector and keep unpacking it.
        is_tiny_copy = kernel.iterations <= cost_model.TINY and self._loads == list(kernel.values)
        if is_tiny_copy or self._cost_along(axis) > cost_model.VECTOR_MARGIN * scalar_cost:
            axis, lanes = (kernel.parallel or candidates)[-1], 1
        if not kernel.accumulators:
            return self._streamed(axis, lanes)
        if self._target.small_code and lanes == 1 and not kernel.ends_early:
            return self._counted(axis, None)
        return self._tiled(axis, lanes)

    def _dot_product(self) -> DotProduct | None:
        """One whose operands both lie in runs along the last axis."""
        kernel = self._kernel
        dot = dot_products.find_dot_product(kernel, self._target)
        if dot is None or kernel.reduced[-1].extent.estimate() < dot.depth:
            return None
        runs = (
            dot_products.fills_steps(dot, x, kernel, self._addresses.__getitem__)
            for x in dot.factors
        )
        return dot if all(runs) else None

    def _counted(self, axis: Axis, dot: DotProduct | None) -> Schedule:
        kernel = self._kernel
        unroll = register_tiles.best_unrolling(kernel, self._target, self._addresses, dot)
        order = (*kernel.parallel, *kernel.reduced)
        return Schedule(axis, dot.depth if dot else 1, unroll, order, is_serial=True, dot=dot)

    def stride(self, load: Load, axis: Axis) -> Index | None:
        if axis not in load.axes:
            return ZERO
        varying = varying_nodes(self._address_nodes, axis, max(self._lanes(axis), 2))
        return lane_stride(self._addresses[load], axis, varying)

    def _widest_lanes(self) -> int:
        """No load may be wider than a register: LLVM mistranslates masked ones that it splits."""
        bits = 8
        finish = expression.postorder(self._kernel.epilogue)
        for node in (*self._nodes, *finish, *self._kernel.totals):
            scalar = node.type.element_type if isinstance(node.type, ir.ComplexType) else node.type
            is_float = isinstance(scalar, ir.FloatType)
            if scalar and is_float and scalar.width > self._target.vector_float_bits:
                return 1
            is_data = isinstance(node, Load) or is_float or node in self._kernel.totals
            if is_data and scalar is not None and node.axes:
                bits = max(bits, 8 * types.byte_size(scalar))
        return 1 if bits > 64 else max(1, min(self._target.vector_bits // bits, _MAX_LANES))

    def _lanes(self, axis: Axis) -> int:
        return max(1, min(self._native_lanes, axis.extent.constant or self._native_lanes))

    def _access_cost(self, load: Load, axis: Axis) -> float:
        stride = self.stride(load, axis)
        step = None if stride is None else stride.constant
        if step is not None and abs(step) <= SHORT_STRIDE:
            return max(1.0, abs(step) + (step < 0))
        return cost_model.SCATTERED_LANE * max(self._lanes(axis), 1.1)

    def _cost_along(self, axis: Axis) -> float:
        """Instructions for each element, if `axis` is the vector axis."""
        lanes, extent = self._lanes(axis), max(axis.extent.estimate(), 1)
        useful = extent / math.ceil(extent / lanes)
        steps = expression.volume(a.extent for a in self._kernel.reduced)
        total = float(self._cost)
        for load in self._loads:
            direct = self._access_cost(load, axis)
            total += min(direct, 1 + 2 * direct / self._reuse(load)) if self._reuse else direct
        for target in self._kernel.targets:
            if axis.reduced:
                total += (2 * math.log2(lanes) + 2) * useful / steps + self._has_panels()
            else:
                total += self._access_cost(target, axis) / steps
        return total / useful

    def _has_panels(self) -> bool:
        """Whether packing could give it register tiles, which load less than dot products do."""
        reuses = [*map(self._reuse, self._loads)] if self._reuse else []
        return (
            self._kernel.is_product() and min(reuses, default=0) >= cost_model.REUSE_FOR_ALIGNMENT
        )

    def _short_axes(self, vector_axis: Axis) -> dict[Axis, int]:
        """Unrolling these lets neighbouring strided accesses share one wide load or store."""
        unroll: dict[Axis, int] = {}
        for axis in reversed(self._kernel.parallel):
            extent = axis.extent.constant
            if axis is vector_axis or extent is None or not 0 < extent <= _SHORT_AXIS:
                break
            if extent * math.prod(unroll.values()) * self._cost > 4 * cost_model.UNROLL_BUDGET:
                break
            unroll[axis] = extent
        return unroll

    def _sharing_axes(self, vector_axis: Axis) -> dict[Axis, int]:
        """A short axis on which little of the work depends. Unrolled, it does the rest once."""
        for axis in self._kernel.parallel:
            extent = axis.extent.constant or 0
            if axis is vector_axis or not 0 < extent <= SHORT_STRIDE:
                continue
            own = [x for x in self._nodes if axis in x.axes]
            is_chosen = all(x.name in _CHOOSING for x in own if isinstance(x, Apply))
            is_read = any(axis in x.axes for x in self._loads)
            if is_chosen and not is_read and self._cost > expression.cost(own) + 1:
                return {axis: extent}
        return {}

    def _transposed_axis(self, axis: Axis, lanes: int) -> Axis | None:
        """The axis along which a load that is scattered across the lanes is contiguous."""
        is_large = self._kernel.iterations >= cost_model.TRANSPOSED_ITERATIONS
        is_light = self._cost <= cost_model.TRANSPOSED_COST
        if lanes < 4 or lanes & (lanes - 1) or not (is_large and is_light):
            return None
        for load in self._loads:
            if self.stride(load, axis) is not None and self._access_cost(load, axis) > lanes:
                for other in self._kernel.axes:
                    is_long = other.extent.estimate() >= cost_model.TRANSPOSED_EXTENT
                    if is_long and self.stride(load, other) == 1:
                        return other
        return None

    def _streamed(self, axis: Axis, lanes: int) -> Schedule:
        others = [other for other in self._kernel.axes if other is not axis]
        accesses = (*self._loads, *self._kernel.targets)
        size = self._cost + sum(self._access_cost(x, axis) if lanes > 1 else 1 for x in accesses)
        counts = {other: other.extent.constant or math.inf for other in others}
        counts[axis] = math.ceil(axis.extent.constant / lanes) if axis.extent.constant else math.inf
        budget = cost_model.UNROLL_BUDGET // (4 if self._target.small_code else 1)
        if math.prod(counts.values()) * size <= budget:
            # With constant addresses throughout, small arrays end up in registers.
            return Schedule(axis, lanes, {a: int(n) for a, n in counts.items()}, (*others, axis))
        unroll = self._short_axes(axis) | self._sharing_axes(axis)
        if not unroll and (across := self._transposed_axis(axis, lanes)) is not None:
            unroll[across] = min(lanes, TRANSPOSED_ROWS)
            others = [*(other for other in others if other is not across), across]
        is_light = size <= cost_model.LIGHT_STEP
        is_paired = lanes == self._native_lanes > 1 and self._waits_on_functions(axis)
        if unroll or not (is_light or is_paired) or counts[axis] < 4 or self._target.small_code:
            return Schedule(axis, lanes, unroll, (*others, axis))
        return Schedule(axis, lanes, {axis: 2}, (*others, axis), is_paired)

    def _waits_on_functions(self, axis: Axis) -> bool:
        """Whether steps have chains so long that the processor cannot overlap enough of them."""
        names = (x.name for x in self._nodes if isinstance(x, Apply) and axis in x.axes)
        is_large = self._kernel.iterations >= cost_model.PAIRED_ITERATIONS
        return (
            is_large
            and self._cost <= cost_model.PAIRED_STEP
            and any(map(cost_model.is_math_function, names))
        )

    def _tiled(self, axis: Axis, lanes: int) -> Schedule:
        """Keeps a block of accumulators in registers, so that each load feeds several of them."""
        kernel = self._kernel
        width = sum(2 if isinstance(t.type, ir.ComplexType) else 1 for t in kernel.accumulators)
        registers = self._target.registers * 3 // 4  # The rest hold what is loaded.
        room = max(1, min(registers // width, cost_model.REGISTER_TILE_BUDGET // self._cost))
        shared = [load for load in self._loads if axis in load.axes]
        rows = [
            other
            for other in kernel.parallel
            if other is not axis and any(other not in load.axes for load in shared)
        ]
        unroll = self._short_axes(axis) if axis.reduced else {}
        room = max(1, room // math.prod(unroll.values()))
        if not axis.reduced:
            widest = max(2, self._target.registers // 8) if rows else cost_model.CHAINS
            unroll[axis] = _even_share(axis, lanes, min(widest, room))
            room = room // unroll[axis]
        row = next((other for other in reversed(rows) if other not in unroll), None)
        if row is not None:
            tallest = _SHORT_AXIS if axis.reduced else cost_model.REGISTER_TILE_ROWS
            most = min(room, tallest)
            # Among many rows, a ragged last step costs less than idle registers in every step.
            is_tall = kernel.is_product() and (row.extent.constant or 0) >= _MANY_STEPS * most
            unroll[row] = most if is_tall else _even_share(row, 1, most)
            room = room // unroll[row]
        innermost = axis if axis.reduced else kernel.reduced[-1]
        if self._reorderable and not self._target.small_code:
            chains = min(cost_model.CHAINS // (math.prod(unroll.values()) * width), room, 4)
            if innermost.extent.constant is None:
                chains = min(chains, 2)  # The ragged end takes one vector at a time.
            unroll[innermost] = _even_share(innermost, lanes if axis.reduced else 1, chains)
        is_serial = self._target.small_code and not (axis.reduced or kernel.ends_early)
        if is_serial:
            step = (self._cost + len(self._loads)) * math.prod(unroll.values())
            unroll |= register_tiles.unrolled_window(kernel, step)
        inside = [a for a in (axis, row) if a is not None and not a.reduced]
        outside = [a for a in kernel.parallel if a not in inside]
        reduced = [a for a in kernel.reduced if a is not innermost]
        order = (*outside, *inside, *reduced, innermost)
        return Schedule(axis, lanes, unroll, order, is_serial=is_serial)


def _even_share(axis: Axis, lanes: int, most: int) -> int:
    """At most `most` vectors a step, preferring a count that leaves no ragged last step."""
    most = max(most, 1)
    if axis.extent.constant is None:
        atom = axis.extent.atom  # A tile that only the array's end cuts short.
        if not (isinstance(atom, Apply) and atom.name == "arith.minsi"):
            return most
    count = max(1, math.ceil(axis.extent.estimate() / lanes))
    if count <= most:
        return count
    exact = next(share for share in range(most, 0, -1) if count % share == 0)
    return exact if 3 * exact >= 2 * most else math.ceil(count / math.ceil(count / most))
