"""Turns each memref that is fresh memory into a pointer with sizes.

That covers stack arrays, constants, views of the workspace, and memory that a service provides.
"""

import math

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.integers import constant_of
from barejax.pipeline.to_llvm.constants import define_constants
from barejax.pipeline.to_llvm.interface import Interface
from barejax.pipeline.vectorize import pointers


def lower_allocations(module: ir.Module, target: Target) -> bool:
    """Returns whether some memory grows with the data."""
    constants, bodies = define_constants(module, target), traversal.bodies(module)
    for callee in (x for x in bodies if markers.STORES in x.attributes):
        Interface(module, bodies[-1]).clear_stores_of(callee)
    return sum(_lower_in(Interface(module, function), constants) for function in bodies) > 0


def _lower_in(interface: Interface, constants: set[str]) -> bool:
    for operation in traversal.nested(interface.function):
        if len(operation.results) == 1 and traversal.is_memref(operation.result):
            with ir.InsertionPoint(operation), operation.location:
                memref = _from_pointer(operation, interface, constants)
            if memref is not None:
                operation.result.replace_all_uses_with(memref)
                operation.erase()
    return interface.grows


def _from_pointer(
    operation: ir.Operation, interface: Interface, constants: set[str]
) -> ir.Value | None:
    name, type_, operands = operation.name, operation.result.type, list(operation.operands)
    if name == "memref.alloca" and type_.has_static_shape:
        given = {k: v for k, v in traversal.attributes_of(operation).items() if k == "alignment"}
        count = math.prod(type_.shape)
        memory = pointers.on_stack(
            traversal.frame_of(operation.block), type_.element_type, count, **given
        )
        # LLVM 22's SROA joins the vectors that fill an array at the store with the highest
        # offset, even if others come later, and then aborts. It leaves one with a lifetime alone.
        ir.Operation.create("llvm.intr.lifetime.start", operands=[memory])
        return pointers.as_memref(memory, type_)
    if name == "memref.get_global" and traversal.symbol_name(operation, "name") in constants:
        symbol = operation.attributes["name"]
        memory = ops.value("llvm.mlir.addressof", [], types.pointer(), global_name=symbol)
        return pointers.as_memref(memory, type_)
    if name == "memref.view" and (base := _pointer_behind(operands[0])) is not None:
        memory = pointers.advance(base, operands[1], types.integer(8))
        return pointers.as_memref(memory, type_, operands[2:])
    callee = traversal.symbol_name(operation, "callee") if name == "func.call" else None
    if callee not in (markers.RESERVE, markers.RESULT):
        return None
    number = constant_of(operands[0])
    assert number is not None
    if callee == markers.RESERVE:
        memory = interface.reserve(number, *operands[1:])
    else:
        shape = _pointer_behind(operands[1])
        assert shape is not None
        memory = interface.result(number, shape)
    return pointers.as_memref(memory, type_, [ops.index(0)])


def _pointer_behind(memref: ir.Value) -> ir.Value | None:
    maker = traversal.producer(memref)
    if maker is not None and maker.name == "memref.cast":
        return _pointer_behind(maker.operands[0])
    return maker.operands[0] if maker is not None and maker.name == markers.FROM_POINTER else None
