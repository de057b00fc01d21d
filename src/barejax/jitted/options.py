"""The options of `jit`, checked."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from barejax.capture import MODES
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import x64_enabled
from barejax.core.semantics import SEMANTICS, Semantics

# The passes of the program that is being traced to be compiled, if there is one.
running_passes: ContextVar[tuple[object, ...] | None] = ContextVar("running_passes", default=None)


def _refuse(option: str, value: object, wanted: str) -> ArgumentError:
    return ArgumentError(f"{option} must be {wanted}, not {value!r}")


def _either(own: bool | None, otherwise: bool | None) -> bool | None:
    return otherwise if own is None else own


def is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_one_of(value: object, names: Sequence[str]) -> bool:
    return isinstance(value, str) and value in names


def _as_tuple(value: object) -> tuple[Any, ...]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return tuple(value)
    return () if value is None else (value,)


class JitKeywords(TypedDict, total=False):
    """The options as keyword arguments, for the functions that pass them on."""

    capture: str
    shapes: str | Sequence[object]
    static_argnums: int | Sequence[int]
    static_argnames: str | Sequence[str]
    x64: bool | None
    checks: bool | None
    passes: Sequence[object]
    threads: int | None
    semantics: str
    error_model: str | None


@dataclass(init=False)
class JitOptions:
    """The arguments of `barejax.jit`, checked, and with every collection as a tuple."""

    capture: str
    shapes: str | tuple[object, ...]
    static_argnums: tuple[int, ...]
    static_argnames: tuple[str, ...]
    x64: bool | None
    checks: bool | None
    passes: tuple[object, ...]
    threads: int | None
    semantics: str
    error_model: str | None

    def __init__(
        self,
        capture: str = "auto",
        shapes: str | Sequence[object] = "auto",
        static_argnums: int | Sequence[int] = (),
        static_argnames: str | Sequence[str] = (),
        x64: bool | None = None,
        checks: bool | None = None,
        passes: Sequence[object] = (),
        threads: int | None = None,
        semantics: str = "auto",
        error_model: str | None = None,
    ) -> None:
        self.capture, self.x64, self.checks, self.threads = capture, x64, checks, threads
        if not _is_one_of(capture, MODES):
            raise _refuse("capture", capture, "one of " + ", ".join(map(repr, MODES)))
        if not isinstance(shapes, list | tuple) and not _is_one_of(shapes, ("auto", "static")):
            wanted = '"auto", "static" or a tuple with a spec for each argument, like ("n, 3",)'
            raise _refuse("shapes", shapes, wanted)
        self.shapes = shapes if isinstance(shapes, str) else tuple(shapes)
        self.static_argnums = _as_tuple(static_argnums)
        if not all(map(is_integer, self.static_argnums)):
            raise _refuse("static_argnums", self.static_argnums, "integers")
        self.static_argnames = _as_tuple(static_argnames)
        if not all(isinstance(name, str) for name in self.static_argnames):
            raise _refuse("static_argnames", self.static_argnames, "strings")
        if not isinstance(x64, bool | None):
            raise _refuse("x64", x64, "True, False or None")
        if not isinstance(checks, bool | None):
            raise _refuse("checks", checks, "True, False or None")
        self.passes = _as_tuple(passes)
        for item in self.passes:
            if not (isinstance(item, str | Mapping) or callable(item) or hasattr(item, "run")):
                wanted = "a barejax.Pass, a string, a function or a dict of patterns"
                raise _refuse("each of passes", item, wanted)
        if threads is not None and not (is_integer(threads) and threads > 0):
            raise _refuse("threads", threads, "a positive integer or None")
        self.semantics, self.error_model = semantics, error_model
        if error_model is not None and not _is_one_of(error_model, ("python", "numpy")):
            raise _refuse("error_model", error_model, '"python", "numpy" or None')
        if not _is_one_of(semantics, SEMANTICS):
            raise _refuse("semantics", semantics, "one of " + ", ".join(map(repr, SEMANTICS)))
        if semantics == "numpy" and (other := self._asks_for_jax):
            raise ArgumentError(
                f"{other} means what JAX means, so it cannot go with NumPy's meaning",
                remedy=f"Leave out {other}. For 32 bits, pass arrays of 32 bits.",
            )

    @property
    def _asks_for_jax(self) -> str | None:
        if self.x64 is False:
            return "x64=False"
        return 'capture="trace"' if self.capture == "trace" else None

    def meaning(self, caller: Semantics | None = None) -> Semantics:
        """The meaning that these options state, or else that of `caller`, or else a guess."""
        outer = caller or Semantics("numpy", x64_enabled(), is_guess=True)
        x64 = outer.x64 if self.x64 is None else self.x64
        inherited = replace(outer, x64=x64, checks=_either(self.checks, outer.checks))
        if self.error_model is not None:
            inherited = replace(inherited, division_raises=self.error_model == "python")
        if self.semantics != "auto":
            name, option = self.semantics, f'semantics="{self.semantics}"'
        elif self._asks_for_jax:
            name, option = "jax", self._asks_for_jax
        else:
            return inherited
        return replace(
            inherited,
            name=name,
            integers_wrap=False,
            dialect=None,
            is_guess=False,
            is_by_arguments=False,
            reason=f"chosen by {option}",
        )

    @property
    def specs(self) -> tuple[object, ...]:
        """The shape spec of each positional argument that has been given one."""
        return self.shapes if isinstance(self.shapes, tuple) else ()

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        token = running_passes.set(self.passes)
        try:
            yield
        finally:
            running_passes.reset(token)
