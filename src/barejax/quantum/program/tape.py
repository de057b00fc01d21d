"""Records one run of a circuit as a list of steps, whatever its loops and branches.

The circuit may leave no measurement to chance.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff import differentiable
from barejax.autodiff.varying_sizes import new_symbol
from barejax.core import sizes
from barejax.core.jax_internals import Dim, Equation, core
from barejax.quantum import gates, primitives
from barejax.quantum.compiler import dialect, queue
from barejax.quantum.gates import COEFFICIENTS, MASKS, Gate
from barejax.quantum.program import walking
from barejax.quantum.program.circuit import NO_SEED, Circuit
from barejax.quantum.program.opaque import Arrays

_Carry = TypeVar("_Carry")
_T = TypeVar("_T")

State = list[Array]  # Its real and imaginary parts, as the kernels lay them out.


def _is_step(equation: Equation) -> bool:
    return equation.primitive is primitives.gate_p and equation.params["gate"] != gates.CHECK


def _over_steps(
    circuit: Circuit,
    arguments: Arrays,
    visit_gate: Callable[[Gate, Array, _Carry], _Carry],
    carry: _Carry,
) -> tuple[Array, _Carry]:
    """The number of steps, and `carry` after `visit_gate(gate, number, carry)` for each."""

    def visit(
        equation: Equation, operands: list[Array], state: tuple[Array, _Carry]
    ) -> walking.Visited[tuple[Array, _Carry]]:
        if not _is_step(equation):
            return walking.without_gates(equation, operands, state)
        gate = primitives.read_gate(operands, equation.params)
        return [], (state[0] + 1, visit_gate(gate, *state))

    first: Any = np.int32(0)  # Static until a loop or branch carries it.
    return walking.fold(circuit.jaxpr, arguments, visit, (first, carry))[1]


def _has_angle(gate: Gate) -> bool:
    return gates.is_rotation(gate.name) and isinstance(gate.parameters[0], core.Tracer)


def row(table: Array, k: Array) -> Array:
    return lax.dynamic_index_in_dim(table, k, keepdims=False, allow_negative_indices=False)


def with_row(table: Array, k: Array, new: Array) -> Array:
    return lax.dynamic_update_index_in_dim(table, new, k, 0, allow_negative_indices=False)


def of_some(
    function: Callable[[Arrays], _T], arguments: Arrays, active: Sequence[bool]
) -> tuple[Callable[..., _T], list[Array]]:
    """`function` of only the arguments that are active, and those arguments."""

    def of_varying(*varying: Array) -> _T:
        rest = iter(varying)
        return function([next(rest) if flag else x for x, flag in zip(arguments, active)])

    return of_varying, list(compress(arguments, active))


class Tape:
    """The steps of one run, which can be replayed, shifted and undone."""

    def __init__(self, circuit: Circuit, arguments: Arrays) -> None:
        self._circuit, self._arguments, self._layout = circuit, arguments, circuit.layout
        self._capacity = self._find_capacity()

        def steps_only(
            equation: Equation, operands: list[Array], carry: None
        ) -> walking.Visited[None]:
            return None if _is_step(equation) else walking.without_gates(equation, operands, carry)

        jaxpr = walking.rewritten(circuit.jaxpr, steps_only)
        listed = circuit.bind(jaxpr, dialect.TAPE, NO_SEED, *arguments, capacity=self._capacity)
        self._integers = listed[0].reshape(self._capacity, queue.INTEGERS)
        self._reals, self.count = listed[1].reshape(self._capacity, queue.REALS), listed[2]

    def _find_capacity(self) -> Dim:
        known = walking.most(self._circuit.jaxpr, _is_step)
        if known is not None:
            return max(known, 1)
        count = _over_steps(self._circuit, self._arguments, lambda *_: (), ())[0]
        dims = (dim for argument in self._arguments for dim in jnp.shape(argument))
        symbolic = next(filter(jax.export.is_symbolic_dim, dims), None)
        capacity = new_symbol(jax.export.SymbolicScope() if symbolic is None else symbolic.scope)
        sizes.bind_size(count + 1, capacity)
        return capacity

    def masks(self, k: Array) -> Array:
        return row(self._integers, k)[:MASKS]

    def rate(self, k: Array) -> Array:
        """The turn of a step for each unit of its angle. It is 0 for one that has no angle."""
        return row(self._integers, k)[MASKS].astype(self._layout.dtype) / 2

    def coefficients(self, k: Array, shift: ArrayLike = 0.0) -> tuple[Array, Array]:
        """Those of a step with `shift` added to its turn, and their derivatives by its angle."""
        rate, reals = self.rate(k), row(self._reals, k)
        given, one = reals[:COEFFICIENTS], np.array(gates.IDENTITY, reals.dtype)
        turn = rate * reals[COEFFICIENTS] + shift
        cosine, sine = jnp.cos(turn), jnp.sin(turn)
        turned = jnp.where(rate != 0, cosine * one + sine * given, given)
        return turned, rate * (cosine * given - sine * one)

    def stepped(self, state: State, k: Array, coefficients: Array) -> State:
        return primitives.step_p.bind(self.masks(k), coefficients, *state, layout=self._layout)

    def overlap(self, left: State, right: State, k: Array, coefficients: Array) -> Array:
        operands = self.masks(k), coefficients, *left, *right
        return primitives.overlap_p.bind(*operands, layout=self._layout)

    def replayed(
        self, start: Arrays, stop: Array, shifted: ArrayLike = -1, shift: ArrayLike = 0.0
    ) -> State:
        def step(k: Array, state: State) -> State:
            return self.stepped(state, k, self.coefficients(k, (k == shifted) * shift)[0])

        return lax.fori_loop(np.int32(0), stop, step, self.laid_out(start))

    def laid_out(self, amplitudes: Arrays) -> State:
        layout = self._layout
        if not amplitudes:
            real = (jnp.arange(layout.size) == 0).astype(layout.dtype)
            amplitudes = real, jnp.zeros_like(real)
        margin = layout.margin * layout.width
        return [jnp.pad(part, margin).reshape(layout.shape) for part in amplitudes]

    def amplitudes(self, state: State) -> list[Array]:
        margin = self._layout.margin * self._layout.width
        return [part.reshape(-1)[margin : margin + self._layout.size] for part in state]

    def zeros(self) -> Array:
        return jnp.zeros(self._capacity, self._layout.dtype)

    def push_to_angles(self, active: Sequence[bool], tangents: Arrays) -> Array:
        def note(gate: Gate, k: Array, angles: Array) -> Array:
            return with_row(angles, k, gate.parameters[0]) if _has_angle(gate) else angles

        def angles(arguments: Arrays) -> Array:
            return _over_steps(self._circuit, arguments, note, self.zeros())[1]

        function, varying = of_some(angles, self._arguments, active)
        return jax.jvp(function, varying, list(tangents))[1]

    def pull_from_angles(self, active: Sequence[bool], slopes: Array) -> list[Array]:
        def add(gate: Gate, k: Array, total: Array) -> Array:
            return total + row(slopes, k) * gate.parameters[0] if _has_angle(gate) else total

        def weighted(arguments: Arrays) -> Array:
            return _over_steps(self._circuit, arguments, add, jnp.zeros((), slopes.dtype))[1]

        function, varying = of_some(weighted, self._arguments, active)
        total, pull = jax.vjp(differentiable(function), *varying)
        return list(pull(jnp.ones_like(total)))
