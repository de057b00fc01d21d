"""Builders that the rules make arrays with. Each treats a scalar as an array of rank 0."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jax.typing import DTypeLike

from barejax.core.jax_internals import Aval, Dim, core
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size, Sizes
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, is_empty
from barejax.mlir import ir

Numbers = Sequence[Number]


def _values(results: Number | Numbers) -> list[ir.Value]:
    return [results.value] if isinstance(results, Number) else [item.value for item in results]


def is_one(dim: Dim) -> bool:
    return core.definitely_equal(dim, 1)


def map_elements(
    ctx: Context,
    fn: Callable[..., Number | Numbers],
    operands: ops.Values,
    avals_in: Sequence[Aval] | None = None,
    avals_out: Sequence[Aval] | None = None,
) -> list[ir.Value]:
    """Applies `fn` element by element. Scalars and axes of size 1 are broadcast."""
    avals_in = ctx.avals_in if avals_in is None else avals_in
    avals_out = ctx.avals_out if avals_out is None else avals_out
    rank = avals_out[0].ndim

    def body(elements: list[ir.Value]) -> list[ir.Value]:
        rest = iter(elements)
        pairs = zip(operands, avals_in)
        return _values(fn(*(Number(next(rest) if a.shape else x, a.dtype) for x, a in pairs)))

    if rank == 0:
        return body([])
    arrays = [(x, aval) for x, aval in zip(operands, avals_in) if aval.shape]
    shape = avals_out[0].shape
    axes = [
        [None if is_one(dim) and not is_one(shape[i]) else i for i, dim in enumerate(aval.shape)]
        for _, aval in arrays
    ]
    outputs = [ctx.empty(aval) for aval in avals_out]
    everything = [*axes, *[range(rank)] * len(outputs)]
    return tensors.generic([x for x, _ in arrays], outputs, everything, [False] * rank, body)


def generate(ctx: Context, aval: Aval, element: Callable[[list[Number]], Number]) -> ir.Value:
    """The array whose entry at each list of positions is `element(positions)`.

    The entries should be straight-line code, which fuses and vectorises, and must `read` in range.
    """
    return generate_several(ctx, [aval], lambda at: [element(at)])[0]


def generate_several(
    ctx: Context, avals: Sequence[Aval], elements: Callable[[list[Number]], Numbers]
) -> list[ir.Value]:
    """As `generate`, for arrays of one shape whose entries are computed together."""
    axes = range(avals[0].ndim)

    def body(_: list[ir.Value]) -> list[ir.Value]:
        return _values(elements([position(tensors.counter(axis)) for axis in axes]))

    if not axes:
        return body([])
    outputs = [ctx.empty(aval) for aval in avals]
    return tensors.generic([], outputs, [axes] * len(avals), [False] * len(axes), body)


def accumulate(
    ctx: Context,
    avals: Sequence[Aval],
    initial: Numbers,
    extents: Sequence[Dim],
    step: Callable[[list[Number], list[Number], list[Number]], Number | Numbers],
) -> list[ir.Value]:
    """For each entry of the results, folds `step(totals, positions, counters)` over `extents`.

    A step such as `total + term` (or `*`, `maximum`, `minimum`, `&`, `|`, `^`) may be reordered.
    """
    has_loop = [not is_one(extent) for extent in extents]
    extents = list(itertools.compress(extents, has_loop))
    rank, loops = avals[0].ndim, avals[0].ndim + len(extents)
    if not loops:
        return _values(step(list(initial), [], [position(0) for _ in has_loop]))
    # linalg takes its loop bounds from operands, so an unread one carries the extents.
    bounds = [tensors.empty(ctx.sizes(extents), types.integer(1))] if extents else []

    def body(elements: list[ir.Value]) -> list[ir.Value]:
        counters = [position(tensors.counter(axis)) for axis in range(loops)]
        totals = [Number(x, aval.dtype) for x, aval in zip(elements[len(bounds) :], avals)]
        rest = iter(counters[rank:])
        taps = [next(rest) if flag else position(0) for flag in has_loop]
        return _values(step(totals, counters[:rank], taps))

    starts = [tensors.fill(x.value, ctx.sizes(aval.shape)) for x, aval in zip(initial, avals)]
    axes = [*[range(rank, loops)] * len(bounds), *[range(rank)] * len(avals)]
    reduced = [axis >= rank for axis in range(loops)]
    return [from_tensor(x) for x in tensors.generic(bounds, starts, axes, reduced, body)]


def read(array: ir.Value, aval: Aval, positions: Sequence[Number | Size]) -> Number:
    if not aval.shape:
        return Number(array, aval.dtype)
    return Number(tensors.extract(array, plain(positions)), aval.dtype)


def copy(ctx: Context, array: ir.Value, aval: Aval) -> ir.Value:
    """A copy that reads by index, so that upstream does not replace it with `array`."""
    return generate(ctx, aval, lambda at: read(array, aval, at))


def row_of(ctx: Context, array: ir.Value, aval: Aval, at: Numbers) -> ir.Value:
    """`array[*at]`, where `at` indexes the leading axes."""
    sizes = ctx.sizes(aval.shape[len(at) :])
    if is_empty(aval):
        return tensors.empty(sizes, types.element(aval.dtype))
    part = tensors.extract_slice(array, plain([*at, *[0] * len(sizes)]), [1] * len(at) + sizes)
    return reshape(part, sizes)


def with_row(ctx: Context, array: ir.Value, aval: Aval, at: Numbers, row: ir.Value) -> ir.Value:
    """`array` with `array[*at] = row`."""
    sizes = ctx.sizes(aval.shape[len(at) :])
    if is_empty(aval):
        return array
    offsets, sizes = plain([*at, *[0] * len(sizes)]), [1] * len(at) + sizes
    if len(at) == aval.ndim:
        return tensors.insert(row, array, offsets)
    return tensors.insert_slice(reshape(row, sizes), array, offsets, sizes)


def plain(positions: Sequence[Number | Size]) -> list[Size]:
    return [item.value if isinstance(item, Number) else item for item in positions]


def from_tensor(value: ir.Value) -> ir.Value:
    """A tensor of rank 0 becomes a scalar."""
    return tensors.extract(value, []) if value.type.rank == 0 else value


def full(ctx: Context, aval: Aval, scalar: ir.Value) -> ir.Value:
    return tensors.fill(scalar, ctx.sizes(aval.shape)) if aval.shape else scalar


def reshape(array: ir.Value, shape: Sizes) -> ir.Value:
    if not isinstance(array.type, ir.RankedTensorType):
        return tensors.fill(array, shape) if shape else array
    return tensors.reshape(array, shape) if shape else tensors.extract(array, [0] * array.type.rank)


def rearrange(ctx: Context, array: ir.Value, aval: Aval, axes: Sequence[int | None]) -> ir.Value:
    """A transposition or broadcast to `aval`: the operand's axis `k` runs along `axes[k]`."""
    output, reduced = [ctx.empty(aval)], [False] * aval.ndim
    return tensors.generic([array], output, [axes, range(aval.ndim)], reduced, lambda x: x[:1])[0]


def to_position(number: Number) -> Number:
    """An integer that is known to be a valid size or position, as an `index`."""
    name = "arith.index_cast" if number.kind == "i" else "arith.index_castui"
    return position(ops.value(name, [number.value], types.index()))


def from_position(where: Number | Size, dtype: DTypeLike) -> Number:
    """A size or position as an integer of this dtype."""
    value = where.value if isinstance(where, Number) else ops.index(where)
    dtype = dtype if types.is_key(dtype) else np.dtype(dtype)
    return Number(ops.value("arith.index_cast", [value], types.element(dtype)), dtype)


def widen(number: Number) -> Number:
    """Any integer as an int64, saturated, so that it compares rightly with sizes."""
    if number.kind == "u" and number.bits == 64:
        number = number.minimum(2**63 - 1)
    return number.cast("arith.extsi" if number.kind == "i" else "arith.extui", np.int64)


def clamp(start: Number, limit: Size) -> tuple[Number, Number]:
    """An integer of any dtype as a position from 0 to `limit`, and whether it was one already."""
    if isinstance(limit, int):  # In its own dtype, more of them fit a vector.
        last = start.like(min(limit, np.iinfo(start.dtype).max))
    else:
        start = widen(start)
        last = from_position(limit, start.dtype)
    clamped = start.minimum(last).maximum(0)
    return to_position(clamped), clamped == start


def clamp_position(start: Number, limit: Size) -> Number:
    return clamp(start, limit)[0]


def loop_nest(
    ctx: Context,
    extents: Sequence[Dim],
    carried: ops.Values,
    body: Callable[[list[Number], list[ir.Value]], ops.Values],
) -> list[ir.Value]:
    """Runs `body(positions, carried)` at each position in row-major order, one after another."""

    def nest(at: list[Number], state: list[ir.Value]) -> list[ir.Value]:
        if len(at) == len(extents):
            return list(body(at, state))
        if is_one(extents[len(at)]):
            return nest([*at, position(0)], state)
        stop = ctx.size(extents[len(at)])
        return ops.for_loop(0, stop, 1, state, lambda i, inner: nest([*at, position(i)], inner))

    return nest([], list(carried))
