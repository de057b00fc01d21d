"""Writes out short loops over scalars, so that the loop around them becomes the innermost."""

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import constant_of, is_short_loop
from barejax.pipeline.ir.regions import clone_with
from barejax.pipeline.kernel import cost_model

_SCALAR = ("arith.", "math.", "complex.", "scf.yield", "scf.if")


def unroll_short_loops(function: ir.Operation) -> None:
    for loop in reversed(traversal.nested(function)):
        if is_short_loop(loop, cost_model.SHORT_LOOP) and loop.parent.name != "func.func":
            start, stop, step = map(constant_of, list(loop.operands)[:3])
            counters, inside = range(start or 0, stop or 0, step or 1), traversal.nested(loop)[1:]
            size = sum(list(x.results.types) != [types.index()] for x in inside)  # Those fold.
            is_small = len(counters) * size <= cost_model.LARGEST_UNROLLED_LOOP
            if step and is_small and all(map(_is_scalar, inside)):
                with ir.InsertionPoint(loop), loop.location:
                    _unroll(loop, counters)


def _is_scalar(operation: ir.Operation) -> bool:
    name = operation.name
    return name.startswith(_SCALAR) or name in ("tensor.extract", "tensor.insert")


def _unroll(loop: ir.Operation, counters: range) -> None:
    body, carried = traversal.body_of(loop), traversal.loop_carries(loop)[0]
    *computation, last = traversal.operations(body)
    for counter in counters:
        given = [ops.constant(counter, body.arguments[0].type), *carried]
        values = dict(zip(body.arguments, given))
        for operation in computation:
            values.update(zip(operation.results, clone_with(operation, values).results))
        carried = [values.get(value, value) for value in last.operands]
    for result, value in zip(loop.results, carried):
        result.replace_all_uses_with(value)
    loop.erase()
