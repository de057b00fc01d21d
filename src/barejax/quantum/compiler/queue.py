"""The queue of steps that compiled code fills as it meets gates, and has applied when it must.

A gate thus costs a few stores where it stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby

import numpy as np
from jax.typing import DTypeLike

from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering.symbols import position
from barejax.mlir import ir
from barejax.quantum.steps import INTEGERS, REALS, Step

_INT32 = np.dtype(np.int32)
_FEW_STEPS = 3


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

    def pushed(self, steps: Sequence[Step]) -> "Queue":
        queue = self
        for are_dense, run in groupby(steps, lambda step: bool(step.bits)):
            rows = list(run)
            queue = reduce(Queue._with_matrix, rows, queue) if are_dense else queue._with_rows(rows)
        return queue

    def _with_rows(self, steps: Sequence[Step]) -> "Queue":
        count = position(self.count)
        integers = _written(self.integers, count, [(*s.masks, s.kind) for s in steps], _INT32)
        reals = [(*step.coefficients, step.parameter) for step in steps]
        table = _written(self.reals, count, reals, self.dtype)
        return self.holding([integers, table, (count + len(steps)).value])

    def _with_matrix(self, step: Step) -> "Queue":
        count = position(self.count)
        rows = [(*step.masks, step.kind), *((0, bit, 0, 0, 0) for bit in step.bits)]
        integers = _written(self.integers, count, rows, _INT32)
        if size := (step.rows - len(rows)) * INTEGERS:
            zeros = tensors.fill(Number.constant(0, _INT32).value, [size])
            start = (count + len(rows)) * INTEGERS
            integers = tensors.insert_slice(zeros, integers, [start.value], [size])
        matrix = step.parameter
        reals = tensors.insert_slice(matrix, self.reals, [(count * REALS).value], matrix.type.shape)
        return self.holding([integers, reals, (count + step.rows).value])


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
