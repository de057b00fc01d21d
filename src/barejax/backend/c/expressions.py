"""Prints the operations of a scalar program.

An integer operation is written plainly where its ranges show that no type overflows. Otherwise it
goes through unsigned arithmetic, which wraps.
"""

from collections.abc import Callable, Sequence

from barejax.backend.c import syntax
from barejax.backend.c.helpers import Helpers
from barejax.backend.c.syntax import TRUTH, Code, CType, signed_type, unsigned_type
from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import (
    BOOL,
    I32,
    I64,
    Operation,
    Range,
    ScalarType,
    Value,
    atoms,
)
from barejax.pipeline.kernel.expression import Index

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}
_SYMBOLS |= {"and": "&", "ori": "|", "xor": "^", "shl": "<<", "shr": ">>"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Expressions:
    """`code_of` gives a value as it stands: by its variable, or as an expression."""

    def __init__(self, code_of: Callable[[Value], Code], helpers: Helpers, most_items: int) -> None:
        self._code_of, self._helpers = code_of, helpers
        most = max(most_items, syntax.INT.room[1])
        self._index = CType("ptrdiff_t", (-most, most))

    def variable_type(self, value: Value) -> CType:
        if value.scalar == I64:
            fitting = (
                x for x in (self._index, signed_type(I32)) if ranges.holds(x.room, value.range)
            )
            return next(fitting, signed_type(I64))
        return signed_type(value.scalar)

    def code(self, value: Value) -> Code:
        if value.number is None:
            return self._code_of(value)
        if value.scalar == BOOL:
            return Code("true" if value.number else "false", TRUTH)
        if isinstance(value.number, int):
            return syntax.integer(value.number)
        return syntax.real(value.number, value.scalar)

    def signed(self, value: Value) -> Code:
        code = self.code(value)
        return code.cast(signed_type(value.scalar)) if code.type.is_modular else code

    def unsigned(self, value: Value) -> Code:
        if isinstance(value.number, int):
            return syntax.unsigned_integer(value.number, value.scalar)
        return self.code(value).cast(unsigned_type(value.scalar))

    def converted(self, value: Value, type_: CType) -> Code:
        """For a variable or a parameter of this type."""
        return self.unsigned(value) if type_.is_modular else self.signed(value)

    def address(self, polynomial: Index) -> Code:
        """Where it is used, it lies within an array, and so its terms cannot overflow."""
        terms = sorted(polynomial.terms.items(), key=lambda x: (x[1] < 0, not x[0], -abs(x[1])))
        codes = {atom: self.signed(atom) for atom in atoms(polynomial)}
        known = {atom: max(map(abs, atom.range)) for atom in codes}
        total, reach = None, 0
        for monomial, factor in terms:
            factors = [(codes[x], known[x]) for x in monomial if isinstance(x, Value)]
            number = abs(factor) if total else factor
            factors += [(syntax.integer(number), abs(number))] * (number != 1 or not factors)
            (term, size), *others = factors
            for other, bound in others:
                size *= bound
                term = self._plainly(term, "*", other, (-size, size))
            reach += size
            symbol = "+" if factor > 0 else "-"
            total = self._plainly(total, symbol, term, (-reach, reach)) if total else term
        return total or syntax.integer(0)

    def _plainly(self, left: Code, symbol: str, right: Code, range_: Range) -> Code:
        """Signed arithmetic, in a type that holds `range_`."""
        room = ranges.hull(left.type.room, right.type.room)
        if not ranges.holds(room, range_) and room != I64.range:
            left = self._widened(left, ranges.hull(room, range_))
            room = left.type.room
        return syntax.binary(left, symbol, right, CType("promoted", room))

    def _widened(self, code: Code, range_: Range) -> Code:
        if ranges.holds(code.type.room, range_):
            return code
        return code.cast(signed_type(I32 if ranges.holds(I32.range, range_) else I64))

    def _is_modular(self, *values: Value) -> bool:
        return any(x.scalar.bits >= 32 and self.code(x).type.is_modular for x in values)

    def _modular(self, left: Value, symbol: str, right: Value) -> Code:
        type_ = unsigned_type(left.scalar)
        code = syntax.binary(self.unsigned(left), symbol, self.unsigned(right), type_)
        return code if left.scalar.bits >= 32 else code._replace(type=syntax.INT).cast(type_)

    def operation(self, operation: Operation) -> Code:
        name, operands, to = operation.name, operation.operands, operation.result.scalar
        first, last = operands[0], operands[-1]
        if name == "select":
            (taken, otherwise), type_ = self._alike(operands[1:])
            return syntax.choice(self.code(first), taken, otherwise, type_)
        if first.scalar.is_float or to.is_float:
            return self._on_floats(name, operands, to)
        if name in ranges.COMPARISONS:
            (left, right), _ = self._alike(operands, name[0] if name[0] in "su" else "")
            if left.text == right.text:
                return Code("true" if name.endswith(("eq", "le", "ge")) else "false", TRUTH)
            return syntax.binary(left, _ORDERS[name[-2:]], right, TRUTH)
        if name in ("extsi", "extui", "trunci"):
            return self._resized(operation)
        if to == BOOL:
            if name == "xori" and last.number == 1:
                return syntax.unary("!", self.code(first), TRUTH)
            symbol = {"andi": "&&", "ori": "||", "xori": "!="}[name]
            return syntax.binary(self.code(first), symbol, self.code(last), TRUTH)
        if name.startswith(("min", "max")):
            codes, type_ = self._alike(operands, name[3])
            return syntax.call(self._helpers.extremum(name[:3].upper()), codes, type_)
        if name in ("ctpop", "ctlz"):
            return self._counted(name, first)
        if name.startswith("sh"):
            return self._shifted(operation)
        return self._arithmetic(operation)

    def _alike(self, values: Sequence[Value], sign: str = "") -> tuple[list[Code], CType]:
        """Both as signed or both as unsigned, and their common type. `sign` may demand one."""
        scalar = values[0].scalar
        if scalar.is_float or scalar == BOOL:
            return list(map(self.code, values)), signed_type(scalar)
        is_natural = all(x.range[0] >= 0 for x in values)
        if self._is_modular(*values) if is_natural or not sign else sign == "u":
            name = unsigned_type(scalar).name if scalar.bits >= 32 else "promoted"
            return list(map(self.unsigned, values)), unsigned_type(scalar)._replace(name=name)
        codes = list(map(self.signed, values))
        return codes, CType("promoted", ranges.hull(*(x.type.room for x in codes)))

    def _resized(self, operation: Operation) -> Code:
        (value,), to = operation.operands, operation.result.scalar
        if to == BOOL:
            return syntax.binary(self.code(value), "&", syntax.integer(1), syntax.INT).cast(TRUTH)
        if operation.name == "extui" and value.range[0] < 0:
            bits = self.unsigned(value)
            if value.scalar.bits == 8:  # Only this type is sure to be promoted to a signed one.
                return bits._replace(type=syntax.INT)
            return bits.cast(unsigned_type(to) if self._is_modular(value) else signed_type(to))
        if self._is_modular(value) and to.bits >= 32 and (value.range[0] >= 0 or to < value.scalar):
            return self.code(value).cast(unsigned_type(to))
        return self.signed(value) if operation.is_exact else self.code(value).cast(signed_type(to))

    def _counted(self, name: str, value: Value) -> Code:
        scalar, helpers = max(value.scalar, I32), self._helpers
        function = helpers.count_ones(scalar) if name == "ctpop" else helpers.leading_zeros(scalar)
        count = syntax.call(function, [self.unsigned(value)], syntax.INT)
        if name == "ctpop" or scalar == value.scalar:
            return count
        return syntax.binary(count, "-", syntax.integer(32 - value.scalar.bits), syntax.INT)

    def _shifted(self, operation: Operation) -> Code:
        (value, count), name, to = operation.operands, operation.name, operation.result.scalar
        amount, most = self.signed(count), count.range[1]
        if not ranges.holds((0, to.bits - 1), count.range):
            most = to.bits - 1
            amount = syntax.binary(amount, "&", syntax.integer(most), syntax.INT)
        symbol, is_natural = _SYMBOLS[name[:3]], value.range[0] >= 0 and not self._is_modular(value)
        if name == "shrsi" or (is_natural and (name == "shrui" or operation.is_exact)):
            needed = ranges.hull(value.range, operation.result.range, (-(1 << most), 0))
            code = self._widened(self.signed(value), needed)
            return syntax.binary(code, symbol, amount, code.type._replace(name="promoted"))
        wide = unsigned_type(max(to, I32))
        code = syntax.binary(self.unsigned(value).cast(wide), symbol, amount, wide)
        return code if to.bits >= 32 else code.cast(signed_type(to))

    def _arithmetic(self, operation: Operation) -> Code:
        (left, right), name, to = operation.operands, operation.name, operation.result.scalar
        symbol, is_division = _SYMBOLS[name[:3]], name.startswith(("div", "rem"))
        if is_division and right.number == 0:
            return syntax.integer(0)
        if is_division:
            is_unsigned = self._alike((left, right), name[3])[1].is_modular
        else:
            is_unsigned = self._is_modular(left, right)
        if is_unsigned:
            return self._modular(left, symbol, right)
        a, b = self.signed(left), self.signed(right)
        if symbol == "+" and isinstance(right.number, int) and to.range[0] < right.number < 0:
            symbol, b = "-", syntax.integer(-right.number)
        if is_division:  # A remainder overflows where the quotient does.
            most = min(max(map(abs, left.range)), to.range[1])
            return self._plainly(a, symbol, b, (-most, most))
        if not operation.is_exact and to.bits >= 32 and symbol in "+-*":
            return syntax.call(self._helpers.wrapping(symbol, to), (a, b), signed_type(to))
        code = self._plainly(a, symbol, b, ranges.exact_range(name, (left, right)) or to.range)
        return code if operation.is_exact else code.cast(signed_type(to))

    def _on_floats(self, name: str, operands: Sequence[Value], to: ScalarType) -> Code:
        codes, type_, helpers = list(map(self.code, operands)), signed_type(to), self._helpers
        first = operands[0]
        match name:
            case "addf" | "subf" | "mulf" | "divf":
                return syntax.binary(codes[0], _SYMBOLS[name[:3]], codes[1], type_)
            case "negf":
                return syntax.unary("-", codes[0], type_)
            case "sqrt" | "absf":
                function = ("fabs" if name == "absf" else name) + "f" * (to.bits == 32)
                return syntax.call(function, codes, type_)
            case "copysign":
                return syntax.call(helpers.copysign(to), codes, type_)
            case "extf" | "truncf":
                return codes[0].cast(type_)
            case "sitofp" | "uitofp":
                return self._alike(operands, name[0])[0][0].cast(type_)
            case "fptosi" | "fptoui" if to != BOOL:
                function = helpers.to_integer(first.scalar, to, name == "fptosi")
                return syntax.call(
                    function, codes, type_ if name == "fptosi" else unsigned_type(to)
                )
            case "fptosi" | "fptoui":
                return codes[0].cast(TRUTH)
            case "bitcast" if to.is_float:
                return syntax.call(helpers.from_bits(to), [self.unsigned(first)], type_)
            case "bitcast":
                return syntax.call(helpers.bits_of(first.scalar), codes, unsigned_type(to))
        return syntax.binary(codes[0], _ORDERS[name[1:]], codes[1], TRUTH)
