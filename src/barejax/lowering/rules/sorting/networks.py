"""Sorting networks. Their exchanges do not depend on the data, so each lane can sort a row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.rules.conversions import convert
from barejax.lowering.rules.shapes import stacked
from barejax.lowering.rules.sorting import items
from barejax.lowering.rules.sorting.items import Item, Rows, Tensors, precedes
from barejax.lowering.symbols import position
from barejax.lowering.walker import array_aval
from barejax.mlir import ir

_LINE_BYTES = 128  # Of the keys that one exchange takes from each side: a few vectors.
_FEWEST_LANES = 8


def by_neighbours(entries: list[Item], is_before: Callable[[Item, Item], Number]) -> list[Item]:
    """Straight-line code. Only neighbours are exchanged, which keeps equal items in order."""
    entries = entries[:]
    for turn in range(len(entries)):
        for i in range(turn % 2, len(entries) - 1, 2):
            swap = is_before(entries[i + 1], entries[i])
            pairs = list(zip(entries[i], entries[i + 1]))
            entries[i] = [swap.where(y, x) for x, y in pairs]
            entries[i + 1] = [swap.where(x, y) for x, y in pairs]
    return entries


def unrolled(rows: Rows) -> Tensors:
    """One kernel, which holds a whole row in registers."""
    ctx, count, width = rows.ctx, len(rows.avals), len(rows.dtypes)

    def row(batch: list[Number]) -> list[Number]:
        found = (rows.item_at(rows.place(batch, position(i))) for i in range(int(rows.length)))
        entries = [[*item, *rows.keys(item)] for item in found]
        entries = by_neighbours(entries, lambda x, y: precedes(x[width:], y[width:]))
        return [x for entry in entries[: int(rows.kept)] for x in rows.results(entry[:width])]

    column = [array_aval(rows.batch, aval.dtype) for aval in rows.avals]
    parts = arrays.generate_several(ctx, column * int(rows.kept), row)
    return [stacked(ctx, parts[k::count], aval, rows.axis) for k, aval in enumerate(rows.avals)]


@dataclass(frozen=True)
class Lanes:
    """Sorts `count` rows at a time, which are neighbours along one axis of the batch.

    It sorts lines: the keys of the rows at one place, and that place to tell equal keys apart.
    """

    rows: Rows
    axis: int
    extent: Size
    count: int

    @staticmethod
    def of(rows: Rows) -> "Lanes | None":
        sizes = [size if isinstance(size, int) else _LINE_BYTES for size in rows.batch]
        if max(sizes, default=0) < _FEWEST_LANES:
            return None
        width = max(dtype.itemsize for dtype in rows.key_dtypes) if rows.is_total else 8
        most = min(_LINE_BYTES // max(width, 4), 1 << max(sizes).bit_length() - 1)
        axis = max(k for k, size in enumerate(sizes) if size >= most)
        return Lanes(rows, axis, rows.ctx.size(rows.batch[axis]), most)

    @property
    def _is_packed(self) -> bool:
        """Whether the key and the place share one integer."""
        keys = self.rows.key_dtypes
        return not self.rows.is_total and len(keys) == 1 and keys[0].itemsize <= 4

    @property
    def _dtypes(self) -> list[np.dtype]:
        keys = [np.dtype(f"i{key.itemsize}") for key in self.rows.key_dtypes]
        return keys if self.rows.is_total else [*keys[self._is_packed :], np.dtype(np.int64)]

    def _entry(self, item: Item, i: Number) -> Item:
        keys = [*map(items.signed, self.rows.keys(item))]
        if self.rows.is_total:
            return keys
        place = arrays.from_position(i, np.int64)
        return [convert(keys[0], place.dtype) << 32 | place] if self._is_packed else [*keys, place]

    def sorted(self) -> Tensors:
        rows, ctx = self.rows, self.rows.ctx
        extents = list(rows.batch)
        extents[self.axis] = 1
        last = position(self.extent) - self.count

        def tiles(batch: list[Number], results: Tensors) -> Tensors:
            def tile(first: ir.Value, results: Tensors) -> Tensors:
                # The last tile overlaps the one before, and so has no empty lanes.
                start = [
                    *batch[: self.axis],
                    position(first).minimum(last),
                    *batch[self.axis + 1 :],
                ]
                return self._sort_tile(start, results)

            return ops.for_loop(0, self.extent, self.count, results, tile)

        return arrays.loop_nest(ctx, extents, [*map(ctx.empty, rows.avals)], tiles)

    def _sort_tile(self, start: list[Number], results: Tensors) -> Tensors:
        rows, ctx, dtypes = self.rows, self.rows.ctx, self._dtypes

        def place(i: Number, lane: Number) -> list[Number]:
            return rows.place([x + lane if k == self.axis else x for k, x in enumerate(start)], i)

        lines = [array_aval((rows.length, self.count), dtype) for dtype in dtypes]
        work = arrays.generate_several(
            ctx, lines, lambda at: self._entry(rows.item_at(place(*at)), at[0])
        )
        work = _merge_exchange(position(ctx.size(rows.length)), work, self._exchange)
        lane_axis = self.axis + (self.axis >= rows.axis)

        def element(at: list[Number]) -> list[Number]:
            entry = items.load(work, dtypes, [at[rows.axis], at[lane_axis]])
            if rows.is_total:
                return rows.results([items.unsigned(entry[0])])
            source = arrays.to_position(entry[-1] & 0xFFFFFFFF)
            return rows.results(rows.item_at(place(source, at[lane_axis])))

        sizes = {rows.axis: rows.kept, lane_axis: self.count}
        shape = [sizes.get(axis, 1) for axis in range(rows.avals[0].ndim)]
        blocks = [array_aval(shape, aval.dtype) for aval in rows.avals]
        offsets = arrays.plain(rows.place(start, position(0)))
        return [
            tensors.insert_slice(block, result, offsets, ctx.sizes(shape))
            for block, result in zip(arrays.generate_several(ctx, blocks, element), results)
        ]

    def _exchange(self, work: Tensors, i: Number, j: Number) -> Tensors:
        dtypes, shape = self._dtypes, (1, self.count)

        def ordered(at: list[Number]) -> list[Number]:
            x, y = (items.load(work, dtypes, [line, at[1]]) for line in (i, j))
            if len(dtypes) == 1:
                return [x[0].minimum(y[0]), x[0].maximum(y[0])]
            swap = precedes(y, x)
            return [swap.where(*pair) for pair in (*zip(y, x), *zip(x, y))]

        lines = [array_aval(shape, dtype) for dtype in dtypes * 2]
        parts = iter(arrays.generate_several(self.rows.ctx, lines, ordered))
        for line in (i, j):
            work = [tensors.insert_slice(next(parts), x, [line.value, 0], shape) for x in work]
        return work


def _merge_exchange(
    length: Number, work: Tensors, exchange: Callable[[Tensors, Number, Number], Tensors]
) -> Tensors:
    """Batcher's network for any length: Algorithm M of Knuth's section 5.2.2, with its names."""
    top = arrays.from_position((length - 1).maximum(1), np.int64).apply("math.ctlz")
    levels = arrays.to_position(64 - top)

    def merge(level: Number, work: Tensors) -> Tensors:
        p = 1 << (levels - 1 - level)

        def stage(number: Number, work: Tensors) -> Tensors:
            is_first = number == 0
            r, d = is_first.where(0, p), is_first.where(p, (1 << (levels - number)) - p)
            below = (length - d).maximum(0)
            rest = below & (2 * p - 1)
            count = ((below - rest) >> 1) + (rest - r).maximum(0).minimum(p)

            def pair(k: Number, work: Tensors) -> Tensors:
                i = k + (k & -p) + r  # The `k`th number whose bit `p` is `r`.
                return exchange(work, i, i + d)

            return items.repeat(count, work, pair)

        return items.repeat(level + 1, work, stage)

    return items.repeat(levels, work, merge)
