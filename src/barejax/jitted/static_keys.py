"""Keys for the values that are compiled into a function: equal keys must mean equal code."""

import collections
import contextlib
import types
import weakref
import zlib
from collections.abc import Callable, Hashable

import jax
import numpy as np

_PLAIN = frozenset({int, bool, str, bytes, type(None)})
_OPAQUE = (type, types.ModuleType, types.FunctionType, jax.Array)
_DEPTH = 8


def typed(value: object) -> tuple[object, ...]:
    """The key of a static argument. It parts values that are equal but act otherwise: 1, True."""
    kind = type(value)
    if kind in _PLAIN:
        return kind, value
    if isinstance(value, float | complex | np.inexact):
        return kind, repr(value)  # Also parts 0.0 from -0.0, and makes NaN equal to itself.
    if isinstance(value, tuple):
        return kind, tuple(map(typed, value))
    if isinstance(value, frozenset):
        return kind, frozenset(map(typed, value))
    fields = [getattr(value, name, None) for name in getattr(kind, "__dataclass_fields__", ())]
    return kind, value, tuple(typed(field) for field in fields if isinstance(field, int | float))


class Same:
    """A key that compares an object by identity, and refers to it weakly where it can."""

    def __init__(self, thing: object) -> None:
        self._id, self.is_weak = id(thing), type(thing).__weakrefoffset__ != 0
        self.get: Callable[[], object] = weakref.ref(thing) if self.is_weak else lambda: thing

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.get() is self.get() is not None


def attributes_of(value: object) -> dict[str, object]:
    """What an object holds in its dict and slots. None of the object's own code runs."""
    found: dict[str, object] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def snapshot(value: object, seen: set[int] | None = None, depth: int = _DEPTH) -> Hashable:
    """The key of a method's `self` that is no pytree. It changes when what `self` holds does."""
    if type(value) in _PLAIN or isinstance(value, float | complex | np.number | np.bool_):
        return typed(value)
    seen = set() if seen is None else seen
    if isinstance(value, _OPAQUE) or id(value) in seen or not depth:
        return Same(value)
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, zlib.crc32(value.tobytes())
    if isinstance(value, dict):
        return type(value), *((key, snapshot(item, seen, depth - 1)) for key, item in value.items())
    if isinstance(value, list | tuple | set | collections.deque | bytearray):
        return type(value), *(snapshot(item, seen, depth - 1) for item in value)
    attributes = attributes_of(value)
    if callable(value) and hasattr(value, "__wrapped__"):  # Its attributes may be caches.
        attributes = {}
    return Same(value), *((name, snapshot(v, seen, depth - 1)) for name, v in attributes.items())
