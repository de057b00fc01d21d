"""Bufferizes a call of one of the program's own functions."""

from barejax.emit import conventions, ops, tensors
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.buffers import Buffers
from barejax.pipeline.ir import traversal


def convert_call(call: ir.Operation, buffers: Buffers, memory: ops.Values) -> None:
    """The callee updates some inputs in place, and fills further arguments with its other results.

    `memory` has its last arguments, which say where its own arrays go.
    """
    given, results = list(call.operands), list(call.results)
    operands = [buffers.read(x) if traversal.is_tensor(x) else x for x in given]
    updates = conventions.updated_inputs(call)
    fresh = results[: len(results) - len(updates)]
    for k, result in zip(updates, results[len(fresh) :]):
        place = buffers.for_update(given[k], result, {*given[:k], *given[k + 1 :], *results})
        buffers.put(result, place)
        operands[k] = place.memref
    boxes = {}
    for result in fresh:
        if traversal.is_tensor(result):
            buffers.put(
                result, place := buffers.fresh(result, result.type.shape, {*given, *results})
            )
            operands.append(place.memref)
        else:
            boxes[result] = memrefs.alloc([], result.type)
            operands.append(boxes[result])
    for k, value in enumerate([*given, *fresh]):
        if traversal.is_tensor(value):
            operands[k] = memrefs.as_type(operands[k], memrefs.converted_type(value))
    attributes = traversal.attributes_of(call)
    attributes.pop(conventions.UPDATES, None)
    ops.create("func.call", [*operands, *memory], [], attributes)
    for result, box in boxes.items():
        result.replace_all_uses_with(tensors.extract(box, []))
