"""Differences, integrals, interpolation and convolution of sampled functions."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.arrays.gathering import flattened
from barejax.capture.numpy import indices, operands, sized, ufuncs
from barejax.capture.numpy.table import Array, Axes, Promoted, Value, implements
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import is_kind


def _part(array: jax.Array, axis: int, start: int | None, stop: int | None) -> jax.Array:
    return array[(*[slice(None)] * (axis % array.ndim), slice(start, stop))]


@implements("diff", is_arithmetic=True)
def _diff(
    a: Promoted,
    n: int = 1,
    axis: int = -1,
    prepend: Promoted | None = None,
    append: Promoted | None = None,
) -> jax.Array:
    return jnp.diff(a, n, axis, prepend, append) if n else a


@implements("ediff1d", is_arithmetic=True)
def _flat_diff(
    ary: Promoted, to_end: Promoted | None = None, to_begin: Promoted | None = None
) -> jax.Array:
    parts = to_begin, jnp.diff(flattened(ary)), to_end
    return jnp.concatenate([flattened(part) for part in parts if part is not None])


def _slopes(f: jax.Array, spacing: jax.Array, axis: int, edge_order: int) -> jax.Array:
    size = f.shape[axis]
    if not size > edge_order:  # JAX refuses this if it is not sure, and small sizes get branches.
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    part = functools.partial(_part, axis=axis)
    if not spacing.shape:
        inner = (part(f, start=2, stop=None) - part(f, start=None, stop=-2)) / (2 * spacing)
        gaps = jnp.broadcast_to(spacing, [size - 1 if k == axis else 1 for k in range(f.ndim)])
    else:
        gaps = jnp.diff(checked_cast(spacing, [size]))
        gaps = lax.expand_dims(gaps, [k for k in range(f.ndim) if k != axis])
    secants = jnp.diff(f, axis=axis) / gaps
    before, after = part(gaps, start=None, stop=-1), part(gaps, start=1, stop=None)
    # The second divided differences, which bend the parabola through three points.
    bends = jnp.diff(secants, axis=axis) / (before + after)
    if spacing.shape:
        inner = part(secants, start=None, stop=-1) + bends * before
    first, last = part(secants, start=None, stop=1), part(secants, start=-1, stop=None)
    if edge_order == 2:
        first -= part(bends * before, start=None, stop=1)
        last += part(bends * after, start=-1, stop=None)
    return jnp.concatenate([first, inner, last], axis)


@implements("gradient", is_arithmetic=True)
def _gradient(
    f: Promoted, *varargs: Array, axis: Axes = None, edge_order: int = 1
) -> jax.Array | Sequence[jax.Array]:
    axes = operands.axes_of(axis, f.ndim)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or (jnp.ones(()),) * len(axes)
    real = jnp.finfo(f.dtype).dtype
    typed = [
        x.astype(f.dtype if is_kind(x, "c") else real) if not x.shape or not is_kind(x, "f") else x
        for x in spacings
    ]
    found = tuple(_slopes(f, spacing, k, edge_order) for spacing, k in zip(typed, axes))
    return found[0] if len(found) == 1 else found


@implements("trapezoid trapz", is_arithmetic=True)
def trapezoid(y: Array, x: Array | None = None, dx: Value = 1.0, axis: int = -1) -> jax.Array:
    if x is not None and x.ndim == 1:
        dx = lax.expand_dims(jnp.diff(x), [k for k in range(y.ndim) if k != axis % y.ndim])
    elif x is not None:
        dx = jnp.diff(x, axis=axis)
    heights = ufuncs.call(np.add, _part(y, axis, 1, None), _part(y, axis, None, -1))
    return ufuncs.call(np.divide, ufuncs.call(np.multiply, dx, heights), 2.0).sum(axis)


@implements("unwrap", is_arithmetic=True)
def _unwrap(
    p: Array,
    discont: Value | None = None,
    axis: int = -1,
    period: Value = 2 * math.pi,
    *,
    result: np.dtype,
) -> jax.Array:
    whole, steps, p = (operands.converted(x, result) for x in (period, jnp.diff(p, axis=axis), p))
    half = whole / 2 if is_kind(p, "f") else whole // 2
    wrapped = ufuncs.call(np.remainder, steps + half, whole) - half
    wrapped = jnp.where((wrapped == -half) & (steps > 0) & (2 * half == whole), half, wrapped)
    least = whole / 2 if discont is None else operands.as_array(discont)
    jumps = jnp.cumsum(jnp.where(abs(steps) < least, 0, wrapped - steps), axis)
    return jnp.concatenate([_part(p, axis, None, 1), _part(p, axis, 1, None) + jumps], axis)


@implements("interp")
def _interp(
    x: Array,
    xp: Array,
    fp: Promoted,
    left: Promoted | None = None,
    right: Promoted | None = None,
    period: Value | None = None,
) -> jax.Array:
    x, xp = operands.converted(x, float), operands.converted(xp, float)
    fp = checked_cast(fp, xp.shape)
    indices.require_items(xp.shape[0])
    if period is not None:
        length = abs(operands.as_array(period, float))
        check(length == 0, lambda: ValueError("period must be a non-zero value"))
        x, xp = (ufuncs.call(np.remainder, value, length) for value in (x, xp))
        order = jnp.argsort(xp)
        xp, fp, left, right = xp[order], fp[order], None, None
        xp = jnp.concatenate([xp[-1:] - length, xp, xp[:1] + length])
        fp = jnp.concatenate([fp[-1:], fp, fp[:1]])
    last = symbols.as_integer(xp.shape[0] - 1)
    below = jnp.clip(sized.searchsorted(xp, x, "right") - 1, 0, last)
    above = jnp.minimum(below + 1, last)
    start, end, low, high = (gathering.items_at(y, k) for y in (xp, fp) for k in (below, above))
    width = end - start
    slope = (high - low) / jnp.where(width == 0, 1, width)
    inside = slope * (x - start) + low
    # An infinite sample spoils the line from one of its ends only.
    mirrored = slope * (x - end) + high
    spare = jnp.where(x == start, low, jnp.where(low == high, low, mirrored))
    inside = jnp.where(jnp.isnan(inside) & ((x == x) | (last == 0)), spare, inside)
    inside = jnp.where(x < xp[0], fp[0] if left is None else left, inside)
    return jnp.where(x > xp[-1], fp[-1] if right is None else right, inside)


def sliding_products(is_reversed: bool, a: jax.Array, v: jax.Array, mode: str | int) -> jax.Array:
    mode = mode if isinstance(mode, str) else ("valid", "same", "full")[mode]
    a, v = jnp.atleast_1d(a), jnp.atleast_1d(v)
    if is_kind(a, "b"):
        return (
            sliding_products(is_reversed, operands.countable(a), operands.countable(v), mode) != 0
        )
    ours = functools.partial(sized.sliding_products, is_reversed)
    if is_kind(a, "iu"):  # JAX's would compute in floats.
        return ours(a, v, mode)
    padded = sized.either(jnp.convolve if is_reversed else jnp.correlate, ours, a, v, mode)
    if mode == "valid" or not operands.is_static_shape(v.shape):
        return padded
    # The zeros beyond the ends of the longer operand would turn an infinity of the other into NaN.
    is_first = isinstance(a.shape[0], int) and a.shape[0] < v.shape[0]
    return lax.cond(
        jnp.all(jnp.isfinite(a if is_first else v)),
        lambda: padded,
        lambda: checked_cast(ours(a, v, mode, is_padded=False), padded.shape),
    )


@implements("convolve")
def _convolve(a: Promoted, v: Promoted, mode: str = "full") -> jax.Array:
    return sliding_products(True, a, v, mode)


@implements("correlate")
def _correlate(a: Promoted, v: Promoted, mode: str = "valid") -> jax.Array:
    return sliding_products(False, a, v, mode)
