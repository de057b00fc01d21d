"""One run of a circuit as a list of steps, whatever its loops and branches.

The circuit may leave no measurement to chance.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.autodiff import differentiable
from barejax.autodiff.varying_sizes import new_symbol
from barejax.core import sizes
from barejax.core.jax_internals import Equation, core
from barejax.quantum import gates, primitives
from barejax.quantum.compiler import dialect, queue
from barejax.quantum.gates import COEFFICIENTS, MASKS, Gate
from barejax.quantum.program import walking
from barejax.quantum.program.circuit import NO_SEED, Circuit
from barejax.quantum.program.sealed import Arrays

State = list[Any]  # Its real and imaginary parts, as the kernels lay them out.


def _is_step(equation: Equation) -> bool:
    return equation.primitive is primitives.gate_p and equation.params["gate"] != gates.CHECK


def _over_steps(
    circuit: Circuit, arguments: Arrays, visit_gate: Callable[[Gate, Any, Any], Any], carry: Any
) -> tuple[Any, Any]:
    """The number of steps, and `carry` after `visit_gate(gate, number, carry)` for each."""

    def visit(equation: Equation, operands: list[Any], state: Any) -> Any:
        if not _is_step(equation):
            return walking.without_gates(equation, operands, state)
        gate = primitives.read_gate(operands, equation.params)
        return [], (state[0] + 1, visit_gate(gate, *state))

    return walking.fold(circuit.jaxpr, arguments, visit, (np.int32(0), carry))[1]


def _has_angle(gate: Gate) -> bool:
    return gates.is_rotation(gate.name) and isinstance(gate.parameters[0], core.Tracer)


def row(table: Any, k: Any) -> Any:
    return lax.dynamic_index_in_dim(table, k, keepdims=False, allow_negative_indices=False)


def with_row(table: Any, k: Any, new: Any) -> Any:
    return lax.dynamic_update_index_in_dim(table, new, k, 0, allow_negative_indices=False)


def of_some(function: Callable[[Arrays], Any], arguments: Arrays, varies: Sequence[bool]) -> Any:
    """`function` of only the arguments that vary, and those arguments."""

    def of_varying(*varying: Any) -> Any:
        rest = iter(varying)
        return function([next(rest) if flag else x for x, flag in zip(arguments, varies)])

    return of_varying, list(compress(arguments, varies))


class Tape:
    def __init__(self, circuit: Circuit, arguments: Arrays) -> None:
        self._circuit, self._arguments, self._layout = circuit, arguments, circuit.layout
        self._capacity = self._find_capacity()

        def steps_only(equation: Equation, operands: list[Any], carry: Any) -> Any:
            return None if _is_step(equation) else walking.without_gates(equation, operands, carry)

        jaxpr = walking.rewritten(circuit.jaxpr, steps_only)
        listed = circuit.bind(jaxpr, dialect.TAPE, NO_SEED, *arguments, capacity=self._capacity)
        self._integers = listed[0].reshape(self._capacity, queue.INTEGERS)
        self._reals, self.count = listed[1].reshape(self._capacity, queue.REALS), listed[2]

    def _find_capacity(self) -> Any:
        known = walking.most(self._circuit.jaxpr, _is_step)
        if known is not None:
            return max(known, 1)
        count = _over_steps(self._circuit, self._arguments, lambda *_: (), ())[0]
        dims = (dim for argument in self._arguments for dim in jnp.shape(argument))
        symbolic = next(filter(jax.export.is_symbolic_dim, dims), None)
        capacity = new_symbol(jax.export.SymbolicScope() if symbolic is None else symbolic.scope)
        sizes.bind_size(count + 1, capacity)
        return capacity

    def masks(self, k: Any) -> Any:
        return row(self._integers, k)[:MASKS]

    def rate(self, k: Any) -> Any:
        """The turn of a step for each unit of its angle. It is 0 for one that has no angle."""
        return row(self._integers, k)[MASKS].astype(self._layout.dtype) / 2

    def coefficients(self, k: Any, shift: Any = 0.0) -> tuple[Any, Any]:
        """Those of a step with `shift` added to its turn, and their derivatives by its angle."""
        rate, reals = self.rate(k), row(self._reals, k)
        given, one = reals[:COEFFICIENTS], np.array(gates.IDENTITY, reals.dtype)
        turn = rate * reals[COEFFICIENTS] + shift
        cosine, sine = jnp.cos(turn), jnp.sin(turn)
        turned = jnp.where(rate != 0, cosine * one + sine * given, given)
        return turned, rate * (cosine * given - sine * one)

    def stepped(self, state: State, k: Any, coefficients: Any) -> State:
        return primitives.step_p.bind(self.masks(k), coefficients, *state, layout=self._layout)

    def overlap(self, left: State, right: State, k: Any, coefficients: Any) -> Any:
        operands = self.masks(k), coefficients, *left, *right
        return primitives.overlap_p.bind(*operands, layout=self._layout)

    def replayed(self, start: Arrays, stop: Any, shifted: Any = -1, shift: Any = 0.0) -> State:
        def step(k: Any, state: State) -> State:
            return self.stepped(state, k, self.coefficients(k, (k == shifted) * shift)[0])

        return lax.fori_loop(np.int32(0), stop, step, self.laid_out(start))

    def laid_out(self, amplitudes: Arrays) -> State:
        layout = self._layout
        if not amplitudes:
            real = (jnp.arange(layout.size) == 0).astype(layout.dtype)
            amplitudes = real, jnp.zeros_like(real)
        margin = layout.margin * layout.width
        return [jnp.pad(part, margin).reshape(layout.shape) for part in amplitudes]

    def amplitudes(self, state: State) -> list[Any]:
        margin = self._layout.margin * self._layout.width
        return [part.reshape(-1)[margin : margin + self._layout.size] for part in state]

    def zeros(self) -> Any:
        return jnp.zeros(self._capacity, self._layout.dtype)

    def push_to_angles(self, varies: Sequence[bool], tangents: Arrays) -> Any:
        def note(gate: Gate, k: Any, angles: Any) -> Any:
            return with_row(angles, k, gate.parameters[0]) if _has_angle(gate) else angles

        def angles(arguments: Arrays) -> Any:
            return _over_steps(self._circuit, arguments, note, self.zeros())[1]

        return jax.jvp(*of_some(angles, self._arguments, varies), list(tangents))[1]

    def pull_from_angles(self, varies: Sequence[bool], slopes: Any) -> list[Any]:
        def add(gate: Gate, k: Any, total: Any) -> Any:
            return total + row(slopes, k) * gate.parameters[0] if _has_angle(gate) else total

        def weighted(arguments: Arrays) -> Any:
            return _over_steps(self._circuit, arguments, add, jnp.zeros((), slopes.dtype))[1]

        function, varying = of_some(weighted, self._arguments, varies)
        total, pull = jax.vjp(differentiable(function), *varying)
        return list(pull(jnp.ones_like(total)))
