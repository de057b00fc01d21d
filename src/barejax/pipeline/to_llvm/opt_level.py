"""Judges whether a program is worth LLVM's whole optimiser.

Kernels and libraries come out finished, so a short clean-up makes them as fast as the optimiser
does, and in a fraction of the time. Only loops of scalar code gain from it.
"""

import math
from collections.abc import Mapping

from barejax.emit import conventions
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.kernel.expression import Index
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes

Kernels = dict[ir.Operation, Kernel]


def has_scalar_loops(
    function: ir.Operation,
    kernels: Kernels,
    shapes: Shapes,
    declarations: Mapping[str, ir.Operation],
) -> bool:
    """Whether such loops may take a noticeable share of the time."""
    scalar = vector = 0.0
    works = {operation: _work(kernel) for operation, kernel in kernels.items()}
    for name, callee in declarations.items():
        if conventions.LIBRARY_WORK in callee.attributes:
            work = callee.attributes[conventions.LIBRARY_WORK].value
            works |= dict.fromkeys(traversal.calls_to(function, name), work)

    def visit(block: ir.Block, repeats: float) -> None:
        nonlocal scalar, vector
        for operation in traversal.operations(block):
            name, iterations = operation.name, None
            if name == "linalg.generic" and operation not in kernels:
                scalar = math.inf
            elif operation in works:
                vector += repeats * works[operation]
            elif name in traversal.LOOPS:
                iterations = getattr(trip_count(operation, shapes), "constant", None)
                if size := _scalar_body(operation, works):
                    scalar += (
                        repeats * size * (math.inf if iterations is None else max(iterations, 0))
                    )
            if name in traversal.CONTROL_FLOW:
                for inner in traversal.blocks(operation):
                    visit(inner, repeats * max(iterations or 1, 1))

    visit(traversal.body_of(function), 1)
    return scalar > cost_model.NEGLIGIBLE_SCALAR_SHARE * vector


def trip_count(loop: ir.Operation, shapes: Shapes) -> Index | None:
    """None unless the loop counts up in ones."""
    if loop.name != "scf.for":
        return None
    start, stop, step = (shapes.node(x) for x in list(loop.operands)[:3])
    return Index.of(stop) - start if isinstance(start, Index) and step == 1 else None


def _work(kernel: Kernel) -> float:
    return kernel.iterations * kernel.step_work()


def _scalar_body(loop: ir.Operation, known: Mapping[ir.Operation, float]) -> float:
    """The operations in an iteration, or 0 if an inner loop or a large kernel dominates it."""
    inside = traversal.nested(loop)[1:]
    works = [known[x] for x in inside if x in known]
    if (
        any(x.name in traversal.LOOPS for x in inside)
        or max(works, default=0) >= cost_model.LARGE_KERNEL
    ):
        return 0
    return len(inside) + sum(works)
