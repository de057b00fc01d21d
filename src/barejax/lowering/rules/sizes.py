"""Converts between symbolic sizes and traced integers."""

import re

from barejax.core.jax_internals import Dim
from barejax.core.limits import LONGEST_AXIS
from barejax.core.sites import Failure, Field
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.host import fail, fail_if
from barejax.lowering.walker import Context
from barejax.mlir import ir


@rule("dim_as_value")
def _dim_as_value(ctx: Context, *, dim: Dim) -> ir.Value:
    return arrays.from_position(ctx.size(dim), ctx.aval_out.dtype).value


@rule("dimension_size")
def _dimension_size(ctx: Context, _: ir.Value, *, dimension: int) -> ir.Value:
    return _dim_as_value(ctx, dim=ctx.avals_in[0].shape[dimension])


@rule("shape_assertion")
def _assertion(ctx: Context, holds: ir.Value, *values: ir.Value, error_message: str) -> ops.Values:
    parts = enumerate(re.split(r"\{(\d+)\}", error_message))
    message = tuple(Field(int(part)) if k % 2 else part for k, part in parts)
    broken = ~Number(holds, ctx.avals_in[0].dtype)
    fail_if(ctx, broken.value, Failure(ValueError, message, ctx.location), values, ctx.avals_in[1:])
    return []


@rule("barejax_actual_size")
def _actual_size(ctx: Context, x: ir.Value, *, axis: int, **_: object) -> ir.Value:
    size = ops.value("tensor.dim", [x, ops.index(axis)], types.index())
    return arrays.from_position(size, ctx.aval_out.dtype).value


@rule("barejax_retype")
def _retype(ctx: Context, x: ir.Value, **_: object) -> ir.Value:
    return tensors.cast(x, ctx.result_types[0])


@rule("barejax_bind_size")
def _bind_size(ctx: Context, value: ir.Value, *, dim: Dim) -> ops.Values:
    wide = arrays.widen(Number(value, ctx.avals_in[0].dtype))
    size = arrays.to_position(wide)
    negative = Failure(ValueError, ("negative array size ", Field(0)), ctx.location)
    fail_if(ctx, (wide < 0).value, negative, [value], ctx.avals_in)
    # The round iteration finds a size that does not fit a 32-bit target's index.
    absurd = (wide > LONGEST_AXIS) | (arrays.from_position(size, wide.dtype) != wide)
    too_large = Failure(MemoryError, ("array size ", Field(0), " is too large"), ctx.location)

    def stop() -> ops.Values:
        fail(ctx, too_large, [value], ctx.avals_in)
        return [ops.index(0)]

    # The check itself yields the size, so that no use of the size is hoisted above it.
    (checked,) = ops.branch(
        absurd.value, stop, lambda: [arrays.to_position(wide).value], [types.index()]
    )
    ctx.walker.symbols.bind(dim, checked)
    return []
