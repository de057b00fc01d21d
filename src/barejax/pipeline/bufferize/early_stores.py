"""Finds the inputs that a program may have written to by the time it runs out of room.

A caller that is to try again with more room has to put those back first.
"""

import math
from collections.abc import Iterator

from barejax.emit import conventions
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal

_VIEWS = ("memref.cast", "memref.subview", "memref.reinterpret_cast")


def stored_before(module: ir.Module, service: str) -> tuple[int, ...]:
    """The inputs that may be written to ahead of some call of `service`, by number."""
    function = traversal.main_function(module)
    calls = traversal.calls_to(function, service)
    if any(traversal.calls_to(callee, service) for callee in traversal.bodies(module)[:-1]):
        calls = [x for x in traversal.nested(function) if x in calls or traversal.is_own_call(x)]
    if not calls:
        return ()
    steps = {operation: step for step, operation in enumerate(traversal.nested(function))}
    declared = traversal.functions(module)
    host_calls = {name for name, x in declared.items() if conventions.HOST_CALL in x.attributes}

    def first_write(array: ir.Value) -> float:
        writers = (x for x in _writers(array, host_calls) if not traversal.raises(x.block))
        return min((steps[_outermost_loop(x, function)] for x in writers), default=math.inf)

    inputs = list(traversal.body_of(function).arguments)
    inputs = inputs[: function.attributes[markers.INPUT_COUNT].value]
    return tuple(k for k, array in enumerate(inputs) if first_write(array) <= steps[calls[-1]])


def _writers(array: ir.Value, host_calls: set[str]) -> Iterator[ir.Operation]:
    """Whatever is not known only to read `array` counts, such as a loop that carries it."""
    for user in traversal.users(array):
        if user.name in _VIEWS:
            yield from _writers(user.result, host_calls)
        elif not _only_reads(user, array, host_calls):
            yield user


def _only_reads(user: ir.Operation, array: ir.Value, host_calls: set[str]) -> bool:
    match user.name:
        case "memref.load" | "memref.dim":
            return True
        case "memref.copy":
            return user.operands[1] != array
        case "linalg.generic":
            return array not in traversal.inputs_and_outputs(user)[1]
        case "func.call":
            return traversal.symbol_name(user, "callee") in host_calls
    return False


def _outermost_loop(operation: ir.Operation, function: ir.Operation) -> ir.Operation:
    """What a loop does in one iteration comes before all of the next. Else `operation` itself."""
    found, outer = operation, operation.parent
    while outer is not None and outer != function:
        if outer.name not in ("scf.if", "scf.execute_region"):
            found = outer
        outer = outer.parent
    return found
