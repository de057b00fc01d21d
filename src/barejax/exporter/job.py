"""One export: what was asked for, and the products that the kinds of output are made from."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from barejax.backend.codegen import LlvmModule
from barejax.backend.host import host_target
from barejax.backend.scalar.program import Program
from barejax.backend.verilog.module import Hardware
from barejax.core.abi import Metadata
from barejax.core.errors import CompileError
from barejax.core.sites import Callback, Failure
from barejax.core.target import Target
from barejax.driver.lowered import Lowered
from barejax.exporter import common, fitting, header, machine_code, services, workspace, wrapper
from barejax.exporter.interface import Interface
from barejax.exporter.library import Library, Routine, first_failures
from barejax.exporter.machine_code import MachineCode, Unit

# Takes the name of a step, such as "linking", and is entered for as long as that runs.
Progress = Callable[[str], contextlib.AbstractContextManager[object]]
_Code = TypeVar("_Code")


@dataclass
class Job:
    """The state of one export. Each product is made when a kind first asks for it."""

    library: Library
    target: Target
    is_native: bool  # The target is "host", perhaps with another CPU.
    link: tuple[Path, ...]
    progress: Progress
    code: MachineCode | None = None  # Set once a kind has asked for it.
    hardware: Hardware | None = None  # Likewise.

    @property
    def name(self) -> str:
        return self.library.name

    @property
    def lowered(self) -> Lowered:
        """For a kind that holds one function."""
        (only,) = self.library.functions
        return only.lowered

    @property
    def interface(self) -> Interface:
        """For a kind that holds one function, and gives its results by position."""
        (only,) = self.library.functions
        return only.interface.with_numbered_results()

    @property
    def is_tuned(self) -> bool:
        return self.is_native and self.target == host_target()

    @property
    def is_compiled(self) -> bool:
        return not {"_programs", "scalar_programs"}.isdisjoint(vars(self))

    @property
    def prints(self) -> bool:
        return self.library.prints

    @property
    def public_functions(self) -> list[str]:
        return self.library.symbols

    def flat(self, name: str) -> "Job":
        """The same program under another C name, and with no struct."""
        other = replace(self, library=self.library.flat(name))
        other._programs = self._programs
        return other

    def without_folders(self, text: str) -> str:
        """Where the sources lay is no business of the output's, and must not change its bytes."""
        sites = (call.site for x in self.library.functions for call in x.lowered.host_calls)
        files = {
            site.location.file for site in sites if isinstance(site, Failure) and site.location
        }
        for file in sorted(files, key=len, reverse=True):
            text = text.replace(f"({file}:", f"({os.path.basename(file)}:")
        return text

    @cached_property
    def _programs(self) -> list[tuple[tuple[str, ...], Metadata]]:
        return [self._compiled(x, Lowered.llvm_ir) for x in self.library.functions]

    @cached_property
    def scalar_programs(self) -> list[tuple[Program, Metadata]]:
        """For a kind that is source code."""
        return [self._compiled(x, Lowered.scalar_program) for x in self.library.functions]

    def _compiled(
        self, function: Routine, compile_: Callable[[Lowered], tuple[_Code, Metadata]]
    ) -> tuple[_Code, Metadata]:
        lowered = function.lowered
        _refuse_callbacks(lowered)
        with self.progress("compiling"), lowered.semantics.precision():
            code, facts = compile_(lowered)
        fitting.check_memory(function.interface, facts, self.target, lowered.captured.location)
        return code, replace(facts, failures=tuple(map(self.without_folders, facts.failures)))

    @property
    def facts(self) -> list[Metadata]:
        """For each function."""
        return [x[1] for x in (self.scalar_programs if self.target.language else self._programs)]

    @property
    def grows(self) -> bool:
        return any(facts.grows for facts in self.facts)

    @property
    def workspace_bytes(self) -> int | None:
        """What serves every function, unless that depends on sizes or data."""
        pairs = zip(self.library.functions, self.facts)
        sizes = [workspace.fixed_bytes(x.interface, facts, self.target) for x, facts in pairs]
        return None if None in sizes else max(size or 0 for size in sizes)

    def optimized(self, extra: dict[str, str] | None = None) -> LlvmModule:
        """The whole module. `extra` has further public functions, and the IR that defines each."""
        extra, library, programs, units = extra or {}, self.library, self._programs, []
        with self.progress("optimising"):
            codes = first_failures(self.facts)
            for function, (texts, facts), code in zip(library.functions, programs, codes):
                ours = wrapper.texts(library, function, facts, code, self.target)
                units.append(Unit([*texts, *ours], library.symbols_of(function)))
            rest = [common.text(library, self.facts, self.target), *extra.values()]
            units.append(Unit(rest, [*library.common_symbols, *extra, services.PRINT_STATE]))
            return machine_code.link(self.target, units, [*library.symbols, *extra])

    def object_file(self, extra: dict[str, str] | None = None) -> bytes:
        module = self.optimized(extra)
        with self.progress("generating code"):
            self.code = machine_code.generate(module, self.target)
        return self.code.object_file

    def header(self) -> str:
        stack_bytes = self.code.stack_bytes if self.code else None
        return header.header(
            self.library, self.facts, self.target, self.is_tuned, self.workspace_bytes, stack_bytes
        )


def _refuse_callbacks(lowered: Lowered) -> None:
    for call in lowered.host_calls:
        if isinstance(call.site, Callback):
            raise CompileError(
                "exported code runs without Python, so it cannot make this callback",
                call.site.location or lowered.captured.location,
                "Write it with JAX or NumPy operations, or use `print`. To call C, give a "
                "primitive of your own a rule with `barejax.register_lowering`.",
            )
