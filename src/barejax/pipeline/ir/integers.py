"""Recognises the integer arithmetic that positions are made of."""

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal

_ACCESSES = (
    *("tensor.extract", "tensor.extract_slice", *traversal.UPDATES),
    *("memref.load", "memref.store", "memref.subview"),
)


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


def is_short_loop(loop: ir.Operation, most: int) -> bool:
    """Whether it is known to have at most so many iterations."""
    if loop.name != "scf.for":
        return False
    start, stop = map(constant_of, list(loop.operands)[:2])
    return start is not None and stop is not None and stop - start <= most


def cast_integer(value: ir.Value, type_: ir.Type) -> ir.Value:
    if value.type == type_:
        return value
    if isinstance(type_, ir.IndexType) or isinstance(value.type, ir.IndexType):
        return ops.value("arith.index_cast", [value], type_)
    return ops.value(
        "arith.extsi" if type_.width > value.type.width else "arith.trunci", [value], type_
    )


def made_by(value: ir.Value, name: str) -> ir.Operation | None:
    maker = traversal.producer(value)
    return maker if maker is not None and maker.name == name else None


def is_true(flag: ir.Value) -> bool:
    maker = made_by(flag, "arith.constant")
    return maker is not None and bool(maker.attributes["value"].value)


def is_position(operation: ir.Operation) -> bool:
    """Whether it turns an integer into an `index`."""
    return operation.name == "arith.index_cast" and isinstance(operation.result.type, ir.IndexType)


def is_clamp(operation: ir.Operation) -> bool:
    """Whether it is a part of `max(min(index, limit), 0)`, of which only a position is made, and
    perhaps the test by which a scatter drops an item."""
    name = operation.name
    if name != "arith.minsi" and (name != "arith.maxsi" or constant_of(operation.operands[1]) != 0):
        return False
    return all(
        _indexes(user)
        or (user.name == "arith.cmpi" and predicate_of(user) == "eq")
        or (is_position(user) and all(map(_indexes, traversal.users(user.result))))
        or (name == "arith.minsi" and user.name == "arith.maxsi" and is_clamp(user))
        for user in traversal.users(operation.result)
    )


def _indexes(user: ir.Operation) -> bool:
    return user.name in _ACCESSES


def unwrapped(value: ir.Value) -> ir.Value:
    """The `index` in `index + size if index < 0 else index`. Any other value is its own."""
    choice = made_by(value, "arith.select")
    test = choice and made_by(choice.operands[0], "arith.cmpi")
    if choice and test and predicate_of(test) == "slt" and constant_of(test.operands[1]) == 0:
        return choice.operands[2] if choice.operands[2] == test.operands[0] else value
    return value


def overflowing(flag: ir.Value) -> ir.Operation | None:
    """The sum or difference whose overflow `flag` tells, by the usual formula on the signs."""
    test = made_by(flag, "arith.cmpi")
    if test is None or predicate_of(test) != "slt" or constant_of(test.operands[1]) != 0:
        return None
    both = made_by(test.operands[0], "arith.andi")
    changes = [made_by(x, "arith.xori") for x in both.operands] if both else [None]
    pairs = {frozenset(change.operands) for change in changes if change}
    for result in (x for change in changes if change and all(changes) for x in change.operands):
        maker = made_by(result, "arith.addi") or made_by(result, "arith.subi")
        if maker is not None:
            left, right = maker.operands
            other = (right, result) if maker.name == "arith.addi" else (left, right)
            if pairs == {frozenset((left, result)), frozenset(other)}:
                return maker
    return None
