"""The meaning under which the running code is traced, and the uses of JAX that decide it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from barejax.capture.state.session import State, current
from barejax.core.errors import Location, caller_location
from barejax.core.semantics import Dialect, OtherSemantics, Semantics
from barejax.core.user_code import is_user_file

NO_USE_OF_JAX = "the function makes no use of JAX"


@dataclass
class _JaxUse(State):
    """The meaning that the first use of JAX has confirmed."""

    confirmed: Semantics | None = None
    is_used: bool = False  # Under a stated meaning too.
    own: Semantics | None = None  # The whole function's, while a part with another is traced.


def is_numpy() -> bool:
    """Whether the running code has NumPy's meaning."""
    return current().semantics.is_numpy


def _is_users_code() -> bool:
    """Our own polyfills count on Python's arithmetic, wherever they are called from."""
    return any(is_user_file(frame.code.co_filename) for frame in current().calls[-1:])


def integers_wrap() -> bool:
    """Whether Python's integers wrap round in the running code."""
    return current().semantics.integers_wrap and _is_users_code()


def dialect() -> Dialect | None:
    """The rules that the running code has in place of some of NumPy's."""
    own = current().semantics.dialect
    return own if own and _is_users_code() else None


def note_jax(use: str, location: Location | None = None) -> None:
    """Gives a function of no stated meaning JAX's, since it does `use`, as in "calls `sin`"."""
    running, first = current().semantics, _JaxUse.current()
    first.is_used = True
    if not (running.is_guess or running.is_by_arguments) or first.confirmed:
        return
    guess = first.own or running
    reason, location = f"the function {use}", location or caller_location()
    first.confirmed = replace(
        guess, name="jax", is_guess=False, is_by_arguments=False, reason=reason, location=location
    )
    if guess.is_numpy:
        raise OtherSemantics(first.confirmed)


def settled() -> Semantics:
    """The meaning of the function that has just been traced. Raises if it is not the guess."""
    guess = current().semantics
    if confirmed := _JaxUse.current().confirmed:
        return confirmed
    if not guess.is_guess:
        return replace(guess, uses_jax=_JaxUse.current().is_used)
    if not guess.is_numpy:
        raise OtherSemantics(replace(guess, name="numpy"))
    return replace(guess, is_guess=False, reason=NO_USE_OF_JAX, location=None)


@contextmanager
def switched(semantics: Semantics) -> Iterator[None]:
    """Traces a part of the program that has a meaning of its own."""
    session, use = current(), _JaxUse.current()
    outer, session.semantics = session.semantics, semantics
    own, use.own = use.own, use.own or outer
    try:
        with semantics.precision():
            yield
    finally:
        session.semantics, use.own = outer, own
