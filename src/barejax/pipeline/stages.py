"""The pipeline: the passes that lead from each named stage to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from barejax.core.abi import Facts
from barejax.core.options import Options
from barejax.mlir import ir
from barejax.pipeline.bufferize.bufferize import bufferize
from barejax.pipeline.bufferize.plan import plan_memory
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.tensor.fusion import fuse
from barejax.pipeline.tensor.prepare import prepare
from barejax.pipeline.tensor.raising import raise_loops
from barejax.pipeline.tensor.tiling import tile
from barejax.pipeline.to_llvm.lower import lower_to_native
from barejax.pipeline.to_llvm.translate import to_llvm_dialect
from barejax.pipeline.user_passes import normal_form
from barejax.pipeline.user_passes.passes import Edit, Pass
from barejax.pipeline.user_passes.running import apply_pass
from barejax.pipeline.user_passes.vectors import lower_vectors
from barejax.pipeline.vector_math import expand_math


@dataclass
class Compilation:
    """A module on its way through the stages, and what the passes have found out about it."""

    module: ir.Module
    options: Options
    facts: dict[str, object] = field(default_factory=dict)

    def finished_facts(self) -> Facts:
        return Facts(**self.facts)  # type: ignore[arg-type]


def _fuse(unit: Compilation) -> None:
    fuse(traversal.main_function(unit.module), unit.options.target)
    run_upstream(unit.module, "trivial-dce")


def _raise_loops(unit: Compilation) -> None:
    raise_loops(traversal.main_function(unit.module), unit.options.target)


def _tile(unit: Compilation) -> None:
    tile(traversal.main_function(unit.module), unit.options)
    run_upstream(unit.module, "trivial-dce")


def _bufferize(unit: Compilation) -> None:
    bufferize(unit.module)
    for loop in traversal.nested(unit.module.operation):
        if loop.name == "scf.for" and markers.PARALLEL in loop.attributes:
            # A task runs on one thread, whatever loops it has itself.
            for inner in traversal.nested(loop)[1 if unit.options.threaded else 0 :]:
                if markers.PARALLEL in inner.attributes:
                    del inner.attributes[markers.PARALLEL]
    run_upstream(unit.module, "canonicalize,cse")


def _plan_memory(unit: Compilation) -> None:
    unit.facts.update(vars(plan_memory(unit.module, unit.options.target)))


def _vectorize(unit: Compilation) -> None:
    unit.facts.update(vars(lower_to_native(unit.module, unit.options)))


# For each stage after "mlir", its passes by name.
PASSES: dict[str, dict[str, Callable[[Compilation], None]]] = {
    "optimized": {
        "prepare": lambda unit: prepare(unit.module, unit.options.target),
        "fuse": _fuse,
        "raise loops": _raise_loops,
        "tile": _tile,
    },
    "bufferized": {"bufferize": _bufferize, "plan memory": _plan_memory},
    "llvm": {
        "vectorize": _vectorize,
        "expand math": lambda unit: expand_math(unit.module, unit.options.target),
        "convert to LLVM": lambda unit: to_llvm_dialect(unit.module, unit.options.target),
    },
}


class Step(NamedTuple):
    stage: str  # The stage that it leads to.
    name: str
    run: Callable[[Compilation], None]
    is_users: bool = False


def standard_steps() -> list[Step]:
    return [Step(stage, *item) for stage, passes in PASSES.items() for item in passes.items()]


def extended_steps(passes: Sequence[Pass]) -> Iterator[Step]:
    """The steps for a program that may hold any operation, with the user's passes among them."""

    def users(before: str, stage: str) -> list[Step]:
        own = (x for x in passes if x.before == before)
        return [Step(stage, str(x.name), partial(_apply, x), is_users=True) for x in own]

    def normalize(stage: str, run: Callable[[ir.Module], None]) -> Step:
        return Step(stage, "normalize", lambda unit: run(unit.module))

    # Planned arrays overlap, which upstream's passes do not expect. So those come first.
    plan_late = any(x.before == "llvm" and not isinstance(x.run, Edit) for x in passes)
    postponed = []
    for step in standard_steps():
        stage = step.stage
        match step.name:
            case "prepare":
                yield from users(stage, stage)
                yield normalize(stage, normal_form.normalize_tensors)
            case "fuse" | "raise loops" | "tile":
                step = step._replace(run=partial(_unless_mixed, step.run))
            case "bufferize":
                yield from users(stage, stage)
                yield Step(stage, "normalize", _normalize_optimized)
            case "plan memory":
                yield normalize(stage, normal_form.normalize_memrefs)
                if plan_late:
                    postponed.append(step._replace(stage="llvm"))
                    continue
            case "vectorize" if own := users(stage, stage):
                yield from own
                yield normalize(stage, normal_form.normalize_memrefs)
                yield from postponed
            case "expand math":
                yield Step(stage, "lower vectors", _lower_vectors)
        yield step
    yield from users("asm", "llvm")


def _apply(own: Pass, unit: Compilation) -> None:
    unit.module = apply_pass(own, unit.module)


def _normalize_optimized(unit: Compilation) -> None:
    normal_form.normalize_optimized(unit.module, unit.options.target)


def _lower_vectors(unit: Compilation) -> None:
    lower_vectors(unit.module, unit.options.target)


def _unless_mixed(run: Callable[[Compilation], None], unit: Compilation) -> None:
    if not normal_form.mixes_tensors_and_memrefs(unit.module):
        run(unit)
