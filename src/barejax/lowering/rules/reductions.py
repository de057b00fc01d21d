"""Reductions along whole axes."""

import operator
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.core import jax_internals
from barejax.core.jax_internals import ClosedJaxpr
from barejax.decompositions.registry import decomposition
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules import elementwise
from barejax.lowering.rules.conversions import in_float32, is_half
from barejax.lowering.walker import Context
from barejax.mlir import ir


def extreme(dtype: np.dtype, largest: bool) -> float:
    match types.kind(dtype):
        case "b":
            return largest
        case "i" | "u":
            return jnp.iinfo(dtype).max if largest else jnp.iinfo(dtype).min
    return np.inf if largest else -np.inf


# Each reduction's combiner, and its identity for a dtype.
COMBINERS: dict[str, tuple[Callable[[Number, Number], Number], Callable[[np.dtype], float]]] = {
    "sum": (elementwise.add, lambda _: 0),
    "prod": (elementwise.multiply, lambda _: 1),
    "max": (elementwise.maximum, lambda dtype: extreme(dtype, largest=False)),
    "min": (elementwise.minimum, lambda dtype: extreme(dtype, largest=True)),
    "and": (operator.and_, lambda _: -1),
    "or": (operator.or_, lambda _: 0),
    "xor": (operator.xor, lambda _: 0),
}


def is_ordered(params: dict[str, object]) -> bool:
    """Whether the equation asks for its terms in a set order, which JAX's own rule spells out."""
    return jax_internals.is_ordered_reduction(params.get("reduction_order"))


def _reduce_along(
    ctx: Context,
    operands: ops.Values,
    initial: ops.Values,
    axes: Sequence[int],
    combine: Callable[[ops.Values, ops.Values], ops.Values],
) -> list[ir.Value]:
    rank, count = ctx.avals_in[0].ndim, len(operands)
    if rank == 0:
        return list(combine(initial, operands))
    kept = [axis for axis in range(rank) if axis not in axes]
    results = tensors.generic(
        operands,
        [tensors.fill(start, ctx.sizes(ctx.aval_out.shape)) for start in initial],
        [*[range(rank)] * count, *[kept] * count],
        [axis in axes for axis in range(rank)],
        lambda elements: combine(elements[count:], elements[:count]),
    )
    return [arrays.from_tensor(result) for result in results]


@rule(*(f"reduce_{name}" for name in COMBINERS))
def _reduce_with_operator(
    ctx: Context, x: ir.Value, *, axes: Sequence[int], **params: object
) -> Results:
    dtype = ctx.aval_out.dtype
    if not axes:
        return x
    if is_ordered(params):
        return NotImplemented
    if is_half(dtype):
        return in_float32(ctx, [x], axes=axes, **params)
    combiner, identity = COMBINERS[ctx.primitive.name.removeprefix("reduce_")]

    def combine(totals: ops.Values, terms: ops.Values) -> ops.Values:
        return [combiner(Number(totals[0], dtype), Number(terms[0], dtype)).value]

    return _reduce_along(ctx, [x], [Number.constant(identity(dtype), dtype).value], axes, combine)


@rule("reduce")
def _reduce_with_function(
    ctx: Context, *operands: ir.Value, jaxpr: ClosedJaxpr, dimensions: Sequence[int], **_: object
) -> list[ir.Value]:
    count = len(operands) // 2

    def combine(totals: ops.Values, terms: ops.Values) -> ops.Values:
        return ctx.inline_in_region(jaxpr, [*totals, *terms])

    return _reduce_along(ctx, operands[:count], operands[count:], dimensions, combine)


def _position_of(find: Callable[..., Array]) -> Callable[..., Array]:
    """Two passes that vectorise beat one that does not. NaN counts as the extreme."""

    def locate(x: Array, *, axes: Sequence[int], index_dtype: np.dtype) -> Array:
        (axis,) = axes
        short = isinstance(x.shape[axis], int) and x.shape[axis] < 2**31
        counter = np.int32 if short and x.dtype.itemsize <= 4 else index_dtype
        hit = (x == lax.expand_dims(find(x, axes), axes)) | (x != x)
        positions = lax.broadcasted_iota(counter, x.shape, axis)
        beyond = lax.full_like(positions, np.iinfo(counter).max)
        return lax.reduce_min(lax.select(hit, positions, beyond), axes).astype(index_dtype)

    return locate


decomposition("argmax")(_position_of(lax.reduce_max))
decomposition("argmin")(_position_of(lax.reduce_min))
