"""Makes users' text safe in generated source: as a name, a string or a comment."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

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
    BAREJAX_ROM CHAR_BIT DECIMAL_DIG HUGE_VAL HUGE_VALF HUGE_VALL MATH_ERRNO MAXFLOAT
    math_errhandling
"""
_MACRO_FAMILIES = re.compile(
    r".*_t|barejax_.*|[A-Z0-9_]+_(MAX|MIN)|(M|FP|FLT|L?DBL|SEEK|EXIT)_[A-Z0-9_]+"
)
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())


def is_reserved(name: str) -> bool:
    return name in _RESERVED or bool(_MACRO_FAMILIES.fullmatch(name))


class Namer:
    """Hands out identifiers that resemble the wanted ones, and differ from one another."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}  # The last number that has been put after each name.
        self._given: list[str] = []

    def take(self, names: Iterable[str]) -> None:
        self._taken.update(names)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names that are handed out meanwhile are free again afterwards."""
        count, counts = len(self._given), self._counts.copy()
        yield
        self._taken.difference_update(self._given[count:])
        self._given[count:], self._counts = [], counts

    def __call__(self, wanted: str, suffixes: Sequence[str] = ("",), clash: str = "") -> str:
        """The name is free with each of `suffixes`. A taken one first gets `clash` added."""
        letters = "".join(_spelled(c) for c in unicodedata.normalize("NFKD", wanted))
        base = "_".join(re.findall(r"[A-Za-z0-9]+", letters)) or "arg"
        if base[0].isdigit():
            base = f"arg{base}"
        name = f"{base}_" if is_reserved(base) else base
        if clash and name in self._taken:
            name = base = base + clash
        while any(name + x in self._taken for x in suffixes):
            self._counts[base] = self._counts.get(base, 1) + 1
            name = f"{base}_{self._counts[base]}"
        self._given += (name + x for x in suffixes)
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
