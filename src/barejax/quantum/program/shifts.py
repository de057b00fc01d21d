"""Parameter shifts and finite differences: derivatives from runs with one angle moved at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum.program import adjoint
from barejax.quantum.program.circuit import Circuit
from barejax.quantum.program.opaque import Arrays, Automatic
from barejax.quantum.program.tape import ALL_PARAMETERS, ANGLES, MATRICES, Tape, item, with_item
from barejax.quantum.steps import ANGLE, CONTROLS, REALS, Kind

_Carry = TypeVar("_Carry")

Rule = Sequence[tuple[float, float]]  # The weights of the values at some shifts of an angle.

# Exact where the values have the frequency 2 in the turn, and with controls also the frequency 1.
_TWO_TERMS = ((1.0, math.pi / 4), (-1.0, -math.pi / 4))
_FOUR_TERMS = tuple(
    (sign * weight, sign * shift)
    for weight, shift in (((0.5**0.5 + 1) / 2, math.pi / 4), ((0.5**0.5 - 1) / 2, 3 * math.pi / 4))
    for sign in (1, -1)
)


@dataclass(frozen=True)
class Shifts:
    """Differentiates statistics by angles. By all else, which has no such rule, it is exact.

    The arguments are the `starts` parts of the state to start from, those of the circuit, and
    others. `read(amplitudes, others, number)` gives the statistics of the run that has this number,
    or without one their exact values.
    """

    circuit: Circuit
    starts: int
    read: Callable[[Arrays, Arrays, Array | None], Arrays]
    differences: Rule | None  # None for the exact rules.

    @property
    def _own(self) -> slice:
        return slice(self.starts, self.starts + len(self.circuit.jaxpr.in_avals))

    @property
    def plain(self) -> Automatic:
        return self._exactly(ALL_PARAMETERS)

    def _exactly(self, ranks: Sequence[int]) -> Automatic:
        def read(*arguments: Array) -> Arrays:
            start, own = arguments[: self.starts], arguments[self._own]
            amplitudes = adjoint.amplitudes(self.circuit.quiet, start, own, ranks)
            return self.read(amplitudes, arguments[self._own.stop :], None)

        return Automatic(read)

    def _has_more_than_angles(self, active: Sequence[bool]) -> bool:
        return sum(active) > sum(active[self._own]) or any(x.is_dense for x in self.circuit.gates)

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        tape = Tape(self.circuit, arguments[self._own])

        def add(slopes: Array, place: Array, terms: Arrays) -> Array:
            total = sum(jnp.sum(x * y) for x, y in zip(terms, cotangents))
            return with_item(slopes, place, item(slopes, place) + total)

        slopes = self._over_runs(tape, arguments, add, tape.no_slopes())
        found = iter(tape.pull_back(active[self._own], slopes, ANGLES))
        own = range(len(arguments))[self._own]
        places = compress(range(len(arguments)), active)
        pulled = [next(found) if k in own else jnp.zeros_like(arguments[k]) for k in places]
        if not self._has_more_than_angles(active):
            return pulled
        rest = self._exactly(MATRICES).pull(arguments, results, active, cotangents)
        return list(map(jnp.add, pulled, rest))

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        tape = Tape(self.circuit, arguments[self._own])
        first, own = sum(active[: self.starts]), active[self._own]
        angles = Automatic(lambda *given: [tape.parameters(given, ANGLES)])
        (speeds,) = angles.push(arguments[self._own], (), own, tangents[first : first + sum(own)])

        def add(totals: Arrays, place: Array, terms: Arrays) -> Arrays:
            return [total + item(speeds, place) * term for total, term in zip(totals, terms)]

        rest: Arrays = list(map(jnp.zeros_like, results))
        if self._has_more_than_angles(active):
            rest = self._exactly(MATRICES).push(arguments, results, active, tangents)
        return self._over_runs(tape, arguments, add, rest)

    def _over_runs(
        self,
        tape: Tape,
        arguments: Arrays,
        add: Callable[[_Carry, Array, Arrays], _Carry],
        carry: _Carry,
    ) -> _Carry:
        """`add` is given the place of an angle, and a term of the derivatives by it."""
        rules = [self.differences] * 2 if self.differences else [_TWO_TERMS, _FOUR_TERMS]
        longest = len(rules[1])
        table = jnp.array([[*rule, *[(0, 0)] * (longest - len(rule))] for rule in rules])

        def over_rule(row: Array, carry: _Carry) -> _Carry:
            rate, is_controlled = tape.rate(row), (tape.word(row, CONTROLS) != 0).astype(np.int32)
            place = row * REALS + ANGLE

            def run(j: Array, carry: _Carry) -> _Carry:
                weight, shift = table[is_controlled, j]
                weight, shift = (
                    (weight, shift) if self.differences else (weight * rate, shift / rate)
                )
                reals, angle = tape.reals, item(tape.reals, place) + shift
                for twin in range(1 + self.circuit.is_mixed):
                    reals = with_item(reals, place + twin * REALS, angle)
                state = tape.replayed(arguments[: self.starts], 0, tape.count, reals)
                values = self.read(state, arguments[self._own.stop :], row * longest + j)
                return add(carry, place, [weight * value for value in values])

            moves = (
                tape.is_kind(row, Kind.VARIES) & ~tape.is_kind(row, Kind.CONJUGATED) & (rate != 0)
            )
            runs = jnp.where(moves, jnp.where(is_controlled, longest, len(rules[0])), 0)
            return lax.fori_loop(np.int32(0), runs.astype(np.int32), run, carry)

        return lax.fori_loop(np.int32(0), tape.count, over_rule, carry)
