"""Lowers the vector and memref operations that only users' passes bring in."""

import math

from barejax.core.errors import CompileError
from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_transforms, run_upstream
from barejax.pipeline.vectorize import pointers

# With the position of the memref. A write's first operand is the vector.
_ACCESSES = {
    "vector.transfer_read": 0,
    "vector.load": 0,
    "vector.transfer_write": 1,
    "vector.store": 1,
}
_MOST_LANES = 1 << 14
_EXPANDED = ("math.", "arith.remf", "arith.m", "arith.extf", "arith.truncf")
_TO_ONE_AXIS = (
    *("lower_contraction", "lower_outerproduct", "lower_broadcast", "lower_transpose"),
    *("lower_shape_cast", "lower_gather", "lower_masks", "materialize_masks"),
    "lower_transfer max_transfer_rank = 1",
)
_HIGH_LEVEL = {
    *_ACCESSES,
    *("vector.mask", "vector.multi_reduction", "vector.contract", "vector.gather"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.extract_strided_metadata"),
}


def lower_vectors(module: ir.Module, target: Target) -> None:
    """Leaves what the expansion of math and the final conversion can take."""
    names = {operation.name for operation in traversal.nested(module.operation)}
    for operation in traversal.nested(module.operation):
        if operation.name.startswith("vector."):
            _refuse_huge(operation)
    if names & _HIGH_LEVEL:
        run_upstream(module, "func.func(lower-vector-mask,lower-vector-multi-reduction)")
        for operation in traversal.nested(module.operation):
            _access_as_stored(operation)
        run_upstream(
            module, "convert-vector-to-scf{full-unroll=true},expand-strided-metadata,lower-affine"
        )
        if target.pointer_bits != 64:
            _lower_to_one_axis(module)
    if any(name.startswith("index.") for name in names):
        run_upstream(module, f"convert-index-to-llvm{{index-bitwidth={target.pointer_bits}}}")
    for operation in traversal.nested(module.operation):
        if operation.name.startswith(_EXPANDED) and len(operation.results) == 1:
            _flatten(operation)


def _lower_to_one_axis(module: ir.Module) -> None:
    """`convert-vector-to-llvm` does this too, but goes on to take every index for 64 bits."""
    patterns = " ".join(f"transform.apply_patterns.vector.{name}" for name in _TO_ONE_AXIS)
    run_transforms(
        module, f"transform.apply_patterns to %root {{ {patterns} }} : !transform.any_op"
    )


def _refuse_huge(operation: ir.Operation) -> None:
    """Vectors are unrolled, so LLVM would take hours over a whole array, or give up and exit."""
    for type_ in (value.type for value in (*operation.operands, *operation.results)):
        if isinstance(type_, ir.VectorType) and math.prod(type_.shape) > _MOST_LANES:
            raise CompileError(
                f"a pass has made a {type_}, and {_MOST_LANES} elements are the most for a vector",
                traversal.source_location(operation),
                "Tile the operation before you vectorise it.",
            )


def _access_as_stored(access: ir.Operation) -> None:
    """Upstream would pack a vector of booleans into bits, where an array has a byte for each."""
    position = _ACCESSES.get(access.name)
    if position is None or access.operands[position].type.element_type != types.integer(1):
        return
    byte, memref, operands = types.integer(8), access.operands[position], list(access.operands)
    with ir.InsertionPoint(access), access.location:
        as_bytes = ir.MemRefType.get(memref.type.shape, byte, memref.type.layout)
        access.operands[position] = pointers.reinterpret(memref, as_bytes)
        if position:
            wide = ir.VectorType.get(operands[0].type.shape, byte)
            access.operands[0] = ops.value("arith.extui", operands[:1], wide)
            return
        if access.name == "vector.transfer_read":
            padding = 1 + memref.type.rank
            access.operands[padding] = ops.value("arith.extui", [operands[padding]], byte)
        result, narrow = access.result, access.result.type
        result.set_type(ir.VectorType.get(narrow.shape, byte))
        with ir.InsertionPoint.after(access):
            bits = ops.value("arith.trunci", [result], narrow)
        result.replace_all_uses_except(bits, traversal.defining_operation(bits))


def _flatten(operation: ir.Operation) -> None:
    """Our math functions take vectors of one axis."""
    type_ = operation.result.type
    if not isinstance(type_, ir.VectorType) or type_.rank == 1:
        return

    def flat(vector: ir.Type) -> ir.Type:
        return ir.VectorType.get([math.prod(vector.shape)], vector.element_type)

    with ir.InsertionPoint(operation), operation.location:
        operands = [ops.value("vector.shape_cast", [x], flat(x.type)) for x in operation.operands]
        attributes = traversal.attributes_of(operation)
        result = ops.create(operation.name, operands, [flat(type_)], attributes).result
        operation.result.replace_all_uses_with(ops.value("vector.shape_cast", [result], type_))
    operation.erase()
