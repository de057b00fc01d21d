"""Chooses the sums that may become multiply-adds: those where that spoils no cancellation.

`fma(a, a, -(b * b))` is the rounding error of `b * b` where `a == b`, and its square root may be
NaN. This runs before fusion, which copies a product into each user and hides where it came from.
"""

from collections.abc import Iterator
from typing import NamedTuple

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal

_SUMS = ("arith.addf", "arith.subf")
_BARRIER = "math.copysign"  # What `lax.optimization_barrier` becomes.
# These hand on the items of their operands as they are, but for the sign.
_MOVES = frozenset(
    (
        *("arith.negf", "arith.select", "tensor.extract", "tensor.extract_slice", "tensor.pad"),
        *("tensor.concat", "tensor.from_elements", _BARRIER, *traversal.RESHAPES),
    )
)


class _Use(NamedTuple):
    user: ir.Operation
    is_negated: bool
    is_past_barrier: bool


def allow_contraction(root: ir.Operation) -> None:
    """A product may fuse only with its one user, and only if no other product meets it there.

    Nor may a square in a difference: the other side is most often a square from elsewhere.
    """
    may_fuse: dict[ir.Value, bool] = {}
    for product in (x for x in traversal.nested(root) if x.name == "arith.mulf"):
        uses = list(_uses(product.result))
        for sum_, is_negated, is_past_barrier in (x for x in uses if x.user.name in _SUMS):
            is_difference = is_negated or sum_.name == "arith.subf"
            is_alone = len(uses) == 1 and sum_.result not in may_fuse
            is_rounded = is_past_barrier or (is_difference and _is_square(product))
            may_fuse[sum_.result] = is_alone and not is_rounded
    for total in filter(may_fuse.__getitem__, may_fuse):
        traversal.defining_operation(total).attributes["fastmath"] = ops.may_contract()


def _uses(start: ir.Value) -> Iterator[_Use]:
    """The operations that compute with a number, be it a scalar or the item of some tensors."""
    pending, seen = [(start, False, False)], {start}
    while pending:
        value, is_negated, is_past_barrier = pending.pop()
        for use in value.uses:
            user = use.owner.operation
            if (moved := _moved(user, use.operand_number)) is None:
                if user.name != "tensor.dim":
                    yield _Use(user, is_negated, is_past_barrier)
            elif moved not in seen:
                seen.add(moved)
                flips, hides = user.name == "arith.negf", user.name == _BARRIER
                pending.append((moved, is_negated != flips, is_past_barrier or hides))


def _moved(user: ir.Operation, position: int) -> ir.Value | None:
    """The value that holds an operand's items next, if `user` only moves them."""
    if user.name == "linalg.generic":
        return traversal.body_of(user).arguments[position]
    if user.name == "linalg.yield" and len(results := user.parent.results):
        return results[position]
    return user.result if user.name in _MOVES else None


def _is_square(product: ir.Operation) -> bool:
    left, right = map(_source, product.operands)
    return left == right


def _source(value: ir.Value) -> tuple[ir.Value, ir.Attribute | None]:
    """For an item that a `linalg.generic` reads, the tensor and how it is indexed."""
    if not isinstance(value, ir.BlockArgument):
        return value, None
    generic, position = value.owner.owner.operation, value.arg_number
    if generic.name != "linalg.generic":
        return value, None
    return generic.operands[position], generic.attributes["indexing_maps"][position]
