"""The bodies of `qml.for_loop`, `qml.while_loop` and `qml.cond`.

They are converted as the user's own code is, so they mean what the same statements would.
"""

from collections.abc import Callable
from typing import Any


def for_loop(start: Any, stop: Any, step: Any, body: Callable[..., Any], carried: Any) -> Any:
    for i in range(start, stop, step):
        carried = body(i, carried)
    return carried


def while_loop(test: Callable[..., Any], body: Callable[..., Any], carried: Any) -> Any:
    while test(carried):
        carried = body(carried)
    return carried


def cond(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    return then() if test else otherwise()
