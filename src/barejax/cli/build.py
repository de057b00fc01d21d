"""`barejax build`: a function as a library, an executable, WebAssembly, C or Verilog."""

import argparse

from barejax.api.export import export_with
from barejax.backend import targets
from barejax.cli import function, progress
from barejax.exporter.kinds import KINDS

SUMMARY = "compile a function into files that need no Python"
EXAMPLE = "barejax build model.py:predict --arg 'f32[n,8]' --kind shared -o build"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    function.add_arguments(parser)
    parser.add_argument(
        "-o", "--out", required=True, metavar="DIR", help="the folder to write into"
    )
    parser.add_argument("--kind", default="static", help=f"{', '.join(KINDS)} (default: static)")
    parser.add_argument(
        "--target",
        default="host",
        help=f"host (default), {', '.join(targets.NAMED)} or an LLVM triple",
    )
    parser.add_argument("--cpu", help="LLVM's name for the CPU, such as x86-64-v3 or cortex-m7")
    parser.add_argument(
        "--lanes", type=int, default=1, help="for Verilog: a product's multiply-adds in each cycle"
    )
    parser.add_argument("--name", help="of the C function and the files (default: FUNC)")
    parser.add_argument(
        "--link",
        action="append",
        default=[],
        metavar="FILE",
        help="a source, object or library that defines C functions which the function calls",
    )


def run(arguments: argparse.Namespace) -> None:
    request = function.read(arguments)
    exported = export_with(
        progress.step,
        request.fn,
        request.examples,
        request.name if arguments.name is None else arguments.name,
        arguments.out,
        arguments.kind,
        arguments.target,
        arguments.cpu,
        arguments.link,
        request.options,
        arguments.lanes,
    )
    print(exported)
