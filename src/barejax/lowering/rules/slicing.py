"""Rectangular parts of arrays, read and written. Traced starts are clamped, as in JAX."""

from collections.abc import Sequence

from barejax.core.jax_internals import Dim
from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.walker import Context, is_empty
from barejax.mlir import ir


@rule("slice")
def _slice(
    ctx: Context,
    x: ir.Value,
    *,
    start_indices: Sequence[Dim],
    strides: Sequence[Dim] | None,
    **_: object,
) -> ir.Value:
    if not start_indices:
        return x
    sizes = ctx.sizes(ctx.aval_out.shape)
    return tensors.extract_slice(x, ctx.sizes(start_indices), sizes, ctx.sizes(strides or ()))


def clamped_starts(ctx: Context, starts: ops.Values, extents: Sequence[Dim]) -> list[Size]:
    """Where a block with these extents starts, once it is moved to lie within the first operand."""
    avals = ctx.avals_in[-len(starts) :]
    limits = ctx.sizes([whole - size for whole, size in zip(ctx.avals_in[0].shape, extents)])
    return [
        0
        if isinstance(limit, int) and limit == 0
        else arrays.clamp_position(Number(start, aval.dtype), limit).value
        for start, aval, limit in zip(starts, avals, limits)
    ]


@rule("dynamic_slice")
def _dynamic_slice(ctx: Context, x: ir.Value, *starts: ir.Value, **_: object) -> ir.Value:
    if not starts:
        return x
    part = ctx.aval_out
    return tensors.extract_slice(x, clamped_starts(ctx, starts, part.shape), ctx.sizes(part.shape))


@rule("dynamic_update_slice")
def _dynamic_update_slice(
    ctx: Context, x: ir.Value, update: ir.Value, *starts: ir.Value
) -> Results:
    if not starts:
        return update
    part = ctx.avals_in[1]
    if is_empty(part):
        return x
    return tensors.insert_slice(
        update, x, clamped_starts(ctx, starts, part.shape), ctx.sizes(part.shape)
    )
