"""Chooses which of the loops that are marked parallel are given to threads."""

from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal


def choose_parallel_loops(root: ir.Operation, threaded: bool) -> None:
    """Keeps the mark on outermost loops only: a task runs on one thread, whatever it holds."""
    for loop in traversal.nested(root):
        if loop.name == "scf.for" and markers.PARALLEL in loop.attributes:
            for inner in traversal.nested(loop)[1 if threaded else 0 :]:
                if markers.PARALLEL in inner.attributes:
                    del inner.attributes[markers.PARALLEL]
