"""Python's builtins on lists of run-time length. Importing this registers all of the package."""

from typing import Any

from barejax.capture.registry import overload, overload_type
from barejax.capture.sized import calls, lists, selecting, shaping  # noqa: F401
from barejax.capture.state.reading import force
from barejax.capture.state.values import GrowingList, is_growing


def _is_growing(value: Any) -> bool:
    return isinstance(value, GrowingList) or is_growing(value)


@overload(len)
def _length(value: Any) -> Any:
    value = force(value)
    return lists.length(value) if isinstance(value, GrowingList) else NotImplemented


@overload(isinstance)
def _is_instance(value: Any, kinds: Any) -> Any:
    return issubclass(list, kinds) if _is_growing(value) else NotImplemented


@overload(type)
def _type(*args: Any, **kwargs: Any) -> Any:
    return list if len(args) == 1 and _is_growing(args[0]) else NotImplemented


@overload(list)
def _list(iterable: Any = ()) -> Any:
    return lists.as_list(iterable) if lists.has_run_time_length(force(iterable)) else NotImplemented


@overload(reversed)
def _reversed(sequence: Any) -> Any:
    if not isinstance(sequence := force(sequence), GrowingList):
        return NotImplemented
    return lists.get_item(sequence, slice(None, None, -1))


@overload(sorted)
def _sorted(iterable: Any, key: Any = None, reverse: Any = False) -> Any:
    is_open = key is None and lists.has_run_time_length(force(iterable))
    return lists.sorted_(iterable, reverse) if is_open else NotImplemented


@overload_type(type([].append))
def _list_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(method.__self__) is not list:
        return NotImplemented
    return lists.call_method(method.__self__, method.__name__, *args, **kwargs)
