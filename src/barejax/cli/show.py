"""`barejax show`: prints a function at one stage of its compilation."""

import argparse
import os
import sys

from barejax.cli import lowering
from barejax.core.options import STAGES
from barejax.explorer.highlight import for_terminal

SUMMARY = "print a function at a stage of its compilation"
EXAMPLE = "barejax show model.py:predict --arg 'f32[n,8]' --stage optimized"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    lowering.add_arguments(parser)
    parser.add_argument("--stage", choices=STAGES, default="mlir", help="default: mlir")
    parser.add_argument(
        "--locations",
        action=argparse.BooleanOptionalAction,
        help="show source lines (default: for llvm and asm)",
    )
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")


def run(arguments: argparse.Namespace) -> None:
    stage = arguments.stage
    text = lowering.view(arguments, lambda lowered: lowered.as_text(stage, arguments.locations))
    on_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if arguments.color == "always" or (arguments.color == "auto" and on_terminal):
        text = for_terminal(text, stage)
    try:
        print(text.rstrip("\n"), flush=True)
    except BrokenPipeError:  # As with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
