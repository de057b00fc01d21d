"""SciPy's digital filters: their arguments, states and padding. `recurrences` has the loops.

A filter's sizes depend on each other, so stand-ins for symbolic ones seldom suit SciPy. Each
function here therefore finds its own dtype, and makes its own checks.
"""

import functools
import typing
from collections.abc import Callable, Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.join.branches import cond
from barejax.capture.numpy import calculus, operands, recurrences, sized
from barejax.capture.numpy.rehearsal import quietly
from barejax.capture.numpy.table import Array, Size, Value, implements
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check, raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import Contents, Operand, is_kind, is_traced, traceable
from barejax.core.jax_internals import Dim, core

_Pair = tuple[jax.Array, jax.Array]
_Filtered = jax.Array | _Pair


def _library(*arrays: object) -> ModuleType:
    """Constant coefficients are prepared while compiling, and end up in the loop's code."""
    return jnp if any(map(is_traced, arrays)) else np


def _common_type(*values: Operand | None) -> np.dtype:
    return np.result_type(*(operands.dtype_of(x) for x in values if x is not None))


def _filter_type(*values: Operand | None) -> np.dtype:
    dtype = _common_type(*values)
    if dtype.char not in "fdFD":
        raise raised(NotImplementedError(f"input type '{dtype}' not supported"))
    return operands.machine_type(dtype)


def _state_type(*values: Operand) -> np.dtype:
    dtype = _common_type(*values)
    return dtype if dtype.kind in "fc" else np.dtype(float)


def _coefficients(value: Operand, dtype: np.dtype, rank: int) -> Contents:
    array = operands.converted(value, dtype) if is_traced(value) else np.asarray(value, dtype)
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


def _with_items(array: Contents, axis: int, message: str) -> Contents:
    """`array`, under a size of which JAX knows that it is not 0. Raises if it is."""
    shape: list[Dim] = list(array.shape)
    check(traceable(shape[axis]) < 1, lambda: ValueError(message))
    shape[axis] = core.max_dim(shape[axis], 1)
    return checked_cast(array, shape)


def _polynomial(name: str, value: Operand, dtype: np.dtype) -> Contents:
    array, message = _coefficients(value, dtype, 1), f"`{name}` is not a non-empty 1d array"
    check(array.ndim != 1, lambda: ValueError(message))
    return _with_items(array, 0, message)


def _sections(value: Operand, dtype: np.dtype) -> Contents:
    sos, message = _coefficients(value, dtype, 2), "sos array must be shape (n_sections, 6)"
    check(sos.ndim != 2 or traceable(sos.shape[1]) != 6, lambda: ValueError(message))
    return _with_items(checked_cast(sos, (sos.shape[0], 6)), 0, message)


def _normal_sections(value: Operand, dtype: np.dtype) -> Contents:
    sos = _sections(value, dtype)
    operands.check_any(sos[:, 3] != 1, lambda: ValueError("sos[:, 3] should be all ones"))
    return sos


def _lengthened(b: Contents, a: Contents) -> tuple[Contents, Contents]:
    """Both with one length."""
    length = core.max_dim(b.shape[0], a.shape[0])

    def lengthened(own: Contents) -> Contents:
        if not is_traced(own) and isinstance(length, int):
            return np.pad(own, (0, length - len(own)))
        return lax.dynamic_update_slice(jnp.zeros(length, own.dtype), jnp.asarray(own), [0])

    return lengthened(b), lengthened(a)


def _axis_of(x: jax.Array, axis: int) -> int:
    check(not -x.ndim <= axis < x.ndim, lambda: ValueError("selected axis is out of range"))
    return axis % x.ndim


def _resized(shape: Sequence[Dim], axis: int, size: Dim) -> tuple[Dim, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _initial(
    zi: jax.Array | None, shape: tuple[Dim, ...], dtype: np.dtype, stretching: Sequence[int] = ()
) -> jax.Array:
    """The state of `shape`. Along the axes in `stretching`, `zi` may have one item for all."""
    if zi is None:
        return jnp.zeros(shape, dtype)
    is_static = operands.is_static_shape((*shape, *zi.shape))
    detail = f": expected {shape}, found {zi.shape}" if is_static else ""
    error = ValueError(f"Unexpected shape for zi{detail}.")
    check(zi.ndim != len(shape), lambda: error)
    zi = operands.converted(zi, dtype)
    for axis, (own, size) in enumerate(zip(zi.shape, shape)):
        if core.definitely_equal(own, size):
            continue
        differs, is_single = traceable(own) != traceable(size), traceable(own) == 1
        check(differs & (traceable(own) != 1) if axis in stretching else differs, lambda: error)
        if axis in stretching:
            zi = gathering.taken(zi, jnp.where(is_single, 0, jnp.arange(size)), axis)
    return checked_cast(zi, shape)


def _part(vector: jax.Array, start: Dim, size: Dim) -> jax.Array:
    return lax.dynamic_slice(vector, [traceable(start)], [size], allow_negative_indices=False)


def _without_feedback(b: Contents, x: jax.Array, state: jax.Array, axis: int) -> _Pair:
    """A convolution, in which no sample has to wait for the one before."""
    check(traceable(x.size) == 0, lambda: ValueError("the input cannot be empty"))

    is_finite = not is_traced(b) and np.isfinite(b).all()
    convolve = sized.sliding_products if is_finite else calculus.sliding_products

    def run(line: jax.Array, delays: jax.Array) -> _Pair:
        length, order = line.shape[0], delays.shape[0]
        full = convolve(True, line, jnp.asarray(b), "full")
        full += lax.pad(delays, np.zeros((), delays.dtype), [(0, full.shape[0] - order, 0)])
        return _part(full, 0, length), _part(full, length, order)

    y, state = recurrences.along(x.ndim - 1, run, *(jnp.moveaxis(z, axis, -1) for z in (x, state)))
    return jnp.moveaxis(y, -1, axis), jnp.moveaxis(state, -1, axis)


@implements("scipy.signal.lfilter", checks_itself=True)
def _lfilter(b: Value, a: Value, x: Array, axis: int = -1, zi: Array | None = None) -> _Filtered:
    dtype = _filter_type(b, a, x, zi)
    top, bottom = _polynomial("b", b, dtype), _polynomial("a", a, dtype)
    x, axis = operands.converted(x, dtype), _axis_of(x, axis)
    order = core.max_dim(top.shape[0], bottom.shape[0]) - 1
    others = [k for k in range(x.ndim) if k != axis]
    state = _initial(zi, _resized(x.shape, axis, order), dtype, others)
    has_feedback = traceable(bottom.shape[0]) > 1
    check(has_feedback & (bottom[0] == 0), lambda: ValueError("the coefficient a[0] is 0"))
    with quietly():  # Without feedback, SciPy too divides by an `a[0]` of 0.
        top, bottom = _lengthened(top / bottom[0], bottom / bottom[0])
    run = functools.partial(recurrences.direct, top, bottom)
    recursive = functools.partial(recurrences.along, axis, run, x, state)
    convolved = functools.partial(_without_feedback, top, x, state, axis)
    if is_traced(has_feedback):
        y, state = typing.cast(_Pair, cond(has_feedback, recursive, convolved))
    else:
        y, state = recursive() if has_feedback else convolved()
    return y if zi is None else (y, state)


@implements("scipy.signal.sosfilt", checks_itself=True)
def _sosfilt(sos: Value, x: Array, axis: int = -1, zi: Array | None = None) -> _Filtered:
    dtype = _filter_type(sos, x, zi)
    table, axis = _normal_sections(sos, dtype), _axis_of(x, axis)
    state = _initial(zi, (table.shape[0], *_resized(x.shape, axis, 2)), dtype)
    check(traceable(x.shape[axis]) < 1, lambda: ValueError("the input cannot be empty"))
    run = functools.partial(recurrences.sections, table)
    y, state = recurrences.along(
        axis, run, operands.converted(x, dtype), jnp.moveaxis(state, 0, axis)
    )
    return y if zi is None else (y, jnp.moveaxis(state, axis, 0))


def _steady(b: Contents, a: Contents) -> tuple[Contents, Contents]:
    """For filters along the last axis: the states that an input of ones leaves, and the gains."""
    xp = _library(b, a)
    cause = "the steady state is compiled only for a filter whose `a[0]` is not 0"
    operands.check_any(a[..., 0] == 0, lambda: unsupported(cause, "Leave out the leading zeros."))
    total = xp.sum(a, -1, keepdims=True)
    operands.check_any(total == 0, lambda: np.linalg.LinAlgError("Singular matrix"))
    gain = xp.sum(b, -1, keepdims=True) / total
    terms = (b - gain * a)[..., 1:] / a[..., :1]
    return xp.flip(xp.cumsum(xp.flip(terms, -1), -1), -1), gain


def _steady_state(b: Operand, a: Operand) -> Contents:
    dtype = _state_type(b, a)
    top, bottom = _polynomial("b", b, dtype), _polynomial("a", a, dtype)
    length = core.max_dim(top.shape[0], bottom.shape[0])
    check(traceable(length) < 2, lambda: ValueError("the filter must have two coefficients"))
    return _steady(*_lengthened(top, bottom))[0]


def _steady_states(sos: Operand) -> Contents:
    table = _sections(sos, _state_type(sos))
    xp = _library(table)
    states, gains = _steady(table[:, :3], table[:, 3:])
    return states * xp.cumprod(xp.concatenate([xp.ones((1, 1), gains.dtype), gains[:-1]]), 0)


@implements("scipy.signal.lfilter_zi", checks_itself=True)
def _lfilter_zi(b: Value, a: Value) -> Contents:
    return _steady_state(b, a)


@implements("scipy.signal.sosfilt_zi", checks_itself=True)
def _sosfilt_zi(sos: Value) -> Contents:
    return _steady_states(sos)


def _extended(x: jax.Array, axis: int, padtype: str | None, edge: Dim) -> jax.Array:
    """`x`, with `edge` more samples at each end."""
    last = traceable(x.shape[axis]) - 1
    places = jnp.arange(x.shape[axis] + 2 * edge) - traceable(edge)
    nearest = jnp.clip(places, 0, last)
    if padtype in ("constant", None):
        return gathering.taken(x, nearest, axis)
    mirrored = gathering.taken(x, 2 * nearest - places, axis)
    if padtype == "even":
        return mirrored
    mirrored = operands.converted(mirrored, int) if is_kind(x, "b") else mirrored
    is_inside = lax.broadcast_in_dim(places == nearest, mirrored.shape, [axis])
    ends = gathering.taken(x, nearest, axis).astype(mirrored.dtype)
    return jnp.where(is_inside, mirrored, 2 * ends - mirrored)


def _both_ways(
    run: Callable[[jax.Array, int, jax.Array], _Filtered],
    steady: Contents,
    x: jax.Array,
    axis: int,
    padtype: str | None,
    padlen: Dim,
) -> jax.Array:
    """Filters forwards and then backwards, each time from the steady state for the first sample."""
    is_known = padtype in ("even", "odd", "constant", None)
    check(not is_known, lambda: ValueError(f"Unknown value '{padtype}' given to padtype."))
    axis, edge = _axis_of(x, axis), core.max_dim(padlen, 0) if padtype else 0
    message = "The length of the input vector x must be greater than padlen."
    check(traceable(x.shape[axis]) <= traceable(edge), lambda: ValueError(message))
    y = _extended(jnp.asarray(_with_items(x, axis, message)), axis, padtype, edge)
    shape = (*steady.shape[:-1], *_resized([1] * x.ndim, axis, steady.shape[-1]))
    dtype = operands.machine_type(_common_type(steady, y))
    unit = operands.converted(steady, dtype).reshape(shape)
    for _ in range(2):
        first = operands.converted(lax.slice_in_dim(y, 0, 1, axis=axis), dtype)
        y = jnp.flip(run(y, axis, unit * first[(None,) * (unit.ndim - x.ndim)])[0], axis)
    return gathering.taken(y, jnp.arange(x.shape[axis]) + traceable(edge), axis)


@implements("scipy.signal.filtfilt", checks_itself=True)
def _filtfilt(
    b: Value,
    a: Value,
    x: Array,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: Size | None = None,
) -> jax.Array:
    steady = _steady_state(b, a)
    padlen = 3 * (steady.shape[0] + 1) if padlen is None else padlen
    return _both_ways(functools.partial(_lfilter, b, a), steady, x, axis, padtype, padlen)


@implements("scipy.signal.sosfiltfilt", checks_itself=True)
def _sosfiltfilt(
    sos: Value, x: Array, axis: int = -1, padtype: str | None = "odd", padlen: Size | None = None
) -> jax.Array:
    table = _normal_sections(sos, _state_type(sos))
    if padlen is None:
        # Sections of first order count for less.
        unused = _library(table).min((table[:, 2::3] == 0).sum(0))
        taps = 2 * traceable(table.shape[0]) + 1 - unused
        padlen = 3 * (symbols.count_of(taps) if is_traced(taps) else int(taps))
    run = functools.partial(_sosfilt, sos)
    return _both_ways(run, _steady_states(sos), x, axis, padtype, padlen)
