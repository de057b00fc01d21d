"""The JAX primitive behind `np.partition`, medians and quantiles."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from barejax.core.jax_internals import Aval, ad, batching, core, mlir

partition_p = core.Primitive("barejax_partition")
partition_p.multiple_results = True


def partition(rows: jax.Array, kth: jax.Array) -> Sequence[jax.Array]:
    """Rows whose items at `kth` are those of sorted rows, with no greater one before them and no
    lesser one after; and where each item has come from. `kth` is a vector, and is not negative."""
    kth = jnp.sort(kth)
    is_real = rows.dtype.kind in "iuf"
    return partition_p.bind(rows, kth) if is_real else _sorted(rows, kth)


def _sorted(rows: jax.Array, kth: jax.Array) -> Sequence[jax.Array]:
    """A sorted row is partitioned at every place."""
    return lax.sort([rows, lax.broadcasted_iota(kth.dtype, rows.shape, rows.ndim - 1)])


def _types(rows: Aval, kth: Aval) -> list[Aval]:
    return [rows, core.ShapedArray(rows.shape, kth.dtype)]


def _jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[Sequence[jax.Array], list[object]]:
    values, order = partition_p.bind(*primals)
    moved = jnp.take_along_axis(ad.instantiate_zeros(tangents[0]), order, -1, "promise_in_bounds")
    return [values, order], [moved, ad.Zero(jax.typeof(order).to_tangent_aval())]


def _batch(
    operands: Sequence[jax.Array], axes: Sequence[int | None]
) -> tuple[Sequence[jax.Array], list[int]]:
    rows, kth = operands
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    rows = batching.bdim_at_front(rows, axes[0], size)
    if axes[1] is None:
        return partition_p.bind(rows, kth), [0, 0]
    each = rows, jnp.moveaxis(kth, axes[1], 0)
    return lax.map(lambda example: partition_p.bind(*example), each), [0, 0]


partition_p.def_abstract_eval(_types)
partition_p.def_impl(_sorted)
mlir.register_lowering(partition_p, mlir.lower_fun(_sorted))
ad.primitive_jvps[partition_p] = _jvp
batching.primitive_batchers[partition_p] = _batch
