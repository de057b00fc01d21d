"""The checked cast: gives an array the sizes that it must have, and tests them at run time."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from barejax.autodiff.varying_sizes import new_symbol
from barejax.capture.state.values import Contents, Dimension
from barejax.core import effects, sizes
from barejax.core.errors import Location, caller_location
from barejax.core.jax_internals import Dim, ad, batching, core
from barejax.core.sites import Failure, Field
from barejax.decompositions.registry import decomposition

_Items = TypeVar("_Items", bound=Contents)
_MISMATCH = "the sizes do not match: an axis has size ", Field(0), " where ", Field(1), " is needed"

checked_cast_p = core.Primitive("barejax_checked_cast")
checked_cast_p.def_abstract_eval(
    lambda x, shape, location: core.ShapedArray(shape, x.dtype, weak_type=x.weak_type)
)


def checked_cast(x: _Items, shape: Sequence[Dim]) -> _Items | jax.Array:
    """`x` as an array of `shape`. Raises `ValueError` at run time if it has other sizes."""
    if core.definitely_equal_shape(x.shape, shape):
        return x
    return checked_cast_p.bind(x, shape=tuple(shape), location=caller_location())


@decomposition(checked_cast_p.name)
def _checked_slice(x: jax.Array, *, shape: Sequence[Dim], location: Location | None) -> jax.Array:
    """The slice starts at a size that is bound after the check, so no use can move above that."""
    starts: list[Dim] = [0] * len(shape)
    for axis, (given, wanted) in enumerate(zip(x.shape, shape)):
        if core.definitely_equal(given, wanted):
            continue
        values = jnp.asarray(given), jnp.asarray(wanted)
        failure = Failure(ValueError, _MISMATCH, location)
        effects.raise_if(values[0] != values[1], failure, *values)
        starts[axis] = (
            new_symbol(next(d.scope for d in (given, wanted) if isinstance(d, Dimension))) - 1
        )
        sizes.bind_size(values[0] - values[1], starts[axis])
    limits = [start + size for start, size in zip(starts, shape)]
    return lax.slice_p.bind(
        sizes.retype(x, limits),
        start_indices=tuple(starts),
        limit_indices=tuple(limits),
        strides=None,
    )


def _transpose(
    cotangent: jax.Array, x: ad.UndefinedPrimal, *, shape: Sequence[Dim], location: Location | None
) -> list[jax.Array]:
    return [checked_cast_p.bind(cotangent, shape=x.aval.shape, location=location)]


def _batch(
    operands: Sequence[jax.Array],
    dims: Sequence[int],
    *,
    shape: Sequence[Dim],
    location: Location | None,
) -> tuple[jax.Array, int]:
    (x,), (dim,) = operands, dims
    shape = (*shape[:dim], x.shape[dim], *shape[dim:])
    return checked_cast_p.bind(x, shape=shape, location=location), dim


ad.deflinear2(checked_cast_p, _transpose)
batching.primitive_batchers[checked_cast_p] = _batch
