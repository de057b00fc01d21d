"""Our versions of JAX functions, for the calls that JAX refuses on account of a size."""

from collections.abc import Callable
from typing import Any

from barejax.capture.calls.registry import Handler

_replacements: dict[int, Callable[..., Any]] = {}


def replaces(*functions: Any) -> Callable[[Handler], Handler]:
    """A replacement declines a call by its signature, or by returning `NotImplemented`."""

    def register(replacement: Handler) -> Handler:
        _replacements.update(dict.fromkeys(map(id, functions), replacement))
        return replacement

    return register


def replacement_for(function: Any) -> Callable[..., Any] | None:
    return _replacements.get(id(function))
