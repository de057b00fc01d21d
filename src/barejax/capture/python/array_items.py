"""Reads and assigns the items of an array, through whatever reference it has."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import slices, windows
from barejax.capture.arrays.copies import copied, fresh
from barejax.capture.arrays.reading import read, read_all
from barejax.capture.arrays.references import (
    Reference,
    RootReference,
    assign_all,
    derived_from,
    reference_of,
    unfollowable,
    view_of,
)
from barejax.capture.arrays.views import Overrun, View, all_positions
from barejax.capture.arrays.windows import Span, Window
from barejax.capture.dynamic import list_arrays, shape_constraints, subscripts
from barejax.capture.python import scalars
from barejax.capture.state import deferral, intervals, meaning, numbers, symbols, widths
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check, raised
from barejax.capture.state.scopes import is_in_jax_code, is_mapped
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.unrolling import (
    FEW_ITERATIONS,
    Unrolling,
    unroll_if_within,
)
from barejax.capture.state.values import (
    Contents,
    GrowingList,
    Poison,
    Tracer,
    default_dtype,
    holds_traced,
    is_array,
    is_contents,
    is_integer,
    is_kind,
    is_numeric,
    is_traced,
    like,
    traceable,
    type_text,
)
from barejax.core.jax_internals import Dim, core

Index = tuple[Any, ...]

# On an axis no longer than this, a masked pass over all of it beats a slice of run-time size.
_SHORT_AXIS = 128


def as_index(index: Any) -> Index:
    def part(item: Any) -> Any:
        if isinstance(item, GrowingList):
            return list_arrays.as_array(item)
        if isinstance(item, list | tuple | range):
            return (
                jnp.asarray(item) if holds_traced(item) else np.asarray(item, None if item else int)
            )
        return item

    index = read_all(index)
    return tuple(map(part, index if isinstance(index, tuple) else (index,)))


def _is_basic(index: Index) -> bool:
    return all(p is None or p is Ellipsis or isinstance(p, slice) or is_integer(p) for p in index)


def holds(index: Index, test: Callable[[Any], bool]) -> bool:
    parts = (
        p
        for part in index
        for p in ((part.start, part.stop, part.step) if isinstance(part, slice) else (part,))
    )
    return any(map(test, parts))


def _has_tracer(index: Index) -> bool:
    return holds(index, lambda part: isinstance(part, Tracer))


def _is_checked(reference: Reference, index: Index) -> bool:
    """Whether a read out of range raises. It is clamped on a line that `jax.jit` would run."""
    if (checks := current().semantics.checks) is not None:
        return checks
    known = [numbers.facts(part) for part in index if isinstance(part, Tracer)]
    is_pythons = any(number.is_python and not number.is_deferred for number in known)
    return reference.is_numpy or is_pythons or not is_in_jax_code()


def load(reference: Reference, index: Index) -> Any:
    """`array[index]`. Integers and slices give a view, and only the items picked are read."""
    result = _load(reference, index, _is_checked(reference, index))
    for root in reference.roots():
        root.is_loaded = True
    if meaning.is_numpy() or not isinstance(result, Tracer) or result is reference.handle:
        return result
    array = reference.at_hand()
    if array is not None and widths.is_exact(array) and not holds(index, _is_jaxs):
        # An item of NumPy's array is NumPy's, although a loop has made its position traced.
        select = functools.partial(_exact_items, array, index)
        numbers.amend(result, exact=select, **numbers.origin(array, *index))
        dtype = result.dtype
        if is_integer(result) and isinstance(array, np.ndarray) and array.size:
            numbers.amend(result, bounds=(int(array.min()), int(array.max())))
        elif not is_contents(result) and dtype in (np.int32, np.uint32):
            numbers.amend(result, bounds=intervals.limits_of(np.dtype(f"{dtype.kind}8")))
    return result


def _is_jaxs(part: object) -> bool:
    return not widths.is_exact(part)


def _exact_items(array: Contents, index: Index) -> jax.Array:
    whole = jnp.asarray(traceable(widths.exact(array)))
    return (
        _select(whole, index, False) if _is_basic(index) else subscripts.read(whole, index, False)
    )


def _load(reference: Reference, index: Index, is_checked: bool) -> Any:
    reference.is_used, array = True, reference.at_hand()
    if not _is_basic(index):
        return _gather(reference, array, index, is_checked)
    if isinstance(array, np.ndarray) and not holds(index, is_traced):
        return _select(array, index, is_checked)  # If that is a view, NumPy's strides say of what.
    if not reference.cases:
        result = _select(array, index, is_checked)
        derive = functools.partial(_select, index=index, is_checked=False)
        return derived_from(result, reference, derive) if is_contents(result) else result
    shape = reference.handle.shape
    is_row = all(map(is_integer, index))
    if array is not None and is_row and len(index) == len(shape):
        return _select(array, index, is_checked)
    window = windows.select(shape, index, is_checked)
    select = _selecting(shape, index, window, is_checked)
    if array is None:
        _require_items(shape, window)
        result = reference.read(lambda view: select(view).read())
    else:
        result = _select(array, index, is_checked, window)
    # An item of a row is read from the root, so that its derivative costs one item too.
    is_handy = array is not None and not (is_row and isinstance(reference, RootReference))
    return view_of(result, reference, select, is_handy) if is_contents(result) else result


def _gather(reference: Reference, array: Contents | None, index: Index, is_checked: bool) -> Any:
    """`array[index]`, for an index that holds arrays."""
    shape = reference.handle.shape
    if is_checked:
        _check_index_arrays(shape, index)
    if array is None and (at := _positions(shape, index)):
        return reference.read(lambda view: view.gathered(at))
    array = reference.contents()
    if subscripts.is_needed(shape, index):
        return fresh(subscripts.read(array, index, False))
    is_static = isinstance(array, np.ndarray) and not holds(index, is_traced)
    result = array[index] if is_static else jnp.asarray(array)[index]
    return copied(result) if result is array else result


def _positions(shape: Sequence[Dim], index: Index) -> list[jax.Array] | None:
    """For each axis, where the items are that integer arrays select. Others are clamped.

    None for an index that costs the whole array anyway, as a mask does.
    """
    are_integers = all(is_integer(x) or (is_array(x) and is_kind(x, "iu")) for x in index)
    if are_integers and len(index) == len(shape):
        parts = shape_constraints.call(jnp.broadcast_arrays, *map(symbols.as_integer, index))
        sizes = map(symbols.as_integer, shape)
        return [jnp.clip(jnp.where(x < 0, x + n, x), 0, n - 1) for x, n in zip(parts, sizes)]
    if subscripts.is_needed(shape, index):
        return None
    return [grid[index] for grid in all_positions(shape)]


def _select(array: Any, index: Index, is_checked: bool, window: Window | None = None) -> Any:
    """`array[index]`, for integers and slices. They select `window`, if that is known already."""
    if isinstance(array, np.ndarray) and not holds(index, is_traced):
        try:
            return array[index]
        except IndexError as error:
            raise raised(error) from None
    if subscripts.is_needed(array.shape, index):
        return subscripts.read(array, index, is_checked and not window)
    is_sized = symbols.is_data_sized(array) or holds(index, symbols.is_from_data)
    if not is_sized and not _has_tracer(index) and not any(map(is_traced, index)):
        if is_checked and not window:
            windows.select(array.shape, index, is_checked=True)
        return jnp.asarray(array)[index]
    if isinstance(array, np.ndarray) and is_kind(array, "biu") and array.size <= FEW_ITERATIONS:
        # Small tables of integers tend to hold sizes and axes.
        unroll_if_within(numbers.common_loop(*index) if array.ndim == len(index) else None, 8)
    window = window or windows.select(array.shape, index, is_checked)
    return _reshaped(windows.read(traceable(array), window), windows.shape_of(window, index))


def _reshaped(block: Any, shape: Sequence[Any]) -> Any:
    return block if core.definitely_equal_shape(block.shape, shape) else lax.reshape(block, shape)


def _selecting(
    shape: Sequence[Dim], index: Index, window: Window, is_checked: bool
) -> Callable[[View], View]:
    """From a view of `shape` to its part `index`, which selects `window`."""
    parts, spans = windows.spelled_out(index, len(shape)), iter(window)
    taken = enumerate(zip((part for part in parts if part is not None), window, shape))
    overruns = [
        Overrun(
            functools.partial(windows.is_outside, part, span.start, size),
            functools.partial(windows.out_of_range, part, axis, size),
        )
        for axis, (part, span, size) in taken
        if span.size is None and not is_checked and not numbers.within(part, 0, size - 1)
    ]
    chosen = [None if part is None else next(spans) for part in parts]
    return lambda view: view.indexed(chosen, overruns)


def _require_items(shape: Sequence[Dim], window: Window) -> None:
    """An integer index is clamped to an item, so there must be one."""
    for axis, (size, span) in enumerate(zip(shape, window)):
        if span.size is None and not symbols.is_sure(lambda: size >= 1):  # noqa: B023
            error = IndexError(f"axis {axis} is too short, with size 0")
            check(symbols.as_integer(size) == 0, lambda: error)  # noqa: B023


def scanned_row(array: Any, position: Any, row: Any, versions: Sequence[Contents]) -> Any:
    """`array[position]`. It is `row`, unless the array has been assigned to since `versions`."""
    reference = reference_of(array)
    has_twin = not meaning.is_numpy() and widths.is_exact(read(array))
    if has_twin or not reference.has_versions(versions):
        return load(reference, (position,))
    if not row.shape:
        return row
    if not reference.cases:
        return derived_from(
            row, reference, functools.partial(_select, index=(position,), is_checked=False)
        )
    spans = [Span(position), *(Span(0, size) for size in row.shape)]
    return view_of(row, reference, lambda view: view.indexed(spans), is_handy=True)


def _check_index_arrays(shape: Sequence[Any], index: Index) -> None:
    axis = 0
    for part in windows.spelled_out(index, len(shape)):
        if is_integer(part) or (
            is_array(part) and is_kind(part, "iu") and not core.definitely_equal(part.size, 0)
        ):
            _check_indices(traceable(part), axis, shape[axis])
        axis += windows.axes_taken(part)


def _check_indices(indices: Any, axis: int, size: Any) -> None:
    xp: Any = jnp if is_traced(indices) or is_traced(size) else np
    indices = xp.asarray(indices).astype(default_dtype(int))
    outside = (indices < -traceable(size)) | (indices >= traceable(size))

    def culprit() -> Any:
        if isinstance(indices.size, int):
            return indices.ravel()[outside.argmax()]
        return jnp.max(indices, where=outside, initial=np.iinfo(indices.dtype).min)

    check(outside.any(), lambda: windows.out_of_range(culprit(), axis, size))


def assign(reference: Reference, index: Index, value: Any) -> None:
    """`array[index] = value`, as a store to each root that the array may show."""
    parts = [
        (part.start, part.stop, part.step) if isinstance(part, slice) else part for part in index
    ]
    known = numbers.facts(value)
    if (
        known.loop
        and widths.may_not_fit(value, default_dtype(int))
        and numbers.within(value, *intervals.COUNT)
    ):
        deferral.prefer_own_types(known.loop)  # NumPy's array may well hold what JAX's cannot.
    with storing(reference, parts, value):
        _assign(reference, index, value)


@contextmanager
def storing(reference: Reference, *sources: object) -> Iterator[None]:
    """Around a store. If NumPy would have made it in 64 bits, the new versions say so."""
    before = [(root, root.value) for root in reference.roots()]
    yield
    for root, old in before if not meaning.is_numpy() else ():
        if not isinstance(old, Poison) and widths.is_exact(old):
            deferral.note_lost_twin(root.value, old, *jax.tree.leaves(sources))


def _assign(reference: Reference, index: Index, value: Any) -> None:
    reference.is_used, array = True, reference.handle
    if not reference.cases:
        raise unfollowable(reference)
    if suits_masking(reference, index, value):
        update_masked(reference, index, lambda _: value)
    elif _is_static(reference) and not holds_traced(value) and not holds(index, is_traced):
        reference.store(lambda view: _assigned_by_numpy(view, index, value))
    elif _is_basic(index):
        window = windows.select(array.shape, index, is_checked=True)
        block = _fitted(value, array, windows.shape_of(window, index))
        select = _selecting(array.shape, index, window, is_checked=True)
        reference.store(lambda view: select(view).stored(like(block, view.root.origin)))
    elif not isinstance(reference, RootReference) and (at := _positions(array.shape, index)):
        _check_index_arrays(array.shape, index)
        block = _fitted(value, array, at[0].shape)
        reference.store(lambda view: view.scattered(at, like(block, view.root.origin)))
    else:
        assign_all(reference, _assigned(reference.contents(), index, value))


def update_at(reference: Reference, index: Index, update: Callable[..., jax.Array]) -> None:
    """Stores `update(array, index)`, which changes only the items at `index`."""
    reference.is_used, shape = True, reference.handle.shape
    _check_index_arrays(shape, index)
    if not isinstance(reference, RootReference) and (at := _positions(shape, index)):
        reference.store(lambda view: like(view.updated_at(at, update), view.root.origin))
    else:
        assign_all(reference, update(reference.contents(), index))


def _is_static(reference: Reference) -> bool:
    view, *others = reference.cases.values()
    return not others and view.is_static and isinstance(view.root.value, np.ndarray)


def _assigned_by_numpy(view: View, index: Index, value: Any) -> np.ndarray:
    """The next version of a static root."""
    version = np.asanyarray(view.root.read()).copy()
    Unrolling.current().python_iterations += version.size >> 14
    try:
        (version if view.is_root else view.on_numpy(version))[index] = value
    except IndexError as error:
        raise raised(error) from None
    return version


def _assigned(array: Contents, index: Index, value: Any) -> jax.Array:
    """`array` after `array[index] = value`, for an index that holds arrays."""
    array = jnp.asarray(traceable(array))
    _check_index_arrays(array.shape, index)
    if subscripts.is_needed(array.shape, index):
        return subscripts.updated(array, index, lambda at, to: at.set(_fitted(value, array, to)))
    value = _converted(value, array)
    if symbols.is_data_sized(value):
        value = _fitted(value, array, jax.eval_shape(lambda: array[index]).shape)
    return array.at[index].set(value)


def _converted(value: Any, array: Any) -> Any:
    value = list_arrays.as_array(value) if isinstance(value, GrowingList) else value
    if is_traced(value) and numbers.facts(value).is_python and is_kind(array, "iuf"):
        is_real = scalars.type_of(value) is not complex
        value = widths.fitted(value, default_dtype(array.dtype)) if is_real else value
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
    return like(value, array)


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


def is_mask(part: Any) -> bool:
    if isinstance(part, slice):
        return not windows.has_constant_size(part)
    return isinstance(part, Tracer) and is_kind(part, "b")


def suits_masking(reference: Reference, index: Index, operand: Any) -> bool:
    """Whether a selection of run-time size gets one value, so that its size is not needed."""
    if not any(map(is_mask, index)) or isinstance(operand, GrowingList):
        return False
    shape = reference.handle.shape
    parts = windows.spelled_out(index, len(shape))
    loose = [part for part in parts if is_mask(part)]
    bounds = [b for p in loose if isinstance(p, slice) for b in (p.start, p.stop, p.step)]
    unroll_if_within(numbers.common_loop(*bounds), symbols.SHORT_LOOP)
    last = max(i for i, part in enumerate(parts) if is_mask(part))
    operand = (
        _converted(operand, reference.handle) if isinstance(operand, list | tuple) else operand
    )
    if jnp.ndim(traceable(operand)) > sum(isinstance(p, slice) for p in parts[last + 1 :]):
        return False
    masks = sum(isinstance(part, Tracer) for part in loose)
    if not _is_basic(tuple(part for part in parts if not is_mask(part))) or masks > 1:
        return False
    # A masked pass stores to every item, and other threads may be storing to some of an argument's.
    is_short = all(isinstance(n, int) and n <= _SHORT_AXIS for n in shape)
    is_own = all(root.argument is None for root in reference.roots())
    return bool(masks) or is_mapped() or (is_short and is_own)


def update_masked(reference: Reference, index: Index, update: Callable[[Any], Any]) -> None:
    shape = reference.handle.shape
    parts = windows.spelled_out(index, len(shape))
    whole: list[Any] = []
    mask, axis, kept = jnp.asarray(True), 0, 0
    rank = sum(1 if p is None else windows.axes_taken(p) for p in parts if not is_integer(p))
    for part in parts:
        taken = windows.axes_taken(part)
        whole += [slice(None)] * taken if is_mask(part) else [part]
        if is_mask(part):
            own = _slice_mask(part, shape[axis]) if isinstance(part, slice) else part
            subscripts.check_mask(own, shape[axis : axis + taken])
            own = checked_cast(own, shape[axis : axis + taken])
            mask = mask & lax.expand_dims(own, range(taken, rank - kept))
        axis += taken
        kept += 1 if part is None else 0 if is_integer(part) else taken
    items = jnp.asarray(load(reference, tuple(whole)))
    assign(
        reference, tuple(whole), jnp.where(mask, _fitted(update(items), items, items.shape), items)
    )


def _slice_mask(part: slice, size: Any) -> Any:
    (start, stop, step), places = slices.limits(part, size), jnp.arange(size)
    inside = jnp.where(
        step > 0, (places >= start) & (places < stop), (places <= start) & (places > stop)
    )
    return inside if part.step is None else inside & ((places - start) % step == 0)
