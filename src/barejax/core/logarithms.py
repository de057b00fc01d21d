"""A JAX primitive for logarithms to base 2 and 10, which are exact at the powers of the base.

JAX divides the natural logarithm by a constant, so that `log10(1000)` falls short of 3.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from barejax.core.jax_internals import ad, batching, core, mlir, on_checkify, trace_flat

logarithm_p = core.Primitive("barejax_logarithm")


def logarithm(x: jax.typing.ArrayLike, base: int) -> jax.Array:
    """For real floats."""
    return logarithm_p.bind(x, base=base)


def _quotient(x: jax.Array, *, base: int) -> jax.Array:
    return lax.log(x) / math.log(base)


def _checked(
    check: Callable[..., Any], enabled: object, x: jax.Array, *, base: int
) -> tuple[object, jax.Array]:
    return check(trace_flat(lax.log, [jax.typeof(x)]), enabled, x)[0], logarithm(x, base)


logarithm_p.def_abstract_eval(lambda x, base: x)
logarithm_p.def_impl(_quotient)
mlir.register_lowering(logarithm_p, mlir.lower_fun(_quotient, multiple_results=False))
ad.defjvp(logarithm_p, lambda tangent, x, base: tangent / (x * math.log(base)))
batching.defvectorized(logarithm_p)
on_checkify(logarithm_p, _checked)
