"""Functions that make arrays: from other values, filled, or as ranges and grids."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.numpy import operands, sized, ufuncs
from barejax.capture.numpy.table import (
    Array,
    Bound,
    Identity,
    Promoted,
    Raw,
    Shape,
    Size,
    Value,
    implements,
    namesakes,
)
from barejax.capture.state import symbols
from barejax.capture.state.failures import check
from barejax.capture.state.values import Tracer, cast, is_integer, is_kind, is_traced, traceable
from barejax.core.jax_internals import Dim

_SCALAR_TYPES = (
    "bool int8 int16 int32 int64 longlong uint8 uint16 uint32 uint64 ulonglong "
    "float16 float32 float64 complex64 complex128"
)

namesakes("meshgrid", "xi:array sparse indexing")
namesakes("diagflat", "v:array k")
namesakes("vander", "x:promoted N increasing")


def _array(value: Raw, /, ndmin: int = 0, *, result: np.dtype) -> jax.Array:
    array = operands.as_array(value, result)
    return lax.expand_dims(array, range(ndmin - array.ndim))


@implements("array", identity=Identity.CONVERSION)
def _new_array(object: Raw, ndmin: int = 0, *, result: np.dtype) -> jax.Array:
    return _array(object, ndmin, result=result)


@implements("asarray asanyarray", identity=Identity.CONVERSION)
def _as_array(a: Raw, *, result: np.dtype) -> jax.Array:
    return _array(a, result=result)


@implements("ascontiguousarray", identity=Identity.CONVERSION, order="C")
@implements("asfortranarray", identity=Identity.CONVERSION, order="F")
def _as_contiguous(a: Raw, *, result: np.dtype) -> jax.Array:
    return _array(a, 1, result=result)


@implements("asarray_chkfinite", identity=Identity.CONVERSION)
def _as_finite(a: Raw, *, result: np.dtype) -> jax.Array:
    return finite(_array(a, result=result))


def finite(array: jax.Array) -> jax.Array:
    if is_kind(array, "fc"):
        error = ValueError("array must not contain infs or NaNs")
        check(~jnp.all(jnp.isfinite(array)), lambda: error)
    return array


@implements("astype", identity=Identity.CONVERSION)
def _as_type(x: Promoted, dtype: object) -> jax.Array:
    return x


@implements("copy", identity=Identity.COPY)
def _copy(a: Array) -> jax.Array:
    return a


@implements(_SCALAR_TYPES, identity=Identity.CONVERSION)
def _scalar(value: Raw, imag: Value | None = None, *, result: np.dtype) -> jax.Array:
    if imag is None:
        return _array(value, result=result)
    return lax.complex(*(operands.as_array(x, np.finfo(result).dtype) for x in (value, imag)))


def _filled(fill: int) -> Callable[..., jax.Array]:
    def function(shape: Shape, *, result: np.dtype) -> jax.Array:
        return jnp.full(shape, fill, operands.machine_type(result))

    return function


def _filled_like(fill: int) -> Callable[..., jax.Array]:
    def function(a: Value, shape: Shape | None = None, *, result: np.dtype) -> jax.Array:
        return _full_like(a, fill, shape, result=result)

    return function


implements("zeros empty ndarray")(_filled(0))
implements("ones")(_filled(1))
implements("zeros_like")(_filled_like(0))
implements("ones_like")(_filled_like(1))


@implements("empty_like")
def _empty_like(prototype: Value, shape: Shape | None = None, *, result: np.dtype) -> jax.Array:
    return _full_like(prototype, 0, shape, result=result)


@implements("full")
def _full(shape: Shape, fill_value: Value, *, result: np.dtype) -> jax.Array:
    if operands.promoted_as(fill_value) is int and operands.IS_FROM_2_1:
        operands.require_fit(fill_value, result)
    return operands.broadcast(operands.converted(fill_value, result), shape)


@implements("full_like")
def _full_like(
    a: Value, fill_value: Value, shape: Shape | None = None, *, result: np.dtype
) -> jax.Array:
    return _full(operands.shape_of(a) if shape is None else shape, fill_value, result=result)


@implements("indices")
def _indices(dimensions: Shape, sparse: bool = False) -> jax.Array | Sequence[jax.Array]:
    lines = map(jnp.arange, dimensions)  # type: ignore[arg-type]
    grids = jnp.meshgrid(*lines, indexing="ij", sparse=sparse)
    return tuple(grids) if sparse else jnp.stack(grids)


def above_diagonal(rows: Dim, columns: Dim) -> jax.Array:
    """For each item of a matrix, the number of its diagonal."""
    shape, dtype = (rows, columns), operands.machine_type(int)
    if isinstance(rows, int) and isinstance(columns, int) and max(shape) < 2**31:
        dtype = np.dtype(np.int32)
    return lax.broadcasted_iota(dtype, shape, 1) - lax.broadcasted_iota(dtype, shape, 0)


def _diagonal_number(k: Value) -> jax.Array:
    """With all of its bits: a weak type would take the 32 of `above_diagonal`."""
    return cast(k, operands.machine_type(int))


@implements("eye")
def _eye(N: Size, M: Size | None = None, k: Value = 0) -> jax.Array:
    return above_diagonal(N, N if M is None else M) == _diagonal_number(k)


@implements("identity")
def _identity(n: Size) -> jax.Array:
    return _eye(n)


@implements("tri")
def _tri(N: Size, M: Size | None = None, k: Value = 0) -> jax.Array:
    return above_diagonal(N, N if M is None else M) <= _diagonal_number(k)


def _triangle(compare: Callable[..., jax.Array], /, m: Array, k: Value = 0) -> jax.Array:
    is_kept = compare(above_diagonal(m.shape[-min(m.ndim, 2)], m.shape[-1]), _diagonal_number(k))
    return jnp.where(is_kept, m, m.dtype.type(0))


implements("tril")(functools.partial(_triangle, jnp.less_equal))
implements("triu")(functools.partial(_triangle, jnp.greater_equal))


def _steps(places: jax.Array, step: jax.Array) -> jax.Array:
    """`places * step`, rounded. If that were fused with a sum, a grid would miss 0."""
    product = places * step
    return jnp.where(product == product, product, jnp.nan) if is_kind(product, "f") else product


@implements("arange")
def _arange(
    start: Bound = 0, stop: Bound | None = None, step: Bound = 1, *, result: np.dtype
) -> jax.Array:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds, dtype = (start, stop, step), operands.machine_type(result)
    if all(map(is_integer, bounds)):
        bounds = tuple(int(x) if isinstance(x, np.integer) else x for x in bounds)  # type: ignore[assignment]
        if any(isinstance(x, Tracer) for x in bounds):
            return sized.arange(*bounds, dtype)
        return sized.either(jnp.arange, sized.arange, *bounds, dtype)
    first, last, stride = (operands.as_array(x, float) if is_traced(x) else x for x in bounds)
    (count,) = sized.arange(first, last, stride).shape
    origin = operands.converted(start, result)
    second = operands.converted(ufuncs.call(np.add, start, step), result)
    return origin + _steps(jnp.arange(count, dtype=dtype), second - origin)


def spaced(
    start: jax.Array, stop: jax.Array, count: Dim, endpoint: bool = True
) -> tuple[jax.Array, jax.Array]:
    """`count` evenly spaced points along a new first axis, and their distance."""
    start, stop = jnp.broadcast_arrays(start, stop)
    intervals = symbols.as_integer(count) - endpoint
    places = lax.broadcasted_iota(intervals.dtype, (count, *start.shape), 0)
    step = (stop - start) / jnp.maximum(intervals, 1).astype(start.dtype)
    points = _steps(places.astype(start.dtype), step) + start
    if endpoint:
        points = jnp.where((places == intervals) & (intervals > 0), stop, points)
    return points, jnp.where(intervals > 0, step, jnp.nan)


def _in_floats(*values: Value) -> Sequence[jax.Array]:
    kinds = (operands.promoted_as(x) for x in values)
    dtype = np.result_type(*(x() if isinstance(x, type) else x for x in kinds), 0.0)
    return [operands.converted(x, dtype) for x in values]


@implements("linspace")
def _linspace(
    start: Value,
    stop: Value,
    num: Size = 50,
    endpoint: bool = True,
    retstep: bool = False,
    axis: int = 0,
    *,
    result: np.dtype,
) -> jax.Array | tuple[jax.Array, jax.Array]:
    first, last = _in_floats(start, stop)
    points, step = spaced(first, last, num, endpoint)
    points = jnp.moveaxis(jnp.floor(points) if result.kind in "iu" else points, 0, axis)
    return (points, step) if retstep else points


@implements("logspace", is_arithmetic=True)
def _logspace(
    start: Value,
    stop: Value,
    num: Size = 50,
    endpoint: bool = True,
    base: Value = 10.0,
    axis: int = 0,
) -> jax.Array:
    first, last, radix = jnp.broadcast_arrays(*_in_floats(start, stop, base))
    return jnp.moveaxis(
        ufuncs.call(np.power, radix, spaced(first, last, num, endpoint)[0]), 0, axis
    )


@implements("geomspace", is_arithmetic=True)
def _geomspace(
    start: Array, stop: Array, num: Size = 50, endpoint: bool = True, axis: int = 0
) -> jax.Array:
    first, last = jnp.broadcast_arrays(*_in_floats(start, stop, np.float64(0))[:2])
    error = ValueError("Geometric sequence cannot include zero")
    check(jnp.any((first == 0) | (last == 0)), lambda: error)
    sign = jnp.sign(first)
    low, high = (ufuncs.call(np.log10, x / sign) for x in (first, last))
    exponents = spaced(low, high, num, endpoint)[0]
    places = lax.broadcasted_iota(operands.machine_type(int), exponents.shape, 0)
    points = sign * ufuncs.call(np.power, 10.0, exponents)
    points = jnp.where(places == traceable(num) - 1, last, points) if endpoint else points
    return jnp.moveaxis(jnp.where(places == 0, first, points), 0, axis)


def _positions(count: Value) -> jax.Array:
    """The places of a window's points, from -1 to 1."""
    size = symbols.count_of(count)  # type: ignore[arg-type]
    reach = operands.as_array(size, float) - 1
    return (2 * jnp.arange(size) - reach) / jnp.maximum(reach, 1)


def _cosine_window(*weights: float) -> Callable[..., jax.Array]:
    def window(M: Value) -> jax.Array:
        angles = math.pi * _positions(M)
        return sum(
            (w * jnp.cos(k * angles) for k, w in enumerate(weights) if k), jnp.asarray(weights[0])
        )

    return window


implements("hanning")(_cosine_window(0.5, 0.5))
implements("hamming")(_cosine_window(0.54, 0.46))
implements("blackman")(_cosine_window(0.42, 0.5, 0.08))


@implements("bartlett")
def _bartlett(M: Value) -> jax.Array:
    return 1 - abs(_positions(M))


@implements("kaiser")
def _kaiser(M: Value, beta: Promoted) -> jax.Array:
    return jnp.i0(beta * jnp.sqrt(jnp.maximum(1 - _positions(M) ** 2, 0))) / jnp.i0(beta)
