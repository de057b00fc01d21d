"""Runs MLIR's own passes."""

from barejax.mlir import ir, passmanager
from barejax.pipeline.ir import traversal


def run_upstream(module: ir.Module, pipeline: str) -> None:
    manager = passmanager.PassManager.parse(f"builtin.module({pipeline})")
    manager.enable_verifier(False)
    manager.run(module.operation)


def run_transforms(module: ir.Module, steps: str) -> None:
    """Runs transforms of our own on `%root`, in this process."""
    from barejax.mlir._mlir_libs._mlirTransformInterpreter import apply_named_sequence

    schedule = ir.Module.parse(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @main(%root: !transform.any_op {{transform.readonly}}) {{
        {steps}
        transform.yield
      }}
    }}""")
    entry = traversal.operations(schedule.body)[0]
    apply_named_sequence(module.operation, entry, schedule.operation)


def clean_up(module: ir.Module) -> None:
    run_upstream(module, "canonicalize,loop-invariant-code-motion,cse")
