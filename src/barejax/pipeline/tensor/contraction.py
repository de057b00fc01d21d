"""Chooses the sums that may become multiply-adds: those where that spoils no cancellation.

`fma(a, a, -(b * b))` is the rounding error of `b * b` where `a == b`, and its square root may be
NaN. This runs before fusion, which copies a product into each user and hides where it came from.
"""

from collections.abc import Iterator
from typing import NamedTuple

from barejax.emit import conventions, ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.traversal import SUMS

_BARRIER = "math.copysign"  # What `lax.optimization_barrier` becomes.
# These hand on the items of their operands as they are, but for the sign.
_MOVES = frozenset(
    (
        *("arith.negf", "arith.select", "tensor.extract", "tensor.extract_slice", "tensor.pad"),
        *("tensor.concat", "tensor.from_elements", _BARRIER, *traversal.RESHAPES),
    )
)
_MAY_KEEP = frozenset(("math.absf", "arith.maximumf", "arith.minimumf", *traversal.UPDATES))


class _Use(NamedTuple):
    user: ir.Operation
    is_negated: bool
    is_past_barrier: bool


def allow_contraction(root: ir.Operation) -> None:
    """A product may fuse only with its one user, and only if no other product meets it there.

    In a difference, nor may a square, whose other side is most often a square from elsewhere, or
    a product whose other side may be one that has been stored, chosen or carried.
    """
    may_fuse: dict[ir.Value, bool] = {}
    inside = traversal.nested(root)
    products = [x for x in inside if x.name == "arith.mulf"]
    # Another function may have made what passes through a call.
    passed = [value for x in inside if traversal.is_own_call(x) for value in x.results]
    passed += traversal.body_of(root).arguments if conventions.FUNCTION in root.attributes else ()
    holders = _holders([*(product.result for product in products), *passed])
    for product in products:
        uses = list(_uses(product.result))
        for sum_, is_negated, is_past_barrier in (x for x in uses if x.user.name in SUMS):
            is_difference = is_negated or sum_.name == "arith.subf"
            is_alone = len(uses) == 1 and sum_.result not in may_fuse
            may_cancel = _is_square(product) or holders.issuperset(sum_.operands)
            is_rounded = is_past_barrier or (is_difference and may_cancel)
            may_fuse[sum_.result] = is_alone and not is_rounded
    for sum_ in map(traversal.defining_operation, filter(may_fuse.__getitem__, may_fuse)):
        sum_.attributes["fastmath"] = ops.fastmath("contract", *ops.fastmath_flags(sum_))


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


def _holders(products: list[ir.Value]) -> set[ir.Value]:
    """The numbers that may equal one of `products` but for the sign, and the tensors of such."""
    pending, found = list(products), set(products)
    while pending:
        for use in pending.pop().uses:
            new = set(_handed_on(use.owner.operation, use.operand_number)) - found
            found |= new
            pending += new
    return found


def _handed_on(user: ir.Operation, position: int) -> list[ir.Value]:
    """The values that may hold an operand's items next, on some path."""
    if user.name in _MAY_KEEP:
        return [user.result]
    flow = user.parent if user.name in ("scf.yield", "scf.condition") else user
    if flow is None or not flow.name.startswith("scf."):
        return [moved] if (moved := _moved(user, position)) is not None else []
    # Carried values come last, in operands, results and the arguments of blocks alike.
    back = position - len(user.operands)
    lists = [list(flow.results), *(list(block.arguments) for block in traversal.blocks(flow))]
    return [values[back] for values in lists if len(values) >= -back]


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
