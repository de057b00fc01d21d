"""`barejax show`: prints a function at one stage of its compilation."""

import argparse

from barejax.cli import lowering, output
from barejax.core.options import STAGES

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
    output.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    stage = arguments.stage
    text = lowering.view(arguments, lambda lowered: lowered.as_text(stage, arguments.locations))
    output.print_stage(text, stage, arguments.color)
