"""The arithmetic that takes more than a cycle. Operations take turns on a few shared units."""

from typing import NamedTuple

from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import Operation, ScalarType, Value

FLOAT_SUM_LATENCY = 7
_DSP_BITS = 16  # Products of operands up to this width share multipliers of their own.


class UnitKind(NamedTuple):
    """`module` names a file in `modules`. Its result is there `latency` cycles after its start."""

    module: str
    variant: int  # Operations of one module share a unit only if this is equal.
    latency: int
    occupancy: int = 1  # The cycles from one start to the next.


def fraction_bits(scalar: ScalarType) -> int:
    return 23 if scalar.bits == 32 else 52


def factor_bits(factor: Value, product: Value) -> int:
    """As a signed number. The bits of a factor above those of the product do not matter."""
    signed = ranges.width(ranges.hull(factor.range, (-1, 0)))
    return min(signed, ranges.width(product.range))


def dividend_bits(operation: Operation) -> int:
    widest = max(ranges.width(ranges.unsigned(x)) for x in operation.operands)
    return -(-widest // 8) * 8


def unit_for(operation: Operation) -> UnitKind | None:
    result = operation.result
    bits, digits = result.scalar.bits, fraction_bits(result.scalar)
    match operation.name:
        case "muli":
            is_wide = max(factor_bits(x, result) for x in operation.operands) > _DSP_BITS
            return UnitKind("multiply", is_wide, 2)
        case "divui" | "remui":
            steps = dividend_bits(operation)
            return UnitKind("divide", steps, steps + 1, steps)
        case "addf":
            return UnitKind("float_add", bits, FLOAT_SUM_LATENCY)
        case "mulf":
            return UnitKind("float_multiply", bits, 6)
        case "divf":
            return UnitKind("float_divide", bits, digits + 9, digits + 4)
        case "sqrt":
            return UnitKind("float_root", bits, digits + 7, digits + 3)
        case "uitofp":
            return UnitKind("float_from_integer", bits, 4)
        case "extf" | "truncf":
            return UnitKind("float_resize", bits, 4)
    return None
