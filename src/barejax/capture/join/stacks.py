"""Lists whose length is known only at run time.

Such a list keeps its identity, and holds `Rows` in place of its items. Each array in an item has a
column there, with a row for each item.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read
from barejax.capture.arrays.references import sharing
from barejax.capture.join.abstract import Array
from barejax.capture.join.structures import NULLABLE, Layout, children_of
from barejax.capture.state import allocation, meaning, numbers, symbols, tagging, unions, widths
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import prefer_for_speed
from barejax.capture.state.scopes import Containers
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.unrolling import (
    MOST_UNROLLED,
    Unrolling,
    unroll_any_within,
)
from barejax.capture.state.values import (
    NOTHING,
    PYTHON_NUMBERS,
    GrowingList,
    InPool,
    Maybe,
    cast,
    is_growing,
    is_integer,
    is_kind,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import Dim, core

_T = TypeVar("_T")


def leaves(item: object, layout: Layout) -> Iterator[object]:
    """What `item` has for each column, or NOTHING."""
    if layout is None:
        yield item
        return
    children: Sequence[object]
    if item is NOTHING:
        children = [NOTHING] * len(layout.children)
    elif layout.structure is NULLABLE and isinstance(item, Maybe) and item.absent is None:
        children = item.present, item.value
    elif layout.structure is NULLABLE:
        children = (False, NOTHING) if item is None else (True, item)
    else:
        children = children_of(_frozen(force(item)), layout.structure)
    for child, child_layout in zip(children, layout.children):
        yield from leaves(child, child_layout)


def assembled(values: Iterator[Any], layout: Layout) -> object:
    """Undoes `leaves`."""
    if layout is None:
        return next(values)
    children: list[Any] = [assembled(values, child) for child in layout.children]
    if layout.structure is not NULLABLE:
        made = allocation.note(layout.structure.unflatten(children), layout.sites)
        return made.unboxed() if isinstance(made, InPool) else _frozen(made)
    if not children[1:] or not is_traced(children[0]):
        return children[1] if children[1:] and children[0] else None
    Heap.current().indirect = True
    return Maybe(children[1], traceable(children[0]), None, "this item", caller_location())


def _frozen(container: _T) -> _T:
    """The columns hold a copy of what is in `container`, and would miss a change to it."""
    if not isinstance(container, tuple | InPool) and not current().plain:
        unroll_or_prefer(allocation.mends_for([container] if type(container) is list else []))
        Containers.current().frozen[id(container)] = container
    return container


def unroll_or_prefer(features: Collection[Hashable]) -> None:
    """Unrolls a loop around this point. Under NumPy's meaning, `features` spare a long one that."""
    unroll_any_within(symbols.SHORT_LOOP // 2)
    loops = Unrolling.current().speculations
    if meaning.is_numpy() and any(loop.fits(MOST_UNROLLED) for loop in loops):
        prefer_for_speed(*features)
    unroll_any_within(MOST_UNROLLED)


def columns(items: Any, layout: Layout, types: Sequence[Any]) -> list[Any]:
    """The columns of any list whose items fit `layout`."""
    items = items.value if isinstance(items, GrowingList) else items
    if is_growing(items):
        own = list(items[0].value)
        length = read(own[0]).shape[0]
        found = _widened(iter(own), items[0].layout, layout)
        return [_filled(x, length, kind) for x, kind in zip(found, types)]
    by_column = list(zip(*(leaves(item, layout) for item in items))) or [()] * len(types)
    for cells, kind in zip(by_column, types):
        for cell in {id(x): x for x in cells}.values() if meaning.is_numpy() else ():
            if cell is not NOTHING:
                _require_kept(force(cell), kind)
    return [sharing(stacked(cells, kind), cells) for cells, kind in zip(by_column, types)]


def _widened(own: Iterator[object], layout: Layout, wider: Layout) -> Iterator[object]:
    """The columns for `wider`, in which more may be None. A bool stands for a column of it."""
    if wider is None:
        yield next(own)
    elif wider.structure is not NULLABLE:
        assert layout
        for pair in zip(layout.children, wider.children):
            yield from _widened(own, *pair)
    elif layout is None or layout.structure is not NULLABLE:
        yield True
        yield from _widened(own, layout, wider.children[1])
    else:
        yield next(own)
        for inner in wider.children[1:]:
            is_blank = len(layout.children) == 1
            yield from (
                leaves(NOTHING, inner) if is_blank else _widened(own, layout.children[1], inner)
            )


def _filled(column: object, length: Dim, kind: Array) -> object:
    if column is not True and column is not NOTHING:
        return column
    filled = jnp.full((length, *kind.shape[1:]), column is True, kind.dtype)
    return cast(filled, kind.dtype, kind.weak)


def _require_kept(cell: object, column: Array) -> None:
    """A column has no tags, so it must hold the very value of each number."""
    tagging.require_value_in(cell, column.dtype)
    tagging.require_width(cell)
    is_large = is_integer(cell) and not numbers.within(cell, *unions.exact_range(column.dtype))
    if is_large and is_kind(column, "fc"):
        tagging.promote(jnp.asarray(traceable(cell)), column.dtype, column.weak)


def as_row(item: Any, shape: Sequence[Dim], leading: int = 0) -> Any:
    """`item` as one of `shape`, after its `leading` axes. The program refuses other sizes."""
    for own, size in zip(item.shape[leading:], shape):
        if not core.definitely_equal(own, size):
            unroll_any_within(MOST_UNROLLED)
            check(symbols.as_integer(own) != symbols.as_integer(size), ragged)
    return checked_cast(item, (*item.shape[:leading], *shape))


def ragged() -> CompileError:
    return unsupported(
        "the items of a list of run-time length, and the values of such a dict, must be alike: "
        "numbers, None, arrays with as many axes, lists that the function has made, or tuples "
        "of those",
        "Give all items the same structure, and make a list that is passed in anew with `list`.",
    )


def stacked(cells: Sequence[Any], kind: Array) -> Any:
    shape = kind.shape[1:]
    blank = np.zeros((), kind.dtype).item()
    cells = [(jnp.full(shape, blank) if shape else blank) if x is NOTHING else x for x in cells]
    if cells and all(type(cell) in PYTHON_NUMBERS for cell in cells):
        return fresh(cast(np.array(cells, kind.dtype), kind.dtype, kind.weak))
    rows = [as_row(widths.fitted(read(cell), kind.dtype, kind.weak), shape) for cell in cells]
    if not rows:
        return cast(jnp.zeros((0, *shape), kind.dtype), kind.dtype, kind.weak)
    return jax.lax.concatenate([jax.lax.expand_dims(row, [0]) for row in rows], 0)
