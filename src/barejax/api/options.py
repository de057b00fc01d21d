"""The options of `jit`, checked."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax

from barejax.capture import MODES
from barejax.core.errors import ArgumentError

# Those of the program that is being traced, which are the only ones that will run on it.
running_passes: ContextVar[tuple[Any, ...]] = ContextVar("running_passes", default=())


def _refuse(option: str, value: Any, wanted: str) -> ArgumentError:
    return ArgumentError(f"{option} must be {wanted}, not {value!r}")


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return tuple(value)
    return () if value is None else (value,)


@dataclass
class JitOptions:
    capture: str
    shapes: Any
    static_argnums: Any
    static_argnames: Any
    x64: bool | None
    checks: bool
    passes: Any
    threads: int | None

    def __post_init__(self) -> None:
        if self.capture not in MODES:
            raise _refuse("capture", self.capture, "one of " + ", ".join(map(repr, MODES)))
        if isinstance(self.shapes, list):
            self.shapes = tuple(self.shapes)
        if not isinstance(self.shapes, tuple) and self.shapes not in ("auto", "static"):
            wanted = '"auto", "static" or a tuple with a spec for each argument, like ("n, 3",)'
            raise _refuse("shapes", self.shapes, wanted)
        self.static_argnums = _as_tuple(self.static_argnums)
        if not all(map(is_integer, self.static_argnums)):
            raise _refuse("static_argnums", self.static_argnums, "integers")
        self.static_argnames = _as_tuple(self.static_argnames)
        if not all(isinstance(name, str) for name in self.static_argnames):
            raise _refuse("static_argnames", self.static_argnames, "strings")
        if not isinstance(self.x64, bool | None):
            raise _refuse("x64", self.x64, "True, False or None")
        if not isinstance(self.checks, bool):
            raise _refuse("checks", self.checks, "True or False")
        self.passes = _as_tuple(self.passes)
        for item in self.passes:
            if not (isinstance(item, str | Mapping) or callable(item) or hasattr(item, "run")):
                wanted = "a barejax.Pass, a string, a function or a dict of patterns"
                raise _refuse("each of passes", item, wanted)
        if self.threads is not None and not (is_integer(self.threads) and self.threads > 0):
            raise _refuse("threads", self.threads, "a positive integer or None")

    def precision(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.x64 is None else jax.enable_x64(self.x64)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        token = running_passes.set(self.passes)
        try:
            yield
        finally:
            running_passes.reset(token)
