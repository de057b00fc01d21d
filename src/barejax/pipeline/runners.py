"""Runs each pass on a `Compilation`: hands it its options, cleans up, and keeps what it finds."""

from collections.abc import Callable
from dataclasses import replace

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.pipeline.bufferize.bufferize import bufferize
from barejax.pipeline.bufferize.early_stores import stored_before
from barejax.pipeline.bufferize.plan import plan_memory
from barejax.pipeline.bufferize.strides import apply_strides
from barejax.pipeline.compilation import Compilation
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import clean_up, run_upstream
from barejax.pipeline.loops.appends import hoist_appends
from barejax.pipeline.loops.bounds_checks import remove_needless_checks
from barejax.pipeline.loops.counted_loops import normalize_counted_loops, settle_flags
from barejax.pipeline.loops.sums import reorder_sums
from barejax.pipeline.loops.versioning import version_loops
from barejax.pipeline.tensor.fusion import fuse
from barejax.pipeline.tensor.raising import raise_loops
from barejax.pipeline.tensor.tiling import tile
from barejax.pipeline.to_llvm.allocations import lower_allocations
from barejax.pipeline.to_llvm.kernels import lower_accesses
from barejax.pipeline.to_llvm.tasks import outline_parallel_loops
from barejax.pipeline.vectorize.layouts import build_descriptors


def each(run: Callable[[ir.Operation], object]) -> Callable[[Compilation], None]:
    """A pass that works on one function at a time."""

    def on_module(unit: Compilation) -> None:
        for function in traversal.bodies(unit.module):
            run(function)

    return on_module


def each_for_target(run: Callable[[ir.Operation, Target], object]) -> Callable[[Compilation], None]:
    return lambda unit: each(lambda function: run(function, unit.options.target))(unit)


def then_sweep(run: Callable[[Compilation], None]) -> Callable[[Compilation], None]:
    """A pass that leaves dead operations behind."""

    def swept(unit: Compilation) -> None:
        run(unit)
        run_upstream(unit.module, "trivial-dce")

    return swept


def run_canonicalize_loops(unit: Compilation) -> None:
    if sum(map(settle_flags, traversal.bodies(unit.module))):
        run_upstream(unit.module, "canonicalize,loop-invariant-code-motion,canonicalize")
    for function in traversal.bodies(unit.module):
        normalize_counted_loops(function, unit.options.target.pointer_bits)


def run_eliminate_bounds_checks(unit: Compilation) -> None:
    each(remove_needless_checks)(unit)
    clean_up(unit.module)


def run_hoist_appends(unit: Compilation) -> None:
    bits = unit.options.target.pointer_bits
    changed = [x for x in traversal.bodies(unit.module) if bits == 64 and hoist_appends(x)]
    if not changed:
        return
    if "canonicalize-loops" not in unit.disabled:
        for function in changed:
            normalize_counted_loops(function, bits)
    clean_up(unit.module)
    run_eliminate_bounds_checks(unit)


def run_version_loops(unit: Compilation) -> None:
    if sum(map(version_loops, traversal.bodies(unit.module))):
        run_upstream(unit.module, "canonicalize")


def run_fuse(unit: Compilation) -> None:
    for function in traversal.bodies(unit.module):
        fuse(function, unit.options.target, pack="pack" not in unit.disabled)
    run_upstream(unit.module, "trivial-dce")


def run_raise_loops(unit: Compilation) -> None:
    for function in traversal.bodies(unit.module):
        raise_loops(function, unit.options.target, pack="pack" not in unit.disabled)


def run_reorder_sums(unit: Compilation) -> None:
    target = unit.options.target
    if (target.vector_bits and target.vector_float_bits) or target.lanes:
        each_for_target(reorder_sums)(unit)


def run_tile(unit: Compilation) -> None:
    for function in traversal.bodies(unit.module):
        tile(function, unit.options, pack="pack" not in unit.disabled)
    run_upstream(unit.module, "trivial-dce")


def run_bufferize(unit: Compilation) -> None:
    unit.metadata = replace(unit.metadata, remarks=bufferize(unit.module, unit.options.target))


def run_apply_strides(unit: Compilation) -> None:
    unit.metadata = replace(unit.metadata, strided_inputs=apply_strides(unit.module))


def run_plan_memory(unit: Compilation) -> None:
    plan = plan_memory(unit.module, unit.options.target)
    unit.metadata = replace(
        unit.metadata,
        workspace_bytes=plan.workspace_bytes,
        stack_bytes=plan.stack_bytes,
        buffers=plan.buffers,
        stored_before_growth=stored_before(unit.module, markers.RESERVE),
        stored_before_result=stored_before(unit.module, markers.RESULT),
    )


def run_lower_allocations(unit: Compilation) -> None:
    grows = lower_allocations(unit.module, unit.options.target)
    unit.metadata = replace(unit.metadata, grows=grows)


def run_vectorize(unit: Compilation) -> None:
    unit.metadata = lower_accesses(unit.module, unit.options, unit.metadata)


def run_build_descriptors(unit: Compilation) -> None:
    build_descriptors(unit.module.operation, unit.options.target)


def run_outline_tasks(unit: Compilation) -> None:
    parallel = outline_parallel_loops(unit.module, unit.options.target)
    unit.metadata = replace(unit.metadata, parallel=parallel)
