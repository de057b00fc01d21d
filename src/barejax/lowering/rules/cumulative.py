"""Running reductions along one axis."""

import jax.numpy as jnp
import numpy as np

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.conversions import in_float32, is_half
from barejax.lowering.rules.reductions import COMBINERS
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval
from barejax.mlir import ir

# A long sum starts afresh in each block, so that small terms are not lost against a large total.
_BLOCK = 512


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")
def _cumulative(
    ctx: Context, x: ir.Value, *, axis: int, reverse: bool, **params: object
) -> Results:
    """Loops over the axes up to `axis`, and carries an array of the later ones."""
    aval, name = ctx.aval_out, ctx.primitive.name.removeprefix("cum")
    if is_half(aval.dtype):
        return in_float32(ctx, [x], axis=axis, reverse=reverse, **params)
    row, length = array_aval(aval.shape[axis + 1 :], aval.dtype), ctx.size(aval.shape[axis])
    combiner, identity = COMBINERS.get(name, (None, lambda _: -np.inf))
    is_short = isinstance(length, int) and length <= _BLOCK
    in_blocks = name.startswith(("sum", "log")) and types.kind(aval.dtype) in "fc" and not is_short

    def combine(*pair: ir.Value) -> ir.Value:
        if combiner is None:
            return ctx.call(jnp.logaddexp, pair, [row, row])[0]
        return arrays.map_elements(ctx, combiner, pair, [row, row], [row])[0]

    def neutral() -> ir.Value:
        return arrays.full(ctx, row, Number.constant(identity(aval.dtype), aval.dtype).value)

    def along(outer: list[Number], results: list[ir.Value]) -> ops.Values:
        def run(start: Size, stop: Size, base: ir.Value | None, result: ir.Value) -> ops.Values:
            def step(i: ir.Value, state: list[ir.Value]) -> ops.Values:
                at = [*outer, position(length) - 1 - position(i) if reverse else position(i)]
                term = arrays.row_of(ctx, x, aval, at)
                total = combine(state[0], term)
                entry = total if base is None else combine(base, total)
                return [total, arrays.with_row(ctx, state[1], aval, at, entry)]

            return ops.for_loop(start, stop, 1, [neutral(), result], step)

        def block(start: ir.Value, state: list[ir.Value]) -> ops.Values:
            stop = (position(start) + _BLOCK).minimum(position(length))
            total, result = run(start, stop.value, *state)
            return [combine(state[0], total), result]

        if in_blocks:
            return ops.for_loop(0, length, _BLOCK, [neutral(), *results], block)[1:]
        return run(0, length, None, *results)[1:]

    return arrays.loop_nest(ctx, aval.shape[:axis], [ctx.empty(aval)], along)
