"""A compiled function pickles as its Python function and options, never as machine code."""

import collections
import sys
import types
import uuid
import weakref
from collections.abc import Callable
from typing import Any

_by_token: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
# A worker that is sent the same function with each task should compile it once.
_recent: collections.deque[Any] = collections.deque(maxlen=16)


def new_token(compiled: Any) -> str:
    token = uuid.uuid4().hex
    _by_token[token] = compiled
    return token


def restore(token: str, make: Callable[..., Any], *arguments: Any) -> Any:
    compiled = _by_token.get(token)
    if compiled is None:
        compiled = _by_token[token] = make(*arguments)
        compiled._token = token
        _recent.append(compiled)
    return compiled


def name_is_taken(fn: Callable[..., Any], compiled: Any) -> bool:
    """Whether `compiled` stands where pickle would look for `fn`, as it does after `@jit`."""
    if not isinstance(fn, types.FunctionType):
        return False
    found: Any = sys.modules.get(fn.__module__)
    for part in fn.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is compiled


def renamed(fn: Any, qualified_name: str) -> Any:
    copy = types.FunctionType(fn.__code__, fn.__globals__, fn.__name__, None, fn.__closure__)
    for attribute in ("__defaults__", "__kwdefaults__", "__module__", "__doc__", "__dict__"):
        setattr(copy, attribute, getattr(fn, attribute))
    copy.__qualname__ = qualified_name
    return copy
