"""The error family, and the source positions that errors point at."""

import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import jax
import numpy as np

_NOT_USER_CODE = (
    *(str(Path(str(module.__file__)).parent) + os.sep for module in (jax, np)),
    str(Path(__file__).parent.parent) + os.sep,
    "<frozen ",
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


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
    """Base of every barejax error: what went wrong, where, and what to do about it."""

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

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.location, self.remedy)


class CompileError(Error):
    """The function, or a pass run on it, cannot be compiled."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument or an option is not one that barejax can take."""


def debugging() -> bool:
    """Whether tracebacks should keep barejax's own frames."""
    return os.environ.get("BAREJAX_DEBUG", "0") not in ("", "0")


def is_user_file(file: str) -> bool:
    if file.startswith(_STANDARD_LIBRARY) and "-packages" not in file:
        return False
    return not file.startswith(_NOT_USER_CODE)


def innermost_user_frame(frames: Iterable[tuple[CodeType, Any]]) -> tuple[CodeType, Any] | None:
    """Of frames given innermost first: the first in the user's own files, else in a library's."""
    in_library = None
    for frame in frames:
        file = frame[0].co_filename
        if is_user_file(file):
            if "-packages" not in file:
                return frame
            in_library = in_library or frame
    return in_library


def caller_location() -> Location | None:
    """The user's line that is running now."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    found = innermost_user_frame(frames)
    return Location(found[0].co_filename, found[1]) if found else None
