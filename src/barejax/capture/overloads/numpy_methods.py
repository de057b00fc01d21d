"""The methods of NumPy's arrays and scalars, in terms of its functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read, read_all
from barejax.capture.arrays.references import derived_from, reference_of
from barejax.capture.calls import boundaries
from barejax.capture.numpy import layouts, operands, signatures, table
from barejax.capture.overloads import numpy_calls
from barejax.capture.python import indexing
from barejax.capture.state import deferral, numbers, widths
from barejax.capture.state.failures import check, raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Contents,
    Handle,
    holds_traced,
    is_array,
    is_kind,
    traceable,
)

_AS_FUNCTIONS = (
    "all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"
)
_ONLY_IF_TRACED = frozenset(("astype", "conj", "conjugate", "view"))
_REFUSED_IN_PLACE = frozenset(("byteswap", "resize", "setfield", "setflags"))


def call_function(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    run = functools.partial(numpy_calls.call, function)
    return boundaries.call_numpy(run, function.__name__, args, kwargs)


def _astype(
    array: Handle,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> object:
    if casting == "same_value":
        raise table.no_parameter("astype", 'casting="same_value"')
    if not np.can_cast(array.dtype, dtype, casting):
        message = f"Cannot cast array data from {array.dtype!r} to {np.dtype(dtype)!r}"
        raise raised(TypeError(f"{message} according to the rule {casting!r}"))
    return call_function(np.array, array, np.dtype(dtype), order=order, copy=copy or None)


def _clip(array: Handle, min: object = None, max: object = None, out: object = None) -> object:
    return call_function(np.clip, array, min, max, out)


def _compress(array: Handle, condition: object, axis: object = None, out: object = None) -> object:
    return call_function(np.compress, condition, array, axis, out)


def _conjugate(array: Handle) -> object:
    return call_function(np.conjugate, array) if is_kind(array, "c") else array


def _copy(array: Handle, order: str = "C") -> object:
    return call_function(np.copy, array, order)


def _flatten(array: Handle, order: str = "C") -> object:
    return call_function(np.copy, call_function(np.ravel, array, order))


def _reshape(array: Handle, /, *shape: object, order: str = "C", **copy: bool | None) -> object:
    return call_function(np.reshape, array, shape[0] if len(shape) == 1 else shape, order, **copy)


def _transpose(array: Handle, /, *axes: object) -> object:
    return call_function(np.transpose, array, axes[0] if len(axes) == 1 else axes or None)


def _in_place(
    function: Callable[..., object], array: Handle, /, *args: object, **kwargs: object
) -> None:
    indexing.set_item(array, ..., call_function(function, array, *args, **kwargs))


def _view(array: Handle, dtype: Any = None) -> object:
    if dtype is None or np.dtype(dtype) == widths.dtype_of(read(array)):
        return indexing.get_item(array, ...) if is_array(array) else array
    if operands.machine_type(dtype) != np.dtype(dtype):
        raise unsupported(f"a view as {np.dtype(dtype)} needs 64 bits", "Use x64=True.")
    is_resized = np.dtype(dtype).itemsize != array.dtype.itemsize
    if is_resized and not (is_array(array) and layouts.is_contiguous(array)):
        raise unsupported(
            "a view with items of another size needs a contiguous array",
            "Take `np.ascontiguousarray` of it first.",
        )
    if is_resized:
        spare = traceable(array.shape[-1] * array.dtype.itemsize % np.dtype(dtype).itemsize)
        check(spare != 0, lambda: ValueError("the last axis holds no whole number of such items"))

    def show(items: Contents) -> jax.Array:
        return jnp.asarray(items).view(dtype)

    if widths.has_twin(read(array)):
        deferral.prefer_own_types(numbers.common_loop(read(array)))
    shown = show(read(array))
    return derived_from(shown, reference_of(array), show) if is_array(array) else shown


# Each takes the array, and then the method's arguments.
METHODS: dict[str, Callable[..., object]] = {
    **{name: functools.partial(call_function, getattr(np, name)) for name in _AS_FUNCTIONS.split()},
    "astype": _astype,
    "clip": _clip,
    "compress": _compress,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "flatten": _flatten,
    "partition": functools.partial(_in_place, np.partition),
    "reshape": _reshape,
    "sort": functools.partial(_in_place, np.sort),
    "transpose": _transpose,
    "view": _view,
}


def call(array: Any, name: str, /, *args: object, **kwargs: object) -> object:
    contents, rest, options = values = read_all((array, args, kwargs))
    # Through its function, a call that changes a static array makes a new version of it.
    is_function = type(contents) is np.ndarray and name in METHODS.keys() - _ONLY_IF_TRACED
    if not holds_traced(values) and not is_function and name not in _REFUSED_IN_PLACE:
        return getattr(contents, name)(*rest, **options)  # type: ignore[misc, arg-type]
    if name not in METHODS:
        raise table.no_entry(f".{name}")
    signatures.bind(f".{name}", METHODS[name], (array, *args), kwargs)
    return METHODS[name](array, *args, **kwargs)
