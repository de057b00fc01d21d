"""`Pass` and `Edit`: the public descriptions of a user's pass."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

from barejax.core.errors import ArgumentError, CompileError
from barejax.mlir import ir

# For each value of `before`, the stage that the pass sees.
SEES = {
    "optimized": "mlir",
    "bufferized": "optimized",
    "llvm": "bufferized",
    "source": "loops",
    "asm": "llvm",
}


@dataclass(frozen=True)
class Edit:
    """Text that takes the place of a stage of the one program whose digest is `origin`."""

    stage: str
    text: str
    origin: str

    def __call__(self, module: ir.Module) -> str:
        return self.text


@dataclass(frozen=True)
class Pass:
    """A step of your own in the pipeline, for `passes=`.

    Args:
        run: One of
            - an upstream pipeline, such as "linalg-fuse-elementwise-ops,cse";
            - a transform-dialect schedule that defines `@__transform_main`;
            - a function that edits an `ir.Module`, or returns another module or its text;
            - a dict from operation names to patterns. `pattern(op)` returns the values that
              replace the results of `op`, or None to leave it.
        before: "optimized" and "bufferized" see tensors, "llvm" memrefs, "source" scalar loops,
            and "asm" the LLVM dialect.
        name: For errors and the explorer.
        version: A promise that a function of this name and version always does the same. Then a
            cached program does not run it again.
        dialects: The dialects defined in Python that it uses.
        link: Where the JIT finds the C functions that it calls: shared libraries, C sources,
            objects, and dicts from names to addresses or ctypes functions.
    """

    run: str | Callable[[ir.Module], Any] | Mapping[Any, Callable[..., Any]]
    before: str = "optimized"
    name: str | None = None
    version: str | int | None = None
    dialects: Sequence[Any] = ()
    link: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if self.before not in tuple(SEES):
            raise ArgumentError(
                f"a pass cannot run before {self.before!r}",
                remedy=f"Choose from {tuple(SEES)}. One before 'optimized' sees the 'mlir' stage.",
            )
        settle = partial(object.__setattr__, self)
        if isinstance(self.run, Mapping):
            settle("run", _patterns(self.run))
        elif not (callable(self.run) or (isinstance(self.run, str) and self.run.strip())):
            raise ArgumentError(
                "a pass is a pipeline string, a transform schedule, a function or a dict of "
                f"patterns, not {self.run!r}"
            )
        if not isinstance(self.version, str | int | None):
            raise ArgumentError(f"a pass's version is a string or an int, not {self.version!r}")
        settle("name", str(self.name or _default_name(self.run)))
        settle("dialects", checked_dialects(self.dialects))
        settle("link", checked_links(self.link))

    @classmethod
    def command(
        cls, arguments: Sequence[str | os.PathLike[str]], before: str = "optimized", **options: Any
    ) -> "Pass":
        """A program that reads and prints MLIR, as in `Pass.command(["mlir-opt", "--cse"])`."""
        is_list = isinstance(arguments, list | tuple) and arguments
        if not is_list or not all(isinstance(x, str | os.PathLike) for x in arguments):
            raise ArgumentError(f"a command is a list of arguments, not {arguments!r}")
        words = [os.fspath(x) for x in arguments]
        return cls(partial(filter_through, words), before, **{"name": shlex.join(words)} | options)

    def __hash__(self) -> int:
        return hash((self.before, self.name))

    @property
    def key(self) -> str | None:
        """Stands for what the pass does. None where only running it can tell."""
        if isinstance(self.run, str | Edit):
            return repr((self.before, self.run))
        if self.version is None:
            return None
        # The code is no proof that nothing changed, but catches a version that was not raised.
        functions = self.run.values() if isinstance(self.run, Mapping) else [self.run]
        code = [_instructions(x.__code__) for x in functions if hasattr(x, "__code__")]
        return repr((self.before, self.name, self.version, code))


def as_pass(given: Any) -> Pass:
    return given if isinstance(given, Pass) else Pass(given)


def is_schedule(text: str) -> bool:
    return "transform.named_sequence" in text


def as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple) else (given,)


def checked_dialects(given: Any) -> tuple[Any, ...]:
    for dialect in as_tuple(given):
        if not (hasattr(dialect, "DIALECT_NAMESPACE") and hasattr(dialect, "load")):
            raise ArgumentError(
                f"dialects takes subclasses of barejax.mlir.dialects.ext.Dialect, not {dialect!r}"
            )
    return as_tuple(given)


def checked_links(given: Any) -> tuple[Any, ...]:
    for item in as_tuple(given):
        if not isinstance(item, str | os.PathLike | Mapping):
            raise ArgumentError(f"link takes paths and dicts of C functions, not {item!r}")
    return tuple(dict(x) if isinstance(x, Mapping) else os.path.abspath(x) for x in as_tuple(given))


def _instructions(code: CodeType) -> tuple[Any, ...]:
    constants = [
        _instructions(x) if isinstance(x, CodeType) else x
        for x in code.co_consts
        if not isinstance(x, frozenset)  # Its order differs between processes.
    ]
    return code.co_code, code.co_names, constants


def _patterns(given: Mapping[Any, Any]) -> dict[str, Any]:
    patterns = {getattr(root, "OPERATION_NAME", root): fn for root, fn in given.items()}
    for root, fn in patterns.items():
        if not isinstance(root, str) or not callable(fn):
            raise ArgumentError(f"patterns go from operation names to functions: {root!r}: {fn!r}")
    return patterns


def _default_name(run: Any) -> str:
    if isinstance(run, str):
        return "transform schedule" if is_schedule(run) else " ".join(run.split())
    if isinstance(run, Mapping):
        return ", ".join(dict.fromkeys(map(_default_name, run.values())))
    if isinstance(run, partial):
        return _default_name(run.func)
    return getattr(run, "__name__", type(run).__name__)


def filter_through(words: Sequence[str], module: ir.Module) -> str:
    text = module.operation.get_asm(enable_debug_info=True)
    child = subprocess.run(words, input=text.encode(), capture_output=True)
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip()
        raise CompileError(f"it ended with status {child.returncode}\n{said}".strip())
    return child.stdout.decode()
