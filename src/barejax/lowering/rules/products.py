"""`dot_general`, as one of linalg's named products where there is one."""

import functools
import math

from jax import Array, lax

from barejax.core.jax_internals import algorithm_dtypes
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import Results, rule
from barejax.lowering.rules.conversions import FLOAT32, convert, is_half, widens
from barejax.lowering.rules.elementwise import add, multiply
from barejax.lowering.rules.reductions import is_ordered
from barejax.lowering.walker import Context
from barejax.mlir import ir

# By the loops that each operand's axes follow. The result's loops come first, the summed one last.
_NAMED = {
    ((0,), (0,)): "linalg.dot",
    ((0, 1), (1,)): "linalg.matvec",
    ((1,), (1, 0)): "linalg.vecmat",
    ((0, 2), (2, 1)): "linalg.matmul",
    ((0, 1, 3), (0, 3, 2)): "linalg.batch_matmul",
}
_LONG_AXIS = 32
_STRIPS, _STRIP_ROWS = 5, 40  # Of a symmetric product. Each strip packs its other operand anew.
_WHOLE_TILES = 24  # Rows.


def _is_large(ctx: Context) -> bool:
    """Whether each element serves so many products that parting its real and imaginary halves
    once beats doing so at every use."""
    (summed, _), _ = ctx.equation.params["dimension_numbers"]
    left, right = ctx.avals_in
    if not all(isinstance(size, int) for size in (*left.shape, *right.shape)):
        return False
    products = ctx.aval_out.size * math.prod(left.shape[axis] for axis in summed)
    return products >= _LONG_AXIS * max(left.size, right.size, ctx.aval_out.size)


def _is_large_gram_matrix(ctx: Context, x: ir.Value, y: ir.Value) -> bool:
    rows, terms = ctx.avals_in[0].shape
    is_large = isinstance(rows, int) and rows >= _STRIPS * _STRIP_ROWS
    if not is_large or (isinstance(terms, int) and terms < 2 * _LONG_AXIS):
        return False
    (first, turns), (second, other_turns) = map(_untransposed, (x, y))
    return first == second and (turns + other_turns) % 2 == 1


def _untransposed(matrix: ir.Value) -> tuple[ir.Value, int]:
    """What `arrays.rearrange` has made `matrix` of, and by how many transpositions."""
    maker, turns = matrix.owner, 0
    maps = ir.ArrayAttr.get(
        [ir.AffineMapAttr.get(tensors.axis_map(2, x)) for x in ([1, 0], [0, 1])]
    )
    while not isinstance(maker, ir.Block) and maker.operation.name == "linalg.generic":
        body = maker.regions[0].blocks[0]
        if maker.attributes["indexing_maps"] != maps or len(body.operations) > 1:
            break
        matrix, turns = maker.operands[0], turns + 1
        maker = matrix.owner
    return matrix, turns


def _symmetric_product(x: Array, y: Array) -> Array:
    """Multiplies the strips of the upper triangle, and mirrors them."""
    n = x.shape[0]
    height = -(-n // (_STRIPS * _WHOLE_TILES)) * _WHOLE_TILES
    result = lax.empty((n, n), x.dtype)
    for top in range(0, n, height):
        strip = x[top : top + height] @ y[:, top:]
        result = lax.dynamic_update_slice(result, strip, (top, top))
        result = lax.dynamic_update_slice(result, strip[:, height:].T, (top + height, top))
    return result


@rule("dot_general")
def _dot_general(
    ctx: Context, *operands: ir.Value, dimension_numbers: lax.DotDimensionNumbers, **params: object
) -> Results:
    if is_ordered(params):
        return NotImplemented
    summed, batch = dimension_numbers
    aval = ctx.aval_out
    given = [each.dtype for each in (*ctx.avals_in, aval)]
    of_x, of_y, sums = algorithm_dtypes(params.get("precision"), *given)
    if types.kind(sums) in "iu" and types.kind(of_x) == "f":  # XLA converts the sum, not the terms.
        sums = of_x
    dtype = FLOAT32 if is_half(sums) else sums
    is_narrow = all(widens(x, dtype) for x in given) and [of_x, of_y, sums] == given
    if not is_narrow and any(each != dtype for each in (*given, of_x, of_y, sums)):

        def in_one_dtype(x: Array, y: Array) -> Array:
            x, y = x.astype(of_x).astype(dtype), y.astype(of_y).astype(dtype)
            return lax.dot_general(x, y, dimension_numbers).astype(sums).astype(aval.dtype)

        return ctx.call(in_one_dtype, operands)
    if not all(operand.shape for operand in ctx.avals_in):
        return ctx.call(lambda x, y: x.astype(dtype) * y.astype(dtype), operands)
    if types.kind(dtype) == "c" and _is_large(ctx):

        def in_real_parts(x: Array, y: Array) -> Array:
            dot = functools.partial(lax.dot_general, dimension_numbers=dimension_numbers)
            (a, b), (c, d) = (x.real, x.imag), (y.real, y.imag)
            return lax.complex(dot(a, c) - dot(b, d), dot(a, d) + dot(b, c))

        return ctx.call(in_real_parts, operands)
    if [x.ndim for x in ctx.avals_in] == [2, 2] and not batch[0] and len(summed[0]) == 1:
        (left,), (right,) = summed
        if (left, right) != (1, 0):  # Users' passes should see every matrix product as a matmul.
            matmul = functools.partial(lax.dot, preferred_element_type=dtype)
            return ctx.call(lambda x, y: matmul(x if left else x.T, y.T if right else y), operands)
        if given[0] == dtype and _is_large_gram_matrix(ctx, *operands):
            return ctx.call(_symmetric_product, operands)

    free = iter(range(len(batch[0]), aval.ndim))
    axes = []
    for operand, its_summed, its_batch in zip(ctx.avals_in, summed, batch):
        loops = {axis: loop for loop, axis in enumerate(its_batch)}
        loops |= {axis: aval.ndim + loop for loop, axis in enumerate(its_summed)}
        axes.append(tuple(loops[k] if k in loops else next(free) for k in range(operand.ndim)))

    def body(elements: list[ir.Value]) -> ops.Values:
        x, y, total = (convert(Number(*pair), dtype) for pair in zip(elements, given))
        return [add(total, multiply(x, y)).value]

    zeros = [tensors.fill(Number.constant(0, dtype).value, ctx.sizes(aval.shape))]
    name = _NAMED.get((axes[0], axes[1])) if len(summed[0]) == 1 else None
    # A named product extends a narrow operand by its sign.
    if name and all(x == dtype or x.kind == "i" for x in given):
        return arrays.from_tensor(tensors.structured(name, operands, zeros, body)[0])
    reduced = [False] * aval.ndim + [True] * len(summed[0])
    results = tensors.generic(operands, zeros, [*axes, range(aval.ndim)], reduced, body)
    return arrays.from_tensor(results[0])
