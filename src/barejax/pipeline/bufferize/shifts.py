"""Carries out a shift within one buffer."""

import math

from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir.shifts import Shift

_LEAST_BLOCK = 32  # Bytes. A block that overlaps its new place passes through registers.


def move_in_place(memref: ir.Value, shift: Shift) -> None:
    """Copies block by block, starting at the end towards which the items move."""
    axis, length = shift.axis, shift.sizes[shift.axis]
    element, first = memref.type.element_type, shift.offsets[axis]
    slice_bytes = math.prod(shift.sizes) // length * types.byte_size(element)
    step = min(max(abs(shift.distance), _LEAST_BLOCK // slice_bytes), length)
    count, rest = divmod(length, step)

    def copy(start: ir.Value, size: int) -> None:
        sizes = [*shift.sizes[:axis], size, *shift.sizes[axis + 1 :]]

        def window(at: ir.Value) -> ir.Value:
            offsets: tensors.Sizes = [*shift.offsets[:axis], at, *shift.offsets[axis + 1 :]]
            return memrefs.subview(memref, offsets, sizes, [1] * len(sizes), range(len(sizes)))

        source = window(ops.on_indices("addi", start, shift.distance))
        if size > abs(shift.distance):
            staged = memrefs.alloc(sizes, element)
            memrefs.copy(source, staged)
            source = staged
        memrefs.copy(source, window(start))

    def block(number: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        origin, stride = (first, step) if shift.distance > 0 else (first + length - step, -step)
        copy(ops.on_indices("addi", ops.on_indices("muli", number, stride), origin), step)
        return []

    ops.for_loop(0, count, 1, [], block)
    if rest:
        copy(ops.index(first + length - rest if shift.distance > 0 else first), rest)
