"""Converts between symbolic sizes and traced integers, and stops at one that does not fit."""

import re
from dataclasses import replace

import numpy as np

from barejax.core.abi import Status
from barejax.core.errors import Location
from barejax.core.jax_internals import Dim
from barejax.core.sites import Failure, Field, render
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.ranges import INT64, LARGEST
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.host import fail_if, stop
from barejax.lowering.size_demands import Demand
from barejax.lowering.walker import Context, Walker, array_aval, mlir_location
from barejax.mlir import ir


def _too_large(location: Location | None) -> Failure:
    return Failure(MemoryError, ("array size ", Field(0), " is too large"), location)


def _too_wide(largest: int, location: Location | None) -> Failure:
    bits = largest.bit_length() + 1
    remedy = "; use x64=True" if bits < 64 else ""
    message = ("the size ", Field(0), f" does not fit in int{bits}{remedy}")
    return Failure(OverflowError, message, location)


def _refuse(walker: Walker, site: Failure, size: Number) -> None:
    stop(walker, site, [size.value], [array_aval((), size.dtype)], Status.BAD_SIZE)


def emit_checks(walker: Walker) -> None:
    """Puts in the checks that walking the whole function has called for."""
    for place, demands in walker.demands.by_place().items():
        walker.updated = place.updated
        with place.insertion_point():
            for demand in demands:
                with mlir_location(demand.location):
                    _check(walker, demand)


def _check(walker: Walker, demand: Demand) -> None:
    is_value, location = demand.use == "value", demand.location
    site = _too_wide(demand.limit, location) if is_value else _too_large(location)
    wrong, size = demand.number.is_wrong(), demand.number.saturated()
    ops.branch(wrong.value, lambda: _refuse(walker, _saturated(site), size))


def _saturated(site: Failure) -> Failure:
    """Says what a size that has overflowed 64 bits stands for."""

    def build(size: object) -> BaseException:
        return site.kind(render(site.message, [f"{size} or more" if size == LARGEST else size]))

    return replace(site, build=build)


@rule("dim_as_value")
def _dim_as_value(ctx: Context, *, dim: Dim) -> ir.Value:
    dtype = ctx.aval_out.dtype
    ctx.walker.demands.of_value(dim, np.iinfo(dtype).max, ctx.location)
    return ctx.walker.symbols.integer(dim, dtype).value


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
    largest = np.iinfo(ctx.aval_out.dtype).max
    if largest < ctx.walker.capacity.most_elements:
        wide, site = arrays.from_position(size, INT64), _too_wide(largest, ctx.location)
        ops.branch((wide > largest).value, lambda: _refuse(ctx.walker, site, wide))
    return arrays.from_position(size, ctx.aval_out.dtype).value


@rule("barejax_retype")
def _retype(ctx: Context, x: ir.Value, **_: object) -> ir.Value:
    return tensors.cast(x, ctx.result_types[0])


@rule("barejax_bind_size")
def _bind_size(ctx: Context, value: ir.Value, *, dim: Dim) -> ops.Values:
    given, walker = Number(value, ctx.avals_in[0].dtype), ctx.walker
    wide, longest = arrays.widen(given), walker.capacity.longest_axis
    negative = Failure(ValueError, ("negative array size ", Field(0)), ctx.location)
    fail_if(ctx, (wide < 0).value, negative, [value], ctx.avals_in)

    def refuse() -> ops.Values:
        _refuse(walker, _too_large(ctx.location), given)
        return [ops.index(0)]

    # The check itself yields the size, so that no use of the size is hoisted above it.
    (checked,) = ops.branch(
        (wide > longest).value, refuse, lambda: [arrays.to_position(wide).value], [types.index()]
    )
    most = min(longest, np.iinfo(given.dtype).max) if given.kind in "iu" else 1
    walker.symbols.bind(dim, checked, most, walker.new_place())
    return []
