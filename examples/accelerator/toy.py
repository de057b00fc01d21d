"""A dialect for a toy accelerator, and the two passes that send matrix products to it."""

from pathlib import Path

from barejax.mlir.dialects import arith, ext, func, tensor

import barejax
from barejax.mlir import ir

DRIVER = Path(__file__).with_name("device.c")


class Toy(ext.Dialect, name="toy"):
    pass


class Gemm(Toy.Operation, name="gemm", traits=[ext.Pure]):
    """`c + a @ b`, on the device."""

    a: ext.Operand[ir.RankedTensorType]
    b: ext.Operand[ir.RankedTensorType]
    c: ext.Operand[ir.RankedTensorType]
    total: ext.Result[ir.RankedTensorType]


def offload(matmul):
    """The device takes float32 matrices that are neither transposed nor broadcast."""
    if "indexing_maps" in matmul.attributes:
        return None
    if any(x.type.element_type != ir.F32Type.get() for x in matmul.operands):
        return None
    return Gemm(*matmul.operands, matmul.result.type)


def call_driver(gemm):
    i64, any_size = ir.IntegerType.get_signless(64), ir.ShapedType.get_dynamic_size()
    matrix = ir.RankedTensorType.get([any_size, any_size], ir.F32Type.get())

    def size(array, axis):
        return arith.index_cast(i64, tensor.dim(array, arith.constant(ir.IndexType.get(), axis)))

    with ir.InsertionPoint(module_body(gemm)):
        signature = [i64, i64, i64, matrix, matrix, matrix], [matrix]
        declaration = func.FuncOp("toy_gemm", signature, visibility="private")
        declaration.attributes["barejax.updates"] = ir.DenseI64ArrayAttr.get([5])
    sizes = [size(gemm.c, 0), size(gemm.c, 1), size(gemm.a, 1)]
    arrays = [tensor.cast(matrix, x) for x in gemm.operands]
    return tensor.cast(gemm.total.type, func.call([matrix], "toy_gemm", sizes + arrays))


def module_body(op):
    while op.parent:
        op = op.parent
    return op.regions[0].blocks[0]


def passes(driver=DRIVER):
    return [
        barejax.Pass({"linalg.matmul": offload}, dialects=[Toy]),
        barejax.Pass({Gemm: call_driver}, link=[driver]),
    ]
