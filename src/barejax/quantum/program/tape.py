"""Records one run of a circuit as a table of steps, whatever its loops and branches.

The circuit may leave no measurement to chance.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.varying_sizes import new_symbol
from barejax.core import sizes
from barejax.core.jax_internals import Dim, Equation, core
from barejax.quantum import gates, primitives, steps
from barejax.quantum.compiler import dialect
from barejax.quantum.program import walking
from barejax.quantum.program.circuit import NO_SEED, Circuit
from barejax.quantum.program.opaque import Arrays, Automatic
from barejax.quantum.steps import INTEGERS, REALS, Kind

_Carry = TypeVar("_Carry")

State = Sequence[Array]  # Its real and imaginary parts, or nothing for |0...0>.
# The ranks of some parameters of gates.
ANGLES, MATRICES, ALL_PARAMETERS = (0,), (1,), (0, 1)


def item(table: Array, k: ArrayLike) -> Array:
    return lax.dynamic_index_in_dim(table, k, keepdims=False, allow_negative_indices=False)


def with_item(table: Array, k: ArrayLike, new: ArrayLike) -> Array:
    return lax.dynamic_update_index_in_dim(table, new, k, 0, allow_negative_indices=False)


def part(table: Array, start: ArrayLike, size: int) -> Array:
    return lax.dynamic_slice_in_dim(table, start, size, allow_negative_indices=False)


class Tape:
    """The steps of one run, which can be replayed and undone.

    The derivatives by its angles and matrices are *slopes*, in a table that is laid out as `reals`.
    """

    def __init__(self, circuit: Circuit, arguments: Arrays) -> None:
        self.circuit, self._arguments = circuit, arguments
        self.capacity = self._find_capacity()

        def steps_only(
            equation: Equation, operands: list[Array], carry: None
        ) -> walking.Visited[None]:
            is_step = self._rows(equation) > 0
            return None if is_step else walking.without_gates(equation, operands, carry)

        jaxpr = walking.rewritten(circuit.jaxpr, steps_only)
        fixed = lax.stop_gradient(arguments)
        listed = circuit.bind(jaxpr, dialect.TAPE, NO_SEED, *fixed, capacity=self.capacity)
        self.integers, self.reals, self.count = listed[:3]
        self._sizes = {"wires": circuit.register.wires, "widest": steps.widest(circuit.gates)}

    def _rows(self, equation: Equation) -> int:
        gate = walking.gate_of(equation, equation.invars)
        return sum(steps.step_rows(gate, self.circuit.register)) if gate else 0

    def _find_capacity(self) -> Dim:
        known = walking.most(self.circuit.jaxpr, self._rows)
        if known is not None:
            return max(known, 1)
        count = self._over_parameters(lax.stop_gradient(self._arguments), (), lambda *_: (), ())[0]
        dims = (dim for argument in self._arguments for dim in jnp.shape(argument))
        symbolic = next(filter(jax.export.is_symbolic_dim, dims), None)
        capacity = new_symbol(jax.export.SymbolicScope() if symbolic is None else symbolic.scope)
        sizes.bind_size(count + 1, capacity)
        # JAX must see that any one step fits.
        return capacity + steps.rows_for(steps.widest(self.circuit.gates))

    def _over_parameters(
        self,
        arguments: Arrays,
        ranks: Sequence[int],
        note: Callable[[Array, Array, _Carry], _Carry],
        carry: _Carry,
    ) -> tuple[Array, _Carry]:
        """The number of rows, and `carry` after `note(parameter, place, carry)` for each traced
        parameter of these `ranks`, with its place among the `reals`."""

        def visit(
            equation: Equation, operands: list[Array], state: tuple[Array, _Carry]
        ) -> walking.Visited[tuple[Array, _Carry]]:
            if not self._rows(equation):
                return walking.without_gates(equation, operands, state)
            gate, (row, carry) = primitives.read_gate(operands, equation.params), state
            has_one = (gate.is_dense or gates.is_rotation(gate.name)) and gate.is_dense in ranks
            for rows in steps.step_rows(gate, self.circuit.register):
                if has_one and isinstance(gate.parameters[0], core.Tracer):
                    place = row * REALS + (0 if gate.is_dense else steps.ANGLE)
                    carry = note(gate.parameters[0], place, carry)
                row = row + rows
            return [], (row, carry)

        first: Any = np.int32(0)  # Static until a loop or branch carries it.
        return walking.fold(self.circuit.jaxpr, arguments, visit, (first, carry))[1]

    def word(self, row: ArrayLike, column: int) -> Array:
        return item(self.integers, row * INTEGERS + column)

    def is_kind(self, row: ArrayLike, kind: Kind) -> Array:
        return self.word(row, steps.KIND) & int(kind) != 0

    def rate(self, row: ArrayLike) -> Array:
        """The turn of a step for each unit of its angle. It is 0 for one that has no angle."""
        return (self.word(row, steps.KIND) & int(Kind.HALVES)).astype(self.reals.dtype) / 2

    def replayed(
        self, state: State, first: ArrayLike, stop: ArrayLike, reals: Array | None = None
    ) -> list[Array]:
        tables = self.integers, self.reals if reals is None else reals
        return primitives.replay_p.bind(*_bounds(first, stop), *tables, *state, **self._sizes)

    def undone(self, carried: Arrays, first: ArrayLike, stop: ArrayLike) -> list[Array]:
        """`carried` is a state, its cotangent and the slopes so far."""
        tables = self.integers, self.reals
        return primitives.rewind_p.bind(*_bounds(first, stop), *tables, *carried, **self._sizes)

    def no_slopes(self) -> Array:
        return jnp.zeros(self.reals.shape, self.reals.dtype)

    def parameters(self, arguments: Arrays, ranks: Sequence[int]) -> Array:
        """Those among the `reals` that are traced, in code that JAX can differentiate."""

        def note(parameter: Array, place: Array, table: Array) -> Array:
            new = parameter.reshape(-1)
            return lax.dynamic_update_slice_in_dim(
                table, new, place, 0, allow_negative_indices=False
            )

        return self._over_parameters(arguments, ranks, note, self.no_slopes())[1]

    def pull_back(self, active: Sequence[bool], slopes: Array, ranks: Sequence[int]) -> Arrays:
        """The cotangents of the active arguments."""

        def add(parameter: Array, place: Array, total: Array) -> Array:
            if parameter.ndim:
                return total + part(slopes, place, parameter.size) @ parameter
            return total + item(slopes, place) * parameter

        def weighted(*arguments: Array) -> Arrays:
            return [self._over_parameters(arguments, ranks, add, jnp.zeros((), slopes.dtype))[1]]

        return Automatic(weighted).pull(self._arguments, (), active, [jnp.ones((), slopes.dtype)])


def _bounds(*rows: ArrayLike) -> list[ArrayLike]:
    return [primitives.as_scalar(row, np.int32) for row in rows]
