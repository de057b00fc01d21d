"""The JAX primitives behind `x[mask]` and `x[mask] = values`, for a mask of the leading axes.

They keep the mask in sight, so that lowering can work on whole arrays where no compacted one is
needed. Two masks have the same symbolic count only if they are equal.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from barejax.core import sizes
from barejax.core.jax_internals import Aval, Dim, ad, batching, core

compress_p = core.Primitive("barejax_compress")
place_p = core.Primitive("barejax_place")


def compress(array: ArrayLike, mask: ArrayLike, count: Dim) -> jax.Array:
    """`array[mask]`, where `mask` has `count` true items."""
    return compress_p.bind(array, mask, count=count)


def place(array: ArrayLike, values: ArrayLike, mask: ArrayLike) -> jax.Array:
    """`array` after `array[mask] = values`, which have the shape and type of `array[mask]`."""
    return place_p.bind(array, values, mask)


def _compressed_type(array: Aval, mask: Aval, *, count: Dim) -> Aval:
    return core.ShapedArray((count, *array.shape[mask.ndim :]), array.dtype, array.weak_type)


def _compress_transpose(
    cotangent: jax.Array, array: ad.UndefinedPrimal, mask: jax.Array, *, count: Dim
) -> list[jax.Array | None]:
    blank = jnp.zeros(array.aval.shape, array.aval.dtype)
    return [place(blank, ad.instantiate_zeros(cotangent), mask), None]


def _place_jvp(primals: Sequence[jax.Array], tangents: Sequence[Any]) -> tuple[jax.Array, ...]:
    array, values = map(ad.instantiate_zeros, tangents[:2])
    return place(*primals), place(array, values, primals[2])


def _place_transpose(
    cotangent: jax.Array, array: Any, values: Any, mask: jax.Array
) -> list[jax.Array | None]:
    cotangent = ad.instantiate_zeros(cotangent)
    shape = values.aval.shape if ad.is_undefined_primal(values) else values.shape
    rest = place(cotangent, jnp.zeros(shape, cotangent.dtype), mask)
    return [
        rest if ad.is_undefined_primal(array) else None,
        compress(cotangent, mask, shape[0]) if ad.is_undefined_primal(values) else None,
        None,
    ]


def _define_batching(primitive: core.Primitive) -> None:
    def batch(
        operands: Sequence[jax.Array], axes: Sequence[int | None], **params: object
    ) -> tuple[jax.Array, int]:
        """The examples become the last axis, which no mask covers."""
        *arrays, mask = operands
        if axes[-1] is not None:
            raise sizes.differing_sizes()
        size = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
        arrays = [
            jnp.broadcast_to(x[..., None], (*x.shape, size))
            if axis is None
            else jnp.moveaxis(x, axis, -1)
            for x, axis in zip(arrays, axes)
        ]
        result = primitive.bind(*arrays, mask, **params)
        return result, result.ndim - 1

    batching.primitive_batchers[primitive] = batch


compress_p.def_abstract_eval(_compressed_type)
ad.defjvp(compress_p, lambda tangent, _, mask, count: compress(tangent, mask, count), None)
ad.primitive_transposes[compress_p] = _compress_transpose
_define_batching(compress_p)

place_p.def_abstract_eval(lambda array, *_: array)
ad.primitive_jvps[place_p] = _place_jvp
ad.primitive_transposes[place_p] = _place_transpose
_define_batching(place_p)
