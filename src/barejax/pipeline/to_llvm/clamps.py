"""Turns the clamps that remain in innermost loops into branches that are seldom taken.

Wrapping and clamping an index are six instructions that each access must wait for. The test that
neither is needed is one, and the processor does not wait for it.
"""

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import Clamp, as_clamp, cast_integer


def branch_around_clamps(function: ir.Operation) -> None:
    for loop in [x for x in traversal.nested(function) if x.name in traversal.LOOPS]:
        inside = traversal.nested(loop)[1:]
        if not any(x.name in traversal.LOOPS or x.name == "linalg.generic" for x in inside):
            for clamp in filter(None, map(as_clamp, inside)):
                # A clamp of data, unlike one of a position, may go either way.
                if all(user.name == "arith.index_cast" for user in traversal.users(clamp.result)):
                    _as_branch(clamp)


def _as_branch(clamp: Clamp) -> None:
    last, type_ = traversal.defining_operation(clamp.result), clamp.result.type
    with ir.InsertionPoint(last), last.location:
        index = cast_integer(clamp.index, type_)
        size = ops.value("arith.addi", [clamp.limit, ops.constant(1, type_)])
        size = ops.value("arith.maxsi", [size, ops.constant(0, type_)])
        is_inside = ops.compare("ult", index, size)
        is_inside = ops.value("llvm.intr.expect", [is_inside, ops.constant(1, is_inside.type)])
        (position,) = ops.branch(is_inside, lambda: [index], lambda: [_clamped(clamp)], [type_])
    clamp.result.replace_all_uses_with(position)


def _clamped(clamp: Clamp) -> ir.Value:
    """The clamp's result anew, so that the common path has none of its arithmetic."""
    position, type_ = clamp.index, clamp.result.type
    if clamp.wrapped != position:
        is_negative = ops.compare("slt", position, ops.constant(0, position.type))
        from_the_end = traversal.defining_operation(clamp.wrapped).operands[1]
        position = ops.select(is_negative, from_the_end, position)
    position = ops.value("arith.minsi", [cast_integer(position, type_), clamp.limit])
    return ops.value("arith.maxsi", [position, ops.constant(0, type_)])
