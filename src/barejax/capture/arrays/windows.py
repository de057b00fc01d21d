"""What integers and slices select from an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import overruns, slices
from barejax.capture.state import numbers, symbols
from barejax.capture.state.failures import check, raised
from barejax.capture.state.text import Placeholder
from barejax.capture.state.unrolling import FEW_TRIPS, MOST_UNROLLED_TRIPS, unroll_if_within
from barejax.capture.state.values import (
    Dimension,
    Tracer,
    cast,
    default_dtype,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import core


@dataclass(frozen=True)
class Span:
    """The selection on one axis. An integer index has a size of None."""

    start: Any
    size: Any = None
    step: int = 1

    @property
    def extent(self) -> Any:
        """How many places lie between the first and the last item."""
        if self.size is None or abs(self.step) == 1:
            return 1 if self.size is None else self.size
        return core.max_dim((self.size - 1) * abs(self.step) + 1, 0)

    @property
    def lowest(self) -> Any:
        return self.start if self.step > 0 else self.start - self.extent + 1


Window = list[Span]


def axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    return part.ndim if getattr(part, "dtype", None) == np.dtype(bool) else 1


def spelled_out(index: Sequence[Any], rank: int) -> list[Any]:
    """`index` with a slice for each axis that it leaves to `...` or to its end."""
    missing = rank - sum(map(axes_taken, index))
    if missing < 0:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    at = next((i for i, part in enumerate(index) if part is Ellipsis), len(index))
    return [*index[:at], *[slice(None)] * missing, *index[at + 1 :]]


def _as_index(value: Any) -> Any:
    if isinstance(value, Tracer) and value.dtype == default_dtype(int):
        return value
    return cast(value, default_dtype(int)) if is_traced(value) else int(value)


def _text(value: Any) -> Any:
    return Placeholder(value) if is_traced(value) else value


def out_of_range(index: Any, axis: int, size: Any) -> IndexError:
    return IndexError(
        f"index {_text(index)} is out of bounds for axis {axis} with size {_text(size)}"
    )


def _position(index: Any, axis: int, size: Any, is_checked: bool) -> Any:
    if core.definitely_equal(size, 0):
        raise raised(out_of_range(index, axis, size))
    bounds, place = numbers.facts(index).bounds, _as_index(index)
    is_natural = bounds is not None and bounds[0] >= 0
    if not is_traced(place) and not is_traced(size):
        check(is_checked and not -size <= place < size, lambda: out_of_range(index, axis, size))
        return min(max(place + size if place < 0 else place, 0), size - 1)
    if not is_traced(place):
        place = _as_index(place if is_natural else place + size)
    elif not is_natural:
        place = lax.select(lax.lt(place, 0), lax.add(place, _as_index(size)), place)
    if is_checked and not numbers.within(index, 0, size - 1):
        beyond = lax.ge(place, _as_index(size))
        failed = beyond if is_natural else lax.bitwise_or(lax.lt(place, 0), beyond)
        check(failed, lambda: out_of_range(index, axis, size))
    return place


def has_constant_size(part: slice) -> bool:
    bounds = part.start, part.stop
    if is_traced(part.step):
        return False
    if not any(isinstance(bound, Tracer) for bound in bounds):
        return True
    return all(b is not None for b in bounds) and numbers.distance(*bounds) is not None


def is_open(part: slice, size: Any) -> bool:
    """Whether the number of items that `part` takes from an axis of `size` comes from the data."""
    if not has_constant_size(part):
        return True
    if isinstance(part.start, Tracer):
        is_cut = overruns.is_cut_short(part, size)
        unroll_if_within(numbers.facts(part.start).loop if is_cut else None, FEW_TRIPS)
        return is_cut
    sizes = size, part.start, part.stop
    return not slices.is_whole(part) and any(map(symbols.is_from_data, sizes))


def _slice(part: slice, size: Any) -> Span:
    if slices.is_whole(part) or is_open(part, size):
        return Span(*slices.span(part, size))
    if not isinstance(part.start, Tracer):
        start, step, count = core.canonicalize_slice(part, size)
        return Span(start, count, step)
    step = 1 if part.step is None else int(part.step)
    distance: Any = numbers.distance(part.start, part.stop)
    count = len(range(0, distance, step))
    reach = max(count - 1, 0) * step
    start = _as_index(part.start)
    if numbers.within(part.start, max(0, -distance), size - 1 - max(reach, 0)):
        return Span(start, count, step)
    # Python would cut such a slice short, which changes its size.
    known = numbers.facts(part.start)
    unroll_if_within(known.loop, FEW_TRIPS if known.bounds is None else MOST_UNROLLED_TRIPS)
    place = jnp.where(start < 0, start + _as_index(size), start)
    changes_sign = (start < 0) != (start + distance < 0)
    leaves = (place + min(reach, 0) < 0) | (place + max(reach, 0) >= _as_index(size))
    cause = (
        f"the slice {_text(part.start)}:{_text(part.stop)} does not have its {count} items "
        f"on an axis of size {_text(size)}"
    )
    remedy = f"Write `x[i:][:{distance}]` for a slice that may be cut short."
    check(
        changes_sign | leaves if count else changes_sign,
        lambda: SliceError(cause, caller_location(), remedy),
    )
    return Span(place, count, step)


class SliceError(CompileError, IndexError, ValueError):
    """A slice that was compiled for one size would have had another."""


def select(shape: Sequence[Any], index: Sequence[Any], is_checked: bool) -> Window:
    parts = [part for part in spelled_out(index, len(shape)) if part is not None]
    return [
        _slice(part, size)
        if isinstance(part, slice)
        else Span(_position(part, axis, size, is_checked))
        for axis, (part, size) in enumerate(zip(parts, shape))
    ]


def shape_of(window: Window, index: Sequence[Any] | None = None) -> tuple[Any, ...]:
    """With `index`, the shape has the axes that `None` adds."""
    spans = iter(window)
    parts = spelled_out(index or (), len(window))
    sizes = [1 if part is None else next(spans).size for part in parts]
    return tuple(size for size in sizes if size is not None)


def compose(outer: Window, inner: Window) -> Window:
    """The window on the base that `inner` is on the view `outer`."""
    spans = iter(inner)

    def narrow(span: Span, within: Span) -> Span:
        offset = within.start if span.step == 1 else within.start * span.step
        is_zero = not is_traced(span.start) and span.start == 0
        start = offset if is_zero else _sum(span.start, offset)
        return Span(start, within.size, span.step * within.step)

    return [span if span.size is None else narrow(span, next(spans)) for span in outer]


def untransposed(window: Window, block: Any, axes: Sequence[int]) -> tuple[Window, Any]:
    """The window on the base, and what fills it, for those on `base.transpose(axes)`."""
    kept = [axis for axis, span in zip(axes, window) if span.size is not None]
    moved = lax.transpose(block, [kept.index(axis) for axis in sorted(kept)])
    return [window[axes.index(axis)] for axis in range(len(axes))], moved


def _sum(a: Any, b: Any) -> Any:
    has_tracer = isinstance(a, Tracer) or isinstance(b, Tracer)
    return traceable(a) + traceable(b) if has_tracer else a + b


def _starts(window: Window) -> list[Any]:
    starts = [span.lowest for span in window]
    dtype = default_dtype(int)
    return [_as_index(s) if isinstance(s, Tracer | Dimension) else dtype.type(s) for s in starts]


def _strides(window: Window) -> tuple[slice, ...] | None:
    is_strided = any(span.step != 1 for span in window)
    return tuple(slice(None, None, span.step) for span in window) if is_strided else None


def _block(array: Any, window: Window) -> Any:
    extents = [span.extent for span in window]
    array = _with_room(array, window)
    return lax.dynamic_slice(array, _starts(window), extents, allow_negative_indices=False)


def _with_room(array: Any, window: Window) -> Any:
    def error(axis: int) -> IndexError:
        return IndexError(f"axis {axis} is too short, with size {_text(array.shape[axis])}")

    return symbols.with_room(array, [span.extent for span in window], error)


def row(array: Any, position: Any) -> Any:
    return read(array, [Span(position), *(Span(0, size) for size in array.shape[1:])])


def read(array: Any, window: Window) -> Any:
    block = _block(array, window)
    if strides := _strides(window):
        block = block[strides]
    return lax.squeeze(block, [axis for axis, span in enumerate(window) if span.size is None])


def write(array: Any, window: Window, value: Any) -> Any:
    """`value` has the window's shape, and the array's type."""
    kept = [axis for axis, span in enumerate(window) if span.size is not None]
    shape = [1 if span.size is None else span.size for span in window]
    block = lax.broadcast_in_dim(value, shape, kept)
    if strides := _strides(window):
        block = _block(array, window).at[strides].set(block)
    roomy, starts = _with_room(array, window), _starts(window)
    written = lax.dynamic_update_slice(roomy, block, starts, allow_negative_indices=False)
    return symbols.retyped(written, array.shape)
