"""Python's own numbers at run time: their operators, types and exceptions."""

import operator
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.python import integers
from barejax.capture.state import intervals, meaning, numbers, widths
from barejax.capture.state.failures import at_limit, check, raised
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import (
    Dimension,
    Operand,
    Tracer,
    cast,
    default_dtype,
    is_integer,
    is_traced,
    traceable,
)
from barejax.core.powers import power

COMPARISONS = frozenset(("lt", "le", "gt", "ge", "eq", "ne"))
_ON_SIZES = frozenset(("add", "sub", "mul", "floordiv", "mod"))
_MAY_FAIL = {
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": np.float_power,
}
_EXACT_POWERS = (-1, 0, 0.5, 1, 2)  # These are rounded once, as Python's are.
_KINDS: tuple[type, ...] = bool, int, float, complex  # Each can stand for those before it.


def type_of(value: Any) -> type:
    """The type of the Python number that is like the scalar `value`."""
    if not hasattr(value, "dtype"):
        return int if isinstance(value, Dimension) else type(value)
    return {"b": bool, "i": int, "u": int, "c": complex}.get(value.dtype.kind, float)


def precision_of(*values: object) -> AbstractContextManager[object]:
    """A context for Python's arithmetic on `values`: 64 bits, unless one has lost them already."""
    is_inexact = any(not widths.is_exact(x) and type_of(x) not in (bool, int) for x in values)
    return nullcontext() if is_inexact else widths.wide()


def converted(value: Operand, kind: type) -> jax.Array:
    """`value` as a float or a complex number, of the width that is in force."""
    is_narrow = type_of(value) is int and is_traced(value) and numbers.fits(value, np.int32)
    # Few vector units convert from 64 bits.
    value = cast(value, np.int32) if is_narrow else widths.exact(value)
    return cast(float(value) if type(value) is int else value, default_dtype(kind), weak=True)


def result_of(value: jax.Array, *sources: object) -> jax.Array:
    """The Python number for the new scalar `value`, which `precision_of(*sources)` has made."""
    kind = type_of(value)
    own = cast(value, value.dtype, weak=kind is not bool)
    own = fresh(own) if any(own is source for source in sources) else own
    is_wide = own.dtype.itemsize >= (16 if kind is complex else 8)
    return numbers.as_python(widths.paired(own) if is_wide else own, *sources)


def python_number(value: Any) -> Any:
    """The run-time scalar `value` as a Python number of its kind."""
    known, kind = numbers.facts(value), type_of(value)
    if known.is_python:
        return value
    if kind is int:
        dtype = (
            default_dtype(int) if numbers.fits(value, default_dtype(int)) else np.dtype(np.int64)
        )
        if not numbers.fits(value, dtype):
            largest = value.dtype.type(intervals.limits_of(dtype)[1])
            with widths.wide():
                is_beyond = widths.exact(value) > largest
            check(
                is_beyond, lambda: at_limit(OverflowError("this integer does not fit in 64 bits"))
            )
        own = result_of(cast(widths.exact(value), dtype), value)
        return numbers.amend(own, bounds=known.bounds) if numbers.fits(value, dtype) else own
    with precision_of(value):
        own = fresh(value) if kind is bool else converted(value, kind)
    return result_of(own, value)


def of_constants(name: str, left: Any, right: Any) -> object:
    """`left name right`, for Python's numbers. It is what the same values give at run time."""
    kind = max(type(left), type(right), key=_KINDS.index)
    is_whole = kind is int and not (name == "pow" and right < 0)
    if is_whole and name in integers.WRAPPING and meaning.integers_wrap():
        return integers.wrapped(name, left, right)
    native = getattr(operator, f"__{name}__")
    if name not in _MAY_FAIL or current().semantics.division_raises:
        return native(left, right)
    with suppress(ZeroDivisionError, OverflowError):
        if type(result := native(left, right)) is not complex or kind is complex:
            return result
    if kind in (bool, int) and name in ("floordiv", "mod"):
        return 0
    number = complex if kind is complex else float
    with np.errstate(all="ignore"):
        return _MAY_FAIL[name](number(left), number(right)).item()


def binary(name: str, left: Any, right: Any, sure: Bounds | None = None) -> Operand:
    """`left name right`, for Python's numbers of which at least one is traced."""
    kind = max(type_of(left), type_of(right), key=_KINDS.index)
    is_size = name in _ON_SIZES or (name == "pow" and type(right) is int and right >= 0)
    is_size &= name not in ("floordiv", "mod") or is_traced(right) or right != 0
    if is_size and not any(isinstance(x, Tracer) or not is_integer(x) for x in (left, right)):
        return _on_sizes(name, left, right)
    _require_operator(name, left, right)
    result: Operand
    if kind is bool and name in ("and", "or", "xor"):
        result = getattr(operator, f"__{name}__")(left, right)
    elif kind in (float, complex) or name == "truediv" or _is_fraction(name, left, right):
        result = _on_floats(name, left, right, complex if kind is complex else float)
    elif name in COMPARISONS:
        result = integers.compare(name, left, right)
    else:
        result = integers.binary(name, left, right, sure)
    if result is not left and result is not right:
        numbers.derive(name, result, left, right)
        if (
            name == "pow"
            and type_of(result) is not int
            and (is_traced(right) or right not in _EXACT_POWERS)
        ):
            numbers.amend(result, is_approximate=True)
        if sure:
            numbers.amend(result, bounds=intervals.narrowed(numbers.facts(result).bounds, sure))
    return result


def _is_fraction(name: str, base: object, exponent: object) -> bool:
    return name == "pow" and integers.is_fraction(base, exponent)


def _on_sizes(name: str, left: int | Dimension, right: int | Dimension) -> Operand:
    result = getattr(operator, name)(left, right)
    if result is not left and result is not right:
        numbers.derive(name, result, left, right)
    return result


def _require_operator(name: str, *operands: object) -> None:
    """Raises Python's `TypeError` if it has no such operator for these types."""
    try:
        getattr(operator, f"__{name}__")(*(type_of(x)(1) for x in operands))
    except TypeError as error:
        raise raised(error) from None


def _on_floats(name: str, left: Any, right: Any, kind: type) -> jax.Array:
    raises = current().semantics.division_raises
    with precision_of(left, right):
        a = converted(left, kind)
        b = right if name == "pow" and type(right) is int else converted(right, kind)
        if raises and name in ("truediv", "floordiv", "mod"):
            _check_divisor(name, left, right, b)
        if name == "pow" and not isinstance(b, int):
            result = power(a, b)
        else:
            result = getattr(operator, name)(a, b)
        if raises and name == "pow" and kind is float:
            _check_power(left, right, a, b, result)
        if name in COMPARISONS and a.dtype == np.float64:
            result = _with_ties_broken(name, left, right, result)
    return result_of(result, left, right)


def _with_ties_broken(name: str, left: Any, right: Any, rounded: jax.Array) -> jax.Array:
    """Python compares an integer with a float exactly. `rounded` is wrong if it made them equal."""
    whole, real = (left, right) if type_of(left) is int else (right, left)
    is_exact = numbers.within(whole, -(2**53), 2**53) or (not is_traced(real) and abs(real) < 2**53)
    if type_of(whole) is not int or is_exact or (type(whole) is int and float(whole) == whole):
        return rounded
    nearest = converted(whole, float)
    if type(whole) is int:
        excess: int | jax.Array = 1 if whole > float(whole) else -1
    else:
        excess = cast(widths.exact(whole), np.int64) - cast(nearest, np.int64)
        excess = jnp.where(nearest >= 2.0**63, -1, excess)
    exactly = getattr(operator, name)(*((excess, 0) if whole is left else (0, excess)))
    return jnp.where(nearest == converted(real, float), exactly, rounded)


def _check_divisor(name: str, left: object, right: object, divisor: int | jax.Array) -> None:
    low, high = numbers.facts(right).bounds or (0, 0)
    if low <= 0 <= high:
        zero = max(type_of(left), type_of(right), key=_KINDS.index)(0)
        is_zero = (divisor if is_traced(right) else right) == 0
        check(is_zero, lambda: integers.division_by_zero(name, zero))


def _check_power(
    left: Any, right: Any, a: jax.Array, b: int | jax.Array, result: jax.Array
) -> None:
    def is_sure(value: Any, least: float) -> bool:
        return numbers.within(value, least, np.inf) if is_traced(value) else value >= least

    if not is_sure(right, 0) and not is_sure(left, sys.float_info.min):
        is_pole = (a == 0) & (b < 0) & (b != -np.inf)
        check(is_pole, lambda: integers.division_by_zero("pow", 0.0))
    is_whole = type_of(right) is not float or (not is_traced(right) and right.is_integer())
    if not is_whole and not is_sure(left, 0):
        cause = (
            "a negative float to a fractional power is complex, and this was compiled for floats"
        )
        is_complex = (a < 0) & (a != -np.inf) & (jnp.floor(b) < b)
        check(is_complex, lambda: unsupported(cause, "Make the base complex, or use `np.power`."))
    # In 32 bits, a result may be infinite where Python's is merely large.
    if result.dtype == np.float64 and (is_traced(right) or not 0 <= right <= 1):
        is_beyond = jnp.isinf(result) & jnp.isfinite(a)
        is_beyond = is_beyond & jnp.isfinite(b) if is_traced(right) else is_beyond
        check(is_beyond, lambda: OverflowError(34, "Numerical result out of range"))


def unary(name: str, value: Tracer | Dimension) -> Operand:
    kind = type_of(value)
    if kind in (float, complex):
        _require_operator(name, value)
        with precision_of(value):
            result = getattr(operator, name)(widths.exact(value))
        return result_of(result, value)
    if name == "abs" and not numbers.within(value, 0, np.inf):
        bounds = numbers.facts(value).bounds
        size = extreme("max", binary("lt", value, 0), value, binary("sub", 0, value))
        if meaning.integers_wrap() and not numbers.within(value, 1 - 2**63, np.inf):
            return size  # The least integer is its own negative.
        return numbers.amend(size, bounds=bounds and (0, min(max(map(abs, bounds)), 2**63 - 1)))
    if name == "invert" and isinstance(value, Tracer):
        dtype = default_dtype(int) if numbers.fits(value, default_dtype(int)) else np.int64
        with nullcontext() if dtype == default_dtype(int) else widths.wide():
            flipped = jax.lax.bitwise_not(widths.fitted(value, np.dtype(dtype), weak=True))
        bounds = numbers.facts(value).bounds
        known = bounds and (-1 - bounds[1], -1 - bounds[0])
        return numbers.amend(result_of(flipped, value), bounds=known)
    return binary(*{"neg": ("sub", 0), "invert": ("sub", -1)}.get(name, ("add", 0)), value)


def extreme(name: str, is_better: Operand, first: Any, second: Any) -> jax.Array:
    """`min` or `max` of two Python numbers: the first, unless the second `is_better`."""
    kind = max(type_of(first), type_of(second), key=_KINDS.index)
    is_narrow = all(numbers.fits(x, default_dtype(int)) for x in (first, second))
    with nullcontext() if is_narrow else precision_of(first, second):
        if kind is float:
            a, b = converted(first, float), converted(second, float)
        else:
            dtype = default_dtype(kind)
            a, b = (widths.fitted(x, dtype, weak=kind is int) for x in (first, second))
        chosen = jax.lax.select(traceable(is_better), b, a)
    result = result_of(chosen, first, second)
    numbers.derive(name, result, first, second)
    return result
