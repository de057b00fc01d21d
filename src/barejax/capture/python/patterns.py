"""What the patterns of a `match` are converted to: tests of a subject, and its parts."""

from collections.abc import Mapping, Sequence
from typing import Any

from barejax.capture.arrays.reading import force
from barejax.capture.calls import dispatch
from barejax.capture.python import attributes, truth
from barejax.capture.state.failures import raised

# In `case int(x)`, `x` is the subject itself.
_MATCH_SELF = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def is_sequence(value: object, length: int, or_more: bool = False) -> bool:
    value = force(value)
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
        return False
    return len(value) >= length if or_more else len(value) == length


def items_between(value: Any, before: int, after: int) -> list[object]:
    items = list(force(value))
    return items[before : len(items) - after]


def has_keys(value: object, *keys: object) -> bool:
    value = force(value)
    return isinstance(value, Mapping) and all(key in value for key in keys)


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
