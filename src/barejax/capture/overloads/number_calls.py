"""Python's builtins and `operator` functions on traced numbers."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.python import (
    array_methods,
    operators,
    polyfills,
    truth,
)
from barejax.capture.state import numbers
from barejax.capture.state.failures import check
from barejax.capture.state.unrolling import FEW_ITERATIONS, MOST_UNROLLED, unroll_if_within
from barejax.capture.state.values import (
    Dimension,
    Flag,
    Operand,
    Tracer,
    cast,
    default_dtype,
    is_array,
    is_kind,
    is_traced,
    traceable,
)

_Handler = TypeVar("_Handler", bound=Callable[..., object])
_Traced: TypeAlias = jax.Array | Dimension

overload(operator.not_)(truth.not_)
overload(operator.truth)(truth.truth)
for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    overload(getattr(operator, f"__{_name}__"))(functools.partial(operators.binary, _name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    overload(getattr(operator, _name))(functools.partial(operators.compare, _name))


def unroll_for(values: Sequence[object], always: bool = False) -> None:
    unroll_if_within(numbers.common_loop(*values), MOST_UNROLLED if always else FEW_ITERATIONS)


def _on_traced(builtin: object, method: str) -> Callable[[_Handler], _Handler]:
    """Overloads `builtin` for a traced first argument, and for the user's special `method`."""

    def register(handler: _Handler) -> _Handler:
        @overload(builtin)
        def call(*args: object, **kwargs: object) -> object:
            values = [read(arg) for arg in args]
            if values and (users := dispatch.users_method(values[0], method)):
                return dispatch.call(users, *args, **kwargs)
            if any(map(is_traced, values)):
                return handler(*values, **kwargs)
            return NotImplemented

        return handler

    return register


def _scalar(value: Any) -> jax.Array:
    value = traceable(value)
    shape = getattr(value, "shape", ())
    if shape and value.size != 1:
        raise TypeError("only an array of one item can be converted to a Python number")
    return value.reshape(()) if shape else value


@overload(bool)
def _to_bool(value: object = False) -> Flag:
    decided = truth.truth(value)
    return array_methods.python_number(decided) if isinstance(decided, Tracer) else decided


@_on_traced(int, "__int__")
def to_int(value: _Traced) -> _Traced:
    if isinstance(value, Dimension):
        return value
    operators.unroll_if_narrowed(value)
    value, dtype = _scalar(value), default_dtype(int)
    if is_kind(value, "iu"):
        return array_methods.python_number(value)
    if is_kind(value, "c"):
        raise TypeError("a complex number cannot be converted to an int")
    if not is_kind(value, "b"):
        wide, limit = cast(value, default_dtype(float)), -float(np.iinfo(dtype).min)
        # These are the tests by which the conversion saturates, so LLVM drops them there.
        check(wide != wide, lambda: ValueError("cannot convert float NaN to integer"))
        too_large = (wide >= limit) | (wide <= -limit)
        check(too_large, lambda: OverflowError(f"cannot convert this float to {dtype}"))
    return numbers.as_python(cast(value, dtype, weak=True), value)


overload(operator.index)(
    lambda value: to_int(read(value)) if is_traced(read(value)) else NotImplemented
)


@_on_traced(float, "__float__")
def _to_float(value: _Traced) -> jax.Array:
    scalar = _scalar(value)
    if is_kind(scalar, "c"):
        raise TypeError("a complex number cannot be converted to a float")
    if is_kind(scalar, "f"):
        return array_methods.python_number(scalar)
    return numbers.as_python(cast(scalar, default_dtype(float), weak=True), value)


@_on_traced(complex, "__complex__")
def _to_complex(real: Operand = 0.0, imag: Operand = 0.0) -> jax.Array:
    a, b = (cast(_scalar(part), default_dtype(complex), weak=True) for part in (real, imag))
    made = jax.lax.complex(a.real - b.imag, a.imag + b.real)
    return numbers.as_python(cast(made, made.dtype, weak=True), real, imag)


@_on_traced(abs, "__abs__")
def _absolute(value: _Traced) -> object:
    return operators.unary("abs", traceable(value))


@_on_traced(round, "__round__")
def _round(value: _Traced, ndigits: int | None = None) -> object:
    value = traceable(value)
    if is_array(value) or ndigits is not None:
        if is_kind(value, "iu") and ndigits is not None and ndigits < 0:
            unit = 10**-ndigits
            quotient, rest = value // unit, value % unit
            return (quotient + (2 * rest + quotient % 2 > unit)) * unit
        return round(value, ndigits)
    return to_int(value if is_kind(value, "biu") else jnp.round(value))


@_on_traced(divmod, "__divmod__")
def _divmod(a: object, b: object) -> object:
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


@_on_traced(pow, "__pow__")
def _power(base: object, exp: object, mod: object = None) -> object:
    return (
        operators.binary("pow", base, exp)
        if mod is None
        else dispatch.call(polyfills.modular_power, base, exp, mod)
    )
