"""What every method sorts: rows of items, each of which has unsigned integers for keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from barejax.core.jax_internals import Aval, Dim
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.lowering import arrays
from barejax.lowering.rules.bits import ordinal
from barejax.lowering.rules.conversions import bits_of
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context
from barejax.mlir import ir

Item = list[Number]
Tensors = list[ir.Value]
Index = Sequence[Number | Size]
Row = Callable[[Number], Item]  # The item at each place.
Method = Callable[["Rows", Row], Row]  # From a row to the same in order.


@dataclass
class Rows:
    """The rows along `axis` of an equation's operands. The results keep as many items as fit."""

    ctx: Context
    axis: int
    avals: Sequence[Aval]  # Of the results.
    item_at: Callable[[list[Number]], Item]
    keys: Callable[[Item], list[Number]]  # The most significant comes first.
    results: Callable[[Item], list[Number]]
    is_total: bool = False  # An item is nothing but its key.

    @property
    def length(self) -> Dim:
        return self.ctx.avals_in[0].shape[self.axis]

    @property
    def kept(self) -> Dim:
        return self.avals[0].shape[self.axis]

    @property
    def batch(self) -> tuple[Dim, ...]:
        shape = self.avals[0].shape
        return (*shape[: self.axis], *shape[self.axis + 1 :])

    @property
    def result_types(self) -> list[ir.Type]:
        return [types.of_aval(aval) for aval in self.avals]

    @cached_property
    def dtypes(self) -> list[np.dtype]:
        """Of an item. The reads that find them out are dead code."""
        return [x.dtype for x in self.item_at([position(0)] * self.avals[0].ndim)]

    @cached_property
    def key_dtypes(self) -> list[np.dtype]:
        return [x.dtype for x in self.keys([Number.constant(0, dtype) for dtype in self.dtypes])]

    def place(self, batch: Sequence[Number], i: Number) -> list[Number]:
        return [*batch[: self.axis], i, *batch[self.axis :]]

    def room(self, *shape: Size) -> Tensors:
        return [tensors.empty(shape, types.element(dtype)) for dtype in self.dtypes]

    def load(self, work: Tensors, at: Index) -> Item:
        return load(work, self.dtypes, at)

    def one_by_one(self, method: Method) -> Tensors:
        ctx = self.ctx

        def order_row(batch: list[Number], results: Tensors) -> Tensors:
            row = method(self, lambda i: self.item_at(self.place(batch, i)))
            return repeat(
                ctx.size(self.kept),
                results,
                lambda i, results: store(self.results(row(i)), results, self.place(batch, i)),
            )

        return arrays.loop_nest(ctx, self.batch, [*map(ctx.empty, self.avals)], order_row)


def repeat(
    stop: Size | Number,
    carried: Tensors,
    body: Callable[[Number, Tensors], Tensors],
    start: Size | Number = 0,
) -> Tensors:
    bounds = arrays.plain([start, stop])
    return ops.for_loop(bounds[0], bounds[1], 1, carried, lambda i, state: body(position(i), state))


def load(work: Tensors, dtypes: Sequence[np.dtype], at: Index) -> Item:
    return [Number(tensors.extract(x, arrays.plain(at)), dtype) for x, dtype in zip(work, dtypes)]


def store(item: Item, into: Tensors, at: Index) -> Tensors:
    return [tensors.insert(x.value, array, arrays.plain(at)) for x, array in zip(item, into)]


def precedes(left: Sequence[Number], right: Sequence[Number]) -> Number:
    result = left[-1] < right[-1]
    for x, y in zip(left[-2::-1], right[-2::-1]):
        result = (x < y) | ((x == y) & result)
    return result


def signed(key: Number) -> Number:
    """In the same order. Many vector units compare only signed integers."""
    return (key ^ (1 << (key.bits - 1))).cast("arith.bitcast", f"int{key.bits}")


def unsigned(key: Number) -> Number:
    return bits_of(key) ^ (1 << (key.bits - 1))


def kind_of(aval: Aval) -> str:
    return "key" if types.is_key(aval.dtype) else types.kind(aval.dtype)


def sort_keys(x: Number) -> list[Number]:
    """The two zeros are equal, and every NaN comes last."""
    if x.kind == "c":
        return sort_keys(x.real) + sort_keys(x.imag)
    key = ordinal(x)
    if x.kind != "f":
        return [key]
    # By the bits: the machine may take subnormal numbers for zero, or lack the narrow floats.
    middle = 1 << (x.bits - 1)
    magnitude = bits_of(x) & (middle - 1)
    infinity = int(np.array(np.inf, x.dtype).view(key.dtype))
    return [(magnitude > infinity).where(-1, (magnitude == 0).where(middle, key))]


def _negative_nans(dtype: np.dtype) -> int:
    return (1 << jnp.finfo(dtype).nmant) - 1


def encoded(x: Number) -> Number:
    """A key that gives `x` back. The negative NaNs wrap around, and so come last too."""
    return ordinal(x) - _negative_nans(x.dtype) if x.kind == "f" else ordinal(x)


def decoded(key: Number, dtype: np.dtype) -> Number:
    sign, kind = 1 << (key.bits - 1), types.kind(dtype)
    if kind == "f":
        key = key + _negative_nans(dtype)
        key = key ^ ((~key).apply("arith.shrsi", key.bits - 1) | sign)
    return (key ^ sign if kind == "i" else key).cast("arith.bitcast", dtype)
