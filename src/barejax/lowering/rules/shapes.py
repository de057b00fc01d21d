"""Primitives that rearrange elements without computing on them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from barejax.core.jax_internals import Aval, Dim, core, positive_part
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.conversions import convert
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval, is_empty
from barejax.mlir import ir


@rule("broadcast_in_dim")
def _broadcast_in_dim(
    ctx: Context, x: ir.Value, *, broadcast_dimensions: Sequence[int], **_: object
) -> ir.Value:
    shape = ctx.avals_in[0].shape
    if not shape:
        return arrays.full(ctx, ctx.aval_out, x)
    axes = [None if arrays.is_one(dim) else axis for dim, axis in zip(shape, broadcast_dimensions)]
    return arrays.rearrange(ctx, x, ctx.aval_out, axes)


@rule("transpose")
def _transpose(ctx: Context, x: ir.Value, *, permutation: Sequence[int]) -> ir.Value:
    axes = [int(axis) for axis in np.argsort(permutation)]
    return arrays.rearrange(ctx, x, ctx.aval_out, axes) if axes else x


@rule("reshape", "squeeze")
def _reshape(ctx: Context, x: ir.Value, **params: Any) -> Results:
    if ctx.primitive.name == "reshape" and (order := params["dimensions"]) is not None:
        return ctx.call(lambda x: x.transpose(order).reshape(ctx.aval_out.shape), [x])
    return arrays.reshape(x, ctx.sizes(ctx.aval_out.shape))


@rule("rev")
def _reverse(ctx: Context, x: ir.Value, *, dimensions: Sequence[int]) -> ir.Value:
    aval = ctx.aval_out
    last = {axis: position(ctx.size(aval.shape[axis] - 1)) for axis in dimensions}

    def element(at: list[Number]) -> Number:
        return arrays.read(x, aval, [last[k] - i if k in last else i for k, i in enumerate(at)])

    return arrays.generate(ctx, aval, element)


@rule("iota")
def _iota(ctx: Context, *, dimension: int, **_: object) -> ir.Value:
    aval = ctx.aval_out
    length = aval.shape[dimension]
    narrow = isinstance(length, int) and length < 2**31 and aval.dtype.itemsize <= 4
    counter = np.dtype(np.int32 if narrow else np.int64)
    return arrays.generate(
        ctx, aval, lambda at: convert(arrays.from_position(at[dimension], counter), aval.dtype)
    )


@rule("empty", "empty2", "create_linear")
def _empty(ctx: Context, **_: object) -> ir.Value:
    aval = ctx.aval_out
    return ctx.empty(aval) if aval.shape else ops.constant(0, types.element(aval.dtype))


def _concatenated(parts: ops.Values, aval: Aval, axis: int) -> ir.Value:
    dim = ops.integer_attribute(int(axis))
    return ops.value("tensor.concat", parts, types.of_aval(aval), dim=dim)


@rule("concatenate")
def _concatenate(ctx: Context, *parts: ir.Value, dimension: int) -> ir.Value:
    filled = [part for part, aval in zip(parts, ctx.avals_in) if not is_empty(aval)]
    return _concatenated(filled, ctx.aval_out, dimension)


@rule("stack")
def _stack(ctx: Context, *parts: ir.Value, axis: int) -> ir.Value:
    return stacked(ctx, parts, ctx.aval_out, axis)


def stacked(ctx: Context, parts: ops.Values, aval: Aval, axis: int) -> ir.Value:
    shape = ctx.sizes(aval.shape)
    shape[axis] = 1
    return _concatenated([arrays.reshape(part, shape) for part in parts], aval, axis)


def _pieces(ctx: Context, x: ir.Value, axis: int, lengths: Sequence[Dim]) -> list[ir.Value]:
    shape = ctx.sizes(ctx.avals_in[0].shape)
    pieces = []
    for start, length in zip(itertools.accumulate(lengths, initial=0), lengths):
        offsets = [ctx.size(start) if k == axis else 0 for k in range(len(shape))]
        sizes = [ctx.size(length) if k == axis else size for k, size in enumerate(shape)]
        if any(isinstance(size, int) and size == 0 for size in sizes):
            pieces.append(tensors.empty(sizes, x.type.element_type))
        else:
            pieces.append(tensors.extract_slice(x, offsets, sizes))
    return pieces


@rule("split")
def _split(ctx: Context, x: ir.Value, *, sizes: Sequence[Dim], axis: int) -> list[ir.Value]:
    return _pieces(ctx, x, axis, sizes)


@rule("unstack")
def _unstack(ctx: Context, x: ir.Value, *, axis: int) -> list[ir.Value]:
    pieces = _pieces(ctx, x, axis, [1] * len(ctx.avals_out))
    return [arrays.reshape(piece, ctx.sizes(ctx.aval_out.shape)) for piece in pieces]


@rule("tile")
def _tile(ctx: Context, x: ir.Value, *, reps: Sequence[Dim]) -> ir.Value:
    aval = ctx.avals_in[0]
    if not aval.shape:
        return x
    paired = array_aval([dim for pair in zip(reps, aval.shape) for dim in pair], aval.dtype)
    repeated = arrays.rearrange(ctx, x, paired, range(1, paired.ndim, 2))
    return arrays.reshape(repeated, ctx.sizes(ctx.aval_out.shape))


@rule("pad")
def _pad(
    ctx: Context, x: ir.Value, filler: ir.Value, *, padding_config: Sequence[tuple[Dim, Dim, Dim]]
) -> ir.Value:
    x, cropped = grown(ctx, x, ctx.avals_in[0], filler, padding_config)
    return tensors.extract_slice(x, cropped, ctx.sizes(ctx.aval_out.shape)) if cropped else x


def grown(
    ctx: Context, x: ir.Value, aval: Aval, filler: ir.Value, config: Sequence[tuple[Dim, Dim, Dim]]
) -> tuple[ir.Value, tensors.Sizes]:
    """`x` with the positive part of `lax.pad`'s padding, and where in it the padded array starts.

    Negative padding may crop into the other side's padding, so it has to come last.
    """
    if all(core.definitely_equal(amount, 0) for amounts in config for amount in amounts):
        return x, [0] * aval.ndim
    lows, highs, gaps = zip(*config)
    shape = [core.dilate_dim(dim, gap + 1) for dim, gap in zip(aval.shape, gaps)]
    if not is_empty(aval) and not all(core.definitely_equal(gap, 0) for gap in gaps):
        strides = ctx.sizes([gap + 1 for gap in gaps])
        # Not a `linalg.fill`: upstream folds a padded source into one, and forgets the strides.
        spread = arrays.generate(
            ctx, array_aval(shape, aval.dtype), lambda _: Number(filler, aval.dtype)
        )
        x = tensors.insert_slice(x, spread, [0] * aval.ndim, ctx.sizes(aval.shape), strides)
    before, after = (list(map(positive_part, edges)) for edges in (lows, highs))
    padded = ctx.sizes([sum(parts) for parts in zip(before, shape, after)])
    if is_empty(aval):
        x = tensors.fill(filler, padded)
    else:
        x = _padded(x, filler, ctx.sizes(before), ctx.sizes(after), padded)
    return x, ctx.sizes([positive_part(-low) for low in lows])


def _padded(
    x: ir.Value, filler: ir.Value, low: tensors.Sizes, high: tensors.Sizes, shape: tensors.Sizes
) -> ir.Value:
    amounts = [tensors.dynamic(low), tensors.dynamic(high)]
    attributes = {
        "static_low": tensors.static(low),
        "static_high": tensors.static(high),
        "operandSegmentSizes": ops.segments(1, *map(len, amounts)),
    }
    result = types.tensor(shape, filler.type)
    pad = ops.create("tensor.pad", [x, *amounts[0], *amounts[1]], [result], attributes, regions=1)
    with ops.block(pad.regions[0], [types.index()] * len(shape)):
        ops.create("tensor.yield", [filler])
    return pad.result
