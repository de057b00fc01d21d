"""Our versions of the functions for which JAX needs sizes that it can do arithmetic on."""

import math
from collections.abc import Callable, Sequence
from types import NotImplementedType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from barejax.capture.arrays import gathering
from barejax.capture.dynamic import shape_constraints
from barejax.capture.state import numbers, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.restart import log_retry
from barejax.capture.state.unrolling import unroll_if_within
from barejax.capture.state.values import (
    Contents,
    Tracer,
    cast,
    default_dtype,
    is_integer,
    is_traced,
    traceable,
)
from barejax.core.jax_internals import Dim, core

_T = TypeVar("_T")


def either(namesake: Callable[..., _T], ours: Callable[..., object], *args: object) -> _T:
    """JAX's function, whose sizes are the simpler, and ours where that refuses."""
    try:
        return namesake(*args)
    except Exception as error:
        if not shape_constraints.is_jax_refusal(error):
            raise
        log_retry(f"with sizes from the data, since {error}")
        if (result := ours(*args)) is NotImplemented:
            raise
    return result  # type: ignore[return-value]


def parts_of(index: Any) -> Any:
    """The bounds of a slice, in which traced values may hide. Anything else stays."""
    return (index.start, index.stop, index.step) if isinstance(index, slice) else index


def arange(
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


def require_same_count(old: Sequence[Dim], new: Sequence[Dim]) -> None:
    """JAX's `reshape` does not compare the numbers of items if one is symbolic."""
    surplus = traceable(math.prod(old) - math.prod(new))
    check(surplus != 0, lambda: ValueError("cannot reshape the array into that shape"))


def checked_reshape(array: Contents, result: Contents, order: str = "C") -> Contents:
    """`result`, which JAX has made of `array`, in a way that reads nothing before the check."""
    if core.definitely_equal(math.prod(array.shape), math.prod(result.shape)):
        return result
    require_same_count(array.shape, result.shape)
    if order == "F":
        return gathering.reshaped(jnp.asarray(array).T, result.shape[::-1]).T
    return gathering.reshaped(jnp.asarray(array), result.shape)


def reshape(a: ArrayLike, shape: Any, order: str = "C") -> jax.Array | NotImplementedType:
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


def _sum_of_shifts(a: jax.Array, v: jax.Array) -> jax.Array:
    """The full convolution, in which no item meets a 0 that stands for one beyond the end."""

    def add(shift: jax.Array, total: jax.Array) -> jax.Array:
        part = lax.dynamic_slice(total, [shift], a.shape) + a * v[shift]
        return lax.dynamic_update_slice(total, part, [shift])

    start = jnp.zeros(a.shape[0] + v.shape[0] - 1, a.dtype)
    return lax.fori_loop(0, traceable(v.shape[0]), add, start)


def sliding_products(
    is_reversed: bool, a: jax.Array, v: jax.Array, mode: str, is_padded: bool = True
) -> jax.Array | NotImplementedType:
    """`convolve` or `correlate`, of arrays that have one type."""
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        return NotImplemented
    short, long = core.min_dim(*a.shape, *v.shape), core.max_dim(*a.shape, *v.shape)
    check(symbols.as_integer(short) == 0, lambda: ValueError("the inputs cannot be empty"))
    a, v = (checked_cast(x, [core.max_dim(x.shape[0], 1)]) for x in (a, v))
    kernel, reach = jnp.flip(v) if is_reversed else jnp.conj(v), v.shape[0] - 1
    if is_padded and isinstance(reach, int):
        margins = [(reach, reach)]
        full = lax.conv_general_dilated(a[None, None], kernel[None, None], (1,), margins)[0, 0]
    else:
        full = _sum_of_shifts(a, jnp.flip(kernel))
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


def searchsorted(a: jax.Array, v: ArrayLike, side: str) -> jax.Array:
    size, v = symbols.as_integer(a.shape[0]), jnp.asarray(v)
    if core.definitely_equal(a.shape[0], 0):
        return jnp.zeros(v.shape, size.dtype)
    v = v.astype(jnp.result_type(a, v))

    is_static = isinstance(a.shape[0], int)
    counter = np.dtype(np.int32) if is_static and a.shape[0] < 2**30 else size.dtype

    def is_before(place: jax.Array) -> jax.Array:
        item = gathering.items_at(a, place).astype(v.dtype)
        # NaN sorts last.
        if side == "left":
            return (item < v) | ((v != v) & (item == item))
        return (item <= v) | (v != v)

    def halve(_: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Every search has as many places left, so that it carries only the first of them."""
        first, left = state
        half = left >> 1
        return first + jnp.where(is_before(first + half - 1), half, 0), left - half

    steps = a.shape[0].bit_length() if is_static else 8 * size.dtype.itemsize - lax.clz(size)
    start = jnp.zeros(v.shape, counter), (size + 1).astype(counter)
    return lax.fori_loop(0, steps, halve, start)[0].astype(size.dtype)


def packed_bits(a: jax.Array, axis: int | None, bitorder: str) -> jax.Array:
    bits = gathering.flattened(a) if axis is None else jnp.moveaxis(a, axis, -1)
    *rows, count = bits.shape
    length = (count + 7) // 8
    bits = jnp.pad(bits, [(0, 0)] * len(rows) + [(0, 8 * length - count)])
    packed = jnp.packbits(bits.reshape(*rows, length, 8), -1, bitorder)[..., 0]
    return packed if axis is None else jnp.moveaxis(packed, -1, axis)
