"""What converted code can do with a list whose length is known only at run time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from barejax.capture.arrays import gathering, slices, windows
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import derived_from, reference_of, sharing
from barejax.capture.dynamic import pools, shape_constraints, subscripts
from barejax.capture.join import stacks
from barejax.capture.join.abstract import Array
from barejax.capture.join.describing import describe
from barejax.capture.join.items import mends_for
from barejax.capture.join.joining import join_lists
from barejax.capture.join.structures import NULLABLE, Address, Layout, LayoutNode, Stacked, nodes
from barejax.capture.state import allocation, deferral, meaning, numbers, owners, symbols
from barejax.capture.state.allocation import Ragged, Sites
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.restart import mendable, prefer
from barejax.capture.state.scopes import is_in_jax_code, will_mutate
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import unroll_any_within
from barejax.capture.state.values import (
    Contents,
    Dimension,
    GrowingList,
    Handle,
    Integer,
    Maybe,
    Rows,
    Tracer,
    cast,
    default_dtype,
    is_array,
    is_growing,
    is_integer,
    is_kind,
    is_traced,
    is_traced_array,
    is_uncounted,
    like,
    traceable,
)
from barejax.core.jax_internals import Dim, core


def growing(items: object) -> GrowingList:
    """How converted code sees `items`, which is known to be a list of traced length."""
    proxy = force(items)
    assert isinstance(proxy, GrowingList)
    return proxy


def rows_of(items: GrowingList) -> Rows:
    return items.value[0]


def length(items: GrowingList) -> Dim:
    return read(rows_of(items).value[0]).shape[0]


def _new(columns: Sequence[Contents], layout: Layout) -> list[object]:
    return Stacked(layout).unflatten(list(columns))


def of_column(items: jax.Array) -> list[object]:
    """A list of the items of a vector, which takes one at a traced position at constant cost."""
    return _new([fresh(items)], None)


def assign(items: list[object], content: list[object]) -> None:
    will_mutate(items)
    owners.Slot(items, owners.CONTENT).set(content)


def mapped(items: GrowingList, function: Callable[[jax.Array], jax.Array]) -> list[object]:
    rows = rows_of(items)
    made = [sharing(fresh(function(read(column))), [column]) for column in rows.value]
    return _new(made, rows.layout)


def has_run_time_length(value: object) -> bool:
    is_open_array = is_traced_array(value) and isinstance(value.shape[0], Dimension)
    return is_open_array or isinstance(value, GrowingList)


def has_traced_length(value: object) -> bool:
    """`has_run_time_length`, or a range or an iterator with a traced number of items."""
    return is_uncounted(value) or has_run_time_length(value)


def as_list(iterable: Any) -> list[object]:
    """A new list of the items of an array or list."""
    if isinstance(iterable := force(iterable), GrowingList):
        return mapped(iterable, lambda column: column)
    if not has_run_time_length(iterable):
        return list(read(iterable))
    return _new([sharing(fresh(read(iterable)), [iterable][: iterable.ndim - 1])], None)


def joined(first: object, second: object) -> list[Any]:
    """`first + second`, as a list of traced length."""
    layout, halves = _aligned(first, second)
    columns = [
        sharing(lax.concatenate([_as_cells(x, type_) for x in parts], 0), parts)
        for type_, *parts in halves
    ]
    return _new(columns, layout)


def _aligned(first: object, second: object) -> tuple[Layout, list[tuple[Array, Any, Any]]]:
    """A layout for the items of both lists. For each of its columns, the kind and their cells."""
    if group := _ragged_group(first, second):
        first, second = _boxed(first, group), _boxed(second, group)
    own, other = describe(first), describe(second)
    kind = join_lists(own, other, is_exact=False)
    if kind is None:
        raise mendable(stacks.ragged(), mends_for([own, other]))
    if any(getattr(x, "shape", ())[1:] for x in kind.children) and not join_lists(own, other):
        unroll_any_within(symbols.SHORT_LOOP)
        prefer(*mends_for([own, other]))  # Or the arrays must turn out to have one shape.
    layout = kind.structure.layout
    halves = (stacks.columns(half, layout, kind.children) for half in (first, second))
    return layout, list(zip(kind.children, *halves))  # type: ignore[arg-type]


def _as_cells(column: Handle, kind: Array) -> jax.Array:
    cells: Any = read(column)
    if meaning.is_numpy() and is_kind(cells, "iu") and is_kind(kind, "fc"):
        is_rounded = jnp.any(cast(cast(cells, kind.dtype).real, cells.dtype) != cells)
        cause = "an integer in this container would be rounded, to take the type of its floats"
        check(is_rounded, lambda: unsupported(cause, "Give all of its numbers one type."))
    return stacks.as_row(cast(cells, kind.dtype, kind.weak), kind.shape[1:], leading=1)


def _ragged_group(*lists: Any) -> Sites:
    """The sites in whose pools these lists are to keep their arrays."""
    own = [owner_of(items) for items in lists]
    found = (node.pool for items in own if is_growing(items) for node in nodes(items[0].layout))
    known = [pool.sites for pool in found if isinstance(pool, pools.ArrayPool)]
    return allocation.group_of(frozenset().union(*known, *map(allocation.sites_of, own)), Ragged)


def keep_arrays_as_needed(items: list[object]) -> None:
    """For a list that has just been made."""
    if items and _ragged_group(items):
        assign(items, joined(items, []))


def _boxed(items: Any, group: Sites) -> object:
    """A list like `items`, in which each array has been copied to a pool and is a `Piece` of it."""
    if not is_growing(items := owner_of(items)):
        boxed = [_boxed_item(item, group, ()) for item in items]
        return allocation.note(boxed, allocation.sites_of(items))
    old, new = iter(items[0].value), list[Any]()

    def laid_out(layout: Layout, place: tuple[int, ...]) -> Layout:
        if layout:
            inner = (_place_in(place, layout, k) for k in range(len(layout.children)))
            return replace(layout, children=tuple(map(laid_out, layout.children, inner)))
        if (column := next(old)).ndim == 1:
            new.append(column)
            return None
        pools.forbid_stores(pool := pools.pool_for(pools.ArrayPool, group, place))
        start, (count, *shape) = _pooled(column, pool), column.shape
        starts = traceable(start) + jnp.arange(count) * traceable(math.prod(shape))
        for cells in (starts, *(jnp.full(count, traceable(size)) for size in shape)):
            new.append(fresh(cast(cells, default_dtype(int), weak=True)))
        return LayoutNode(Address(pools.Piece, pool, column.ndim), (None,) * column.ndim)

    layout = laid_out(items[0].layout, ())
    return items if layout == items[0].layout else _new(new, layout)


def _place_in(place: tuple[int, ...], layout: LayoutNode, child: int) -> tuple[int, ...]:
    return place if layout.structure is NULLABLE else (*place, child)


def _boxed_item(item: object, group: Sites, place: tuple[int, ...]) -> object:
    if isinstance(item, tuple):
        parts = (_boxed_item(part, group, (*place, k)) for k, part in enumerate(item))
        return tuple.__new__(type(item), parts)
    if not is_array(item):
        return item
    pool = pools.pool_for(pools.ArrayPool, group, place)
    if known := pools.piece_of(item):
        if known.pool is pool:
            return known
        prefer(Ragged(group | known.pool.sites))  # In one pool, it is the same array in both lists.
    pools.will_copy(item, pool)
    return pools.Piece(pool, (_pooled(item, pool), *item.shape))


def _pooled(array: Handle, pool: pools.ArrayPool) -> Dim:
    """Appends the items of `array` to `pool`, and gives their start."""
    start = length(growing(pool.items)) if pool.items else 0
    flat = sharing(fresh(gathering.flattened(traceable(read(array)))), [array])
    if pool.items and rows_of(growing(pool.items)).value[0].dtype != flat.dtype:
        raise unsupported("these arrays differ in shape and in type", "Give them one type.")
    assign(pool.items, joined(pool.items, _new([flat], None)))
    return start


def as_stored(item: object) -> object:
    """`item` as a list takes it. That may be None on some paths."""
    return item if isinstance(item, Maybe) and item.absent is None else owner_of(force(item))


def stored_as_rows(items: list[object]) -> GrowingList:
    if not is_growing(items):
        assign(items, joined(items, []))
    return growing(items)


def _repeated(items: object, times: Integer) -> list[object]:
    """`items * times`."""
    count = symbols.count_of(times)

    def tiled(column: jax.Array) -> jax.Array:
        size = column.shape[0] * count
        return gathering.reshaped(
            lax.broadcast(column, core.canonicalize_shape([count])), (size, *column.shape[1:])
        )

    is_empty = type(items) is list and not items
    return [] if is_empty else mapped(growing(joined(items, [])), tiled)


def operate(name: str, left: object, right: object) -> object:
    """`+` and `*` on lists. `NotImplemented` unless the result's length is a traced value."""
    for items, other in ((left, right), (right, left)):
        if name == "add" and isinstance(items, GrowingList) and type(other) in (list, GrowingList):
            return joined(left, right)
        is_open = isinstance(items, GrowingList) or (type(items) is list and is_traced(other))
        if name == "mul" and is_open and is_integer(other):
            return _repeated(items, other)
    return NotImplemented


def _window(items: GrowingList, column: Handle, index: object) -> windows.Window:
    if not is_integer(index):
        raise TypeError("list indices must be integers or slices")
    if not numbers.within(index, 0, length(items) - 1):
        place, size = symbols.as_integer(index), symbols.as_integer(length(items))
        check((place < -size) | (place >= size), lambda: IndexError("list index out of range"))
    return windows.select(column.shape, (index,), is_checked=False)


def get_item(items: GrowingList, index: object) -> Any:
    index, rows = read_all(index), rows_of(items)
    if isinstance(index, slice):
        return mapped(items, lambda column: subscripts.read(column, (index,), False))
    window = _window(items, read(rows.value[0]), index)

    def cell(column: Handle) -> object:
        whole = windows.select(column.shape[1:], (), False)
        return as_item(items.value, column, windows.read(read(column), [window[0], *whole]))

    return stacks.assembled(map(cell, rows.value), rows.layout)


def as_item(items: object, column: Handle, row: jax.Array) -> Contents:
    """Python may have this array under other names too, so it cannot be written to."""
    if row.shape:
        for root in reference_of(column).roots() if allocation.sites_of(items) else ():
            root.mends = frozenset([Ragged(allocation.sites_of(items))])
        return derived_from(row, reference_of(column), None)
    return numbers.as_python(row) if row.weak_type else row


def set_item(items: GrowingList, index: object, value: object) -> None:
    index = read_all(index)
    if isinstance(index, slice):
        return _set_slice(items, index, as_list(value))
    layout, halves = _aligned(items, [as_stored(value)])
    window, columns = _window(items, read(halves[0][1]), index), []
    for kind, column, new in halves:
        old = _as_cells(column, kind)
        row = lax.index_in_dim(_as_cells(new, kind), 0, keepdims=False)
        written = windows.write(old, [window[0], *windows.select(row.shape, (), False)], row)
        columns.append(sharing(like(written, old), [column, new]))
    return assign(items.value, _new(columns, layout))


def _set_slice(items: GrowingList, part: slice, new: list[object]) -> None:
    if slices.has_unit_step(part):
        start, count, _ = slices.span(part, length(items))
        stop = traceable(start) + traceable(count)
        before, after = (force(get_item(items, s)) for s in (slice(start), slice(stop, None)))
        return assign(items.value, joined(force(joined(before, new)), after))
    layout, halves = _aligned(items, new)

    def assigned(kind: Array, column: Handle, given: Handle) -> Contents:
        old, places = _as_cells(column, kind), slices.places(part, length(items))
        cells = checked_cast(_as_cells(given, kind), (*places.shape, *old.shape[1:]))
        return sharing(gathering.scattered(old, [places], lambda at: at.set(cells)), [column])

    return assign(items.value, _new([assigned(*each) for each in halves], layout))


def delete_item(items: GrowingList, index: object) -> None:
    if not isinstance(index := read_all(index), slice):
        _pop(items, index)
    elif slices.has_unit_step(index):
        _set_slice(items, index, [])
    else:
        raise items.refusal()


def owner_of(items: Any) -> Any:
    """The program's own list, if `items` stands for one of traced length."""
    return items.value if isinstance(items, GrowingList) else items


def extend(items: list[object] | GrowingList, iterable: object) -> None:
    assign(owner_of(items), joined(items, as_list(iterable)))


def _append(items: list[object] | GrowingList, item: object) -> None:
    parts = item if isinstance(item, tuple) else (item,)
    if is_in_jax_code() and any(map(_is_narrowed, parts)):
        deferral.note_retyped_item()
    assign(owner_of(items), joined(items, [as_stored(item)]))


def _is_narrowed(item: object) -> bool:
    """Whether `jax.jit` would have a constant here, with more bits than a column holds."""
    if not isinstance(item, Tracer) or not deferral.are_wide(item):
        return False
    return is_kind(item, "fc") or (is_kind(item, "iu") and not numbers.fits(item, item.dtype))


def _pop(items: GrowingList, index: Any = -1) -> object:
    check(symbols.as_integer(length(items)) == 0, lambda: IndexError("pop from empty list"))
    item = get_item(items, index := read(index))
    if isinstance(index, int) and index in (0, -1):
        rest = get_item(items, slice(None, -1) if index else slice(1, None))
    else:
        place = symbols.as_integer(index) % symbols.as_integer(length(items))
        rest = joined(
            *(force(get_item(items, slice(*cut))) for cut in ([place], [place + 1, None]))
        )
    assign(items.value, rest)
    return item


def _insert(items: GrowingList, index: object, item: object) -> None:
    before = joined(force(get_item(items, slice(index))), [as_stored(item)])
    assign(items.value, joined(force(before), force(get_item(items, slice(index, None)))))


def sorted_by(items: GrowingList, keys: GrowingList, reverse: bool) -> list[object]:
    """`keys` holds a number, or a tuple of numbers, for each item."""
    columns = [
        checked_cast(read(column), (length(items), *column.shape[1:]))
        for column in rows_of(keys).value
    ]
    if any(column.ndim > 1 for column in columns):
        raise keys.refusal()
    if keys is items and len(columns) == 1:
        ordered = shape_constraints.call_apart_from_empty(jnp.sort, columns[0], descending=reverse)
        return mapped(items, lambda column: cast(ordered, column.dtype, column.weak_type))
    # Reversing before and after keeps equal items in their order.
    columns = [lax.rev(column, [0]) for column in columns] if reverse else columns
    order = shape_constraints.call_apart_from_empty(jnp.lexsort, columns[::-1])
    order = checked_cast(order, [length(items)])
    order = traceable(length(items)) - 1 - lax.rev(order, [0]) if reverse else order
    return mapped(items, lambda column: gathering.taken(column, order))


_METHODS: dict[str, Callable[..., object]] = {
    "append": _append,
    "clear": lambda items: assign(items.value, []),
    "copy": as_list,
    "extend": extend,
    "insert": _insert,
    "pop": _pop,
    "reverse": lambda items: assign(items.value, get_item(items, slice(None, None, -1))),
}


def call_method(items: list[object], name: str, /, *args: object, **kwargs: object) -> object:
    """`NotImplemented` if Python's own method will do."""
    if name == "extend" and args and has_run_time_length(force(args[0])):
        extend(growing(items) if is_growing(items) else items, *args)
        return None
    if name in ("append", "extend") and len(args) == 1 and _ragged_group(items):
        if name == "append" or (args := (as_list(*args),))[0]:
            _METHODS[name](items, *args)
        return None
    if name == "append" and not is_growing(items) and len(args) == 1 and isinstance(args[0], Maybe):
        will_mutate(items)
        items.append(as_stored(*args))
        return None
    if not is_growing(items):
        return NotImplemented
    if name not in _METHODS:
        raise growing(items).refusal()
    return _METHODS[name](growing(items), *args, **kwargs)
