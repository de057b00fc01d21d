"""What `show` and `opt` share: printing a stage, in colour on a terminal."""

import argparse
import os
import sys

from barejax.explorer.highlight import for_terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")


def print_stage(text: str, stage: str, color: str) -> None:
    on_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if color == "always" or (color == "auto" and on_terminal):
        text = for_terminal(text, stage)
    try:
        print(text.rstrip("\n"), flush=True)
    except BrokenPipeError:  # As with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
