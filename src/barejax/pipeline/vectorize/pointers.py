"""Builders for the LLVM dialect's memory operations."""

from barejax.emit import ops, tensors, types
from barejax.emit.tensors import Size, Sizes
from barejax.mlir import ir
from barejax.pipeline.ir import markers

_DYNAMIC_INDEX = -(2**31)
_IN_BOUNDS = 3  # `inbounds` with `nusw`, among `getelementptr`'s flags.


def stored_type(scalar: ir.Type) -> ir.Type:
    """What an element is in memory: a boolean is a byte, and a complex number a pair."""
    if isinstance(scalar, ir.ComplexType):
        return ir.Type.parse(f"!llvm.struct<({scalar.element_type}, {scalar.element_type})>")
    if isinstance(scalar, ir.IndexType):
        return types.integer(64)
    return types.integer(8) if scalar == types.integer(1) else scalar


def _convert(value: ir.Value, scalar: ir.Type, name: str) -> ir.Value:
    return ops.value(name, [value], types.with_lanes(scalar, types.lanes_of(value.type)))


def to_stored(value: ir.Value) -> ir.Value:
    scalar = types.scalar_of(value.type)
    stored = stored_type(scalar)
    if stored == scalar:
        return value
    if isinstance(scalar, ir.ComplexType):
        return reinterpret(value, stored)
    is_index = isinstance(scalar, ir.IndexType)
    return _convert(value, stored, "arith.index_cast" if is_index else "arith.extui")


def from_stored(value: ir.Value, scalar: ir.Type) -> ir.Value:
    if types.scalar_of(value.type) == scalar:
        return value
    if isinstance(scalar, ir.ComplexType):
        return reinterpret(value, scalar)
    if isinstance(scalar, ir.IndexType):
        return _convert(value, scalar, "arith.index_cast")
    return ops.compare("ne", value, ops.constant(0, value.type))


def reinterpret(value: ir.Value, type_: ir.Type) -> ir.Value:
    """Between a type and the one that it becomes in the LLVM dialect."""
    return ops.value("builtin.unrealized_conversion_cast", [value], type_)


def advance(pointer: ir.Value, count: Size, element: ir.Type, in_bounds: bool = True) -> ir.Value:
    """`pointer + count` elements. A vector of counts gives a vector of pointers."""
    if isinstance(count, int) and count == 0:
        return pointer
    operands, result = [pointer], pointer.type
    if isinstance(count, int) and abs(count) < -_DYNAMIC_INDEX:
        raw = count
    else:
        raw, offset = _DYNAMIC_INDEX, ops.index(count)
        operands.append(_convert(offset, types.integer(64), "arith.index_cast"))
        result = types.with_lanes(result, types.lanes_of(offset.type))
    return ops.value(
        "llvm.getelementptr",
        operands,
        result,
        rawConstantIndices=ir.DenseI32ArrayAttr.get([raw]),
        elem_type=ir.TypeAttr.get(stored_type(element)),
        noWrapFlags=ops.integer_attribute(_IN_BOUNDS if in_bounds else 0, 32),
    )


def alignment(scalar: ir.Type, bits: int = 64) -> ir.Attribute:
    """All that an array promises. A PRNG key is aligned only to its 32-bit words."""
    part = scalar.element_type if isinstance(scalar, ir.ComplexType) else scalar
    size = types.byte_size(part)
    return ops.integer_attribute(size if isinstance(part, ir.FloatType) else min(size, 4), bits)


def load(pointer: ir.Value, scalar: ir.Type, lanes: int = 1) -> ir.Value:
    stored = types.with_lanes(stored_type(scalar), lanes)
    return from_stored(
        ops.value("llvm.load", [pointer], stored, alignment=alignment(scalar)), scalar
    )


def store(value: ir.Value, pointer: ir.Value) -> None:
    attributes = {"alignment": alignment(types.scalar_of(value.type))}
    ops.create("llvm.store", [to_stored(value), pointer], attributes=attributes)


def load_plain(array: ir.Value, position: int, type_: ir.Type) -> ir.Value:
    """An entry of a C array of pointers or integers."""
    return ops.value("llvm.load", [advance(array, position, type_)], type_)


def store_plain(value: ir.Value, array: ir.Value, position: int = 0) -> None:
    ops.create("llvm.store", [value, advance(array, position, value.type)])


def on_stack(
    entry: ir.Block, element: ir.Type, count: int = 1, **attributes: ir.Attribute
) -> ir.Value:
    """In the entry block, the one place where LLVM makes it part of the frame."""
    with ir.InsertionPoint.at_block_begin(entry):
        size = ops.constant(count, types.integer(64))
        stored = ir.TypeAttr.get(stored_type(element))
        return ops.value("llvm.alloca", [size], types.pointer(), elem_type=stored, **attributes)


def null() -> ir.Value:
    return ops.value("llvm.mlir.zero", [], types.pointer())


def is_null(pointer: ir.Value) -> ir.Value:
    equal = ops.integer_attribute(0)
    return ops.value("llvm.icmp", [pointer, null()], types.integer(1), predicate=equal)


def as_memref(pointer: ir.Value, type_: ir.Type, sizes: Sizes = ()) -> ir.Value:
    return ops.value(markers.FROM_POINTER, [pointer, *tensors.dynamic(sizes)], type_)


def descriptor_type(rank: int, index_bits: int) -> ir.Type:
    arrays = f", array<{rank} x i{index_bits}>" * 2 if rank else ""
    return ir.Type.parse(f"!llvm.struct<(ptr, ptr, i{index_bits}{arrays})>")


def field(structure: ir.Value, type_: ir.Type, *position: int) -> ir.Value:
    where = ir.DenseI64ArrayAttr.get(list(position))
    return ops.value("llvm.extractvalue", [structure], type_, position=where)


def with_field(structure: ir.Value, value: ir.Value, *position: int) -> ir.Value:
    where = ir.DenseI64ArrayAttr.get(list(position))
    return ops.value("llvm.insertvalue", [structure, value], structure.type, position=where)
