"""Finds the function that `FILE.py:FUNC` names."""

import functools
import importlib.util
import itertools
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from barejax.core.errors import ArgumentError


def load_function(text: str) -> tuple[Callable[..., Any], str]:
    """The function and its name."""
    file, _, name = text.rpartition(":")
    if not file or not name:
        raise ArgumentError(f"{text!r} does not name a function", remedy="Write FILE.py:FUNC.")
    if not Path(file).is_file():
        raise ArgumentError(f"there is no file {file}")
    ours, sys.argv = sys.argv, [file]  # It may parse a command line of its own.
    try:
        module = _import_file(Path(os.path.abspath(file)))
    finally:
        sys.argv = ours
    try:
        fn = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        remedy = f"It defines {', '.join(own)}." if own else ""
        raise ArgumentError(f"{file} has no function {name!r}", remedy=remedy) from None
    if not callable(fn):
        raise ArgumentError(f"{name} in {file} is a {type(fn).__name__}, not a function")
    return fn, name.rpartition(".")[2]


def _import_file(path: Path) -> ModuleType:
    """It can import the files beside it, as a script can, and the rest of its package."""
    packages = list(itertools.takewhile(lambda x: (x / "__init__.py").is_file(), path.parents))
    parts = [*(package.name for package in reversed(packages)), path.name.removesuffix(".py")]
    is_importable = path.suffix == ".py" and all(map(str.isidentifier, parts))
    if packages and is_importable and parts[0] not in sys.modules:
        sys.path.insert(0, str(packages[-1].parent))
        sys.path.append(str(path.parent))
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    # A file may be called what a loaded module is called, and must not take its place.
    title = path.stem if path.stem not in sys.modules else f"barejax_user_{path.stem}"
    loader = SourceFileLoader(title, str(path))
    spec = importlib.util.spec_from_loader(title, loader)
    assert spec
    module = sys.modules[title] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    loader.exec_module(module)
    return module
