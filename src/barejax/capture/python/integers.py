"""Integer arithmetic that is cheaper, or nearer to Python's, than JAX's general formulas."""

import math
from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.state import numbers
from barejax.capture.state.failures import check
from barejax.capture.state.unrolling import MOST_UNROLLED, Unrolling, unroll_if_within
from barejax.capture.state.values import Operand, Tracer, cast, default_dtype, is_kind, traceable
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import aval_of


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


def check_exponent(name: str, base: object, exponent: Tracer) -> None:
    known = numbers.facts(exponent)
    if known.bounds is not None and known.bounds[0] >= 0:
        return
    unroll_if_within(numbers.common_loop(base, exponent), MOST_UNROLLED)
    if name == "pow" and is_number(exponent):
        cause = "an integer to a negative power is a float, and this was compiled for integers"
        remedy = "Make the base a float, as in `2.0 ** n`."
        check(exponent < 0, lambda: CompileError(cause, caller_location(), remedy))


_IN_FLOATS: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "pow": lax.pow,
    "lshift": lambda a, b: a * jnp.exp2(b),
}


def check_exact(name: str, result: jax.Array, left: Operand, right: Operand) -> None:
    """In a static loop too long to unroll, Python's integers must not wrap round unnoticed."""
    known = numbers.facts(result)
    if name not in _IN_FLOATS or known.loop is None or known.bounds or not known.is_python:
        return
    loops = Unrolling.current().speculations
    if known.loop not in loops or all(loop.fits(MOST_UNROLLED) for loop in loops):
        return
    limit = np.iinfo(result.dtype).max
    step = limit // math.prod(float(loop.trip_count or 1) for loop in loops) // 2
    if name in ("add", "sub") and any(numbers.within(x, -step, step) for x in (left, right)):
        return
    a, b, got = (cast(traceable(x), default_dtype(float)) for x in (left, right, result))
    cause = f"this integer outgrows {result.dtype}, in a loop that is too long to unroll"
    remedy = "Use x64=True or a float. To wrap round, start from a value such as `jnp.uint32(1)`."
    check(
        abs(_IN_FLOATS[name](a, b) - got) > float(limit),
        lambda: CompileError(cause, caller_location(), remedy),
    )
