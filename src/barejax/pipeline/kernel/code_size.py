"""Estimates how many instructions an operation takes on a machine without vectors."""

from collections.abc import Iterable

from barejax.core.target import Target
from barejax.mlir import ir
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.kernel.expression import Apply, Node

# Where code is not as long as it is slow.
_SIZES = {"arith.divf": 1, "math.sqrt": 1, "arith.maximumf": 12, "arith.minimumf": 12}
_CALL = 6  # A routine, or a sequence, that stands for one operation on a type without hardware.


def runs_in_hardware(type_: ir.Type, target: Target) -> bool:
    """Whether arithmetic on this type takes single instructions."""
    if isinstance(type_, ir.F32Type | ir.F64Type):
        return target.has_fpu_for(type_.width)
    return isinstance(type_, ir.IntegerType) and type_.width <= target.pointer_bits


def instructions(nodes: Iterable[Node], target: Target) -> int:
    """Without loads and addresses."""
    return sum(_of(x, target) for x in nodes if isinstance(x, Apply) and x.type is not None)


def _of(node: Apply, target: Target) -> int:
    size = _SIZES.get(node.name, cost_model.instructions(node.name))
    kinds = [x.type for x in (node, *node.operands) if x.type is not None]
    if not size or all(runs_in_hardware(type_, target) for type_ in kinds):
        return size
    return size * (2 if all(isinstance(x, ir.IntegerType) for x in kinds) else _CALL)
