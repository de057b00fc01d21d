"""Recognises the integer arithmetic that positions are made of."""

from dataclasses import dataclass

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal


def integer_bits(value: ir.Value) -> int:
    """0 for anything but the types that positions are computed in."""
    type_ = value.type
    if isinstance(type_, ir.IndexType):
        return 64
    return type_.width if isinstance(type_, ir.IntegerType) and type_.width in (32, 64) else 0


def predicate_of(comparison: ir.Operation) -> str:
    return ops.INTEGER_PREDICATES[comparison.attributes["predicate"].value]


def constant_of(value: ir.Value) -> int | None:
    maker = traversal.producer(value)
    is_constant = maker is not None and maker.name == "arith.constant" and integer_bits(value)
    return maker.attributes["value"].value if maker and is_constant else None


def cast_integer(value: ir.Value, type_: ir.Type) -> ir.Value:
    if value.type == type_:
        return value
    if isinstance(type_, ir.IndexType) or isinstance(value.type, ir.IndexType):
        return ops.value("arith.index_cast", [value], type_)
    return ops.value(
        "arith.extsi" if type_.width > value.type.width else "arith.trunci", [value], type_
    )


@dataclass(frozen=True)
class Clamp:
    """`result = max(min(wrapped, limit), 0)`, where `wrapped` is `index` unless it is negative."""

    index: ir.Value
    wrapped: ir.Value
    limit: ir.Value
    result: ir.Value


def _made_by(value: ir.Value, name: str) -> ir.Operation | None:
    maker = traversal.producer(value)
    return maker if maker is not None and maker.name == name else None


def as_clamp(operation: ir.Operation) -> Clamp | None:
    if operation.name != "arith.maxsi" or constant_of(operation.operands[1]) != 0:
        return None
    lower = _made_by(operation.operands[0], "arith.minsi")
    if lower is None:
        return None
    wrapped, limit = lower.operands
    if widening := _made_by(wrapped, "arith.extsi"):
        wrapped = widening.operands[0]
    index, choice = wrapped, _made_by(wrapped, "arith.select")
    test = choice and _made_by(choice.operands[0], "arith.cmpi")
    if choice and test and predicate_of(test) == "slt" and constant_of(test.operands[1]) == 0:
        index = choice.operands[2] if choice.operands[2] == test.operands[0] else wrapped
    return Clamp(index, wrapped, limit, operation.result)
