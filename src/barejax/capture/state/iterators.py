"""Keeps each iterator in the scope that made it: its hidden state cannot be undone or carried."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from barejax.capture.state import allocation, meaning, outer, reachability
from barejax.capture.state.restart import mendable
from barejax.capture.state.scopes import Scopes, TraceScope, control
from barejax.capture.state.session import State, unsupported
from barejax.capture.state.values import Flag, Stream

_T = TypeVar("_T")


@dataclass
class _Iterators(State):
    # By id: the iterator, which so keeps its id, and the branch or loop that made it.
    homes: dict[int, tuple[object, TraceScope | None]] = field(default_factory=dict)
    generators: list[object] = field(default_factory=list)  # Those that could have been streams.


def new_iterator(iterator: _T) -> _T:
    """Notes that the innermost traced branch or loop has made `iterator`."""
    _Iterators.current().homes[id(iterator)] = iterator, control()
    return iterator


def new_generator(generator: _T, site: allocation.Site) -> _T:
    """`new_iterator`, for one that Python runs and that `site` could make as a stream."""
    _Iterators.current().generators.append(allocation.note(generator, frozenset([site])))
    return new_iterator(generator)


def as_streams(iterator: object) -> set[Hashable]:
    """The features that make streams of the generators from which `iterator` takes its items."""
    generators = _Iterators.current().generators
    found = reachability.reachable([iterator], generators)
    return allocation.mends_for(x for x in generators if id(x) in found)


def is_known(iterator: object) -> bool:
    return id(iterator) in _Iterators.current().homes


def require_own(iterator: object) -> None:
    """Refuses an outer iterator: taking an item from it could not be undone."""
    is_exported = outer.Outer.current().caller is outer.Caller.C
    if outer.is_known(iterator) and (meaning.is_numpy() or is_exported):
        raise unsupported(
            "this takes items from an iterator or generator that outlives the call",
            "Take the items outside the compiled function, and pass them in.",
        )
    if _Iterators.current().homes.get(id(iterator), (None, None))[1] is not control():
        error = unsupported(
            "this takes items from an iterator or generator in a run-time branch or loop",
            "Put the items in an array beforehand, and index that.",
        )
        raise mendable(error, as_streams(iterator))


def take_stream(stream: Stream) -> Callable[[Callable[[object], Flag]], object] | None:
    """What runs `stream`, for the one loop that may have it. None if one has run it to its end."""
    home = _Iterators.current().homes[id(stream)][1]
    between = list(itertools.takewhile(lambda x: x is not home, reversed(Scopes.current().stack)))
    if any(scope.is_loop for scope in between):
        require_own(stream)
    produce, stream.produce = stream.produce, None
    if produce is None:
        return None if stream.is_exhausted else next(stream)
    stream.is_exhausted = control() is home
    return produce
