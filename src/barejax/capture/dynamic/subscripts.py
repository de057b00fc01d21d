"""Subscripts that JAX cannot take: masks, and steps and index arrays beside traced sizes.

Such a subscript is applied in stages: a window of integers and slices, then each slice that has a
step, and then the index arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from barejax.capture.arrays import gathering, slices, windows
from barejax.capture.dynamic import shape_constraints
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check, raised
from barejax.capture.state.values import (
    Contents,
    Handle,
    Tracer,
    cast,
    is_array,
    is_integer,
    is_kind,
    traceable,
)
from barejax.core import masks
from barejax.core.jax_internals import Dim, core

_WHOLE = slice(None)


def _is_mask(part: object) -> bool:
    return is_array(part) and is_kind(part, "b")


def is_needed(shape: Sequence[Dim], index: Sequence[object]) -> bool:
    """Whether neither a window nor JAX's own indexing will do."""
    if any(isinstance(part, Tracer) and _is_mask(part) for part in index):
        return True
    if not any(map(is_array, index)):
        parts = [part for part in windows.spelled_out(index, len(shape)) if part is not None]
        return any(map(_is_stepped, parts, shape))
    is_sized = any(map(symbols.is_from_data, shape)) or any(map(symbols.is_data_sized, index))
    return is_sized or any(isinstance(p, slice) and windows.is_open(p, 0) for p in index)


def _is_stepped(part: object, size: Dim) -> bool:
    return (
        isinstance(part, slice) and not slices.has_unit_step(part) and windows.is_open(part, size)
    )


def check_mask(mask: Handle, shape: Sequence[Dim]) -> None:
    error = IndexError("the boolean index does not have the size of the indexed axis")
    for own, size in zip(mask.shape, shape):
        if core.definitely_equal(own, size):
            continue
        if isinstance(own, int) and isinstance(size, int):
            raise raised(IndexError(f"a mask of shape {mask.shape} does not fit the shape {shape}"))
        check(symbols.as_integer(own - size) != 0, lambda: error)


def _mask_positions(mask: Contents, shape: Sequence[Dim]) -> Sequence[Contents]:
    check_mask(mask, shape)
    return gathering.positions(mask) if isinstance(mask, Tracer) else np.nonzero(mask)


class _Stages:
    """A subscript, split into its window, its stepped slices and its index arrays."""

    def __init__(self, shape: Sequence[Dim], index: Sequence[object], is_checked: bool) -> None:
        parts: list[object] = []
        for part in windows.spelled_out(index, len(shape)):
            axis = sum(p is not None for p in parts)
            parts += _mask_positions(part, shape[axis:]) if _is_mask(part) else [part]
        arrays = [part for part in parts if is_array(part)]
        common = iter(
            shape_constraints.call(jnp.broadcast_arrays, *arrays) if len(arrays) > 1 else arrays
        )
        outer: list[object] = []
        self.steps: list[
            tuple[int, jax.Array | None]
        ] = []  # Axes of the window, and the places on them.
        self.last: list[object] = []
        self.has_arrays = bool(arrays)
        for part in parts:
            if part is None:
                self.last.append(None)
            elif isinstance(part, slice):
                size, axis = shape[len(outer)], sum(isinstance(p, slice) for p in outer)
                if is_stepped := _is_stepped(part, size):
                    self.steps.append((axis, _places(part, size)))
                outer.append(_WHOLE if is_stepped else part)
                self.last.append(_WHOLE)
            elif is_integer(part) and not arrays:
                outer.append(part)
            else:
                outer.append(_WHOLE)
                self.last.append(next(common) if is_array(part) else traceable(part))
        self.window = None
        if not all(map(slices.is_whole, outer)):
            self.window = windows.select(shape, outer, is_checked)


def _places(part: slice, size: Dim) -> jax.Array | None:
    """None for the whole axis in reverse."""
    if part.start is part.stop is None and isinstance(part.step, int) and part.step == -1:
        return None
    return slices.places(part, size)


def _take(block: jax.Array, axis: int, places: jax.Array | None) -> jax.Array:
    return lax.rev(block, [axis]) if places is None else gathering.taken(block, places, axis)


def _leading_mask(shape: Sequence[Dim], index: Sequence[object]) -> jax.Array | None:
    """The traced mask of the first axes, if that is all that `index` selects by."""
    mask, *rest = windows.spelled_out(index, len(shape)) or [None]
    is_alone = all(isinstance(part, slice) and slices.is_whole(part) for part in rest)
    if not (isinstance(mask, Tracer) and _is_mask(mask) and mask.ndim and is_alone):
        return None
    check_mask(mask, shape)
    return mask


def read(array: Contents, index: Sequence[object], is_checked: bool) -> jax.Array:
    if (mask := _leading_mask(array.shape, index)) is not None:
        return gathering.selected(jnp.asarray(traceable(array)), mask)
    stages, block = _Stages(array.shape, index, is_checked), jnp.asarray(traceable(array))
    if stages.window:
        block = windows.read(block, stages.window)
    for step in stages.steps:
        block = _take(block, *step)
    return gathering.gathered(block, stages.last)


def updated(
    array: Contents,
    index: Sequence[object],
    update: Callable[[Any, Sequence[Dim]], Any],
    is_checked: bool = True,
) -> jax.Array:
    """`update` takes `array.at[index]`, or what stands for it, and the shape of the selection."""
    array = jnp.asarray(traceable(array))
    if (mask := _leading_mask(array.shape, index)) is not None:
        old = gathering.selected(array, mask)
        new = cast(update(_Whole(old), old.shape), array.dtype, array.weak_type)
        whole, fitting = gathering.agreeing(array, mask)
        return checked_cast(masks.place(whole, new, fitting), array.shape)
    stages = _Stages(array.shape, index, is_checked)

    def change(block: jax.Array, steps: Sequence[tuple[int, jax.Array | None]]) -> jax.Array:
        if not steps:
            shape = gathering.selected_shape(block, stages.last)
            if stages.has_arrays:
                return gathering.scattered(block, stages.last, lambda items: update(items, shape))
            return lax.reshape(update(_Whole(lax.reshape(block, shape)), shape), block.shape)
        axis, places = steps[0]
        new = change(_take(block, axis, places), steps[1:])
        if places is None:
            return lax.rev(new, [axis])
        at = (*[_WHOLE] * axis, places)
        return gathering.scattered(block, at, lambda items: items.set(new, unique_indices=True))

    if not stages.window:
        return change(array, stages.steps)
    block = change(windows.read(array, stages.window), stages.steps)
    return windows.write(array, stages.window, block)


class _Whole:
    """`block.at[...]`, but `set` does not read the block."""

    def __init__(self, block: jax.Array) -> None:
        self._block = block

    def set(self, value: ArrayLike, **_: object) -> jax.Array:
        return jnp.broadcast_to(value, self._block.shape).astype(self._block.dtype)

    def __getattr__(self, name: str) -> object:
        return getattr(self._block.at[...], name)
