"""Methods and attributes of arrays, and which operations give a view and which a new array."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import axisless
from barejax.capture.arrays.copies import copied, is_mutable
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import derived_from, reference_of, view_of
from barejax.capture.arrays.views import View
from barejax.capture.calls import dispatch
from barejax.capture.numpy import sized
from barejax.capture.python import flat, indexing
from barejax.capture.python.scalars import python_number
from barejax.capture.state import meaning, numbers, widths
from barejax.capture.state.owners import Heap
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import (
    Tracer,
    holds_traced,
    is_array,
    is_contents,
    is_kind,
)
from barejax.core import stores

_OF_ITEM_TYPE = frozenset(("dtype", "itemsize", "nbytes"))
_FIXED = _OF_ITEM_TYPE | {"shape", "ndim", "size"}
OF_JAX = frozenset(("at", "aval", "block_until_ready", "sharding", "weak_type"))
_OF_NUMBERS = ("is_integer", "bit_count", "bit_length")
_RESHAPES = frozenset(
    ("reshape", "ravel", "squeeze", "expand_dims", "atleast_1d", "atleast_2d", "atleast_3d")
)
_TRANSPOSES = frozenset(
    ("T", "mT", "transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis")
)
_FLIPS = frozenset(("flip", "fliplr", "flipud", "rot90"))
_COPIES = frozenset(("copy", "array", "flatten", "astype"))
_READ_ONLY_VIEWS = frozenset(("diagonal", "broadcast_to", "real", "imag", "view"))
_SPLITS = frozenset(("split", "array_split", "hsplit", "vsplit", "dsplit", "unstack"))
_AS_FUNCTIONS: dict[str, Callable[..., object]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
}
_OWN = frozenset(("fill", "item", "tolist"))


def attribute(array: Any, name: str) -> Any:
    if name in _OF_ITEM_TYPE and widths.has_twin(array):
        size = (dtype := widths.dtype_of(array)).itemsize
        return {"dtype": dtype, "itemsize": size, "nbytes": size * array.size}[name]
    if name in _FIXED:
        return getattr(array, name)
    if name in OF_JAX:
        meaning.note_jax(f"uses `.{name}`")
    if name in _AS_FUNCTIONS and widths.has_twin(read(array)):
        return dispatch.call(_AS_FUNCTIONS[name], array)
    if name == "flat":
        is_wide = widths.has_twin(read(array))
        vector = dispatch.call(np.ravel, array) if is_wide else _call_method(array, "ravel")
        return flat.noted(vector, array)
    if name == "real" and not is_kind(array, "c") and _follows_numpy(array):
        return array
    if name in ("T", "mT", "real", "imag"):
        return apply(name, lambda value: getattr(value, name), (array,), {})
    value = read(array)
    if isinstance(value, Tracer) and _follows_numpy(array) and hasattr(np.ndarray, name):
        if not callable(getattr(np.ndarray, name)):
            raise unsupported(
                f"compiled code has no `.{name}` of an array", "Use its `shape` and `dtype`."
            )
        return Method(array, name)
    if name in ("fill", *_OF_NUMBERS) or callable(getattr(value, name)):
        return Method(array, name)
    return getattr(value, name)


def is_numpy(array: Any) -> bool:
    return reference_of(array).is_numpy


def _follows_numpy(value: Any) -> bool:
    """Whether `value` is an array or a scalar of NumPy's."""
    if widths.has_twin(value):
        return True
    if is_array(value):
        return is_numpy(value)
    return not isinstance(value, jax.Array) or (
        meaning.is_numpy() and not numbers.facts(value).is_python
    )


@dataclass(frozen=True, eq=False)
class Method:
    """A bound method of an array, which sees the writes made up to its call."""

    array: Any
    name: str

    @property
    def is_numpys(self) -> bool:
        """Whether `overloads.numpy_methods` says what it does."""
        is_own = self.name in _OWN or not hasattr(np.ndarray, self.name)
        return not is_own and not current().plain and _follows_numpy(self.array)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.is_numpys:
            return dispatch.call(self, *args, **kwargs)
        return _call_method(self.array, self.name, *args, **kwargs)


def _call_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "fill":
        return indexing.set_item(array, ..., *args, **kwargs)
    if kwargs.get("out") is not None:
        raise unsupported(f"`{name}` of JAX's arrays has no `out`", "Assign to its items.")
    if isinstance(read(array), Tracer) and name in ("item", "tolist", *_OF_NUMBERS):
        return _python_values(array, name, args)

    def method(value: Any, *rest: Any, **options: Any) -> Any:
        if holds_traced((rest, options)):
            value = jnp.asarray(value)
        return getattr(value, name)(*rest, **options)

    return apply(name, method, (array, *args), kwargs)


def _python_values(array: Any, name: str, args: tuple[Any, ...]) -> Any:
    value = read(array)
    if name not in ("item", "tolist"):
        with widths.wide():
            found = _about_number(widths.exact(value), name)
        return python_number(found)
    if name == "tolist" and value.shape:
        return [_python_values(row, name, ()) for row in dispatch.call(tuple, array)]
    if args:
        value = indexing.get_item(attribute(array, "flat") if len(args) == 1 else array, args)
    return python_number(_only_item(value))


def _only_item(value: Any) -> Any:
    if value.shape and widths.has_twin(value):
        return dispatch.call(np.reshape, value, ())
    return value.reshape(()) if value.shape else value


def _about_number(value: jax.Array, name: str) -> jax.Array:
    if name == "is_integer":
        return jnp.isfinite(value) & (value == jnp.floor(value))
    size = abs(value)
    bits = lax.population_count(size) if name == "bit_count" else 8 * size.itemsize - lax.clz(size)
    return bits.astype(np.int32)


def apply(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function of JAX's, and gives its result the identity that it has in NumPy."""
    first = force(args[0]) if args else None
    values, options = read_all(tuple(args)), read_all(kwargs)
    result = function(*values, **options)
    # NumPy's own views say what they show, through their `base` and strides.
    is_numpys = isinstance(result[0] if type(result) is list and result else result, np.ndarray)
    if not is_array(first) or is_numpys:
        is_view = name in _RESHAPES | _TRANSPOSES
        return axisless.shown(as_new(result, values), first if is_view else None)
    keeps_array = name == "asarray" or options.get("copy") is False
    if keeps_array and result is values[0]:
        return first
    source = reference_of(first)
    if name in _SPLITS and type(result) in (list, tuple):
        return type(result)(derived_from(x, source, None) if x.shape else x for x in result)
    if not is_contents(result):
        return as_new(result, values)

    def show(whole: Any) -> Any:
        return function(whole, *values[1:], **options)

    select: Callable[[View], View | None] | None = None
    if name in _TRANSPOSES:
        # Axes of distinct sizes show where each one goes.
        probe = jax.ShapeDtypeStruct(tuple(range(1, result.ndim + 1)), result.dtype)
        select = operator.methodcaller(
            "transposed", [n - 1 for n in jax.eval_shape(show, probe).shape]
        )
    elif name in _FLIPS:
        select = _flipping(
            lambda probe: getattr(np, name)(probe, *values[1:], **options), result.ndim
        )
    elif name in _RESHAPES:
        result = sized.checked_reshape(read(first), result, str(options.get("order", "C")))
        if options.get("order", "C") != "C":
            return derived_from(result, source, None)
        select = operator.methodcaller("reshaped", result.shape)
    elif name not in _READ_ONLY_VIEWS:
        is_copy = name in _COPIES and is_mutable(values[0])
        return as_new(stores.copy(result) if is_copy else result, values)
    if select is None or not source.cases:
        return derived_from(result, source, show)
    return view_of(result, source, select, is_handy=source.at_hand() is not None)


def _flipping(flip: Callable[[np.ndarray], np.ndarray], rank: int) -> Callable[[View], View]:
    """What NumPy's `flip` does to a view. The strides of its result on a small array show that."""
    probe = np.empty((2,) * rank, np.int8)
    strides = flip(probe).strides
    order = [probe.strides.index(abs(stride)) for stride in strides]
    return lambda view: view.transposed(order).flipped([stride < 0 for stride in strides])


def as_new(result: Any, arguments: tuple[Any, ...]) -> Any:
    """JAX may hand back an array that exists already, where NumPy makes a new one."""
    if type(result) is tuple:
        return tuple(as_new(part, arguments) for part in result)
    if not is_contents(result) or isinstance(result, np.ndarray):
        return result
    memory = Heap.current()
    if id(result) in memory.results or id(result) in memory.handles or _is_among(result, arguments):
        result = copied(result)
    memory.results[id(result)] = result
    return result


def _is_among(array: Any, items: Any) -> bool:
    return array is items or (
        type(items) in (tuple, list) and any(_is_among(array, i) for i in items)
    )
