"""`sort` and `top_k`, both stable.

Very short rows go through a fixed network of exchanges, which vectorises across rows. Otherwise
the method is insertion where few items are kept, and a radix sort where many are. An item is one
element from each operand. Each key is mapped to an unsigned integer of the same order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from barejax.core.jax_internals import Dim
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.bits import ordinal
from barejax.lowering.rules.conversions import bits_of
from barejax.lowering.rules.shapes import stacked
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval
from barejax.mlir import ir

Item = list[Number]
Tensors = list[ir.Value]
Index = Sequence[Number | Size]

_LONGEST_BY_NETWORK = 9
_MOST_BY_INSERTION = 48
_BUCKETS = 256


@dataclass
class _Rows:
    """Sorts each row along `axis`, and keeps as many items as the results have room for."""

    ctx: Context
    axis: int
    item_at: Callable[[list[Number]], Item]
    keys: Callable[[Item], list[Number]]  # The most significant comes first.

    @property
    def length(self) -> Dim:
        return self.ctx.avals_in[0].shape[self.axis]

    def ordered(self) -> Tensors:
        is_short = isinstance(self.length, int) and self.length <= _LONGEST_BY_NETWORK
        return self._by_network() if is_short else self._row_by_row()

    def _by_network(self) -> Tensors:
        """Only neighbours are exchanged, which keeps equal items in order."""
        ctx, axis = self.ctx, self.axis
        shape, count, length = ctx.aval_out.shape, len(ctx.avals_out), int(self.length)

        def row(batch: list[Number]) -> list[Number]:
            places = ([*batch[:axis], position(i), *batch[axis:]] for i in range(length))
            entries = [[*item, *self.keys(item)] for item in map(self.item_at, places)]
            for turn in range(length):
                for i in range(turn % 2, length - 1, 2):
                    pairs = list(zip(entries[i], entries[i + 1]))
                    swap = _precedes(entries[i + 1][count:], entries[i][count:])
                    entries[i] = [swap.where(y, x) for x, y in pairs]
                    entries[i + 1] = [swap.where(x, y) for x, y in pairs]
            return [x for entry in entries[: shape[axis]] for x in entry[:count]]

        column = [array_aval(shape[:axis] + shape[axis + 1 :], a.dtype) for a in ctx.avals_out]
        parts = arrays.generate_several(ctx, column * shape[axis], row)
        return [stacked(ctx, parts[k::count], aval, axis) for k, aval in enumerate(ctx.avals_out)]

    def _row_by_row(self) -> Tensors:
        ctx, axis = self.ctx, self.axis
        shape, count = ctx.aval_out.shape, len(ctx.avals_out)
        kept = shape[axis]
        by_insertion = isinstance(kept, int) and kept <= _MOST_BY_INSERTION
        room = [1, kept + 2] if by_insertion else [2, ctx.size(self.length)]
        scratch = [tensors.empty(room, types.element(aval.dtype)) for aval in ctx.avals_out]

        def order_row(batch: list[Number], state: Tensors) -> Tensors:
            def place(i: Number) -> list[Number]:
                return [*batch[:axis], i, *batch[axis:]]

            method = self._by_insertion if by_insertion else self._by_radix
            work, index = method(lambda i: self.item_at(place(i)), state[count:])
            results = _repeat(
                ctx.size(kept),
                state[:count],
                lambda i, results: _store(self._load(work, index(i)), results, place(i)),
            )
            return [*results, *work]

        carried = [*map(ctx.empty, ctx.avals_out), *scratch]
        return arrays.loop_nest(ctx, shape[:axis] + shape[axis + 1 :], carried, order_row)[:count]

    def _load(self, work: Tensors, at: Index) -> Item:
        pairs = zip(work, self.ctx.avals_out)
        return [Number(tensors.extract(x, arrays.plain(at)), aval.dtype) for x, aval in pairs]

    def _by_insertion(
        self, item_at: Callable[[Number], Item], work: Tensors
    ) -> tuple[Tensors, Callable[[Number], Index]]:
        """The items stand in slots 1 and on. The slot after the last kept takes what drops out."""
        kept = self.ctx.aval_out.shape[self.axis]

        def insert(i: Number, work: Tensors) -> Tensors:
            item = item_at(i)
            keys = self.keys(item)

            def is_earlier(state: Tensors) -> ir.Value:
                slot = position(state[0])
                other = self.keys(self._load(state[1:], [0, slot]))
                return ((slot > 0) & _precedes(keys, other)).value

            def move_up(state: Tensors) -> Tensors:
                slot = position(state[0])
                moved = _store(self._load(state[1:], [0, slot]), state[1:], [0, slot + 1])
                return [(slot - 1).value, *moved]

            slot, *work = ops.while_loop([i.minimum(kept).value, *work], is_earlier, move_up)
            return _store(item, work, [0, position(slot) + 1])

        work = _store([Number.constant(0, a.dtype) for a in self.ctx.avals_out], work, [0, 0])
        return _repeat(self.ctx.size(self.length), work, insert), lambda i: [0, i + 1]

    def _by_radix(
        self, item_at: Callable[[Number], Item], work: Tensors
    ) -> tuple[Tensors, Callable[[Number], Index]]:
        """The items pass between the two rows of `work`, once for each byte of each key."""
        length = self.ctx.size(self.length)
        work = _repeat(length, work, lambda i, work: _store(item_at(i), work, [0, i]))
        side = position(0)
        blank = self.keys([Number.constant(0, aval.dtype) for aval in self.ctx.avals_out])
        for which in reversed(range(len(blank))):
            side, work = self._by_one_key(which, blank[which].dtype.itemsize, side, work)
        return work, lambda i: [side, i]

    def _by_one_key(
        self, which: int, places: int, side: Number, work: Tensors
    ) -> tuple[Number, Tensors]:
        length = self.ctx.size(self.length)
        short = isinstance(length, int) and length < 2**31
        zero = Number.constant(0, np.int32 if short else np.int64)

        def digit(key: Number, place: Number | int) -> Number:
            shifted = key >> arrays.from_position(place, key.dtype) * 8
            return arrays.to_position(shifted & (_BUCKETS - 1))

        def advance(table: ir.Value, at: Index) -> tuple[Number, ir.Value]:
            count = Number(tensors.extract(table, arrays.plain(at)), zero.dtype)
            return count, tensors.insert((count + 1).value, table, arrays.plain(at))

        def tally(i: Number, tables: Tensors) -> Tensors:
            key, table = self.keys(self._load(work, [side, i]))[which], tables[0]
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
                item = self._load(state[1:], [source, i])
                slot, table = advance(state[0], [place, digit(self.keys(item)[which], place)])
                return [table, *_store(item, state[1:], [1 - source, arrays.to_position(slot)])]

            _, largest, table = _repeat(_BUCKETS, [zero.value, zero.value, state[1]], to_start)
            all_alike = arrays.to_position(Number(largest, zero.dtype)) == position(length)
            moved = _repeat(all_alike.where(0, position(length)).value, [table, *state[2:]], move)
            return [all_alike.where(source, 1 - source).value, *moved]

        counts = _repeat(length, [tensors.fill(zero.value, [places, _BUCKETS])], tally)
        final, _, *moved = _repeat(places, [side.value, *counts, *work], one_pass)
        return position(final), moved


def _repeat(count: Size, carried: Tensors, body: Callable[[Number, Tensors], Tensors]) -> Tensors:
    return ops.for_loop(0, count, 1, carried, lambda i, state: body(position(i), state))


def _store(item: Item, into: Tensors, at: Index) -> Tensors:
    return [tensors.insert(x.value, array, arrays.plain(at)) for x, array in zip(item, into)]


def _precedes(left: Sequence[Number], right: Sequence[Number]) -> Number:
    result = left[-1] < right[-1]
    for x, y in zip(left[-2::-1], right[-2::-1]):
        result = (x == y).where(result, x < y)
    return result


def _sort_keys(x: Number) -> list[Number]:
    """The two zeros are equal, and every NaN comes last."""
    if x.kind == "c":
        return _sort_keys(x.real) + _sort_keys(x.imag)
    key = ordinal(x)
    if x.kind != "f":
        return [key]
    # By the bits: the machine may take subnormal numbers for zero, or lack the narrow floats.
    middle = 1 << (x.bits - 1)
    magnitude = bits_of(x) & (middle - 1)
    infinity = int(np.array(np.inf, x.dtype).view(key.dtype))
    return [(magnitude > infinity).where(-1, (magnitude == 0).where(middle, key))]


@rule("sort")
def _sort(ctx: Context, *operands: ir.Value, dimension: int, num_keys: int, **_: object) -> Tensors:
    def item_at(at: list[Number]) -> Item:
        return [arrays.read(x, aval, at) for x, aval in zip(operands, ctx.avals_in)]

    def keys(item: Item) -> list[Number]:
        return [key for x in item[:num_keys] for key in _sort_keys(x)]

    return _Rows(ctx, dimension, item_at, keys).ordered()


def _best(ctx: Context, x: ir.Value, axis: int, largest: bool) -> Tensors:
    aval = ctx.avals_in[0]
    axis %= aval.ndim

    def item_at(at: list[Number]) -> Item:
        return [arrays.read(x, aval, at), arrays.from_position(at[axis], ctx.avals_out[1].dtype)]

    def keys(item: Item) -> list[Number]:
        return [~ordinal(item[0]) if largest else ordinal(item[0])]

    return _Rows(ctx, axis, item_at, keys).ordered()


@rule("top_k")
def _top_k(ctx: Context, x: ir.Value, *, axis: int, **_: object) -> Tensors:
    return _best(ctx, x, axis, largest=True)


@rule("approx_top_k")
def _approximate_top_k(
    ctx: Context, x: ir.Value, *, reduction_dimension: int, is_max_k: bool, **_: object
) -> Tensors:
    """Exact, which meets any recall target."""
    return _best(ctx, x, reduction_dimension, is_max_k)
