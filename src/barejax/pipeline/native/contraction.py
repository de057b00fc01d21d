"""Marks the products and sums that LLVM may fuse into multiply-adds."""

from barejax.mlir import ir
from barejax.pipeline import traversal

_SUMS = ("arith.addf", "arith.subf")


def allow_fused_multiply_adds(module: ir.Module) -> None:
    contract = ir.Attribute.parse("#arith.fastmath<contract>")
    for operation in traversal.nested(module.operation):
        name = operation.name
        if name == "arith.mulf" or (name in _SUMS and not _joins_two_scalar_products(operation)):
            operation.attributes["fastmath"] = contract


def _joins_two_scalar_products(sum_: ir.Operation) -> bool:
    """Scalar code waits on latency. Two products side by side finish sooner than one after the
    other, and `a * b - b * a` stays zero."""
    makers = [traversal.producer(operand) for operand in sum_.operands]
    is_scalar = not isinstance(sum_.result.type, ir.VectorType)
    return is_scalar and all(maker is not None and maker.name == "arith.mulf" for maker in makers)
