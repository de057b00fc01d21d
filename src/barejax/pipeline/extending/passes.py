"""A user's pass, and how it is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from barejax.core.errors import ArgumentError, CompileError, Error
from barejax.lowering.registry import load_dialects
from barejax.mlir import ir, passmanager

_STAGES = ("optimized", "bufferized", "llvm")


@dataclass(frozen=True)
class Pass:
    """A step of your own in the pipeline."""

    run: str | Callable[[ir.Module], Any]
    before: str = "optimized"
    name: str | None = None
    version: str | int | None = None
    dialects: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if self.before not in _STAGES:
            raise ArgumentError(f"a pass can run before {_STAGES}, not {self.before!r}")
        if self.name is None:
            object.__setattr__(self, "name", getattr(self.run, "__name__", str(self.run)))

    @property
    def key(self) -> str | None:
        if isinstance(self.run, str):
            return repr((self.before, self.run))
        return None if self.version is None else repr((self.before, self.name, self.version))


def as_pass(given: Any) -> Pass:
    return given if isinstance(given, Pass) else Pass(given)


def apply_pass(own: Pass, module: ir.Module) -> ir.Module:
    try:
        load_dialects(own.dialects)
        if isinstance(own.run, str):
            passmanager.PassManager.parse(f"builtin.module({own.run})").run(module.operation)
        else:
            own.run(module)
        module.operation.verify()
    except Error:
        raise
    except Exception as error:
        raise CompileError(f"the pass `{own.name}` failed: {error}") from error
    return module
