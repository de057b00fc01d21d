"""Starts a capture again, for a program that the cheapest one cannot serve."""

import enum
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from barejax.capture.state.session import Session, State, opened
from barejax.capture.state.unrolling import MOST_UNROLLED, Unrolling
from barejax.core.errors import CompileError, debugging
from barejax.core.limits import TooLarge, counting_steps

_T = TypeVar("_T")


class Feature(enum.Enum):
    """What a capture does only for a program that turns out to need it."""

    DEQUES = "a deque is made as an object whose length can be a traced value"
    CHANGED_ARGUMENTS = "changes to a list or dict reach the caller, since they would be lost"
    CONSTANT_STREAMS = "a generator with a constant seed gives constants"

    def __str__(self) -> str:
        return self.value


class RestartCapture(BaseException):
    """The capture must start again, with `features`."""

    def __init__(self, *features: Hashable) -> None:
        self.features = features


@dataclass
class Restarts(State):
    """The features of this attempt at a capture, and whether there may be another."""

    features: frozenset[Hashable] = frozenset()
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
    """Runs `attempt` in a new session, and again in another for as long as that can help.

    It may ask for a feature. Or it may be refused after a loop has turned static values into
    traced ones: such loops are then unrolled, unless it has been offered a feature.
    """
    features: frozenset[Hashable] = frozenset()
    unrolled: set[Hashable] = set()
    first_error = without = None
    while True:
        with opened(new_session()) as session, counting_steps(session.mode != "trace"):
            restarts, loops = Restarts.current(), Unrolling.current()
            restarts.features, restarts.is_allowed = features, True
            if unrolled:
                loops.unrolled, loops.copies_left = set(unrolled), 2 * MOST_UNROLLED
            try:
                return attempt()
            except RestartCapture as request:
                log_retry(", and ".join(sorted(set(map(str, request.features)))))
                features |= set(request.features)
            except TooLarge as error:
                raise (first_error or error) from None
            except CompileError as error:
                if restarts.is_allowed and not restarts.offered <= features:
                    log_retry(f"with other features, since {error.cause}")
                    features |= restarts.offered
                    without = error
                    continue
                if loops.hid_constants <= loops.unrolled or not restarts.is_allowed:
                    if without:
                        raise without from None
                    raise
                log_retry(f"with loops unrolled, since {error.cause}")
                first_error, unrolled = first_error or error, loops.unrolled | loops.hid_constants
