"""Gives an array the sizes that it must have, and compares them with its own at run time."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from barejax.core import effects, sizes
from barejax.core.errors import Location, caller_location
from barejax.core.jax_internals import Dim, ad, batching, core
from barejax.core.sites import Failure, Field
from barejax.transforms.composite import composite
from barejax.transforms.differentiable.varying_sizes import new_symbol

_MISMATCH = "the sizes do not match: an axis has size ", Field(0), " where ", Field(1), " is needed"

conform_p = core.Primitive("barejax_conform")
conform_p.def_abstract_eval(
    lambda x, shape, location: core.ShapedArray(shape, x.dtype, weak_type=x.weak_type)
)


def conform(x: Any, shape: Sequence[Dim]) -> Any:
    """`x` as an array of `shape`. Raises `ValueError` at run time if it has other sizes."""
    if core.definitely_equal_shape(x.shape, shape):
        return x
    return conform_p.bind(x, shape=tuple(shape), location=caller_location())


@composite(conform_p.name)
def _checked_slice(x: Any, *, shape: Sequence[Dim], location: Location | None) -> Any:
    """The slice starts at a size that is bound after the check, so no use can move above that."""
    starts: list[Any] = [0] * len(shape)
    for axis, (given, wanted) in enumerate(zip(x.shape, shape)):
        if core.definitely_equal(given, wanted):
            continue
        values = jnp.asarray(given), jnp.asarray(wanted)
        failure = Failure(ValueError, _MISMATCH, location)
        effects.raise_if(values[0] != values[1], failure, *values)
        starts[axis] = new_symbol(getattr(given, "scope", None) or wanted.scope) - 1
        sizes.bind_size(values[0] - values[1], starts[axis])
    limits = [start + size for start, size in zip(starts, shape)]
    return lax.slice_p.bind(
        sizes.retype(x, limits),
        start_indices=tuple(starts),
        limit_indices=tuple(limits),
        strides=None,
    )


def _transpose(cotangent: Any, x: Any, *, shape: Sequence[Dim], location: Any) -> list[Any]:
    return [conform_p.bind(cotangent, shape=x.aval.shape, location=location)]


def _batch(operands: Any, dims: Any, *, shape: Sequence[Dim], location: Any) -> Any:
    (x,), (dim,) = operands, dims
    shape = (*shape[:dim], x.shape[dim], *shape[dim:])
    return conform_p.bind(x, shape=shape, location=location), dim


ad.deflinear2(conform_p, _transpose)
batching.primitive_batchers[conform_p] = _batch
