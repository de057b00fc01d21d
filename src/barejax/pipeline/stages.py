"""The pipeline: the passes that lead from each named stage to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field

from barejax.core.abi import Facts
from barejax.core.options import Options
from barejax.mlir import ir
from barejax.pipeline import markers, traversal
from barejax.pipeline.memory.bufferize import bufferize
from barejax.pipeline.memory.plan import plan_memory
from barejax.pipeline.native.lower import lower_to_native
from barejax.pipeline.optimize.fusion import fuse
from barejax.pipeline.optimize.prepare import prepare
from barejax.pipeline.optimize.tiling import tile
from barejax.pipeline.upstream import run_upstream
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


def _tile(unit: Compilation) -> None:
    tile(traversal.main_function(unit.module), unit.options)
    run_upstream(unit.module, "trivial-dce")


def _bufferize(unit: Compilation) -> None:
    bufferize(unit.module)
    if not unit.options.threaded:
        for operation in traversal.nested(unit.module.operation):
            if markers.PARALLEL in operation.attributes:
                del operation.attributes[markers.PARALLEL]
    run_upstream(unit.module, "canonicalize,cse")


def _plan_memory(unit: Compilation) -> None:
    unit.facts.update(vars(plan_memory(unit.module, unit.options.target)))


def _vectorize(unit: Compilation) -> None:
    unit.facts.update(vars(lower_to_native(unit.module, unit.options)))


# For each stage after "mlir", its passes by name.
PASSES: dict[str, dict[str, Callable[[Compilation], None]]] = {
    "optimized": {"prepare": lambda unit: prepare(unit.module), "fuse": _fuse, "tile": _tile},
    "bufferized": {"bufferize": _bufferize, "plan memory": _plan_memory},
    "llvm": {
        "vectorize": _vectorize,
        "expand math": lambda unit: expand_math(unit.module, unit.options.target),
    },
}
