"""The state of one capture."""

from __future__ import annotations

import enum
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from barejax.core.errors import CompileError, caller_location

if TYPE_CHECKING:
    from barejax.capture.state.buffers import Buffer
    from barejax.capture.state.numbers import Number
    from barejax.capture.state.region import Region

# A loop is unrolled for the sake of an exact answer up to this many trips...
MOST_UNROLLED_TRIPS = 2000
# ...and up to this many where there is a good way to do the same at run time.
FEW_TRIPS = 64


class Bookkeeping:
    """Our own records. What only they refer to is out of the program's reach."""


@dataclass(eq=False)
class Speculation:
    """A loop that Python could run now, and that we try to keep as a loop."""

    trips: int | None  # None for a `while`.
    depth: int

    def fits(self, limit: int) -> bool:
        trips = self.trips if self.trips is not None else MOST_UNROLLED_TRIPS
        # Where there is another way, short loops in short loops must not multiply.
        is_too_many = limit <= FEW_TRIPS and trips * current().copies > 2 * FEW_TRIPS
        return trips <= limit and not is_too_many


class Unroll(BaseException):
    """The body of `loop` needs its values as constants."""

    def __init__(self, loop: Speculation) -> None:
        self.loop = loop


class Provision(enum.Enum):
    """What a capture does only for a program that turns out to need it."""

    TAGS = "arrays carry a run-time number, which says which of them are one array"
    DEQUES = "a deque is made as an object whose length can be a run-time value"


class Needs(BaseException):
    """The capture must start again, with `provision`."""

    def __init__(self, provision: Provision) -> None:
        self.provision = provision


class TooManyTrips(CompileError):
    """Unrolling would make the program too large to compile."""


class Unreachable(BaseException):
    """Every path to this point raises at run time."""


@dataclass
class SizeTable:
    """The symbols for sizes that come from the data, by name."""

    scope: Any = None
    homes: dict[str, Region | None] = field(default_factory=dict)  # Where each is bound.
    loose: set[str] = field(default_factory=set)
    sources: dict[str, set[Any]] = field(default_factory=dict)  # What each was computed from.
    known: dict[Any, tuple[Any, Any]] = field(default_factory=dict)  # With the trace that has it.


@dataclass
class Memory(Bookkeeping):
    """What outlives a call from a library into converted code. Each entry keeps its key alive."""

    buffers: dict[int, tuple[Any, Buffer]] = field(default_factory=dict)
    numbers: dict[int, Number] = field(default_factory=dict)
    results: dict[int, Any] = field(default_factory=dict)  # Arrays that libraries returned.
    texts: list[tuple[Any, str, str]] = field(default_factory=list)  # Values in strings.
    # For a container, those that may be the same object at run time.
    twins: dict[int, tuple[Any, list[Any]]] = field(default_factory=dict)
    # Buffers and containers that a function will return, and the slots that hold them.
    pending: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    statics: dict[int, Any] = field(default_factory=dict)  # Read from modules and classes.
    closed_traces: dict[int, Any] = field(default_factory=dict)
    # Whether any object stands for another value, so that libraries' arguments need a look.
    indirect: bool = False
    sizes: SizeTable = field(default_factory=SizeTable)
    has_growing_lists: bool = False
    provisions: frozenset[Provision] = frozenset()
    serials: Iterator[int] = field(default_factory=itertools.count)
    frozen: dict[int, Any] = field(default_factory=dict)  # Containers in lists of run-time length.


@dataclass
class Session(Bookkeeping):
    mode: str = "auto"
    checks: bool = False
    packages: frozenset[str] = frozenset()  # Installed packages that count as the user's code.
    roots: tuple[Any, ...] = ()  # What existed before the call is reachable from these.
    # Nothing is traced, as in a callback from compiled code: operations are Python's own.
    plain: bool = False
    memory: Memory = field(default_factory=Memory)
    regions: list[Region] = field(default_factory=list)
    speculations: list[Speculation] = field(default_factory=list)
    handlers: list[Callable[[], list[Any]]] = field(default_factory=list)
    calls: list[tuple[Any, Any, int]] = field(default_factory=list)
    iterators: dict[int, tuple[Any, Region | None]] = field(default_factory=dict)
    conversions: dict[Any, Any] = field(default_factory=dict)
    hints: list[Any] = field(default_factory=list)
    unrolled: set[Any] = field(default_factory=set)
    hid_constants: set[Any] = field(default_factory=set)  # Loops that made constants run-time.
    jit_depth: int = 0  # How many calls of `jax.jit` are being traced.
    python_trips: int = 0
    copies: int = 1  # Of the running code, that the loops being unrolled make.
    trips_to_unroll: int = 10_000  # How many more copies of loop bodies the program may get.
    can_start_again: bool = False  # The capture can be repeated, and nobody would notice.

    def control(self) -> Region | None:
        """The innermost run-time branch or loop."""
        return next((region for region in reversed(self.regions) if region.is_control), None)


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


def refusal(cause: str, remedy: str) -> CompileError:
    return CompileError(cause, caller_location(), remedy)


def ask_for(provision: Provision) -> None:
    session = current()
    if session.can_start_again and provision not in session.memory.provisions:
        raise Needs(provision)


def unroll_if_within(loop: Speculation | None, limit: int) -> None:
    if loop is not None and loop.fits(limit) and loop in current().speculations:
        raise Unroll(loop)


def unroll_any_within(limit: int) -> None:
    for loop in reversed(current().speculations):
        unroll_if_within(loop, limit)
