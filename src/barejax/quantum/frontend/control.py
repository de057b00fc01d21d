"""The bodies of `qml.for_loop`, `qml.while_loop` and `qml.cond`.

They are converted as the user's own code is, so they mean what the same statements would.
"""

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def repeat(start: int, stop: int, step: int, body: Callable[[int], object]) -> None:
    """A `for_loop` that carries nothing, which a capture then need not find out."""
    for i in range(start, stop, step):
        body(i)


def for_loop(start: int, stop: int, step: int, body: Callable[[int, _T], _T], carried: _T) -> _T:
    for i in range(start, stop, step):
        carried = body(i, carried)
    return carried


def while_loop(test: Callable[[_T], object], body: Callable[[_T], _T], carried: _T) -> _T:
    while test(carried):
        carried = body(carried)
    return carried


def cond(test: object, then: Callable[[], _T], otherwise: Callable[[], _T]) -> _T:
    return then() if test else otherwise()
