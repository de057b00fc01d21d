"""Finds the environment that a call is in, or makes it, and learns from those that did not fit."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from barejax.capture.state.outer import Caller, Kept, MissingInput, MoreState
from barejax.capture.state.restart import log_retry
from barejax.capture.state.values import has_own_arithmetic
from barejax.core.errors import ArgumentError, CompileError, caller_location
from barejax.core.limits import TooLarge, check_inputs
from barejax.core.semantics import Semantics
from barejax.core.sources import Source, Step
from barejax.jitted.choosing import Chooser
from barejax.jitted.options import JitOptions
from barejax.jitted.outer.choices import Caution, History
from barejax.jitted.outer.environment import Call, Environment, MissedCode
from barejax.runtime import forms

_T = TypeVar("_T")
_Code = TypeVar("_Code")

_MOST_KEPT = 256


class Environments(Generic[_Code]):
    """The environments of the calls that have one structure, each with its code."""

    def __init__(
        self,
        options: JitOptions,
        caller: Caller,
        new_code: Callable[[Environment], _Code],
        kept: Kept | None = None,
    ) -> None:
        self._caller, self._new_code, self._chooser = caller, new_code, Chooser(options)
        is_flexible = caller is Caller.PYTHON and options.capture != "trace"
        self._history = History(Caution.NONE if is_flexible else Caution.ALL, kept=kept or Kept())
        self._by_kinds: dict[Hashable, list[tuple[Environment, _Code]]] = {}

    def codes(self) -> list[_Code]:
        return [code for known in list(self._by_kinds.values()) for _, code in known[::-1]]

    def run(self, call: Call, attempt: Callable[[Environment, _Code, Semantics], _T]) -> _T:
        """`attempt` in the environment and the meaning of `call`, and in others if it must."""
        kinds = list(map(_kind, call.leaves))
        check_inputs(sum(not is_object for is_object, *_ in kinds))
        known = self._by_kinds.setdefault((call.groups, *kinds), [])
        history, caution = self._history, self._history.caution
        found = self._find(known, call)
        while True:
            environment, code = found or self._new(call)
            try:
                result = self._chooser.run(
                    call.leaves,
                    environment.mentions_jax,
                    lambda x: attempt(environment, code, x),  # noqa: B023
                )
                break
            except MissingInput as missing:
                log_retry(f"with {missing.source} passed by address")
                history.add_input(missing.source)
            except MoreState:
                log_retry("with what it changes as inputs")
            except MissedCode:
                log_retry("since a function that was not foreseen reads a list")
            except CompileError as error:
                if (least := environment.next_caution) is None or isinstance(error, TooLarge):
                    history.caution = caution
                    raise
                log_retry(f"with more outer values compiled in, since {error.cause}")
                history.caution = least
            found = None
        if found is None:
            known[:] = [(environment, code), *known[: _MOST_KEPT - 1]]
        return result

    def _new(self, call: Call) -> tuple[Environment, _Code]:
        try:
            environment = Environment(call, self._history, self._caller)
        except RecursionError:
            raise ArgumentError(
                "the function is given or reads containers that are nested too deeply to follow",
                caller_location(),
                "Flatten them, or raise `sys.setrecursionlimit`.",
            ) from None
        return environment, self._new_code(environment)

    def _find(
        self, known: list[tuple[Environment, _Code]], call: Call
    ) -> tuple[Environment, _Code] | None:
        for entry in known:
            if all(guard.holds(call.resolve) for guard in entry[0].guards):
                return entry
        with contextlib.suppress(IndexError):
            failing = [x.source for x in known[0][0].guards if not x.holds(call.resolve)]
            self._history.changes.update(set(map(_subject, failing)))
            log_retry(f"since {failing[0]} has changed")
        return None


def _subject(source: Source) -> Source:
    """The object that a guard on `source`, such as its length, is about."""
    return source.parent if source.parent and source.step is Step.CALL else source


def _kind(leaf: object) -> tuple[bool, ...]:
    """What the trace depends on besides the type of the leaf as an array."""
    return (
        forms.is_object(leaf),
        type(leaf) is bool,
        type(leaf) is int,
        isinstance(leaf, np.ndarray) and not leaf.shape,
        isinstance(leaf, np.ndarray),
        has_own_arithmetic(leaf),
    )
