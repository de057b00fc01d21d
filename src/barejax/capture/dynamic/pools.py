"""Pools: the items of many lists, or of many arrays, one after another in one list.

What is in a pool is known by a few integers, which a list of traced length can hold. A pool belongs
to the whole capture, and a branch or loop carries its lists as it would any other.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from barejax.capture.arrays import gathering
from barejax.capture.arrays.references import (
    RootReference,
    derived_from,
    reference_of,
    view_of,
)
from barejax.capture.arrays.roots import Root
from barejax.capture.arrays.views import View
from barejax.capture.arrays.windows import Span
from barejax.capture.state import allocation, symbols
from barejax.capture.state.allocation import Sites
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import Scopes
from barejax.capture.state.session import LastingState, unsupported
from barejax.capture.state.values import Contents, Handle, InPool, Pool

_Kind = TypeVar("_Kind", "ListPool", "ArrayPool")


class ListPool(Pool):
    """Each list has a start among the `items`, a length, and room for some length."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.items, self.starts, self.lengths, self.rooms = (_pools_list() for _ in range(4))
        allocation.note(self.items, frozenset([frozenset([sites])]))


class ArrayPool(Pool):
    def __init__(self, sites: Sites) -> None:
        self.sites, self.items = sites, _pools_list()


def _pools_list() -> list[Any]:
    items: list[Any] = []
    Heap.current().pooled[id(items)] = items
    return items


@dataclass
class _Pools(LastingState):
    by_key: dict[Hashable, Pool] = field(default_factory=dict)
    # By the id of the reference of an array that has been taken from a pool.
    origins: dict[int, tuple[object, "Piece"]] = field(default_factory=dict)
    copied: set[Root] = field(default_factory=set)  # The roots whose items are in a pool.
    shown: dict[Pool, set[Root]] = field(default_factory=dict)  # Those under its writable views.
    read_only: set[Pool] = field(default_factory=set)


def pool_for(kind: type[_Kind], sites: Sites, place: Hashable = None) -> _Kind:
    """`place` tells apart the arrays in one item of a list."""
    pools, key = _Pools.current().by_key, (kind.__name__, sites, place)
    if key not in pools:
        pools[key] = kind(sites)
    return pools[key]  # type: ignore[return-value]


class Piece(InPool):
    """An array in a pool. Its `parts` are its start, and then its shape."""

    def unboxed(self) -> Contents:
        start, *sizes = self.parts
        shape = gathering.factors([symbols.count_of(size) for size in sizes])
        column, state = reference_of(self.pool.items[0].value[0]), _Pools.current()

        def select(view: View) -> View:
            run = view.indexed([Span(symbols.as_integer(start), math.prod(shape))])
            return run.reshaped(shape) or run

        array = select(*column.cases.values()).read()
        if self.pool in state.read_only:
            array = derived_from(array, column, lambda _: select(*column.cases.values()).read())
        else:
            array = view_of(array, column, select, is_handy=False)
            reference_of(array).is_joined = True  # Another view may stand for the same array.
            state.shown.setdefault(self.pool, set()).update(column.roots())
        state.origins[id(reference_of(array))] = reference_of(array), self
        return array


def piece_of(array: Handle) -> Piece | None:
    """What `array` is in its pool, if it was taken from one."""
    return _Pools.current().origins.get(id(reference_of(array)), (None, None))[1]


def will_copy(array: Handle, pool: ArrayPool) -> None:
    """If `pool` may get the items of `array` twice, a store to one copy would miss the other."""
    state, reference = _Pools.current(), reference_of(array)
    loops = [scope.first_serial for scope in Scopes.current().stack if scope.is_loop]
    is_new = isinstance(reference, RootReference) and not reference.root.is_home
    roots = reference.roots()
    if not is_new or roots[0] in state.copied or roots[0].serial < max(loops, default=0):
        forbid_stores(pool)
    state.copied.update(roots)


def forbid_stores(pool: ArrayPool) -> None:
    (state := _Pools.current()).read_only.add(pool)
    if any(root.stores for root in state.shown.get(pool, ())):
        raise unsupported(
            "this array may be in a list of run-time length twice, and an item of that list is "
            "assigned to",
            "Put a `.copy()` of it in the list.",
        )
