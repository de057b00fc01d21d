"""The last step in MLIR: upstream's conversions to the LLVM dialect, and on to LLVM IR text."""

from barejax.core import abi
from barejax.core.errors import CompileError
from barejax.core.target import Target
from barejax.emit import types
from barejax.mlir import ir
from barejax.mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.to_llvm.float_literals import rewrite_float_literals


def to_llvm_text(module: ir.Module, target: Target) -> str:
    to_llvm_dialect(module, target)
    return translate(module)


def to_llvm_dialect(module: ir.Module, target: Target) -> None:
    """Converts `module` in place. It holds scf, cf, arith, math, vector, memref, func and llvm."""
    width, narrow = f"{{index-bitwidth={target.pointer_bits}}}", ""
    if target.pointer_bits != 64:
        # The conversion of vectors has no option for the width of `index`, but heeds the layout.
        layout = f"#dlti.dl_spec<index = {target.pointer_bits} : i64>"
        module.operation.attributes["dlti.dl_spec"] = ir.Attribute.parse(layout)
        names = (operation.name for operation in traversal.nested(module.operation))
        has_vectors = target.vector_bits or any(name.startswith("vector.") for name in names)
        narrow = "convert-to-llvm{dynamic=true}," if has_vectors else ""
    for function in traversal.functions(module).values():
        _keep_blocks_apart(function)
    run_upstream(
        module,
        f"convert-scf-to-cf,{narrow}convert-vector-to-llvm,finalize-memref-to-llvm{width},"
        f"convert-math-to-llvm,convert-arith-to-llvm{width},convert-func-to-llvm{width},"
        f"convert-cf-to-llvm{width},convert-complex-to-llvm,convert-ub-to-llvm,"
        "reconcile-unrealized-casts",
    )


def _keep_blocks_apart(function: ir.Operation) -> None:
    """Numbers the blocks, so that no two are alike.

    `convert-vector-to-llvm` merges blocks that differ only in operands, and has no option not to.
    Each round of that hands the predecessors more operands, and nested branches can take minutes.
    """
    for number, block in enumerate(traversal.blocks(function)[1:]):
        traversal.terminator(block).attributes["block"] = ir.IntegerAttr.get(types.index(), number)


def translate(module: ir.Module) -> str:
    _require_only_llvm(module)
    for function in traversal.operations(module.body):
        has_lines = isinstance(function.location, ir.FusedLoc) and function.name == "llvm.func"
        if has_lines and traversal.symbol_name(function) == abi.ENTRY:
            # Inlined into an exported wrapper, which has no debug lines, it would lose its own.
            function.attributes["no_inline"] = ir.UnitAttr.get()
    return rewrite_float_literals(translate_module_to_llvmir(module.operation))


def add_debug_lines(module: ir.Module) -> None:
    """Our math functions get none, so that once inlined they count as their caller's line."""
    run_upstream(module, "ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly}")
    for function in traversal.operations(module.body):
        if function.name == "llvm.func" and traversal.symbol_name(function).startswith("barejax."):
            for operation in traversal.nested(function):
                operation.location = ir.Location.unknown()


def _require_only_llvm(module: ir.Module) -> None:
    """The translation crashes the process on anything else."""
    left = [x for x in traversal.nested(module.operation)[1:] if not x.name.startswith("llvm.")]
    if left:
        culprit = next((x for x in left if not x.name.startswith("builtin.")), left[0])
        raise CompileError(
            f"`{culprit.name}` has no lowering to LLVM",
            traversal.source_location(culprit),
            "Lower it to standard dialects in a pass of your own.",
        )
