"""What integers and slices select from an array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import overruns, slices
from barejax.capture.state import numbers, symbols
from barejax.capture.state.failures import check, raised
from barejax.capture.state.text import Placeholder
from barejax.capture.state.unrolling import FEW_ITERATIONS, MOST_UNROLLED, unroll_if_within
from barejax.capture.state.values import (
    Dimension,
    Flag,
    Integer,
    Tracer,
    cast,
    default_dtype,
    is_traced,
    traceable,
)
from barejax.core import stores
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import Dim, core


@dataclass(frozen=True)
class Span:
    """The selection on one axis. An integer index has a size of None."""

    start: Any
    size: Any = None
    step: Any = 1

    @property
    def extent(self) -> Any:
        """How many places lie between the first and the last item."""
        if self.size is None or abs(self.step) == 1:
            return 1 if self.size is None else self.size
        return core.dilate_dim(self.size, abs(self.step))

    @property
    def lowest(self) -> Any:
        return self.start if self.step > 0 else plus(self.start, 1 - self.extent)


Window = list[Span]


def axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    return part.ndim if getattr(part, "dtype", None) == np.dtype(bool) else 1


def spelled_out(index: Sequence[object], rank: int) -> list[Any]:
    """`index` with a slice for each axis that it leaves to `...` or to its end."""
    missing = rank - sum(map(axes_taken, index))
    if missing < 0:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    at = next((i for i, part in enumerate(index) if part is Ellipsis), len(index))
    return [*index[:at], *[slice(None)] * missing, *index[at + 1 :]]


def _as_index(value: Any) -> Any:
    if isinstance(value, Tracer) and value.dtype == default_dtype(int):
        return value
    if isinstance(value, Tracer) and not np.can_cast(value.dtype, default_dtype(int)):
        most = np.iinfo(default_dtype(int)).max  # A larger one would turn negative.
        value = lax.min(value, value.dtype.type(most)) if value.dtype.kind == "u" else value
    return cast(value, default_dtype(int)) if is_traced(value) else int(value)


def _text(value: object) -> object:
    return Placeholder(value) if is_traced(value) else value


def out_of_range(index: Any, axis: int, size: Any) -> IndexError:
    return IndexError(
        f"index {_text(index)} is out of bounds for axis {axis} with size {_text(size)}"
    )


def _counted_from_start(index: Integer, size: Dim) -> Any:
    bounds, place = numbers.facts(index).bounds, _as_index(index)
    if bounds is not None and bounds[0] >= 0:
        return place
    if isinstance(place, int):
        return plus(place, size) if place < 0 else place
    return lax.select(lax.lt(place, 0), lax.add(place, _as_index(size)), place)


def is_outside(index: Integer, place: Integer, size: Dim) -> Flag:
    """Whether `index`, which is `place` when counted from the start, is out of range."""
    if numbers.within(index, 0, size - 1):
        return False
    if not is_traced(place) and not is_traced(size):
        return not -size <= int(index) < size
    bounds, place = numbers.facts(index).bounds, _as_index(place)
    beyond = lax.ge(place, _as_index(size))
    return beyond if bounds and bounds[0] >= 0 else lax.bitwise_or(lax.lt(place, 0), beyond)


def _position(index: Integer, axis: int, size: Dim, is_checked: bool) -> object:
    if core.definitely_equal(size, 0):
        raise raised(out_of_range(index, axis, size))
    place = _counted_from_start(index, size)
    if is_checked:
        check(is_outside(index, place, size), lambda: out_of_range(index, axis, size))
    return _as_index(place) if is_traced(place) or is_traced(size) else clamped(place, size)


def clamped(place: Integer, size: Dim) -> Integer:
    """The nearest position on an axis of `size`."""
    if isinstance(place, int) and isinstance(size, int):
        return min(max(place, 0), size - 1)
    return lax.max(lax.min(_as_index(place), _as_index(size - 1)), 0)


def is_surely(number: Integer, other: Dim) -> bool:
    return not isinstance(number, jax.Array) and core.definitely_equal(number, other)


def plus(a: Integer, b: Integer) -> Integer:
    if is_surely(a, 0) or is_surely(b, 0):
        return b if is_surely(a, 0) else a
    has_array = isinstance(a, jax.Array) or isinstance(b, jax.Array)
    return traceable(a) + traceable(b) if has_array else a + b


def times(a: Integer, b: Integer) -> Integer:
    if is_surely(a, 0) or is_surely(b, 1):
        return a
    if is_surely(b, 0) or is_surely(a, 1):
        return b
    has_array = isinstance(a, jax.Array) or isinstance(b, jax.Array)
    return traceable(a) * traceable(b) if has_array else a * b


def has_constant_size(part: slice) -> bool:
    bounds = part.start, part.stop
    if is_traced(part.step):
        return False
    if not any(isinstance(bound, Tracer) for bound in bounds):
        return True
    return all(b is not None for b in bounds) and numbers.distance(*bounds) is not None


def is_open(part: slice, size: Dim) -> bool:
    """Whether the number of items that `part` takes from an axis of `size` comes from the data."""
    if not has_constant_size(part):
        return True
    if isinstance(part.start, Tracer):
        is_cut = overruns.is_cut_short(part, size)
        unroll_if_within(numbers.facts(part.start).loop if is_cut else None, FEW_ITERATIONS)
        return is_cut
    sizes = size, part.start, part.stop
    return not slices.is_whole(part) and any(map(symbols.is_from_data, sizes))


def _slice(part: slice, size: Dim) -> Span:
    if slices.is_whole(part) or is_open(part, size):
        return Span(*slices.span(part, size))
    if not isinstance(part.start, Tracer):
        start, step, count = core.canonicalize_slice(part, size)
        return Span(*(x if isinstance(x, Dimension) else int(x) for x in (start, count, step)))
    step = 1 if part.step is None else int(part.step)
    distance: Any = numbers.distance(part.start, part.stop)
    count = len(range(0, distance, step))
    reach = max(count - 1, 0) * step
    start = _as_index(part.start)
    if numbers.within(part.start, max(0, -distance), size - 1 - max(reach, 0)):
        return Span(start, count, step)
    # Python would cut such a slice short, which changes its size.
    known = numbers.facts(part.start)
    unroll_if_within(known.loop, FEW_ITERATIONS if known.bounds is None else MOST_UNROLLED)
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


def select(shape: Sequence[Dim], index: Sequence[Any], is_checked: bool) -> Window:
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


def _starts(window: Window) -> list[Any]:
    starts = [span.lowest for span in window]
    dtype = default_dtype(int)
    return [_as_index(s) if isinstance(s, Tracer | Dimension) else dtype.type(s) for s in starts]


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


def _reversed_axes(window: Window) -> list[int]:
    return [axis for axis, span in enumerate(window) if span.step < 0]


def _sizes(window: Window) -> list[Dim]:
    return [1 if span.size is None else span.size for span in window]


def read(array: Any, window: Window) -> jax.Array:
    """The items in `window`, whose steps are static."""
    block, strides = _block(array, window), [abs(span.step) for span in window]
    if any(stride != 1 for stride in strides):
        block = lax.slice(block, [0] * block.ndim, block.shape, strides)
        block = symbols.retyped(block, _sizes(window))
    block = lax.rev(block, axes) if (axes := _reversed_axes(window)) else block
    return lax.squeeze(block, [axis for axis, span in enumerate(window) if span.size is None])


def _put(update: Callable[..., jax.Array], array: Any, window: Window, value: Any) -> jax.Array:
    kept = [axis for axis, span in enumerate(window) if span.size is not None]
    block = lax.broadcast_in_dim(value, _sizes(window), kept)
    block = lax.rev(block, axes) if (axes := _reversed_axes(window)) else block
    strides = [abs(span.step) for span in window]
    written = update(_with_room(array, window), block, *_starts(window), strides=strides)
    return symbols.retyped(written, array.shape)


def write(array: Any, window: Window, value: Any) -> jax.Array:
    """A new array with `value`, which has the window's shape and the array's type, in `window`."""
    return _put(stores.updated, array, window, value)


def store(array: Any, window: Window, value: Any) -> jax.Array:
    """As `write`, but in place: `array` is a version of a root, and the result is the next."""
    return _put(stores.store, array, window, value)
