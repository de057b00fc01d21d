"""Sums, products, extremes, means and their running forms."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.numpy import float_errors, indices, operands, ufuncs
from barejax.capture.numpy.table import (
    Array,
    Axes,
    Inexact,
    Promoted,
    Value,
    implements,
    namesakes,
)
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.values import default_dtype, is_kind

_REDUCING = "a:promoted axis keepdims initial:promoted where:array"
_RUNNING = "x:promoted axis include_initial"

namesakes("prod", _REDUCING, needs_items=True, is_arithmetic=True)
namesakes("all any", "a:promoted axis keepdims where:array")
namesakes("count_nonzero", "a:array axis keepdims")
namesakes("cumulative_sum", _RUNNING, is_arithmetic=True)
namesakes("cumulative_prod", _RUNNING, needs_items=True, is_arithmetic=True)


@implements("cumsum", is_arithmetic=True)
def _cumsum(a: Promoted, axis: int | None = None) -> jax.Array:
    return jnp.cumsum(jnp.atleast_1d(a), axis)


@implements("cumprod", needs_items=True, is_arithmetic=True)
def _cumprod(a: Promoted, axis: int | None = None) -> jax.Array:
    return jnp.cumprod(jnp.atleast_1d(a), axis)


def merged(array: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """`array` with `axes` made into one, which is the last."""
    kept = [k for k in range(array.ndim) if k not in axes]
    moved = lax.transpose(array, [*kept, *axes])
    if len(axes) == 1:
        return moved
    count = math.prod(array.shape[k] for k in axes)
    return gathering.reshaped(moved, [*(array.shape[k] for k in kept), count])


@implements("sum")
def total(
    a: Promoted,
    axis: Axes = None,
    keepdims: bool = False,
    initial: Promoted | None = None,
    where: Array | None = None,
) -> jax.Array:
    axes = operands.axes_of(axis, a.ndim)
    result = jnp.sum(a, axes, keepdims=keepdims, initial=initial, where=where)
    float_errors.check_sum(a, result)
    return result


def _extreme(
    ufunc: np.ufunc,
    /,
    a: Promoted,
    axis: Axes = None,
    keepdims: bool = False,
    initial: Promoted | None = None,
    where: Array | None = None,
) -> jax.Array:
    axes, is_max = operands.axes_of(axis, a.ndim), ufunc is np.maximum
    if not is_kind(a, "c"):
        reduce = jnp.max if is_max else jnp.min
        return reduce(a, axes, keepdims=keepdims, initial=initial, where=where)
    rows = merged(a if where is None or initial is None else jnp.where(where, a, initial), axes)
    result = jnp.take_along_axis(rows, _position(is_max, rows, -1, keepdims=True), -1)[..., 0]
    result = result if initial is None else ufuncs.call(ufunc, initial, result)
    return lax.expand_dims(result, axes) if keepdims else result


greatest = implements("max amax")(functools.partial(_extreme, np.maximum))
least = implements("min amin")(functools.partial(_extreme, np.minimum))


def _position(
    is_max: bool, /, a: Array, axis: int | None = None, keepdims: bool = False
) -> jax.Array:
    axis = axis if a.ndim else None
    if is_kind(a, "c"):
        best = jnp.max if is_max else jnp.min
        is_best = a.real == best(a.real, axis, keepdims=True)
        imag = jnp.where(is_best, a.imag, -jnp.inf if is_max else jnp.inf)
        is_best &= imag == best(imag, axis, keepdims=True)
        a, is_max = jnp.where(jnp.isnan(a), 2, is_best), True
    return (jnp.argmax if is_max else jnp.argmin)(a, axis, keepdims=keepdims)


implements("argmax")(functools.partial(_position, True))
implements("argmin")(functools.partial(_position, False))


@implements("ptp")
def _ptp(a: Promoted, axis: Axes = None, keepdims: bool = False) -> jax.Array:
    return ufuncs.call(np.subtract, greatest(a, axis, keepdims), least(a, axis, keepdims))


def _widened(a: jax.Array) -> jax.Array:
    return a.astype(np.float32) if a.dtype == np.float16 else a


def _count(a: jax.Array, axes: tuple[int, ...], keepdims: bool, where: jax.Array | None) -> Any:
    if where is None:
        return symbols.as_integer(math.prod(a.shape[k] for k in axes))
    return jnp.sum(jnp.broadcast_to(where, a.shape), axes, keepdims=keepdims)


def _divided(dividend: jax.Array, count: jax.Array) -> jax.Array:
    if is_kind(dividend, "c"):
        return lax.complex(_divided(dividend.real, count), _divided(dividend.imag, count))
    real = dividend.dtype if is_kind(dividend, "f") else default_dtype(float)
    return dividend.astype(real) / count.astype(real)


@implements("mean")
def _mean(
    a: Promoted, axis: Axes = None, keepdims: bool = False, where: Array | None = None
) -> jax.Array:
    axes = operands.axes_of(axis, a.ndim)
    summed = total(_widened(a), axes, keepdims, where=where)
    summed = summed if is_kind(a, "fc") else operands.converted(summed, a.dtype)
    return _divided(summed, _count(a, axes, keepdims, where))


def _variance(
    skips_nan: bool,
    is_rooted: bool,
    /,
    a: Array,
    axis: Axes = None,
    ddof: Value = 0,
    keepdims: bool = False,
    where: Array | None = None,
    mean: Inexact | None = None,
    correction: Value | None = None,
    *,
    result: np.dtype,
) -> jax.Array:
    axes, skips_nan = operands.axes_of(axis, a.ndim), skips_nan and is_kind(a, "fc")
    a = _widened(operands.inexact(a, result))
    where = _numbers_of(a, where) if skips_nan else where
    centered = a - (_mean(a, axes, True, where) if mean is None else mean)
    centered = centered if where is None else jnp.where(where, centered, 0)
    squares = centered.real**2 + centered.imag**2 if is_kind(a, "c") else centered**2
    lost = operands.as_array(ddof if correction is None else correction)
    freedom = _count(a, axes, keepdims, where) - lost
    spread = _divided(jnp.sum(squares, axes, keepdims=keepdims), jnp.maximum(freedom, 0))
    spread = jnp.where(freedom > 0, spread, jnp.nan) if skips_nan else spread
    return lax.sqrt(spread) if is_rooted else spread


for _name in ("var", "std", "nanvar", "nanstd"):
    implements(_name, is_arithmetic=True)(
        functools.partial(_variance, _name.startswith("nan"), _name.endswith("std"))
    )


@implements("average", is_arithmetic=True)
def _average(
    a: Promoted,
    axis: Axes = None,
    weights: Promoted | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> jax.Array | tuple[jax.Array, jax.Array]:
    axes = operands.axes_of(axis, a.ndim)
    if weights is None:
        result, scale = _mean(a, axes, keepdims), _count(a, axes, keepdims, None)
    else:
        if weights.ndim != a.ndim:
            weights = lax.transpose(weights, np.argsort(axes).tolist())
            weights = lax.expand_dims(weights, [k for k in range(a.ndim) if k not in axes])
        weights = symbols.agreeing(weights, a.shape)
        scale = jnp.sum(weights, axes, keepdims=keepdims)
        error = ZeroDivisionError("Weights sum to zero, can't be normalized")
        check(jnp.any(scale == 0), lambda: error)
        result = jnp.sum(a * weights, axes, keepdims=keepdims) / scale
    return (result, jnp.broadcast_to(scale, result.shape)) if returned else result


def _numbers_of(a: jax.Array, where: jax.Array | None) -> jax.Array:
    return a == a if where is None else where & (a == a)


def _skipping(reduce: Callable[..., jax.Array], neutral: int) -> Callable[..., jax.Array]:
    def function(
        a: Array,
        axis: Axes = None,
        keepdims: bool = False,
        initial: Promoted | None = None,
        where: Array | None = None,
        *,
        result: np.dtype,
    ) -> jax.Array:
        numbers = operands.converted(_replacing_nan(a, neutral), result)
        return reduce(numbers, axis, keepdims=keepdims, initial=initial, where=where)

    return function


def _running(accumulate: Callable[..., jax.Array], neutral: int) -> Callable[..., jax.Array]:
    def function(a: Array, axis: int | None = None, *, result: np.dtype) -> jax.Array:
        return accumulate(operands.converted(_replacing_nan(a, neutral), result), axis)

    return function


def _replacing_nan(a: jax.Array, value: float) -> jax.Array:
    return jnp.where(a == a, a, value) if is_kind(a, "fc") else a


implements("nansum")(_skipping(total, 0))
implements("nanprod", needs_items=True, is_arithmetic=True)(_skipping(jnp.prod, 1))
implements("nancumsum", is_arithmetic=True)(_running(jnp.cumsum, 0))
implements("nancumprod", needs_items=True, is_arithmetic=True)(_running(jnp.cumprod, 1))


@implements("nanmean")
def _nanmean(
    a: Promoted, axis: Axes = None, keepdims: bool = False, where: Array | None = None
) -> jax.Array:
    return _mean(a, axis, keepdims, _numbers_of(a, where))


def _extreme_number(
    ufunc: np.ufunc,
    /,
    a: Promoted,
    axis: Axes = None,
    keepdims: bool = False,
    initial: Promoted | None = None,
    where: Array | None = None,
) -> jax.Array:
    worst = -math.inf if ufunc is np.maximum else math.inf
    result = _extreme(ufunc, _replacing_nan(a, worst), axis, keepdims, initial, where)
    if initial is not None or not is_kind(a, "fc"):
        return result
    return jnp.where(jnp.any(a == a, axis, keepdims=keepdims), result, jnp.nan)


def _position_of_number(
    is_max: bool, /, a: Array, axis: int | None = None, keepdims: bool = False
) -> jax.Array:
    if is_kind(a, "fc"):
        indices.require_items(a.size if axis is None else a.shape[axis])
        check(jnp.any(jnp.all(a != a, axis)), lambda: ValueError("All-NaN slice encountered"))
    return _position(is_max, _replacing_nan(a, -math.inf if is_max else math.inf), axis, keepdims)


implements("nanmax")(functools.partial(_extreme_number, np.maximum))
implements("nanmin")(functools.partial(_extreme_number, np.minimum))
implements("nanargmax")(functools.partial(_position_of_number, True))
implements("nanargmin")(functools.partial(_position_of_number, False))
