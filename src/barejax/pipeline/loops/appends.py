"""Grows an array once before a counted loop that appends to it in every iteration.

The loop then stores to an array of a steady size, as other passes need it to.
"""

from barejax.emit import ops, tensors, types
from barejax.emit.ops import on_indices
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import cast_integer, made_by
from barejax.pipeline.loops.counted_loops import counting_of

_MOST_ITEMS = 1 << 40  # More than memory holds, and few enough for sums of sizes not to wrap.


def hoist_appends(function: ir.Operation) -> bool:
    """For a target of 64 bits. Returns whether it changed anything."""
    changed = False
    for loop in [x for x in traversal.nested(function) if x.name == "scf.while"]:
        with loop.location:
            changed |= bool((found := counting_of(loop, 64)) and _hoist(loop, *found))
    return changed


def _hoist(loop: ir.Operation, counter: int, limit: ir.Value) -> bool:
    before, after = traversal.blocks(loop)
    initial, arguments, yielded = traversal.loop_carries(loop)
    passed = list(traversal.terminator(before).operands)[1:]
    inside, changed = dict(zip(passed, after.arguments)), False
    for k, argument in enumerate(arguments):
        append = _append_to(inside[argument], yielded[k]) if argument in inside else None
        if append is None or len(list(argument.uses)) > 1:
            continue
        shape = append.operands[1].type.shape
        with ir.InsertionPoint(loop):
            start, stop = (cast_integer(x, types.index()) for x in (initial[counter], limit))
            count = on_indices(
                "minui", on_indices("subi", on_indices("maxsi", stop, start), start), _MOST_ITEMS
            )
            length = ops.value("tensor.dim", [initial[k], ops.index(0)], types.index())
            room = tensors.empty(
                [on_indices("muli", count, shape[0]), *shape[1:]], argument.type.element_type
            )
            loop.operands[k] = ops.value(
                "tensor.concat", [initial[k], room], argument.type, dim=ops.integer_attribute(0)
            )
        with ir.InsertionPoint(append):
            done = on_indices(
                "subi", cast_integer(inside[arguments[counter]], types.index()), start
            )
            offsets: tensors.Sizes = [
                on_indices("addi", length, on_indices("muli", done, shape[0])),
                *[0] * len(shape[1:]),
            ]
            stored = tensors.insert_slice(append.operands[1], append.operands[0], offsets, shape)
        append.result.replace_all_uses_with(stored)
        append.erase()
        changed = True
    return changed


def _append_to(array: ir.Value, last: ir.Value) -> ir.Operation | None:
    """What adds rows of a fixed size to `array`, if the iteration does nothing else with it."""
    maker = made_by(last, "tensor.concat")
    if maker is None or maker.attributes["dim"].value:
        return None
    first, *rows = maker.operands
    is_alone = len(list(array.uses)) == len(list(last.uses)) == 1
    is_fixed = len(rows) == 1 and rows[0].type.has_static_shape and 0 not in rows[0].type.shape
    return maker if first == array and is_alone and is_fixed and array.type == last.type else None
