"""Interval arithmetic on the integers of a scalar program."""

import operator
from collections.abc import Callable, Sequence

from barejax.backend.scalar.program import (
    Carry,
    For,
    If,
    Range,
    ScalarType,
    Statement,
    Value,
    walk,
)

_ORDERS: dict[str, Callable[[int, int], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
COMPARISONS = ("eq", "ne", *(sign + order for sign in "su" for order in _ORDERS))
_BITWISE = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
_DEEPEST_SUM = 64


def hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def holds(outer: Range, inner: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def unsigned(value: Value) -> Range:
    (low, high), modulus = value.range, 1 << value.scalar.bits
    return (low % modulus, high % modulus) if low >= 0 or high < 0 else (0, modulus - 1)


def width(range_: Range) -> int:
    """The bits that hold it, with one for the sign only if it may be negative."""
    low, high = range_
    if low >= 0:
        return max(high.bit_length(), 1)
    return max((~low).bit_length(), max(high, 0).bit_length()) + 1


def _corners(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    found = [function(a, b) for a in left for b in right]
    return min(found), max(found)


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _compared(name: str, a: Range, b: Range) -> Range:
    if name in ("eq", "ne"):
        is_apart, is_same = a[1] < b[0] or b[1] < a[0], a[0] == a[1] == b[0] == b[1]
        low, high = int(is_same), int(not is_apart)
        return (low, high) if name == "eq" else (1 - high, 1 - low)
    return _corners(lambda x, y: int(_ORDERS[name[1:]](x, y)), a, b)


def _bitwise(name: str, a: Range, b: Range) -> Range:
    if a[0] == a[1] and b[0] == b[1]:
        return _corners(_BITWISE[name], a, b)
    natural = [high for low, high in (a, b) if low >= 0]
    if name == "andi" and natural:
        return 0, min(natural)
    if name == "xori" and b == (-1, -1):
        return ~a[1], ~a[0]
    top = 1 << (width(hull(a, b)) - (len(natural) < 2))
    return (0 if len(natural) == 2 else -top), top - 1


def _divided(name: str, a: Range, b: Range) -> Range:
    largest = max(map(abs, a))
    if name.startswith("div"):
        return (-largest, largest) if b[0] <= 0 <= b[1] else _corners(_truncated, a, b)
    if a[0] == a[1] and b[0] == b[1] != 0:
        return _corners(lambda x, y: x - _truncated(x, y) * y, a, b)
    most = max(min(largest, max(map(abs, b)) - 1), 0)
    return -most * (a[0] < 0), most * (a[1] > 0)


def exact_range(name: str, operands: Sequence[Value]) -> Range | None:
    """Of an operation's result before it wraps. None for one that is not on integers."""
    first, last = operands[0], operands[-1]
    is_unsigned = name.endswith("ui") or name in ("ult", "ule", "ugt", "uge")
    a, b = (unsigned(x) if is_unsigned else x.range for x in (first, last))
    bits = first.scalar.bits
    if name in COMPARISONS:
        return _compared(name, a, b)
    match name:
        case "addi" | "subi" | "muli":
            return _corners(getattr(operator, name[:-1]), a, b)
        case "minsi" | "minui" | "maxsi" | "maxui":
            return _corners(min if name.startswith("min") else max, a, b)
        case "andi" | "ori" | "xori":
            return _bitwise(name, a, b)
        case "divsi" | "divui" | "remsi" | "remui":
            return _divided(name, a, b)
        case "shli" | "shrsi" | "shrui":
            amounts = b if holds((0, bits - 1), b) else (0, bits - 1)
            return _corners(operator.lshift if name == "shli" else operator.rshift, a, amounts)
        case "extsi" | "extui" | "trunci":
            return a
        case "ctlz" | "ctpop":
            return 0, bits
        case "select":
            return hull(operands[1].range, b)
    return None


def wrapped_range(exact: Range, scalar: ScalarType) -> Range:
    low, high = map(scalar.wrapped, exact)
    return (low, high) if high - low == exact[1] - exact[0] else scalar.range


def carried_range(loop: Statement, carry: Carry) -> Range:
    """Of a loop's variable, from what is known of the values that it takes."""
    plain = hull(carry.initial.range, carry.following.range)
    if carry.variable.scalar.is_float or not isinstance(loop, For):
        return plain
    if (total := _Growth(loop).over(loop, carry)) is None:
        return plain
    summed = _corners(operator.add, carry.initial.range, total)
    if not holds(carry.variable.scalar.range, summed):
        return plain
    return max(plain[0], summed[0]), min(plain[1], summed[1])


class _Growth:
    """Finds how much a loop can add to a variable that it only adds to."""

    def __init__(self, loop: Statement) -> None:
        self._loops: dict[Value, tuple[For, Carry]] = {}
        self._choices: dict[Value, Sequence[Value]] = {}
        self._known: dict[tuple[Value, Value], Range | None] = {}
        for inner in walk(x for block in loop.blocks() for x in block):
            if isinstance(inner, For):
                self._loops |= {carry.variable: (inner, carry) for carry in inner.carries}
            elif isinstance(inner, If):
                self._choices |= inner.results

    def over(self, loop: For, carry: Carry, depth: int = 0) -> Range | None:
        step = self._difference(carry.following, carry.variable, depth)
        trips = loop.trips or max(loop.stop.range[1] - loop.start.range[0], 0)
        return step and _corners(operator.mul, step, (0, trips))

    def _difference(self, value: Value, origin: Value, depth: int) -> Range | None:
        if value is origin:
            return 0, 0
        if (value, origin) not in self._known:
            is_near = depth < _DEEPEST_SUM
            self._known[value, origin] = self._find(value, origin, depth + 1) if is_near else None
        return self._known[value, origin]

    def _find(self, value: Value, origin: Value, depth: int) -> Range | None:
        name, operands = (value.maker.name, value.maker.operands) if value.maker else ("", ())
        if choices := operands[1:] if name == "select" else self._choices.get(value):
            first, second = (self._difference(x, origin, depth) for x in choices)
            return hull(first, second) if first and second else None
        if value in self._loops:
            loop, carry = self._loops[value]
            start = self._difference(carry.initial, origin, depth)
            total = start and self.over(loop, carry, depth)
            return _corners(operator.add, start, total) if start and total else None
        for left, right in {"addi": (operands, operands[::-1]), "subi": (operands,)}.get(name, ()):
            if found := self._difference(left, origin, depth):
                return _corners(getattr(operator, name[:-1]), found, right.range)
        return None
