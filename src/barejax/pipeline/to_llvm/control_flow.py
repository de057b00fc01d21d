"""Turns structured control flow into branches between blocks, and early exits into returns."""

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_upstream


def lower_control_flow(module: ir.Module) -> None:
    module.operation.verify()  # Upstream's conversions crash the process on invalid IR.
    run_upstream(module, "convert-scf-to-cf")
    # Each exit now stands alone in a block.
    for call in traversal.calls_to(module.operation, markers.EXIT):
        jump = traversal.terminator(call.block)
        function = call.block.owner.attributes["function_type"].value
        with ir.InsertionPoint(call), call.location:
            ops.create(
                "func.return", list(call.operands)[: len(function.results)]
            )  # None in a task.
        jump.erase()
        call.erase()
    run_upstream(module, "symbol-dce")
