"""The JAX primitives behind sizes that are known only at run time.

JAX types every array by a symbolic size. These primitives tie a symbol to a traced value, and
retype an array, so that a loop can carry arrays whose size changes under one type.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from barejax.core.effects import effect_primitive
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import Dim, ad, batching, core, dtypes

bind_size_p = effect_primitive("barejax_bind_size")

actual_size_p = core.Primitive("barejax_actual_size")
actual_size_p.def_abstract_eval(lambda _, axis, dtype: core.ShapedArray((), dtype))

retype_p = core.Primitive("barejax_retype")
retype_p.def_abstract_eval(lambda x, shape: core.ShapedArray(shape, x.dtype, weak_type=x.weak_type))


def bind_size(value: ArrayLike, dim: Dim) -> None:
    """From here to the end of the enclosing loop body or branch, `dim` equals `value`.

    `dim` is linear in one symbol. A negative or absurd `value` raises at run time.
    """
    bind_size_p.bind(value, dim=dim)


def actual_size(x: Array, axis: int) -> Array:
    """The run-time size of an axis, whatever symbol its type has."""
    return actual_size_p.bind(x, axis=axis, dtype=dtypes.canonicalize_dtype(np.int64))


def retype(x: Array, shape: Sequence[Dim]) -> Array:
    """`x` under other symbols. The data and the run-time sizes stay as they are."""
    return retype_p.bind(x, shape=tuple(shape))


def _retype_transpose(
    cotangent: Array, x: ad.UndefinedPrimal, *, shape: Sequence[Dim]
) -> list[Array]:
    return [retype(cotangent, x.aval.shape)]


def _retype_batch(
    operands: Sequence[Array], dims: Sequence[int], *, shape: Sequence[Dim]
) -> tuple[Array, int]:
    (x,), (dim,) = operands, dims
    return retype(x, (*shape[:dim], x.shape[dim], *shape[dim:])), dim


def _actual_size_batch(
    operands: Sequence[Array], dims: Sequence[int], *, axis: int, dtype: np.dtype
) -> tuple[Array, None]:
    return actual_size_p.bind(operands[0], axis=axis + (dims[0] <= axis), dtype=dtype), None


def _bind_size_batch(operands: Sequence[Array], dims: Sequence[int], *, dim: Dim) -> NoReturn:
    raise differing_sizes()


def differing_sizes() -> CompileError:
    return CompileError(
        "the size of this array would differ between the examples of a `vmap`",
        caller_location(),
        "Loop over the examples, or keep the size fixed and mask with `jnp.where`.",
    )


ad.deflinear2(retype_p, _retype_transpose)
ad.defjvp_zero(actual_size_p)
batching.primitive_batchers[retype_p] = _retype_batch
batching.primitive_batchers[actual_size_p] = _actual_size_batch
batching.primitive_batchers[bind_size_p] = _bind_size_batch
