"""`sort`, `top_k` and `partition`, and the choice of a method for each.

Many short rows go through a network of exchanges, a row to each lane. A row alone is ranked by
counting if it is short, and sorted by radix if it is long. Where few items are kept, each is
inserted among them, or into a heap of them. All of these are stable.
"""

import functools
from collections.abc import Callable

from barejax.core import partitions
from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.bits import ordinal
from barejax.lowering.rules.sorting import items, networks, radix, selection, short_rows
from barejax.lowering.rules.sorting.items import Item, Rows, Tensors
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, spread
from barejax.mlir import ir

_LONGEST_UNROLLED = 9
_MOST_BY_INSERTION = 48
_HEAP_SHARE = 100  # A heap serves where no more than one item in so many is kept.
_LONGEST_BY_COUNTING = 96
# A network's work for each item grows as the square of the logarithm, and with the key's width.
_LONGEST_IN_LANES, _LONGEST_WIDE = 4096, 512
_LONGEST_SORTED_PARTITION = 256
_MOST_PARTITIONS = 12


def _ordered(rows: Rows) -> Tensors:
    length, kept = rows.length, rows.kept
    if isinstance(length, int) and length <= _LONGEST_UNROLLED:
        return networks.unrolled(rows)
    if isinstance(kept, int) and kept <= _MOST_BY_INSERTION and kept != length:
        return rows.one_by_one(short_rows.by_insertion)
    if isinstance(kept, int) and isinstance(length, int) and kept * _HEAP_SHARE <= length:
        return rows.one_by_one(short_rows.by_heap)

    def alone(method: items.Method) -> Callable[[], Tensors]:
        return functools.partial(rows.one_by_one, method)

    size = rows.ctx.size(length)
    ways = alone(short_rows.by_counting), alone(radix.by_radix)
    in_turn = functools.partial(_by_size, rows, size, _LONGEST_BY_COUNTING, *ways)
    if not (lanes := networks.Lanes.of(rows)):
        return in_turn()
    # One size stands for both tests: too few rows are as bad as rows that are too long.
    if not isinstance(lanes.extent, int):
        size = (
            (position(lanes.extent) < lanes.count)
            .where(_LONGEST_IN_LANES + 1, position(size))
            .value
        )
    longest = _LONGEST_IN_LANES if rows.is_total and rows.dtypes[0].itemsize <= 4 else _LONGEST_WIDE
    return _by_size(rows, size, longest, lanes.sorted, in_turn)


def _by_size(
    rows: Rows,
    size: tensors.Size,
    most: int,
    within: Callable[[], Tensors],
    beyond: Callable[[], Tensors],
) -> Tensors:
    if isinstance(size, int):
        return within() if size <= most else beyond()
    return ops.branch((position(size) <= most).value, within, beyond, rows.result_types)


def _of_values(ctx: Context, x: ir.Value, axis: int) -> Rows:
    """Rows whose items are their own keys, which costs the least to move and to compare."""
    aval = ctx.avals_in[0]
    return Rows(
        ctx,
        axis,
        ctx.avals_out[:1],
        lambda at: [items.encoded(arrays.read(x, aval, at))],
        lambda item: item,
        lambda item: [items.decoded(item[0], aval.dtype)],
        is_total=True,
    )


@rule("sort")
def _sort(
    ctx: Context, *operands: ir.Value, dimension: int, num_keys: int, is_stable: bool, **_: object
) -> Results:
    kind = items.kind_of(ctx.avals_in[0])
    if len(operands) == 1 and (kind in "iu" or (kind == "f" and not is_stable)):
        return _ordered(_of_values(ctx, operands[0], dimension))
    moved = [k for k, is_used in enumerate(ctx.used) if is_used or k < num_keys]

    def item_at(at: list[Number]) -> Item:
        return [arrays.read(operands[k], ctx.avals_in[k], at) for k in moved]

    def keys(item: Item) -> list[Number]:
        return [key for x in item[:num_keys] for key in items.sort_keys(x)]

    def results(item: Item) -> list[Number]:
        return [x for x, k in zip(item, moved) if ctx.used[k]]

    avals = [aval for aval, is_used in zip(ctx.avals_out, ctx.used) if is_used]
    return spread(_ordered(Rows(ctx, dimension, avals, item_at, keys, results)), ctx.used)


@rule(partitions.partition_p.name)
def _partition(ctx: Context, x: ir.Value, kth: ir.Value) -> Results:
    """The values take the same places whether or not their order is wanted too."""
    (aval, kth_aval), axis = ctx.avals_in, ctx.avals_in[0].ndim - 1
    values = rows = _of_values(ctx, x, axis)
    if ctx.used[1]:
        index = ctx.avals_out[1].dtype
        rows = Rows(
            ctx,
            axis,
            ctx.avals_out,
            lambda at: [*values.item_at(at), arrays.from_position(at[axis], index)],
            lambda item: item[:1],
            lambda item: [*values.results(item), item[1]],
        )
    (count,), length = kth_aval.shape, aval.shape[axis]
    is_short = isinstance(length, int) and length <= _LONGEST_SORTED_PARTITION
    if is_short or not isinstance(count, int) or count > _MOST_PARTITIONS:
        results = _ordered(rows)
    else:
        results = rows.one_by_one(functools.partial(selection.by_selection, kth, kth_aval))
    return spread(results, [True, ctx.used[1]])


def _best(ctx: Context, x: ir.Value, axis: int, largest: bool) -> Tensors:
    aval = ctx.avals_in[0]
    axis %= aval.ndim

    def item_at(at: list[Number]) -> Item:
        return [arrays.read(x, aval, at), arrays.from_position(at[axis], ctx.avals_out[1].dtype)]

    def keys(item: Item) -> list[Number]:
        return [~ordinal(item[0]) if largest else ordinal(item[0])]

    return _ordered(Rows(ctx, axis, ctx.avals_out, item_at, keys, lambda item: item))


@rule("top_k")
def _top_k(ctx: Context, x: ir.Value, *, axis: int, **_: object) -> Tensors:
    return _best(ctx, x, axis, largest=True)


@rule("approx_top_k")
def _approximate_top_k(
    ctx: Context, x: ir.Value, *, reduction_dimension: int, is_max_k: bool, **_: object
) -> Tensors:
    """Exact, which meets any recall target."""
    return _best(ctx, x, reduction_dimension, is_max_k)
