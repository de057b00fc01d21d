"""Iteration and unpacking. Ranges, arrays and their combinations become `Indexable`s for loops."""

import builtins
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.containers.deques import Deque
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.python import operators
from barejax.capture.python.sources import (
    INT64,
    ArrayRows,
    Indexable,
    Items,
    Listed,
    PooledItems,
    Range,
    Reversed,
    SingleUse,
    Zip,
    as_iterator,
    uncounted,
    uneven,
)
from barejax.capture.state import intervals, meaning, numbers, tagging
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.failures import check
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.iterators import is_known, new_iterator, require_own
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import (
    Dimension,
    Emulated,
    GrowingList,
    Integer,
    Length,
    Progression,
    Stream,
    Tagged,
    Tracer,
    Wrapping,
    is_array,
    is_integer,
    is_kind,
    is_plain_sequence,
    is_traced,
)
from barejax.core.jax_internals import core

# The target of an assignment: None for a name, "*" for a starred one, or a tuple of patterns.
Pattern: TypeAlias = "str | tuple[Pattern, ...] | None"


def _bound(value: Any) -> Integer:
    value = read(value)
    if not isinstance(value, Tracer):
        return value if isinstance(value, Dimension) else range(value).stop
    if not is_integer(value) and not (is_kind(value, "b") and not value.shape):
        raise unsupported(
            f"`range` needs integers, and this is {value.aval.str_short()}",
            "Convert it with `int(...)`.",
        )
    return dispatch.call(operator.index, value)


def make_range(*bounds: Any) -> range | Range:
    if meaning.dialect():  # Numba truncates a float.
        bounds = tuple(dispatch.call(int, x) for x in bounds)
    tagging.require_integers(*bounds)
    bounds = tuple(dispatch.call(operator.index, x) if isinstance(x, Tagged) else x for x in bounds)
    if not 1 <= len(bounds) <= 3 or not any(is_traced(read(bound)) for bound in bounds):
        return range(*map(read, bounds))
    known: list[Any] = list(map(_bound, bounds))
    start, stop, step = (0, known[0], 1) if len(known) == 1 else (*known, 1)[:3]
    is_zero = operators.compare("eq", step, 0)
    check(is_zero, lambda: ValueError("range() arg 3 must not be zero"))
    limits = _item_bounds(start, stop, step)
    distance = numbers.distance(read(bounds[0]), read(bounds[1])) if len(bounds) > 1 else None
    if distance is not None and not is_traced(step):
        return Range(start, step, len(range(0, distance, step)), limits)
    length: Integer
    span = operators.binary("sub", stop, start) if is_traced(start) or start else stop
    if not is_traced(step) and abs(step) == 1:
        length = span if step == 1 else operators.unary("neg", span)
    elif numbers.within(step, 1, math.inf) and is_traced(step):
        length = operators.binary("floordiv", operators.binary("sub", span, 1), step)
        length = operators.binary("add", length, 1)
    elif is_traced(step):  # This rounds up.
        length = operators.binary("floordiv", operators.unary("neg", span), step)
        length = operators.unary("neg", length)
    else:
        span = span if step > 0 else operators.unary("neg", span)
        length = operators.binary(
            "floordiv", operators.binary("add", span, abs(step) - 1), abs(step)
        )
    length = core.max_dim(length, 0) if isinstance(length, Dimension) else length
    return Range(start, step, length, limits)


def _item_bounds(start: Integer, stop: Integer, step: Integer) -> Bounds | None:
    first, last = numbers.facts(start).bounds, numbers.facts(stop).bounds
    if not first or not last or not intervals.contains(INT64, intervals.union(first, last)):
        return None
    if numbers.within(step, 0, math.inf):
        return first[0], max(first[0], last[1] - 1)
    if numbers.within(step, -math.inf, 0):
        return min(first[1], last[0] + 1), first[1]
    return intervals.union(first, last)


def range_length(source: Indexable) -> Integer:
    return (
        dispatch.call(max, source.length, 0) if isinstance(source.length, Tracer) else source.length
    )


def as_indexable(iterable: object) -> Indexable | None:
    if isinstance(iterable, PooledList):
        return PooledItems(iterable)
    if isinstance(iterable, Wrapping | Deque):
        iterable = own_iterator(iterable)
    if isinstance(iterable, Indexable):
        return iterable.taken() if isinstance(iterable, SingleUse) else iterable
    if isinstance(iterable, range):
        return Range(iterable.start, iterable.step, len(iterable))
    if isinstance(iterable, Progression):
        return Range(iterable.start, iterable.step, iterable.length)
    if is_array(iterable) and type(iterable) is not np.matrix:
        return ArrayRows(iterable)
    if isinstance(iterable, Encoded) and iterable.is_sequence():
        return Items(iterable)
    return Listed(iterable) if isinstance(iterable, GrowingList) else None


def as_source(iterable: object) -> Indexable | None:
    """`as_indexable`, and lists and tuples too, whose items Python may have to hand out."""
    return Listed(iterable) if is_plain_sequence(iterable) else as_indexable(iterable)


def _shortest(lengths: Sequence[Any]) -> Length:
    finite = [length for length in lengths if length is not math.inf]
    if not finite:
        return math.inf
    least = finite[0]
    for length in finite[1:]:
        has_tracer = isinstance(least, Tracer) or isinstance(length, Tracer)
        least = dispatch.call(min, least, length) if has_tracer else core.min_dim(least, length)
    return least


def combine(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
    """A call of `enumerate`, `zip`, `reversed` or `itertools.count` that only a loop will see."""
    if current().plain:
        return function(*args, **kwargs)
    if function is itertools.count and not kwargs:
        return Range(read(args[0]) if args else 0, read(args[1]) if args[1:] else 1, math.inf)
    # Python finds that strict lists differ once it has run through the shorter.
    source = as_indexable if kwargs.get("strict") else as_source
    is_builtin = any(function is x for x in (builtins.enumerate, builtins.reversed, builtins.zip))
    iterables = args[:1] if function is builtins.enumerate else args
    if any(map(_is_streamed, iterables)):
        args = tuple(as_iterator(x) if isinstance(x, Zip | Reversed) else x for x in args)
        return dispatch.call(function, *args, **kwargs)
    parts: list[Any] = [source(force(arg)) for arg in iterables if is_builtin]
    if function is builtins.enumerate and parts and parts[0] and set(kwargs) <= {"start"}:
        start = _bound(args[1] if len(args) > 1 else kwargs.get("start", 0))
        return Zip([Range(start, 1, math.inf), parts[0]], parts[0].length)
    if function is builtins.reversed and len(parts) == 1 and parts[0]:
        return Reversed(parts[0])
    if function is builtins.zip and parts and all(parts) and set(kwargs) <= {"strict"}:
        for part in parts[1:] if kwargs.get("strict") else ():
            differ = operators.compare("ne", range_length(part), range_length(parts[0]))
            check(differ, uneven)
        return Zip(parts, _shortest([part.length for part in parts]), bool(kwargs.get("strict")))
    if any(part and is_traced(part.length) for part in parts):
        raise uncounted()
    args = tuple(as_iterator(x) if isinstance(x, Zip | Reversed) else x for x in args)
    return dispatch.call(function, *args, **kwargs)


def _is_streamed(iterable: object) -> bool:
    items = force(iterable)
    items = items.contents if isinstance(items, Wrapping) else items
    return isinstance(items, Stream | Emulated) and not isinstance(items, PooledList)


def own_iterator(iterable: object) -> Any:
    """What the user's `__iter__` gives, and else `iterable` itself."""
    iterable = force(iterable)
    method = dispatch.users_method(iterable, "__iter__")
    if not method or isinstance(iterable, Iterator):
        return iterable
    items = dispatch.call(method, iterable)
    is_new = isinstance(items, Iterator) and not is_known(items)
    return new_iterator(items) if is_new else items


def iterate(iterable: object, pattern: Pattern = None) -> Any:
    """Something that Python can iterate over, whose items fit the target that `pattern` shows."""
    items = own_iterator(iterable)
    if isinstance(items, Iterator) and not isinstance(items, SingleUse | Stream):
        require_own(items)
    elif not isinstance(items, range) and not current().plain:
        items = as_indexable(items) or items
    return (unpack(item, pattern) for item in items) if pattern else items


def unpack(value: Any, pattern: Pattern = None) -> object:
    if not isinstance(pattern, tuple) or not pattern:
        return value
    value = iterate(value)
    if isinstance(value, Indexable) and is_traced(value.length) and "*" not in pattern:
        differs = operators.compare("ne", range_length(value), len(pattern))
        message = f"expected {len(pattern)} values to unpack"
        check(differs, lambda: ValueError(message))
        value = [value.item(position, {}) for position in range(len(pattern))]
    if not any(isinstance(part, tuple) for part in pattern):
        return value
    items = list(value)
    if "*" in pattern:
        star = pattern.index("*")
        pattern = pattern[:star] + (None,) * (len(items) - len(pattern) + 1) + pattern[star + 1 :]
    return list(map(unpack, items, pattern)) if len(items) == len(pattern) else items
