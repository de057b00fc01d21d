"""Makes reverse mode raise a clear error for a `while` whose effects forbid running it again."""

from typing import NoReturn

import jax.numpy as jnp
from jax import Array

from barejax.core import jax_internals
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import Equation, ad, batching, core, mlir
from barejax.decompositions.registry import decomposition

_one_way_p = core.Primitive("one_way")


def one_way(result: Array, loop: Equation) -> Array:
    """`result`, through which forward mode passes and reverse mode raises."""
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return result
    return _one_way_p.bind(result, location=jax_internals.equation_location(loop))


@decomposition(_one_way_p.name)
def _identity(x: Array, *, location: Location | None) -> Array:
    return x


def _refuse(cotangent: Array, x: Array, *, location: Location | None) -> NoReturn:
    raise CompileError(
        "this loop holds an `io_callback`, a `Ref` or another effect, so it has no reverse mode",
        location,
        "Move the effect out of the loop, use `jax.pure_callback`, or use `jax.jacfwd`.",
    )


_one_way_p.def_impl(_identity)
_one_way_p.def_abstract_eval(_identity)
mlir.register_lowering(_one_way_p, lambda ctx, x, location: [x])
batching.defvectorized(_one_way_p)
ad.deflinear2(_one_way_p, _refuse)
