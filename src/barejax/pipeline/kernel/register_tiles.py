"""Chooses a reduction's block of accumulators by counting instructions.

That suits a processor that runs one instruction after another, and a unit for dot products.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from barejax.core.target import Target
from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.kernel import code_size, cost_model, expression
from barejax.pipeline.kernel.dot_products import UNITS, DotProduct
from barejax.pipeline.kernel.expression import Axis, Index, Load
from barejax.pipeline.kernel.kernel import Kernel

Counts = dict[Axis, int]

_LONGEST_SIDE = 8
_LOOP = 3  # Instructions for each iteration: two pointers or a counter, and the branch.
_TILE = 8  # Instructions that set up a tile's pointers and loops.
_POINTERS = 4  # Registers, with an offset and the end of the loop.
_SOFT_FLOAT = 7  # How much longer a routine runs than the code that calls it.
_PRICE_OF_CODE = 1  # The instructions that one more of code must spare a call.
_CLOSE_ENOUGH = 1.03  # Of the least cost, for shorter code to be preferred.


class _Plan(NamedTuple):
    cost: float  # The instructions that the whole kernel runs, and the price of its code.
    size: int  # Instructions of code.
    unroll: Counts


def best_unrolling(
    kernel: Kernel, target: Target, addresses: Mapping[Load, Index], dot: DotProduct | None
) -> Counts:
    """How many steps of each axis one iteration takes. Those of a sum follow one another."""
    model = _Model(kernel, target, addresses, dot)
    plans = [model.plan(tile, steps) for tile in model.tiles() for steps in model.steps()]
    least = min(plan.size for plan in plans)
    plans = [plan for plan in plans if plan.size <= max(cost_model.FIRMWARE_KERNEL, least)]
    limit = _CLOSE_ENOUGH * min(plan.cost for plan in plans)
    return min((x for x in plans if x.cost <= limit), key=lambda x: x.size).unroll


def unrolled_window(kernel: Kernel, step_size: int) -> Counts:
    """The last reduced axes, as far as writing them out takes little code."""
    unroll: Counts = {}
    for axis in reversed(kernel.reduced):
        step_size *= axis.extent.constant or cost_model.FIRMWARE_KERNEL + 1
        if step_size > cost_model.FIRMWARE_KERNEL:
            break
        unroll[axis] = axis.extent.offset
    return unroll


class _Model:
    """The costs of one kernel's instructions, and the registers that it has."""

    def __init__(
        self,
        kernel: Kernel,
        target: Target,
        addresses: Mapping[Load, Index],
        dot: DotProduct | None,
    ) -> None:
        self._kernel, self._addresses = kernel, addresses
        self._loads = expression.loads_in(kernel.values)
        self._depths = {kernel.reduced[-1]: dot.depth} if dot else {}
        self._finish = code_size.instructions(expression.postorder(kernel.epilogue), target) + len(
            kernel.targets
        )
        self._tables = expression.loads_in((*kernel.initial, *kernel.epilogue))
        kinds = [expression.mlir_type(x) for x in kernel.accumulators]
        floats = [x for x in kinds if isinstance(x, ir.FloatType)]
        is_soft = not all(code_size.runs_in_hardware(x, target) for x in floats)
        self._parts, self._load, self._step = (
            1,
            1,
            code_size.instructions(expression.postorder(kernel.values), target),
        )
        self._time = self._step * (_SOFT_FLOAT if is_soft else 1)
        self._width, self._registers = len(kinds), target.registers - 2
        if is_soft or not floats:
            self._width = sum(-(-8 * types.byte_size(x) // target.pointer_bits) for x in kinds)
            self._registers = target.integer_registers - _POINTERS
        if dot:
            _, self._parts, self._load, self._step = UNITS[target.dot_unit]
            self._time = self._step
            if target.dot_unit == "helium":
                self._width = 2  # Only the even registers can hold a sum.
            elif target.vector_bits:
                self._registers = target.registers - 1

    def tiles(self) -> Iterator[Counts]:
        """Blocks on two axes that fit the registers. The shorter side's operands stay in some."""
        yield {}
        sharing = [a for a in self._kernel.parallel if any(a not in x.axes for x in self._loads)]
        sides = [
            (axis, count)
            for axis in sharing[-4:]
            for count in range(2, min(axis.extent.constant or 4, _LONGEST_SIDE) + 1)
        ]
        pairs = (x for x in itertools.combinations(sides, 2) if x[0][0] is not x[1][0])
        for tile in map(dict, (*([side] for side in sides), *pairs)):
            held = min(self._distinct(load, tile) for load in self._loads) + 1
            if math.prod(tile.values()) * self._width + held * self._parts <= self._registers:
                yield tile

    def steps(self) -> Iterator[Counts]:
        """Some steps of the last axis, or all of it and then of those before it."""
        whole: Counts = {}
        for axis in reversed(self._kernel.reduced):
            trips = self._trips(axis) if axis.extent.constant is not None else math.inf
            yield from ({axis: n} for n in (1, 2, 4, 8) if n < trips and not whole)
            if trips > cost_model.FIRMWARE_KERNEL:
                return
            whole = whole | {axis: max(int(trips), 1)}
            yield whole

    def plan(self, tile: Counts, steps: Counts) -> _Plan:
        kernel, instructions, size = self._kernel, 0.0, 0
        loops = [x for x in kernel.reduced if steps.get(x, 1) < self._trips(x)]
        turns = math.prod(self._trips(axis) / steps.get(axis, 1) for axis in kernel.reduced)
        # A ragged end is a further copy of the code.
        has_rest = any(self._trips(x) % n or x.extent.constant is None for x, n in steps.items())
        others = expression.iterations(x for x in kernel.parallel if x not in tile)
        for choice in itertools.product(*(_parts(axis, count) for axis, count in tile.items())):
            block = {axis: count for axis, (count, _) in zip(tile, choice)}
            results = math.prod(block.values())
            loads = self._load * sum(self._distinct(x, block | steps) for x in self._loads)
            terms = results * math.prod(steps.values())
            around = _TILE + results * self._finish
            around += sum(self._distinct(x, block) for x in self._tables)
            each = turns * (loads + terms * self._time + _LOOP * bool(loops)) + around
            instructions += each * others * math.prod(repeats for _, repeats in choice)
            size += (loads + terms * self._step) * (1 + has_rest) + around
        return _Plan(instructions + _PRICE_OF_CODE * size, size, tile | steps)

    def _trips(self, axis: Axis) -> int:
        return math.ceil(max(axis.extent.estimate(), 1) / self._depths.get(axis, 1))

    def _distinct(self, load: Load, counts: Counts) -> int:
        """How many items a block reads. Neighbouring windows share some."""
        own = {axis: count for axis, count in counts.items() if axis in load.axes}
        place = self._addresses.get(load, expression.ZERO)
        slopes = [place.slope(axis).constant for axis in own]
        if not all(slopes):
            return math.prod(own.values())
        offsets = {0}
        for (axis, count), slope in zip(own.items(), filter(None, slopes)):
            jump = slope * self._depths.get(axis, 1)
            offsets = {start + k * jump for start in offsets for k in range(count)}
        return len(offsets)


def _parts(axis: Axis, count: int) -> list[tuple[int, int]]:
    """The widths of the blocks along an axis, each with how many there are."""
    whole, rest = divmod(max(int(axis.extent.estimate()), count), count)
    if axis.extent.constant is None:
        return [(count, whole), (1, count // 2)]
    return [(count, whole), *[(rest, 1)] * bool(rest)]
