"""Derivatives of circuits that have no measurements left to chance.

The methods here find derivatives by the angle of each step of the circuit's tape. JAX takes them on
through the classical code that computed those angles.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.core import jax_internals
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import ClosedJaxpr, Equation, core
from barejax.quantum import gates
from barejax.quantum.program import walking
from barejax.quantum.program.circuit import Circuit
from barejax.quantum.program.opaque import Arrays, NoDerivative
from barejax.quantum.program.tape import State, Tape, of_some, row, with_row

_Carry = TypeVar("_Carry")

Rule = Sequence[tuple[float, float]]  # The weights of the values at some shifts of an angle.

# Exact where the values have the frequency 2 in the turn, and with controls also the frequency 1.
_TWO_TERMS = ((1.0, math.pi / 4), (-1.0, -math.pi / 4))
_FOUR_TERMS = tuple(
    (sign * weight, sign * shift)
    for weight, shift in (((0.5**0.5 + 1) / 2, math.pi / 4), ((0.5**0.5 - 1) / 2, 3 * math.pi / 4))
    for sign in (1, -1)
)


def _inverse(masks: Array, coefficients: Array) -> Array:
    crosses = lax.population_count(masks[0] & masks[1]) & 1 == 1
    a, ai, b, bi, c, ci, d, di = coefficients
    b, bi, d, di = (jnp.where(crosses, x, y) for x, y in ((d, b), (di, bi), (b, d), (bi, di)))
    return jnp.stack([a, -ai, b, -bi, c, -ci, d, -di])


def _require_fixed_matrices(jaxpr: ClosedJaxpr, active: Sequence[bool]) -> None:
    """Only angles have derivatives, so no active argument may reach the entries of a matrix."""

    def add(equation: Equation, operands: list[Array], total: Array) -> walking.Visited[Array]:
        gate = walking.gate_of(equation, operands)
        if gate is not None and gate.name == gates.MATRIX:
            traced = [x for x in gate.parameters if isinstance(x, core.Tracer)]
            if traced:
                places.append(jax_internals.equation_location(equation))
                return [], total + guard(sum(traced))
        return walking.without_gates(equation, operands, total)

    @jax.custom_jvp
    def guard(entries: Array) -> Array:
        return entries

    @guard.defjvp
    def refuse(*_: object) -> NoReturn:
        raise CompileError(
            "the matrix of this operator depends on what the circuit is differentiated by",
            places[-1],
            "Write it with rotation gates, or give the operator a decomposition into them.",
        )

    def entries(arguments: Arrays) -> Array:
        return walking.fold(jaxpr, arguments, add, jnp.zeros(()))[1]

    def probe(*arguments: Array) -> object:
        function, varying = of_some(entries, arguments, active)
        return jax.jvp(function, varying, varying)

    places: list[Location | None] = []
    if walking.most(jaxpr, _has_run_time_matrix) != 0:
        jax_internals.trace_flat(probe, jaxpr.in_avals)


def _has_run_time_matrix(equation: Equation) -> bool:
    gate = walking.gate_of(equation, equation.invars)
    entries = gate.parameters if gate is not None and gate.name == gates.MATRIX else ()
    return not all(isinstance(entry, core.Literal) for entry in entries)


@dataclass(frozen=True)
class Adjoint:
    """The adjoint method: the derivative of the amplitudes by the arguments and starting state."""

    circuit: Circuit
    starts: int
    projects: bool  # Some steps may have no inverse.

    def check(self, active: Sequence[bool]) -> None:
        _require_fixed_matrices(self.circuit.jaxpr, active[self.starts :])

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        """Goes back through the tape once, undoing each step on the state and on its cotangent."""
        start, tape = arguments[: self.starts], Tape(self.circuit, arguments[self.starts :])

        def undo(done: Array, carry: tuple[State, State, Array]) -> tuple[State, State, Array]:
            (after, cotangent, slopes), k = carry, tape.count - 1 - done
            coefficients, derivatives = tape.coefficients(k)
            inverse = _inverse(tape.masks(k), coefficients)
            undone = functools.partial(tape.stepped, after, k, inverse)
            if self.projects:
                is_projector = jnp.sum(coefficients**2) < 1.5
                before = lax.cond(is_projector, lambda: tape.replayed(start, k), undone)
            else:
                before = undone()
            slope = lax.cond(
                tape.rate(k) != 0,
                lambda: tape.overlap(cotangent, before, k, derivatives),
                lambda: jnp.zeros((), slopes.dtype),
            )
            return before, tape.stepped(cotangent, k, inverse), with_row(slopes, k, slope)

        final = tape.laid_out(results), tape.laid_out(cotangents), tape.zeros()
        _, cotangent, slopes = lax.fori_loop(np.int32(0), tape.count, undo, final)
        of_start = compress(tape.amplitudes(cotangent), active[: self.starts])
        return [*of_start, *tape.pull_from_angles(active[self.starts :], slopes)]

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        start, tape = arguments[: self.starts], Tape(self.circuit, arguments[self.starts :])
        rest = iter(tangents)
        flags = active[: self.starts] or (False, False)
        of_start = [next(rest) if flag else jnp.zeros_like(results[0]) for flag in flags]
        speeds = tape.push_to_angles(active[self.starts :], list(rest))

        def advance(k: Array, carry: tuple[State, State]) -> tuple[State, State]:
            state, tangent = carry
            coefficients, derivatives = tape.coefficients(k)
            after = tape.stepped(state, k, coefficients)
            # Their difference is the derivative where the step acts, and zero elsewhere.
            moved = tape.stepped(state, k, coefficients + derivatives)
            parts = zip(tape.stepped(tangent, k, coefficients), moved, after)
            return after, [part + row(speeds, k) * (x - y) for part, x, y in parts]

        initial = tape.laid_out(start), tape.laid_out(of_start)
        return tape.amplitudes(lax.fori_loop(np.int32(0), tape.count, advance, initial)[1])


@dataclass(frozen=True)
class Shifts:
    """Parameter shifts: differentiates readings by running with one angle shifted at a time.

    The arguments are the `starts` parts of the state to start from, those of the circuit, and what
    else `read(amplitudes, others, number)` takes. `number` tells the runs apart.
    """

    circuit: Circuit
    starts: int
    read: Callable[[Arrays, Arrays, Array], Arrays]
    differences: Rule | None  # None for the exact rules.
    of_start: NoDerivative | None

    @property
    def _own(self) -> slice:
        return slice(self.starts, self.starts + len(self.circuit.jaxpr.in_avals))

    def check(self, active: Sequence[bool]) -> None:
        if self.of_start and any(active[: self.starts]):
            self.of_start.check()
        _require_fixed_matrices(self.circuit.jaxpr, active[self._own])

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        tape = Tape(self.circuit, arguments[self._own])

        def add(slopes: Array, k: Array, terms: Arrays) -> Array:
            total = sum(jnp.sum(x * y) for x, y in zip(terms, cotangents))
            return with_row(slopes, k, row(slopes, k) + total)

        slopes = self._over_runs(tape, arguments, add, tape.zeros())
        found = iter(tape.pull_from_angles(active[self._own], slopes))
        own = range(len(arguments))[self._own]
        places = compress(range(len(arguments)), active)
        return [next(found) if k in own else jnp.zeros_like(arguments[k]) for k in places]

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        tape = Tape(self.circuit, arguments[self._own])
        first, own = sum(active[: self.starts]), active[self._own]
        speeds = tape.push_to_angles(own, tangents[first : first + sum(own)])

        def add(totals: Arrays, k: Array, terms: Arrays) -> Arrays:
            return [total + row(speeds, k) * term for total, term in zip(totals, terms)]

        return self._over_runs(tape, arguments, add, list(map(jnp.zeros_like, results)))

    def _over_runs(
        self,
        tape: Tape,
        arguments: Arrays,
        add: Callable[[_Carry, Array, Arrays], _Carry],
        carry: _Carry,
    ) -> _Carry:
        rules = [self.differences] * 2 if self.differences else [_TWO_TERMS, _FOUR_TERMS]
        longest = len(rules[1])
        table = jnp.array([[*rule, *[(0, 0)] * (longest - len(rule))] for rule in rules])

        def over_rule(k: Array, carry: _Carry) -> _Carry:
            rate, is_controlled = tape.rate(k), (tape.masks(k)[2] != 0).astype(np.int32)

            def run(j: Array, carry: _Carry) -> _Carry:
                weight, shift = table[is_controlled, j]
                weight, shift = (
                    (weight, shift * rate) if self.differences else (weight * rate, shift)
                )
                state = tape.replayed(arguments[: self.starts], tape.count, k, shift)
                others = arguments[self._own.stop :]
                values = self.read(tape.amplitudes(state), others, k * longest + j)
                return add(carry, k, [weight * value for value in values])

            runs = jnp.where(rate == 0, 0, jnp.where(is_controlled, longest, len(rules[0])))
            return lax.fori_loop(np.int32(0), runs.astype(np.int32), run, carry)

        return lax.fori_loop(np.int32(0), tape.count, over_rule, carry)
