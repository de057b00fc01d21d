"""The last step in MLIR: upstream's conversions to the LLVM dialect, and on to LLVM IR text."""

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir
from barejax.pipeline.float_literals import rewrite_float_literals
from barejax.pipeline.upstream import run_upstream


def to_llvm_text(module: ir.Module, target: Target) -> str:
    """Converts `module` in place. It holds scf, cf, arith, math, vector, memref, func and llvm."""
    width = f"{{index-bitwidth={target.pointer_bits}}}"
    run_upstream(
        module,
        f"convert-scf-to-cf,convert-vector-to-llvm,finalize-memref-to-llvm{width},"
        f"convert-math-to-llvm,convert-arith-to-llvm{width},convert-func-to-llvm{width},"
        f"convert-cf-to-llvm{width},convert-complex-to-llvm,convert-ub-to-llvm,"
        "reconcile-unrealized-casts",
    )
    return rewrite_float_literals(translate_module_to_llvmir(module.operation))
