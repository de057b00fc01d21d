"""Strings that show traced values.

Such a value leaves a mark in an ordinary string, so that joining and formatting strings works
unaided. `print` and `raise` turn the marks back into values.

The program holds such a string as a `Marked`, which refuses to be looked into. A refusal gives a
rolled loop back to Python, and has `shapes="auto"` compile each size apart.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NoReturn, Self, SupportsIndex, TypeGuard, TypeVar

from barejax.capture.state.session import LastingState, unsupported
from barejax.capture.state.values import Choice, Flag, Tagged, Tracer, traceable
from barejax.core.sites import Field, Message, render

_T = TypeVar("_T")

# Unicode sets these two aside for a program's internal use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARK = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")
_ESCAPED_MARK = re.compile(r"\\ufdd0([0-9]+)\\ufdd1")
# A format that gives a number no padding, and no character that it has not got without one.
_BARE_FORMAT = re.compile(r"[<>]?\+?#?(\.[0-9]+)?[bdeEfFgGoxX]?")
_NEVER_IN_NUMBERS = frozenset(" \t\r\n,;:|")


@dataclass
class _Marks(LastingState):
    # For the mark of each number: the value, and its conversion and format.
    shown: list[tuple[object, str, str]] = field(default_factory=list)
    is_in_program: bool = False  # Whether the program has been given a string with any.


class Placeholder:
    """Takes the place of a traced value in a format: it formats as a mark for `value`."""

    def __init__(self, value: object) -> None:
        self.value = traceable(value)

    def mark(self, conversion: str, spec: str) -> str:
        require_constant_text(spec)
        texts = _Marks.current().shown
        texts.append((self.value, conversion, spec))
        return f"{_OPEN}{len(texts) - 1}{_CLOSE}"

    def __format__(self, spec: str) -> str:
        return self.mark("", spec)

    def __str__(self) -> str:
        return _Converted(self, "s")

    def __repr__(self) -> str:
        return _Converted(self, "r")


class _Converted(str):
    """The result of `!s` or `!r`, which a format such as `>8` may still follow."""

    _source: tuple[Placeholder, str]

    def __new__(cls, placeholder: Placeholder, conversion: str) -> "_Converted":
        text = super().__new__(cls, placeholder.mark(conversion, ""))
        text._source = placeholder, conversion
        return text

    def __format__(self, spec: str) -> str:
        return self._source[0].mark(self._source[1], spec)


def _refuse(*_: object, **__: object) -> NoReturn:
    raise unsupported(
        "this string holds a run-time value, so it can only be printed or raised",
        "Work with the value itself, and format it in `print` or in an exception's message.",
    )


class Marked(str):
    """A string with marks, as the program holds it. It can only become part of another."""

    __slots__ = ()

    def __add__(self, other: object) -> str:
        return Marked("".join((self, other))) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: object) -> str:
        return Marked("".join((other, self))) if isinstance(other, str) else NotImplemented

    def __mul__(self, times: SupportsIndex) -> str:
        return guarded(str(self) * times)

    __rmul__ = __mul__

    def join(self, parts: Iterable[str], /) -> str:
        return guarded(str(self).join(parts))

    def __format__(self, spec: str) -> str:
        return _refuse() if spec else str(self)

    def __repr__(self) -> str:
        if not self._shows_numbers(lambda spec: not set(spec) & set("'\"\\c")):
            _refuse()
        return _ESCAPED_MARK.sub(f"{_OPEN}\\1{_CLOSE}", repr(str(self)))

    def __bool__(self) -> bool:
        has_own_text = bool(_MARK.sub("", self))
        return has_own_text or self._shows_numbers(lambda spec: ".0" not in spec) or _refuse()

    def _shows_numbers(self, suits: Callable[[str], object], text: str | None = None) -> bool:
        """Whether each mark, or each in `text`, is of one number in a format that `suits`."""
        marks = _MARK.findall(self if text is None else text)
        shown = (_Marks.current().shown[int(mark)] for mark in marks)
        return all(isinstance(x, Tracer) and not x.shape and suits(spec) for x, _, spec in shown)

    def _stripped(self, chars: str | None, left: bool, right: bool) -> str:
        """Only where no character of a value can be among those that go."""
        if not set(chars or "") <= _NEVER_IN_NUMBERS:
            _refuse()
        text = str(self).lstrip(chars) if left else str(self)
        text = text.rstrip(chars) if right else text
        first = text[: text.index(_CLOSE) + 1] if left and text[0] == _OPEN else ""
        last = text[text.rindex(_OPEN) :] if right and text[-1] == _CLOSE else ""
        is_bare = self._shows_numbers(_BARE_FORMAT.fullmatch, first + last)
        return Marked(text) if is_bare else _refuse()

    def strip(self, chars: str | None = None, /) -> str:
        return self._stripped(chars, True, True)

    def lstrip(self, chars: str | None = None, /) -> str:
        return self._stripped(chars, True, False)

    def rstrip(self, chars: str | None = None, /) -> str:
        return self._stripped(chars, False, True)

    def __deepcopy__(self, _: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


_OPERATORS = "complex contains eq float ge getitem gt hash int iter le len lt mod ne reduce_ex"
for _name in (*vars(str), *(f"__{name}__" for name in _OPERATORS.split())):
    if _name not in vars(Marked) and (_name[0] != "_" or _name.strip("_") in _OPERATORS.split()):
        setattr(Marked, _name, _refuse)


def is_marked(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and str.__contains__(value, _OPEN)


def guarded(value: _T) -> _T | str:
    """`value`, as the program may have it. Each string that it formats or joins passes here."""
    if type(value) is Marked or not is_marked(value):
        return value
    _Marks.current().is_in_program = True
    return Marked(value)


def program_has_marks() -> bool:
    return _Marks.current().is_in_program


def held_by(value: object, seen: set[int] | None = None) -> Iterator[object]:
    """`value`, and all that is in it if it is a container, at any depth."""
    yield value
    seen = set() if seen is None else seen
    if isinstance(value, list | tuple | deque | dict | BaseException) and id(value) not in seen:
        seen.add(id(value))
        items = value.args if isinstance(value, BaseException) else value
        for item in items.values() if isinstance(items, Mapping) else items:
            yield from held_by(item, seen)


def require_constant_text(*values: object) -> None:
    """For code that would read the characters, and so the marks, without asking the string."""
    if any(map(is_marked, held_by(values) if program_has_marks() else values)):
        _refuse()


def variants(text: str, condition: Flag) -> Iterator[tuple[Flag, str]]:
    """Each text that the choices in `text` allow, and when it is the one."""
    for mark in _MARK.finditer(text := str(text)):
        choice, conversion, spec = _Marks.current().shown[int(mark[1])]
        if isinstance(choice, Choice):
            for number, option in enumerate(choice.options):
                if isinstance(choice, Tagged):
                    shown = Placeholder(option).mark(conversion, spec)
                else:
                    shown = render((Field(0, conversion, spec),), [option])
                chosen = text.replace(mark[0], shown)
                yield from variants(chosen, condition & (choice.index == number))
            return
    yield condition, text


def to_message(text: str, values: list[object]) -> Message:
    """`text` with a field for each mark. The fields' values are appended to `values`."""
    parts: list[str | Field] = []
    for position, piece in enumerate(_MARK.split(text)):
        if position % 2:
            value, conversion, spec = _Marks.current().shown[int(piece)]
            if isinstance(value, Choice):
                value.poison.read()
            parts.append(Field(len(values), conversion, spec))
            values.append(value)
        elif piece:
            parts.append(piece)
    return tuple(parts)
