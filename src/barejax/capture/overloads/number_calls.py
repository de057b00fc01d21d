"""Python's builtins and `operator` functions on traced numbers."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.python import (
    integers,
    operators,
    polyfills,
    scalars,
    tables,
    truth,
)
from barejax.capture.state import deferral, numbers, widths
from barejax.capture.state.failures import at_limit, check, raised
from barejax.capture.state.scopes import control
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Dimension,
    Flag,
    Operand,
    Tracer,
    cast,
    default_dtype,
    is_array,
    is_kind,
    is_traced,
)

_Handler = TypeVar("_Handler", bound=Callable[..., object])
_Traced: TypeAlias = jax.Array | Dimension

overload(operator.not_)(truth.not_)
overload(operator.truth)(truth.truth)
for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    overload(getattr(operator, f"__{_name}__"))(functools.partial(operators.binary, _name))
for _name in ("neg", "pos", "invert", "abs"):
    overload(getattr(operator, _name))(functools.partial(operators.unary, _name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    overload(getattr(operator, _name))(functools.partial(operators.compare, _name))


def _on_traced(
    builtin: object, method: str, is_operator: bool = False
) -> Callable[[_Handler], _Handler]:
    """Overloads `builtin` for a traced first argument, and for the user's special `method`.

    What an operator gives for two constants depends on the semantics, so it takes those too.
    """

    def register(handler: _Handler) -> _Handler:
        @overload(builtin)
        def call(*args: object, **kwargs: object) -> object:
            values = [read(arg) for arg in args]
            if values and (users := dispatch.users_method(values[0], method)):
                return dispatch.call(users, *args, **kwargs)
            are_constants = [type(x) in PYTHON_NUMBERS for x in values] == [True, True]
            if any(map(is_traced, values)) or (is_operator and are_constants and not kwargs):
                return handler(*values, **kwargs)
            return NotImplemented

        return handler

    return register


def _scalar(value: Any) -> Any:
    shape = getattr(value, "shape", ())
    if shape and value.size != 1:
        raise raised(TypeError("only an array of one item can be converted to a Python number"))
    return value.reshape(()) if shape else value


@overload(bool)
def _to_bool(value: object = False) -> Flag:
    decided = truth.truth(value)
    return scalars.python_number(decided) if isinstance(decided, Tracer) else decided


@_on_traced(int, "__int__")
def to_int(value: _Traced, rounding: Callable[[jax.Array], jax.Array] | None = None) -> object:
    value = _scalar(value)
    kind = scalars.type_of(value)
    if kind in (bool, int):
        number = scalars.python_number(value)
        return number if kind is int else scalars.unary("pos", number)
    if kind is complex:
        raise raised(TypeError("a complex number cannot be converted to an int"))
    known = numbers.facts(value)
    is_delicate = known.is_approximate and known.is_deferred and rounding is not jnp.round
    # Its last bit may decide. In a loop over a size, a fixed size would not make it a constant.
    if is_delicate and (known.loop or control() is None):
        deferral.prefer_pythons(known.loop, "a size goes through a function and is then truncated")
    with scalars.precision_of(value):
        real = scalars.converted(value, float)
        real, dtype = rounding(real) if rounding else real, default_dtype(int)
        limit = -float(np.iinfo(dtype).min)
        # These are the tests by which the conversion saturates, so LLVM drops them there.
        check(real != real, lambda: ValueError("cannot convert float NaN to integer"))
        too_large = (real >= limit) | (real < -limit)
        check(too_large, lambda: at_limit(OverflowError(f"cannot convert this float to {dtype}")))
        whole = cast(real, dtype)
    return scalars.result_of(whole, value)


@_on_traced(operator.index, "__index__")
def _to_index(value: _Traced) -> object:
    if is_array(value) or scalars.type_of(value) not in (bool, int):
        raise raised(TypeError("only an integer can be interpreted as an integer"))
    return to_int(value)


@_on_traced(float, "__float__")
def _to_float(value: _Traced) -> jax.Array:
    value = _scalar(value)
    if scalars.type_of(value) is complex:
        raise raised(TypeError("a complex number cannot be converted to a float"))
    if scalars.type_of(value) is float:
        return scalars.python_number(value)
    with scalars.precision_of(value):
        real = scalars.converted(value, float)
    return scalars.result_of(real, value)


@_on_traced(complex, "__complex__")
def _to_complex(real: Operand = 0.0, imag: Operand = 0.0) -> jax.Array:
    real, imag = _scalar(real), _scalar(imag)
    with scalars.precision_of(real, imag):
        if complex in map(scalars.type_of, (real, imag)):
            a, b = (scalars.converted(part, complex) for part in (real, imag))
            made = jax.lax.complex(a.real - b.imag, a.imag + b.real)
        else:
            made = jax.lax.complex(*(scalars.converted(part, float) for part in (real, imag)))
    return scalars.result_of(made, real, imag)


@overload(hash)
def _hash(value: object, /) -> object:
    tables.require_constant_key(value)
    return NotImplemented


@_on_traced(abs, "__abs__")
def _absolute(value: _Traced) -> object:
    return operators.unary("abs", value)


@_on_traced(round, "__round__")
def _round(value: Any, ndigits: Any = None) -> object:
    if ndigits is None and not is_array(value):
        return to_int(value, jnp.round)
    if numbers.facts(value).is_python and not is_array(value):
        is_whole = scalars.type_of(value) in (bool, int)
        polyfill = polyfills.round_integer if is_whole else polyfills.round_float
        return dispatch.call(polyfill, value, ndigits)
    if widths.is_exact(value):
        if is_array(value):
            raise raised(TypeError("type numpy.ndarray doesn't define __round__ method"))
        return dispatch.call(np.round, value, ndigits)
    if is_kind(value, "iu") and ndigits is not None and ndigits < 0:
        return dispatch.call(polyfills.round_integer, value, ndigits)
    return round(value, ndigits)


@_on_traced(divmod, "__divmod__", is_operator=True)
def _divmod(a: object, b: object) -> object:
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


@overload(*{jnp.power, jnp.pow})
def _jaxs_power(*args: object, **kwargs: object) -> object:
    result = integers.counted_power(*map(read, args)) if len(args) == 2 and not kwargs else None
    return NotImplemented if result is None else result


@_on_traced(pow, "__pow__", is_operator=True)
def _power(base: object, exp: object, mod: object = None) -> object:
    return (
        operators.binary("pow", base, exp)
        if mod is None
        else dispatch.call(polyfills.modular_power, base, exp, mod)
    )
