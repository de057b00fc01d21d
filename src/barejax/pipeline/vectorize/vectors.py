"""Builders for vector operations, and for loads and stores of any stride."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from barejax.emit import ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.vectorize import pointers

_T = TypeVar("_T")


@dataclass(frozen=True)
class Lanes:
    """The lanes of a vector that are in use: the first `active`, and of those only where `mask`."""

    count: int
    active: int
    mask: ir.Value | None = None

    def as_mask(self) -> ir.Value:
        if self.mask is not None:
            return self.mask
        bit, flags = types.integer(1), np.arange(self.count) < self.active
        type_ = types.with_lanes(bit, self.count)
        return ops.value(
            "arith.constant",
            [],
            type_,
            value=ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(flag)) for flag in flags], type_),
        )

    @property
    def is_full(self) -> bool:
        return self.mask is None and self.active == self.count

    def restricted(self, condition: ir.Value) -> "Lanes":
        mask = condition if self.is_full else ops.value("arith.andi", [self.as_mask(), condition])
        return Lanes(self.count, self.active, mask)


def splat(value: ir.Value, lanes: int) -> ir.Value:
    if lanes == 1 or isinstance(value.type, ir.VectorType):
        return value
    return ops.value("vector.broadcast", [value], types.with_lanes(value.type, lanes))


def lane_numbers(lanes: int) -> ir.Value:
    return ops.value("vector.step", [], types.with_lanes(types.index(), lanes))


def lane(vector: ir.Value, number: int) -> ir.Value:
    position = tensors.static([number])
    return ops.value("vector.extract", [vector], vector.type.element_type, static_position=position)


def shuffle(left: ir.Value, right: ir.Value, picks: Sequence[int]) -> ir.Value:
    type_ = ir.VectorType.get([len(picks)], left.type.element_type)
    return ops.value("vector.shuffle", [left, right], type_, mask=tensors.static(picks))


def cycled(items: Sequence[_T], count: int) -> list[_T]:
    """Pads `items` to `count` lanes by starting over.

    LLVM's AVX-512 back end mistranslates a shuffle that pads by repeating the last lane.
    """
    return [items[k % len(items)] for k in range(max(count, len(items)))]


def pick(vector: ir.Value, picks: Sequence[int], lanes: int | None = None) -> ir.Value:
    """Takes these lanes of `vector`, over and over until there are `lanes`."""
    picks = cycled(picks, lanes or 0)
    if not isinstance(vector.type, ir.VectorType):
        return splat(vector, len(picks))
    if len(picks) == 1:
        return lane(vector, picks[0])
    return vector if picks == list(range(vector.type.shape[0])) else shuffle(vector, vector, picks)


def _join_pairs(vectors: ops.Values) -> list[ir.Value]:
    joined = range(2 * vectors[0].type.shape[0])
    return [shuffle(a, b, joined) for a, b in zip(vectors[::2], vectors[1::2])]


def transpose(rows: ops.Values) -> list[ir.Value]:
    """Vector `k` has lane `k` of each row. Rows are scalars, or number a power of two."""
    lanes, parts = len(rows), list(rows)
    if not isinstance(rows[0].type, ir.VectorType):
        return [ops.value("vector.from_elements", rows, types.with_lanes(rows[0].type, lanes))]
    while parts[0].type.shape[0] < lanes:
        parts = _join_pairs(parts)
    for _ in range(len(parts).bit_length() - 1):  # Each round sorts by one more bit of the lane.
        pairs = list(zip(parts[::2], parts[1::2]))
        parts = [shuffle(a, b, range(bit, 2 * lanes, 2)) for bit in (0, 1) for a, b in pairs]
    return parts


def interleave(vectors: ops.Values, active: int) -> ir.Value:
    """Lane 0 of each, then lane 1 of each, and so on."""
    lanes, parts = vectors[0].type.shape[0], list(vectors)
    while len(parts) > 1:
        parts = _join_pairs(parts + parts[-1:] * (len(parts) % 2))
    return pick(parts[0], [k * lanes + i for i in range(active) for k in range(len(vectors))])


def fold(vector: ir.Value, combine: Callable[[ir.Value, ir.Value], ir.Value]) -> ir.Value:
    """Combines the lanes of a vector, by halves."""
    lanes = types.lanes_of(vector.type)
    if lanes == 1:
        return vector
    half = lanes // 2
    total = fold(combine(pick(vector, range(half)), pick(vector, range(half, 2 * half))), combine)
    return combine(total, lane(vector, lanes - 1)) if lanes % 2 else total


def any_lane(flags: ir.Value) -> ir.Value:
    if types.lanes_of(flags.type) == 1:
        return flags
    return ops.value("llvm.intr.vector.reduce.or", [flags], types.integer(1))


def load_masked(where: ir.Value, scalar: ir.Type, lanes: Lanes) -> ir.Value:
    """From one pointer to neighbouring elements, or from a vector of pointers."""
    name = "gather" if isinstance(where.type, ir.VectorType) else "load"
    zeros = ops.constant(0, types.with_lanes(pointers.stored_type(scalar), lanes.count))
    operands = [where, lanes.as_mask(), zeros]
    loaded = ops.value(
        f"llvm.intr.masked.{name}", operands, alignment=pointers.alignment(scalar, 32)
    )
    return pointers.from_stored(loaded, scalar)


def store_masked(vector: ir.Value, where: ir.Value, lanes: Lanes) -> None:
    name = "scatter" if isinstance(where.type, ir.VectorType) else "store"
    attributes = {"alignment": pointers.alignment(vector.type.element_type, 32)}
    operands = [pointers.to_stored(vector), where, lanes.as_mask()]
    ops.create(f"llvm.intr.masked.{name}", operands, attributes=attributes)
