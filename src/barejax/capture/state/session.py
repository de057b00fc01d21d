"""The running capture: its options, and the state that each module keeps for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Self

from barejax.core.errors import CompileError, caller_location
from barejax.core.semantics import Semantics


class Bookkeeping:
    """The base of capture's own records. What only they refer to is out of the program's reach."""


class State(Bookkeeping):
    """One module's share of the state of a capture, made when it is first asked for."""

    @classmethod
    def current(cls) -> Self:
        states = current().states
        state = states.get(cls)
        if not isinstance(state, cls):
            state = states[cls] = cls()
        return state

    def inherited(self) -> Self:
        """What a function starts from if a library calls it once the capture has ended."""
        return type(self)()


class LastingState(State):
    """State that describes values, which such a function may have closed over."""

    def inherited(self) -> Self:
        return self


@dataclass
class HandedPasses(State):
    """The passes of inlined functions, which are to run on the whole program."""

    passes: list[object] = field(default_factory=list)


@dataclass
class RefusedArguments(State):
    """Types of array that carry a meaning which the trace has had to go without."""

    errors: dict[type, CompileError] = field(default_factory=dict)


def refuse_arguments(kind: type, error: CompileError) -> None:
    """Has a call raise `error` if one of its inputs is of this type."""
    RefusedArguments.current().errors.setdefault(kind, error)


class Unreachable(BaseException):
    """Every path to this point raises at run time."""


@dataclass(frozen=True)
class CallFrame(Bookkeeping):
    """A running call of a converted function."""

    function: FunctionType
    arguments: tuple[object, ...]
    depth: int  # How many traced branches and loops are around it.
    python: FrameType  # The frame that makes the call.
    steps_left: int

    @property
    def code(self) -> CodeType:
        return self.function.__code__


@dataclass
class Session(Bookkeeping):
    """One attempt at tracing a function."""

    # What converted code calls `_bj`. Operators call the user's code and that calls operators,
    # so one of the two cannot be an import.
    intrinsics: ModuleType | None = None
    mode: str = "auto"
    semantics: Semantics = field(default_factory=Semantics)  # Of the running code.
    packages: frozenset[str] = frozenset()  # Installed packages that count as the user's code.
    roots: tuple[object, ...] = ()  # What existed before the call is reachable from these.
    # Nothing is traced, as in a callback from compiled code: operations are Python's own.
    plain: bool = False
    calls: list[CallFrame] = field(default_factory=list)
    states: dict[type[State], State] = field(default_factory=dict)

    def resumed(self, callee: object, plain: bool) -> "Session":
        """The session in which `callee` runs once this one has ended."""
        states = {kind: state.inherited() for kind, state in self.states.items()}
        known = replace(self.semantics, is_guess=False)
        return replace(self, semantics=known, roots=(callee,), plain=plain, calls=[], states=states)


class _Local(threading.local):
    session: Session | None = None


_local = _Local()


def active() -> Session | None:
    return _local.session


def current() -> Session:
    """The running capture. A generator that outlives its capture runs as plain Python."""
    return _local.session or Session(plain=True)


@contextmanager
def opened(session: Session) -> Iterator[Session]:
    outer, _local.session = _local.session, session
    try:
        yield session
    finally:
        _local.session = outer


def unsupported(cause: str, remedy: str) -> CompileError:
    """The error for something at the user's current line that cannot be compiled."""
    return CompileError(cause, caller_location(), remedy)
