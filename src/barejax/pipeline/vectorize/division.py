"""Divides vectors of integers by way of floats, since vector units have no integer division.

A float holds each operand exactly, and a quotient that is no integer lies further from the next
one than rounding can carry it.
"""

import numpy as np

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.kernel.expression import Apply

_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")


def is_better_in_floats(node: Apply) -> bool:
    """LLVM turns a division by a constant into a product."""
    if node.name not in _DIVISIONS or not isinstance(node.type, ir.IntegerType):
        return False
    divisor = node.operands[1]
    return node.type.width <= 32 and getattr(divisor, "name", None) != "arith.constant"


def in_floats(name: str, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    sign, type_ = name[-2], dividend.type
    real = types.element(np.dtype(np.float32 if type_.element_type.width <= 16 else np.float64))
    reals = types.with_lanes(real, types.lanes_of(type_))
    operands = [ops.value(f"arith.{sign}itofp", [x], reals) for x in (dividend, divisor)]
    quotient = ops.value(f"arith.fpto{sign}i", [ops.value("arith.divf", operands)], type_)
    if name.startswith("arith.div"):
        return quotient
    return ops.value("arith.subi", [dividend, ops.value("arith.muli", [quotient, divisor])])
