"""Our versions of the JAX functions that do arithmetic in Python on an array's size."""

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
from barejax.capture.state import numbers, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.unrolling import unroll_if_within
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


def _arange(
    start: Any, stop: Any = None, step: Any = None, dtype: DTypeLike | None = None
) -> jax.Array | NotImplementedType:
    if stop is None:
        start, stop = 0, start
    bounds = start, stop, 1 if step is None else step
    if any(jnp.ndim(traceable(bound)) for bound in bounds):
        return NotImplemented
    unroll_if_within(numbers.common_loop(*bounds), symbols.SHORT_LOOP)
    first, last, stride = map(traceable, bounds)
    dtype = default_dtype(dtype or jnp.result_type(first, last, stride))
    check(stride == 0, lambda: ZeroDivisionError("the step of `arange` is zero"))
    if not all(map(is_integer, bounds)):
        exact = jnp.ceil((last - first) / stride)
        check(exact != exact, lambda: ValueError("arange: cannot compute length"))
        too_long = exact >= float(np.iinfo(default_dtype(int)).max)
        check(too_long, lambda: MemoryError("the range is too long for an array"))
        count = symbols.bound(symbols.as_integer(jnp.maximum(exact, 0)))
        return (first + stride * jnp.arange(count)).astype(dtype)
    distance = numbers.distance(start, stop)
    if distance is not None and not is_traced(step):
        count = len(range(0, distance, stride))
    elif step is None and not is_traced(start) and start == 0:
        return jnp.arange(symbols.count_of(stop), dtype=dtype)
    else:
        first, last, stride = map(symbols.as_integer, bounds)
        is_empty = jnp.where(stride > 0, last <= first, last >= first)
        # As an unsigned number, the distance cannot overflow.
        unsigned = f"uint{first.dtype.itemsize * 8}"
        length = jnp.where(stride > 0, last - first, first - last).astype(unsigned)
        steps = (length - 1) // jnp.abs(stride).astype(unsigned) + 1
        count = symbols.bound(jnp.where(is_empty, 0, steps))
    return (first + stride * jnp.arange(count)).astype(dtype)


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


def _reshape(a: ArrayLike, shape: Any, order: str = "C") -> jax.Array | NotImplementedType:
    a, given = jnp.asarray(a), list(shape) if isinstance(shape, list | tuple) else [shape]
    is_open = symbols.is_data_sized(a) or any(
        isinstance(size, Tracer) or symbols.is_from_data(size) for size in given
    )
    if not is_open or order != "C" or not all(map(is_integer, given)):
        return NotImplemented
    sizes = [None if not is_traced(n) and n == -1 else symbols.size_of(n) for n in given]
    if sum(size is None for size in sizes) > 1:
        return NotImplemented
    total = symbols.as_integer(math.prod(a.shape))
    known = [size for size in sizes if size is not None]
    rest = symbols.as_integer(math.prod(known))
    # The product of absurd sizes may wrap around to the right one.
    rough = math.prod(cast(size, default_dtype(float)) for size in known)
    wraps = rough >= float(np.iinfo(total.dtype).max)
    fits = total == rest if len(known) == len(sizes) else (rest > 0) & (total % rest == 0)
    check(~fits | wraps, lambda: ValueError("cannot reshape the array into that shape"))
    return gathering.reshaped(
        a, [symbols.bound(total // rest) if size is None else size for size in sizes]
    )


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


def _sliding_products(
    is_reversed: bool, a: ArrayLike, v: ArrayLike, mode: str
) -> jax.Array | NotImplementedType:
    a, v = (x.astype(jnp.result_type(a, v, float)) for x in map(jnp.asarray, (a, v)))
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        return NotImplemented
    short, long = core.min_dim(*a.shape, *v.shape), core.max_dim(*a.shape, *v.shape)
    check(symbols.as_integer(short) == 0, lambda: ValueError("the inputs cannot be empty"))
    a, v = (checked_cast(x, [core.max_dim(x.shape[0], 1)]) for x in (a, v))
    kernel, reach = jnp.flip(v) if is_reversed else jnp.conj(v), v.shape[0] - 1
    full = lax.conv_general_dilated(a[None, None], kernel[None, None], (1,), [(reach, reach)])[0, 0]
    if mode == "full":
        return full
    start, size = short - 1, long - short + 1
    if mode == "same":
        # NumPy swaps a longer second operand, which for a correlation mirrors the rounding.
        is_mirrored = not is_reversed and symbols.as_integer(v.shape[0] - a.shape[0]) > 0
        start, size = (symbols.as_integer(start) + is_mirrored) // 2, long
    is_sure = symbols.is_sure(lambda: 0 <= size <= full.shape[0])
    size = size if is_sure else core.min_dim(core.max_dim(size, 0), full.shape[0])
    return lax.dynamic_slice(full, [traceable(start)], [size])


def _searchsorted(a: jax.Array, v: ArrayLike, side: str) -> jax.Array:
    size, v = symbols.as_integer(a.shape[0]), jnp.asarray(v)
    a, v = (x.astype(jnp.result_type(a, v)) for x in (a, v))

    def halve(_: jax.Array, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = ends
        middle = low + (high - low) // 2
        item = gathering.taken(a, middle)
        # NaN sorts last.
        if side == "left":
            is_before = (item < v) | ((v != v) & (item == item))
        else:
            is_before = (item <= v) | (v != v)
        goes_up = is_before & (low < high)
        return jnp.where(goes_up, middle + 1, low), jnp.where(goes_up, high, middle)

    ends = jnp.zeros(v.shape, size.dtype), jnp.full(v.shape, size)
    return lax.fori_loop(0, 8 * size.dtype.itemsize - lax.clz(size), halve, ends)[0]


@overload(jnp.searchsorted, np.searchsorted)
def _search_any_length(
    a: object, v: Any, side: str = "left", sorter: Handle | None = None, **_: object
) -> jax.Array | NotImplementedType:
    """JAX counts the halvings in Python, and newer versions find that out only when lowering."""
    a, v = read_all((a, v))
    is_symbolic = isinstance(a, Tracer) and a.ndim == 1 and isinstance(a.shape[0], Dimension)
    if not is_symbolic or side not in ("left", "right"):
        return NotImplemented
    ordered = a if sorter is None else gathering.taken(a, read_all(sorter))
    return _searchsorted(ordered, traceable(v), side).astype(np.int32)


@overload(jnp.fft.rfftfreq, np.fft.rfftfreq)
def _real_frequencies(
    n: object, d: Any = 1.0, *, dtype: DTypeLike | None = None, device: object = None
) -> jax.Array | NotImplementedType:
    """JAX takes every symbolic length to be odd."""
    n, d = read_all((n, d))
    if not is_traced(n) or not is_integer(n):
        return NotImplemented
    count, dtype = symbols.size_of(n), default_dtype(dtype or float)
    return jnp.arange(count // 2 + 1, dtype=dtype) / cast(traceable(d) * traceable(count), dtype)


@overload(jnp.packbits, np.packbits)
def _pack_bits(
    a: object, axis: int | None = None, bitorder: str = "big"
) -> jax.Array | NotImplementedType:
    """JAX would add a byte where a symbolic length is a multiple of 8."""
    a = read_all(a)
    if not isinstance(a, Tracer) or not any(isinstance(size, Dimension) for size in a.shape):
        return NotImplemented
    bits = gathering.flattened(a) if axis is None else jnp.moveaxis(a, axis, -1)
    *rows, count = bits.shape
    length = (count + 7) // 8
    bits = jnp.pad(bits, [(0, 0)] * len(rows) + [(0, 8 * length - count)])
    packed = jnp.packbits(bits.reshape(*rows, length, 8), -1, bitorder)[..., 0]
    return packed if axis is None else jnp.moveaxis(packed, -1, axis)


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
    above = jnp.minimum(jnp.maximum(_searchsorted(xp, x, "right"), 1), last)
    below = jnp.maximum(above - 1, 0)
    width = xp[above] - xp[below]
    share = jnp.where(width == 0, 0, (x - xp[below]) / jnp.where(width == 0, 1, width))
    inside = fp[below] + share * (fp[above] - fp[below])
    inside = jnp.where(x < xp[0], fp[0] if left is None else left, inside)
    return jnp.where(x > xp[last], fp[last] if right is None else right, inside)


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
    jnp.arange: _arange,
    jnp.array_split: _split,
    jnp.convolve: lambda a, v, mode="full": _sliding_products(True, a, v, mode),
    jnp.correlate: lambda a, v, mode="valid": _sliding_products(False, a, v, mode),
    jnp.interp: _interp,
    jnp.linspace: _linspace,
    jnp.logspace: _logspace,
    jnp.ravel: lambda a: gathering.flattened(a),
    jnp.reshape: _reshape,
    jnp.split: _split,
    lax.associative_scan: _associative_scan,
    lax.top_k: _top_k,
}
