"""Reads and writes through a mask, by way of the positions that it selects."""

from collections.abc import Callable

import numpy as np

from barejax.core import masks
from barejax.core.jax_internals import Aval, Dim
from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval
from barejax.mlir import ir

_BLOCK = 32


class _Positions:
    """Where the true items of a mask are. Upstream merges the loops of all who ask."""

    def __init__(self, ctx: Context, mask: ir.Value, aval: Aval, count: Dim) -> None:
        is_short = all(isinstance(size, int) and size < 2**31 for size in aval.shape)
        self._dtype = dtype = np.dtype(np.int32 if is_short else np.int64)
        last = position(ctx.size(count))

        def visit(at: list[Number], state: list[ir.Value]) -> ops.Values:
            """Every position is written, and a selected one is kept: no branch to mispredict."""
            found, *tables = state
            # Another thread may have changed an argument since its items were counted.
            slot = [position(found).minimum(last).value]
            items = (arrays.from_position(i, dtype).value for i in at)
            step = arrays.to_position(arrays.read(mask, aval, at).cast("arith.extui", np.uint8))
            written = (tensors.insert(x, table, slot) for x, table in zip(items, tables))
            return [(position(found) + step).value, *written]

        blank = tensors.fill(Number.constant(0, dtype).value, [ctx.size(count + 1)])
        start = [ops.index(0), *[blank] * aval.ndim]
        self._tables = _loop_where_needed(ctx, mask, aval, start, visit)[1:]

    def of(self, number: Number) -> list[Number]:
        items = (tensors.extract(table, [number.value]) for table in self._tables)
        return [arrays.to_position(Number(item, self._dtype)) for item in items]


def _loop_where_needed(
    ctx: Context,
    mask: ir.Value,
    aval: Aval,
    carried: ops.Values,
    visit: Callable[[list[Number], list[ir.Value]], ops.Values],
) -> list[ir.Value]:
    """As `loop_nest`, but leaves out each whole block of a row that has no true item."""
    *outer, length = aval.shape
    if isinstance(length, int) and length < 2 * _BLOCK:
        return arrays.loop_nest(ctx, aval.shape, carried, visit)

    def row(at: list[Number], state: list[ir.Value]) -> ops.Values:
        size = position(ctx.size(length))

        def block(first: ir.Value, state: list[ir.Value]) -> ops.Values:
            def note(found: list[Number], _: list[Number], within: list[Number]) -> Number:
                return found[0] | arrays.read(mask, aval, [*at, position(first) + within[0]])

            def holds_any() -> ops.Values:
                flag = array_aval((), bool)
                return arrays.accumulate(ctx, [flag], [Number.constant(0, bool)], [_BLOCK], note)

            stop = position(first) + _BLOCK
            yes = Number.constant(1, bool)
            (is_needed,) = ops.branch(
                (stop <= size).value, holds_any, lambda: [yes.value], [yes.value.type]
            )
            end = ops.select(is_needed, stop.minimum(size).value, first)
            return ops.for_loop(first, end, 1, state, lambda i, x: visit([*at, position(i)], x))

        return ops.for_loop(0, size.value, _BLOCK, state, block)

    return arrays.loop_nest(ctx, outer, carried, row)


@rule(masks.compress_p.name)
def _compress(ctx: Context, x: ir.Value, mask: ir.Value, *, count: Dim) -> ir.Value:
    positions = _Positions(ctx, mask, ctx.avals_in[1], count)
    return arrays.generate(
        ctx, ctx.aval_out, lambda at: arrays.read(x, ctx.avals_in[0], positions.of(at[0]) + at[1:])
    )


@rule(masks.place_p.name)
def _place(ctx: Context, x: ir.Value, values: ir.Value, mask: ir.Value) -> ir.Value:
    whole, part, mask_aval = ctx.avals_in
    positions = _Positions(ctx, mask, mask_aval, part.shape[0])

    def store(at: list[Number], state: list[ir.Value]) -> ops.Values:
        row = arrays.row_of(ctx, values, part, at)
        return [arrays.with_row(ctx, state[0], whole, positions.of(at[0]), row)]

    return arrays.loop_nest(ctx, part.shape[:1], [x], store)[0]
