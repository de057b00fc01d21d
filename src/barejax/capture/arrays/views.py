"""A view as data: a root, and the offsets, sizes and steps that pick its items.

Any of the integers may be traced, so a join carries those and never the items.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering, windows
from barejax.capture.arrays.copies import copied
from barejax.capture.arrays.roots import Root
from barejax.capture.arrays.windows import Span, Window
from barejax.capture.state import symbols
from barejax.capture.state.values import Contents, Flag, Integer, default_dtype, traceable
from barejax.core.jax_internals import Dim, core

FLAT = (-1,)  # The frame that shows a root as one row.
# From an array and, for each of its axes, the positions of some items, to a changed array.
Scatter: TypeAlias = Callable[[jax.Array, tuple[jax.Array, ...]], jax.Array]


class ViewAxis(NamedTuple):
    """One axis of a view. Its items lie `step` apart on the frame's axis `along`."""

    along: int | None
    size: Dim
    step: Integer = 1


class Overrun(NamedTuple):
    """An index that may be out of range. A read clamps it, and a store must raise."""

    has_happened: Callable[[], Flag]
    error: Callable[[], IndexError]


@dataclass(frozen=True, eq=False)
class View:
    """The item `[i, j, ...]` is the frame's at `offsets`, moved by `i` steps of the first axis, `j`
    of the second, and so on.

    The frame is the root under some shape. It keeps the root's axes for as long as it can, since
    the passes can then tell rows from columns.
    """

    root: Root
    frame: tuple[Dim, ...] | None  # None for the root's own shape.
    offsets: tuple[Integer, ...]
    axes: tuple[ViewAxis, ...]
    is_root: bool = False  # It is the array that owns the items, and not just a view of them all.
    is_writable: bool = True
    overruns: tuple[Overrun, ...] = ()

    @staticmethod
    def of(root: Root) -> "View":
        shape = root.origin.shape
        axes = tuple(ViewAxis(k, size) for k, size in enumerate(shape))
        return View(root, None, (0,) * len(shape), axes, is_root=True)

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def frame_shape(self) -> tuple[Dim, ...]:
        shape = self.root.origin.shape
        return (math.prod(shape),) if self.frame is FLAT else self.frame or shape

    @property
    def integers(self) -> tuple[Integer, ...]:
        """All that may differ between views of one form, but for the sizes."""
        return (*self.offsets, *(axis.step for axis in self.axes))

    def with_integers(self, integers: Sequence[Integer], shape: Sequence[Dim]) -> "View":
        offsets, steps = integers[: len(self.offsets)], integers[len(self.offsets) :]
        axes = (ViewAxis(axis.along, *pair) for axis, pair in zip(self.axes, zip(shape, steps)))
        return replace(self, offsets=tuple(offsets), axes=tuple(axes))

    def _derived(
        self, axes: Sequence[ViewAxis], offsets: Sequence[Integer] | None = None
    ) -> "View":
        offsets = self.offsets if offsets is None else offsets
        return replace(self, offsets=tuple(offsets), axes=tuple(axes), is_root=False)

    def indexed(self, parts: Sequence[Span | None], overruns: Sequence[Overrun] = ()) -> "View":
        """The part that a span on each axis selects. None adds an axis of size 1.

        With `overruns`, the integers among the spans may be out of range.
        """
        offsets, axes, own = list(self.offsets), [], iter(self.axes)
        for span in parts:
            if span is None:
                axes.append(ViewAxis(None, 1))
                continue
            axis, start = next(own), span.start
            if span.size is not None:
                axes.append(ViewAxis(axis.along, span.size, windows.times(axis.step, span.step)))
            elif overruns and not self._is_whole(axis):  # Else the frame's own clamp serves.
                start = windows.clamped(start, axis.size)
            if axis.along is not None:
                moved = windows.times(start, axis.step)
                offsets[axis.along] = windows.plus(offsets[axis.along], moved)
        return replace(self._derived(axes, offsets), overruns=(*self.overruns, *overruns))

    def transposed(self, order: Sequence[int]) -> "View":
        return self._derived([self.axes[k] for k in order])

    def flipped(self, flags: Sequence[bool]) -> "View":
        """With the axes reversed for which `flags` holds."""
        pairs = zip(self.shape, flags)
        return self.indexed([Span(n - 1, n, -1) if flag else Span(0, n) for n, flag in pairs])

    def reshaped(self, shape: Sequence[Dim]) -> "View | None":
        """None where NumPy may have to copy."""
        long = [axis for axis in self.axes if not _is_one(axis.size)]
        wanted = [size for size in shape if not _is_one(size)]
        if core.definitely_equal_shape([axis.size for axis in long], wanted):
            rest = iter(long)
            return self._derived([ViewAxis(None, 1) if _is_one(n) else next(rest) for n in shape])
        if not self._is_contiguous():
            return None
        if self._is_all() and core.definitely_equal(math.prod(shape), math.prod(self.shape)):
            axes = [ViewAxis(k, size) for k, size in enumerate(shape)]
            return replace(self._derived(axes, [0] * len(shape)), frame=tuple(shape))
        axes = [ViewAxis(0, size, stride) for size, stride in zip(shape, _strides(shape))]
        return self.flattened()._derived(axes)

    def flattened(self) -> "View":
        """The same items, in the frame that has one axis."""
        if self.frame is FLAT:
            return self
        frame = self.frame_shape
        offset: Integer = 0
        strides, alongs = _strides(frame), {axis.along for axis in self.axes}
        for k, start in enumerate(self.offsets):
            if self.overruns and k not in alongs:
                start = windows.clamped(start, frame[k])
            offset = windows.plus(offset, windows.times(start, strides[k]))
        axes = [
            x if x.along is None else ViewAxis(0, x.size, windows.times(x.step, strides[x.along]))
            for x in self.axes
        ]
        return replace(self._derived(axes, [offset]), frame=FLAT)

    def _is_whole(self, axis: ViewAxis) -> bool:
        """Whether `axis` runs over all of the frame's axis, in order."""
        if axis.along is None:
            return False
        pairs = [
            (axis.step, 1),
            (self.offsets[axis.along], 0),
            (axis.size, self.frame_shape[axis.along]),
        ]
        return all(windows.is_surely(*pair) for pair in pairs)

    def _is_all(self) -> bool:
        """Whether this shows each item of the root once."""
        whole = {axis.along for axis in self.axes if self._is_whole(axis)}
        return self.is_root or (
            all(self._is_whole(axis) or _is_one(axis.size) for axis in self.axes)
            and all(k in whole or _is_one(size) for k, size in enumerate(self.frame_shape))
        )

    def _is_contiguous(self) -> bool:
        """Whether the items are sure to lie one after another, in row-major order."""
        strides = _strides(self.frame_shape)
        return all(
            _is_one(axis.size)
            or (
                axis.along is not None
                and not isinstance(axis.step, jax.Array)
                and core.definitely_equal(axis.step * strides[axis.along], wanted)
            )
            for axis, wanted in zip(self.axes, _strides(self.shape))
        )

    def _window(self) -> tuple[Window, list[int]] | None:
        """The window on the frame, and which of its axes each long axis is. None if no window
        has just these items."""
        window, alongs = [Span(offset) for offset in self.offsets], []
        for along, size, step in self.axes:
            if along is None and _is_one(size):
                continue
            if along is None or along in alongs or not isinstance(step, int) or not step:
                return None
            if abs(step) > 1 and symbols.is_from_data(size):
                return None
            window[along] = Span(self.offsets[along], size, step)
            alongs.append(along)
        return window, [sorted(alongs).index(along) for along in alongs]

    def _as_run(self) -> "View":
        """A contiguous view that has no window, as one axis that has."""
        return self.flattened()._derived([ViewAxis(0, math.prod(self.shape))])

    def coordinates(self, positions: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
        """Where in the frame the items at these positions are. Both have an array for each axis."""
        found = [symbols.as_integer(offset) for offset in self.offsets]
        for axis, position in zip(self.axes, positions):
            if axis.along is not None:
                found[axis.along] = found[axis.along] + position * traceable(axis.step)
        return tuple(jnp.broadcast_arrays(*found, positions[0])[:-1])

    def _framed(self) -> jax.Array:
        return _reshaped(traceable(self.root.read()), self.frame_shape)

    def _has_no_items(self) -> bool:
        return any(windows.is_surely(size, 0) for size in (*self.shape, *self.frame_shape))

    def read(self) -> Contents:
        """The items, as the root has them now."""
        contents = self.root.read()
        if self.is_root:
            return symbols.retyped(contents, self.shape)
        if isinstance(contents, np.ndarray) and contents.flags.c_contiguous and self.is_static:
            return self.on_numpy(contents)
        if self._has_no_items():
            return jnp.zeros(self.shape, default_dtype(contents.dtype))
        if found := self._window():
            block = windows.read(self._framed(), found[0])
            return _reshaped(lax.transpose(block, found[1]), self.shape)
        if self._is_contiguous():
            return _reshaped(self._as_run().read(), self.shape)
        return self.gathered(list(all_positions(self.shape)))

    def gathered(self, positions: Sequence[jax.Array]) -> jax.Array:
        return gathering.gathered(self._framed(), self.coordinates(positions))

    def stored(self, block: jax.Array) -> jax.Array:
        """The root's next version, with `block` in these items. It has their shape and type."""
        shape = self.root.origin.shape
        if self.is_root:
            return symbols.retyped(copied(block), shape)
        if self._has_no_items():
            return jnp.asarray(traceable(self.root.read()))
        if found := self._window():
            window, order = found
            block = copied(block) if self._is_all() else block
            block = _reshaped(block, [x.size for x in self.axes if x.along is not None])
            block = lax.transpose(block, [order.index(k) for k in range(len(order))])
            if self._is_all():
                return _reshaped(block, shape)
            return _reshaped(windows.store(self._framed(), window, block), shape)
        if self._is_contiguous():
            run = self._as_run()
            return run.stored(_reshaped(block, run.shape))
        return self.scattered(list(all_positions(self.shape)), block, are_unique=True)

    def scattered(
        self, positions: Sequence[jax.Array], block: jax.Array, are_unique: bool = False
    ) -> jax.Array:
        """The root's next version, with `block` at `positions`."""
        return self.updated_at(
            positions,
            lambda frame, places: gathering.scattered(
                frame, places, lambda at: at.set(block, unique_indices=are_unique)
            ),
        )

    def updated_at(self, positions: Sequence[jax.Array], update: Scatter) -> jax.Array:
        """The root's next version, after `update` has changed the items at `positions`."""
        framed = update(self._framed(), self.coordinates(positions))
        return _reshaped(framed, self.root.origin.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(number, int) for number in (*self.integers, *self.shape))

    def on_numpy(self, contents: np.ndarray) -> np.ndarray:
        """NumPy's own view of a row-major version of the root. This view must be static."""
        flat, width = self.flattened(), contents.itemsize
        strides = [0 if x.along is None else int(x.step) * width for x in flat.axes]
        offset = int(flat.offsets[0]) * width if 0 not in self.shape else 0
        view = np.ndarray(tuple(map(int, self.shape)), contents.dtype, contents, offset, strides)
        view.flags.writeable &= self.is_writable
        return view


def all_positions(shape: Sequence[Dim]) -> Iterator[jax.Array]:
    """For each axis of an array of `shape`, the position of every item along it."""
    return (lax.broadcasted_iota(default_dtype(int), shape, k) for k in range(len(shape)))


def _is_one(size: Dim) -> bool:
    return core.definitely_equal(size, 1)


def _strides(shape: Sequence[Dim]) -> list[Dim]:
    return [math.prod(shape[k + 1 :]) for k in range(len(shape))]


def _reshaped(array: Contents, shape: Sequence[Dim]) -> jax.Array:
    if core.definitely_equal_shape(array.shape, shape):
        return jnp.asarray(array)
    if [n for n in array.shape if not _is_one(n)] == [n for n in shape if not _is_one(n)]:
        return lax.reshape(array, shape)
    return gathering.reshaped(jnp.asarray(array), shape)
