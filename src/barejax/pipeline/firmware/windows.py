"""Rewrites shifts and paddings so that neither needs a second array."""

import math

from barejax.emit import conventions, tensors, types
from barejax.mlir import ir
from barejax.pipeline.ir import regions, shifts, traversal
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.ir.shifts import Shift

_IN_REGISTERS = 64  # Bytes. So few are best loaded all at once, and then stored.


def shift_in_place(function: ir.Operation) -> None:
    """Finds `x[:-k] = x[k:]`, and a slice of an array that is joined to its new items."""
    main = traversal.body_of(function).arguments
    updated = {main[k] for k in conventions.updated_inputs(function)}
    for operation in traversal.nested(function):
        if operation.name not in ("tensor.insert_slice", "tensor.concat"):
            continue
        type_ = operation.result.type
        if not type_.has_static_shape:
            continue
        with ir.InsertionPoint(operation), operation.location:
            shift = shifts.shift_of(operation)
            result: ir.Value | None
            if shift and _bytes(shift.sizes, type_) > _IN_REGISTERS:
                result = shifts.write_shift(operation.operands[1], shift)
            elif (result := _joined_in_place(operation, updated)) is None:
                continue
        operation.result.replace_all_uses_with(result)
        operation.erase()


def _bytes(shape: list[int], array: ir.Type) -> int:
    return math.prod(shape) * types.byte_size(array.element_type)


def _joined_in_place(concat: ir.Operation, updated: set[ir.Value]) -> ir.Value | None:
    """For `concatenate([x[k:], new])` or its mirror image, if `x` is state."""
    if concat.name != "tensor.concat" or len(concat.operands) != 2:
        return None
    shape, axis = concat.result.type.shape, concat.attributes["dim"].value

    def along(position: int) -> list[int]:
        return [position * (k == axis) for k in range(len(shape))]

    for is_first, (old, new) in zip((True, False), (concat.operands, list(concat.operands)[::-1])):
        taking, sizes = made_by(old, "tensor.extract_slice"), old.type.shape
        if taking is None or (array := taking.operands[0]).type != concat.result.type:
            continue
        step = shape[axis] - sizes[axis]
        window = along(step * is_first), sizes, [1] * len(shape)
        is_state = array in updated or _is_carried(array)
        is_most = 0 < step <= sizes[axis] and _bytes(sizes, old.type) > _IN_REGISTERS
        if not (is_state and is_most) or tensors.window_of(taking, 1) != window:
            continue
        if (place := _after_other_reads(concat, array, old)) is not None:
            shift = Shift(along(step * (not is_first)), sizes, axis, step if is_first else -step)
            with ir.InsertionPoint.after(place):
                shifted, start = shifts.write_shift(array, shift), along(sizes[axis] * is_first)
                return tensors.insert_slice(new, shifted, start, new.type.shape)
    return None


def _after_other_reads(
    concat: ir.Operation, array: ir.Value, part: ir.Value
) -> ir.Operation | None:
    """The operation after which the old array is dead, unless the new one is needed before."""

    def in_block(value: ir.Value) -> list[ir.Operation | None]:
        return [regions.ancestor_in(user, concat.block) for user in traversal.users(value)]

    last = concat
    for user in in_block(array):
        if user is None or user == traversal.terminator(concat.block):
            return None
        last = user if last.is_before_in_block(user) else last
    is_early = any(x is None or not last.is_before_in_block(x) for x in in_block(concat.result))
    return None if is_early or len(list(part.uses)) > 1 else last


def _is_carried(array: ir.Value) -> bool:
    return isinstance(array, ir.BlockArgument) and array.owner.owner.name in traversal.LOOPS


def pad_in_place(function: ir.Operation) -> None:
    """Has the input of a convolution or a pooling computed straight into its padded array."""
    for pad in traversal.nested(function):
        if pad.name != "tensor.pad" or len(pad.operands) > 1 or not _is_slid_over(pad.result):
            continue
        source, type_, body = pad.operands[0], pad.result.type, traversal.body_of(pad)
        filler, low = traversal.terminator(body).operands[0], list(pad.attributes["static_low"])
        is_static = type_.has_static_shape and source.type.has_static_shape
        if not is_static or traversal.home(filler) == body:
            continue
        with ir.InsertionPoint(pad), pad.location:
            padded = tensors.insert_slice(
                source, _full(type_.shape, filler), low, source.type.shape
            )
        pad.result.replace_all_uses_with(padded)
        pad.erase()


def _is_slid_over(array: ir.Value) -> bool:
    """Whether a reduction reads it at computed places, as it is or converted."""
    users = list(traversal.users(array))
    kernels = (x.parent for x in users if x.name == "tensor.extract")
    if any(x.name == "linalg.generic" and any(traversal.reduced_loops(x)) for x in kernels):
        return True
    conversions = (x for x in users if x.name == "linalg.generic" and len(x.operands) == 2)
    return any(_is_slid_over(result) for x in conversions for result in x.results)


def _full(shape: list[int], filler: ir.Value) -> ir.Value:
    """Fusion reads only generic operations."""
    empty, axes = tensors.empty(shape, filler.type), [range(len(shape))]
    return tensors.generic([], [empty], axes, [False] * len(shape), lambda _: [filler])[0]
