"""The pass: replaces each linalg operation and each copy with loops."""

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.kernel.buffered import read_kernels
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.scalarize.nests import Scratch, write_nest


def scalarize(module: ir.Module, target: Target) -> None:
    for function in traversal.bodies(module):
        shapes, scratch = Shapes(function), Scratch(traversal.body_of(function))
        kernels, absorbed = read_kernels(function, shapes)
        for operation, kernel in kernels.items():
            if operation not in absorbed:
                with ir.InsertionPoint(operation), kernel.location:
                    write_nest(kernel, shapes, target, scratch)
        for operation in kernels:
            operation.erase()
    # What is more than a kernel can say, such as the result of a user's pass, is left by now.
    run_upstream(module, "convert-linalg-to-loops,lower-affine,trivial-dce")
