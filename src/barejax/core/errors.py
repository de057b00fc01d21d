"""The error family, and the source positions that errors point at."""

import linecache
import os
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import FrameType

from barejax.core.user_code import innermost_user_frame


@dataclass(frozen=True)
class Location:
    """A position that an editor can open. Lines and columns count from 1; column 0 is unknown."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> str:
        return linecache.getline(self.file, self.line).strip()


class Error(Exception):
    """The base of every barejax error: what went wrong, where, and what to do about it."""

    def __init__(self, cause: str, location: Location | None = None, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.location = location
        self.remedy = remedy

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.cause}" if self.location else self.cause]
        if self.location and (excerpt := self.location.excerpt()):
            lines.append(f"    {excerpt}")
        if self.remedy:
            lines.append(self.remedy)
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.cause, self.location, self.remedy)


class CompileError(Error):
    """The function, or a pass run on it, cannot be compiled."""

    _mends: frozenset[Hashable] = frozenset()  # Features with which another capture may do better.


class InternalError(Error):
    """A fault in barejax itself."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument or an option is not one that barejax can take."""


def debugging() -> bool:
    """Whether tracebacks should keep barejax's own frames."""
    return os.environ.get("BAREJAX_DEBUG", "0") not in ("", "0")


def verifying() -> bool:
    """Whether to verify the IR after each pass, as under test."""
    return debugging() or os.environ.get("BAREJAX_VERIFY", "0") not in ("", "0")


def is_strict() -> bool:
    """Whether a broken promise of the compiler's is an error, as under test, and not a remark."""
    return os.environ.get("BAREJAX_STRICT", "0") not in ("", "0")


def caller_location() -> Location | None:
    """The user's line that is running now."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    found = innermost_user_frame(frames)
    return Location(found[0].co_filename, found[1]) if found else None
