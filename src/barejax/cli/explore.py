"""`barejax explore`: writes a page that shows the source beside every stage."""

import argparse
from pathlib import Path

from barejax.cli import lowering
from barejax.core.errors import ArgumentError
from barejax.explorer.page import page

SUMMARY = "write a page that shows a function's source beside every stage"
EXAMPLE = "barejax explore model.py:predict --arg 'f32[n,8]' -o predict.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    lowering.add_arguments(parser)
    parser.add_argument("-o", "--out", metavar="FILE", help="the page (default: FUNC.html)")


def run(arguments: argparse.Namespace) -> None:
    text = lowering.view(arguments, page)
    path = Path(arguments.out or arguments.function.rpartition(":")[2] + ".html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
    print(path)
