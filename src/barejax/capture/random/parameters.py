"""The arguments and results of a draw: conversions, shapes, and NumPy's checks.

A draw is made in 64 bits under either meaning, and `widths` gives its result the caller's types.
"""

import contextlib
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import read_all
from barejax.capture.arrays.references import mark_numpy
from barejax.capture.dynamic import list_arrays, shape_constraints
from barejax.capture.python.scalars import python_number
from barejax.capture.state import numbers, symbols, widths
from barejax.capture.state.failures import check, raised
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import (
    Dimension,
    GrowingList,
    Tracer,
    cast,
    holds_traced,
    is_array,
    is_integer,
    is_kind,
)
from barejax.core.jax_internals import Dim, core

# An array or scalar: NumPy's if it is static, and else traced. The two have no common type.
Values: TypeAlias = Any
Shape: TypeAlias = tuple[Dim, ...]

_LARGEST_MEAN = 2.0**63 - 10 * math.sqrt(2.0**63)  # Of a Poisson distribution.


@contextlib.contextmanager
def wide() -> Iterator[None]:
    """In here, static and traced values alike compute in NumPy's types, without warnings."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        np.errstate(all="ignore"),
    ):
        yield


@contextlib.contextmanager
def as_numpy_would() -> Iterator[None]:
    """For a call of NumPy on static values, whose exceptions are the program's own."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        raise raised(error) from None


def module_for(*values: Values) -> Any:
    return jnp if holds_traced(values) else np


def values_of(argument: object) -> Values:
    """`np.asarray(argument)`, but with a scalar for an array of no axes."""
    value = read_all(argument)
    if isinstance(value, GrowingList):
        return list_arrays.as_array(value)
    if holds_traced(value):
        value = jax.tree.map(widths.exact, value)
        return value if isinstance(value, Tracer) else jnp.asarray(value)
    with as_numpy_would():
        array = np.asarray(value)
    return array if array.dtype == object else array[()]


def converted(argument: object, dtype: type[np.number]) -> Values:
    """NumPy converts an array only if that is safe, and truncates a Python float."""
    if argument is None:
        raise raised(TypeError("must be real number, not NoneType"))
    values = values_of(argument)
    is_numpys = is_array(argument) or values.dtype.kind == "c"
    if is_numpys and not np.can_cast(values.dtype, dtype) and dtype is not np.float32:
        raise raised(TypeError(f"Cannot cast array data from {values.dtype} to {np.dtype(dtype)}"))
    if isinstance(values, Tracer):
        return cast(values, np.dtype(dtype))
    with as_numpy_would():
        return np.asarray(values.tolist() if values.dtype == object else values, dtype)[()]


def fail_where(failed: Values, message: str, kind: type[Exception] = ValueError) -> None:
    check(failed.any() if np.ndim(failed) else failed, lambda: kind(message))


def non_negative(x: Values, name: str) -> None:
    is_real = is_kind(x, "f")
    fail_where(module_for(x).signbit(x) & (x == x) if is_real else x < 0, f"{name} < 0")


def positive(x: Values, name: str) -> None:
    fail_where(x <= 0, f"{name} <= 0")


def _or_nan(x: Values, name: str) -> str:
    return f"or {name} contains NaNs" if x.ndim else f"or {name} is NaN"


def probability(x: Values, name: str) -> None:
    fail_where(~((x >= 0) & (x <= 1)), f"{name} < 0, {name} > 1 {_or_nan(x, name)}")


def positive_probability(x: Values, name: str) -> None:
    fail_where(~((x > 0) & (x <= 1)), f"{name} <= 0, {name} > 1 or {name} contains NaNs")


def uncertain_probability(x: Values, name: str) -> None:
    fail_where(~((x >= 0) & (x < 1)), f"{name} < 0, {name} >= 1 {_or_nan(x, name)}")


def above_one(x: Values, name: str) -> None:
    fail_where(~(x > 1), f"{name} <= 1 {_or_nan(x, name)}")


def is_too_large_a_mean(x: Values) -> Values:
    return x > _LARGEST_MEAN


def poisson_mean(x: Values, name: str) -> None:
    fail_where(~(x >= 0), f"{name} < 0 {_or_nan(x, name)}")
    fail_where(is_too_large_a_mean(x), f"{name} value too large")


def shape_of(size: object) -> Shape:
    """The shape that a `size` argument asks for. Its sizes may be known only at run time."""
    value: Any = read_all(size)
    is_sequence = isinstance(value, tuple | list) or is_array(value)
    return tuple(map(_axis, value if is_sequence else [value]))


def _axis(size: Any) -> Dim:
    if not isinstance(size, Tracer | Dimension):
        with as_numpy_would():
            size = operator.index(size)
        check(size < 0, lambda: ValueError("negative dimensions are not allowed"))
        return size
    if not is_integer(size):
        raise raised(TypeError("this size cannot be interpreted as an integer"))
    return symbols.size_of(size)


def broadcast(size: object, values: Sequence[Values]) -> tuple[Shape, list[Values]]:
    """The shape of the result, and the parameters under sizes that broadcast to it."""
    shapes = [x.shape for x in values]
    wanted: Any = None if size is None else shape_of(size)
    if all(isinstance(dim, int) for shape in (*shapes, wanted or ()) for dim in shape):
        with as_numpy_would():
            shape = np.broadcast_shapes(*shapes, wanted or ())
    elif wanted is None:
        arrays = [x for x in values if x.ndim]
        shape = shape_constraints.call(jnp.broadcast_arrays, *arrays)[0].shape
    else:
        fitted = [symbols.agreeing(x, wanted).shape if x.ndim else () for x in values]
        shape = jnp.broadcast_shapes(*fitted, wanted)
    if wanted is not None and not core.definitely_equal_shape(shape, wanted):
        cause = (
            f"Output size {wanted} is not compatible with broadcast dimensions of inputs {shape}."
        )
        raise raised(ValueError(cause))
    return shape, [symbols.agreeing(x, shape) if x.ndim else x for x in values]


def result(values: jax.Array, is_number: bool = False) -> jax.Array:
    """What a draw gives the caller: a new array, a scalar of NumPy's, or else a Python number."""
    if is_number and not values.shape:
        return widths.by_numpy(python_number, values)
    with wide():
        values = fresh(values)
    mark_numpy(values := widths.paired(values))
    return values


def note_bounds(integer: jax.Array, least: int, most: int) -> None:
    """These save the checks of an index, and of sums for overflow."""
    if np.iinfo(integer.dtype).min <= least and most <= np.iinfo(integer.dtype).max:
        numbers.amend(integer, bounds=(least, most))


def flag(option: object, name: str) -> bool:
    """An option that chooses the algorithm."""
    if holds_traced(option := read_all(option)):
        raise unsupported(
            f"`{name}` chooses how the numbers are drawn, and is known only at run time",
            "Make it a constant or a static argument, or choose between two calls with `if`.",
        )
    return bool(option)
