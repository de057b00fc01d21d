"""Methods for one row, of which few items are kept."""

import numpy as np

from barejax.emit import ops
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.rules.conversions import convert
from barejax.lowering.rules.sorting import items
from barejax.lowering.rules.sorting.items import Row, Rows, Tensors, precedes, repeat, store
from barejax.lowering.symbols import position
from barejax.lowering.walker import array_aval
from barejax.mlir import ir


def by_counting(rows: Rows, row: Row) -> Row:
    """Each item goes after as many as precede it. That is quadratic, but has no branch to miss."""
    ctx, length = rows.ctx, rows.length
    dtypes = [np.dtype(f"i{key.itemsize}") for key in rows.key_dtypes]
    counter = np.dtype(f"i{max(4, *(dtype.itemsize for dtype in dtypes))}")
    keys = arrays.generate_several(
        ctx,
        [array_aval((length,), dtype) for dtype in dtypes],
        lambda at: [*map(items.signed, rows.keys(row(at[0])))],
    )

    def entry(i: Number) -> list[Number]:
        return [*items.load(keys, dtypes, [i]), arrays.from_position(i, counter)]

    def count(totals: list[Number], at: list[Number], others: list[Number]) -> Number:
        return totals[0] + convert(precedes(entry(others[0]), entry(at[0])), counter)

    aval, zero = array_aval((length,), counter), Number.constant(0, counter)
    (ranks,) = arrays.accumulate(ctx, [aval], [zero], [length], count)

    def move(i: Number, work: Tensors) -> Tensors:
        return store(row(i), work, [arrays.to_position(arrays.read(ranks, aval, [i]))])

    work = repeat(ctx.size(length), rows.room(ctx.size(length)), move)
    return lambda i: rows.load(work, [i])


def by_insertion(rows: Rows, row: Row) -> Row:
    """The items stand in slots 1 and on. The slot after the last kept takes what drops out."""
    kept = int(rows.kept)

    def insert(i: Number, work: Tensors) -> Tensors:
        item = row(i)
        keys = rows.keys(item)

        def is_earlier(state: Tensors) -> ir.Value:
            slot = position(state[0])
            return ((slot > 0) & precedes(keys, rows.keys(rows.load(state[1:], [slot])))).value

        def move_up(state: Tensors) -> Tensors:
            slot = position(state[0])
            return [(slot - 1).value, *store(rows.load(state[1:], [slot]), state[1:], [slot + 1])]

        slot, *work = ops.while_loop([i.minimum(kept).value, *work], is_earlier, move_up)
        return store(item, work, [position(slot) + 1])

    work = store([Number.constant(0, dtype) for dtype in rows.dtypes], rows.room(kept + 2), [0])
    work = repeat(rows.ctx.size(rows.length), work, insert)
    return lambda i: rows.load(work, [i + 1])
