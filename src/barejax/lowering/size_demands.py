"""Collects what a program needs of its sizes, so that none of its index arithmetic wraps.

Sizes are computed in the machine's word, and later passes reorder and merge that arithmetic
freely. That is sound as long as each size, and the number of elements of each array, fits. What
the bounds of the symbols do not prove is checked at run time, where the last of its symbols gets
its value: that is ahead of any place to which a pass can move the work.
"""

import collections
import functools
import math
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from barejax.core.capacity import Capacity
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import Dim, Dimension
from barejax.core.limits import LONGEST_NARROW_AXIS
from barejax.emit.ranges import LARGEST, Ranged
from barejax.lowering.symbols import Place, Symbols

# What a number is for: to size arrays and loops, or to be an integer in the user's program.
Use = Literal["size", "value"]


@dataclass(frozen=True)
class Demand:
    """The program must stop if `number` is wrong, as it is where its magnitude exceeds `limit`."""

    use: Use
    number: Ranged
    limit: int
    location: Location | None


@dataclass
class _Ledger:
    """What is settled at one place."""

    seen: set[Hashable] = field(default_factory=set)
    # For a product of symbolic sizes: its bound, and the demand that this rests on, if any.
    bounds: dict[Hashable, tuple[int, Demand | None]] = field(default_factory=dict)


def _key(use: Use, factors: Sequence[Dim]) -> Hashable:
    return use, frozenset(collections.Counter(factors).items())


def _split(shape: Sequence[Dim]) -> tuple[int, list[Dim]]:
    """The product of the static sizes, and the symbolic ones."""
    symbolic: list[Dim] = [dim for dim in shape if isinstance(dim, Dimension)]
    return math.prod(int(n) for n in shape if not isinstance(n, Dimension)), symbolic


class SizeDemands:
    """The run-time checks that a function's sizes need, by the place where each belongs."""

    def __init__(self, symbols: Symbols, capacity: Capacity) -> None:
        self._symbols, self._capacity = symbols, capacity
        self._ledgers: dict[Place, _Ledger] = collections.defaultdict(_Ledger)

    def by_place(self) -> dict[Place, list[Demand]]:
        return {
            place: [demand for _, demand in ledger.bounds.values() if demand]
            for place, ledger in self._ledgers.items()
        }

    def of_argument(self, shape: Sequence[Dim], place: Place) -> None:
        """The caller has checked its axes and its bytes, which bounds its elements."""
        self._check_static(shape)
        static, symbolic = _split(shape)
        if static and symbolic:
            bound = self._capacity.most_bytes // static
            self._ledgers[place].bounds[_key("size", symbolic)] = bound, None

    def of_array(self, shape: Sequence[Dim], location: Location | None) -> None:
        self._check_static(shape)
        static, symbolic = _split(shape)
        if not symbolic or not all(map(self._symbols.is_bound, symbolic)):
            return
        for dim in symbolic:
            self.of_size(dim, location)
        if static:
            self._require("size", symbolic, static, self._capacity.most_elements, location)

    def of_size(self, dim: Dim, location: Location | None) -> None:
        if isinstance(dim, Dimension):
            self._require("size", [dim], 1, self._capacity.most_elements, location)
        elif abs(dim) > self._capacity.largest_index:
            raise self._refusal(f"the size {dim}")

    def of_value(self, dim: Dim, largest: int, location: Location | None) -> None:
        """`dim` becomes an integer of a type that holds no more than `largest`."""
        if isinstance(dim, Dimension):
            self._require("value", [dim], 1, min(largest, LARGEST), location)

    def _check_static(self, shape: Sequence[Dim]) -> None:
        count = math.prod(n for n in shape if isinstance(n, int) and n)
        if count > self._capacity.most_elements:
            raise self._refusal(f"an array of shape {tuple(shape)}")

    def _refusal(self, what: str) -> CompileError:
        capacity = self._capacity
        return CompileError(
            f"{what} is too large for a {capacity.bits}-bit machine, where an array has at most "
            f"{capacity.most_elements:,} elements",
            remedy="Work on a part at a time, in a loop"
            + (", or choose a 64-bit target." if capacity.bits == 32 else "."),
        )

    def _require(
        self, use: Use, factors: list[Dim], static: int, limit: int, location: Location | None
    ) -> None:
        symbols, key, bound = self._symbols, _key(use, factors), limit // static
        outer = symbols.place_of(factors)
        inner = max(outer, symbols.branch or outer)
        if (key, bound) in self._ledgers[inner].seen:
            return
        self._ledgers[inner].seen.add((key, bound))
        operands = LARGEST if use == "value" else self._capacity.largest_index

        def product(longest: int = LARGEST) -> Ranged:
            numbers = (symbols.ranged(dim, operands, longest) for dim in factors)
            return (functools.reduce(operator.mul, numbers) * static).within(limit)

        number = product()
        if not number.doubts or self._bound(outer, key) <= bound:
            return
        # A branch that is not taken must not fail, but a check in it would slow a loop of
        # scalars. So one that only fails for a symbol beyond 32 bits goes outside.
        place = inner if product(LONGEST_NARROW_AXIS).doubts else outer
        if self._bound(place, key) > bound:
            self._ledgers[place].bounds[key] = bound, Demand(use, number, limit, location)

    def _bound(self, place: Place, key: Hashable) -> float:
        return self._ledgers[place].bounds.get(key, (math.inf, None))[0]
