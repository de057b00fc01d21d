"""Quickselect: puts some places of a row in order, in linear time on average."""

from collections.abc import Callable

import numpy as np

from barejax.core.jax_internals import Aval
from barejax.emit import ops
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.rules.conversions import convert
from barejax.lowering.rules.sorting.items import Row, Rows, Tensors, repeat, store
from barejax.lowering.rules.sorting.networks import by_neighbours
from barejax.lowering.symbols import position
from barejax.mlir import ir

_SAMPLES = 5
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's, of MMIX.


def by_selection(kth: ir.Value, aval: Aval, rows: Rows, row: Row) -> Row:
    """`kth` rises, so each search leaves out what the one before has put in place."""
    length = position(rows.ctx.size(rows.length))
    size = rows.ctx.size(rows.length)
    work = repeat(size, rows.room(size), lambda i, work: store(row(i), work, [i]))

    def select(number: Number, state: Tensors) -> Tensors:
        k = arrays.to_position(arrays.read(kth, aval, [number])).minimum(length - 1).maximum(0)
        start = position(state[0])
        stop = (k < start).where(start, length)
        seed = Number.constant(0, np.uint64)
        _, _, _, *work = ops.while_loop(
            [start.value, stop.value, seed.value, *state[1:]],
            lambda state: (position(state[1]) - position(state[0]) > 1).value,
            lambda state: _narrow(rows, k, state),
        )
        return [(k + 1).maximum(start).value, *work]

    work = repeat(int(aval.shape[0]), [ops.index(0), *work], select)[1:]
    return lambda i: rows.load(work, [i])


def _narrow(rows: Rows, k: Number, state: Tensors) -> Tensors:
    """One round. The state is the range that holds place `k`, a random number, and the items."""
    (low, high), seed, work = (
        map(position, state[:2]),
        Number(state[2], np.dtype(np.uint64)),
        state[3:],
    )
    span, samples = arrays.from_position(high - low, np.uint64), []
    for _ in range(_SAMPLES):
        seed = seed * _MULTIPLIER + _INCREMENT
        offset = ops.create("arith.mului_extended", [seed.value, span.value], [span.value.type] * 2)
        at = low + arrays.to_position(Number(offset.results[1], span.dtype))
        samples.append(rows.keys(rows.load(work, [at])))
    # The sample that is likely to lie near place `k` leaves the least to search.
    pivot, *others = (x for (x,) in by_neighbours(samples, lambda x, y: x[0] < y[0]))
    for number, other in enumerate(others, 1):
        share = arrays.from_position(k - low, np.uint64) * _SAMPLES
        pivot = (share >= span * number).where(other, pivot)
    below, work = _split(rows, work, low, high, lambda key: key < pivot)
    # If none is less, those that equal the pivot are set apart, or repeats would never be.
    is_least = below == low
    equal, work = _split(rows, work, low, is_least.where(high, low), lambda key: key == pivot)
    middle = below.maximum(equal)
    is_left = k < middle
    high = is_left.where(is_least.where(low, middle), high)
    return [is_left.where(low, middle).value, high.value, seed.value, *work]


def _split(
    rows: Rows, work: Tensors, low: Number, high: Number, goes_first: Callable[[Number], Number]
) -> tuple[Number, Tensors]:
    """Lomuto's partition. It exchanges every item, and so has no branch to mispredict."""

    def exchange(i: Number, state: Tensors) -> Tensors:
        edge, work = position(state[0]), state[1:]
        item, other = rows.load(work, [i]), rows.load(work, [edge])
        step = arrays.to_position(convert(goes_first(rows.keys(item)[0]), np.dtype(np.uint8)))
        return [(edge + step).value, *store(item, store(other, work, [i]), [edge])]

    edge, *work = repeat(high, [low.value, *work], exchange, start=low)
    return position(edge), work
