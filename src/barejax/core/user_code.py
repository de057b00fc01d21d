"""Tells the user's code from ours and from libraries', and reads what its code objects name."""

import dis
import functools
import itertools
import os
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType

import jax
import numpy as np

_TOOLCHAIN = (
    *(str(Path(str(module.__file__)).parent) + os.sep for module in (jax, np)),
    str(Path(__file__).parent.parent) + os.sep,
    "<frozen ",
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALL_FOLDERS = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))


@functools.lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    """Whether `file` is part of an installed package."""
    return any(folder in file for folder in _INSTALL_FOLDERS)


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    """Whether `file` is outside barejax, JAX, NumPy and Python's library. It may be installed."""
    if file.startswith(_STANDARD_LIBRARY) and not is_installed(file):
        return False
    return not file.startswith(_TOOLCHAIN)


def is_project_file(file: str) -> bool:
    """Whether `file` is the user's, and not that of a package which they have installed."""
    return is_user_file(file) and not is_installed(file)


def innermost_user_frame(frames: Iterable[tuple[CodeType, int]]) -> tuple[CodeType, int] | None:
    """Of frames given innermost first: the first in the user's own files, else in a library's."""
    in_library = None
    for frame in frames:
        file = frame[0].co_filename
        if is_user_file(file):
            if not is_installed(file):
                return frame
            in_library = in_library or frame
    return in_library


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of every function, class and comprehension defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@functools.lru_cache(maxsize=1024)
def updates_parameter(code: CodeType) -> bool:
    """Whether `code` may change an argument in place: by `x += y`, or by assigning to an item."""
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        stored = following.argrepr.partition(",")[0]  # One instruction may name two variables.
        is_augmented = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        if step.opname in ("STORE_SUBSCR", "STORE_SLICE") or (
            is_augmented and stored in parameters
        ):
            return True
    return False


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType) -> tuple[str, ...]:
    """The global variables that `code` reads or assigns, itself or in the code nested in it."""
    steps = (step for inner in nested_codes(code) for step in dis.get_instructions(inner))
    kinds = "LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"
    return tuple(dict.fromkeys(step.argval for step in steps if step.opname in kinds))
