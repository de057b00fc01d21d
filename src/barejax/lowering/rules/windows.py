"""Sliding windows: pooling, its gradient, and convolution."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from jax import lax

from barejax.core.jax_internals import Aval, Dim, close, core
from barejax.decompositions.phases import has_phases
from barejax.emit import ops, tensors
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.conversions import FLOAT32, convert, in_float32, is_half, widens
from barejax.lowering.rules.elementwise import add, multiply
from barejax.lowering.rules.reductions import COMBINERS
from barejax.lowering.rules.shapes import grown
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval
from barejax.mlir import ir

_T = TypeVar("_T")

Numbers = list[Number]


class _Padded:
    """An operand with its padding and dilation filled in, so that no read needs a test."""

    def __init__(
        self,
        ctx: Context,
        x: ir.Value,
        aval: Aval,
        filler: ir.Value,
        padding: Sequence[tuple[Dim, Dim]],
        dilation: Sequence[Dim],
    ) -> None:
        config = [(low, high, step - 1) for (low, high), step in zip(padding, dilation)]
        self._array, self._cropped = grown(ctx, x, aval, filler, config)
        self._aval = aval

    def __getitem__(self, at: Sequence[Number]) -> Number:
        shifted = [i + position(crop) for i, crop in zip(at, self._cropped)]
        return arrays.read(self._array, self._aval, shifted)


def _slide(
    ctx: Context, at: Numbers, strides: Sequence[Dim], taps: Numbers, dilation: Sequence[Dim]
) -> Numbers:
    """The position of the taps of the window that belongs to a result's position."""
    return [
        i * position(stride) + tap * position(step)
        for i, stride, tap, step in zip(at, ctx.sizes(strides), taps, ctx.sizes(dilation))
    ]


@rule("reduce_window", "reduce_window_sum", "reduce_window_max", "reduce_window_min")
def _reduce_window(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    count, dtype = len(ctx.avals_out), ctx.aval_out.dtype
    combine: Callable[..., Any]
    if "jaxpr" in params:
        initial = [Number(x, aval.dtype) for x, aval in zip(operands[count:], ctx.avals_out)]

        def combine(*numbers: Number) -> Numbers:
            jaxpr = close(params["jaxpr"], params["consts"])
            results = ctx.inline_in_region(jaxpr, [x.value for x in numbers])
            return [Number(x, aval.dtype) for x, aval in zip(results, ctx.avals_out)]

    elif is_half(dtype):
        return in_float32(ctx, operands, **params)
    else:
        combine, identity = COMBINERS[ctx.primitive.name.removeprefix("reduce_window_")]
        initial = [Number.constant(identity(dtype), dtype)]
    layout = params["padding"], params["base_dilation"]
    sources = [
        _Padded(ctx, x, aval, start.value, *layout)
        for x, aval, start in zip(operands, ctx.avals_in, initial)
    ]
    is_real = None
    if "jaxpr" in params:  # The user's initial value may be no identity, and XLA skips padding.
        flags = array_aval(ctx.avals_in[0].shape, bool)
        yes, no = (Number.constant(flag, bool).value for flag in (True, False))
        is_real = _Padded(ctx, arrays.full(ctx, flags, yes), flags, no, *layout)

    def step(totals: Numbers, at: Numbers, taps: Numbers) -> Numbers:
        at = _slide(ctx, at, params["window_strides"], taps, params["window_dilation"])
        combined: Any = combine(*totals, *(source[at] for source in sources))
        if is_real is None:
            return combined
        return [is_real[at].where(new, old) for new, old in zip(combined, totals)]

    return arrays.accumulate(ctx, ctx.avals_out, initial, params["window_dimensions"], step)


@rule("select_and_scatter")
def _select_and_scatter(
    ctx: Context,
    x: ir.Value,
    source: ir.Value,
    initial: ir.Value,
    *,
    window_dimensions: Sequence[Dim],
    window_strides: Sequence[Dim],
    padding: Sequence[tuple[Dim, Dim]],
    **params: Any,
) -> Results:
    """Finds the chosen tap of every window, and then sends each source element there."""
    if not all(core.definitely_equal(edge, 0) for edges in padding for edge in edges):
        return NotImplemented  # Pooling's gradient pads its operand beforehand.
    aval, source_aval, _ = ctx.avals_in
    wide = [axis for axis, size in enumerate(window_dimensions) if not arrays.is_one(size)]
    tap_aval = array_aval(source_aval.shape, np.int32)

    def apply(name: str, left: Number, right: Number, dtype: np.dtype) -> Number:
        jaxpr = close(params[f"{name}_jaxpr"], params[f"{name}_consts"])
        return Number(ctx.inline_in_region(jaxpr, [left.value, right.value])[0], dtype)

    def place(at: Numbers, taps: Numbers) -> Numbers:
        return _slide(ctx, at, window_strides, taps, [1] * aval.ndim)

    def choose(best: Numbers, at: Numbers, taps: Numbers) -> Numbers:
        found = [arrays.read(x, aval, place(at, taps))]
        found += [arrays.from_position(taps[axis], tap_aval.dtype) for axis in wide]
        is_first = sum(found[1:], Number.constant(0, tap_aval.dtype)) == 0
        keep = apply("select", best[0], found[0], np.dtype(bool)) & ~is_first
        return [keep.where(old, new) for old, new in zip(best, found)]

    avals = [array_aval(source_aval.shape, aval.dtype), *[tap_aval] * len(wide)]
    zeros = [Number.constant(0, each.dtype) for each in avals]
    chosen = dict(zip(wide, arrays.accumulate(ctx, avals, zeros, window_dimensions, choose)[1:]))

    def send(at: Numbers, result: list[ir.Value]) -> ops.Values:
        taps = [
            arrays.to_position(arrays.read(chosen[k], tap_aval, at)) if k in wide else position(0)
            for k in range(aval.ndim)
        ]
        target = place(at, taps)
        old, term = arrays.read(result[0], aval, target), arrays.read(source, source_aval, at)
        new = apply("scatter", old, term, aval.dtype).value
        return [tensors.insert(new, result[0], arrays.plain(target)) if target else new]

    return arrays.loop_nest(ctx, source_aval.shape, [arrays.full(ctx, aval, initial)], send)


@rule("conv_general_dilated")
def _convolution(
    ctx: Context,
    *operands: ir.Value,
    dimension_numbers: lax.ConvDimensionNumbers,
    feature_group_count: Dim,
    batch_group_count: Dim,
    **params: Any,
) -> Results:
    """A sum of products with affine indices, which the pipeline tiles as it does a matmul."""
    image_spec, kernel_spec, result_spec = dimension_numbers
    aval, (image_aval, kernel_aval) = ctx.aval_out, ctx.avals_in
    if has_phases(image_aval, kernel_aval, ctx.equation.params):
        return NotImplemented
    dtype = FLOAT32 if is_half(aval.dtype) else aval.dtype
    held = [each.dtype if widens(each.dtype, dtype) else dtype for each in ctx.avals_in]
    x, kernel = (_converted(ctx, *triple) for triple in zip(operands, ctx.avals_in, held))
    image_aval, kernel_aval = (array_aval(a.shape, own) for a, own in zip(ctx.avals_in, held))
    zero = Number.constant(0, dtype)
    padding = _laid_out(image_spec, [(0, 0), (0, 0), *params["padding"]])
    dilation = _laid_out(image_spec, [1, 1, *params["lhs_dilation"]])
    image = _Padded(ctx, x, image_aval, Number.constant(0, held[0]).value, padding, dilation)

    # The result's feature axis is split in two, so that the group has a loop of its own.
    groups, feature_axis = feature_group_count * batch_group_count, result_spec[1]
    shape, grouped = list(aval.shape), not arrays.is_one(groups)
    per_group = shape[feature_axis] // groups
    shape[feature_axis : feature_axis + 1] = [groups, per_group] if grouped else [per_group]
    # The sums run in the order in which the image is stored.
    summed = sorted(range(1, aval.ndim), key=lambda k: image_spec[k])
    extents = [kernel_aval.shape[kernel_spec[k]] for k in summed]

    def step(totals: Numbers, at: Numbers, counters: Numbers) -> Number:
        group = at.pop(feature_axis) if grouped else position(0)
        batch, feature, *spatial = (at[axis] for axis in result_spec)
        channel, *taps = (counters[summed.index(k)] for k in range(1, aval.ndim))
        feature = feature + group * position(ctx.size(per_group))
        weight = arrays.read(kernel, kernel_aval, _laid_out(kernel_spec, [feature, channel, *taps]))
        if arrays.is_one(batch_group_count):
            channel = channel + group * position(ctx.size(kernel_aval.shape[kernel_spec[1]]))
        else:
            batch = batch + group * position(ctx.size(aval.shape[result_spec[0]]))
        spatial = _slide(ctx, spatial, params["window_strides"], taps, params["rhs_dilation"])
        pixel = image[_laid_out(image_spec, [batch, channel, *spatial])]
        return add(totals[0], multiply(convert(pixel, dtype), convert(weight, dtype)))

    (result,) = arrays.accumulate(ctx, [array_aval(shape, dtype)], [zero], extents, step)
    if grouped:
        result = arrays.reshape(result, ctx.sizes(aval.shape))
    return _converted(ctx, result, array_aval(aval.shape, dtype), aval.dtype)


def _laid_out(spec: Sequence[int], entries: Sequence[_T]) -> list[_T]:
    """Puts entries given as (batch, feature, *spatial) in the order of an array's axes."""
    return [entries[k] for k in np.argsort(spec)]


def _converted(ctx: Context, x: ir.Value, aval: Aval, dtype: np.dtype) -> ir.Value:
    if aval.dtype == dtype:
        return x
    result = array_aval(aval.shape, dtype)
    return arrays.map_elements(ctx, lambda number: convert(number, dtype), [x], [aval], [result])[0]
