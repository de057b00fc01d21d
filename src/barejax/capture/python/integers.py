"""Python's integers, which are exact or raise, and integer formulas that are cheaper than JAX's."""

import math
import operator
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.numpy import ufuncs
from barejax.capture.state import deferral, intervals, meaning, numbers, widths
from barejax.capture.state.failures import at_limit, check
from barejax.capture.state.intervals import COUNT, Bounds
from barejax.capture.state.session import current
from barejax.capture.state.unrolling import MOST_UNROLLED, Unrolling, unroll_if_within
from barejax.capture.state.values import (
    Dimension,
    Flag,
    Integer,
    Tracer,
    cast,
    default_dtype,
    is_integer,
    is_kind,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import aval_of, x64_enabled
from barejax.core.powers import power

_INT64 = np.dtype(np.int64)
_LOWEST, _HIGHEST = _LIMITS = intervals.limits_of(_INT64)
# The low bits of these results follow from the low bits of their operands.
MODULAR = frozenset(("add", "sub", "mul", "and", "or", "xor"))
WRAPPING = MODULAR | {"lshift", "pow"}
OUTGROWS = "an integer that follows from a size might outgrow 64 bits"
_LONGEST_EXACT = 2**16  # Python is given no loop this long, even if its count is a constant.


def by_constant(name: str, value: object, divisor: object) -> jax.Array | None:
    """`value // divisor` or `value % divisor` for a positive constant. Otherwise None."""
    if name not in ("floordiv", "mod") or type(divisor) is not int:
        return None
    if not isinstance(value, Tracer) or not is_kind(value, "i") or value.dtype.itemsize < 4:
        return None
    if not 0 < divisor <= np.iinfo(value.dtype).max:
        return None

    def constant(number: int) -> jax.Array:
        return cast(number, value.dtype, aval_of(value).weak_type)

    if divisor.bit_count() == 1:
        if name == "mod":
            return lax.bitwise_and(value, constant(divisor - 1))
        return lax.shift_right_arithmetic(value, constant(divisor.bit_length() - 1))
    if not value.shape and numbers.within(value, 0, np.iinfo(value.dtype).max):
        return (lax.rem if name == "mod" else lax.div)(value, constant(divisor))
    top = constant(8 * value.dtype.itemsize - 1)
    if name == "mod":
        rest = lax.rem(value, constant(divisor))
        return rest + (lax.shift_right_arithmetic(rest, top) & constant(divisor))
    sign = lax.shift_right_arithmetic(value, top)
    return lax.div(value ^ sign, constant(divisor)) ^ sign


def is_too_large(value: object) -> TypeGuard[int]:
    limits = np.iinfo(default_dtype(int))
    return type(value) is int and not limits.min <= value <= limits.max


def fitted(value: int, other: jax.Array) -> int | float | np.generic:
    """JAX refuses a Python integer that its own cannot hold, even beside a type that can."""
    if not is_too_large(value):
        return value
    if jnp.issubdtype(other.dtype, jnp.inexact):
        return float(value)
    fits = is_kind(other, "u") and 0 <= value <= np.iinfo(other.dtype).max
    return other.dtype.type(value) if fits else value


def is_number(value: object) -> bool:
    """Whether plain Python would have one of its own numbers here."""
    return numbers.facts(value).is_python or (
        isinstance(value, Tracer) and aval_of(value).weak_type
    )


def is_fraction(base: object, exponent: object) -> bool:
    """Whether `base ** exponent` is meant to be a float, as `2 ** -n` is."""
    known = numbers.facts(exponent)
    is_negated = known.constant <= 0 and all(multiple < 0 for _, multiple in known.terms)
    if not (is_negated and (known.terms or known.constant)):
        return False
    return is_number(base) and is_number(exponent)


def check_exponent(base: object, exponent: Integer) -> None:
    """Refuses a negative `exponent`, for which Python's power of integers is a float."""
    if numbers.within(exponent, 0, math.inf):
        return
    cause = "an integer to a negative power is a float, and this was compiled for integers"
    deferral.prefer_constants(cause, MOST_UNROLLED, base, exponent)
    remedy = "Make the base a float, as in `2.0 ** n`."
    check(compare("lt", exponent, 0), lambda: CompileError(cause, caller_location(), remedy))


def _bounds(value: object) -> Bounds:
    return numbers.facts(value).bounds or _LIMITS


def _as(dtype: np.dtype, value: Integer) -> int | jax.Array:
    """The low bits of `value`. A tracer keeps its facts, and a constant stays one."""
    if not isinstance(value, Tracer | Dimension):
        half = 1 << (8 * dtype.itemsize - 1)
        return (int(value) + half) % (2 * half) - half
    source = widths.exact(value) if dtype == _INT64 else value
    converted = cast(source, dtype, weak=True)
    if converted is not source:
        numbers.note(converted, bounds=_bounds(value) if numbers.fits(value, dtype) else None)
    return converted


def _are_narrow(*bounds: Bounds | None) -> bool:
    """Whether JAX's own integers hold all of these."""
    return all(intervals.contains(intervals.limits_of(default_dtype(int)), x) for x in bounds)


def compare(name: str, left: Integer, right: Integer) -> Flag:
    """A comparison of two of Python's integers, or of one and an integer array of JAX's."""
    function = getattr(operator, name)
    if any(type(x) is int and not _LOWEST <= x <= _HIGHEST for x in (left, right)):
        return function(*(x if type(x) is int else 0 for x in (left, right)))
    if _are_narrow(_bounds(left), _bounds(right)):
        return function(_as(default_dtype(int), left), _as(default_dtype(int), right))
    with widths.wide():
        return function(_as(_INT64, left), _as(_INT64, right))


def binary(name: str, left: Integer, right: Integer, sure: Bounds | None = None) -> jax.Array:
    """`left name right` for Python's integers, in as few bits as their bounds allow.

    The caller may be `sure` of bounds for the result.
    """
    _check_operand(name, left, right)
    left, right = _within_reach(name, left, right), _within_reach(name, right, left)
    a, b, narrow = _bounds(left), _bounds(right), default_dtype(int)
    bounds = intervals.narrowed(intervals.of_operator(name, a, b), sure)
    if _are_narrow(a, b, bounds):
        return _compute(name, _as(narrow, left), _as(narrow, right), narrow)
    with widths.wide():
        x, y = _as(_INT64, left), _as(_INT64, right)
        result = _compute(name, x, y, _INT64)
        wraps = name in WRAPPING and meaning.integers_wrap()
        if not wraps and not intervals.contains(_LIMITS, bounds):
            _avoid_overflow(name, left, right)
            check(_overflows(name, x, y, result), _overflow)
    if x64_enabled():
        return result
    if name not in MODULAR:
        return widths.paired(result)
    return widths.paired(result, _compute(name, _as(narrow, left), _as(narrow, right), narrow))


def wrapped(name: str, left: int, right: int) -> int:
    """The low 64 bits of `left name right`, for constants."""
    whole = (
        pow(left, right, 2**64) if name == "pow" else getattr(operator, f"__{name}__")(left, right)
    )
    return int(_as(_INT64, whole))


def _overflow() -> OverflowError:
    return at_limit(OverflowError("this Python integer does not fit in 64 bits"))


def _check_operand(name: str, left: Integer, right: Integer) -> None:
    if name == "pow":
        check_exponent(left, right)
    elif name in ("lshift", "rshift") and not numbers.within(right, 0, math.inf):
        check(compare("lt", right, 0), lambda: ValueError("negative shift count"))
    elif name in ("floordiv", "mod") and current().semantics.division_raises:
        low, high = _bounds(right)
        if low <= 0 <= high:
            check(compare("eq", right, 0), lambda: division_by_zero(name, 0))


def division_by_zero(name: str, zero: complex) -> ZeroDivisionError:
    """Python's own exception, whose wording depends on the operator and the version."""
    try:
        getattr(operator, name)(*((zero, -1) if name == "pow" else (1, zero)))
    except ZeroDivisionError as error:
        return ZeroDivisionError(str(error))
    raise AssertionError


def _within_reach(name: str, value: Integer, other: Integer) -> Integer:
    """`value`, or for a constant beyond 64 bits a smaller one that has the same effect."""
    if type(value) is not int or _LOWEST <= value <= _HIGHEST:
        return value
    if name in MODULAR and meaning.integers_wrap():
        return _as(_INT64, value)
    deferral.prefer_constants(OUTGROWS, MOST_UNROLLED, other)
    if name == "and" and value > 0:
        check(compare("lt", other, 0), _overflow)
        return value & _HIGHEST
    raise CompileError(
        f"this combines a run-time Python integer with {value:#x}, which does not fit in 64 bits",
        caller_location(),
        "Use `np.uint64` for arithmetic that wraps round, or a float.",
    )


def _compute(name: str, a: int | jax.Array, b: int | jax.Array, dtype: np.dtype) -> jax.Array:
    result = by_constant(name, a, b)
    if result is None and name in ("floordiv", "mod") and _bounds(a)[0] >= 0 < _bounds(b)[0]:
        result = (lax.rem if name == "mod" else lax.div)(cast(a, dtype, True), cast(b, dtype, True))
    elif result is None and name == "pow" and type(b) is not int:
        result = _power(cast(a, dtype, weak=True), cast(b, dtype, weak=True))
    elif result is None:
        result = getattr(operator, f"__{name}__")(cast(a, dtype, weak=True), b)
    if name in ("floordiv", "mod") and not current().semantics.division_raises:
        result = jnp.where(b == 0, 0, result)
    converted = cast(result, dtype, weak=True)
    return lax.add(converted, 0) if converted is a or converted is b else converted


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """JAX looks at the six low bits of the exponent, which is too few for 0 and -1."""
    if meaning.integers_wrap():
        return ufuncs.call(np.power, cast(base, base.dtype), exponent)
    return jnp.power(base, jnp.where(exponent > 63, 62 + (exponent & 1), exponent))


def _overflows(name: str, a: int | jax.Array, b: int | jax.Array, result: jax.Array) -> Flag:
    """Whether the 64 bits of `result` are not all of `a name b`."""
    if name in ("add", "sub", "mul") and int in (type(a), type(b)):
        return _beyond(*_safe_operands(name, a, b))
    if name == "add":
        return ((a ^ result) & (b ^ result)) < 0
    if name == "sub":
        return ((a ^ b) & (a ^ result)) < 0
    if name == "mul":
        return _either_beyond(a, b, 2**31) & (lax.mulhi(a, b) != result >> 63)
    if name == "floordiv":
        return jnp.logical_and(a == _LOWEST, b == -1)
    if name == "lshift":
        return ((result >> b) != a) | jnp.logical_and(b > 63, a != 0)
    if isinstance(b, int):
        root = int(2 ** (63 / b)) + 1
        low = next(x for x in range(-root, 1) if _LOWEST <= x**b <= _HIGHEST)
        return _beyond(a, low, next(x for x in range(root, -1, -1) if x**b <= _HIGHEST))
    # A result that has wrapped is a multiple of 2 ** 64 away from the true one.
    rough = cast(a, np.float64) ** cast(b, np.float64)
    return ~(abs(rough - cast(result, np.float64)) < 2.0**62)


def _either_beyond(a: int | jax.Array, b: int | jax.Array, limit: int) -> Flag:
    """A cheap test that an overflow must pass. Loop versioning can settle it before a loop."""
    first, second = (_beyond(x, -limit, limit - 1) for x in (a, b))
    return second if first is False else first if second is False else first | second


def _safe_operands(
    name: str, a: int | jax.Array, b: int | jax.Array
) -> tuple[int | jax.Array, int, int]:
    """The traced one of the operands, and its least and greatest value that does not overflow."""
    traced, constant = (a, b) if isinstance(b, int) else (b, a)
    assert isinstance(constant, int)
    if name == "mul":
        low, high = _LIMITS[:: 1 if constant > 0 else -1]
        return traced, -(-low // constant), high // constant
    if name == "sub" and traced is b:
        return traced, constant - _HIGHEST, constant - _LOWEST
    shift = constant if name == "add" else -constant
    return traced, _LOWEST - shift, _HIGHEST - shift


def _beyond(value: int | jax.Array, low: int, high: int) -> Flag:
    least, greatest = _bounds(value)
    below = value < low if least < low else False
    above = value > high if greatest > high else False
    return below if above is False else above if below is False else below | above


def _avoid_overflow(name: str, left: Integer, right: Integer) -> None:
    """Leaves the work to Python, whose integers have no limit, if it is likely to need that."""
    Unrolling.current().overflow_checks += 1
    loop, both = numbers.common_loop(left, right), (_bounds(left), _bounds(right))
    # A counter whose end is not known has wide bounds, which say nothing of its values.
    known = [x for x in both if max(map(abs, x)) < COUNT[1] or x[0] == x[1]]
    if loop is None:
        if name in ("pow", "lshift") and type(right) is not int:
            deferral.prefer_constants(OUTGROWS, MOST_UNROLLED, left, right)
        elif numbers.origin(left, right)["is_deferred"]:
            _limit_sizes(name, left, right)
    elif len(known) == 1 and name in ("add", "sub"):  # A running sum, of terms that have bounds.
        total = max(map(abs, known[0])) * (loop.trip_count or 1)
        unroll_if_within(loop if total > _HIGHEST // 2 else None, MOST_UNROLLED)
    elif len(known) == 2 or name in ("pow", "lshift"):
        unroll_if_within(loop, MOST_UNROLLED)


def _limit_sizes(name: str, left: Integer, right: Integer) -> None:
    """Has sizes stay fixed from where a sum of such results, one for each item, may overflow."""
    constant = max((abs(x) for x in (left, right) if type(x) is int), default=1)
    if name == "pow":
        largest = int(2 ** (63 / (constant + 1)))
    else:
        largest = math.isqrt(
            _HIGHEST >> constant if name == "lshift" else _HIGHEST // (constant or 1)
        )
    if largest < _LONGEST_EXACT:
        deferral.prefer_fixed_sizes_beyond(max(largest, 1))


def counted_power(base: Any, exponent: object) -> jax.Array | None:
    """JAX's `base ** exponent`, if `jax.jit` has a constant there and so another rule."""
    known = numbers.facts(exponent)
    if not is_traced(exponent) or not known.bounds or not (known.is_python or known.is_deferred):
        return None
    if not isinstance(base, jax.Array | np.ndarray | np.generic):
        return None
    if not is_kind(base, "fc"):
        if not numbers.within(exponent, 0, 63):  # JAX looks at only six bits of a traced one.
            deferral.prefer_constants("a size is an exponent", MOST_UNROLLED, exponent)
        return None
    count = cast(exponent, np.int32) if known.bounds == (0, 1) else for_jax("pow", exponent, base)
    return power(jnp.asarray(base), count)


def for_jax(name: str, value: Any, other: Any) -> Any:
    """`value` beside `other`, which is JAX's, and gives its type to a Python integer."""
    if not is_integer(value) or not numbers.facts(value).is_python:
        return traceable(value)
    is_float = name == "truediv" or jnp.issubdtype(other.dtype, jnp.inexact)
    if type(value) is int:
        return float(value) if is_float and is_too_large(value) else fitted(value, other)
    if numbers.fits(value, default_dtype(int)) or (name in MODULAR and not is_float):
        return traceable(value)
    if is_float:
        return widths.fitted(value, default_dtype(float), weak=True)
    is_wide = is_kind(other, "u") and other.dtype.itemsize >= default_dtype(int).itemsize
    return widths.fitted(value, other.dtype if is_wide else default_dtype(int), True)
