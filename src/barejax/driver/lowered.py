"""A function on its way through the stages."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from barejax.backend.codegen import LlvmModule
from barejax.backend.helpers import missing_helpers
from barejax.core.abi import Facts
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, debugging
from barejax.core.options import STAGES, Options
from barejax.emit import ops
from barejax.lowering import lower
from barejax.lowering.registry import collecting_additions, load_dialects, loaded_dialects
from barejax.lowering.walker import mlir_location
from barejax.mlir import ir
from barejax.pipeline.extending.passes import apply_pass, as_pass
from barejax.pipeline.stages import PASSES, Compilation
from barejax.pipeline.translate import to_llvm_text


@dataclass(frozen=True)
class Compiled:
    object_code: bytes
    facts: Facts


class Lowered:
    """A function lowered for one signature. Every later stage is derived from the "mlir" one."""

    def __init__(self, captured: Captured, options: Options) -> None:
        self.captured = captured
        self.options = options
        with ops.new_context(), collecting_additions() as additions:
            program = lower(captured, options.embed_limit)
            program.module.operation.verify()
            self._dialects = loaded_dialects() if additions.any_rule else []
            stream = io.BytesIO()
            program.module.operation.write_bytecode(stream)
        self._bytecode = stream.getvalue()
        self._passes = (*map(as_pass, options.passes), *additions.passes)
        self._is_extended = additions.any_rule or bool(self._passes)
        self.host_calls = program.host_calls
        self.constants = program.constants

    def fingerprint(self) -> bytes | None:
        """Covers all that shapes the code but the compiler itself. None means do not cache."""
        keys = [x.key for x in self._passes]
        if None in keys:
            return None
        options = replace(self.options, passes=tuple(keys))
        return hashlib.sha256(self._bytecode + repr(options).encode()).digest()

    def as_text(self, stage: str = "mlir") -> str:
        """The function at a stage: "python", "jaxpr", "mlir", "optimized", "bufferized", "llvm"
        (after LLVM's optimiser) or "asm"."""
        if stage not in STAGES:
            raise ArgumentError(f"there is no stage {stage!r}", remedy=f"Choose from {STAGES}.")
        if stage == "python":
            return self.captured.python_source()
        if stage == "jaxpr":
            return str(self.captured.jaxpr)
        if stage in ("llvm", "asm"):
            module, _ = self._optimized()
            return module.text() if stage == "llvm" else module.assembly()
        with self._through(stage) as unit:
            return str(unit.module)

    def llvm_ir(self) -> tuple[tuple[str, ...], Facts]:
        """Texts to link and optimise. They define the functions of `core.abi`."""
        target = self.options.target
        with self._through("llvm") as unit:
            text = to_llvm_text(unit.module, target)
        helpers = missing_helpers(text, target)
        return ((text, helpers) if helpers else (text,)), unit.finished_facts()

    def compile(self) -> Compiled:
        module, facts = self._optimized()
        return Compiled(module.object_code(), facts)

    def _optimized(self) -> tuple[LlvmModule, Facts]:
        texts, facts = self.llvm_ir()
        return LlvmModule(self.options.target, *texts).optimize(facts.loops), facts

    @contextmanager
    def _through(self, last: str) -> Iterator[Compilation]:
        with (
            ops.new_context(all_dialects=self._is_extended),
            mlir_location(self.captured.location),
        ):
            load_dialects(self._dialects)
            unit = Compilation(ir.Module.parse(self._bytecode), self.options)
            for stage in STAGES[STAGES.index("optimized") : STAGES.index(last) + 1]:
                for own in self._passes:
                    if own.before == stage:
                        unit.module = apply_pass(own, unit.module)
                for run in PASSES[stage].values():
                    run(unit)
                    if debugging():
                        unit.module.operation.verify()
            yield unit
