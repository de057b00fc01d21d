"""Reduces the operations of a scalar program to those that have a circuit.

What remains is logic on integers, and the operations of `units`.
"""

import math

import numpy as np

from barejax.backend.scalar import ranges
from barejax.backend.scalar.builder import FLOAT_COMPARISONS, Emitter, Operand
from barejax.backend.scalar.program import I64, ScalarType, Value
from barejax.backend.verilog.units import fraction_bits

_MOST_ADDER_BITS = 64  # For a product by a constant. With more, a multiplier is cheaper.


def _signed_digits(number: int) -> list[tuple[int, int]]:
    """The fewest powers of two, each with a sign, that add up to it."""
    digits, place = [], 0
    while number:
        if number & 1:
            digits.append((place, sign := 2 - number % 4))
            number -= sign
        number, place = number >> 1, place + 1
    return digits


class HardwareEmitter(Emitter):
    """Emits each operation as the ones that it is built from."""

    def __call__(
        self,
        name: str,
        *given: Operand,
        to: ScalarType | None = None,
        is_index: bool = False,
        in_any_order: bool = False,
    ) -> Value:
        operands = self.operands(given)
        x, y, found = operands[0], operands[-1], None
        if name == "muli":
            found = self._by_constant(x, y, is_index) or self._by_constant(y, x, is_index)
        elif name in ("divsi", "divui", "remsi", "remui"):
            found = self._divided(name, x, y)
        elif name in ("ctpop", "ctlz"):
            found = self._ones(x) if name == "ctpop" else self._leading_zeros(x)
        elif name in FLOAT_COMPARISONS:
            found = self._compared(name, x, y)
        elif name != "select" and (x.scalar.is_float or (to and to.is_float)):
            found = self._on_floats(name, x, y, to or x.scalar)
        options = {"is_index": is_index, "in_any_order": in_any_order}
        return found or super().__call__(name, *operands, to=to, **options)

    def _by_constant(self, x: Value, factor: Value, is_index: bool) -> Value | None:
        if x.number is not None or not isinstance(factor.number, int):
            return None
        digits = sorted(_signed_digits(factor.number), key=lambda digit: -digit[1])
        if (len(digits) - 1) * ranges.width(x.range) > _MOST_ADDER_BITS:
            return None
        total = self.constant(0, x.scalar)
        for place, sign in digits:
            term = self("shli", x, place, is_index=is_index)
            total = self("addi" if sign > 0 else "subi", total, term, is_index=is_index)
        return total

    def _negated_if(self, condition: Value, x: Value) -> Value:
        return self("select", condition, self("subi", 0, x), x)

    def _magnitude(self, x: Value) -> Value:
        """To be read as unsigned. The mask tells the ranges that it is no longer than `x`."""
        bits = min(max(map(abs, x.range)).bit_length(), x.scalar.bits)
        return self("andi", self._negated_if(self("slt", x, 0), x), (1 << bits) - 1)

    def _divided(self, name: str, x: Value, y: Value) -> Value | None:
        is_quotient = name.startswith("div")
        if name.endswith("si"):
            result = self(f"{name[:3]}ui", self._magnitude(x), self._magnitude(y))
            signs = [self("slt", value, 0) for value in (x, y)]
            return self._negated_if(self("xori", *signs) if is_quotient else signs[0], result)
        (divisor, high), most = ranges.unsigned(y), ranges.unsigned(x)[1]
        if divisor != high or divisor == 0 or x.number is not None:
            return None
        if divisor & (divisor - 1) == 0:
            return (
                self("shrui", x, divisor.bit_length() - 1)
                if is_quotient
                else self("andi", x, divisor - 1)
            )
        # Granlund and Montgomery: this reciprocal is close enough for each dividend up to `most`.
        shift = most.bit_length() + divisor.bit_length()
        reciprocal = -(-(1 << shift) // divisor)
        if most * reciprocal >> 64 or shift > 63:
            return None
        product = self("muli", self.resized(x, I64, False), reciprocal)
        quotient = self.resized(self("shrui", product, shift), x.scalar)
        if is_quotient:
            return quotient
        return self(
            "andi", self("subi", x, self("muli", quotient, y)), (1 << divisor.bit_length()) - 1
        )

    def _ones(self, x: Value) -> Value:
        counts = [self("andi", self("shrui", x, k), 1) for k in range(x.scalar.bits)]
        while len(counts) > 1:
            counts = [self("addi", *pair) for pair in zip(counts[::2], counts[1::2])]
        return counts[0]

    def _leading_zeros(self, x: Value) -> Value:
        """A binary search, which keeps the upper half of what is left unless that is zero."""
        count, half = self.constant(0, x.scalar), x.scalar.bits
        while half := half // 2:
            upper = self("shrui", x, half)
            is_zero = self("eq", upper, 0)
            count = self("ori", count, self("select", is_zero, self.constant(half, x.scalar), 0))
            x = self("andi", self("select", is_zero, x, upper), (1 << half) - 1)
        return self("addi", count, self("xori", x, 1))

    def _bits(self, x: Value) -> Value:
        return self("bitcast", x, to=ScalarType(x.scalar.bits))

    def _size(self, x: Value) -> Value:
        """The bits of its absolute value."""
        return self("andi", self._bits(x), (1 << x.scalar.bits - 1) - 1)

    def _compared(self, name: str, x: Value, y: Value) -> Value:
        if name == "une":
            return self.negated(self._compared("oeq", x, y))
        infinity = self._bits(self.constant(math.inf, x.scalar))
        is_ordered = self("andi", *(self("sle", self._size(v), infinity) for v in (x, y)))
        are_zeros = self("eq", self("ori", self._size(x), self._size(y)), 0)
        keys = [self._bits(x), self._bits(y)]
        if name != "oeq":  # As integers, negative floats are in reverse.
            keys = [
                self("xori", k, self("shrui", self("shrsi", k, k.scalar.bits - 1), 1)) for k in keys
            ]
        holds = self(name[1:] if name == "oeq" else f"s{name[1:]}", *keys)
        if name in ("olt", "ogt"):
            return self("andi", is_ordered, self("andi", holds, self.negated(are_zeros)))
        return self("andi", is_ordered, self("ori", holds, are_zeros))

    def _on_floats(self, name: str, x: Value, y: Value, to: ScalarType) -> Value | None:
        sign = 1 << to.bits - 1
        match name:
            case "bitcast" if x.number is not None:
                return self.constant(np.array(x.number, x.scalar.dtype).view(to.dtype).item(), to)
            case "negf":
                bits = self("xori", self._bits(x), sign)
            case "absf":
                bits = self._size(x)
            case "copysign":
                bits = self("ori", self._size(x), self("andi", self._bits(y), sign))
            case "sitofp":
                size = self._bits(self("uitofp", self._magnitude(x), to=to))
                bits = self("select", self("slt", x, 0), self("ori", size, sign), size)
            case "subf":
                return self("addf", x, self("negf", y))
            case "divf" if y.number and math.frexp(y.number)[0] == 0.5 and 1e-30 < y.number < 1e30:
                return self("mulf", x, 1 / y.number)
            case "fptosi" | "fptoui":
                return self._to_integer(x, to)
            case _:
                return None
        return self("bitcast", bits, to=to)

    def _to_integer(self, x: Value, to: ScalarType) -> Value:
        """Puts the leading digit at the top of a word, and shifts it down by the exponent."""
        digits, word = fraction_bits(x.scalar), max(to, ScalarType(x.scalar.bits))
        size, bias = self.resized(self._size(x), word), np.finfo(x.scalar.dtype).maxexp - 1
        top = self("ori", self("shli", size, word.bits - 1 - digits), 1 << word.bits - 1)
        exponent = self("subi", self("shrui", size, digits), bias)
        whole = self("shrui", top, self("andi", self("xori", exponent, -1), word.bits - 1))
        whole = self.resized(self("select", self("slt", exponent, 0), 0, whole), to)
        return self._negated_if(self("slt", self._bits(x), 0), whole)
