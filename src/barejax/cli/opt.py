"""`barejax opt`: runs passes of the pipeline on MLIR text, and prints the result."""

import argparse
import codecs
import json
import signal
import subprocess
import sys
from pathlib import Path

from barejax.backend import targets
from barejax.backend.host import host_target
from barejax.cli import output
from barejax.core.errors import ArgumentError, CompileError, Error
from barejax.core.options import Options
from barejax.driver.opt import Optimized, find_passes, run_passes
from barejax.pipeline import selection, stages
from barejax.pipeline.rows import ExtensionPoint
from barejax.runtime.compiler_thread import on_large_stack

SUMMARY = "run passes of the pipeline on MLIR text"
EXAMPLE = "barejax opt layer.mlir --pass generalize,fuse --print-kernels"

_CHILD = f"import {__name__} as command; command.serve()"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE.mlir", help="or - for standard input")
    parser.add_argument(
        "--pass",
        action="append",
        default=[],
        dest="passes",
        metavar="NAME[,NAME...]",
        help="the passes to run, in order",
    )
    parser.add_argument("--list", action="store_true", help="print the table of passes")
    parser.add_argument(
        "--print-kernels", action="store_true", help="also show each linalg operation as a kernel"
    )
    parser.add_argument("--target", help="as for build (default: the JIT's code for this machine)")
    parser.add_argument("--cpu", help="LLVM's name for the CPU")
    output.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.list:
        output.print_stage(_table(), "mlir", color="never")
        return
    if arguments.file is None:
        raise ArgumentError("opt needs a file of MLIR", remedy="Give FILE.mlir, or - or --list.")
    names = [name.strip() for group in arguments.passes for name in group.split(",")]
    find_passes(names)  # Before waiting for standard input.
    request = {
        "text": _read(arguments.file),
        "names": names,
        "machine": [arguments.target, arguments.cpu],
        "print_kernels": arguments.print_kernels,
    }
    result = _in_child(request)
    for note in result.notes:
        print(f"barejax: {note}", file=sys.stderr)
    output.print_stage(result.text, "mlir", arguments.color)


def _table() -> str:
    width = max(map(len, selection.builtin_passes())) + 2
    lines = []
    for stage, rows in stages.PASSES.items():
        lines.append(f'To the stage "{stage}":')
        for row in rows:
            if isinstance(row, ExtensionPoint):
                lines.append(f'    (your passes with before="{row.before}")')
                continue
            lines.append(f"  {'*' if row.optional else ' '} {row.name:{width}}{row.purpose}")
            if row.when:
                lines.append(f"    {'':{width}}Only {row.when.description}.")
        lines.append("")
    lines.append("Parts of other passes:")
    lines += [f"  * {name:{width}}{purpose}" for name, purpose in stages.PARTS.items()]
    return "\n".join(
        [*lines, "", f"* An optimisation, which {selection.DISABLE_VARIABLE} can name."]
    )


def _read(name: str) -> str:
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        # Windows PowerShell's `>` writes UTF-16.
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise ArgumentError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ArgumentError(f"cannot read {name}: it is not text in UTF-8") from None
    if not text.strip():
        raise ArgumentError(f"{'standard input' if name == '-' else name} is empty")
    return text.replace("\r\n", "\n")


def _in_child(request: dict[str, object]) -> Optimized:
    """MLIR ends its process over some input that a pass was not written for."""
    child = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=json.dumps(request).encode(),
        capture_output=True,
    )
    said = child.stderr.decode(errors="replace").strip()
    if child.returncode < 0:
        raise CompileError(
            f"this input crashed MLIR ({signal.strsignal(-child.returncode)})\n{said}".strip(),
            remedy="Run the required passes in the order of `barejax opt --list`.",
        )
    if child.returncode:
        raise CompileError(said)
    return Optimized(*json.loads(child.stdout))


def serve() -> None:
    """The child's side: reads a request, and writes the result or ends with the error's text."""
    request = json.load(sys.stdin)
    target, cpu = request.pop("machine")
    try:
        if target or cpu:
            options = Options(targets.find_target(target or "host", cpu))
        else:
            options = Options(host_target(), threaded=True, interruptible=True)
        result = on_large_stack(lambda: run_passes(options=options, **request))
    except Error as error:
        sys.exit(str(error))
    json.dump(result, sys.stdout)
