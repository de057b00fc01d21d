"""What each argument is: its type for tracing, and the form in which its data arrives."""

import enum
import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import Aval, config, core, dtypes
from barejax.runtime.native.layout import DataKind, Narrowing
from barejax.runtime.values import is_key, key_words, physical

_PYTHON_SCALARS = ((bool, np.bool_), (int, np.int64), (float, np.float64), (complex, np.complex128))
_NUMERIC = (int, float, complex, jax.Array, jax.ShapeDtypeStruct)
_NARROWINGS = {"float64": Narrowing.FLOAT, "int64": Narrowing.INTEGER}
jax_type = operator.attrgetter("aval.dtype", "aval.weak_type")


class ArgumentForm(NamedTuple):
    """All that the dispatcher needs to know about an argument, apart from its shape."""

    python_type: type
    kind: DataKind
    scalar_type: type  # That of the data as it arrives. `np.longlong` is not `np.int64`.
    jax_type: tuple[object, bool] | None = None  # For a `jax.Array`: its dtype and weakness.

    @property
    def view(self) -> Callable[..., np.ndarray] | None:
        if self.jax_type is None:
            return None
        return key_words if is_key(self.jax_type[0]) else np.asarray

    def narrowing(self, dtype: np.dtype) -> Narrowing:
        source = np.dtype(self.scalar_type)
        if source == dtype:
            return Narrowing.NONE
        return _NARROWINGS.get(source.name, Narrowing.OTHER)


def is_object(leaf: object) -> bool:
    """Whether `leaf` is an argument that is neither an array nor a number, nor meant as one."""
    if isinstance(leaf, np.ndarray | np.generic) and not isinstance(leaf, np.ma.MaskedArray):
        return leaf.dtype.names is not None or leaf.dtype.kind in "MmSU"
    kind = type(leaf)
    is_data = hasattr(kind, "__array__") or kind.__module__.startswith("autograd.")
    return issubclass(kind, str | bytes | enum.Enum) or not (is_data or isinstance(leaf, _NUMERIC))


def _checked(dtype: np.dtype, name: Callable[[], str]) -> np.dtype:
    """The dtype that JAX computes with for data of type `dtype`."""
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if dtype.hasobject or native not in dtypes._jax_dtype_set or native.kind in "SUT":
        raise ArgumentError(
            f"{name()} has dtype {dtype}, which is not a number type of JAX",
            remedy="Convert it with `astype`.",
        )
    return dtypes.canonicalize_dtype(native)


def _of_jax(dtype: np.dtype, name: Callable[[], str]) -> np.dtype:
    """The dtype that JAX computes with for an array of its own, which may keep 64 bits."""
    if is_key(dtype):
        return dtype
    usual = _checked(dtype, name)
    return dtype if config.explicit_x64_dtypes.value == config.ExplicitX64Mode.ALLOW else usual


def describe(leaf: object, name: Callable[[], str]) -> tuple[Aval, ArgumentForm]:
    """The type of `leaf` under the precision now in force, and its form."""
    if isinstance(leaf, core.Tracer):
        raise ArgumentError(f"{name()} is a tracer that has escaped from its JAX transformation")
    if isinstance(leaf, np.ma.MaskedArray):
        raise ArgumentError(
            f"{name()} is a masked array, and compiled code would ignore its mask",
            remedy="Pass `array.filled(value)`, or the data and the mask apart.",
        )
    if isinstance(leaf, jax.Array):
        dtype, weak = jax_type(leaf)
        scalar_type = physical(leaf.aval).dtype.type
        form = ArgumentForm(type(leaf), DataKind.ARRAY, scalar_type, (dtype, weak))
        dtype = _of_jax(dtype, name)
        return core.ShapedArray(leaf.shape, dtype, weak_type=weak), form
    if isinstance(leaf, np.ndarray | np.generic) and not isinstance(leaf, str | bytes):
        kind = DataKind.ARRAY if isinstance(leaf, np.ndarray) else DataKind.BOXED
        aval = core.ShapedArray(leaf.shape, _checked(leaf.dtype, name))
        return aval, ArgumentForm(type(leaf), kind, leaf.dtype.type)
    for python_type, scalar_type in _PYTHON_SCALARS:
        if isinstance(leaf, python_type):
            dtype = dtypes.canonicalize_dtype(scalar_type)
            kind = DataKind.INTEGER if isinstance(leaf, int) else DataKind.BOXED
            aval = core.ShapedArray((), dtype, weak_type=python_type is not bool)
            return aval, ArgumentForm(type(leaf), kind, scalar_type)
    cause = f"{name()} is of type {type(leaf).__name__}, which is neither an array nor a number"
    raise ArgumentError(cause, remedy=_remedy_for(type(leaf)))


def _remedy_for(kind: type) -> str:
    if kind.__module__.startswith("autograd."):
        return "Autograd cannot see into compiled code. Use `barejax.grad` or `jax.grad`."
    return "Convert it with `np.asarray`."


def type_of(example: object, name: Callable[[], str]) -> Aval:
    """The type of an argument, or of the argument that a `jax.ShapeDtypeStruct` stands for."""
    if not isinstance(example, jax.ShapeDtypeStruct):
        return describe(example, name)[0]
    dtype = _of_jax(example.dtype, name)
    return core.ShapedArray(example.shape, dtype, weak_type=example.weak_type)


def _narrow_integers(
    dtype: np.dtype, name: Callable[[], str], value: int | np.ndarray
) -> np.ndarray:
    result = np.empty(np.shape(value), dtype)  # First, since a broadcast array may be endless.
    if isinstance(value, int) or value.size:
        limits = np.iinfo(dtype)
        for extreme in (value,) if isinstance(value, int) else (value.min(), value.max()):
            if not limits.min <= int(extreme) <= limits.max:
                shown = extreme if abs(int(extreme)) < 10**40 else "a huge integer"
                remedy = "Pass a float." if dtype.itemsize == 8 else "Use x64=True for 64 bits."
                raise ArgumentError(
                    f"{name()} holds {shown}, which does not fit in {dtype}", remedy=remedy
                )
    result[...] = value
    return result


def converter(
    form: ArgumentForm, dtype: np.dtype, name: Callable[[], str]
) -> Callable[..., np.ndarray]:
    """A function that copies data of this form into a clean array of `dtype`."""
    if dtype.kind in "iu" and (form.kind == DataKind.INTEGER or form.narrowing(dtype)):
        return functools.partial(_narrow_integers, dtype, name)
    return functools.partial(np.array, dtype=dtype, order="C")
