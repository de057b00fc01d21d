"""The methods of Python's strings, lists and tuples."""

import itertools
from collections.abc import Callable, Mapping
from types import BuiltinMethodType

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload, overload_type
from barejax.capture.containers import making
from barejax.capture.dynamic import lists
from barejax.capture.overloads import container_calls
from barejax.capture.python import (
    formatting,
    iteration,
    iterator_polyfills,
    polyfills,
    tables,
)
from barejax.capture.state import numbers
from barejax.capture.state.encoding import decoded
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.text import guarded
from barejax.capture.state.unrolling import MOST_UNROLLED, unroll_if_within
from barejax.capture.state.values import (
    holds_traced,
    is_growing,
    is_plain_sequence,
    is_traced,
    is_uncounted,
)

_SEARCHES = frozenset(("pop", "index", "count", "remove"))
_POLYFILLS = {"count": polyfills.count_of, "index": polyfills.index_of, "remove": polyfills.remove}


@overload(str.join)
def _join(separator: str, parts: object, /) -> str:
    items = (decoded(force(part), "`join`") for part in iteration.iterate(decoded(parts, "`join`")))
    return guarded(str.join(separator, items))


@overload(str.format)
def _format(template: str, /, *args: object, **kwargs: object) -> str:
    return formatting.fill(template, args, kwargs)


@overload(str.format_map)
def _format_map(template: str, fields: Mapping[str, object], /) -> str:
    return formatting.fill(template, (), fields)


_OF_STRINGS: dict[str, Callable[..., str]] = {
    "join": _join,
    "format": _format,
    "format_map": _format_map,
}


@overload_type(BuiltinMethodType)
def _method(method: BuiltinMethodType, /, *args: object, **kwargs: object) -> object:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, str) and name in _OF_STRINGS:
        return _OF_STRINGS[name](owner, *args, **kwargs)
    is_search = is_plain_sequence(owner) and name in _POLYFILLS and len(args) == 1
    if is_search and holds_traced(read_all((owner, args))):
        return dispatch.call(_POLYFILLS[name], owner, *args)
    if (
        type(owner) is list
        and (result := _list_method(owner, name, args, kwargs)) is not NotImplemented
    ):
        return result
    if name == "fromkeys" and owner in making.KINDS:
        return container_calls.from_keys(owner, *args, **kwargs)
    if name == "from_iterable" and owner is itertools.chain:
        return dispatch.call(iterator_polyfills.chained, *args)
    if isinstance(owner, list | tuple) and name in _SEARCHES and args:
        tables.require_constant_key(read_all(args[0]))
    return NotImplemented


def _list_method(
    items: list[object], name: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    if name == "sort":
        ordered = dispatch.call(sorted, items, *args, **kwargs)
        if is_growing(items):
            lists.assign(items, ordered)
        else:
            will_mutate(items)
            items[:] = ordered
        return None
    if name == "extend" and len(args) == 1 and is_uncounted(force(args[0])):
        return dispatch.call(polyfills.extend, items, *args)
    if name in ("pop", "insert") and items and args and is_traced(place := read(args[0])):
        unroll_if_within(numbers.facts(place).loop, MOST_UNROLLED)
        lists.stored_as_rows(items)
    return lists.call_method(items, name, *args, **kwargs)
