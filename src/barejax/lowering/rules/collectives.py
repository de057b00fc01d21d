"""`shard_map` over a mesh of one device, where the collectives have nothing to exchange."""

from typing import Any

import jax

from barejax.core.jax_internals import Jaxpr
from barejax.emit import ops
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.walker import Context
from barejax.mlir import ir


@rule("shard_map")
def _shard_map(
    ctx: Context, *operands: ir.Value, jaxpr: Jaxpr, mesh: jax.sharding.AbstractMesh, **_: object
) -> ops.Values:
    return ctx.inline(jaxpr, operands) if mesh.size == 1 else NotImplemented


@rule("axis_index")
def _axis_index(ctx: Context, **_: object) -> ir.Value:
    return Number.constant(0, ctx.aval_out.dtype).value


@rule(
    *("psum", "psum_invariant", "pmax", "pmin", "reduce_scatter"),
    *("all_gather", "all_gather_invariant", "all_to_all", "ppermute"),
)
def _collective(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    """At most, an axis of size 1 comes or goes."""
    if any(isinstance(axis, int) for axis in params.get("axes", ())):
        return NotImplemented  # It also reduces over an axis of the array.
    if params.get("perm") == ():  # A device that is sent nothing gets zeros.
        return [arrays.full(ctx, a, Number.constant(0, a.dtype).value) for a in ctx.avals_out]
    return [arrays.reshape(x, ctx.sizes(aval.shape)) for x, aval in zip(operands, ctx.avals_out)]
