"""Reads the linalg operations and the copies of a bufferized function as `Kernel`s."""

from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel.kernel import Kernel, axes_for, load
from barejax.pipeline.kernel.reader import read_kernel
from barejax.pipeline.kernel.shapes import Shapes

_TOUCH_NO_ITEMS = ("arith.", "builtin.", "llvm.getelementptr", "memref.subview")


def read_kernels(
    function: ir.Operation, shapes: Shapes
) -> tuple[dict[ir.Operation, Kernel], set[ir.Operation]]:
    """Also returns the fills that only start a reduction, which its kernel does itself."""
    kernels: dict[ir.Operation, Kernel] = {}
    absorbed: set[ir.Operation] = set()
    fills: dict[ir.Value, ir.Operation] = {}  # Those that nothing can have read since.

    def visit(block: ir.Block) -> None:
        for operation in traversal.operations(block):
            name, kernel = operation.name, None
            if name in ("linalg.fill", "memref.copy"):
                kernel = _assignment(operation, shapes)
            elif name == "linalg.generic":
                kernel = read_kernel(operation, shapes)
            if kernel is not None and kernel.accumulators:
                own = {t: fills[t.source] for t in kernel.targets if t.source in fills}
                kernel = kernel.rewritten({t: shapes.node(x.operands[0]) for t, x in own.items()})
                absorbed.update(own.values())
            if kernel is not None:
                kernels[operation] = kernel
            if name == "linalg.fill":
                fills[operation.operands[1]] = operation
            elif not name.startswith(_TOUCH_NO_ITEMS):
                fills.clear()
            if name in traversal.CONTROL_FLOW:
                for inner in traversal.blocks(operation):
                    visit(inner)
                    fills.clear()

    visit(traversal.body_of(function))
    return kernels, absorbed


def _assignment(operation: ir.Operation, shapes: Shapes) -> Kernel:
    """A copy, or a fill with a scalar."""
    source, target = operation.operands
    axes, indices = axes_for(shapes.of(target))
    value = load(source, indices) if traversal.is_memref(source) else shapes.node(source)
    return Kernel(axes, (load(target, indices),), (value,), operation.location)
