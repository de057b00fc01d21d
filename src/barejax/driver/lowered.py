"""`Lowered`: runs the stages for one function and signature, and shows or compiles the result."""

import copy
import hashlib
import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from barejax.backend import isolated
from barejax.backend.codegen import LlvmModule
from barejax.backend.helpers import missing_helpers
from barejax.backend.narrow_bits import as_integers
from barejax.backend.partition import partition
from barejax.backend.scalar.program import Program
from barejax.backend.scalar.reader import read_program
from barejax.core import limits
from barejax.core.abi import Metadata
from barejax.core.captured import Captured
from barejax.core.errors import ArgumentError, CompileError, Error, verifying
from barejax.core.interrupts import interruptible, raise_if_interrupted
from barejax.core.options import STAGES, Options, Strides
from barejax.core.semantics import Semantics
from barejax.core.threads import in_parallel
from barejax.driver import linking, shapes
from barejax.emit import ops
from barejax.lowering import lower
from barejax.lowering.registry import (
    collecting_additions,
    load_dialects,
    loaded_dialects,
)
from barejax.lowering.walker import mlir_location
from barejax.mlir import ir
from barejax.pipeline import libraries
from barejax.pipeline.bufferize.strides import request_strides
from barejax.pipeline.compilation import Compilation
from barejax.pipeline.selection import disabled_passes, scheduled_passes
from barejax.pipeline.stages import PASSES
from barejax.pipeline.to_llvm.translate import add_debug_lines, translate
from barejax.pipeline.user_passes.passes import SEES, Edit, Pass, as_pass
from barejax.pipeline.user_passes.running import merge_declarations

_EDITABLE = ("mlir", "optimized", "bufferized", "llvm")


@dataclass(frozen=True)
class Compiled:
    """Object files, and what their caller needs to know about them."""

    objects: tuple[bytes, ...]
    metadata: Metadata


@dataclass(frozen=True)
class Timing:
    """How long one pass took."""

    stage: str
    name: str
    seconds: float
    is_users: bool = False


@dataclass(frozen=True)
class StageDump:
    """One compilation, with every stage from "mlir" on kept as text with its locations."""

    texts: dict[str, str]
    timings: list[Timing]
    metadata: Metadata


@contextmanager
def _timed(timings: list[Timing], stage: str, name: str, is_users: bool = False) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings.append(Timing(stage, name, time.perf_counter() - start, is_users))


class Lowered:
    """A function lowered for one signature. Every later stage is derived from the "mlir" one."""

    def __init__(self, captured: Captured, options: Options) -> None:
        self.captured = captured
        self.options = options
        self._disabled = disabled_passes()
        limits.check_ranks(captured.jaxpr.jaxpr, captured.location)
        self._lowering: list[Timing] = []
        stated = list(map(as_pass, (*captured.passes, *options.passes)))
        with (
            ops.new_context(),
            collecting_additions() as additions,
            _timed(self._lowering, "mlir", "lower"),
        ):
            # Users' passes are written for a program that is all in @main.
            keeps_calls = all(isinstance(x.run, Edit) for x in stated)
            program = lower(captured, options, keeps_calls)
            self._rules = [f"the rule for `{name}`" for name in additions.rules]
            self._dialects = loaded_dialects() if additions.is_used else []
            with self._blaming(self._rules):
                if self._rules:
                    merge_declarations(program.module)
                program.module.operation.verify()
            stream = io.BytesIO()
            program.module.operation.write_bytecode(stream)
        self._bytecode = stream.getvalue()
        given = (*stated, *additions.passes)
        # An edit is of the stage as it is shown, which is before the passes that run on it.
        self._passes = sorted(given, key=lambda own: not isinstance(own.run, Edit))
        self._users_passes = [x for x in self._passes if x in (*stated, *additions.users_passes)]
        self._is_extended = bool(self._rules or self._users_passes)
        self._link = [*(item for own in given for item in own.link), *additions.link]
        self.host_calls = program.host_calls
        self.constants = program.constants
        self._check_edits()

    @property
    def semantics(self) -> Semantics:
        """The meaning that the function has: its `name`, and the `reason` and `location` for it."""
        return self.captured.semantics

    @property
    def takes_strides(self) -> bool:
        """Users' passes and edits are written for contiguous arguments."""
        return not self._passes

    def with_strides(self, strides: tuple[Strides | None, ...]) -> "Lowered":
        """The same "mlir" stage, on its way to code for inputs with these strides."""
        other = copy.copy(self)
        other.options = replace(self.options, strides=strides)
        vars(other).pop("_llvm_ir", None)
        return other

    @interruptible
    def as_text(self, stage: str = "mlir", locations: bool | None = None) -> str:
        """The function at a stage: "python", "jaxpr", "mlir", "optimized", "bufferized", "loops",
        "llvm" (after LLVM's optimiser) or "asm".

        `locations` shows the source line of each operation. By default "llvm" and "asm" do.
        """
        if stage not in STAGES:
            raise ArgumentError(f"there is no stage {stage!r}", remedy=f"Choose from {STAGES}.")
        if stage == "python":
            return self.captured.python_source()
        if stage == "jaxpr":
            return str(self.captured.jaxpr)
        if stage in ("llvm", "asm"):
            texts, metadata = self._translated(locations is not False, edited=stage == "asm")
            module = self._optimized(texts, metadata)
            return module.text() if stage == "llvm" else self._assembly(module)
        with self._unit(ends_at_loops=stage == "loops") as unit:
            self._advance(unit, STAGES[: STAGES.index(stage) + 1])
            return unit.module.operation.get_asm(enable_debug_info=bool(locations))

    @interruptible
    def remarks(self) -> list[str]:
        """What the compiler could not make as fast as it looks, each with its file and line."""
        with self._unit() as unit:
            self._advance(unit, STAGES[: STAGES.index("bufferized") + 1])
            return list(unit.metadata.remarks)

    def edit(self, stage: str, text: str) -> Pass:
        """A pass that puts `text`, an edited `as_text(stage)`, in that stage's place.

        Add it to the `passes` of the same function. It refuses any other program.
        """
        if stage not in _EDITABLE:
            raise ArgumentError(f"{stage!r} cannot be edited", remedy=f"Choose from {_EDITABLE}.")
        if not isinstance(text, str):
            raise ArgumentError(f"an edit is a string, not {type(text).__name__}")
        before = next(key for key, seen in SEES.items() if seen == stage)
        return Pass(Edit(stage, text, self._origin(stage)), before, f"edited {stage}")

    def mlir_after_passes(self) -> str:
        """The "mlir" stage once the user's passes on it have run."""
        with self._unit() as unit:
            for step in scheduled_passes("optimized", unit):
                if not step.is_users:
                    break
                step.run(unit)
            return str(unit.module)

    def dump_stages(self) -> StageDump:
        texts, timings = {}, list(self._lowering)
        with self._unit() as unit:
            for stage in ("mlir", "optimized", "bufferized"):
                self._advance(unit, (stage,), timings)
                texts[stage] = unit.module.operation.get_asm(enable_debug_info=True)
            self._advance(unit, ("loops", "llvm"), timings)
            with _timed(timings, "llvm", "translate"):
                parts, metadata = self._translate(unit, debug_lines=True)
        with _timed(timings, "llvm", "LLVM's optimiser"):
            module = self._optimized(parts, metadata)
        texts["llvm"] = module.text()
        if edited := self._edited_llvm():
            module = self._optimized(edited, metadata)
        with _timed(timings, "asm", "code generation"):
            texts["asm"] = self._assembly(module)
        return StageDump(texts, timings, metadata)

    def fingerprint(self) -> bytes:
        """Covers all that shapes the code but the compiler itself."""
        keys = tuple(own.key for own in self._passes)
        # What a function does cannot be known, but what it has done can.
        content = repr(self.llvm_ir()).encode() if None in keys else self._bytecode
        settings = replace(self.options, passes=keys), self.options.strides, sorted(self._disabled)
        return hashlib.sha256(content + repr(settings).encode()).digest()

    def llvm_ir(self) -> tuple[tuple[str, ...], Metadata]:
        """Texts to link and optimise. They define the functions of `core.abi`."""
        return self._llvm_ir

    def scalar_program(self) -> tuple[Program, Metadata]:
        """The "loops" stage, as the back ends that write source read it."""
        if own := next((x for x in self._passes if x.before == "asm"), None):
            raise CompileError(
                f"the pass `{own.name}` is for the LLVM dialect, which C and Verilog never reach",
                self.captured.location,
                "Run it with `before='source'`, on loops.",
            )
        with self._unit(ends_at_loops=True) as unit:
            self._advance(unit, STAGES[: STAGES.index("loops") + 1])
            with self._blaming(self._suspects()):
                libraries.define_in(unit.module, self.options)
                program = read_program(unit.module, self.options.target, self.host_calls)
        grows, failures = program.store_count > 0, tuple(program.failures)
        return program, replace(unit.metadata, grows=grows, failures=failures)

    def compile(self) -> Compiled:
        texts, metadata = self.llvm_ir()
        if self._is_handwritten(texts):
            bitcode = self._optimized(texts, metadata).module.as_bitcode()
            return Compiled((self._generate_apart(bitcode),), metadata)

        def generate(part: str) -> bytes:
            return self._optimized((part, *texts[1:]), metadata).object_code()

        parts = texts[:1] if self._is_extended else partition(texts[0])
        return Compiled(tuple(in_parallel(generate, parts)), metadata)

    def link(self, metadata: Metadata, *tables: Mapping[str, int]) -> linking.Linked:
        """Finds in `tables`, or in this process, the C symbols that the compiled code needs."""
        return linking.resolve(metadata.externals, [*tables, *self._link], self.captured.location)

    @cached_property
    def _llvm_ir(self) -> tuple[tuple[str, ...], Metadata]:
        return self._translated(debug_lines=False, edited=True)

    def _translated(self, debug_lines: bool, edited: bool) -> tuple[tuple[str, ...], Metadata]:
        with self._unit() as unit:
            self._advance(unit, STAGES)
            texts, metadata = self._translate(unit, debug_lines)
        if self._is_extended or self._link or metadata.libraries:
            texts = (edited and self._edited_llvm()) or texts
            metadata = replace(metadata, externals=linking.undefined_symbols(texts))
        return texts, metadata

    def _translate(self, unit: Compilation, debug_lines: bool) -> tuple[tuple[str, ...], Metadata]:
        if debug_lines:
            add_debug_lines(unit.module)
        used, metadata = libraries.used_by(unit.module), unit.metadata
        with self._blaming(self._suspects()):
            text = as_integers(translate(unit.module))
        texts = [text, missing_helpers(text, self.options.target)]
        if self.options.is_exported:
            texts += [libraries.llvm_text(x, self.options, needs) for x, needs in used.items()]
        else:
            metadata = replace(metadata, libraries=tuple(used))
        if self._is_extended:  # Nothing is known of the code that users have added.
            metadata = replace(metadata, scalar_loops=True, brief=False)
        return tuple(filter(None, texts)), metadata

    def _optimized(self, texts: tuple[str, ...], metadata: Metadata) -> LlvmModule:
        with self._blaming(self._suspects()):
            module = LlvmModule(self.options.target, *texts).optimize(metadata.scalar_loops)
        raise_if_interrupted()
        return module

    def _assembly(self, module: LlvmModule) -> str:
        if self._is_extended and self._is_handwritten((module.text(),)):
            return self._generate_apart(module.module.as_bitcode(), assembly=True).decode()
        return module.assembly()

    def _is_handwritten(self, texts: tuple[str, ...]) -> bool:
        """Whether it may hold an instruction that the target lacks, which LLVM does not survive."""
        return self._is_extended and any(map(linking.names_instructions, texts))

    def _generate_apart(self, code: bytes, assembly: bool = False) -> bytes:
        try:
            return isolated.generate(self.options.target, code, assembly)[0]
        except isolated.GeneratorFailed as failure:
            said = str(failure).rpartition("RuntimeError: ")[2]
            suspects = ", ".join(self._suspects())
            raise CompileError(f"LLVM cannot compile the result of {suspects}: {said}") from None

    def _edited_llvm(self) -> tuple[str, ...]:
        edits = [x.run for x in self._passes if isinstance(x.run, Edit) and x.run.stage == "llvm"]
        for edit in edits:
            self._generate_apart(edit.text.encode())  # LLVM ends its process over some faults.
            linking.require_entry_points(edit.text)
        return tuple(edit.text for edit in edits)

    def _origin(self, stage: str) -> str:
        """A digest of all that the text of `stage` comes from, bar the positions in the source."""
        earlier = [
            own.key or own.name
            for own in self._passes
            if STAGES.index(SEES[own.before]) < STAGES.index(stage)
            or (stage == "llvm" and not isinstance(own.run, Edit))
        ]
        options = None if stage == "mlir" else replace(self.options, passes=tuple(earlier))
        disabled = [] if stage == "mlir" else sorted(self._disabled)
        return hashlib.sha256(repr((self.as_text("mlir"), options, *disabled)).encode()).hexdigest()

    def _check_edits(self) -> None:
        edits = [own.run for own in self._passes if isinstance(own.run, Edit)]
        for edit in edits:
            if sum(other.stage == edit.stage for other in edits) > 1:
                raise ArgumentError(f"passes holds more than one edit of {edit.stage!r}")
            if edit.origin != self._origin(edit.stage):
                raise CompileError(
                    f"the pass `edited {edit.stage}` was made from another program",
                    self.captured.location,
                    "An edit holds for one function, with the same argument types, options and "
                    "earlier passes. Only an edit of 'mlir' serves both the JIT and export.",
                )

    @contextmanager
    def _unit(self, ends_at_loops: bool = False) -> Iterator[Compilation]:
        with ops.new_context(all_dialects=self._is_extended), mlir_location(self.captured.location):
            load_dialects(self._dialects)
            module = ir.Module.parse(self._bytecode)
            if self.options.strides:
                sizes = shapes.equal_sizes(self.captured.jaxpr.in_avals)
                request_strides(module, self.options.strides, list(sizes))
            on_mlir = tuple(x for x in self._passes if getattr(x.run, "stage", None) != "llvm")
            extended = self._is_extended
            yield Compilation(
                module, self.options, self._disabled, on_mlir, extended, ends_at_loops
            )

    def _advance(
        self, unit: Compilation, stages: tuple[str, ...], timings: list[Timing] | None = None
    ) -> None:
        suspects, verify = self._suspects(), self._is_extended or verifying()
        steps = ((x, step) for x in PASSES if x in stages for step in scheduled_passes(x, unit))
        for stage, step in steps:
            with (
                _timed([] if timings is None else timings, stage, step.name, step.is_users),
                self._blaming(suspects, f" in the step `{step.name}`"),
            ):
                step.run(unit)
                if verify:  # MLIR's own passes crash on invalid IR.
                    unit.module.operation.verify()

    def _suspects(self) -> list[str]:
        return [*self._rules, *(f"the pass `{own.name}`" for own in self._users_passes)]

    @contextmanager
    def _blaming(self, suspects: list[str], where: str = "") -> Iterator[None]:
        """Our own steps are not written for everything that users' code can leave."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Error) or not suspects:
                raise
            raise CompileError(
                f"what {' and '.join(suspects)} left cannot be compiled{where}: "
                f"{type(error).__name__}: {error}",
                self.captured.location,
                "Leave upstream's operations on tensors and memrefs, and convert nothing to the "
                "LLVM dialect: barejax does that itself.",
            ) from error
