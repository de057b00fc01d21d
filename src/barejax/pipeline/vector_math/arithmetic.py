"""The building blocks of the functions: a float format, and what the target can do with it."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from barejax.core.target import Target
from barejax.emit import ops, types
from barejax.emit.number import BOOL, Number
from barejax.mlir import ir
from barejax.pipeline.vector_math.coefficients import POLYNOMIALS
from barejax.pipeline.vector_math.library import COLD, UNOPTIMIZED, Body, Library

Operand = Number | float


class Arithmetic:
    """f32 or f64 on one target. Every function takes one, named `m`, as its first argument."""

    def __init__(self, dtype: Any, target: Target, library: Library) -> None:
        info = np.finfo(dtype)
        self.dtype = np.dtype(dtype)
        self.target = target
        self.library = library
        self.width: int = info.bits
        self.has_fma = target.has_fma or (target.has_single_fma and self.width == 32)
        self.unsigned = np.dtype(f"u{self.dtype.itemsize}")
        self.signed = np.dtype(f"i{self.dtype.itemsize}")
        self.fraction_bits: int = info.nmant
        self.precision = self.fraction_bits + 1
        self.fraction_mask = (1 << self.fraction_bits) - 1
        self.sign_mask = 1 << (self.width - 1)
        self.exponent_mask = self.sign_mask - 1 - self.fraction_mask
        self.bias: int = info.maxexp - 1
        self.epsilon = float(info.eps)
        self.smallest_normal = float(info.smallest_normal)
        # Adding this rounds a number to an integer, and leaves that in the sum's lowest bits.
        self.shifter = 1.5 * 2.0**self.fraction_bits

    def pick(self, single: Any, double: Any) -> Any:
        return single if self.width == 32 else double

    def bits(self, x: Number) -> Number:
        return x.cast("arith.bitcast", self.unsigned)

    def from_bits(self, bits: Number) -> Number:
        return bits.cast("arith.bitcast", self.dtype)

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.unsigned))

    def split(self, value: Fraction, *lengths: int) -> list[float]:
        """Positive parts that sum to `value`: one of each length in bits, then the rest."""
        return list(_split(value, lengths))

    def fma(self, a: Number, b: Operand, c: Operand) -> Number:
        """a * b + c, rounded once if the target can, and otherwise twice."""
        return a.apply("math.fma", b, c) if self.has_fma else a * b + c

    def coefficients(self, name: str) -> Sequence[float]:
        return POLYNOMIALS[name, self.width]

    def polynomial(self, terms: str | Sequence[Operand], x: Number) -> Number:
        """By Estrin's scheme, whose chain is short, or by Horner's where operations count."""
        level = [x.like(t) for t in (self.coefficients(terms) if isinstance(terms, str) else terms)]
        target = self.target
        while len(level) > 3 and target.vector_bits and (target.language or not target.small_code):
            pairs = [self.fma(high, x, low) for low, high in zip(level[::2], level[1::2])]
            level, x = pairs + level[2 * len(pairs) :], x * x
        return functools.reduce(lambda total, term: self.fma(total, x, term), reversed(level))

    def nearest_integer(self, x: Number, factor: float, offset: int = 0) -> tuple[Number, Number]:
        """x * factor rounded to an integer n, and bits of which the lowest hold n + offset."""
        shifter = x.like(offset + self.shifter)
        shifted = x + shifter if factor == 1 else self.fma(x, factor, shifter)
        return shifted - shifter, self.bits(shifted)

    def power_of_two(self, biased_exponent: Number) -> Number:
        return self.from_bits(biased_exponent << self.fraction_bits)

    def halves(self, x: Number) -> tuple[Number, Number]:
        """The upper and the lower half of x's digits."""
        upper = self.from_bits(self.bits(x) & -(1 << (self.precision + 1) // 2))
        return upper, x - upper

    def exact_product(self, a: Number, b: Operand) -> tuple[Number, Number]:
        """The rounded product and what the rounding lost."""
        product = a * b
        if self.has_fma:
            return product, self.fma(a, b, -product)
        (a1, a0), (b1, b0) = self.halves(a), self.halves(a.like(b))
        return product, self.fma(a0, b0, self.fma(a0, b1, self.fma(a1, b0, a1 * b1 - product)))

    def call_cold(self, name: str, body: Body, *arguments: Number, count: int = 1) -> list[Number]:
        """Calls a scalar function on each lane, for a case so rare that its speed hardly counts."""
        kind = COLD if self.target.small_code else UNOPTIMIZED
        return self.library.call_by_lane(name, body, arguments, kind, count)


def unless_rare(
    rare: Number, usual: Sequence[Number], general: Callable[[], Sequence[Number]]
) -> list[Number]:
    """`usual`, or `general()` if any lane is rare. The two must agree in the other lanes."""
    lanes = types.lanes_of(rare.value.type)
    if lanes > 1:
        rare = Number(ops.value("llvm.bitcast", [rare.value], types.integer(lanes)), BOOL) != 0
    results = ops.branch(
        rare.apply("llvm.intr.expect", False).value,
        lambda: [each.value for each in general()],
        lambda: [each.value for each in usual],
        [each.value.type for each in usual],
    )
    return [Number(result, like.dtype) for result, like in zip(results, usual)]


@functools.cache
def _split(value: Fraction, lengths: tuple[int, ...]) -> tuple[float, ...]:
    if not lengths:
        return (float(value),)
    unit = Fraction(2) ** (math.frexp(value)[1] - lengths[0])
    part = value // unit * unit
    return (float(part), *_split(value - part, lengths[1:]))


def exact_sum(larger: Operand, smaller: Number) -> tuple[Number, Number]:
    """The rounded sum and what the rounding lost."""
    total = larger + smaller
    return total, (larger - total) + smaller


def at_most(x: Number, limit: Operand) -> Number:
    """Keeps a NaN. It is one instruction on x86, which `arith.minimumf` is not."""
    return (x > limit).where(limit, x)


def at_least(x: Number, limit: Operand) -> Number:
    return (x < limit).where(limit, x)


def with_sign(x: Number, sign: Number) -> Number:
    return x.apply("math.copysign", sign)


def resize(x: Number, bits: int) -> Number:
    """A scalar integer in any other width. Its dtype then only says whether it is signed."""
    current = x.value.type.width
    if bits == current:
        return x
    name = "trunci" if bits < current else "extsi" if x.kind == "i" else "extui"
    return Number(ops.value(f"arith.{name}", [x.value], types.integer(bits)), x.dtype)


def repeat(count: Number, step: Callable[..., Sequence[Number]], *state: Number) -> list[Number]:
    """Applies `step` to `state` so many times."""

    def numbers(values: Sequence[ir.Value]) -> list[Number]:
        return [Number(value, like.dtype) for value, like in zip(values, state)]

    def body(_: ir.Value, values: list[ir.Value]) -> list[ir.Value]:
        return [each.value for each in step(*numbers(values))]

    bounds = count.like(0).value, count.value, count.like(1).value
    return numbers(ops.for_loop(*bounds, [each.value for each in state], body))
