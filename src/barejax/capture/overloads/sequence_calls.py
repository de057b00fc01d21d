"""Python's builtins, `itertools`, `bisect` and `heapq` on sequences and iterables."""

import bisect
import collections
import contextlib
import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.dynamic import lists
from barejax.capture.python import (
    indexing,
    iteration,
    operators,
    polyfills,
    sources,
)
from barejax.capture.python.iteration import as_indexable
from barejax.capture.python.sources import Indexable
from barejax.capture.state import iterators, widths
from barejax.capture.state.restart import Feature, has_feature
from barejax.capture.state.scopes import control
from barejax.capture.state.values import (
    GrowingList,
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


def _has_traced_length(iterable: object) -> bool:
    return lists.has_traced_length(force(iterable))


def _consume(builtin: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Calls a builtin that takes iterables. The items of an array must be views of it."""
    first = int(builtin in (map, filter))
    last = 1 if builtin is enumerate else len(args)
    if builtin in (zip, enumerate, map) and any(map(_has_traced_length, args[first:last])):
        if not first:
            return sources.as_iterator(iteration.combine(builtin, *args, **kwargs))
        rows = iteration.combine(zip, *args[1:], **kwargs)
        return sources.as_iterator(sources.Mapped(rows, lambda x: dispatch.call(args[0], *x)))
    items = [
        iteration.iterate(arg) if first <= i < last else read(arg) for i, arg in enumerate(args)
    ]
    if first:
        items[0] = functools.partial(dispatch.call, items[0]) if items[0] else None
    result = builtin(*items, **kwargs)
    is_new = isinstance(result, Iterator) and not (args and result is args[0])
    return iterators.new_iterator(result) if is_new else result


for _consumer in (tuple, zip, enumerate, itertools.chain, map, filter):
    overload(_consumer)(functools.partial(_consume, _consumer))


@overload(list)
def _list(iterable: object = ()) -> object:
    source = force(iterable)
    if isinstance(source, polyfills.Deque) or is_uncounted(source):
        return dispatch.call(polyfills.mapped, None, source)
    return (
        lists.as_list(iterable) if lists.has_run_time_length(source) else _consume(list, iterable)
    )


@overload(reversed)
def _reversed(sequence: object) -> object:
    sequence = force(sequence)
    if method := dispatch.users_method(sequence, "__reversed__"):
        return dispatch.call(method, sequence)
    if isinstance(sequence, range) or not as_indexable(sequence):
        return NotImplemented
    return sources.as_iterator(iteration.combine(reversed, sequence))


@overload(functools.reduce)
def _fold(function: object, items: object, *start: object) -> object:
    return functools.reduce(
        functools.partial(dispatch.call, function), iteration.iterate(items), *start
    )


@overload(itertools.accumulate)
def _accumulate(iterable: object, func: object = None, *, initial: object = None) -> object:
    step = functools.partial(dispatch.call, func or operator.add)
    return iterators.new_iterator(
        itertools.accumulate(iteration.iterate(iterable), step, initial=initial)
    )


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


@overload(collections.deque)
def _deque(*args: object, **kwargs: object) -> object:
    if any(map(_has_traced_length, args[:1])) or has_feature(Feature.DEQUES):
        return dispatch.call(polyfills.Deque, *args, **kwargs)
    return NotImplemented


@overload(sorted)
def _sorted(iterable: object, key: object = None, reverse: bool = False) -> list[object]:
    if isinstance(force(iterable), Indexable | polyfills.Deque):
        iterable = dispatch.call(list, iterable)
    if not lists.has_run_time_length(force(iterable)):
        return _sorted_items(list(iteration.iterate(iterable)), key, reverse)
    items = lists.growing(lists.as_list(iterable))
    keys = (
        items if key is None else lists.stored_as_rows(dispatch.call(polyfills.mapped, key, items))
    )
    return lists.sorted_by(items, keys, bool(reverse))


def _sorted_items(items: list[object], key: object, reverse: bool) -> list[object]:
    keys: Any = read_all([dispatch.call(key, item) for item in items] if key else items)
    if not holds_traced(keys):
        return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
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


@overload(iter)
def _iterator(*args: object) -> object:
    """An array hands out its items as they are by then. Only a `for` takes a traced number."""
    source = as_indexable(force(args[0])) if len(args) == 1 else None
    if source is None or isinstance(args[0], range):
        return NotImplemented
    return sources.as_iterator(source)
