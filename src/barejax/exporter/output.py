"""Puts a build's files in place, and reports on them."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from barejax.core.errors import Error
from barejax.exporter import builder, library
from barejax.exporter.job import Job
from barejax.exporter.kinds import Files, Kind


@dataclass(frozen=True)
class Exported:
    """What `barejax.export` wrote. Printing it gives a table."""

    files: tuple[Path, ...]  # The kind's own file comes first.
    # These three are None for a kind that holds no machine code.
    code_bytes: int | None = None
    weight_bytes: int | None = None  # Arrays that the function closes over, and other constants.
    stack_bytes: int | None = None  # An upper bound.
    workspace_bytes: int | None = None  # None where it depends on the sizes or the data.
    notes: tuple[str, ...] = ()
    # For Verilog. A call's cycles, from its first beat to its last, are None if the data decide.
    cycles: int | None = None
    memory_bits: int | None = None

    def __str__(self) -> str:
        sizes = {
            "code": self.code_bytes,
            "weights": self.weight_bytes,
            "workspace": self.workspace_bytes,
            "stack": self.stack_bytes,
        }
        files = [(str(x), x.stat().st_size, "bytes") for x in self.files if x.exists()]
        figures = [(label, size, "bytes") for label, size in sizes.items()]
        figures += [("a call", self.cycles, "cycles"), ("memory", self.memory_bits, "bits")]
        measured = [(label, n, unit) for label, n, unit in figures if n is not None]
        width = max((len(row[0]) for row in files + measured), default=0)
        blocks = [
            [f"{label:<{width}}  {n:>11,} {unit}" for label, n, unit in rows]
            for rows in (files, measured)
        ]
        return "\n\n".join("\n".join(block) for block in (*blocks, self.notes) if block)


def build(job: Job, kind: Kind, folder: Path) -> Exported:
    paths = _publish(kind.build(job), folder, kind.runnable)
    if made := job.hardware:
        units = ", ".join(f"{count} {name}" for name, count in sorted(made.units.items()))
        notes = [f"Shared units: {units}."] * bool(units)
        notes += ["The cycles of a call depend on the data."] * (made.cycles is None)
        return Exported(paths, notes=tuple(notes), cycles=made.cycles, memory_bits=made.memory_bits)
    if not job.is_compiled:
        return Exported(paths)
    workspace, functions = job.workspace_bytes, job.library.functions
    bounded = [symbol for x in functions for symbol in x.interface.symbols if symbol.minimum]
    notes = [f"The size {symbol.name} must be at least {symbol.minimum}." for symbol in bounded]
    if workspace is None:
        cause = "data" if job.grows else "sizes"
        where = ", ".join(f"{x.interface.name}_workspace_size" for x in functions)
        notes.append(f"The workspace depends on the {cause}: see {where}.")
    if job.is_tuned:
        notes.append(
            f"The code is tuned to this machine ({job.target.cpu}). To run it on others, name a "
            "target or a CPU."
        )
    if job.code is None:
        return Exported(paths, workspace_bytes=workspace, notes=tuple(notes))
    messages = sum(len(builder.encoded(text)) for text in library.messages(job.facts))
    weights = max(job.code.constant_bytes - messages, 0)
    return Exported(
        paths, job.code.code_bytes, weights, job.code.stack_bytes, workspace, tuple(notes)
    )


def _publish(files: Files, folder: Path, runnable: bool) -> tuple[Path, ...]:
    """No file is replaced until all are written, and each is then replaced in one step."""
    paths = tuple(folder / name for name in files)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            if path.is_dir():
                raise Error(f"cannot write {path}: it is a folder", remedy="Choose another name.")
        with tempfile.TemporaryDirectory(prefix=".barejax-", dir=folder) as drafts:
            for index, (name, data) in enumerate(files.items()):
                mode = 0o777 if runnable and not index else 0o666
                flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
                with open(os.open(Path(drafts, name), flags, mode), "wb") as file:
                    file.write(data.encode() if isinstance(data, str) else data)
            for path in paths:
                os.replace(Path(drafts, path.name), path)
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise Error(f"cannot write into {folder}: {reason}") from None
    return paths
