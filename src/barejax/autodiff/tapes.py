"""Tapes: stacks that take a block's saved values from the forward sweep to the backward one.

A block has one tape, however deep it lies, so an inner loop never has to run again. If the loops
around it have known lengths, its tape has an axis for each, so that no iteration waits for another.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from barejax.autodiff.graph import Block, Op, Value
from barejax.autodiff.indexing import IndexPromises
from barejax.autodiff.running import Scope, index, row, with_row
from barejax.autodiff.taped import taped
from barejax.autodiff.varying_sizes import Sizes
from barejax.core.jax_internals import Aval, Dim, core
from barejax.core.sizes import actual_size, retype

Cursor = list[Array]  # How many rows are on the tape, and how many elements of each ragged value.
State = tuple[list[Array], Cursor]

# For each loop around a block, from the outside in: the number of the iteration, and how many.
Grid = tuple[tuple[Value, Dim], ...]

_SMALL = 16  # Elements.
_FEW_STREAMS = 4  # Vectors fill separate arrays best, and a prefetcher follows this many.


class Column:
    """Values that share an array, with a row for each visit."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values
        self.aval: Aval = values[0].aval
        if len(values) > 1:
            self.aval = self.aval.update(shape=(sum(value.aval.size for value in values),))

    def pack(self, scope: Scope) -> Array:
        arrays = scope.get(self.values)
        return jnp.concatenate(arrays, axis=None) if len(arrays) > 1 else arrays[0]

    def unpack(self, packed: Array, scope: Scope) -> None:
        avals = [value.aval for value in self.values]
        parts = lax.split(packed, [aval.size for aval in avals]) if len(avals) > 1 else [packed]
        scope.set(self.values, [part.reshape(aval.shape) for part, aval in zip(parts, avals)])


def _columns(values: Sequence[Value], may_share: bool) -> list[Column]:
    """Small values of one type go together, so that a loop writes few streams of memory."""
    groups: dict[Hashable, list[Value]] = {}
    for value in values:
        small = isinstance(value.aval.size, int) and value.aval.size <= _SMALL
        groups.setdefault(value.aval.dtype if small and may_share else value, []).append(value)
    return list(map(Column, groups.values()))


class Tape:
    """The stack of one block's saved values.

    It has an array for each column, and a flat one for each value whose size varies.

    Where the number of visits is not known beforehand, a tape grows. One that may be differentiated
    is made at its full size instead, after a run that only counts.
    """

    def __init__(
        self,
        block: Block,
        saved: Sequence[Value],
        grid: Grid | None,
        sizes: Sizes,
        final: bool,
        marks: bool,
    ) -> None:
        """`grid` is None if only running tells how often the block may run.

        With `marks`, the values pass through `taped`.
        """
        self._sizes, self._marks = sizes, marks
        regular = [value for value in saved if not sizes.varies(value.aval.shape)]
        self._ragged: dict[Value, list[Value]] = {}
        for value in saved:
            if value not in regular:
                op, self._ragged[value] = sizes.measure(value)
                block.nodes.append(op)
                regular += op.outputs
        self._empty = [value for value in regular if value.aval.size == 0]
        regular = [value for value in regular if value not in self._empty]
        self._columns = _columns(regular, final and len(regular) > _FEW_STREAMS)
        self._grid = None if self._ragged else grid
        self._numbers = [number for number, _ in self._grid or ()]
        self._grows = self._grid is None and final
        self.is_counted = self._grid is None and not final and bool(self._columns)

    def start(self) -> Cursor:
        return [index(0)] * (1 + len(self._ragged)) if self._grid is None else []

    def allocate(self, counted: Sequence[Array] = ()) -> list[State]:
        if self.is_counted:
            # The counting loop is compiled apart, so rounding may end it a few iterations early.
            sizes = [self._sizes.fresh(n + n // 16 + 8, least=1) for n in counted]
            rows, lengths = sizes[:1], sizes[1:]
        else:
            rows = [0] if self._grid is None else [core.max_dim(n, 1) for _, n in self._grid]
            lengths = [0] * len(self._ragged)
        arrays = [lax.empty((*rows, *x.aval.shape), x.aval.dtype) for x in self._columns]
        arrays += [lax.empty((n,), x.aval.dtype) for n, x in zip(lengths, self._ragged)]
        if self._grows:
            arrays = [_with_length(array, self._sizes.symbol()) for array in arrays]
        return [(arrays, self.start())]

    def close(self, arrays: list[Array], cursor: Cursor) -> State:
        if self._grows:
            arrays = [
                _with_length(x, self._sizes.fresh(actual_size(x, 0), least=1)) for x in arrays
            ]
        return arrays, cursor

    def overflowed(self, arrays: Sequence[Array], cursor: Cursor) -> Array:
        stores = [arrays[0], *arrays[len(self._columns) :]]
        return jnp.stack([n > index(x.shape[0]) for n, x in zip(cursor, stores)]).any()

    def count(self, before: Value, after: Value) -> Op:
        """An op that moves a cursor as `push` would."""
        extents = [extent for group in self._ragged.values() for extent in group]

        def apply(cursor: Cursor, *arrays: Array) -> list[Cursor]:
            scope = Scope()
            scope.set(extents, arrays)
            steps = [1] + [index(math.prod(self._shape(x, scope))) for x in self._ragged]
            return [[position + step for position, step in zip(cursor, steps)]]

        return Op(apply, [before, *extents], [after])

    def push(self, before: Value, after: Value) -> Op:
        values = [*(value for column in self._columns for value in column.values), *self._ragged]

        def apply(state: State, *given: Array) -> list[State]:
            arrays, cursor = state
            scope, new, place = Scope(), given[: len(values)], given[len(values) :] or cursor[:1]
            scope.set(values, map(taped, new) if self._marks else new)
            rows = [column.pack(scope) for column in self._columns]
            flats = [retype(scope[x], self._shape(x, scope)).ravel() for x in self._ragged]
            if self._grows:
                arrays = list(
                    map(_extended, arrays, [*(jnp.expand_dims(x, 0) for x in rows), *flats])
                )
            else:
                written = [with_row(array, place, x) for array, x in zip(arrays, rows)]
                arrays = written + list(map(_write, arrays[len(rows) :], cursor[1:], flats))
            steps = [1] + [index(flat.size) for flat in flats]
            return [(arrays, [position + step for position, step in zip(cursor, steps)])]

        return Op(apply, [before, *values, *self._numbers], [after])

    def pop(self, arrays: Sequence[Array], cursor: Cursor, scope: Scope) -> Cursor:
        """Puts the values of the last visit into `scope`."""
        moved = [position - 1 for position in cursor[:1]]
        scope.set(self._empty, [jnp.zeros(x.aval.shape, x.aval.dtype) for x in self._empty])
        for column, array in zip(self._columns, arrays):
            column.unpack(row(array, moved or scope.get(self._numbers)), scope)
        for value, array, end in zip(self._ragged, arrays[len(self._columns) :], cursor[1:]):
            shape = self._shape(value, scope)
            moved.append(end - index(math.prod(shape)))
            flat = _read(array, moved[-1], math.prod(shape))
            scope.set([value], [retype(flat.reshape(shape), value.aval.shape)])
        return moved

    def _shape(self, value: Value, scope: Scope) -> tuple[Dim, ...]:
        return self._sizes.shape(value.aval.shape, scope.get(self._ragged[value]))


def _with_length(array: Array, length: Dim) -> Array:
    return retype(array, (length, *array.shape[1:]))


def _extended(array: Array, rows: Array) -> Array:
    return _with_length(lax.concatenate([array, rows], 0), array.shape[0])


# These are no slices, because JAX cannot tell that one symbolic size fits in another.
_IN_ORDER = IndexPromises(unique_indices=True, indices_are_sorted=True, mode="clip")


def _write(array: Array, start: Array, flat: Array) -> Array:
    numbers = lax.ScatterDimensionNumbers((), (0,), (0,))
    return lax.scatter(array, _places(start, flat.size), flat, numbers, **_IN_ORDER)


def _read(array: Array, start: Array, size: Dim) -> Array:
    numbers = lax.GatherDimensionNumbers((), (0,), (0,))
    return lax.gather(array, _places(start, size), numbers, (1,), **_IN_ORDER)


def _places(start: Array, size: Dim) -> Array:
    return start + lax.broadcasted_iota(start.dtype, (size, 1), 0)


class Playback:
    """The full tapes, and how far the backward sweep has unwound each."""

    def __init__(
        self, arrays: Mapping[Tape, Sequence[Array]], cursors: dict[Hashable, Any]
    ) -> None:
        self._arrays = arrays
        self._cursors = cursors

    def pop(self, tape: Tape, scope: Scope) -> None:
        self._cursors[tape] = tape.pop(self._arrays[tape], self._cursors[tape], scope)

    def cursors(self, tapes: Sequence[Hashable]) -> list[Any]:
        return [self._cursors[tape] for tape in tapes]

    def move(self, tapes: Sequence[Hashable], cursors: Sequence[object]) -> None:
        self._cursors.update(zip(tapes, cursors))

    def copy(self) -> "Playback":
        return Playback(self._arrays, dict(self._cursors))
