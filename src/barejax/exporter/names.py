"""Which names an exported function may have, in C, C++ and JavaScript."""

import re

from barejax.backend.identifiers import is_reserved
from barejax.core.errors import ArgumentError
from barejax.exporter import c_library

# NAME.h would hide a system header. A WebAssembly module also exports "memory".
_HEADERS = """
    alloca ctype endian features fenv inttypes iso646 limits locale math memory sched stdalign
    stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string strings tgmath threads
    uchar unistd wchar
"""


def problem_with(name: object, is_whole_program: bool = False) -> str | None:
    """Why `name` cannot be a function's. A whole program has nothing that it could clash with."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        return "is not up to 100 ASCII letters, digits and underscores that start with a letter"
    if is_reserved(name):
        return "is reserved"
    is_taken = name in _HEADERS.split() or c_library.declares(name)
    return "belongs to the C library" if is_taken and not is_whole_program else None


def check_function_name(name: object, is_whole_program: bool) -> None:
    if not (problem := problem_with(name, is_whole_program)):
        return
    raise ArgumentError(
        f"{name!r} cannot name a C function: it {problem}",
        remedy="Choose another with `name=`, or with `--name` on the command line.",
    )
