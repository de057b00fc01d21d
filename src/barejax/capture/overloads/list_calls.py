"""Python's builtins on lists of run-time length."""

from collections import deque
from typing import Any

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload, overload_type
from barejax.capture.dynamic import lists
from barejax.capture.python import polyfills
from barejax.capture.python.iteration import Indexable, as_indexable
from barejax.capture.state import numbers
from barejax.capture.state.iterators import new_iterator
from barejax.capture.state.unrolling import MOST_UNROLLED_TRIPS, unroll_if_within
from barejax.capture.state.values import GrowingList, holds_traced, is_growing, is_traced


def _is_growing(value: Any) -> bool:
    return isinstance(value, GrowingList) or is_growing(value)


@overload(len)
def _length(value: Any) -> Any:
    value = force(value)
    return lists.length(value) if isinstance(value, GrowingList) else NotImplemented


@overload(isinstance)
def _is_instance(value: Any, kinds: Any) -> Any:
    if type(value) is polyfills.Deque:
        return issubclass(deque, kinds)
    return issubclass(list, kinds) if _is_growing(value) else NotImplemented


@overload(type)
def _type(*args: Any, **kwargs: Any) -> Any:
    return list if len(args) == 1 and _is_growing(args[0]) else NotImplemented


@overload(list)
def _list(iterable: Any = ()) -> Any:
    is_deque = isinstance(steps := force(iterable), polyfills.Deque)
    if is_deque or (isinstance(steps, Indexable) and is_traced(steps.length)):
        return dispatch.call(polyfills.mapped, None, steps)
    return lists.as_list(iterable) if lists.has_run_time_length(force(iterable)) else NotImplemented


@overload(reversed)
def _reversed(sequence: Any) -> Any:
    if not isinstance(sequence := force(sequence), GrowingList):
        return NotImplemented
    return lists.get_item(sequence, slice(None, None, -1))


@overload(sorted)
def _sorted(iterable: Any, key: Any = None, reverse: Any = False) -> Any:
    if isinstance(force(iterable), Indexable | polyfills.Deque):
        iterable = dispatch.call(list, iterable)
    if not lists.has_run_time_length(force(iterable)):
        return NotImplemented
    items = force(lists.as_list(iterable))
    keys = items if key is None else force(dispatch.call(polyfills.mapped, key, items))
    if not isinstance(keys, GrowingList):
        keys = lists.stored_as_rows(keys)
    return lists.sorted_by(items, keys, bool(reverse))


@overload(iter)
def _iterator(*args: Any) -> Any:
    """An array hands out its items as they are by then. Only a `for` takes a run-time number."""
    source = as_indexable(force(args[0])) if len(args) == 1 else None
    if source is None or isinstance(args[0], range):
        return NotImplemented
    return source if is_traced(source.length) else new_iterator(iter(source))


_POLYFILLS = {"count": polyfills.count_of, "index": polyfills.index_of, "remove": polyfills.remove}


@overload_type(type([].append))
def _list_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    items, name = method.__self__, method.__name__
    if type(items) is not list:
        return NotImplemented
    if name in _POLYFILLS and len(args) == 1 and holds_traced(read_all((items, args))):
        return dispatch.call(_POLYFILLS[name], items, *args)
    if name == "sort" and is_growing(items):
        return lists.assign(items, _sorted(items, *args, **kwargs))
    if name in ("pop", "insert") and items and args and is_traced(place := read(args[0])):
        unroll_if_within(numbers.facts(place).loop, MOST_UNROLLED_TRIPS)
        lists.stored_as_rows(items)
    return lists.call_method(items, name, *args, **kwargs)
