"""The queue of steps that compiled code fills as it meets gates, and applies when it must.

A gate thus costs a few stores where it stands, and a circuit of any length shares one kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jax.typing import DTypeLike

from barejax.emit import ops, tensors, types
from barejax.emit.number import BOOL, Number
from barejax.lowering.symbols import position
from barejax.mlir import ir
from barejax.pipeline.ir import markers
from barejax.quantum.compiler import kernels
from barejax.quantum.compiler.kernels import Layout, Numbers
from barejax.quantum.gates import COEFFICIENTS, IDENTITY, MASKS, GateStep

# Each step is a row of two flat tables: its masks and `halves`, and its coefficients and angle.
INTEGERS = MASKS + 1
REALS = COEFFICIENTS + 1

_INT32 = np.dtype(np.int32)
_FEW_STEPS = 3
_WORTH_FUSING_QUBITS = 7
_LOOK_BACK = 64
_BLOCK_QUBITS = 13  # Two copies of such a block take 256 KiB.


@dataclass(frozen=True)
class Queue:
    """The tables of waiting steps, as MLIR values."""

    integers: ir.Value
    reals: ir.Value
    count: ir.Value
    dtype: np.dtype

    @staticmethod
    def empty(capacity: tensors.Size, dtype: np.dtype) -> "Queue":
        def table(width: int, element: DTypeLike) -> ir.Value:
            size = (
                capacity * width
                if isinstance(capacity, int)
                else (position(capacity) * width).value
            )
            return tensors.empty([size], types.element(element))

        return Queue(table(INTEGERS, _INT32), table(REALS, dtype), ops.index(0), dtype)

    @property
    def values(self) -> list[ir.Value]:
        return [self.integers, self.reals, self.count]

    def holding(self, values: ops.Values) -> "Queue":
        return Queue(values[0], values[1], values[2], self.dtype)

    def pushed(self, steps: Sequence[GateStep]) -> "Queue":
        count = position(self.count)
        integers = _written(self.integers, count, [(*s.masks, s.halves) for s in steps], _INT32)
        reals = _written(self.reals, count, [(*s.coefficients, s.angle) for s in steps], self.dtype)
        return self.holding([integers, reals, (count + len(steps)).value])

    def flushed(self, layout: Layout, state: ops.Values) -> tuple["Queue", list[ir.Value]]:
        """The queue emptied, and the state after its steps."""
        fuses = layout.qubits >= _WORTH_FUSING_QUBITS
        queue = self._fused() if fuses else self

        def apply(number: ir.Value, current: ops.Values) -> ops.Values:
            k = position(number)
            coefficients = queue._coefficients(k) if fuses else queue._turned(k)
            return kernels.step(layout, current, queue._masks(k), coefficients)

        if layout.qubits >= _BLOCK_QUBITS + 2:
            state = queue._applied_by_blocks(layout, state)
        else:
            state = ops.for_loop(0, queue.count, 1, state, apply)
        return queue.holding([queue.integers, queue.reals, ops.index(0)]), state

    def _applied_by_blocks(self, layout: Layout, state: ops.Values) -> list[ir.Value]:
        """One sweep over memory makes any one step, and all after it that stay within a block.

        Those find their block in the cache. The blocks are the tasks that threads share.
        """
        small, count = replace(layout, qubits=_BLOCK_QUBITS), position(self.count)

        def goes_on(values: ops.Values) -> ir.Value:
            return (position(values[0]) < count).value

        def stays_within(values: ops.Values) -> ir.Value:
            k = position(values[0])
            return ((k < count) & (self._masks(k.minimum(count - 1))[0] < small.size)).value

        def stands_alone(values: ops.Values) -> ir.Value:
            after = position(values[0]) + 1
            return ((after < count) & ~Number(stays_within([after.value]), BOOL)).value

        def following(values: ops.Values) -> ops.Values:
            return [(position(values[0]) + 1).value]

        def on_whole(number: ir.Value, parts: ops.Values) -> ops.Values:
            k = position(number)
            return kernels.step(layout, parts, self._masks(k), self._coefficients(k))

        def sweep(values: ops.Values) -> ops.Values:
            # A step with none to follow it would only pay for the copying of the blocks.
            first = position(ops.while_loop(values[:1], stands_alone, following)[0])
            old = ops.for_loop(values[0], first.value, 1, values[1:], on_whole)
            second = (first + 1).value
            (stop,) = ops.while_loop([second], stays_within, following)

            def task(number: ir.Value, new: ops.Values) -> ops.Values:
                block = kernels.RowBlock(small, position(number) * small.rows)

                def step(source: Layout, k: Number, parts: ops.Values) -> ops.Values:
                    return kernels.step(source, parts, self._masks(k), self._coefficients(k), block)

                parts = step(layout, first, old)
                parts = ops.for_loop(
                    second, stop, 1, parts, lambda k, x: step(small, position(k), x)
                )
                return kernels.with_block(new, block, parts)

            blocks, marks = layout.rows // small.rows, {markers.PARALLEL: ops.integer_attribute(2)}
            return [stop, *ops.for_loop(0, blocks, 1, kernels.blank_state(layout), task, marks)]

        return ops.while_loop([ops.index(0), *state], goes_on, sweep)[1:]

    def _masks(self, k: Number) -> list[Number]:
        return [_read(self.integers, k * INTEGERS + j, _INT32) for j in range(MASKS)]

    def _coefficients(self, k: Number) -> list[Number]:
        return [_read(self.reals, k * REALS + j, self.dtype) for j in range(COEFFICIENTS)]

    def _turned(self, k: Number) -> list[Number]:
        """The coefficients of a step, with those of a rotation computed from its angle."""
        halves = _read(self.integers, k * INTEGERS + MASKS, _INT32)
        given = self._coefficients(k)

        def rotation() -> ops.Values:
            angle = _read(self.reals, k * REALS + COEFFICIENTS, self.dtype)
            turn = angle * halves.cast("arith.sitofp", self.dtype) * 0.5
            cosine, sine = turn.apply("math.cos"), turn.apply("math.sin")
            return [(cosine if one else sine * g).value for one, g in zip(IDENTITY, given)]

        fixed = [number.value for number in given]
        chosen = ops.branch((halves != 0).value, rotation, lambda: fixed, [x.type for x in fixed])
        return [Number(value, self.dtype) for value in chosen]

    def _fused(self) -> "Queue":
        """Multiplies each step into an earlier one with the same masks, if it can be moved there.

        Done now, this reaches across loops and branches, and to traced wires and angles.
        """

        def add(number: ir.Value, values: ops.Values) -> ops.Values:
            queue, k = self.holding(values), position(number)
            masks, coefficients = queue._masks(k), queue._turned(k)
            count = position(queue.count)
            last = queue._last_on_wires(masks)
            merges = last >= 0
            last = last.maximum(0)
            for mask, other in zip(masks, queue._masks(last)):
                merges = merges & (mask == other)
            merges = merges & (count > 0)
            product = _product(masks, coefficients, queue._coefficients(last))
            place = merges.where(last, count)
            chosen = [merges.where(*pair) for pair in zip(product, coefficients)]
            return [
                _written(queue.integers, place, [(*masks, 0)], _INT32),
                _written(queue.reals, place, [(*chosen, 0)], self.dtype),
                merges.where(count, count + 1).value,
            ]

        start = [self.integers, self.reals, ops.index(0)]
        return self.holding(ops.for_loop(0, self.count, 1, start, add))

    def _last_on_wires(self, masks: Numbers) -> Number:
        """The last step that shares a wire with these masks, or the one where the search ends."""
        wires, count = masks[0] | masks[1] | masks[2], position(self.count)
        first = (count - _LOOK_BACK).maximum(0)

        def is_apart(values: ops.Values) -> ir.Value:
            k = position(values[0])
            flips, sides, controls, _ = self._masks(k.maximum(0))
            return ((k > first) & (((flips | sides | controls) & wires) == 0)).value

        def earlier(values: ops.Values) -> ops.Values:
            return [(position(values[0]) - 1).value]

        return position(ops.while_loop([(count - 1).value], is_apart, earlier)[0])


def _product(masks: Numbers, later: Numbers, earlier: Numbers) -> list[Number]:
    crosses = kernels.parity(masks[0] & masks[1])  # A partner is on the other side.

    def times(left: Numbers, right: Numbers) -> tuple[Number, Number]:
        return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]

    product = []
    for side in (0, 4):
        own, other = later[side : side + 2], later[side + 2 : side + 4]
        same = earlier[side : side + 4]
        partners = list(map(crosses.where, earlier[4 - side : 8 - side], same))
        for direct, through in ((same[:2], partners[2:]), (same[2:], partners[:2])):
            product += [x + y for x, y in zip(times(own, direct), times(other, through))]
    return product


def _read(table: ir.Value, place: Number, dtype: DTypeLike) -> Number:
    return Number(tensors.extract(table, [place.value]), dtype)


def _written(
    table: ir.Value, row: Number, rows: Sequence[Sequence[Number | float]], dtype: DTypeLike
) -> ir.Value:
    """Many rows are copied from a constant, and then have their traced entries filled in."""
    start, entries = row * len(rows[0]), [entry for each in rows for entry in each]
    is_copied = len(rows) > _FEW_STEPS
    if is_copied:
        known = np.array([0 if isinstance(entry, Number) else entry for entry in entries], dtype)
        attribute = tensors.dense_attribute(known, types.element(dtype))
        constant = ops.value("arith.constant", [], attribute.type, value=attribute)
        table = tensors.insert_slice(constant, table, [start.value], [len(entries)])
    for offset, entry in enumerate(entries):
        if isinstance(entry, Number) or not is_copied:
            number = entry if isinstance(entry, Number) else Number.constant(entry, dtype)
            table = tensors.insert(number.value, table, [(start + offset).value])
    return table
