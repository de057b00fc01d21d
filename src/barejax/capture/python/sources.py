"""What a loop runs over: sources of items, any of which it can get from its position."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import jax
import numpy as np

from barejax.capture.arrays.reading import force
from barejax.capture.calls import dispatch
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.dynamic import lists
from barejax.capture.join import stacks
from barejax.capture.python import array_items, indexing, operators, scalars, truth
from barejax.capture.state import intervals
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.failures import check
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.iterators import new_iterator, require_own
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import FEW_ITERATIONS
from barejax.capture.state.values import (
    Contents,
    Counted,
    Flag,
    GrowingList,
    Handle,
    Integer,
    Length,
    Progression,
    Rows,
    Tracer,
    is_growing,
    is_traced,
)
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim, core

# By the id of an array that a loop scans: its row in this iteration, and the versions of its roots.
Scanned: TypeAlias = Mapping[int, tuple[jax.Array, Sequence[Contents]]]

INT64 = intervals.limits_of(np.int64)


class Indexable(Counted):
    """A source of `length` items, any of which a loop can get from its position."""

    def item(self, position: Integer, rows: Scanned) -> object:
        """`rows` has the item at `position` of some of the `arrays`, by id."""
        raise NotImplementedError

    def arrays(self) -> list[Handle]:
        """The arrays of which each iteration takes the next item."""
        return []

    def listed(self) -> "list[Listed]":
        """The lists among its sources. Their lengths may change while a loop runs."""
        return []

    def has(self, position: Integer) -> Flag:
        """Whether there is an item at `position`, with the lists as they are now."""
        return self.length is math.inf or operators.compare("lt", position, self.length)

    def is_resized(self) -> bool:
        return any(x.is_resized() for x in self.listed())

    def known_items(self) -> Iterator[object]:
        """The items, up to the first of which only the compiled code can tell if it is there."""
        positions = itertools.takewhile(lambda k: self.has(k) is True, itertools.count())
        return (self.item(position, {}) for position in positions)

    def __iter__(self) -> Iterator[object]:
        if is_traced(self.length):
            raise uncounted()
        return self._all_items()

    def _all_items(self) -> Iterator[object]:
        count = 0
        for item in self.known_items():
            count += 1
            yield item
        if self.has(count) is not False:
            raise uncounted()


def uncounted() -> CompileError:
    return unsupported(
        "the number of items here is known only at run time, "
        "so they cannot be collected or handed out one by one",
        "Use a `for` statement, and `append` to a list or assign to an array's items.",
    )


def _operate(name: str, left: Integer, right: Integer, sure: Bounds | None) -> Integer:
    if sure and isinstance(left, Tracer) | isinstance(right, Tracer):
        return scalars.binary(name, left, right, sure)  # type: ignore[return-value]
    return operators.binary(name, left, right)


@dataclass
class Range(Progression, Indexable):
    bounds: Bounds | None = None  # Of its items. With them, no item needs a check for overflow.

    def item(self, position: Integer, rows: Scanned) -> object:
        is_shifted = is_traced(self.start) or self.start
        if is_traced(self.step) or self.step != 1:
            sure = self.bounds and (INT64 if is_shifted else self.bounds)
            position = _operate("mul", position, self.step, sure)
        return _operate("add", self.start, position, self.bounds) if is_shifted else position


@dataclass
class ArrayRows(Indexable):
    array: Handle

    def __post_init__(self) -> None:
        self.length = self.array.shape[0]

    def item(self, position: Integer, rows: Scanned) -> object:
        if id(self.array) in rows:
            return array_items.scanned_row(self.array, position, *rows[id(self.array)])
        return indexing.get_item(self.array, position)

    def arrays(self) -> list[Handle]:
        return [self.array]


@dataclass
class Items(Indexable):
    sequence: Encoded

    def __post_init__(self) -> None:
        self.length = dispatch.call(len, self.sequence)

    def item(self, position: Integer, rows: Scanned) -> object:
        return indexing.get_item(self.sequence, position)


class Listed(Indexable):
    """The items of a list or a tuple, each as it is when its turn comes."""

    def __init__(self, items: Sequence[object] | GrowingList) -> None:
        self._items = items.value if isinstance(items, GrowingList) else items
        self._rows: Rows | None = self._items[0] if is_growing(self._items) else None
        self.length = self.length_now()
        # Only a long table of numbers of one type is worth a loop of the compiled code's.
        self.is_short = self._rows is None and not _is_long_table(self._items)

    def length_now(self) -> Dim:
        items = force(self._items)
        return lists.length(items) if isinstance(items, GrowingList) else len(self._items)

    def is_resized(self) -> bool:
        return not core.definitely_equal(self.length, self.length_now())

    def has(self, position: Integer) -> Flag:
        if type(position) is int and not is_growing(self._items):
            return position < len(self._items)
        return operators.compare("lt", position, self.length_now())

    def item(self, position: Integer, rows: Scanned) -> object:
        if type(position) is int and not is_growing(self._items):
            return self._items[position]
        if not rows or self._rows is None or not self._items or self._items[0] is not self._rows:
            return indexing.get_item(self._items, position)
        cells = (
            lists.as_item(self._items, column, rows[id(column)][0]) for column in self._rows.value
        )
        return stacks.assembled(cells, self._rows.layout)

    def arrays(self) -> list[Handle]:
        return [] if self._rows is None else list(self._rows.value)

    def listed(self) -> "list[Listed]":
        return [self]


class PooledItems(Listed):
    """The same for a list in a pool, which any change to the lengths there may have resized."""

    def __init__(self, items: PooledList) -> None:
        self._items, self._rows, self.is_short = items, None, False  # type: ignore[assignment]
        self.length, self._lengths = self.length_now(), items.pool.lengths[0]
        self._pool = items.pool

    def length_now(self) -> Dim:
        return dispatch.call(len, self._items)

    def is_resized(self) -> bool:
        return self._pool.lengths[0] is not self._lengths

    def has(self, position: Integer) -> Flag:
        return operators.compare("lt", position, self.length_now())

    def item(self, position: Integer, rows: Scanned) -> object:
        return indexing.get_item(self._items, position)


def has_item(source: Indexable, position: Integer) -> Flag:
    return source.has(position)


def item_at(source: Indexable, position: Integer) -> object:
    return source.item(position, {})


def _is_long_table(items: Sequence[object]) -> bool:
    return len(items) > FEW_ITERATIONS and set(map(type, items)) in ({int}, {float}, {complex})


class Derived(Indexable):
    """Its items are made of those of one other source."""

    inner: Indexable

    def listed(self) -> list[Listed]:
        return self.inner.listed()

    def has(self, position: Integer) -> Flag:
        return self.inner.has(position)


@dataclass
class Open(Derived):
    """The items of `inner` for a loop that resizes its lists, and so asks `has` before each."""

    inner: Indexable
    length: Length = math.inf

    def item(self, position: Integer, rows: Scanned) -> object:
        return self.inner.item(position, {})

    def is_resized(self) -> bool:
        return False


@dataclass
class Zip(Indexable):
    parts: Sequence[Indexable]
    length: Length
    is_strict: bool = False

    def item(self, position: Integer, rows: Scanned) -> object:
        return tuple(part.item(position, rows) for part in self.parts)

    def arrays(self) -> list[Handle]:
        return [array for part in self.parts for array in part.arrays()]

    def listed(self) -> list[Listed]:
        return [items for part in self.parts for items in part.listed()]

    def has(self, position: Integer) -> Flag:
        for part in self.parts[1:] if self.is_strict else ():
            check(operators.compare("ne", part.has(position), self.parts[0].has(position)), uneven)
        return truth.both(True, *(functools.partial(part.has, position) for part in self.parts))


def uneven() -> ValueError:
    return ValueError("zip() arguments have different lengths")


class Mapped(Derived):
    """The items of `inner`, each passed through `convert`."""

    def __init__(self, inner: Indexable, convert: Callable[[Any], object]) -> None:
        self.inner, self._convert, self.length = inner, convert, inner.length

    def item(self, position: Integer, rows: Scanned) -> object:
        return self._convert(self.inner.item(position, rows))

    def arrays(self) -> list[Handle]:
        return self.inner.arrays()


class SingleUse(Indexable):
    """An iterator over a traced number of items. It keeps no place, so one loop may have it."""

    def __init__(self, inner: Indexable) -> None:
        self._inner: Indexable | None = inner
        self.length = inner.length

    def taken(self) -> Indexable:
        require_own(self)
        inner, self._inner = self._inner, None
        return inner or next(self)

    def __next__(self) -> NoReturn:
        raise unsupported(
            "an iterator over a run-time number of items can only be given to one loop",
            "Keep the position in a variable, and use subscripts.",
        )


def as_iterator(source: Indexable) -> object:
    """What takes the place of Python's iterator over the items of `source`."""
    return new_iterator(SingleUse(source) if is_traced(source.length) else iter(source))


@dataclass
class Rest(Derived):
    """The items of `inner` after the first few."""

    inner: Indexable
    skipped: int

    def __post_init__(self) -> None:
        self.length = self.inner.length - self.skipped

    def item(self, position: Integer, rows: Scanned) -> object:
        return self.inner.item(operators.binary("add", position, self.skipped), {})

    def has(self, position: Integer) -> Flag:
        return self.inner.has(operators.binary("add", position, self.skipped))


@dataclass
class Reversed(Derived):
    inner: Indexable

    def __post_init__(self) -> None:
        self.length = self.inner.length

    def item(self, position: Integer, rows: Scanned) -> object:
        return self.inner.item(self._mirrored(position), {})

    def has(self, position: Integer) -> Flag:
        is_left = operators.compare("lt", position, self.length)
        return truth.both(is_left, lambda: self.inner.has(self._mirrored(position)))

    def _mirrored(self, position: Integer) -> Integer:
        return operators.binary("sub", operators.binary("sub", self.length, 1), position)


def is_for_python(source: Indexable) -> bool:
    """Whether Python is to hand out its items, for as long as it knows that there are more."""
    return not is_traced(source.length) and any(items.is_short for items in source.listed())
