"""Proves that a polynomial in sizes and loop counters is not negative, or says when it is not.

The method is Fourier-Motzkin elimination, innermost variable first, with a limit on its steps.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from barejax.core.limits import LONGEST_AXIS
from barejax.mlir import ir
from barejax.pipeline.ir.integers import integer_bits
from barejax.pipeline.kernel.expression import Dimension, External, Index, Node
from barejax.pipeline.kernel.shapes import homes

# In each of its clauses, some polynomial is at least zero. None stands for "never".
Condition: TypeAlias = tuple[tuple[Index, ...], ...]
ALWAYS: Condition = ()

_MOST_STEPS = 40
_MOST_CLAUSES = 8  # Of a choice between two conditions, which multiplies theirs.


def all_of(conditions: Iterable[Condition | None]) -> Condition | None:
    clauses: dict[tuple[Index, ...], None] = {}
    for condition in conditions:
        if condition is None:
            return None
        clauses.update(dict.fromkeys(condition))
    return tuple(clauses)


def any_of(conditions: Iterable[Condition | None]) -> Condition | None:
    """It may leave some out, and so hold less often than it could."""
    found = None
    for condition in conditions:
        if condition == ALWAYS:
            return ALWAYS
        if found is None or condition is None:
            found = found or condition
        elif len(found) * len(condition) <= _MOST_CLAUSES:
            pairs = itertools.product(found, condition)
            found = all_of((tuple(dict.fromkeys(a + b)),) for a, b in pairs)
    return found


@dataclass(frozen=True, eq=False)
class Fact:
    """`index >= 0` where a branch or a loop's test leads, provided that `claims` are true."""

    index: Index
    claims: tuple["Claim", ...] = ()


@dataclass(frozen=True, eq=False)
class Claim:
    """That `index >= 0` at a place where `facts` hold."""

    index: Index
    facts: tuple[Fact, ...] = ()


class Ends(NamedTuple):
    """The least and the greatest value of an induction variable."""

    low: Index
    high: Index


class Extreme(NamedTuple):
    """A minimum, or else a maximum, of two polynomials."""

    is_minimum: bool
    sides: tuple[Index, Index]


@functools.cache
def _whole_span(bits: int) -> tuple[int, int]:
    return (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) if bits else (0, 1)


class Ranges:
    """What is known of the variables of polynomials. A truth value counts as 0 or 1."""

    def __init__(self) -> None:
        self.counters: dict[Node, Ends] = {}
        self.extremes: dict[Node, Extreme] = {}
        self.spans: dict[Node, tuple[int, int]] = {}
        self._depths: dict[Node, int] = {}

    def span(self, atom: Node, longest: int = LONGEST_AXIS) -> tuple[float, float]:
        if isinstance(atom, External):
            return self.spans.get(atom) or _whole_span(integer_bits(atom.value))
        return (0, longest) if isinstance(atom, Dimension) else _whole_span(64)

    def least(self, index: Index, longest: int = LONGEST_AXIS) -> float:
        """A lower bound. Each counter goes to the worse of its ends, the innermost first."""
        while counters := [atom for atom in index.operands if atom in self.counters]:
            counter = max(counters, key=self._rank)
            slope, ends = index.slope(counter).constant, self.counters[counter]
            if slope is None:
                return -float("inf")
            index = index + ((ends.low if slope > 0 else ends.high) - counter) * slope
        return least_within(index, lambda atom: self.span(atom, longest))

    def holds(self, index: Index, facts: Sequence[Fact] = ()) -> bool:
        """Whether `index >= 0` for sure."""
        return self.condition(Claim(index, tuple(facts)), lambda _: False) is not None

    def condition(self, claim: Claim, is_known: Callable[[Node], bool]) -> Condition | None:
        """A test of known variables alone that, where it passes, makes `claim` true."""
        return _Proof(self, is_known).of(claim.index, claim.facts)

    def innermost(self, atoms: Iterable[Node]) -> Node:
        """The bounds of a variable name only those that come before it in this order."""
        return max(atoms, key=self._rank)

    def _rank(self, atom: Node) -> tuple[int, int]:
        if atom not in self._depths:
            self._depths[atom] = max(map(_depth, homes([atom])), default=0)
        return self._depths[atom], atom.serial


def _depth(block: ir.Block) -> int:
    depth = 0
    while (owner := block.owner.operation).name != "func.func":
        block, depth = owner.block, depth + 1
    return depth


def least_within(index: Index, span: Callable[[Node], tuple[float, float]]) -> float:
    """A lower bound, by interval arithmetic."""
    least: float = 0
    for monomial, factor in index.terms.items():
        low: float = factor
        high: float = factor
        for atom in monomial:
            corners = [a * b for a in (low, high) for b in span(atom)]
            low, high = min(corners), max(corners)
        least += low
    return least


class _Proof:
    def __init__(self, ranges: Ranges, is_known: Callable[[Node], bool]) -> None:
        self._ranges, self._is_known, self._steps = ranges, is_known, 0

    def of(self, index: Index, facts: tuple[Fact, ...]) -> Condition | None:
        ranges = self._ranges
        if least_within(index, ranges.span) >= 0:
            return ALWAYS
        self._steps += 1
        if index.constant is not None or self._steps > _MOST_STEPS:
            return None
        if unknown := [atom for atom in index.operands if not self._is_known(atom)]:
            return any_of(self._without(ranges.innermost(unknown), index, facts))
        if ranges.holds(index):
            return ALWAYS
        return None if ranges.holds(index * -1 - 1) else ((index,),)

    def _without(
        self, atom: Node, index: Index, facts: tuple[Fact, ...]
    ) -> Iterator[Condition | None]:
        """The ways to prove `index >= 0` from the bounds of `atom`."""
        ranges, slope = self._ranges, index.slope(atom)
        if atom in slope.operands:
            return

        def at(value: Index) -> Condition | None:
            return self.of(index + (value - atom) * slope, facts)

        ends, extreme, step = ranges.counters.get(atom), ranges.extremes.get(atom), slope.constant
        if ends:
            yield all_of(map(at, ends)) if step is None else at(ends.low if step > 0 else ends.high)
        elif extreme:
            is_bound = step is not None and (step < 0) == extreme.is_minimum
            yield (any_of if is_bound else all_of)(map(at, extreme.sides))
        if step is None:
            return
        for fact in facts:
            own = fact.index.slope(atom).constant
            if not own or own * step < 0 or step % own:
                continue
            if ranges.innermost(fact.index.operands) is atom:
                rest = self.of(index - fact.index * (step // own), facts)
                provisos = (ranges.condition(claim, self._is_known) for claim in fact.claims)
                yield all_of(itertools.chain([rest], provisos))
        if not ends and not extreme and len(index.operands) > 1:
            yield at(Index.of(int(ranges.span(atom)[step < 0])))
