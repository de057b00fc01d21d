"""Our versions of the JAX functions that refuse a size which is symbolic or from the data."""

import math
from collections.abc import Callable
from itertools import pairwise
from types import NotImplementedType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from barejax.capture.arrays import gathering
from barejax.capture.arrays.reading import read_all
from barejax.capture.calls.callbacks import as_callback
from barejax.capture.calls.registry import overload
from barejax.capture.dynamic import subscripts
from barejax.capture.numpy import selecting, shapes, sized, sorting
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.values import (
    Contents,
    Dimension,
    Handle,
    Integer,
    Operand,
    Tracer,
    cast,
    default_dtype,
    is_integer,
    is_traced,
    traceable,
)
from barejax.core.jax_internals import core
from barejax.decompositions.prefix_scan import prefix_scan


def _linspace(
    start: Operand,
    stop: Operand,
    num: Integer = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    if not is_integer(num):
        return NotImplemented
    count = symbols.size_of(num)
    real = jnp.result_type(traceable(start), traceable(stop), float)
    start, stop = jnp.broadcast_arrays(cast(start, real), cast(stop, real))
    intervals = symbols.as_integer(count) - endpoint
    places = lax.broadcasted_iota(intervals.dtype, (count, *start.shape), 0)
    share = places.astype(real) / jnp.maximum(intervals, 1).astype(real)
    points = start[None] * (1 - share) + stop[None] * share
    if endpoint:
        points = jnp.where((places == intervals) & (intervals > 0), stop[None], points)
    if dtype is not None and jnp.issubdtype(dtype, jnp.integer):
        points = jnp.floor(points)
    points = jnp.moveaxis(points, 0, axis).astype(default_dtype(dtype or real))
    step = jnp.where(intervals > 0, (stop - start) / intervals.astype(real), jnp.nan)
    return (points, step) if retstep else points


def _logspace(
    start: Operand, stop: Operand, num: Integer = 50, endpoint: bool = True, base: ArrayLike = 10.0
) -> jax.Array:
    return jnp.power(base, _linspace(start, stop, num, endpoint))


def _split(
    ary: Contents, indices_or_sections: Any, axis: int = 0
) -> list[jax.Array] | NotImplementedType:
    if not isinstance(indices_or_sections, list | tuple) and not np.ndim(indices_or_sections):
        return NotImplemented
    array = jnp.asarray(traceable(ary))
    cuts, before = [None, *indices_or_sections, None], [slice(None)] * (axis % array.ndim)
    return [subscripts.read(array, (*before, slice(*cut)), False) for cut in pairwise(cuts)]


def _permutation(key: jax.Array, x: Any, axis: int = 0) -> jax.Array:
    """JAX's own draws: it sorts by random keys, more often the longer the axis is."""
    count = symbols.size_of(x) if is_integer(x) else x.shape[axis]
    length = cast(core.max_dim(count, 1), default_dtype(float))
    rounds = jnp.ceil(3 * jnp.log(length) / math.log(2**32 - 1)).astype(int)

    def shuffle(_: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        following, own = jax.random.split(state[0])
        return following, lax.sort_key_val(
            jax.random.bits(own, state[1].shape, "uint32"), state[1]
        )[1]

    order = lax.fori_loop(0, rounds, shuffle, (key, jnp.arange(count)))[1]
    return order if is_integer(x) else gathering.taken(jnp.asarray(x), order, axis)


def _sliding_products(is_reversed: bool, a: ArrayLike, v: ArrayLike, mode: str) -> object:
    a, v = (x.astype(jnp.result_type(a, v, float)) for x in map(jnp.asarray, (a, v)))
    return sized.sliding_products(is_reversed, a, v, mode)


@overload(jnp.digitize)
def _digitize_any_length(
    x: object, bins: object, right: bool = False, **_: object
) -> jax.Array | NotImplementedType:
    x, bins = read_all((x, bins))
    if not isinstance(bins, Tracer) or bins.ndim != 1 or not isinstance(bins.shape[0], Dimension):
        return NotImplemented
    return sorting.bin_numbers(jnp.asarray(traceable(x)), bins, right).astype(np.int32)


@overload(jnp.searchsorted)
def _search_any_length(
    a: object, v: Any, side: str = "left", sorter: Handle | None = None, **_: object
) -> jax.Array | NotImplementedType:
    """JAX counts the halvings in Python, and newer versions find that out only when lowering."""
    a, v = read_all((a, v))
    is_symbolic = isinstance(a, Tracer) and a.ndim == 1 and isinstance(a.shape[0], Dimension)
    if not is_symbolic or side not in ("left", "right"):
        return NotImplemented
    ordered = a if sorter is None else gathering.taken(a, read_all(sorter))
    return sized.searchsorted(ordered, traceable(v), side).astype(np.int32)


@overload(jnp.fft.rfftfreq)
def _real_frequencies(
    n: object, d: Any = 1.0, *, dtype: DTypeLike | None = None, device: object = None
) -> jax.Array | NotImplementedType:
    """JAX takes every symbolic length to be odd."""
    n, d = read_all((n, d))
    if not is_traced(n) or not is_integer(n):
        return NotImplemented
    count, dtype = symbols.size_of(n), default_dtype(dtype or float)
    return jnp.arange(count // 2 + 1, dtype=dtype) / cast(traceable(d) * traceable(count), dtype)


@overload(jnp.packbits)
def _pack_bits(
    a: object, axis: int | None = None, bitorder: str = "big"
) -> jax.Array | NotImplementedType:
    """JAX would add a byte where a symbolic length is a multiple of 8."""
    a = read_all(a)
    if not isinstance(a, Tracer) or not any(isinstance(size, Dimension) for size in a.shape):
        return NotImplemented
    return sized.packed_bits(a, axis, bitorder)


def _associative_scan(fn: object, elems: object, reverse: bool = False, axis: int = 0) -> object:
    sizes = {str(jnp.shape(x)[axis]): jnp.shape(x)[axis] for x in jax.tree.leaves(elems)}
    if [isinstance(size, Dimension) for size in sizes.values()] != [True]:
        return NotImplemented
    return prefix_scan(as_callback(fn), elems, reverse, axis)


def _interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> jax.Array | NotImplementedType:
    if isinstance(left, str) or isinstance(right, str):
        return NotImplemented
    real = jnp.result_type(x, xp, float)
    x, xp = cast(x, real), cast(xp, real)
    fp = symbols.agreeing(cast(fp, jnp.result_type(fp, real)), xp.shape)
    if not isinstance(xp.shape[0], Dimension) or not core.definitely_equal_shape(
        xp.shape, fp.shape
    ):
        return NotImplemented
    last = symbols.as_integer(xp.shape[0]) - 1
    check(last < 0, lambda: ValueError("array of sample points is empty"))
    xp, fp = (checked_cast(array, [core.max_dim(xp.shape[0], 1)]) for array in (xp, fp))
    above = jnp.minimum(jnp.maximum(sized.searchsorted(xp, x, "right"), 1), last)
    below = jnp.maximum(above - 1, 0)
    width = xp[above] - xp[below]
    share = jnp.where(width == 0, 0, (x - xp[below]) / jnp.where(width == 0, 1, width))
    inside = fp[below] + share * (fp[above] - fp[below])
    inside = jnp.where(x < xp[0], fp[0] if left is None else left, inside)
    return jnp.where(x > xp[last], fp[last] if right is None else right, inside)


def _pad(array: ArrayLike, pad_width: Any, mode: object) -> jax.Array | NotImplementedType:
    if mode not in shapes.REPEATING_MODES:
        return NotImplemented
    widths = jax.tree.map(lambda x: symbols.size_of(x) if is_traced(x) else x, pad_width)
    return shapes.repeated(jnp.asarray(array), widths, str(mode))


def _top_k(operand: jax.Array, k: object) -> tuple[jax.Array, jax.Array] | NotImplementedType:
    if not is_integer(k):
        return NotImplemented
    size, count = operand.shape[-1], symbols.size_of(k)
    is_beyond = symbols.as_integer(count - size) > 0
    check(is_beyond, lambda: ValueError("`k` is larger than the last axis of `top_k`"))
    order = jnp.argsort(operand, axis=-1, descending=True).astype(np.int32)
    order = lax.slice_in_dim(order, 0, core.min_dim(count, size), axis=-1)
    return jnp.take_along_axis(operand, order, axis=-1), order


# For `sized_calls`, which tries one once JAX has refused the function that is its key.
FALLBACKS: dict[object, Callable[..., object]] = {
    jax.random.permutation: _permutation,
    jnp.arange: sized.arange,
    jnp.array_split: _split,
    jnp.convolve: lambda a, v, mode="full": _sliding_products(True, a, v, mode),
    jnp.correlate: lambda a, v, mode="valid": _sliding_products(False, a, v, mode),
    jnp.interp: _interp,
    jnp.linspace: _linspace,
    jnp.logspace: _logspace,
    jnp.pad: _pad,
    jnp.ravel: lambda a: gathering.flattened(a),
    jnp.reshape: sized.reshape,
    jnp.split: _split,
    lax.associative_scan: _associative_scan,
    lax.top_k: _top_k,
    jnp.argwhere: selecting.argwhere,
    jnp.bincount: selecting.bincount,
    jnp.compress: selecting.compress,
    jnp.delete: selecting.delete,
    jnp.extract: selecting.extract,
    jnp.flatnonzero: selecting.flatnonzero,
    jnp.intersect1d: selecting.intersection,
    jnp.nonzero: selecting.nonzero,
    jnp.repeat: selecting.repeat,
    jnp.setdiff1d: selecting.difference,
    jnp.setxor1d: selecting.exclusive,
    jnp.trim_zeros: selecting.trim_zeros,
    jnp.union1d: selecting.union,
    jnp.unique: selecting.unique,
    jnp.unique_all: lambda x: selecting.UniqueAll(
        *selecting.unique(x, True, True, True, equal_nan=False)
    ),
    jnp.unique_counts: lambda x: selecting.UniqueCounts(
        *selecting.unique(x, False, False, True, equal_nan=False)
    ),
    jnp.unique_inverse: lambda x: selecting.UniqueInverse(
        *selecting.unique(x, False, True, equal_nan=False)
    ),
    jnp.unique_values: lambda x: selecting.unique(x, equal_nan=False),
    jnp.where: selecting.nonzero,
}
