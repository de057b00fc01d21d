"""Cuts a long sum of products into blocks whose operands stay in the cache."""

from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.kernel.expression import Apply, Axis, External, Index
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.native.vectorize import emit_kernel

_PANEL_VECTORS = 4  # The width of a register tile, at most.


def emit_blocked(kernel: Kernel, target: Target) -> None:
    """`kernel` is flat. The totals rest in their targets between blocks."""
    depth = target.l2_bytes // 4 // (_PANEL_VECTORS * max(target.vector_bits // 8, 8))
    length = kernel.reduced[0].extent.constant if len(kernel.reduced) == 1 else None
    if length is None or length <= 2 * depth or not kernel.is_product():
        emit_kernel(kernel, target)
        return
    (summed,), count = kernel.reduced, -(-length // depth)
    depth = -(-length // count)
    emit_kernel(
        Kernel(tuple(kernel.parallel), kernel.targets, kernel.initial, kernel.location), target
    )

    def block(counter: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        first, extent = Index.of(External(counter)) * depth, Index.of(depth)
        if length % depth:
            extent = Index.of(Apply("arith.minsi", (extent, first * -1 + length), None))
        local = Axis(extent, reduced=True)
        part = kernel.over([*kernel.parallel, local], {summed: first + local})
        emit_kernel(replace(part, initial=part.targets), target)
        return []

    ops.for_loop(0, count, 1, [], block)
