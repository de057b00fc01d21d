"""Hands upstream the operations that `vectorize` has left, such as those of users' passes."""

from collections.abc import Set

from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream

_DIRECT_COMPLEX = {
    f"complex.{name}" for name in ("create", "re", "im", "add", "sub", "mul", "constant")
}


def lower_leftovers(module: ir.Module) -> None:
    names = {operation.name for operation in traversal.nested(module.operation)}
    dialects = {name.partition(".")[0] for name in names}
    if dialects & {"linalg", "affine"} or names & {"memref.subview", "scf.forall", "scf.parallel"}:
        run_upstream(
            module, "convert-linalg-to-loops,scf-forall-to-for,expand-strided-metadata,lower-affine"
        )
    lower_complex(module, names)


def lower_complex(module: ir.Module, names: Set[str]) -> None:
    """`names` are those of the module's operations."""
    if any(name.startswith("complex.") for name in names - _DIRECT_COMPLEX):
        run_upstream(module, "convert-complex-to-standard")
