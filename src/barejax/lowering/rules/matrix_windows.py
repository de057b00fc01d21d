"""The products of `decompositions.linalg.windows`, each as a kernel with run-time extents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from barejax.core.jax_internals import Aval
from barejax.decompositions.linalg import windows
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.rules.stores import insert_in_place
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context
from barejax.mlir import ir

_Term = Callable[[list[Number], Number], tuple[Number, Number]]


class _Span(NamedTuple):
    first: Size
    length: Size

    def at(self, i: Number) -> Number:
        return position(self.first) + i


def _spans(ctx: Context, operands: ops.Values) -> tuple[_Span, _Span]:
    """Of the rows and of the columns. Each length is a minimum, which bounds its temporaries."""
    numbers = (Number(x, aval.dtype) for x, aval in zip(operands, ctx.avals_in) if not aval.shape)
    start, stop, *left = map(arrays.to_position, numbers)
    height, width = ctx.sizes(ctx.avals_in[0].shape)
    rows = _Span(start.value, (stop - start).maximum(0).minimum(position(height)).value)
    if not left:
        return rows, _Span(0, width)
    return rows, _Span(left[0].value, (position(width) - left[0]).minimum(position(width)).value)


def _fused(name: str, total: Number, product: Number) -> Number:
    return total.relaxed("contract", f"arith.{name}f", product)


def _with_product(total: list[Number], x: Number, y: Number, name: str) -> list[Number]:
    """Adds or subtracts it. A complex total comes in parts, and takes four multiply-adds."""
    if x.kind != "c":
        return [_fused(name, total[0], x * y)]
    other = "sub" if name == "add" else "add"
    return [
        _fused(other, _fused(name, total[0], x.real * y.real), x.imag * y.imag),
        _fused(name, _fused(name, total[1], x.real * y.imag), x.imag * y.real),
    ]


def _whole(parts: Sequence[Number]) -> ir.Value:
    return (Number.complex(*parts) if len(parts) > 1 else parts[0]).value


def _sums(aval: Aval, sizes: Sequence[Size], terms: Size, term: _Term) -> ir.Value:
    """The sums of the products that `term` gives the factors of."""
    real, rank = types.real_dtype(aval.dtype), len(sizes)
    count = 1 if real == aval.dtype else 2

    def step(elements: list[ir.Value]) -> ops.Values:
        *at, k = (position(tensors.counter(axis)) for axis in range(rank + 1))
        totals = [Number(total, real) for total in elements[1:]]
        return [total.value for total in _with_product(totals, *term(at, k), "add")]

    def joined(elements: list[ir.Value]) -> ops.Values:
        return [_whole([Number(x, real) for x in elements[:count]])]

    zero, axes = Number.constant(0, real).value, range(rank)
    starts = [tensors.fill(zero, sizes) for _ in range(count)]
    # linalg takes its loop bounds from operands, so an unread one carries the count of terms.
    bounds, reduced = [tensors.empty([terms], types.integer(1))], [False] * rank
    sums = tensors.generic(bounds, starts, [[rank], *[axes] * count], [*reduced, True], step)
    if count == 1:
        return sums[0]
    result = tensors.empty(sizes, types.element(aval.dtype))
    return tensors.generic(sums, [result], [axes] * 3, reduced, joined)[0]


def _among_zeros(ctx: Context, part: ir.Value, span: _Span) -> ir.Value:
    if isinstance(span.first, int):
        return part
    *outer, _ = ctx.sizes(ctx.aval_out.shape)
    zeros = arrays.full(ctx, ctx.aval_out, Number.constant(0, ctx.aval_out.dtype).value)
    return tensors.insert_slice(part, zeros, [*[0] * len(outer), span.first], [*outer, span.length])


@rule(windows.combine_rows_p.name)
def _combine_rows(ctx: Context, *operands: ir.Value) -> ir.Value:
    (a, weights), (rows, columns) = operands[:2], _spans(ctx, operands)

    def term(at: list[Number], k: Number) -> tuple[Number, Number]:
        weight = arrays.read(weights, ctx.avals_in[1], [*at[:-1], rows.at(k)])
        return weight, arrays.read(a, ctx.avals_in[0], [rows.at(k), columns.at(at[-1])])

    sizes = [*ctx.sizes(ctx.aval_out.shape[:-1]), columns.length]
    return _among_zeros(ctx, _sums(ctx.aval_out, sizes, rows.length, term), columns)


@rule(windows.subtract_outer_p.name)
def _subtract_outer(ctx: Context, a: ir.Value, *operands: ir.Value) -> ir.Value:
    spans = _spans(ctx, [a, *operands])
    vectors = [(x, aval) for x, aval in zip(operands, ctx.avals_in[1:]) if aval.shape]

    def body(old: list[ir.Value]) -> ops.Values:
        at = [span.at(position(tensors.counter(axis))) for axis, span in enumerate(spans)]
        item = Number(old[0], ctx.aval_out.dtype)
        parts = [item.real, item.imag] if item.kind == "c" else [item]
        for x, y in zip(vectors[::2], vectors[1::2]):
            parts = _with_product(parts, arrays.read(*x, at[:1]), arrays.read(*y, at[1:]), "sub")
        return [_whole(parts)]

    offsets, sizes = zip(*spans)
    part = tensors.extract_slice(a, offsets, sizes)
    (part,) = tensors.generic([], [part], [range(2)], [False] * 2, body)
    return insert_in_place(part, a, offsets, sizes)
