"""The builtins and the functions of `itertools` that make one iterator of others."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.containers.dicts import Dict, DictView
from barejax.capture.containers.sets import FrozenSet
from barejax.capture.dynamic import lists
from barejax.capture.python import iteration, iterator_polyfills, sources
from barejax.capture.state import iterators
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import Emulated, Stream, holds_traced


def _has_traced_length(iterable: object) -> bool:
    return lists.has_traced_length(force(iterable))


def consume(builtin: Callable[..., object], /, *args: object, **kwargs: Any) -> object:
    """Calls a builtin that takes iterables. The items of an array must be views of it."""
    first = int(builtin is map)
    last = 1 if builtin is enumerate else len(args)
    if builtin in (zip, enumerate, map) and any(map(_has_traced_length, args[first:last])):
        if builtin is enumerate:
            rows = _enumerated(*args, **kwargs)
        else:
            rows = _zipped(*args[first:], **kwargs)
        if not first:
            return rows if isinstance(rows, Stream) else sources.as_iterator(rows)
        if isinstance(rows, Stream):
            return dispatch.call(iterator_polyfills.starmap, args[0], rows)
        return sources.as_iterator(sources.Mapped(rows, lambda x: dispatch.call(args[0], *x)))
    items = [
        iteration.iterate(arg) if first <= i < last else read(arg) for i, arg in enumerate(args)
    ]
    if first:
        items[0] = functools.partial(dispatch.call, items[0])
    result = builtin(*items, **kwargs)
    is_new = isinstance(result, Iterator) and not (args and result is args[0])
    return iterators.new_iterator(result) if is_new else result


for _consumer in (tuple, zip, enumerate, map):
    overload(_consumer)(functools.partial(consume, _consumer))


def _enumerated(iterable: object, start: object = 0) -> Any:
    if isinstance(items := iteration.own_iterator(iterable), Stream):
        return dispatch.call(iterator_polyfills.enumerated, items, start)
    return iteration.combine(enumerate, items, start)


def _zipped(*iterables: object, strict: bool = False) -> Any:
    """One stream can drive the loop, if the others' items can be had by position."""
    parts = list(map(_by_position, iterables))
    parts = list(map(iteration.own_iterator, parts))
    places = [place for place, part in enumerate(parts) if isinstance(part, Stream)]
    if not places:
        return iteration.combine(zip, *parts, strict=strict)
    others = [iteration.as_source(part) for part in parts if part is not parts[places[0]]]
    if None in others or len(places) > 1:
        raise unsupported(
            "`zip` can join a generator with run-time control only with lists, arrays and ranges",
            "Collect the others' items with `list(...)` first.",
        )
    before, after = others[: places[0]], others[places[0] :]
    return dispatch.call(iterator_polyfills.zipped, before, parts[places[0]], after, strict)


def _by_position(iterable: object) -> object:
    """A dict's or a set's items, without the stream that only one part of a `zip` may be."""
    items = force(iterable)
    if isinstance(items, DictView):
        entries = sources.Listed(force(dispatch.call(items._live_entries)))  # type: ignore[arg-type]
        return sources.Mapped(entries, functools.partial(dispatch.call, items._item))
    return dispatch.call(list, items) if isinstance(items, Dict | FrozenSet) else iterable


def _by_polyfill(function: object, polyfill: object, is_always: bool = False) -> None:
    """A polyfill has both forms of a generator. Where the data decide nothing, Python's will do."""

    @overload(function)
    def call(*args: object, **kwargs: object) -> object:
        if is_always or any(map(_has_traced_length, args)):
            return dispatch.call(polyfill, *args, **kwargs)
        if function is itertools.islice and holds_traced(read_all(args[1:])):
            return dispatch.call(polyfill, *args, **kwargs)
        return consume(function, *args) if function is itertools.chain else NotImplemented


_by_polyfill(filter, iterator_polyfills.filtered, is_always=True)
for _name in ("filterfalse", "takewhile", "dropwhile", "compress", "starmap"):
    _by_polyfill(getattr(itertools, _name), getattr(iterator_polyfills, _name), is_always=True)
for _name in ("chain", "islice", "pairwise"):
    _by_polyfill(getattr(itertools, _name), getattr(iterator_polyfills, _name))


@overload(itertools.accumulate)
def _accumulate(iterable: object, func: object = None, *, initial: object = None) -> object:
    return dispatch.call(iterator_polyfills.accumulate, iterable, func or operator.add, initial)


@overload(functools.reduce)
def _fold(function: object, items: object, *start: object) -> object:
    if _has_traced_length(items):
        return dispatch.call(iterator_polyfills.fold, function, items, *start)
    return functools.reduce(
        functools.partial(dispatch.call, function), iteration.iterate(items), *start
    )


@overload(reversed)
def _reversed(sequence: object) -> object:
    sequence = force(sequence)
    if method := dispatch.users_method(sequence, "__reversed__"):
        return dispatch.call(method, sequence)
    if isinstance(sequence, range) or not iteration.as_indexable(sequence):
        return NotImplemented
    return sources.as_iterator(iteration.combine(reversed, sequence))


@overload(iter)
def _iterator(*args: object) -> object:
    """An array hands out its items as they are by then. Only a `for` takes a traced number."""
    if len(args) != 1 or isinstance(items := force(args[0]), range):
        return NotImplemented
    if isinstance(items, Emulated | Stream):
        items = iteration.own_iterator(items)
    if isinstance(items, Stream):
        return items
    source = iteration.as_indexable(items)
    return NotImplemented if source is None else sources.as_iterator(source)


@overload(next)
def _next(iterator: object, *default: object) -> object:
    if isinstance(items := force(iterator), Stream | sources.SingleUse):
        return dispatch.call(iterator_polyfills.first, items, *default)
    return NotImplemented
