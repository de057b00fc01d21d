"""The pass table: every pass from the "mlir" stage to the LLVM dialect, in the order that they run.

The JIT, export, the explorer and `barejax opt` all read it. The IR between any two rows is valid
MLIR, which can be printed and parsed again.
"""

from dataclasses import replace

from barejax.pipeline import runners
from barejax.pipeline.bufferize.threads import choose_parallel_loops
from barejax.pipeline.compilation import Compilation, Level
from barejax.pipeline.firmware.constants import fold_constants, narrow_constants
from barejax.pipeline.firmware.epilogues import fuse_epilogues
from barejax.pipeline.firmware.layouts import put_channels_last
from barejax.pipeline.firmware.streaming import stream_rows
from barejax.pipeline.firmware.unrolling import unroll_matrices
from barejax.pipeline.firmware.windows import pad_in_place, shift_in_place
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import clean_up, run_upstream
from barejax.pipeline.loops.promotion import promote_items
from barejax.pipeline.loops.sharing import thread_loops
from barejax.pipeline.loops.unrolling import unroll_short_loops
from barejax.pipeline.rows import BuiltinPass, ExtensionPoint, RunsWhen
from barejax.pipeline.scalarize.lowering import scalarize
from barejax.pipeline.tensor.contraction import allow_contraction
from barejax.pipeline.tensor.generalize import (
    generalize,
    selects_to_branches,
    split_complex_constants,
)
from barejax.pipeline.tensor.stores import unwrap_stores
from barejax.pipeline.tensor.update_order import order_updates
from barejax.pipeline.to_llvm.checks import branch_around_clamps
from barejax.pipeline.to_llvm.control_flow import lower_control_flow
from barejax.pipeline.to_llvm.entry_points import define_entry_points, lower_signature
from barejax.pipeline.to_llvm.fma import use_fused_multiply_adds
from barejax.pipeline.to_llvm.leftovers import lower_leftovers
from barejax.pipeline.to_llvm.speculation import keep_late_branches
from barejax.pipeline.to_llvm.translate import to_llvm_dialect
from barejax.pipeline.user_passes import normal_form
from barejax.pipeline.user_passes.passes import Edit, Pass
from barejax.pipeline.user_passes.vectors import lower_vectors
from barejax.pipeline.vector_math import expand_math


def _normalize_optimized(unit: Compilation) -> None:
    normal_form.normalize_tensors(unit.module)
    if normal_form.has_arithmetic_on_tensors(unit.module):
        for row in _PREPARATION:
            if row.is_due(unit):
                row.apply(unit)
    normal_form.generalize_named_ops(unit.module)


def _has_callees(unit: Compilation) -> bool:
    defined = sum(bool(traversal.blocks(x)) for x in traversal.functions(unit.module).values())
    return defined > len(traversal.bodies(unit.module))


def _has_loops(unit: Compilation) -> bool:
    return any(
        operation.name in traversal.LOOPS for operation in traversal.nested(unit.module.operation)
    )


def _has_pure_kernels(unit: Compilation) -> bool:
    return not (unit.is_extended and normal_form.mixes_tensors_and_memrefs(unit.module))


def _passes(unit: Compilation, *before: str) -> list[Pass]:
    return [own for own in unit.user_passes if own.before in before]


def _needs_loops(unit: Compilation) -> bool:
    return unit.ends_at_loops or bool(_passes(unit, "source"))


def _is_firmware(unit: Compilation) -> bool:
    target = unit.options.target
    return target.small_code and not target.lanes and _has_pure_kernels(unit)


def _plans_late(unit: Compilation) -> bool:
    """Planned arrays overlap, which upstream's passes do not expect. So those come first."""
    return any(not isinstance(own.run, Edit) for own in _passes(unit, "llvm", "source"))


_EXTENDED = RunsWhen("with users' passes or rules", lambda unit: unit.is_extended)
_LOOPS = RunsWhen("on a program with loops", _has_loops)
_PURE_KERNELS = RunsWhen("if no kernel on tensors touches a memref", _has_pure_kernels)
_ROOM_FOR_CODE = RunsWhen(
    "for targets that do not need small code", lambda unit: not unit.options.target.small_code
)
_EXPORTED = RunsWhen(
    "for code that holds its own constants",
    lambda unit: unit.options.is_exported and _has_pure_kernels(unit),
)
_FIRMWARE = RunsWhen("for firmware and C", _is_firmware)

_ANY = tuple(Level)
_TENSORS = (Level.TENSORS,)
_BUFFERS = (Level.MEMREFS, Level.PLANNED)
_POINTERS = (Level.POINTERS,)

_PREPARATION = (
    BuiltinPass(
        "inline",
        "Inlines each call, but for those that lowering has chosen to keep.",
        lambda unit: run_upstream(unit.module, "inline"),
        _ANY,
        when=RunsWhen("on a module that defines functions of the user's", _has_callees),
    ),
    BuiltinPass(
        "canonicalize",
        "Folds constants, hoists loop invariants and merges equal operations.",
        lambda unit: clean_up(unit.module),
        _ANY,
    ),
    BuiltinPass(
        "canonicalize-loops",
        "Turns a `while` that only counts into an `scf.for` with one counter.",
        runners.run_canonicalize_loops,
        _TENSORS,
        optional=True,
        when=_LOOPS,
    ),
    BuiltinPass(
        "eliminate-bounds-checks",
        "Removes the clamps and range checks that loop bounds and branches settle.",
        runners.run_eliminate_bounds_checks,
        _TENSORS,
        optional=True,
        when=_LOOPS,
    ),
    BuiltinPass(
        "hoist-appends",
        "Grows an array once before a counted loop that appends to it in every iteration.",
        runners.run_hoist_appends,
        _TENSORS,
        optional=True,
        when=_LOOPS,
    ),
    BuiltinPass(
        "version-loops",
        "Tests the indices of a nest of loops once, and runs a copy without checks.",
        runners.run_version_loops,
        _TENSORS,
        optional=True,
        when=_ROOM_FOR_CODE,
    ),
    BuiltinPass(
        "split-complex-constants",
        "Builds each constant complex array from an array of reals.",
        runners.each(split_complex_constants),
        _TENSORS,
    ),
    BuiltinPass(
        "select-to-branch",
        "Turns a choice between whole arrays into an `scf.if`.",
        runners.each(selects_to_branches),
        _TENSORS,
        optional=True,
    ),
    BuiltinPass(
        "generalize",
        "Rewrites named linalg operations and arithmetic on tensors as `linalg.generic`.",
        lambda unit: generalize(unit.module),
        _TENSORS,
    ),
    BuiltinPass(
        "unwrap-stores",
        "Takes each store of a slice out of the region that has kept upstream's folds off it.",
        runners.each(unwrap_stores),
        _TENSORS,
    ),
    BuiltinPass(
        "order-updates",
        "Moves an update after the reads of the old version, so that it can be done in place.",
        runners.each(order_updates),
        _TENSORS,
        optional=True,
        when=_PURE_KERNELS,
    ),
    BuiltinPass(
        "allow-contraction",
        "Lets a sum become a multiply-add, unless that would spoil a cancellation.",
        runners.each(allow_contraction),
        _TENSORS,
    ),
)
_NORMALIZE_MEMREFS = BuiltinPass(
    "normalize-memrefs",
    "Brings users' allocations and loops into the forms that the memory plan reads.",
    lambda unit: normal_form.normalize_memrefs(unit.module),
    _BUFFERS,
    when=_EXTENDED,
)
_PLAN_MEMORY = BuiltinPass(
    "plan-memory",
    "Places each array on the stack, in the workspace or in a store that grows.",
    runners.run_plan_memory,
    (Level.MEMREFS,),
    when=RunsWhen("without users' passes on memrefs", lambda unit: not _plans_late(unit)),
)

# For each stage after "mlir", the rows that lead to it.
PASSES: dict[str, tuple[BuiltinPass | ExtensionPoint, ...]] = {
    "optimized": (
        ExtensionPoint("optimized"),
        BuiltinPass(
            "normalize-tensors",
            "Lowers `affine`, `scf.forall` and other operations that our passes do not read.",
            lambda unit: normal_form.normalize_tensors(unit.module),
            _TENSORS,
            when=_EXTENDED,
        ),
        *_PREPARATION,
        BuiltinPass(
            "unroll-matrices",
            "Writes out the algebra of small matrices, and folds their zeros and ones.",
            runners.then_sweep(lambda unit: unroll_matrices(unit.module, unit.options.target)),
            _TENSORS,
            optional=True,
            when=RunsWhen(
                "for firmware", lambda x: _is_firmware(x) and not x.options.target.language
            ),
        ),
        BuiltinPass(
            "narrow-constants",
            "Stores each table of integers in the narrowest type that holds it.",
            runners.then_sweep(runners.each(narrow_constants)),
            _TENSORS,
            optional=True,
            when=_EXPORTED,
        ),
        BuiltinPass(
            "shift-in-place",
            "Moves a sliding window's items within its own memory.",
            runners.then_sweep(runners.each(shift_in_place)),
            _TENSORS,
            optional=True,
            when=_FIRMWARE,
        ),
        BuiltinPass(
            "pad-in-place",
            "Has the input of a convolution computed straight into its padded array.",
            runners.then_sweep(runners.each(pad_in_place)),
            _TENSORS,
            optional=True,
            when=_FIRMWARE,
        ),
        BuiltinPass(
            "fuse",
            "Computes tensors inside the kernels that use them, unless storing them is cheaper.",
            runners.run_fuse,
            _TENSORS,
            optional=True,
            when=_PURE_KERNELS,
        ),
        BuiltinPass(
            "raise-loops",
            "Turns nests of scalar loops with independent iterations into kernels.",
            runners.run_raise_loops,
            _TENSORS,
            optional=True,
            when=RunsWhen(
                "for machine code, if no kernel on tensors touches a memref",
                lambda unit: not unit.options.target.language and _has_pure_kernels(unit),
            ),
        ),
        BuiltinPass(
            "unroll-loops",
            "Writes out a loop of a few scalar steps that stands in another.",
            runners.each(unroll_short_loops),
            _TENSORS,
            optional=True,
            when=_ROOM_FOR_CODE,
        ),
        BuiltinPass(
            "promote-items",
            "Keeps an item that each iteration of a loop updates in a register meanwhile.",
            runners.each(promote_items),
            _TENSORS,
            optional=True,
            when=_LOOPS,
        ),
        BuiltinPass(
            "reorder-sums",
            "Lets an innermost loop add up its terms in any order, and so in vectors.",
            runners.run_reorder_sums,
            _TENSORS,
            optional=True,
            when=_LOOPS,
        ),
        BuiltinPass(
            "put-channels-last",
            "Stores the input of a narrow product with the axis that it sums over last.",
            runners.then_sweep(runners.each_for_target(put_channels_last)),
            _TENSORS,
            optional=True,
            when=_FIRMWARE,
        ),
        BuiltinPass(
            "fold-constants",
            "Computes what kernels make of constants alone, and lays weights out for products.",
            runners.then_sweep(runners.each_for_target(fold_constants)),
            _TENSORS,
            optional=True,
            when=_EXPORTED,
        ),
        BuiltinPass(
            "fuse-epilogues",
            "Finishes each result of a reduction before it is stored.",
            runners.then_sweep(runners.each(fuse_epilogues)),
            _TENSORS,
            optional=True,
            when=_FIRMWARE,
        ),
        BuiltinPass(
            "stream-rows",
            "Runs layers together, a row at a time, where that lowers the peak of memory.",
            runners.then_sweep(runners.each(stream_rows)),
            _TENSORS,
            optional=True,
            when=_FIRMWARE,
        ),
        BuiltinPass(
            "tile",
            "Runs neighbouring large kernels together, a tile of rows at a time.",
            runners.run_tile,
            _TENSORS,
            optional=True,
            when=_PURE_KERNELS,
        ),
    ),
    "bufferized": (
        ExtensionPoint("bufferized"),
        BuiltinPass(
            "normalize-optimized",
            "Brings what users' passes have left into the forms that the bufferizer reads.",
            _normalize_optimized,
            _TENSORS,
            when=_EXTENDED,
        ),
        BuiltinPass(
            "bufferize",
            "Turns tensors into memrefs, updating in place wherever the old value is dead.",
            runners.run_bufferize,
            _TENSORS,
        ),
        BuiltinPass(
            "canonicalize-memrefs",
            "Folds the views, casts and sizes that bufferization has left.",
            lambda unit: run_upstream(unit.module, "canonicalize,cse"),
            _BUFFERS,
        ),
        BuiltinPass(
            "thread-loops",
            "Cuts a nest of loops into tasks, if no iteration writes what another touches.",
            runners.each_for_target(thread_loops),
            (Level.MEMREFS,),
            optional=True,
            when=RunsWhen("for code that has threads", lambda unit: unit.options.threaded),
        ),
        BuiltinPass(
            "choose-parallel-loops",
            "Leaves only outermost loops parallel, and none if the code has no threads.",
            lambda unit: choose_parallel_loops(unit.module.operation, unit.options.threaded),
            _BUFFERS,
        ),
        BuiltinPass(
            "apply-strides",
            "Gives arguments that are not contiguous, and every view of them, strided layouts.",
            runners.run_apply_strides,
            (Level.MEMREFS,),
            when=RunsWhen(
                "for a call that writes to a strided argument",
                lambda unit: markers.STRIDES in unit.module.operation.attributes,
            ),
        ),
        _NORMALIZE_MEMREFS,
        _PLAN_MEMORY,
    ),
    "loops": (
        ExtensionPoint("llvm"),
        replace(
            _NORMALIZE_MEMREFS,
            when=RunsWhen("after users' passes on memrefs", lambda x: bool(_passes(x, "llvm"))),
        ),
        BuiltinPass(
            "scalarize",
            "Writes each kernel as `scf` loops of scalar operations.",
            lambda unit: scalarize(unit.module, unit.options.target),
            _BUFFERS,
            when=RunsWhen("for C and Verilog, and for users' passes on loops", _needs_loops),
        ),
        ExtensionPoint("source"),
        replace(
            _NORMALIZE_MEMREFS,
            when=RunsWhen("after users' passes on loops", lambda x: bool(_passes(x, "source"))),
        ),
        replace(_PLAN_MEMORY, when=RunsWhen("after users' passes on memrefs", _plans_late)),
    ),
    "llvm": (
        BuiltinPass(
            "keep-late-branches",
            "Keeps a choice as a branch where its condition comes long after its operands.",
            runners.each(keep_late_branches),
            (*_TENSORS, *_BUFFERS),
            optional=True,
        ),
        BuiltinPass(
            "branch-around-clamps",
            "Turns the check and the clamp of an index in a loop into a branch, seldom taken.",
            runners.each(branch_around_clamps),
            (*_TENSORS, *_BUFFERS),
            optional=True,
            when=_ROOM_FOR_CODE,
        ),
        BuiltinPass(
            "lower-signature",
            "Moves @main into a function that takes pointers and returns a status.",
            lambda unit: lower_signature(unit.module),
            (Level.PLANNED,),
        ),
        BuiltinPass(
            "lower-allocations",
            "Turns stack arrays, constants and views of the workspace into pointers.",
            runners.run_lower_allocations,
            _POINTERS,
        ),
        BuiltinPass(
            "vectorize",
            "Emits kernels as vector loops, accesses through pointers, and polls in long loops.",
            runners.run_vectorize,
            _POINTERS,
        ),
        BuiltinPass(
            "lower-leftovers",
            "Has upstream lower the linalg, affine and complex operations that remain.",
            lambda unit: lower_leftovers(unit.module),
            (*_BUFFERS, *_POINTERS),
        ),
        BuiltinPass(
            "build-descriptors",
            "Builds a memref descriptor for each pointer that is still used as a memref.",
            runners.run_build_descriptors,
            _POINTERS,
        ),
        BuiltinPass(
            "outline-tasks",
            "Moves the body of each parallel loop into a function that threads call.",
            runners.run_outline_tasks,
            _POINTERS,
        ),
        BuiltinPass(
            "define-entry-points",
            "Adds the two functions that callers see.",
            lambda unit: define_entry_points(unit.module),
            _POINTERS,
        ),
        BuiltinPass(
            "form-fma",
            "Lets sums of products, and divisions by a constant, use fused multiply-adds.",
            lambda unit: use_fused_multiply_adds(unit.module, unit.options.target),
            _ANY,
            optional=True,
        ),
        BuiltinPass(
            "lower-control-flow",
            "Turns `scf` into branches between blocks, and early exits into returns.",
            lambda unit: lower_control_flow(unit.module),
            (Level.NATIVE,),
        ),
        BuiltinPass(
            "lower-vectors",
            "Lowers the `vector` operations that users' passes have brought in.",
            lambda unit: lower_vectors(unit.module, unit.options.target),
            _ANY,
            when=_EXTENDED,
        ),
        BuiltinPass(
            "expand-math",
            "Replaces `math.sin` and its kin with polynomials, so that no libm is needed.",
            lambda unit: expand_math(unit.module, unit.options.target),
            (*_BUFFERS, *_POINTERS, Level.NATIVE, Level.OTHER),
        ),
        BuiltinPass(
            "convert-to-llvm",
            "Has upstream convert everything to the LLVM dialect.",
            lambda unit: to_llvm_dialect(unit.module, unit.options.target),
            (Level.NATIVE, Level.OTHER),
        ),
        ExtensionPoint("asm"),
    ),
}

# Optimisations that can be switched off, but work on `Kernel`s in the midst of other passes.
PARTS = {
    "pack": "Within fuse, raise-loops and tile: copies an operand into the order of its reads.",
}
