"""Runs MLIR's own passes."""

from barejax.mlir import ir, passmanager


def run_upstream(module: ir.Module, pipeline: str) -> None:
    manager = passmanager.PassManager.parse(f"builtin.module({pipeline})")
    manager.enable_verifier(False)
    manager.run(module.operation)


def clean_up(module: ir.Module) -> None:
    run_upstream(module, "canonicalize,loop-invariant-code-motion,cse")
