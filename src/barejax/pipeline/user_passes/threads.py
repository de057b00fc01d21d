"""Checks that loops which are marked parallel are still safe to share after a user's pass."""

from barejax.emit import tensors
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.regions import free_values

_READS = ("memref.load", "memref.dim", "vector.load", "vector.transfer_read")
_STORES = ("memref.store", "vector.store", "vector.transfer_write")
_ALIASES = (
    "memref.cast",
    "memref.reinterpret_cast",
    "memref.expand_shape",
    "memref.collapse_shape",
)
_SERIAL = ("func.call", "llvm.call", "llvm.store", "cf.assert")


def keep_safe_parallel_loops(function: ir.Operation) -> None:
    """A pass may have hoisted an iteration's scratch array out of the loop, or put in a call."""
    for loop in traversal.nested(function):
        if markers.PARALLEL in loop.attributes and not _iterations_are_independent(loop):
            del loop.attributes[markers.PARALLEL]


def _iterations_are_independent(loop: ir.Operation) -> bool:
    if loop.name != "scf.for" or len(loop.results):
        return False
    shared = set(filter(traversal.is_memref, free_values(loop)))
    varying = {traversal.body_of(loop).arguments[0]}
    for operation in traversal.nested(loop)[1:]:
        name, operands = operation.name, list(operation.operands)
        is_worker = name == "func.call" and operation.attributes["callee"].value == markers.WORKER
        if name in _SERIAL and not is_worker:
            return False
        if name.startswith("arith.") and not varying.isdisjoint(operands):
            varying.update(operation.results)
        if shared.isdisjoint(operands) or name in (*_READS, "memref.view"):
            continue
        if name == "memref.subview":
            if varying.isdisjoint(tensors.dynamic(tensors.window_of(operation, 1)[0])):
                shared.add(operation.result)
        elif name in _ALIASES:
            shared.add(operation.result)
        elif name in _STORES:
            if varying.isdisjoint(operands[2 : 2 + operands[1].type.rank]):
                return False
        elif name in ("linalg.generic", "linalg.fill"):
            if not shared.isdisjoint(traversal.inputs_and_outputs(operation)[1]):
                return False
        elif name != "memref.copy" or operands[1] in shared:
            return False
    return True
