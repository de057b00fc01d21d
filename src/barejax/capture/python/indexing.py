"""The one place where items are read and assigned."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import slices, windows
from barejax.capture.arrays.buffers import Buffer, View, buffer_of, fresh, make_view
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists, subscripts
from barejax.capture.join import cases
from barejax.capture.python import operators, tables
from barejax.capture.state import numbers, symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check, raised
from barejax.capture.state.scopes import is_mapped, will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.unrolling import (
    FEW_TRIPS,
    MOST_UNROLLED_TRIPS,
    Unrolling,
    unroll_if_within,
)
from barejax.capture.state.values import (
    ARRAYS,
    GrowingList,
    Tracer,
    default_dtype,
    holds_traced,
    is_array,
    is_integer,
    is_kind,
    is_numeric,
    is_traced,
    traceable,
    type_text,
)
from barejax.core.jax_internals import core

Index = tuple[Any, ...]

# On an axis no longer than this, a masked pass over all of it beats a slice of run-time size.
_SHORT_AXIS = 128


def _index(index: Any) -> Index:
    def part(item: Any) -> Any:
        if isinstance(item, GrowingList):
            return lists.as_array(item)
        if isinstance(item, list | tuple | range):
            return (
                jnp.asarray(item) if holds_traced(item) else np.asarray(item, None if item else int)
            )
        return item

    index = read_all(index)
    return tuple(map(part, index if isinstance(index, tuple) else (index,)))


def _is_basic(index: Index) -> bool:
    return all(p is None or p is Ellipsis or isinstance(p, slice) or is_integer(p) for p in index)


def _holds(index: Index, test: Callable[[Any], bool]) -> bool:
    parts = (
        p
        for part in index
        for p in ((part.start, part.stop, part.step) if isinstance(part, slice) else (part,))
    )
    return any(map(test, parts))


def _has_tracer(index: Index) -> bool:
    return _holds(index, lambda part: isinstance(part, Tracer))


def get_item(container: Any, index: Any) -> Any:
    if cases.has_choice(container, index):
        return cases.by_case(get_item, container, index)
    container = force(container)
    if is_array(container) and not current().plain:
        return _get_from_array(buffer_of(container), _index(index))
    if isinstance(container, GrowingList):
        return lists.get_item(container, index)
    if method := dispatch.users_method(container, "__getitem__"):
        return dispatch.call(method, container, index)
    index = read_all(index)
    require_constant_text(index)
    if _resizes_at_run_time(container, index, None):
        unroll_if_within(numbers.common_loop(index.start, index.stop), MOST_UNROLLED_TRIPS)
        return lists.get_item(force(lists.joined(container, [])), index)
    if is_traced(index) and isinstance(container, tables.TABLES):
        return tables.look_up(container, traceable(index))
    if isinstance(container, dict):
        tables.require_constant_key(index)
    if isinstance(container, dict) and hasattr(container, "__missing__"):
        will_mutate(container)
    return container[index]


def _get_from_array(buffer: Buffer, index: Index) -> Any:
    if not _is_basic(index):
        array = buffer.read()
        if current().checks:
            _check_index_arrays(array.shape, index)
        if subscripts.is_needed(array.shape, index):
            return fresh(subscripts.read(array, index, False))
        is_constant = isinstance(array, np.ndarray) and not _holds(index, is_traced)
        result = array[index] if is_constant else jnp.asarray(array)[index]
        return fresh(result) if result is array else result
    view = buffer.view
    is_row = view and view.index is not None and all(map(is_integer, view.index))
    if view and is_row and not (view.is_scanned and buffer.value is buffer.root.value):
        return _get_from_array(view.base, (*view.index, *index))  # type: ignore[misc]
    result = _select(buffer.read(), index)
    return make_view(result, _view(buffer, index)) if is_array(result) else result


def _select(array: Any, index: Index) -> Any:
    if isinstance(array, np.ndarray) and not _holds(index, is_traced):
        try:
            return array[index]
        except IndexError as error:
            raise raised(error) from None
    if subscripts.is_needed(array.shape, index):
        return subscripts.read(array, index, current().checks)
    is_sized = symbols.is_data_sized(array) or _holds(index, symbols.is_from_data)
    if not is_sized and not _has_tracer(index) and not any(map(is_traced, index)):
        if current().checks:
            windows.select(array.shape, index, is_checked=True)
        return jnp.asarray(array)[index]
    if isinstance(array, np.ndarray) and is_kind(array, "biu") and array.size <= FEW_TRIPS:
        # Small tables of integers tend to hold sizes and axes.
        unroll_if_within(numbers.common_loop(*index) if array.ndim == len(index) else None, 8)
    window = windows.select(array.shape, index, current().checks)
    return _reshaped(windows.read(traceable(array), window), windows.shape_of(window, index))


def _reshaped(block: Any, shape: Sequence[Any]) -> Any:
    return block if core.definitely_equal_shape(block.shape, shape) else lax.reshape(block, shape)


def _view(base: Buffer, index: Index, is_scanned: bool = False) -> View:
    parts = windows.spelled_out(index, base.origin.ndim)
    first = next(i for i, part in enumerate([*parts, None]) if not is_integer(part))
    is_run = all(isinstance(p, slice) and p.step is None for p in parts[first:])
    is_dense = is_run and all(p.start is None and p.stop is None for p in parts[first + 1 :])

    def write(whole: Any, part: Any) -> Any:
        return _assigned(whole, index, part)

    contiguous = is_dense and (base.view is None or base.view.contiguous)
    return View(base, lambda whole: _select(whole, index), write, index, contiguous, is_scanned)


def scanned_row(array: Any, position: Any, row: Any, stamp: Any) -> Any:
    """`array[position]`. It is `row`, unless the array has been assigned to since `stamp`."""
    buffer = buffer_of(array)
    if buffer.root.value is not stamp:
        return get_item(array, position)
    return make_view(row, _view(buffer, (position,), is_scanned=True)) if row.shape else row


def _check_index_arrays(shape: Sequence[Any], index: Index) -> None:
    axis = 0
    for part in windows.spelled_out(index, len(shape)):
        if is_integer(part) or (
            is_array(part) and is_kind(part, "iu") and not core.definitely_equal(part.size, 0)
        ):
            _check_indices(traceable(part), axis, shape[axis])
        axis += windows.axes_taken(part)


def checked_index(shape: Sequence[Any], index: Any) -> Index:
    _check_index_arrays(shape, index := _index(index))
    return index


def _check_indices(indices: Any, axis: int, size: Any) -> None:
    xp: Any = jnp if is_traced(indices) or is_traced(size) else np
    flat = xp.ravel(xp.asarray(indices)).astype(default_dtype(int))
    outside = (flat < -traceable(size)) | (flat >= traceable(size))

    def culprit() -> Any:
        if isinstance(flat.size, int):
            return flat[outside.argmax()]
        return jnp.max(flat, where=outside, initial=np.iinfo(flat.dtype).min)

    check(outside.any(), lambda: windows.out_of_range(culprit(), axis, size))


def set_item(container: Any, index: Any, value: Any) -> None:
    if cases.has_choice(index):
        cases.by_case(lambda key: set_item(container, key, value), index)
        return
    container = force(container)
    is_plain = current().plain and not isinstance(container, jax.Array)
    if is_array(container) and not is_plain:
        _set_in_array(buffer_of(container), _index(index), read_all(value))
    elif isinstance(container, GrowingList):
        lists.set_item(container, index, value)
    elif method := dispatch.users_method(container, "__setitem__"):
        dispatch.call(method, container, index, value)
    elif isinstance(container, ARRAYS) and is_numeric(container) and not is_plain:
        raise unsupported("an array with no axes cannot be assigned to", "Assign to the variable.")
    elif is_traced(index := read_all(index)) and isinstance(container, list):
        tables.assign(container, traceable(index), value)
    elif is_traced(index) and isinstance(container, dict) and container:
        tables.assign_to_key(container, traceable(index), value)
    elif _resizes_at_run_time(container, index, value):
        unroll_if_within(numbers.common_loop(index.start, index.stop), MOST_UNROLLED_TRIPS)
        lists.set_item(lists.stored_as_rows(container), index, value)
    else:
        require_constant_text(index)
        if isinstance(container, dict):
            tables.require_constant_key(index)
        is_reference = isinstance(container, Tracer | jax.Ref)
        if not is_reference:
            will_mutate(container)
        container[index] = read_all(value) if is_reference else value


def _resizes_at_run_time(container: Any, index: Any, value: Any) -> bool:
    if type(container) is not list or not container or not isinstance(index, slice):
        return False
    return _holds((index,), is_traced) or lists.has_run_time_length(force(value))


def delete_item(container: Any, index: Any) -> None:
    container = force(container)
    if method := dispatch.users_method(container, "__delitem__"):
        dispatch.call(method, container, index)
    elif isinstance(container, GrowingList):
        lists.delete_item(container, index)
    elif type(container) is list and container and _holds(_index(index), is_traced):
        lists.delete_item(lists.stored_as_rows(container), index)
    else:
        will_mutate(container)
        del container[read_all(index)]


def _set_in_array(buffer: Buffer, index: Index, value: Any) -> None:
    if _suits_masking(buffer, index, value):
        _update_masked(buffer, index, lambda _: value)
        return
    is_constant = isinstance(buffer.root.value, np.ndarray) and not holds_traced(value)
    is_window = _is_basic(index) and not subscripts.is_needed(buffer.origin.shape, index)
    if not is_window or (is_constant and not _holds(index, is_traced)):
        buffer.write(_assigned(buffer.read(), index, value))
        return
    # The window moves out to the array that has the data, so that only these items are written.
    window = windows.select(buffer.origin.shape, index, is_checked=True)
    block = _fitted(value, buffer.origin, windows.shape_of(window, index))
    block = _reshaped(block, windows.shape_of(window))
    while view := buffer.view:
        shape = view.base.origin.shape
        if view.axes is not None:
            window, block = windows.untransposed(window, block, view.axes)
        elif (
            view.index is None
            or any(part is None for part in view.index)
            or subscripts.is_needed(shape, view.index)
        ):
            break
        else:
            window = windows.compose(windows.select(shape, view.index, True), window)
        buffer = view.base

    def change(whole: Any) -> Any:
        return windows.write(traceable(whole), window, block)

    buffer.write(change(buffer.read()), change)


def _assigned(array: Any, index: Index, value: Any) -> Any:
    """A copy of `array` after `array[index] = value`."""
    if isinstance(array, np.ndarray) and not holds_traced(value) and not _holds(index, is_traced):
        array = array.copy()
        Unrolling.current().python_trips += array.size >> 14
        try:
            array[index] = value
        except IndexError as error:
            raise raised(error) from None
        return array
    array = jnp.asarray(traceable(array))
    if subscripts.is_needed(array.shape, index):
        _check_index_arrays(array.shape, index)
        return subscripts.updated(array, index, lambda at, to: at.set(_fitted(value, array, to)))
    if _is_basic(index):
        window = windows.select(array.shape, index, is_checked=True)
        block = _fitted(value, array, windows.shape_of(window, index))
        return windows.write(array, window, _reshaped(block, windows.shape_of(window)))
    _check_index_arrays(array.shape, index)
    value = _converted(value, array)
    if symbols.is_data_sized(value):
        value = _fitted(value, array, jax.eval_shape(lambda: array[index]).shape)
    return array.at[index].set(value)


def _converted(value: Any, array: Any) -> Any:
    value = lists.as_array(value) if isinstance(value, GrowingList) else value
    value = jnp.asarray(value) if isinstance(value, list | tuple | range) else traceable(value)
    if not is_numeric(value):
        raise TypeError(f"an array of numbers cannot hold a {type(value).__name__}")
    if is_kind(array, "iuf") and jnp.iscomplexobj(value):
        raise unsupported(
            f"this assigns a complex value to an array of {array.dtype}",
            "Make the array complex, or assign the value's `.real`.",
        )
    if type(value) is int and is_kind(array, "iu"):
        value = default_dtype(array.dtype).type(value)
    return operators.like(value, array)


def _fitted(value: Any, array: Any, shape: Sequence[Any]) -> Any:
    value = symbols.agreeing(_converted(value, array), shape)
    extra = max(value.ndim - len(shape), 0)
    if all(core.definitely_equal(size, 1) for size in value.shape[:extra]):
        value = _reshaped(value, value.shape[extra:])
        if all(
            core.definitely_equal_one_of_dim(a, (1, b))
            for a, b in zip(value.shape[::-1], shape[::-1])
        ):
            return jnp.broadcast_to(value, shape)
    raise unsupported(
        f"a value of type {type_text(value.shape, value.dtype)} does not fit "
        f"the selection, of type {type_text(tuple(shape), value.dtype)}",
        "Give the value a shape that broadcasts to the selection's.",
    )


def _is_mask(part: Any) -> bool:
    if isinstance(part, slice):
        return not windows.has_constant_size(part)
    return isinstance(part, Tracer) and is_kind(part, "b")


def _suits_masking(buffer: Buffer, index: Index, operand: Any) -> bool:
    """Whether a selection of run-time size gets one value, so that its size is not needed."""
    if not any(map(_is_mask, index)) or isinstance(operand, GrowingList):
        return False
    shape = buffer.origin.shape
    parts = windows.spelled_out(index, len(shape))
    loose = [part for part in parts if _is_mask(part)]
    bounds = [b for p in loose if isinstance(p, slice) for b in (p.start, p.stop, p.step)]
    unroll_if_within(numbers.common_loop(*bounds), symbols.SHORT_LOOP)
    last = max(i for i, part in enumerate(parts) if _is_mask(part))
    operand = _converted(operand, buffer.origin) if isinstance(operand, list | tuple) else operand
    if jnp.ndim(traceable(operand)) > sum(isinstance(p, slice) for p in parts[last + 1 :]):
        return False
    masks = sum(isinstance(part, Tracer) for part in loose)
    if not _is_basic(tuple(part for part in parts if not _is_mask(part))) or masks > 1:
        return False
    return bool(masks) or is_mapped() or all(isinstance(n, int) and n <= _SHORT_AXIS for n in shape)


def _update_masked(buffer: Buffer, index: Index, update: Callable[[Any], Any]) -> None:
    shape = buffer.origin.shape
    parts = windows.spelled_out(index, len(shape))
    whole: list[Any] = []
    mask, axis, kept = jnp.asarray(True), 0, 0
    rank = sum(1 if p is None else windows.axes_taken(p) for p in parts if not is_integer(p))
    for part in parts:
        taken = windows.axes_taken(part)
        whole += [slice(None)] * taken if _is_mask(part) else [part]
        if _is_mask(part):
            own = _slice_mask(part, shape[axis]) if isinstance(part, slice) else part
            subscripts.check_mask(own, shape[axis : axis + taken])
            own = checked_cast(own, shape[axis : axis + taken])
            mask = mask & lax.expand_dims(own, range(taken, rank - kept))
        axis += taken
        kept += 1 if part is None else 0 if is_integer(part) else taken
    items = jnp.asarray(_select(buffer.read(), tuple(whole)))
    _set_in_array(
        buffer, tuple(whole), jnp.where(mask, _fitted(update(items), items, items.shape), items)
    )


def _slice_mask(part: slice, size: Any) -> Any:
    (start, stop, step), places = slices.limits(part, size), jnp.arange(size)
    inside = jnp.where(
        step > 0, (places >= start) & (places < stop), (places <= start) & (places > stop)
    )
    return inside if part.step is None else inside & ((places - start) % step == 0)


def update_item(container: Any, index: Any) -> Callable[[str, Any], None]:
    """Starts `container[index] += operand`. The result takes the operator and the operand."""
    container = force(container)
    is_numeric_array = is_array(container) and not current().plain
    # What a mask selects is read only if the operand turns out to need it.
    is_masked = is_numeric_array and not cases.has_choice(index)
    is_masked = is_masked and any(map(_is_mask, _index(index)))
    early = None if is_masked else get_item(container, index)

    def finish(name: str, operand: Any) -> None:
        if is_masked and _suits_masking(buffer_of(container), _index(index), read(operand)):
            return _update_masked(
                buffer_of(container), _index(index), lambda x: operators.binary(name, x, operand)
            )
        item: Any = get_item(container, index) if is_masked else early
        combine: Any = operators.binary if is_numeric_array else operators.augment
        result = combine(name, item, operand)
        if (
            is_numeric_array
            and is_array(item)
            and not jnp.can_cast(result.dtype, item.dtype, "same_kind")
        ):
            raise unsupported(
                f"a result of {result.dtype} cannot be stored in an array of {item.dtype}",
                "Make the array with that type, or convert the result with `.astype`.",
            )
        return set_item(container, index, result)

    return finish
