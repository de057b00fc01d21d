"""`barejax explore`: writes a page that shows the source beside every stage."""

import argparse
from pathlib import Path
from typing import Any

from barejax.cli import lowering
from barejax.core.errors import ArgumentError
from barejax.explorer import page


def register(commands: Any) -> None:
    summary = "write a page that shows a function's source beside every stage"
    parser = commands.add_parser(
        "explore",
        help=summary,
        description=summary,
        epilog="example: barejax explore model.py:predict --arg 'f32[n,8]' -o predict.html",
    )
    lowering.add_arguments(parser)
    parser.add_argument("-o", "--out", metavar="FILE", help="the page (default: FUNC.html)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    text = lowering.view(arguments, page)
    path = Path(arguments.out or arguments.function.rpartition(":")[2] + ".html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
    print(path)
