"""Lists whose length is known only at run time.

Such a list keeps its identity, and holds `Rows` in place of its items. Each array in an item has a
column there, with a row for each item.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read
from barejax.capture.arrays.references import sharing
from barejax.capture.join.abstract import Array
from barejax.capture.join.structures import Layout, children_of
from barejax.capture.state import meaning, numbers, symbols, tagging, unions, widths
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.scopes import Containers
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import MOST_UNROLLED, unroll_any_within
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    GrowingList,
    cast,
    is_growing,
    is_integer,
    is_kind,
    traceable,
)
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Dim, core


def leaves(item: object, layout: Layout) -> Iterator[object]:
    if layout is None:
        yield item
        return
    structure, inner = layout
    _freeze(item := force(item))
    for child, child_layout in zip(children_of(item, structure), inner):
        yield from leaves(child, child_layout)


def assembled(values: Iterator[object], layout: Layout) -> object:
    """Undoes `leaves`."""
    if layout is None:
        return next(values)
    structure, inner = layout
    return _freeze(structure.unflatten([assembled(values, child) for child in inner]))


def _freeze(container: object) -> object:
    """The columns hold a copy of what is in `container`, and would miss a change to it."""
    if not isinstance(container, tuple):
        unroll_any_within(MOST_UNROLLED)
        Containers.current().frozen[id(container)] = container
    return container


def columns(items: Any, layout: Layout, types: Sequence[Any]) -> list[Any]:
    """The columns of any list whose items have `layout`."""
    items = items.value if isinstance(items, GrowingList) else items
    if is_growing(items):
        return list(items[0].value)
    by_column = list(zip(*(leaves(item, layout) for item in items))) or [()] * len(types)
    for cells, kind in zip(by_column, types):
        for cell in {id(x): x for x in cells}.values() if meaning.is_numpy() else ():
            _require_kept(force(cell), kind)
    return [sharing(stacked(cells, kind), cells) for cells, kind in zip(by_column, types)]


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
        "the items of a list of run-time length must be numbers, arrays of one shape, "
        "or tuples of those",
        "Give all items the same shape, or join them with `jnp.concatenate` as they come.",
    )


def stacked(cells: Sequence[Any], kind: Array) -> Any:
    shape = kind.shape[1:]
    if cells and all(type(cell) in PYTHON_NUMBERS for cell in cells):
        return fresh(cast(np.array(cells, kind.dtype), kind.dtype, kind.weak))
    rows = [as_row(widths.fitted(read(cell), kind.dtype, kind.weak), shape) for cell in cells]
    if not rows:
        return cast(jnp.zeros((0, *shape), kind.dtype), kind.dtype, kind.weak)
    return jax.lax.concatenate([jax.lax.expand_dims(row, [0]) for row in rows], 0)
