"""Making dicts, sets and deques of run-time values, and giving such values to Python's own."""

import collections
import functools
from collections.abc import Iterator
from typing import Any

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload, overload_methods
from barejax.capture.containers import making
from barejax.capture.containers.deques import Deque
from barejax.capture.dynamic import lists
from barejax.capture.python import indexing, iteration, operators, polyfills, truth
from barejax.capture.state.iterators import new_iterator
from barejax.capture.state.values import Compound, holds_traced, is_traced, is_uncounted

_TAKE_A_KEY = frozenset(("setdefault", "pop", "add", "discard", "remove", "move_to_end"))
_UPDATES = frozenset(
    (
        "update",
        "subtract",
        "difference_update",
        "intersection_update",
        "symmetric_difference_update",
    )
)
_QUERIES = frozenset(
    "union intersection difference symmetric_difference issubset issuperset isdisjoint".split()  # noqa: SIM905
)


def _all_items(iterable: object) -> object:
    """`iterable`, or the items of an iterator of Python's, so that they can be looked at."""
    items = iteration.own_iterator(iterable) if not is_uncounted(force(iterable)) else iterable
    is_pythons = isinstance(items, Iterator) and not is_uncounted(items)
    return list(iteration.iterate(items)) if is_pythons else items


def _construct(kind: Any, /, *args: object, **kwargs: object) -> object:
    first = int(kind is collections.defaultdict)
    if len(args) != first + 1:
        return NotImplemented
    items = _all_items(args[-1])
    if not making.needs_form(items, issubclass(kind, dict) and kind is not collections.Counter):
        return dispatch.call_natively(kind, (*args[:-1], items), kwargs, "builtins")
    made = making.emulated(kind(*args[:first]))
    dispatch.call(made.update if isinstance(kind(), dict) else made._update, items)
    if kwargs:
        dispatch.call(made.update, kwargs)
    return made


for _kind in making.KINDS - {list, collections.deque}:
    overload(_kind)(functools.partial(_construct, _kind))


@overload(collections.deque)
def _deque(*args: object, **kwargs: object) -> object:
    if args and lists.has_traced_length(force(args[0])):
        return dispatch.call(Deque, *args, **kwargs)
    return NotImplemented


def from_keys(kind: Any, /, iterable: object, value: object = None) -> object:
    if not making.needs_form(keys := _all_items(iterable)):
        return kind.fromkeys(read(keys), value)
    return dispatch.call(polyfills.with_keys, making.emulated(kind()), keys, value)


@overload_methods(dict, set, frozenset)
def _method(method: Any, /, *args: object, **kwargs: object) -> object:
    owner, name = method.__self__, method.__name__
    if not args or dispatch.runs_users_code(method):
        return NotImplemented
    if name == "get" and _is_traced_key(read(args[0])):
        key, default = (*args, None)[:2]
        is_known = operators.compare("in", key, owner)
        return truth.choose(is_known, lambda: indexing.get_item(owner, key), lambda: default)
    if name in ("get", *_TAKE_A_KEY) and holds_traced(read_all(args[0])):
        raise making.key_refusal([owner])
    if name not in _UPDATES | _QUERIES:
        return NotImplemented
    are_pairs = isinstance(owner, dict) and not isinstance(owner, collections.Counter)

    def checked(items: Iterator[object]) -> Iterator[object]:
        """Lazily, since a generator may look at what has been added so far."""
        for item in items:
            if making.needs_form([item], are_pairs):
                raise making.key_refusal([owner])
            yield item

    sources = [x if is_uncounted(force(x)) else iteration.own_iterator(x) for x in args]
    if not any(making.needs_form(items, are_pairs) for items in sources):
        lazy = (checked(iteration.iterate(x)) if isinstance(x, Iterator) else x for x in sources)
        return dispatch.call_natively(method, tuple(map(new_iterator, lazy)), kwargs, "builtins")
    if name in _UPDATES or type(owner) not in making.KINDS:
        raise making.key_refusal([owner])
    return dispatch.call(getattr(making.emulated(owner), name), *sources)


def _is_traced_key(key: object) -> bool:
    return is_traced(key) or (isinstance(key, Compound | tuple) and holds_traced(key))
