"""The `barejax` command. Each subcommand is a module with the same four members."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

import barejax
from barejax.cli import build, cache, explore, opt, show
from barejax.core.errors import Error, debugging
from barejax.core.user_code import is_user_file

_COMMANDS: dict[str, ModuleType] = {
    "build": build,
    "show": show,
    "explore": explore,
    "opt": opt,
    "cache": cache,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="barejax", description=barejax.__doc__)
    parser.add_argument("--version", action="version", version=f"barejax {barejax.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        summary, example = command.SUMMARY, f"example: {command.EXAMPLE}"
        own = commands.add_parser(name, help=summary, description=summary, epilog=example)
        command.add_arguments(own)
        own.set_defaults(run=command.run)
    request = parser.parse_args(arguments)
    try:
        request.run(request)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if debugging():
            raise
        print(_report(error), file=sys.stderr)
        return 1
    return 0


def _report(error: Exception) -> str:
    """Our own errors say where they arose. Any other is shown with the user's frames."""
    if isinstance(error, Error):
        return f"barejax: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    # The first frame is this package's; a fault of ours alone keeps every frame.
    theirs = [frame for frame in frames if is_user_file(frame.filename)]
    shown = theirs or ([] if isinstance(error, SyntaxError) else frames)
    lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
    return "barejax: an exception was raised\n" + "".join(lines).rstrip()
