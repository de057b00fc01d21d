"""Polyfills for the iterators of the builtins and of `itertools`, as generators.

So each can be a stream, and take its items from one. The annotations are Python's view.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from barejax.capture.python.sources import Indexable, has_item, item_at, uneven

__barejax_polyfills__ = True

_Test: TypeAlias = Callable[[Any], object]


def first(items: Iterable[object], *default: object) -> object:
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration


def fold(function: Callable[[Any, Any], object], items: Iterable[object], *start: object) -> object:
    total = start[0] if start else None
    for item in items:
        total = item if not start and total is None else function(total, item)
    if not start and total is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def enumerated(items: Iterable[object], position: int) -> Iterator[tuple[int, object]]:
    for item in items:
        yield position, item
        position += 1


def zipped(
    before: Sequence[Indexable], items: Iterable[object], after: Sequence[Indexable], strict: bool
) -> Iterator[tuple[object, ...]]:
    """As in Python, `items` is not asked for one more once a source before it has run out."""
    count = 0
    if strict or _all_have(before, 0):
        for item in items:
            if not _all_have([*before, *after], count):
                if strict:
                    raise uneven()
                return
            yield (*[item_at(x, count) for x in before], item, *[item_at(x, count) for x in after])
            count += 1
            if not strict and not _all_have(before, count):
                return
    if strict and any([has_item(source, count) for source in (*before, *after)]):  # noqa: C419
        raise uneven()


def _all_have(sources: Sequence[Indexable], position: int) -> bool:
    return all([has_item(source, position) for source in sources])  # noqa: C419


def starmap(function: Callable[..., object], rows: Iterable[Any]) -> Iterator[object]:
    for row in rows:
        yield function(*row)


def filtered(test: _Test | None, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if item if test is None else test(item):
            yield item


def filterfalse(test: _Test | None, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if not (item if test is None else test(item)):
            yield item


def compress(data: Iterable[object], selectors: Iterable[object]) -> Iterator[object]:
    for item, is_selected in zip(data, selectors):
        if is_selected:
            yield item


def takewhile(test: _Test, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        if not test(item):
            return
        yield item


def dropwhile(test: _Test, items: Iterable[object]) -> Iterator[object]:
    has_started = False
    for item in items:
        has_started = has_started or not test(item)
        if has_started:
            yield item


def chain(*iterables: Iterable[object]) -> Iterator[object]:
    for items in iterables:
        yield from items


def chained(iterables: Iterable[Iterable[object]]) -> Iterator[object]:
    for items in iterables:
        yield from items


def islice(items: Iterable[object], *bounds: Any) -> Iterator[object]:
    start, stop, step = (None, *bounds, None) if len(bounds) == 1 else (*bounds, None)[:3]
    start, step = 0 if start is None else start, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step not zero")
    if stop is not None and max(start, stop) == 0:
        return
    for position, item in enumerate(items):
        is_within = position >= start and (stop is None or position < stop)
        if is_within and (position - start) % step == 0:
            yield item
        if stop is not None and position + 1 >= max(start, stop):
            return


def pairwise(items: Iterable[object]) -> Iterator[tuple[object, object]]:
    last = None
    for item in items:
        if last is not None:
            yield last[0], item
        last = (item,)


def accumulate(
    items: Iterable[object], function: Callable[[Any, Any], object], total: object
) -> Iterator[object]:
    if total is not None:
        yield total
    for item in items:
        total = item if total is None else function(total, item)
        yield total
