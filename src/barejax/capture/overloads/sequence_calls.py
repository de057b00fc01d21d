"""Python's builtins, `bisect` and `heapq` on sequences."""

import bisect
import contextlib
import heapq
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import force, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.dynamic import lists
from barejax.capture.join.structures import is_plain
from barejax.capture.overloads.iterator_calls import consume
from barejax.capture.python import (
    indexing,
    iteration,
    operators,
    polyfills,
)
from barejax.capture.python.sources import Indexable
from barejax.capture.state import widths
from barejax.capture.state.scopes import control
from barejax.capture.state.values import (
    Emulated,
    GrowingList,
    Stream,
    holds_traced,
    is_array,
    is_uncounted,
)

overload(range)(iteration.make_range)
overload(operator.getitem)(indexing.get_item)
overload(operator.setitem)(indexing.set_item)
overload(operator.contains)(lambda items, item: operators.compare("in", item, items))


@overload(len)
def _length(value: object) -> object:
    value = force(value)
    if isinstance(value, GrowingList):
        return lists.length(value)
    if isinstance(value, Indexable):
        return iteration.range_length(value)
    if method := dispatch.users_method(value, "__len__"):
        return dispatch.call(method, value)
    return value.shape[0] if is_array(value) else NotImplemented


@overload(list)
def _list(iterable: object = ()) -> object:
    source = force(iterable)
    if isinstance(source, PooledList):
        return dispatch.call(source.copy)
    if is_uncounted(source):
        return dispatch.call(polyfills.mapped, None, source)
    return lists.as_list(iterable) if lists.has_run_time_length(source) else consume(list, iterable)


def _by_polyfill(function: object, polyfill: object, *first: object) -> None:
    @overload(function)
    def call(*args: object, **kwargs: object) -> object:
        if control() is None and not holds_traced(read_all((args, kwargs))):
            return NotImplemented
        return dispatch.call(polyfill, *first, *args, **kwargs)


_by_polyfill(bisect.bisect_left, polyfills.bisect, False)
_by_polyfill(bisect.bisect_right, polyfills.bisect, True)
_by_polyfill(bisect.insort_left, polyfills.insort, False)
_by_polyfill(bisect.insort_right, polyfills.insort, True)
for _name in ("heappush", "heappop", "heapreplace", "heappushpop", "heapify"):
    _by_polyfill(getattr(heapq, _name), getattr(polyfills, _name))


@overload(sorted)
def _sorted(iterable: object, key: object = None, reverse: bool = False) -> list[object]:
    if isinstance(force(iterable), Indexable | Emulated | Stream):
        iterable = dispatch.call(list, iterable)
    if not lists.has_run_time_length(force(iterable)):
        return _sorted_items(list(iteration.iterate(iterable)), key, reverse)
    items = lists.growing(lists.as_list(iterable))
    keys = (
        items if key is None else lists.stored_as_rows(dispatch.call(polyfills.mapped, key, items))
    )
    if not is_plain(lists.rows_of(keys).layout):
        return dispatch.call(polyfills.merge_sorted, items, keys, reverse)
    return lists.sorted_by(items, keys, bool(reverse))


def _sorted_items(items: list[object], key: object, reverse: bool) -> list[object]:
    keys: Any = read_all([dispatch.call(key, item) for item in items] if key else items)
    if not holds_traced(keys):
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    if any(isinstance(leaf, Emulated) for leaf in jax.tree.leaves(keys)):
        return dispatch.call(polyfills.merge_sorted, items, keys, reverse)
    # Reversing before and after keeps equal items in their order.
    way = -1 if reverse else 1
    items, keys = items[::way], keys[::way]
    columns = zip(*keys) if isinstance(keys[0], tuple | list) else [keys]
    is_exact = all(map(widths.is_exact, jax.tree.leaves(keys)))
    with widths.wide() if is_exact else contextlib.nullcontext():
        arrays = [
            jnp.asarray([widths.exact(x) if is_exact else x for x in column]) for column in columns
        ]
        order = jnp.lexsort(arrays[::-1])[::way].astype(np.int32)
    return [indexing.get_item(items, position) for position in order]
