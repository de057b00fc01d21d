"""Runs MLIR's own passes."""

from barejax.mlir import ir, passmanager


def run_upstream(module: ir.Module, pipeline: str) -> None:
    manager = passmanager.PassManager.parse(f"builtin.module({pipeline})")
    manager.enable_verifier(False)
    manager.run(module.operation)
