"""Appends statements to a scalar program, and simplifies each operation as it comes."""

import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import (
    BOOL,
    I32,
    ArrayValue,
    Block,
    Exit,
    If,
    Invoke,
    Operation,
    Range,
    Read,
    ScalarType,
    Statement,
    Value,
    Write,
)
from barejax.core.errors import Location
from barejax.pipeline.kernel.expression import Index

Operand = Value | int | float

FLOAT_COMPARISONS = ("oeq", "ogt", "oge", "olt", "ole", "une")
_OPPOSITES = {"eq": "ne", "slt": "sge", "sle": "sgt", "ult": "uge", "ule": "ugt", "oeq": "une"}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori", "eq", "ne")
_NEUTRAL = dict.fromkeys(("addi", "subi", "ori", "xori", "shli", "shrsi", "shrui"), 0)
_NEUTRAL |= {"muli": 1, "divsi": 1, "divui": 1}
_POLYNOMIAL = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_CASTS = ("extsi", "extui", "trunci")
_MOST_TERMS = 12


def linear(value: Value) -> Index:
    """An integer as a polynomial, for use in an address."""
    return Index.of(value) if value.linear is None else value.linear


def like(model: Value, range_: Range | None = None) -> Value:
    """A new variable that can hold what `model` does."""
    if isinstance(model, ArrayValue):
        return ArrayValue(model.scalar, name=model.name)
    return Value(model.scalar, range_, model.name)


class _KnownItems:
    """The items that straight-line code has read or written, and that nothing can have changed."""

    def __init__(self) -> None:
        self._arrays: dict[ArrayValue, dict[Index, dict[int, Value]]] = {}

    def near(self, array: ArrayValue, address: Index) -> dict[int, Value]:
        """Those whose addresses differ from this one by a constant, by their constant terms."""
        return self._arrays.setdefault(array, {}).setdefault(address - address.offset, {})

    def overwrite(self, array: ArrayValue, address: Index, value: Value) -> None:
        near = self.near(array, address)
        self._arrays = {
            x: items for x, items in self._arrays.items() if x.is_whole and array.is_whole
        }
        self._arrays[array] = {address - address.offset: near}
        near[address.offset] = value


class Emitter:
    """Builds blocks. Equal operations in one scope are made once, and so are equal loads."""

    def __init__(self) -> None:
        self.location: Location | None = None
        self._block: Block = []
        self._known: ChainMap[Hashable, Value] = ChainMap()
        self._constants: dict[Hashable, Value] = {}
        self._items = _KnownItems()
        self._writes = 0

    @contextmanager
    def block(self) -> Iterator[Block]:
        """What is emitted meanwhile goes into a new block, which sees the present one."""
        outer, location, items, writes = self._block, self.location, self._items, self._writes
        self._block, self._known, self._items = [], self._known.new_child(), _KnownItems()
        try:
            yield self._block
        finally:
            self._block, self._known, self.location = outer, self._known.parents, location
            self._items = items if writes == self._writes else _KnownItems()

    def emit(self, statement: Statement) -> None:
        statement.location = self.location
        self._block.append(statement)
        if isinstance(statement, Invoke) and not statement.is_pure:
            self._items, self._writes = _KnownItems(), self._writes + 1

    def constant(self, number: int | float, scalar: ScalarType) -> Value:
        number = float(number) if scalar.is_float else scalar.wrapped(int(number))
        key = repr(number), scalar  # Zeros of both signs are equal, and NaN is not.
        if key not in self._constants:
            value = self._constants[key] = Value(scalar)
            value.number = number
            if isinstance(number, int):
                value.range, value.linear = (number, number), Index.of(number)
        return self._constants[key]

    def operands(self, given: Sequence[Operand]) -> list[Value]:
        """A Python number takes the type of the last other operand."""
        model = next(x for x in reversed(given) if isinstance(x, Value))
        return [x if isinstance(x, Value) else self.constant(x, model.scalar) for x in given]

    def __call__(
        self,
        name: str,
        *given: Operand,
        to: ScalarType | None = None,
        is_index: bool = False,
        in_any_order: bool = False,
    ) -> Value:
        """The result of an operation."""
        operands = self.operands(given)
        model = operands[-1]
        is_comparison = name in ranges.COMPARISONS or name in FLOAT_COMPARISONS
        scalar = to or (BOOL if is_comparison else model.scalar)
        if name in _COMMUTATIVE and operands[0].number is not None:
            operands.reverse()
        is_integer = not scalar.is_float and not isinstance(model, ArrayValue)
        exact = ranges.exact_range(name, operands) if is_integer else None
        range_ = ranges.wrapped_range(exact, scalar) if exact else scalar.range
        if exact and range_[0] == range_[1]:
            return self.constant(range_[0], scalar)
        key = (name, scalar, *operands)
        if found := self._known.get(key) or self._simplified(name, operands, scalar):
            return found
        result = like(model) if isinstance(model, ArrayValue) else Value(scalar, range_)
        is_exact = exact == range_
        result.maker = Operation(name, tuple(operands), result, is_exact, is_index, in_any_order)
        if is_exact or is_index:
            result.linear = _as_polynomial(name, operands)
        self.emit(result.maker)
        self._known[key] = result
        return result

    def _simplified(self, name: str, operands: Sequence[Value], to: ScalarType) -> Value | None:
        first, last = operands[0], operands[-1]
        inner = first.maker.name if first.maker else ""
        sources = first.maker.operands if first.maker else ()
        if name == "select":
            return self._selected(*operands)
        if name in (*_CASTS, "bitcast") and first.scalar == to:
            return first
        if name == "bitcast" and inner == "bitcast":
            return sources[0]
        if name == "trunci" and inner in _CASTS:
            return self(inner if sources[0].scalar.bits < to.bits else name, sources[0], to=to)
        if name in ("extsi", "extui") and inner in (name, "extui"):
            return self(inner, sources[0], to=to)
        if name == "slt" and last.number == 0 and inner == "andi" and _cannot_overflow(*sources):
            return self.constant(0, BOOL)
        if name == "addf" and "-0.0" in (numbers := [repr(x.number) for x in operands]):
            return operands[1 - numbers.index("-0.0")]
        if name in _NEUTRAL and last.number == _NEUTRAL[name]:
            return first
        if first is last and name in (*ranges.COMPARISONS, "subi", "xori"):
            return self.constant(name == "eq" or name.endswith(("le", "ge")), to)
        if first is last and name.startswith(("andi", "ori", "min", "max")):
            return first
        if name == "andi" and isinstance(mask := last.number, int):
            is_low = mask > 0 and mask & (mask + 1) == 0 and ranges.holds((0, mask), first.range)
            return first if is_low or mask == -1 else None
        if name == "ori" and to == BOOL and last.number == 1:
            return last
        if name == "xori" and inner == "xori" and sources[1] is last:
            return sources[0]
        if name == "xori" and last.number == 1 and inner in _OPPOSITES:
            return self(_OPPOSITES[inner], *sources)
        if name.startswith(("min", "max")):
            order = f"{name[3]}{'le' if name.startswith('min') else 'ge'}"
            for winner, loser in (operands, operands[::-1]):
                if ranges.exact_range(order, (winner, loser)) == (1, 1):
                    return winner
        return None

    def _selected(self, condition: Value, taken: Value, otherwise: Value) -> Value | None:
        if condition.number is not None or taken is otherwise:
            return taken if condition.number else otherwise
        if taken.scalar != BOOL or isinstance(taken, ArrayValue):
            return None
        for side, other, flag in ((taken, otherwise, True), (otherwise, taken, False)):
            if side.number is not None:
                test = condition if bool(side.number) == flag else self.negated(condition)
                return self("ori" if side.number else "andi", test, other)
        return None

    def negated(self, condition: Value) -> Value:
        return self("xori", condition, 1)

    def resized(self, value: Value, to: ScalarType, is_signed: bool = True) -> Value:
        if to.bits < value.scalar.bits:
            return self("trunci", value, to=to)
        if value.scalar == BOOL and is_signed and to != BOOL:
            return self("subi", 0, self("extui", value, to=to))
        return self("extsi" if is_signed else "extui", value, to=to)

    def evaluated(self, polynomial: Index, scalar: ScalarType) -> Value:
        total = self.constant(0, scalar)
        for monomial, factor in sorted(polynomial.terms.items(), key=lambda term: not term[0]):
            term = self.constant(abs(factor), scalar)
            for atom in monomial:
                assert isinstance(atom, Value)
                wide = self.resized(atom, scalar, atom.scalar != BOOL)
                term = self("muli", wide, term, is_index=True)
            total = self("addi" if factor > 0 else "subi", total, term, is_index=True)
        return total

    def read(self, array: ArrayValue, address: Index) -> Value:
        known = self._items.near(array, address)
        if address.offset not in known:
            known[address.offset] = Value(array.scalar, array.range)
            self.emit(Read(array, address, known[address.offset]))
        return known[address.offset]

    def write(self, array: ArrayValue, address: Index, value: Value) -> None:
        self.emit(Write(array, address, value))
        self._items.overwrite(array, address, value)
        self._writes += 1

    def forget(self, array: ArrayValue, address: Index) -> None:
        """For an item that the last store to it may not have reached."""
        del self._items.near(array, address)[address.offset]

    def branch(
        self,
        condition: Value,
        taken: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]] = tuple,
    ) -> list[Value]:
        if condition.number is not None:
            return list((taken if condition.number else otherwise)())
        with self.block() as first:
            left = taken()
        with self.block() as second:
            right = otherwise()
        if not first and not second:
            return [self("select", condition, *pair) for pair in zip(left, right)]
        results = [
            a if a is b else like(a, ranges.hull(a.range, b.range)) for a, b in zip(left, right)
        ]
        chosen = {x: (a, b) for x, a, b in zip(results, left, right) if a is not b}
        self.emit(If(condition, first, second, chosen))
        return results

    def exit_if(self, condition: Value, status: Value | int) -> None:
        def leave() -> Sequence[Value]:
            self.emit(Exit(status if isinstance(status, Value) else self.constant(status, I32)))
            return ()

        self.branch(condition, leave)


def _as_polynomial(name: str, operands: Sequence[Value]) -> Index | None:
    parts = [linear(x) for x in operands]
    if name in _CASTS:
        return parts[0] if operands[0].range[0] >= 0 or name != "extui" else None
    if name == "shli" and operands[1].range[0] == operands[1].range[1] >= 0:
        return parts[0] * (1 << min(operands[1].range[0], 63))
    if name not in _POLYNOMIAL:
        return None
    result: Index = _POLYNOMIAL[name](*parts)
    is_small = len(result.terms) <= _MOST_TERMS and max(map(len, result.terms), default=0) <= 6
    return result if is_small else None


def _cannot_overflow(left: Value, right: Value) -> bool:
    """Whether `left & right` is the usual test of the signs, on a sum that is known to be exact."""
    pairs = {
        frozenset(x.maker.operands) for x in (left, right) if x.maker and x.maker.name == "xori"
    }
    for total in (x for pair in pairs for x in pair):
        if (maker := total.maker) and maker.is_exact and maker.name in ("addi", "subi"):
            a, b = maker.operands
            if pairs == {
                frozenset((a, total)),
                frozenset((b, total if maker.name == "addi" else a)),
            }:
                return True
    return False
