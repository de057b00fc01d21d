"""Makes the checks and clamps that remain in loops cost one instruction each.

Wrapping, checking and clamping an index are eight instructions that each access must wait for. The
test that none is needed is one, and the processor does not wait for it. No pass moves a load from
here on, so a clamp that follows a check can go.
"""

from collections import ChainMap

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.integers import (
    cast_integer,
    constant_of,
    is_clamp,
    made_by,
    overflowing,
    predicate_of,
    unwrapped,
)
from barejax.pipeline.vectorize import pointers

# One integer or none, plus a constant.
_Shifted = tuple[tuple[ir.Value, ...], int]


def branch_around_clamps(function: ir.Operation) -> None:
    _Checks().visit(traversal.body_of(function), None)


class _Checks:
    """Walks a function, with what the checks that have been passed tell of its integers."""

    def __init__(self) -> None:
        self._same: ChainMap[ir.Value, ir.Value] = ChainMap()
        self._below: ChainMap[ir.Value, _Shifted] = ChainMap()
        self._natural: ChainMap[ir.Value, bool] = ChainMap()

    def visit(self, block: ir.Block, loop: ir.Operation | None) -> None:
        tables = self._same, self._below, self._natural
        for table in tables:
            table.maps.insert(0, {})
        for operation in traversal.operations(block):
            name = operation.name
            if loop is not None and any(self._same.maps):
                for k, operand in enumerate(operation.operands):
                    if operand in self._same:
                        operation.operands[k] = self._same[operand]
            if loop is not None and traversal.is_check(operation):
                self._check(operation, loop)
            elif name in traversal.CONTROL_FLOW:
                for inner in traversal.blocks(operation):
                    self.visit(inner, loop if name == "scf.if" else operation)
            elif loop is not None and name in ("arith.minsi", "arith.maxsi", "arith.extsi"):
                self._clamp(operation, loop)
        for table in tables:
            del table.maps[0]

    def _check(self, check: ir.Operation, loop: ir.Operation) -> None:
        flag = check.operands[0]
        if not _changes_in(loop, flag):
            return
        with ir.InsertionPoint(check), check.location:
            self._same[flag] = ops.constant(0, flag.type)
        if (arithmetic := overflowing(flag)) is not None:
            check.operands[0] = _overflow_flag(arithmetic)
            return
        either = made_by(flag, "arith.ori")
        tests = [made_by(x, "arith.cmpi") for x in (either.operands if either else [flag])]
        limits = {predicate_of(test): list(test.operands) for test in tests if test}
        place, size = limits.get("sge", (None, None))
        if place is None or size is None:
            return
        lowest = limits.get("slt")
        if lowest and lowest[0] == place and constant_of(lowest[1]) == 0:
            if unwrapped(place) != place and _changes_in(loop, place):
                self._same[place] = place = _checked_position(check, place, size)
            self._natural[place] = True
        self._below[place] = _shifted(size)

    def _clamp(self, operation: ir.Operation, loop: ir.Operation) -> None:
        name, result, (value, *limit) = operation.name, operation.result, operation.operands
        if name == "arith.extsi":
            self._natural[result] = self._natural.get(value, False)
            if value in self._below:
                self._below[result] = self._below[value]
            return
        base, offset = _shifted(limit[0])
        is_needless = (
            self._below.get(value) == (base, offset + 1)
            if name == "arith.minsi"
            else self._natural.get(value) and (base, offset) == ((), 0)
        )
        if is_needless:
            self._same[result] = value
        elif name == "arith.maxsi" and is_clamp(operation) and _is_scalar(loop):
            self._branch_around(operation)

    def _branch_around(self, clamp: ir.Operation) -> None:
        lower = made_by(clamp.operands[0], "arith.minsi")
        if lower is None:
            return
        place, limit = lower.operands
        place = widening.operands[0] if (widening := made_by(place, "arith.extsi")) else place
        with ir.InsertionPoint(clamp), clamp.location:
            index, type_ = cast_integer(unwrapped(place), limit.type), limit.type
            size = ops.value("arith.addi", [limit, ops.constant(1, type_)])

            def clamped() -> list[ir.Value]:
                below = ops.value("arith.minsi", [cast_integer(_again(place), type_), limit])
                return [ops.value("arith.maxsi", [below, ops.constant(0, type_)])]

            sides = (lambda: [index]), clamped
            (self._same[clamp.result],) = ops.branch(_is_inside(index, size), *sides, [type_])


def _changes_in(loop: ir.Operation, value: ir.Value) -> bool:
    owner = traversal.home(value).owner.operation
    while owner != loop and owner.name != "func.func":
        owner = owner.parent
    return owner == loop


def _is_scalar(loop: ir.Operation) -> bool:
    """Elsewhere a clamp is too small a part of the work to be worth a branch."""
    inside = traversal.nested(loop)[1:]
    return not any(x.name in traversal.LOOPS or x.name == "linalg.generic" for x in inside)


def _shifted(value: ir.Value) -> _Shifted:
    """Sizes do not wrap, so a cast of one and a sum with one are seen through."""
    if (number := constant_of(value)) is not None:
        return (), number
    maker = traversal.producer(value)
    if maker is not None and maker.name in ("arith.index_cast", "arith.addi"):
        first, *rest = maker.operands
        amounts = [constant_of(x) for x in rest]
        if isinstance(first.type, ir.IndexType) and None not in amounts:
            base, offset = _shifted(first)
            return base, offset + sum(filter(None, amounts))
    return (value,), 0


def _is_inside(index: ir.Value, size: ir.Value) -> ir.Value:
    size = ops.value("arith.maxsi", [size, ops.constant(0, size.type)])
    is_inside = ops.compare("ult", index, size)
    return ops.value("llvm.intr.expect", [is_inside, ops.constant(1, is_inside.type)])


def _again(place: ir.Value) -> ir.Value:
    """An index from the end is wrapped anew, so that the common path has none of the arithmetic."""
    if (index := unwrapped(place)) == place:
        return place
    is_negative = ops.compare("slt", index, ops.constant(0, index.type))
    return ops.select(is_negative, traversal.defining_operation(place).operands[1], index)


def _checked_position(check: ir.Operation, place: ir.Value, size: ir.Value) -> ir.Value:
    """Moves `check` into a branch that only a negative index or a wrong one takes."""
    index = unwrapped(place)

    def seldom() -> list[ir.Value]:
        wrapped = _again(place)
        is_negative = ops.compare("slt", wrapped, ops.constant(0, wrapped.type))
        check.operands[0] = ops.either([is_negative, ops.compare("sge", wrapped, size)])
        ir.InsertionPoint.current.insert(check.detach_from_parent())
        return [wrapped]

    with ir.InsertionPoint(check), check.location:
        return ops.branch(_is_inside(index, size), lambda: [index], seldom, [index.type])[0]


def _overflow_flag(arithmetic: ir.Operation) -> ir.Value:
    """The processor's own, which LLVM does not find in the formula for it."""
    name = "sadd" if arithmetic.name == "arith.addi" else "ssub"
    type_, bit = arithmetic.result.type, types.integer(1)
    with ir.InsertionPoint(arithmetic), arithmetic.location:
        pair = ops.value(
            f"llvm.intr.{name}.with.overflow",
            list(arithmetic.operands),
            ir.Type.parse(f"!llvm.struct<({type_}, {bit})>"),
        )
        return pointers.field(pair, bit, 1)
