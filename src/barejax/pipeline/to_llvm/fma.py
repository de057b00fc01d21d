"""Forms fused multiply-adds, from sums of products and from divisions by a constant."""

from fractions import Fraction
from typing import Any

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.traversal import SUMS

_FORMATS: dict[str, Any] = {"f32": np.float32, "f64": np.float64}
_LARGEST_DIVISOR = 2.0**20


def use_fused_multiply_adds(module: ir.Module, target: Target) -> None:
    """`tensor/contraction.py` has chosen the sums that may take in a product."""
    contract = ops.fastmath("contract")
    for operation in traversal.nested(module.operation):
        name = operation.name
        if name == "arith.mulf":
            operation.attributes["fastmath"] = contract
        elif name in SUMS and _joins_two_scalar_products(operation):
            operation.attributes["fastmath"] = ops.fastmath()
        elif name == "arith.divf" and target.has_fma:
            _multiply_by_reciprocal(operation)


def _joins_two_scalar_products(sum_: ir.Operation) -> bool:
    """As in a complex product. NumPy fuses those of arrays, and Python never those of numbers."""
    makers = [traversal.producer(operand) for operand in sum_.operands]
    is_scalar = not isinstance(sum_.result.type, ir.VectorType)
    return is_scalar and all(maker is not None and maker.name == "arith.mulf" for maker in makers)


def _multiply_by_reciprocal(division: ir.Operation) -> None:
    """`x / c` as `fma(x, high, x * low)`, which takes half the time and rounds the same way."""
    dividend, divisor = division.operands
    parts = _reciprocal(divisor)
    if parts is not None:
        with ir.InsertionPoint(division), division.location:
            high, low = (ops.constant(part, divisor.type) for part in parts)
            quotient = ops.value(
                "math.fma", [dividend, high, ops.value("arith.mulf", [dividend, low])]
            )
        division.result.replace_all_uses_with(quotient)
        division.erase()


def _reciprocal(divisor: ir.Value) -> tuple[float, float] | None:
    """`1 / divisor` to twice the precision, for a constant whose significand `m` is short.

    A quotient then lies at least `1 / 2m` of its last place from a tie, far more than the error.
    Only within a factor `2m` of the subnormal numbers can `x * low` lose enough to change a bit.
    """
    maker = traversal.producer(divisor)
    if maker is not None and maker.name == "vector.broadcast":
        maker = traversal.producer(maker.operands[0])
    number = _FORMATS.get(str(types.scalar_of(divisor.type)))
    if maker is None or maker.name != "arith.constant" or number is None:
        return None
    value = getattr(maker.attributes["value"], "value", 0)
    if not 1 < abs(value) < _LARGEST_DIVISOR:
        return None
    exact = 1 / Fraction(value)
    significand = exact.denominator // (exact.denominator & -exact.denominator)
    if not 1 < significand < 2 ** (np.finfo(number).nmant // 2):
        return None
    high = number(1 / value)
    if abs(float(high)) > abs(exact):  # With parts of opposite sign, infinity would become NaN.
        high = np.nextafter(high, number(0))
    return float(high), float(exact - Fraction(float(high)))
