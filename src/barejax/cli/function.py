"""What the subcommands that compile share: `FILE.py:FUNC`, `--arg` and the options of `jit`."""

import argparse
import ast
import contextlib
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture import MODES
from barejax.core.errors import ArgumentError

_DTYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(jnp.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "c64": np.dtype(np.complex64),
    "c128": np.dtype(np.complex128),
}
_WIDE = {np.dtype(name) for name in ("int64", "uint64", "float64", "complex128")}


class Request(NamedTuple):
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
        "--x64", action="store_true", help="compute in 64 bits (implied by f64 and i64)"
    )
    parser.add_argument("--checks", action="store_true", help="fail on an index out of range")
    parser.add_argument("--capture", choices=MODES, help="how to read the function")


def read(arguments: argparse.Namespace) -> Request:
    scope = jax.export.SymbolicScope()
    examples = [_example(text, scope) for text in arguments.arg]
    fn, name = _load(arguments.function)
    _check_count(fn, name, len(examples))
    x64 = arguments.x64 or any(getattr(example, "dtype", "") in _WIDE for example in examples)
    options = {"x64": x64, "checks": arguments.checks, "capture": arguments.capture}
    return Request(fn, name, examples, {key: value for key, value in options.items() if value})


def _example(text: str, scope: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError, SyntaxError):
        return ast.literal_eval(text)
    found = re.fullmatch(r"\s*(\w+)\s*(?:\[([^\[\]]*)\])?\s*", text)
    dtypes = _DTYPES | {dtype.name: dtype for dtype in _DTYPES.values()}
    if not found or found[1] not in (*dtypes, "key"):
        raise ArgumentError(
            f"cannot read --arg {text!r}",
            remedy=f"Write a dtype and a shape, as in 'f32[n,8]'. "
            f"The dtypes are {', '.join(_DTYPES)} and key.",
        )
    try:
        shape = jax.export.symbolic_shape(found[2] or "", scope=scope)
    except Exception as error:  # JAX's parser lets the tokenizer's errors through.
        raise ArgumentError(f"cannot read the shape in --arg {text!r}: {error}") from None
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ArgumentError(f"--arg {text!r} has a negative size")
    dtype = jax.eval_shape(jax.random.key, 0).dtype if found[1] == "key" else dtypes[found[1]]
    return jax.ShapeDtypeStruct(shape, dtype)


def _load(text: str) -> tuple[Callable[..., Any], str]:
    """Runs the file as a module, with its folder on the path as when Python runs a script."""
    file, _, name = text.rpartition(":")
    if not file or not name:
        raise ArgumentError(f"{text!r} does not name a function", remedy="Write FILE.py:FUNC.")
    path = Path(file).absolute()
    if not path.is_file():
        raise ArgumentError(f"there is no file {file}")
    # A file may be called what a loaded module is called, and must not take its place.
    title = path.stem if path.stem not in sys.modules else f"barejax_user_{path.stem}"
    loader = SourceFileLoader(title, str(path))
    spec = importlib.util.spec_from_loader(title, loader)
    assert spec
    module = sys.modules[title] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    loader.exec_module(module)
    try:
        fn = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == title
        ]
        remedy = f"It defines {', '.join(own)}." if own else ""
        raise ArgumentError(f"{file} has no function {name!r}", remedy=remedy) from None
    if not callable(fn):
        raise ArgumentError(f"{name} in {file} is a {type(fn).__name__}, not a function")
    return fn, name.rpartition(".")[2]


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
