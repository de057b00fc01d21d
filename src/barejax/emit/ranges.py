"""Arithmetic on sizes that notices when it overflows.

Each integer has bounds that are known at compile time. Only a step that the bounds do not settle
needs a test, and nothing is emitted until a test or a value is asked for.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from barejax.emit import ops, types
from barejax.emit.number import Number
from barejax.mlir import ir

INT64 = np.dtype(np.int64)
LARGEST = 2**63 - 1

_Lazy = Callable[[], Number]


class Ranged:
    """An int64 that is exact, and from `low` to `high`, unless one of its `doubts` is true."""

    def __init__(
        self,
        low: int,
        high: int,
        emit: _Lazy,
        doubts: tuple[_Lazy, ...] = (),
        wraps: tuple[_Lazy, ...] = (),
    ) -> None:
        self.low, self.high = low, high
        self.emit = functools.cache(emit)
        self._wraps = tuple(dict.fromkeys(wraps))  # The doubts that 64 bits are enough.
        self.doubts = tuple(dict.fromkeys(wraps + doubts))

    @staticmethod
    def of(item: Ranged | int) -> Ranged:
        if isinstance(item, Ranged):
            return item
        held = min(max(item, -LARGEST), LARGEST)
        wraps = () if held == item else (lambda: Number.constant(1, bool),)
        return Ranged(held, held, lambda: Number.constant(held, INT64), (), wraps)

    @staticmethod
    def of_index(value: ir.Value, high: int) -> Ranged:
        """An `index` value that is known to be from 0 to `high`."""
        return Ranged(
            0,
            high,
            lambda: Number(ops.value("arith.index_cast", [value], types.integer(64)), INT64),
        )

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def is_wrong(self) -> Number:
        """Emits the test of all the doubts, of which there must be some."""
        return _any(self.doubts)

    def saturated(self) -> Number:
        """Emits the number, or `LARGEST` if it has wrapped."""
        return _any(self._wraps).where(LARGEST, self.emit()) if self._wraps else self.emit()

    def within(self, limit: int) -> Ranged:
        """The same number, which is wrong as well if its magnitude exceeds `limit`."""
        doubts = list(self.doubts)
        if self.low < -limit:
            doubts.append(lambda: self.emit() < -limit)
        if self.high > limit:
            doubts.append(lambda: self.emit() > limit)
        low, high = (min(max(end, -limit), limit) for end in (self.low, self.high))
        return Ranged(low, high, self.emit, tuple(doubts), self._wraps)

    def __add__(self, other: Ranged | int) -> Ranged:
        right = Ranged.of(other)
        if isinstance(other, int) and other == 0:
            return self
        total = functools.cache(lambda: self.emit() + right.emit())

        def wrapped() -> Number:
            return ((self.emit() ^ total()) & (right.emit() ^ total())) < 0

        return self._joined(right, [self.low + right.low, self.high + right.high], total, wrapped)

    def __mul__(self, other: Ranged | int) -> Ranged:
        right = Ranged.of(other)
        if isinstance(other, int) and other == 1:
            return self

        def wrapped() -> Number:
            factors = [self.emit().value, right.emit().value]
            halves = ops.create("arith.mulsi_extended", factors, [types.integer(64)] * 2).results
            low, high = (Number(half, INT64) for half in halves)
            return high != low >> 63

        ends = [a * b for a in (self.low, self.high) for b in (right.low, right.high)]
        return self._joined(right, ends, lambda: self.emit() * right.emit(), wrapped)

    __radd__ = __add__
    __rmul__ = __mul__

    def apply(self, name: str, right: Ranged) -> Ranged:
        """`name` is that of a signed minimum, maximum or division in `arith`."""
        if name in ("arith.minsi", "arith.maxsi"):
            pick = min if name == "arith.minsi" else max
            ends = [pick(self.low, right.low), pick(self.high, right.high)]
            return self._joined(right, ends, lambda: self.emit().apply(name, right.emit()))

        def divided() -> Number:
            if right.low == right.high != 0 and right.low != -1:
                return self.emit().apply(name, right.emit())
            # Neither a divisor of zero nor an operand that has wrapped may trap.
            divisor = (right.emit() == 0).where(1, right.emit())
            return self.emit().maximum(-LARGEST).apply(name, divisor)

        most = -(-self.magnitude // max(right.low, 1))
        return self._joined(right, [-most if min(self.low, right.low) < 0 else 0, most], divided)

    def modulo(self, right: Ranged) -> Ranged:
        """As in Python, but a divisor of zero changes nothing."""
        quotient = self.apply("arith.floordivsi", right)
        most = max(self.magnitude, right.magnitude)
        ends = [0, right.high - 1] if right.low > 0 else [-most, most]
        return self._joined(right, ends, lambda: self.emit() - quotient.emit() * right.emit())

    def _joined(
        self, right: Ranged, ends: list[int], emit: _Lazy, wrapped: _Lazy | None = None
    ) -> Ranged:
        held = [min(max(end, -LARGEST - 1), LARGEST) for end in ends]
        wraps = self._wraps + right._wraps + ((wrapped,) if wrapped and held != ends else ())
        return Ranged(min(held), max(held), emit, self.doubts + right.doubts, wraps)


def _any(tests: tuple[_Lazy, ...]) -> Number:
    return functools.reduce(operator.or_, (test() for test in tests))
