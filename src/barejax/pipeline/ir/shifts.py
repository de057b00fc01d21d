"""Moves items along an array in its own memory, as in `window[:-1] = window[1:]`."""

from typing import NamedTuple

from barejax.emit import tensors
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.integers import made_by


class Shift(NamedTuple):
    """The window at `offsets` gets the items that lie `distance` further along `axis`."""

    offsets: list[int]
    sizes: list[int]
    axis: int
    distance: int


def shift_of(insertion: ir.Operation) -> Shift | None:
    """What an operation does, if it puts a static slice of an array back elsewhere on one axis."""
    if insertion.name != "tensor.insert_slice":
        return None
    taking = made_by(insertion.operands[0], "tensor.extract_slice")
    if taking is None or taking.operands[0] != insertion.operands[1]:
        return None
    if len(taking.operands) > 1 or len(insertion.operands) > 2:
        return None
    names = ("static_offsets", "static_sizes", "static_strides")
    (starts, *read), (offsets, sizes, strides) = (
        [list(x.attributes[name]) for name in names] for x in (taking, insertion)
    )
    moved = [axis for axis, pair in enumerate(zip(starts, offsets)) if pair[0] != pair[1]]
    if read != [sizes, strides] or set(strides) != {1} or len(moved) != 1 or 0 in sizes:
        return None
    return Shift(offsets, sizes, moved[0], starts[moved[0]] - offsets[moved[0]])


def is_in_place(insertion: ir.Operation) -> bool:
    """Whether `write_shift` has made it, and no pass of the user's has changed it since."""
    if markers.SHIFTS not in insertion.attributes or shift_of(insertion) is None:
        return False
    return len(list(insertion.operands[0].uses)) == 1


def write_shift(array: ir.Value, shift: Shift) -> ir.Value:
    starts = [at + shift.distance * (k == shift.axis) for k, at in enumerate(shift.offsets)]
    part = tensors.extract_slice(array, starts, shift.sizes)
    shifted = tensors.insert_slice(part, array, shift.offsets, shift.sizes)
    for value in (part, shifted):
        traversal.defining_operation(value).attributes[markers.SHIFTS] = ir.UnitAttr.get()
    return shifted
