"""Array sizes as polynomials in the symbols that the user wrote."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# A symbol, or "floordiv", "mod", "max" or "min" with its two operands.
Factor = str | tuple[str, "Formula", "Formula"]
Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """A size that the exported code, its header and its loader can each compute."""

    terms: tuple[tuple[Term, int], ...]

    @staticmethod
    def of(value: "Formula | Factor | int") -> "Formula":
        if isinstance(value, Formula):
            return value
        return _collected([((), value) if isinstance(value, int) else ((value,), 1)])

    def __add__(self, other: "Formula | int") -> "Formula":
        return _collected([*self.terms, *Formula.of(other).terms])

    def __mul__(self, other: "Formula | int") -> "Formula":
        right = Formula.of(other).terms
        return _collected([(x + y, a * b) for x, a in self.terms for y, b in right])

    __radd__ = __add__
    __rmul__ = __mul__

    def evaluate(self, symbol: Callable[[str], Any], apply: Callable[[str, Any, Any], Any]) -> Any:
        """`apply` takes an operation's name, "add" and "mul" too, and values or integers."""

        def value(factor: Factor) -> Any:
            if isinstance(factor, str):
                return symbol(factor)
            name, left, right = factor
            return apply(name, left.evaluate(symbol, apply), right.evaluate(symbol, apply))

        total = None
        for term, coefficient in self.terms:
            first, *others = [coefficient] * (coefficient != 1 or not term) + [*map(value, term)]
            for other in others:
                first = apply("mul", first, other)
            total = first if total is None else apply("add", total, first)
        return 0 if total is None else total

    def text(self, symbol: Callable[[str], str] = str) -> str:
        """An expression in C, JavaScript or Python, given the four named functions."""

        def apply(name: str, left: Any, right: Any) -> str:
            if name == "add":
                return f"{left} + {right}".replace("+ -1*", "- ").replace("+ -", "- ")
            return f"{left}*{right}" if name == "mul" else f"{name}({left}, {right})"

        return str(self.evaluate(symbol, apply))

    __str__ = text

    def symbols(self) -> set[str]:
        found: set[str] = set()
        self.evaluate(found.add, lambda *_: 0)
        return found

    def split(self, name: str) -> "tuple[int, Formula] | None":
        """`(a, rest)` where this is `a * name + rest`, and `rest` does not depend on `name`."""
        slope = dict(self.terms).get((name,), 0)
        rest = self + Formula.of(name) * -slope
        return (slope, rest) if slope and name not in rest.symbols() else None


def _collected(terms: list[tuple[Term, int]]) -> Formula:
    sums: dict[Term, int] = {}
    for term, coefficient in terms:
        ordered = tuple(sorted(term, key=repr))
        sums[ordered] = sums.get(ordered, 0) + coefficient
    order = sorted(sums, key=lambda term: (-len(term), sums[term] < 0, repr(term)))
    return Formula(tuple((term, sums[term]) for term in order if sums[term]))
