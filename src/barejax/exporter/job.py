"""One export: what was asked for, and the products that the kinds of output are made from."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from barejax.backend.codegen import LlvmModule
from barejax.backend.host import host_target
from barejax.core.abi import Metadata
from barejax.core.errors import CompileError
from barejax.core.sites import Callback, Failure
from barejax.core.target import Target
from barejax.driver.lowered import Lowered
from barejax.exporter import fitting, header, machine_code, services, wrapper
from barejax.exporter.interface import Interface
from barejax.exporter.machine_code import MachineCode

# Takes the name of a step, such as "linking", and is entered for as long as that runs.
Progress = Callable[[str], contextlib.AbstractContextManager[object]]


@dataclass
class Job:
    """The state of one export. Each product is made when a kind first asks for it."""

    lowered: Lowered
    interface: Interface
    target: Target
    is_native: bool  # The target is "host", perhaps with another CPU.
    link: tuple[Path, ...]
    progress: Progress
    code: MachineCode | None = None  # Set once a kind has asked for it.

    @property
    def name(self) -> str:
        return self.interface.name

    @property
    def is_tuned(self) -> bool:
        return self.is_native and self.target == host_target()

    @property
    def is_compiled(self) -> bool:
        return "_program" in vars(self)

    @property
    def prints(self) -> bool:
        return services.prints(self.lowered.host_calls)

    @property
    def public_functions(self) -> list[str]:
        return wrapper.public_functions(self.name, self.lowered.host_calls)

    def renamed(self, name: str) -> "Job":
        """The same program under another C name."""
        other = replace(self, interface=replace(self.interface, name=name))
        other._program = self._program
        return other

    def refuse_callbacks(self) -> None:
        for call in self.lowered.host_calls:
            if isinstance(call.site, Callback):
                raise CompileError(
                    "exported code runs without Python, so it cannot make this callback",
                    call.site.location or self.lowered.captured.location,
                    "Write it with JAX or NumPy operations, or use `print`. To call C, give a "
                    "primitive of your own a rule with `barejax.register_lowering`.",
                )

    def without_folders(self, text: str) -> str:
        """Where the sources lay is no business of the output's, and must not change its bytes."""
        sites = (call.site for call in self.lowered.host_calls)
        files = {
            site.location.file for site in sites if isinstance(site, Failure) and site.location
        }
        for file in sorted(files, key=len, reverse=True):
            text = text.replace(f"({file}:", f"({os.path.basename(file)}:")
        return text

    @cached_property
    def _program(self) -> tuple[tuple[str, ...], Metadata]:
        self.refuse_callbacks()
        with self.progress("compiling"):
            texts, facts = self.lowered.llvm_ir()
        fitting.check_memory(self.interface, facts, self.target, self.lowered.captured.location)
        return texts, replace(facts, failures=tuple(map(self.without_folders, facts.failures)))

    @property
    def facts(self) -> Metadata:
        return self._program[1]

    def optimized(self, extra: dict[str, str] | None = None) -> LlvmModule:
        """The whole module. `extra` has further public functions, and the IR that defines each."""
        extra, (texts, facts) = extra or {}, self._program
        with self.progress("optimising"):
            ours = wrapper.wrapper_texts(
                self.interface, facts, self.lowered.host_calls, self.target
            )
            public = [*self.public_functions, *extra]
            return machine_code.link(self.target, [*texts, *ours, *extra.values()], public)

    def object_file(self, extra: dict[str, str] | None = None) -> bytes:
        module = self.optimized(extra)
        with self.progress("generating code"):
            self.code = machine_code.generate(module, self.target)
        return self.code.object_file

    def header(self) -> str:
        stack_bytes = self.code.stack_bytes if self.code else None
        return header.header(
            self.interface,
            self.facts,
            self.target,
            self.is_tuned,
            stack_bytes,
            self.prints,
            self.lowered.captured.stacks,
        )
