"""Finds the operations in a program's loops that work on a large part of an array."""

import math

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir.markers import PARALLEL
from barejax.pipeline.ir.traversal import LOOPS

FEW_ITEMS = 64


def bulk_work_in_loops(lowered):
    """The text of each such operation in the "bufferized" stage, but for those before a raise."""

    def is_large(value):
        is_array = isinstance(value.type, ir.MemRefType)
        return is_array and not (
            value.type.has_static_shape and math.prod(value.type.shape) <= FEW_ITEMS
        )

    def search(block, is_in_loop):
        operations = [view.operation for view in block.operations]
        if any(operation.name == "cf.assert" for operation in operations):
            return
        for operation in operations:
            is_bulk = operation.name == "memref.copy" or operation.name.startswith("linalg.")
            if is_bulk and is_in_loop and any(map(is_large, list(operation.operands)[-1:])):
                yield str(operation).partition("\n")[0]
            # The tiles of one operation on whole arrays are no loop of the user's.
            is_loop = operation.name in LOOPS and PARALLEL not in operation.attributes
            for inner in (inner for region in operation.regions for inner in region.blocks):
                yield from search(inner, is_in_loop or is_loop)

    with ops.new_context():
        return list(search(ir.Module.parse(lowered.as_text("bufferized")).body, False))
