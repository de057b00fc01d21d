"""What converted code can do with a list whose length is known only at run time."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from barejax.capture.arrays import gathering, slices, windows
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import derived_from, reference_of, sharing
from barejax.capture.dynamic import shape_constraints, subscripts
from barejax.capture.join import stacks
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join_lists
from barejax.capture.join.structures import Layout, Stacked
from barejax.capture.state import deferral, numbers, owners, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import is_in_jax_code, will_mutate
from barejax.capture.state.values import (
    Contents,
    Dimension,
    GrowingList,
    Handle,
    Integer,
    Rows,
    Tracer,
    cast,
    is_array,
    is_growing,
    is_integer,
    is_kind,
    is_plain_sequence,
    is_traced,
    is_traced_array,
    is_uncounted,
    like,
    traceable,
)
from barejax.core.jax_internals import Dim, core

_JOINS = (jnp.stack, jnp.concatenate, jnp.concat, jnp.hstack, jnp.vstack)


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


def _mapped(items: GrowingList, function: Callable[[jax.Array], jax.Array]) -> list[object]:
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
        return _mapped(iterable, lambda column: column)
    if not has_run_time_length(iterable):
        return list(read(iterable))
    return _new([sharing(fresh(read(iterable)), [iterable][: iterable.ndim - 1])], None)


def joined(first: object, second: object) -> list[Any]:
    """`first + second`, where one of them is of traced length."""
    own, other = describe(first), describe(second)
    kind = join_lists(own, other, is_exact=False)
    if kind is None:
        raise stacks.ragged()
    layout, columns = kind.structure.layout, []
    halves = (stacks.columns(half, layout, kind.children) for half in (first, second))
    for type_, *parts in zip(kind.children, *halves):
        arrays = [cast(read(part), type_.dtype, type_.weak) for part in parts]
        arrays = [stacks.as_row(array, type_.shape[1:], leading=1) for array in arrays]
        columns.append(sharing(lax.concatenate(arrays, 0), parts))
    return _new(columns, layout)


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
    return [] if is_empty else _mapped(growing(joined(items, [])), tiled)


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
        return _mapped(items, lambda column: subscripts.read(column, (index,), False))
    window = _window(items, read(rows.value[0]), index)

    def cell(column: Handle) -> object:
        whole = windows.select(column.shape[1:], (), False)
        return as_item(column, windows.read(read(column), [window[0], *whole]))

    return stacks.assembled(map(cell, rows.value), rows.layout)


def as_item(column: Handle, row: jax.Array) -> Contents:
    """Python may have this array under other names too, so it cannot be written to."""
    if row.shape:
        return derived_from(row, reference_of(column), None)
    return numbers.as_python(row) if row.weak_type else row


def set_item(items: GrowingList, index: object, value: object) -> None:
    index = read_all(index)
    if isinstance(index, slice):
        return _set_slice(items, index, as_list(value))
    rows, single = rows_of(items), joined([value], get_item(items, slice(0, 0)))
    columns = []
    for column, new in zip(rows.value, single[0].value):
        window, old = _window(items, column, index), cast(read(column), new.dtype, new.weak_type)
        row = lax.index_in_dim(
            checked_cast(stacks.as_row(new, old.shape[1:], leading=1), (1, *old.shape[1:])),
            0,
            keepdims=False,
        )
        columns.append(sharing(like(windows.write(old, window, row), old), [column, new]))
    return assign(items.value, _new(columns, rows.layout))


def _set_slice(items: GrowingList, part: slice, new: list[object]) -> None:
    if slices.has_unit_step(part):
        start, count, _ = slices.span(part, length(items))
        stop = traceable(start) + traceable(count)
        before, after = (force(get_item(items, s)) for s in (slice(start), slice(stop, None)))
        return assign(items.value, joined(force(joined(before, new)), after))
    rows, given = rows_of(items), joined(new, get_item(items, slice(0, 0)))[0].value

    def assigned(column: Handle, cells: jax.Array) -> Contents:
        old = cast(read(column), cells.dtype, cells.weak_type)
        places = slices.places(part, length(items))
        cells = checked_cast(cells, (*places.shape, *old.shape[1:]))
        return sharing(gathering.scattered(old, [places], lambda at: at.set(cells)), [column])

    return assign(items.value, _new(list(map(assigned, rows.value, given)), rows.layout))


def delete_item(items: GrowingList, index: object) -> None:
    if not isinstance(index := read_all(index), slice):
        _pop(items, index)
    elif slices.has_unit_step(index):
        _set_slice(items, index, [])
    else:
        raise items.refusal()


def _owner(items: list[object] | GrowingList) -> list[object]:
    return items.value if isinstance(items, GrowingList) else items


def extend(items: list[object] | GrowingList, iterable: object) -> None:
    assign(_owner(items), joined(items, as_list(iterable)))


def _append(items: GrowingList, item: object) -> None:
    parts = item if isinstance(item, tuple) else (item,)
    if is_in_jax_code() and any(map(_is_narrowed, parts)):
        deferral.note_retyped_item()
    assign(items.value, joined(items, [item]))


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
    before = joined(force(get_item(items, slice(index))), [item])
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
        return _mapped(items, lambda column: cast(ordered, column.dtype, column.weak_type))
    # Reversing before and after keeps equal items in their order.
    columns = [lax.rev(column, [0]) for column in columns] if reverse else columns
    order = shape_constraints.call_apart_from_empty(jnp.lexsort, columns[::-1])
    order = checked_cast(order, [length(items)])
    order = traceable(length(items)) - 1 - lax.rev(order, [0]) if reverse else order
    return _mapped(items, lambda column: gathering.taken(column, order))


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
    if not is_growing(items):
        return NotImplemented
    if name not in _METHODS:
        raise growing(items).refusal()
    return _METHODS[name](growing(items), *args, **kwargs)


def as_array(items: GrowingList) -> jax.Array:
    """What `jnp.array` makes of the list."""
    rows = rows_of(items)
    columns = (cast(read(column), column.dtype) for column in rows.value)

    def stacked(layout: Layout) -> jax.Array:
        if layout is None:
            return next(columns)
        node = getattr(layout[0], "node_data", lambda: [dict])()
        if not issubclass(node[0], tuple | list):
            raise TypeError("only numbers, arrays and sequences of them make an array")
        return jnp.stack([stacked(inner) for inner in layout[1]], axis=1)

    return stacked(rows.layout)


def as_arrays(
    function: object,
    run: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> tuple[Callable[..., object], tuple[object, ...], dict[str, object]]:
    """`run` and its arguments, for NumPy's `function`, with arrays for lists of traced length."""

    def converted(value: object) -> object:
        if is_growing(value) or isinstance(value, GrowingList):
            return as_array(growing(value))
        if not is_plain_sequence(value):
            return value
        items = list(map(converted, value))
        return value if all(map(operator.is_, items, value)) else type(value)(items)

    args = tuple(map(force, args))
    if args and isinstance(args[0], GrowingList) and any(function is join for join in _JOINS):
        is_empty = symbols.as_integer(length(args[0])) == 0
        check(is_empty, lambda: ValueError("need at least one array to join"))
        run = functools.partial(_join, function)
    return (
        run,
        tuple(map(converted, args)),
        {name: converted(value) for name, value in kwargs.items()},
    )


def _join(
    function: object, rows: jax.Array, axis: int | None = 0, dtype: DTypeLike | None = None
) -> jax.Array:
    """`function` of the items of `rows`."""
    rows = rows if dtype is None else rows.astype(dtype)
    if function is jnp.stack:
        if axis is None:
            raise TypeError("the axis of `stack` must be an integer")
        return jnp.moveaxis(rows, 0, axis)
    if axis is None or (function is jnp.hstack and rows.ndim < 3):
        return gathering.flattened(rows)
    if function is jnp.vstack and rows.ndim < 3:
        return rows if rows.ndim == 2 else lax.expand_dims(rows, [1])
    if rows.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = 1 if function is jnp.hstack else range(rows.ndim - 1)[axis]
    shape = list(rows.shape[1:])
    shape[axis] *= rows.shape[0]
    return gathering.reshaped(jnp.moveaxis(rows, 0, axis), shape)


class Returned:
    """A list among a function's results, which travels as its columns."""

    def __init__(self, columns: Sequence[object], layout: Layout) -> None:
        self.columns, self.layout = columns, layout


def _as_python_list(layout: Layout, columns: Sequence[Any]) -> Any:
    if not all(is_array(column) and isinstance(column.shape[0], int) for column in columns):
        return Returned(columns, layout)
    return [stacks.assembled(iter(cells), layout) for cells in zip(*columns)]


jax.tree_util.register_pytree_node(Returned, lambda r: (r.columns, r.layout), _as_python_list)


def returnable(result: object) -> object:
    def converted(leaf: object) -> object:
        if not isinstance(leaf, GrowingList):
            return leaf
        return Returned([read(column) for column in rows_of(leaf).value], rows_of(leaf).layout)

    return jax.tree.map(converted, result) if Heap.current().has_growing_lists else result
