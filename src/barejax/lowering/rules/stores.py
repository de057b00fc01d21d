"""Assignments to items, in forms that upstream does not fold.

`canonicalize` merges two `insert_slice`s at one place, and removes a copy. Either keeps an old
version of the array alive, and the bufferizer would then have to copy all of it for one store.
"""

from collections.abc import Sequence

from barejax.core import stores
from barejax.core.jax_internals import core
from barejax.core.limits import is_small
from barejax.emit import conventions, ops, tensors
from barejax.emit.tensors import Sizes
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.slicing import clamped_starts
from barejax.lowering.walker import Context, is_empty
from barejax.mlir import ir


@rule(stores.store_p.name)
def _store(
    ctx: Context, x: ir.Value, block: ir.Value, *starts: ir.Value, strides: Sequence[int]
) -> ir.Value:
    whole, part = ctx.avals_in[:2]
    if is_empty(part):
        return x
    extents = [core.dilate_dim(size, stride) for size, stride in zip(part.shape, strides)]
    offsets, sizes = clamped_starts(ctx, starts, extents), ctx.sizes(part.shape)
    # Upstream also misplaces a padded block if it has strides.
    if is_small(whole) and all(stride == 1 for stride in strides):
        return tensors.insert_slice(block, x, offsets, sizes)
    mark = {conventions.STORE: ir.UnitAttr.get()}
    if all(map(arrays.is_one, part.shape)):
        item = tensors.extract(block, [0] * part.ndim)
        return ops.value("tensor.insert", [item, x, *map(ops.index, offsets)], x.type, **mark)
    return insert_in_place(block, x, offsets, sizes, list(strides))


def insert_in_place(
    block: ir.Value, x: ir.Value, offsets: Sizes, sizes: Sizes, strides: Sizes | None = None
) -> ir.Value:
    mark = {conventions.STORE: ir.UnitAttr.get(), "no_inline": ir.UnitAttr.get()}
    shield = ops.create("scf.execute_region", [], [x.type], mark, regions=1)
    with ops.block(shield.regions[0]):
        ops.create("scf.yield", [tensors.insert_slice(block, x, offsets, sizes, strides)])
    return shield.result


@rule(stores.copy_p.name)
def _copy(ctx: Context, x: ir.Value) -> ir.Value:
    return arrays.copy(ctx, x, ctx.aval_out)


@rule(stores.hold_p.name)
def _hold(ctx: Context, version: ir.Value, *, argument: int) -> ops.Values:
    if argument in ctx.walker.updated:  # A loop may have carried it, and never stored to it.
        ctx.walker.updated[argument] = version
    return []
