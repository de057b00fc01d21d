"""Runs passes of the table on MLIR text, for `barejax opt` and the tests of single passes."""

import difflib
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from barejax.core.errors import ArgumentError, CompileError, Error, debugging
from barejax.core.options import Options
from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline import selection, stages
from barejax.pipeline.compilation import Compilation, Level, level_of
from barejax.pipeline.kernel.printer import format_kernels
from barejax.pipeline.rows import BuiltinPass

_SOURCES = {
    Level.TENSORS: "`barejax show --stage mlir` prints that",
    Level.MEMREFS: "the pass `bufferize` makes that",
    Level.PLANNED: "`barejax show --stage bufferized` prints that, and `plan-memory` makes it",
    Level.POINTERS: "the pass `lower-signature` makes that",
    Level.NATIVE: "the pass `define-entry-points` makes that",
}


class Optimized(NamedTuple):
    """The MLIR after the passes, and why any of them did not run."""

    text: str
    notes: list[str]


def find_passes(names: Sequence[str]) -> list[BuiltinPass]:
    table = selection.builtin_passes()
    for name in (name for name in names if name not in table):
        if name in stages.PARTS:
            raise ArgumentError(
                f"`{name}` cannot run alone. {stages.PARTS[name]}",
                remedy=f"Compare that pass's output with {selection.DISABLE_VARIABLE}={name}.",
            )
        guesses = "".join(
            f"Did you mean `{x}`? " for x in difflib.get_close_matches(name, table, 1)
        )
        raise ArgumentError(
            f"there is no pass {name!r}", remedy=f"{guesses}`barejax opt --list` shows them all."
        )
    return [table[name] for name in names]


def run_passes(
    text: str, names: Sequence[str], options: Options, print_kernels: bool = False
) -> Optimized:
    """With `print_kernels`, comments after the module show each linalg operation as a `Kernel`."""
    rows, disabled, notes = find_passes(names), selection.disabled_passes(), []
    with ops.new_context(all_dialects=True), ir.Location.unknown():
        unit = Compilation(_parse(text), options, disabled, is_extended=True, ends_at_loops=True)
        for row in rows:
            _require_level(row, level_of(unit.module))
            with _blaming_input(f"the pass `{row.name}`"):
                if row.is_due(unit):
                    row.apply(unit)
                    unit.module.operation.verify()
                elif row.name in disabled:
                    notes.append(f"`{row.name}` is switched off by {selection.DISABLE_VARIABLE}")
                elif row.when:
                    notes.append(f"`{row.name}` runs only {row.when.description}")
        parts = [str(unit.module).rstrip()]
        with _blaming_input("the kernel printer"):
            kernels = format_kernels(unit.module) if print_kernels else []
    parts += [textwrap.indent(kernel, "// ") for kernel in kernels]
    return Optimized("\n\n".join(parts) + "\n", notes)


def _parse(text: str) -> ir.Module:
    try:
        return ir.Module.parse(text)
    except ir.MLIRError as error:
        raise CompileError(f"the input is not valid MLIR: {error}") from None


def _require_level(row: BuiltinPass, level: Level) -> None:
    if level not in row.reads:
        wanted = row.reads[0]
        raise CompileError(
            f"the pass `{row.name}` cannot read {level.value}",
            remedy=f"It reads {wanted.value}: {_SOURCES[wanted]}.",
        )


@contextmanager
def _blaming_input(culprit: str) -> Iterator[None]:
    """A pass counts on those before it, and handwritten MLIR has not been through them."""
    try:
        yield
    except Exception as error:
        if debugging():
            raise
        cause = error.cause if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise CompileError(
            f"{culprit} cannot handle this MLIR: {cause}",
            remedy="Run the required passes before it first, in the order of `barejax opt --list`.",
        ) from error
