"""Describes the host calls of compiled code: the sites where it raises, prints or calls Python."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from barejax.core.errors import Location
from barejax.core.jax_internals import Aval

_CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "s": str, "a": ascii}


@dataclass(frozen=True)
class Field:
    """A traced value in a message, formatted as `f"{values[index]!conversion:spec}"`."""

    index: int
    conversion: str = ""
    spec: str = ""


Message = tuple[str | Field, ...]


def render(message: Message, values: Sequence[object]) -> str:
    def text(field: Field) -> str:
        value = values[field.index]
        if field.conversion:
            value = _CONVERSIONS[field.conversion](value)
        return format(value, field.spec)

    return "".join(part if isinstance(part, str) else text(part) for part in message)


def template(message: Message) -> str:
    """The message with a mark for each traced value."""
    return "".join(part if isinstance(part, str) else "{}" for part in message)


def _traceback_at(location: Location | None) -> TracebackType | None:
    """A traceback of one frame, which shows the line that compiled code raised at."""
    if location is None:
        return None
    code = compile("frame = here()", location.file, "exec")
    code = code.replace(co_name="<compiled>", co_firstlineno=location.line)
    scope: dict[str, Any] = {"here": sys._getframe}
    exec(code, scope)
    return TracebackType(None, scope["frame"], -1, location.line)


@dataclass(frozen=True, eq=False)
class Failure:
    """A site that raises. Exported code reports `kind` and `message` by an error code."""

    kind: type[BaseException]
    message: Message
    location: Location | None
    # Makes the exception from the values of the fields, where `kind(text)` would not do.
    build: Callable[..., BaseException] | None = None

    def exception(self, values: Sequence[object]) -> BaseException:
        error = self.build(*values) if self.build else self.kind(render(self.message, values))
        return error.with_traceback(_traceback_at(self.location))

    def summary(self) -> str:
        where = f" ({self.location})" if self.location else ""
        return f"{self.kind.__name__}: {template(self.message)}{where}"


@dataclass(frozen=True, eq=False)
class Print:
    """A site that writes `message`, which holds its own line ending, to standard output."""

    message: Message
    location: Location | None


@dataclass(frozen=True, eq=False)
class Callback:
    """A site that calls `function(*arrays)`, which returns one array for each result."""

    function: Callable[..., Sequence[object]]
    location: Location | None


Site = Failure | Print | Callback


@dataclass(frozen=True)
class HostCall:
    """A site as one program uses it. Its position in the program's list is its number."""

    site: Site
    operands: tuple[Aval, ...]
    results: tuple[Aval, ...] = ()
