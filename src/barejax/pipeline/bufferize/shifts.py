"""Carries out a shift within one buffer."""

from barejax.emit import ops, tensors
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir.shifts import Shift


def move_in_place(memref: ir.Value, shift: Shift) -> None:
    """Copies blocks too short to overlap, starting at the end towards which the items move."""
    axis, length = shift.axis, shift.sizes[shift.axis]
    step, first = min(abs(shift.distance), length), shift.offsets[axis]
    count, rest = divmod(length, step)

    def copy(start: ir.Value, size: int) -> None:
        def window(at: ir.Value) -> ir.Value:
            offsets: tensors.Sizes = [*shift.offsets[:axis], at, *shift.offsets[axis + 1 :]]
            sizes = [*shift.sizes[:axis], size, *shift.sizes[axis + 1 :]]
            return memrefs.subview(memref, offsets, sizes, [1] * len(sizes), range(len(sizes)))

        memrefs.copy(window(ops.on_indices("addi", start, shift.distance)), window(start))

    def block(number: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        origin, stride = (first, step) if shift.distance > 0 else (first + length - step, -step)
        copy(ops.on_indices("addi", ops.on_indices("muli", number, stride), origin), step)
        return []

    ops.for_loop(0, count, 1, [], block)
    if rest:
        copy(ops.index(first + length - rest if shift.distance > 0 else first), rest)
