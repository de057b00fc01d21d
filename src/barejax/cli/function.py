"""What the subcommands that compile share: `FILE.py:FUNC`, `--arg` and the options of `jit`."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from barejax.capture import MODES
from barejax.cli.examples import parse_example
from barejax.cli.loading import load_function
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import WIDE_DTYPES
from barejax.core.semantics import SEMANTICS


class Request(NamedTuple):
    """The function and the argument types that a command line names."""

    fn: Callable[..., Any]
    name: str
    examples: list[Any]  # Literals, and `jax.ShapeDtypeStruct`s whose sizes may be symbolic.
    options: dict[str, Any]  # For `jit`, and only those that were given.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", metavar="FILE.py:FUNC", help="a function in a Python file")
    parser.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="TYPE",
        help="the type of the next argument, such as f32, 'f32[n,8]' or key; "
        "for a static argument, a Python literal",
    )
    parser.add_argument(
        "--x64", action="store_true", help="let JAX compute in 64 bits (implied by f64 and i64)"
    )
    parser.add_argument(
        "--checks",
        action=argparse.BooleanOptionalAction,
        help="fail on a read out of range, or clamp it (default: as the meaning has it)",
    )
    parser.add_argument(
        "--semantics", choices=SEMANTICS, help="NumPy's meaning or JAX's (default: auto)"
    )
    parser.add_argument("--capture", choices=MODES, help="how to read the function")


def read(arguments: argparse.Namespace) -> Request:
    scope = jax.export.SymbolicScope()
    examples = [parse_example(text, scope) for text in arguments.arg]
    fn, name = load_function(arguments.function)
    _check_count(fn, name, len(examples))
    x64 = arguments.x64 or any(getattr(example, "dtype", "") in WIDE_DTYPES for example in examples)
    options = {key: getattr(arguments, key) for key in ("checks", "capture", "semantics")}
    options["x64"] = x64 or None
    return Request(
        fn, name, examples, {k: value for k, value in options.items() if value is not None}
    )


def _check_count(fn: Callable[..., Any], name: str, count: int) -> None:
    try:
        signature = inspect.signature(fn)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*range(count))
    except TypeError as error:
        raise ArgumentError(
            f"{name}({', '.join(signature.parameters)}) cannot take {count} --arg: {error}",
            remedy="Give one --arg for each argument, in order.",
        ) from None
