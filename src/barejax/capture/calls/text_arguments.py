"""Keeps strings that show traced values from libraries, which would read the marks as text."""

import copy
import dataclasses
import functools
import logging
import types
import warnings

import jax

from barejax.capture.calls import registry
from barejax.capture.state import owners, reachability, text

# These keep a string or hand it on, or else look at it through its own methods, which refuse.
_MODULES = frozenset(("barejax", "collections", "heapq", "bisect", "itertools", "operator"))
_HOLDERS = (
    *(dict, list, tuple, set, frozenset, iter, next, zip, enumerate, reversed, map, filter),
    *(len, id, type, isinstance, callable, bool, any, all, min, max, sorted, sum),
    *(copy.copy, copy.deepcopy, dataclasses.replace, functools.partial, functools.reduce),
    types.SimpleNamespace,
)
# These have overloads that put it in a larger string, or show it when the code runs.
_SHOWERS = (str, repr, format, str.join, str.format, str.format_map, jax.debug.print, warnings.warn)
_JOINING_METHODS = frozenset(("join", "format", "format_map"))


def check(callee: object, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    """Refuses a call of a library that might look into such a string."""
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if callee is setattr or callee is object.__setattr__:
        text.require_constant_text(*args[1:2])
    elif not (
        any(callee is each for each in (*_HOLDERS, *_SHOWERS))
        or registry.module_of(callee).partition(".")[0].lstrip("_") in _MODULES
        or registry.module_of(callee) == logging.__name__
        or isinstance(callee, functools.partial)
        or (isinstance(callee, type) and reachability.is_users_class(callee))
        or isinstance(owner, (*owners.CONTAINERS, tuple, BaseException))
        or (isinstance(owner, str) and name in _JOINING_METHODS)
    ):
        text.require_constant_text(args, kwargs)
