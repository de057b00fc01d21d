"""`math` and `cmath` on traced values, with Python's exceptions."""

import cmath
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import special
from jax.typing import ArrayLike

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch, registry
from barejax.capture.dynamic import lists
from barejax.capture.overloads import number_calls
from barejax.capture.python import integers, iteration, operators, polyfills, scalars
from barejax.capture.state import deferral, meaning, numbers, widths
from barejax.capture.state.failures import at_limit, check
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import MOST_UNROLLED
from barejax.capture.state.values import (
    cast,
    default_dtype,
    holds_traced,
    is_array,
    is_kind,
    is_numeric,
    is_uncounted,
)
from barejax.core.logarithms import logarithm
from barejax.core.powers import power

_SAME_NAME = (
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 exp exp2 expm1 log1p "
    "sqrt cbrt fabs copysign fmod degrees radians isnan isinf isfinite nextafter"
)


def _log(x: jax.Array, base: ArrayLike | None = None) -> jax.Array:
    return jnp.log(x) if base is None else jnp.log(x) / jnp.log(base)


def _is_close(
    a: jax.Array, b: jax.Array, rel_tol: ArrayLike = 1e-9, abs_tol: ArrayLike = 0.0
) -> jax.Array:
    margin = jnp.maximum(rel_tol * jnp.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (jnp.isfinite(a) & jnp.isfinite(b) & (abs(a - b) <= margin))


def _remainder(x: jax.Array, y: jax.Array) -> jax.Array:
    r = jnp.fmod(abs(x), 2 * abs(y))
    r = jnp.where(
        2 * r <= abs(y), r, jnp.where(2 * (r - abs(y)) < abs(y), r - abs(y), r - 2 * abs(y))
    )
    return jnp.where(jnp.signbit(x), -r, r)


_ON_FLOATS: dict[str, Callable[..., Any]] = {
    name: getattr(jnp, name) for name in _SAME_NAME.split()
}
_ON_FLOATS |= {
    "log": _log,
    "log2": lambda x: logarithm(x, 2),
    "log10": lambda x: _log(x, 10.0) if is_kind(x, "c") else logarithm(x, 10),
    "pow": power,
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "hypot": lambda *sides: functools.reduce(jnp.hypot, [0.0, *sides]),
    "isclose": _is_close,
    "remainder": _remainder,
    "modf": lambda x: (jnp.copysign(jnp.where(jnp.isinf(x), 0, x - jnp.trunc(x)), x), jnp.trunc(x)),
    "frexp": jnp.frexp,
    "ldexp": lambda x, n: jnp.ldexp(x, n.astype(int)),
    "fma": lambda x, y, z: x * y + z,
    "phase": jnp.angle,
    "polar": lambda z: (abs(z), jnp.angle(z)),
    "rect": lambda r, phi: r * jnp.exp(1j * phi),
}


def _is_pole(x: jax.Array) -> jax.Array:
    return (x <= 0) & (x == jnp.floor(x))


_OUTSIDE_DOMAIN: dict[str, Callable[..., jax.Array]] = {
    "sqrt": lambda x: x < 0,
    "log": lambda x, base=1.0: (x <= 0) | (base <= 0),
    "log1p": lambda x: x <= -1,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "pow": lambda x, y: (
        jnp.isfinite(x) & jnp.isfinite(y) & jnp.where(x == 0, y < 0, (x < 0) & (y != jnp.floor(y)))
    ),
    **dict.fromkeys(("log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    **dict.fromkeys(("sin", "cos", "tan"), jnp.isinf),
    **dict.fromkeys(("fmod", "remainder"), lambda x, y: (y == 0) | jnp.isinf(x)),
    **dict.fromkeys(("gamma", "lgamma"), _is_pole),
}
# These give Python's result to the last bit, or at least wherever that is a whole number.
_EXACT = frozenset(("sqrt", "fabs", "copysign", "fmod", "ldexp", "log2", "log10", "remainder"))
_CAN_OVERFLOW = frozenset(("exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "ldexp"))


def _integer_root(n: jax.Array) -> jax.Array:
    check(n < 0, lambda: ValueError("isqrt() argument must be nonnegative"))
    root = jnp.maximum(jnp.sqrt(cast(n, default_dtype(float))).astype(jnp.result_type(n)), 1)
    root = jnp.maximum((root + n // root) // 2, 1)
    return jnp.where(root > n // root, root - 1, root)


def _factorial(n: jax.Array) -> jax.Array:
    limit = jnp.iinfo(default_dtype(int)).max
    table = [value for k in range(21) if (value := math.factorial(k)) <= limit]
    check(n < 0, lambda: ValueError("factorial() not defined for negative values"))
    check(
        n >= len(table),
        lambda: at_limit(OverflowError("the factorial does not fit in a machine integer")),
    )
    return jnp.asarray(table)[n]


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "gcd": lambda *values: functools.reduce(jnp.gcd, [0, *values]),
    "isqrt": _integer_root,
    "factorial": _factorial,
}
_ROUNDINGS = {"floor": jnp.floor, "ceil": jnp.ceil, "trunc": jnp.trunc}


def _as_python(result: jax.Array | tuple[jax.Array, ...], sources: Sequence[object]) -> object:
    if isinstance(result, tuple):
        return tuple(_as_python(part, sources) for part in result)
    if is_kind(result, "i") and result.dtype.itemsize < default_dtype(int).itemsize:
        result = cast(result, default_dtype(int))
    return scalars.result_of(result, *sources)


def _exact_sum(items: object) -> object:
    run = functools.partial(dispatch.call, polyfills.exact_sum)
    leaves = jax.tree.leaves(values := read_all(items))
    is_exact = all(is_numeric(x) and widths.is_exact(x) for x in leaves)
    return widths.by_numpy(run, values) if is_exact else run(items)


def _over_items(name: str, *iterables: object, start: object = 1) -> object:
    if name == "prod" and lists.has_traced_length(force(iterables[0])):
        return dispatch.call(polyfills.product, *iterables, start)
    if name == "fsum" and (holds_traced(items := read(iterables[0])) or is_uncounted(items)):
        return _exact_sum(*iterables)
    given = [read_all(list(iteration.iterate(iterable))) for iterable in iterables]
    if name == "prod":
        return functools.reduce(functools.partial(operators.binary, "mul"), given[0], start)
    if not holds_traced(given):
        return getattr(math, name)(*given)
    if name == "fsum":
        return _exact_sum(*given)
    sources = [x for items in given for x in items]
    with scalars.precision_of(*sources):
        first, other = (jnp.stack([scalars.converted(x, float) for x in xs]) for xs in given)
        result = jnp.linalg.norm(first - other) if name == "dist" else first @ other
    return _as_python(result, sources)


@registry.overload_package("math", "cmath")
def _call(callee: Callable[..., object], /, *args: Any, **kwargs: object) -> object:
    name = callee.__name__
    if name in ("prod", "fsum", "dist", "sumprod"):
        return _over_items(name, *args, **kwargs)
    args, kwargs = read_all(args), read_all(kwargs)
    if not holds_traced(args):
        return NotImplemented
    if any(map(is_array, args)):
        raise unsupported(
            f"`math.{name}` takes numbers, not arrays", "Use the function of `jnp` or `np`."
        )
    if name in _ROUNDINGS:
        return number_calls.to_int(args[0], _ROUNDINGS[name])
    if name in ("comb", "perm", "factorial"):
        deferral.prefer_constants(integers.OUTGROWS, MOST_UNROLLED, *args)
    if name in ("comb", "perm", "lcm", *_ON_INTEGERS):
        return _on_integers(name, [dispatch.call(operator.index, arg) for arg in args])
    if name not in _ON_FLOATS:
        raise unsupported(f"`math.{name}` cannot take run-time values", "Write it as a loop.")
    with scalars.precision_of(*args):
        result = _on_floats(name, getattr(cmath, name, None) is callee, args, kwargs)
    result = _as_python(result, args)
    return result if name in _EXACT else numbers.amend(result, is_approximate=True)


def _on_integers(name: str, args: Sequence[Any]) -> object:
    if name not in _ON_INTEGERS:
        return dispatch.call(getattr(polyfills, name), *args)
    is_narrow = name != "factorial" and all(numbers.fits(x, default_dtype(int)) for x in args)
    with contextlib.nullcontext() if is_narrow else widths.wide():
        result = _ON_INTEGERS[name](*(widths.fitted(x, default_dtype(int)) for x in args))
    return _as_python(result, args)


def _on_floats(name: str, is_complex: bool, args: Sequence[Any], kwargs: dict[str, object]) -> Any:
    kind = complex if is_complex and name != "rect" else float
    values = [scalars.converted(arg, kind) for arg in args]
    raises = not is_complex and not meaning.dialect()
    if raises and name in _OUTSIDE_DOMAIN:
        check(_OUTSIDE_DOMAIN[name](*values), lambda: ValueError("math domain error"))
    result = _ON_FLOATS[name](*values, **kwargs)
    # In 32 bits, a result may be infinite where Python's is merely large.
    if raises and name in _CAN_OVERFLOW and result.dtype.itemsize == 8:
        are_finite = functools.reduce(jnp.logical_and, map(jnp.isfinite, values))
        check(jnp.isinf(result) & are_finite, lambda: OverflowError("math range error"))
    return result
