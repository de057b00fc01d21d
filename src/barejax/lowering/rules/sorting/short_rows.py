"""Methods for one row, of which few items are kept."""

import functools

import numpy as np

from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.rules.conversions import convert
from barejax.lowering.rules.sorting import items
from barejax.lowering.rules.sorting.items import Item, Row, Rows, Tensors, precedes, repeat, store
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


def by_heap(rows: Rows, row: Row) -> Row:
    """The last of the items so far is at the top. An item's place in the row breaks ties."""
    kept, dtypes = int(rows.kept), [*rows.dtypes, np.dtype(np.int64)]

    def entry(i: Number) -> Item:
        return [*row(i), arrays.from_position(i, dtypes[-1])]

    def at(heap: Tensors, slot: Number | int) -> Item:
        return items.load(heap, dtypes, [slot])

    def is_before(one: Item, other: Item) -> Number:
        return precedes(*([*rows.keys(x[:-1]), x[-1]] for x in (one, other)))

    def sift(item: Item, top: Number, size: Number, heap: Tensors) -> Tensors:
        def later_child(state: Tensors) -> Number:
            left, right = ((2 * position(state[0]) + k).minimum(size - 1) for k in (1, 2))
            return is_before(at(state[1:], left), at(state[1:], right)).where(right, left)

        def sinks(state: Tensors) -> ir.Value:
            has_child = 2 * position(state[0]) + 1 < size
            return (has_child & is_before(item, at(state[1:], later_child(state)))).value

        def raise_child(state: Tensors) -> Tensors:
            child = later_child(state)
            return [child.value, *store(at(state[1:], child), state[1:], [position(state[0])])]

        slot, *heap = ops.while_loop([top.value, *heap], sinks, raise_child)
        return store(item, heap, [position(slot)])

    def build(i: Number, heap: Tensors) -> Tensors:
        return sift(entry(kept - 1 - i), kept - 1 - i, position(kept), heap)

    def offer(i: Number, heap: Tensors) -> Tensors:
        item = entry(i)
        enters = precedes(rows.keys(item[:-1]), rows.keys(at(heap, 0)[:-1]))
        entering = functools.partial(sift, item, position(0), position(kept), heap)
        return ops.branch(enters.value, entering, lambda: heap, [x.type for x in heap])

    def take(i: Number, heap: Tensors) -> Tensors:
        item = at(heap, size := kept - 1 - i)
        return sift(item, position(0), size, store(at(heap, 0), heap, [size]))

    heap = [tensors.fill(Number.constant(0, dtype).value, [kept]) for dtype in dtypes]
    heap = repeat(rows.ctx.size(rows.length), repeat(kept, heap, build), offer, start=kept)
    heap = repeat(kept - 1, heap, take)
    return lambda i: at(heap, i)[:-1]
