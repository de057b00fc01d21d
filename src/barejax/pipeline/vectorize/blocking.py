"""Cuts a long reduction into blocks that suit the cache and the prefetcher."""

import functools
import math
from dataclasses import replace

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import Apply, Axis, External, Index
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.writer import ScalarWriter
from barejax.pipeline.vectorize.budget import Budget
from barejax.pipeline.vectorize.pacing import may_run_long
from barejax.pipeline.vectorize.peeling import emit_peeled
from barejax.pipeline.vectorize.vectorize import emit_kernel

_PANEL_VECTORS = 4  # The width of a register tile, at most.
_LONG_ROW = 1024  # Bytes.
_STREAMS = 8  # A sum down the columns of long rows takes so many at once: a prefetcher follows few.


def emit_blocked(kernel: Kernel, target: Target, budget: Budget | None) -> None:
    """Emits a flattened kernel, with its border apart and a long sum in blocks."""
    if target.small_code:
        emit_kernel(kernel, target, budget)
    else:
        emit_peeled(kernel, functools.partial(_emit_in_blocks, target=target, budget=budget))


def _emit_in_blocks(kernel: Kernel, target: Target, budget: Budget | None) -> None:
    """Partial sums wait in the result between blocks."""
    is_one_sum = len(kernel.reduced) == 1 and not (kernel.ends_early or kernel.epilogue)
    depth = _depth(kernel, target) if is_one_sum and target.vector_bits else None
    if depth is None:
        emit_kernel(kernel, target, budget)
        return
    (summed,) = kernel.reduced
    length = summed.extent
    emit_kernel(
        Kernel(tuple(kernel.parallel), kernel.targets, kernel.initial, kernel.location),
        target,
        budget,
    )

    def block(counter: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        first, extent = Index.of(External(counter)) * depth, Index.of(depth)
        if not length.is_multiple_of(depth):
            extent = Index.of(Apply("arith.minsi", (extent, first * -1 + length), None))
        local = Axis(extent, reduced=True)
        part = kernel.over([*kernel.parallel, local], {summed: first + local})
        emit_kernel(replace(part, initial=part.targets), target, budget)
        if budget and may_run_long(kernel):
            steps = expression.product(axis.extent for axis in part.axes)
            budget.spend_and_poll(ScalarWriter().value(steps * kernel.step_work() + 1))
        return []

    count = Index.of(Apply("arith.ceildivsi", (length, Index.of(depth)), None))
    ops.for_loop(0, ScalarWriter().size(count), 1, [], block)


def _depth(kernel: Kernel, target: Target) -> int | None:
    """How many terms a block has, or None if one block will do."""
    (summed,), size = kernel.reduced, types.byte_size(expression.mlir_type(kernel.targets[0]))
    length = summed.extent.constant
    strided = [
        access
        for access in expression.loads_in(kernel.values)
        if any(access.indices[0].slope(axis) == 1 for axis in kernel.parallel)
        and abs(access.indices[0].slope(summed).typical_value()) * size >= _LONG_ROW
    ]
    if not kernel.is_product():
        is_long = summed.extent.estimate() > 2 * _STREAMS
        return (
            _STREAMS if strided and is_long and kernel.iterations * size > target.l1_bytes else None
        )
    for access in strided:
        items = expression.volume(axis.extent for axis in access.axes)
        is_seldom_read = kernel.iterations < cost_model.REUSE_FOR_ALIGNMENT * items
        if kernel.parallel[-1] in access.axes and is_seldom_read and items * size > target.l2_bytes:
            return _STREAMS
    most = target.l2_bytes // 4 // (_PANEL_VECTORS * target.vector_bits // 8)
    return math.ceil(length / math.ceil(length / most)) if length and length > 1.5 * most else None
