"""Names that are safe in C, C++ and JavaScript."""

import re
import unicodedata
from collections.abc import Sequence

from barejax.core.errors import ArgumentError
from barejax.exporter import c_library

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
    xor xor_eq
"""
# What the standard headers, or a compiler on its own, may have defined as a macro.
_MACROS = """
    BUFSIZ DOMAIN EDOM EOF ERANGE FILE HUGE I INFINITY NAN NULL OVERFLOW complex errno far i386
    imaginary linux mips near noreturn sparc stderr stdin stdout sun unix
"""
_MACRO_FAMILIES = re.compile(r".*_t|[A-Z0-9_]+_(MAX|MIN)|(M|FP|FLT|DBL|SEEK|EXIT)_[A-Z0-9_]+")
# NAME.h would hide a system header. A WebAssembly module also exports "memory".
_HEADERS = """
    alloca ctype endian features fenv inttypes iso646 limits locale math memory sched stdalign
    stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string strings tgmath threads
    uchar unistd wchar
"""
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())


def _is_reserved(name: str) -> bool:
    return name in _RESERVED or bool(_MACRO_FAMILIES.fullmatch(name))


def problem_with(name: object, is_whole_program: bool = False) -> str | None:
    """Why `name` cannot be a function's. A whole program has nothing that it could clash with."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        return "is not up to 100 ASCII letters, digits and underscores that start with a letter"
    if _is_reserved(name) or name.startswith("barejax_"):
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


class Namer:
    """Hands out identifiers that resemble the wanted ones, and differ from one another."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def __call__(self, wanted: str, suffixes: Sequence[str] = ("",), clash: str = "") -> str:
        """The name is free with each of `suffixes`. A taken one first gets `clash` added."""
        letters = "".join(_spelled(c) for c in unicodedata.normalize("NFKD", wanted))
        base = "_".join(re.findall(r"[A-Za-z0-9]+", letters)) or "arg"
        if base[0].isdigit():
            base = f"arg{base}"
        name, count = f"{base}_" if _is_reserved(base) else base, 1
        if clash and name in self._taken:
            name = base = base + clash
        while any(name + x in self._taken for x in suffixes):
            count += 1
            name = f"{base}_{count}"
        self._taken.update(name + x for x in suffixes)
        return name


def _spelled(character: str) -> str:
    """Greek letters by name, and accented ones without their accents."""
    described = unicodedata.name(character, "")
    if described.startswith("GREEK"):
        return described.split()[-1].lower().replace("lamda", "lambda")
    return "" if unicodedata.combining(character) else character


def c_string(text: str) -> str:
    """A literal with no trigraph, whatever the text holds."""
    data = text.encode(errors="backslashreplace")
    plain = [32 <= byte < 127 and byte not in b'"\\?' for byte in data]
    return '"' + "".join(chr(b) if ok else f"\\{b:03o}" for b, ok in zip(data, plain)) + '"'


def comment_text(text: str) -> str:
    """The text on one line, unable to end a comment, open one or join the next line to it."""
    visible = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<=\\)$", " ", visible)
