"""Recognises sums of products of narrow integers, for which most machines have instructions.

Such an instruction takes several neighbouring items of each operand at once.
"""

from collections.abc import Callable
from typing import NamedTuple

from barejax.core.target import Target
from barejax.emit import types
from barejax.mlir import ir
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Axis, Index, Load, Node
from barejax.pipeline.kernel.kernel import Kernel


class Unit(NamedTuple):
    """A target's instructions for dot products. `vectorize/dot_units.py` emits them."""

    fewest_terms: int  # For it to pay, if a vector of partial sums has to be added up.
    parts: int  # The registers that one step's items of one operand take.
    load_cost: int  # Instructions, for those.
    step_cost: int


UNITS = {
    "smlad": Unit(2, parts=2, load_cost=3, step_cost=2),
    "helium": Unit(8, parts=1, load_cost=1, step_cost=1),
    "neon": Unit(16, parts=1, load_cost=1, step_cost=1),
    "wasm": Unit(16, parts=1, load_cost=1, step_cost=2),
    "pmaddwd": Unit(64, parts=1, load_cost=1, step_cost=2),
}


class Factor(NamedTuple):
    """An item of 8 or 16 bits, and how it is extended."""

    load: Load
    is_signed: bool

    @property
    def bits(self) -> int:
        return expression.mlir_type(self.load).width


class DotProduct(NamedTuple):
    """A kernel's sum of products, of which a step of the target's unit takes `depth` terms."""

    factors: tuple[Factor, Factor]
    depth: int


def find_dot_product(kernel: Kernel, target: Target) -> DotProduct | None:
    """Whatever the layout of its operands."""
    if not target.dot_unit or len(kernel.accumulators) != 1 or kernel.ends_early:
        return None
    (accumulator,), (total,) = kernel.accumulators, kernel.values
    if not _is(total, "arith.addi") or total.type != types.integer(32):
        return None
    terms = [x for x in total.operands if x is not accumulator]
    if len(terms) != 1 or not _is(terms[0], "arith.muli"):
        return None
    left, right = map(_factor, terms[0].operands)
    count = expression.iterations(kernel.reduced)
    if left is None or right is None or count < UNITS[target.dot_unit].fewest_terms:
        return None
    return DotProduct((left, right), _depth(left, right, target))


def fills_steps(
    dot: DotProduct, factor: Factor, kernel: Kernel, address: Callable[[Load], Index]
) -> bool:
    """Whether the last reduced axes take a factor through a run of memory that is long enough."""
    place, run = address(factor.load), expression.ONE
    for axis in reversed(kernel.reduced):
        if _is_irregular(place, axis) or place.slope(axis) != run:
            break
        run = run * axis.extent
    return run.estimate() >= dot.depth


def _is_irregular(place: Index, axis: Axis) -> bool:
    return any(atom is not axis and axis in atom.axes for atom in place.operands)


def _is(node: Node, name: str) -> bool:
    return isinstance(node, Apply) and node.name == name


def _factor(node: Node) -> Factor | None:
    signs = []
    while _is(node, "arith.extsi") or _is(node, "arith.extui"):
        signs.append(_is(node, "arith.extsi"))
        (node,) = node.operands
    if not signs or not isinstance(node, Load) or node.guard is not None:
        return None
    bits = node.type.width if isinstance(node.type, ir.IntegerType) else 0
    # The units multiply signed halves, which hold no large `uint16`.
    is_held = all(signs) if signs[-1] else bits == 8
    return Factor(node, signs[-1]) if bits in (8, 16) and is_held else None


def _depth(left: Factor, right: Factor, target: Target) -> int:
    are_bytes = left.bits == right.bits == 8
    match target.dot_unit:
        case "smlad":
            return 32 // min(left.bits, right.bits)
        case "helium":
            return 16 if are_bytes and left.is_signed == right.is_signed else 8
        case "neon":
            return 16 if are_bytes else 8
    return target.vector_bits // 16
