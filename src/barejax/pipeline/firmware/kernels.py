"""Finds the kernels of a function on tensors, and writes changed ones in their place."""

from collections.abc import Iterator

from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.reader import outputs_before_fills, read_kernel, with_fills_taken_in
from barejax.pipeline.kernel.shapes import Shapes
from barejax.pipeline.kernel.writer import write_kernel


def blocks_of(function: ir.Operation) -> list[ir.Block]:
    """Its body, and those of its loops and branches."""
    found = [traversal.body_of(function)]
    for block in found:
        flows = (x for x in traversal.operations(block) if x.name in traversal.CONTROL_FLOW)
        found += [inner for flow in flows for inner in traversal.blocks(flow)]
    return found


def kernels_in(function: ir.Operation, shapes: Shapes) -> Iterator[tuple[ir.Operation, Kernel]]:
    """Each is read when its turn comes, so the earlier ones may have been replaced by then."""
    for operation in [x for block in blocks_of(function) for x in traversal.operations(block)]:
        if (kernel := kernel_of(operation, shapes)) is not None:
            yield operation, kernel


def kernel_of(operation: ir.Operation, shapes: Shapes) -> Kernel | None:
    """That of a live `linalg.generic`, with its fills taken in."""
    is_used = operation.name == "linalg.generic" and any(map(traversal.is_used, operation.results))
    kernel = read_kernel(operation, shapes) if is_used else None
    return kernel and with_fills_taken_in(kernel, shapes)


def rewrite_kernel(operation: ir.Operation, kernel: Kernel, shapes: Shapes) -> None:
    """Runs `kernel` just before `operation`, into the same outputs, and hands it the users."""
    with ir.InsertionPoint(operation):
        results = write_kernel(kernel, outputs_before_fills(operation), shapes)
    for old, new in zip(operation.results, results):
        old.replace_all_uses_with(new)


def readers(array: ir.Value) -> list[ir.Operation]:
    """The live operations that use it. A read within a kernel counts as that kernel's."""
    found: dict[ir.Operation, None] = {}
    for user in traversal.users(array):
        outer = user
        while outer.name not in ("linalg.generic", "func.func"):
            outer = outer.parent.operation
        found[outer if outer.name == "linalg.generic" else user] = None
    return [x for x in found if any(map(traversal.is_used, x.results)) or not len(x.results)]
