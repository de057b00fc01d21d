"""Radix sort of one long row, from the least significant digit up."""

from dataclasses import dataclass

import numpy as np

from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.rules.sorting.items import Index, Row, Rows, Tensors, precedes, repeat, store
from barejax.lowering.symbols import position
from barejax.lowering.walker import array_aval
from barejax.mlir import ir

_DIGIT_BITS, _DIGITS = 8, 4
_WORD_BITS = _DIGIT_BITS * _DIGITS
_MOVES = 8  # For each item, that insertion may take before a second word is the quicker way.


def by_radix(rows: Rows, row: Row) -> Row:
    length = rows.ctx.size(rows.length)
    work = repeat(length, rows.room(2, length), lambda i, work: store(row(i), work, [0, i]))
    start = [ops.index(0), *work]

    def by_each_key() -> Tensors:
        state = start
        for which in reversed(range(len(rows.key_dtypes))):
            state = _Key(rows, which).sort(state)
        return state

    kinds = [x.type for x in start]
    side, *items = ops.branch(_has_descent(rows, work), by_each_key, lambda: start, kinds)
    return lambda i: rows.load(items, [position(side), i])


def _has_descent(rows: Rows, work: Tensors) -> ir.Value:
    """Times and the keys of groups often come in order. Most other rows descend at once."""
    length = position(rows.ctx.size(rows.length))

    def descends(i: Number) -> Number:
        return precedes(*(rows.keys(rows.load(work, [0, k])) for k in (i, i - 1)))

    def goes_on(state: Tensors) -> ir.Value:
        return (~descends(position(state[0])) & (position(state[0]) < length - 1)).value

    def search() -> Tensors:
        (end,) = ops.while_loop([ops.index(1)], goes_on, lambda x: [(position(x[0]) + 1).value])
        return [descends(position(end)).value]

    no = Number.constant(0, bool).value
    return ops.branch((length > 1).value, search, lambda: [no], [no.type])[0]


@dataclass(frozen=True)
class _Key:
    """Sorts by one key. The items pass between two rows; the state starts with which has them."""

    rows: Rows
    which: int

    @property
    def _length(self) -> Number:
        return position(self.rows.ctx.size(self.rows.length))

    def _at(self, work: Tensors, at: Index) -> Number:
        return self.rows.keys(self.rows.load(work, at))[self.which]

    def sort(self, state: Tensors) -> Tensors:
        """Few long keys agree in the highest word that tells any apart, so insertion finishes."""
        dtype = self.rows.key_dtypes[self.which]
        if 8 * dtype.itemsize <= _WORD_BITS:
            return self._by_word(state, Number.constant(0, dtype))
        high = self._highest_word(state)

        def step(state: Tensors) -> Tensors:
            """Stage 0 is the attempt, and stages 1 and 2 take both words in turn."""
            stage = position(state[0])
            side, *work = self._by_word(state[1:], (stage == 1).where(0, high))
            is_attempt = (stage == 0) & (high > 0)
            left, *work = self._by_insertion(
                position(side), work, is_attempt.where(self._length, 0)
            )
            goes_on = (stage == 1) | (is_attempt & (position(left) < 0))
            return [goes_on.where(stage + 1, 3).value, side, *work]

        return ops.while_loop([ops.index(0), *state], lambda x: (position(x[0]) < 3).value, step)[
            1:
        ]

    def _highest_word(self, state: Tensors) -> Number:
        """The shift to it."""
        rows, dtype, side = self.rows, self.rows.key_dtypes[self.which], position(state[0])

        def differences(totals: list[Number], _: list[Number], at: list[Number]) -> list[Number]:
            key = self._at(state[1:], [side, at[0]])
            return [totals[0] | key, totals[1] & key]

        starts = [Number.constant(bits, dtype) for bits in (0, -1)]
        found = arrays.accumulate(
            rows.ctx, [array_aval((), dtype)] * 2, starts, [rows.length], differences
        )
        varying = Number(found[0], dtype) ^ Number(found[1], dtype)
        return (varying.bits - varying.apply("math.ctlz")).maximum(_WORD_BITS) - _WORD_BITS

    def _by_word(self, state: Tensors, shift: Number) -> Tensors:
        rows, length, side = self.rows, self._length, position(state[0])
        is_short = isinstance(rows.length, int) and rows.length < 2**31
        zero = Number.constant(0, np.int32 if is_short else np.int64)
        places = min(_DIGITS, shift.dtype.itemsize)

        def digit(key: Number, place: Number | int) -> Number:
            shifted = key >> shift + arrays.from_position(place, key.dtype) * _DIGIT_BITS
            return arrays.to_position(shifted & (1 << _DIGIT_BITS) - 1)

        def advance(table: ir.Value, at: Index) -> tuple[Number, ir.Value]:
            count = Number(tensors.extract(table, arrays.plain(at)), zero.dtype)
            return count, tensors.insert((count + 1).value, table, arrays.plain(at))

        def tally(i: Number, tables: Tensors) -> Tensors:
            key, table = self._at(state[1:], [side, i]), tables[0]
            for place in range(places):
                _, table = advance(table, [place, digit(key, place)])
            return [table]

        def one_pass(place: Number, state: Tensors) -> Tensors:
            source = position(state[0])

            def to_start(bucket: Number, state: Tensors) -> Tensors:
                start, largest = (Number(x, zero.dtype) for x in state[:2])
                at = arrays.plain([place, bucket])
                count = Number(tensors.extract(state[2], at), zero.dtype)
                table = tensors.insert(start.value, state[2], at)
                return [(start + count).value, largest.maximum(count).value, table]

            def move(i: Number, state: Tensors) -> Tensors:
                item = rows.load(state[1:], [source, i])
                slot, table = advance(state[0], [place, digit(rows.keys(item)[self.which], place)])
                return [table, *store(item, state[1:], [1 - source, arrays.to_position(slot)])]

            _, largest, table = repeat(
                1 << _DIGIT_BITS, [zero.value, zero.value, state[1]], to_start
            )
            all_alike = arrays.to_position(Number(largest, zero.dtype)) == length
            moved = repeat(all_alike.where(0, length), [table, *state[2:]], move)
            return [all_alike.where(source, 1 - source).value, *moved]

        counts = repeat(length, [tensors.fill(zero.value, [places, 1 << _DIGIT_BITS])], tally)
        final, _, *moved = repeat(places, [side.value, *counts, *state[1:]], one_pass)
        return [final, *moved]

    def _by_insertion(self, side: Number, work: Tensors, length: Number) -> Tensors:
        """Gives the moves that are left, and then the items. It stops where none are."""
        rows = self.rows

        def insert(i: Number, state: Tensors) -> Tensors:
            item = rows.load(state[1:], [side, i])
            key, allowed = rows.keys(item)[self.which], position(state[0]) >= 0

            def is_earlier(state: Tensors) -> ir.Value:
                slot = position(state[0])
                is_less = key < self._at(state[1:], [side, (slot - 1).maximum(0)])
                return (allowed & (slot > 0) & is_less).value

            def move_up(state: Tensors) -> Tensors:
                slot = position(state[0])
                moved = store(rows.load(state[1:], [side, slot - 1]), state[1:], [side, slot])
                return [(slot - 1).value, *moved]

            slot, *work = ops.while_loop([i.value, *state[1:]], is_earlier, move_up)
            left = position(state[0]) - (i - position(slot))
            return [left.value, *store(item, work, [side, position(slot)])]

        return repeat(length, [(length * _MOVES).value, *work], insert, start=1)
