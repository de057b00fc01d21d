"""`gather` and `scatter`: windows of an array at traced positions, never out of range."""

import functools
import operator
from collections.abc import Callable, Sequence

from jax import lax

from barejax.core.jax_internals import Dim, Jaxpr, close, core
from barejax.emit import tensors, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules import elementwise
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, array_aval, is_empty
from barejax.mlir import ir

Mode = lax.GatherScatterMode


def _window_start(
    ctx: Context,
    indices: ir.Value,
    batch: Sequence[Number],
    window: Sequence[Dim],
    indexed_axes: Sequence[int],
    batched_axes: dict[int, int],
) -> tuple[dict[int, Number], Number]:
    """Where one window starts, by operand axis, once clamped; and whether it was in range."""
    operand, index_aval = ctx.avals_in[:2]
    starts = {axis: batch[source] for axis, source in batched_axes.items()}
    checks = []
    for component, axis in enumerate(indexed_axes):
        wanted = arrays.read(indices, index_aval, [*batch, component])
        starts[axis], inside = arrays.clamp(wanted, ctx.size(operand.shape[axis] - window[axis]))
        checks.append(inside)
    return starts, functools.reduce(operator.and_, checks) if checks else Number.constant(1, bool)


def _filler(ctx: Context, value: complex) -> ir.Value:
    dtype = ctx.aval_out.dtype
    if types.is_key(dtype) and isinstance(value, int):  # It stands for each word.
        words = (value << shift for shift in range(0, 8 * dtype.itemsize, 32))
        return Number.constant(sum(words), dtype).value
    return ctx.walker.constants.emit(value, array_aval((), dtype), ctx.location)


@rule("gather")
def _gather(
    ctx: Context,
    x: ir.Value,
    indices: ir.Value,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: Sequence[Dim],
    mode: lax.GatherScatterMode,
    fill_value: complex,
    **_: object,
) -> ir.Value:
    operand, numbers = ctx.avals_in[0], dimension_numbers
    batched = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims))
    dropped = (*numbers.collapsed_slice_dims, *batched)
    window_axes = [axis for axis in range(operand.ndim) if axis not in dropped]
    if mode == Mode.FILL_OR_DROP:
        filler = _filler(ctx, fill_value)

    def element(at: list[Number]) -> Number:
        batch = [i for axis, i in enumerate(at) if axis not in numbers.offset_dims]
        source, inside = _window_start(
            ctx, indices, batch, slice_sizes, numbers.start_index_map, batched
        )
        for axis, offset in zip(window_axes, numbers.offset_dims):
            source[axis] = source[axis] + at[offset] if axis in source else at[offset]
        found = arrays.read(x, operand, [source.get(axis, 0) for axis in range(operand.ndim)])
        if mode == Mode.FILL_OR_DROP:
            return inside.where(found, Number(filler, operand.dtype))
        return found

    return arrays.generate(ctx, ctx.aval_out, element)


_UPDATES: dict[str, Callable[[Number, Number], Number]] = {
    "scatter": lambda _, new: new,
    "scatter-add": elementwise.widened(elementwise.add),
    "scatter-sub": elementwise.widened(operator.sub),
    "scatter-mul": elementwise.widened(elementwise.multiply),
    "scatter-min": elementwise.widened(elementwise.minimum),
    "scatter-max": elementwise.widened(elementwise.maximum),
}


@rule(*_UPDATES)
def _scatter(
    ctx: Context,
    x: ir.Value,
    indices: ir.Value,
    updates: ir.Value,
    *,
    dimension_numbers: lax.ScatterDimensionNumbers,
    mode: lax.GatherScatterMode,
    update_jaxpr: Jaxpr | None,
    update_consts: Sequence[object],
    **_: object,
) -> ir.Value:
    """Applies the windows in order. One that is out of range writes back what it read."""
    (operand, index_aval, update_aval), numbers = ctx.avals_in, dimension_numbers
    batched = dict(zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims))
    dropped = (*numbers.inserted_window_dims, *batched)
    window_axes = (axis for axis in range(operand.ndim) if axis not in dropped)
    operand_axis = dict(zip(numbers.update_window_dims, window_axes))
    window: list[Dim] = [1] * operand.ndim
    for update_axis, axis in operand_axis.items():
        window[axis] = update_aval.shape[update_axis]
    if is_empty(update_aval):
        return x

    def combine(old: Number, new: Number) -> Number:
        if ctx.primitive.name != "scatter" or update_jaxpr is None:
            return _UPDATES[ctx.primitive.name](old, new)
        jaxpr = close(update_jaxpr, update_consts)
        return Number(ctx.inline_in_region(jaxpr, [old.value, new.value])[0], old.dtype)

    def apply_window(batch: list[Number], state: list[ir.Value]) -> list[ir.Value]:
        starts, inside = _window_start(
            ctx, indices, batch, window, numbers.scatter_dims_to_operand_dims, batched
        )
        offsets = arrays.plain([starts.get(axis, 0) for axis in range(operand.ndim)])

        def updated(old: Number, within: Callable[[int], Number | int]) -> ir.Value:
            rest = iter(batch)
            at = [
                within(operand_axis[axis]) if axis in operand_axis else next(rest)
                for axis in range(update_aval.ndim)
            ]
            new = combine(old, arrays.read(updates, update_aval, at))
            return (new if mode == Mode.CLIP else inside.where(new, old)).value

        if all(map(arrays.is_one, window)):
            new = updated(arrays.read(state[0], operand, offsets), lambda _: 0)
            return [tensors.insert(new, state[0], offsets) if operand.shape else new]

        def body(old: list[ir.Value]) -> list[ir.Value]:
            return [updated(Number(old[0], operand.dtype), lambda k: position(tensors.counter(k)))]

        sizes, rank = ctx.sizes(window), operand.ndim
        part = tensors.extract_slice(state[0], offsets, sizes)
        (part,) = tensors.generic([], [part], [range(rank)], [False] * rank, body)
        return [tensors.insert_slice(part, state[0], offsets, sizes)]

    # An axis that turns out to be empty has no position to clamp to: its loop then never runs.
    doubtful = [operand.shape[axis] for axis in numbers.inserted_window_dims]
    guards = [core.min_dim(dim, 1) for dim in doubtful]
    extents = [*guards, *index_aval.shape[:-1]]
    return arrays.loop_nest(
        ctx, extents, [x], lambda at, state: apply_window(at[len(guards) :], state)
    )[0]
