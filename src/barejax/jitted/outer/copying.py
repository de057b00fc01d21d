"""Shallow copies of outer objects, made without running their own code."""

import copy
import enum
import sys
import types
from collections import deque
from typing import Any

import jax

from barejax.capture.state import owners
from barejax.capture.state.outer import Kept, Place


def can_copy(kind: type) -> bool:
    is_python = all(x.__flags__ & (1 << 9) for x in kind.__mro__[:-1])  # No base is written in C.
    return kind is types.SimpleNamespace or (is_python and not hasattr(kind, "__del__"))


def blank_copy(thing: Any) -> object:
    if isinstance(thing, tuple):
        return tuple.__new__(type(thing), list(thing))
    if isinstance(thing, dict | list | deque):
        return copy.copy(thing)
    if isinstance(thing, types.CellType):
        made: object = types.CellType()
    else:
        made = (
            types.SimpleNamespace()
            if type(thing) is types.SimpleNamespace
            else object.__new__(type(thing))
        )
    owners.restore(made, owners.snapshot(thing))
    return made


def own_copy(thing: object, place: Place, kept: Kept) -> object:
    """What stands for `thing` in a `place` that exported code assigns to.

    A container that no function changes is only the value that the place starts with. Its other
    names, and the other places that start with it, must not follow when this one is assigned to.
    """
    if kept.is_changed(thing) or not _is_container(thing):
        return thing
    if place not in kept.copies:
        kept.copies[place] = made = blank_copy(thing)
        kept.originals[id(made)] = thing
    return kept.copies[place]


def _is_container(thing: object) -> bool:
    kind = type(thing)
    if issubclass(kind, tuple | dict | list | deque | types.SimpleNamespace):
        return True
    is_whole = callable(thing) or isinstance(thing, enum.Enum | jax.Array | jax.ShapeDtypeStruct)
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return can_copy(kind) and not is_whole and not is_standard
