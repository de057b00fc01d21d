"""Starts a capture again, for a program that the cheapest one cannot serve."""

import enum
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from barejax.capture.state.session import Session, State, opened
from barejax.capture.state.unrolling import MOST_UNROLLED, Unrolling
from barejax.core.errors import CompileError, debugging
from barejax.core.limits import TooLarge, counting_steps

_T = TypeVar("_T")
_Refusal = TypeVar("_Refusal", bound=CompileError)


class Feature(enum.Enum):
    """What a capture does only for a program that turns out to need it."""

    CHANGED_ARGUMENTS = "changes to a list or dict reach the caller, since they would be lost"
    STREAMS = "every generator is made in its run-time form, since several have needed that"
    CONSTANT_STREAMS = "a generator with a constant seed gives constants"

    def __str__(self) -> str:
        return self.value


class RestartCapture(BaseException):
    """The capture must start again, with `features`."""

    def __init__(self, *features: Hashable) -> None:
        self.features = features


class _Preference(RestartCapture):
    """The same, for features that the program can do without."""


class _Retraction(RestartCapture):
    """The capture must start again without these preferred features."""


@dataclass(frozen=True)
class _ForSpeed:
    """Marks `features` as doing no more than spare the program an unrolled loop."""

    features: frozenset[Hashable]

    def __str__(self) -> str:
        return "a loop need not be unrolled"


@dataclass
class Restarts(State):
    """The features of this attempt at a capture, and whether there may be another."""

    features: frozenset[Hashable] = frozenset()
    declined: frozenset[Hashable] = frozenset()  # They were preferred, and led to a refusal.
    is_allowed: bool = False  # Nothing has happened that would show if it happened again.
    offered: set[Feature] = field(default_factory=set)  # To be tried if this one is refused.

    def inherited(self) -> "Restarts":
        return Restarts(self.features)


def has_feature(feature: Hashable) -> bool:
    return feature in Restarts.current().features


def ask_for(*features: Hashable) -> None:
    """Restarts the capture with `features`, unless it has them or cannot be repeated."""
    if Restarts.current().is_allowed and not all(map(has_feature, features)):
        raise RestartCapture(*features)


def prefer(*features: Hashable) -> None:
    """`ask_for`, where the program can do without them. It will, if it is refused with them."""
    restarts = Restarts.current()
    if restarts.is_allowed and (new := set(features) - restarts.features - restarts.declined):
        raise _Preference(*new)


def prefer_for_speed(*features: Hashable) -> None:
    """`prefer`, where the features must leave every value and type as it is."""
    restarts = Restarts.current()
    if new := frozenset(features) - restarts.features - restarts.declined:
        prefer(*new, _ForSpeed(new))


def note_promotion() -> None:
    """A container has given an item another type. A feature for speed may be the cause."""
    marks = [x for x in Restarts.current().features if isinstance(x, _ForSpeed)]
    if marks and Restarts.current().is_allowed:
        raise _Retraction(*marks, *(feature for mark in marks for feature in mark.features))


def mendable(error: _Refusal, features: Iterable[Hashable]) -> _Refusal:
    """`error`, after which the capture is to be tried with `features`, unless it is caught."""
    error._mends |= frozenset(features)
    return error


def mends_of(error: CompileError) -> frozenset[Hashable]:
    return error._mends


def offer(feature: Feature) -> None:
    Restarts.current().offered.add(feature)


def forbid_restart() -> None:
    Restarts.current().is_allowed = False


def log_retry(reason: str) -> None:
    """Under `BAREJAX_DEBUG`, says why some of the user's code is about to be traced again."""
    if debugging():
        summary = reason.splitlines()[0]
        print(f"barejax traces again: {summary}", file=sys.stderr)


def with_restarts(attempt: Callable[[], _T], new_session: Callable[[], Session]) -> _T:
    """Runs `attempt` in a new session, and again in another for as long as that can help."""
    search = _Search()
    while True:
        with opened(new_session()) as session, counting_steps(session.mode != "trace"):
            search.prepare()
            try:
                return attempt()
            except _Retraction as request:
                log_retry("with Python's own containers, which keep the types of their items")
                search.preferred -= set(request.features)
                search.declined |= set(request.features)
            except RestartCapture as request:
                log_retry(_listed(request.features))
                wanted = search.preferred if isinstance(request, _Preference) else search.asked
                wanted.update(request.features)
            except CompileError as error:
                if not (Restarts.current().is_allowed and search.goes_on_after(error)):
                    if (final := search.final(error)) is error:
                        raise
                    raise final from None


def _listed(features: Iterable[Hashable]) -> str:
    return ", and ".join(sorted(set(map(str, features))))


@dataclass
class _Search:
    """What the attempts at one capture have found out.

    A feature that was only preferred, or that mended one refusal, may cause another. So such
    features are given up again before the program is refused.
    """

    asked: set[Hashable] = field(default_factory=set)
    preferred: set[Hashable] = field(default_factory=set)
    declined: set[Hashable] = field(default_factory=set)
    mending: set[Hashable] = field(default_factory=set)
    unrolled: set[Hashable] = field(default_factory=set)
    rolled_error: CompileError | None = None  # Before loops were unrolled.
    offered_error: CompileError | None = None  # Before an offered feature was tried.
    mended_error: CompileError | None = None  # Once nothing more would mend it.

    def prepare(self) -> None:
        restarts, loops = Restarts.current(), Unrolling.current()
        restarts.features = frozenset(self.asked | self.preferred | self.mending)
        restarts.declined, restarts.is_allowed = frozenset(self.declined), True
        if self.unrolled:
            loops.unrolled, loops.copies_left = set(self.unrolled), 2 * MOST_UNROLLED

    def goes_on_after(self, error: CompileError) -> bool:
        """Chooses how to try again after a refusal, if there is a way."""
        restarts, loops = Restarts.current(), Unrolling.current()
        may_retry = not isinstance(error, TooLarge)
        if (new := mends_of(error) - restarts.features) and not self.mended_error:
            log_retry(_listed(new))
            self.mending |= new
        elif self.preferred:
            log_retry(f"without preferred features, since {error.cause}")
            self.declined |= self.preferred
            self.preferred = set()
        elif may_retry and not restarts.offered <= restarts.features:
            log_retry(f"with other features, since {error.cause}")
            self.asked |= restarts.offered
            self.offered_error = error
        elif may_retry and not loops.hid_constants <= loops.unrolled:
            log_retry(f"with loops unrolled, since {error.cause}")
            self.rolled_error = self.rolled_error or error
            self.unrolled = loops.unrolled | loops.hid_constants
        elif self.mending:
            log_retry(f"with Python's own containers and generators, since {error.cause}")
            self.mended_error, self.mending, self.unrolled = self.final(error), set(), set()
        else:
            return False
        return True

    def final(self, error: CompileError) -> CompileError:
        """The refusal to show, if that of the last attempt is `error`."""
        earlier = self.rolled_error if isinstance(error, TooLarge) else self.offered_error
        return self.mended_error or earlier or error
