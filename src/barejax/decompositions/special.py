"""The gamma, zeta, Bessel and inverse error functions, as decompositions.

Where every supported JAX has a formula of its own in simpler primitives, that is the one used.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.core import jax_internals
from barejax.core.jax_internals import special
from barejax.decompositions.registry import decomposition
from barejax.decompositions.special_coefficients import POLYNOMIALS

Formula = Callable[..., Array]

# B(2), B(4) and so on, which make up the asymptotic series of lgamma, digamma and zeta.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_ZETA_TERMS = 20  # Summed one by one; the series gives the rest.


def _elementwise(name: str) -> Callable[[Formula], Formula]:
    """Registers a formula, which sees operands of one shape, in f32 or f64."""

    def register(formula: Formula) -> Formula:
        @decomposition(name)
        def expansion(*operands: Array) -> Array:
            dtype = operands[0].dtype
            wide = jnp.promote_types(dtype, np.float32)
            return formula(*jnp.broadcast_arrays(*(x.astype(wide) for x in operands))).astype(dtype)

        return formula

    return register


def _polynomial(terms: str | Sequence[float], x: Array) -> Array:
    *lower, highest = POLYNOMIALS[terms, 8 * x.dtype.itemsize] if isinstance(terms, str) else terms
    return functools.reduce(
        lambda total, c: total * x + c, reversed(lower), jnp.full_like(x, highest)
    )


def _nearest_integer(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


class _GammaReduction:
    """Brings gamma's argument to where a polynomial or the asymptotic series is accurate.

    An x below -1/2 is `reflected` to a = -x, and otherwise a = x. Unless a is `large`, gamma(a)
    is gamma(2 + t) times `product`, or divided by it if a is `small`.
    """

    def __init__(self, x: Array) -> None:
        last, terms = (4, 3) if x.dtype == np.float32 else (9, 7)
        self.bernoulli = list(zip(range(2, 2 * terms + 1, 2), _BERNOULLI))
        self.reflected = x < -0.5
        self.a = a = jnp.where(self.reflected, -x, x)
        self.fraction = x - _nearest_integer(x)
        n = _nearest_integer(a)
        self.t = t = jnp.where(n == 0, a, a - n)  # Keeps the sign of a zero.
        self.small, self.large = n < 2, n > last
        # `slope` is the product's derivative.
        self.product = jnp.where(self.small, jnp.where(n == 0, t * (t + 1), a), 1)
        self.slope = jnp.where(self.small, jnp.where(n == 0, 2 * t + 1, 1), 0)
        for k in range(2, last):
            self.slope = jnp.where(n > k, self.slope * (t + k) + self.product, self.slope)
            self.product = jnp.where(n > k, self.product * (t + k), self.product)


@_elementwise("lgamma")
def lgamma(x: Array) -> Array:
    r = _GammaReduction(x)
    logarithm = lax.log(jnp.where(r.large, r.a, abs(r.product)))
    near = r.t * _polynomial("lgamma", r.t) + jnp.where(r.small, -logarithm, logarithm)
    inverse = 1 / r.a
    series = _polynomial([b / (k * (k - 1)) for k, b in r.bernoulli], inverse * inverse)
    far = (r.a - 0.5) * (logarithm - 1) + (inverse * series + (math.log(2 * math.pi) - 1) / 2)
    result = jnp.where(r.large, far, near)
    mirror = lax.log(abs(x * (lax.sin(math.pi * r.fraction) / math.pi)))
    result = jnp.where(r.reflected, -mirror - result, result)
    return jnp.where(r.reflected & (lax.floor(x) == x), np.inf, result)


@_elementwise("digamma")
def digamma(x: Array) -> Array:
    r = _GammaReduction(x)
    near = _polynomial("digamma", r.t) + jnp.where(r.small, -r.slope, r.slope) / r.product
    inverse = 1 / r.a
    series = _polynomial([b / k for k, b in r.bernoulli], inverse * inverse)
    result = jnp.where(r.large, lax.log(r.a) - inverse * (0.5 + inverse * series), near)
    mirrored = result + inverse - math.pi / lax.tan(math.pi * r.fraction)
    result = jnp.where(r.reflected, jnp.where(r.fraction == 0, np.nan, mirrored), result)
    return (
        result if jax_internals.DIGAMMA_OF_ZERO_IS_INFINITE else jnp.where(x == 0, np.nan, result)
    )


def _zeta_tail(s: Array, a: Array) -> Array:
    """Euler and Maclaurin's sum of (a + k)^-s over k >= 0, for a far from zero."""
    series = jnp.zeros_like(a)
    for index, bernoulli in reversed(list(enumerate(_BERNOULLI, 1))):
        k = 2 * index
        series = bernoulli / math.factorial(k) + series * ((s + (k - 1)) / a) * ((s + k) / a)
    power = lax.pow(a, 1 - s)
    return jnp.where(power == 0, 0, power * (1 / (s - 1) + (0.5 + series * s / a) / a))


@_elementwise("zeta")
def zeta(s: Array, q: Array) -> Array:
    # The terms that are summed one by one are the largest: the first, or those around zero.
    skipped = q < -_ZETA_TERMS / 2
    start = jnp.where(skipped, (q - lax.floor(q)) - _ZETA_TERMS / 2, q)
    total = _zeta_tail(s, start + _ZETA_TERMS)
    total += jnp.where(skipped, _zeta_tail(s, q) - _zeta_tail(s, start), 0)

    def add_term(index: Array, total: Array) -> Array:
        return total + lax.pow(start + jnp.asarray(_ZETA_TERMS - 1 - index, q.dtype), -s)

    total = lax.fori_loop(0, _ZETA_TERMS, add_term, total)
    total = jnp.where((s < 1) | ((q <= 0) & (lax.floor(s) != s)), np.nan, total)
    pole = (q <= 0) & (lax.floor(q) == q)
    total = jnp.where(pole, jnp.where(lax.floor(s / 2) == s / 2, np.inf, np.nan), total)
    return jnp.where(s == 1, np.inf, total)


@_elementwise("polygamma")
def polygamma(n: Array, x: Array) -> Array:
    magnitude = lax.exp(lgamma(n + 1)) * zeta(n + 1, x)
    result = jnp.where(lax.floor(n / 2) == n / 2, -magnitude, magnitude)
    return jnp.where((n < 0) | (lax.floor(n) != n), np.nan, jnp.where(n == 0, digamma(x), result))


@_elementwise("bessel_i1e")
def bessel_i1e(x: Array) -> Array:
    a = abs(x)
    near = x * lax.exp(-a) * _polynomial("i1", a * a)
    far = _polynomial("i1e", 16 / a - 1) / lax.sqrt(a)
    return jnp.where(a <= 8, near, jnp.where(x < 0, -far, far))


def _with_dtype(formula: Formula) -> Formula:
    return lambda *operands: formula(*operands, dtype=operands[0].dtype)


_elementwise("erf_inv")(jax_internals.erf_inv_formula)
_elementwise("bessel_i0e")(special.bessel_i0e_impl)
# `random_gamma_grad` is no primitive: JAX traces its formula itself.
for _name in ("igamma", "igammac", "igamma_grad_a", "regularized_incomplete_beta"):
    _elementwise(_name)(_with_dtype(getattr(special, f"{_name}_impl")))
