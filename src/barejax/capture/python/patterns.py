"""What the patterns of a `match` are converted to: tests of a subject, and its parts."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from barejax.capture.arrays.reading import force
from barejax.capture.calls import dispatch
from barejax.capture.python import attributes, indexing, operators, truth
from barejax.capture.state.failures import raised
from barejax.capture.state.values import Emulated, GrowingList

# In `case int(x)`, `x` is the subject itself.
_MATCH_SELF = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def is_sequence(value: object, length: int, or_more: bool = False) -> object:
    if not issubclass(kind := _kind_of(value), Sequence) or issubclass(
        kind, str | bytes | bytearray
    ):
        return False
    return operators.compare("ge" if or_more else "eq", dispatch.call(len, value), length)


def _kind_of(value: object) -> type:
    value = force(value)
    if isinstance(value, Emulated):
        return value.emulates
    return list if isinstance(value, GrowingList) else type(value)


def items_between(value: Any, before: int, after: int) -> list[object]:
    return indexing.get_item(dispatch.call(list, value), slice(before, -after or None))


def has_keys(value: object, *keys: object) -> object:
    tests = (functools.partial(operators.compare, "in", key, value) for key in keys)
    return truth.both(issubclass(_kind_of(value), Mapping), *tests)


def other_items(value: Any, *keys: object) -> dict[object, object]:
    return {key: item for key, item in force(value).items() if key not in keys}


def is_instance(value: object, cls: type, *names: str) -> object:
    return truth.both(
        dispatch.call(isinstance, value, cls),
        lambda: all(hasattr(force(value), name) for name in names),
    )


def positional(value: object, cls: type, position: int) -> object:
    names = getattr(cls, "__match_args__", None)
    if names is None and position == 0 and issubclass(cls, _MATCH_SELF):
        return value
    if position >= len(names or ()):
        raise raised(
            TypeError(f"{cls.__name__}() accepts {len(names or ())} positional sub-patterns")
        )
    return attributes.attribute(value, names[position])  # type: ignore[index]
