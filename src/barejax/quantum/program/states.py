"""What terminal measurements ask of a pure state or of a density matrix.

Neither need have norm 1: each answer is then as much smaller.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from barejax.quantum.primitives import Wire
from barejax.quantum.program import observables
from barejax.quantum.program.observables import Factor, Term


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PureState:
    """A vector of amplitudes."""

    parts: Sequence[Array]  # Real and imaginary.

    @property
    def whole(self) -> Array:
        return lax.complex(*self.parts)

    def weights(self) -> Array:
        """The chance of each basis state."""
        return self.parts[0] ** 2 + self.parts[1] ** 2

    def rotated(self, factor: Factor) -> "PureState":
        vector = observables.multiplied(factor.matrix, factor.wires, self.whole)
        return PureState([vector.real, vector.imag])

    def expectation(self, terms: Sequence[Term]) -> Array:
        return observables.expectation(terms, self.parts)

    def first_two_moments(self, terms: Sequence[Term]) -> Array:
        applied = observables.applied(terms, self.whole)
        pairs = (self.whole, applied), (applied, applied)
        return jnp.stack([observables.real_product(*pair) for pair in pairs])

    def reduced(self, wires: Sequence[Wire]) -> Array:
        rows = observables.by_wires(self.whole, wires)
        return rows @ rows.conj().T


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixedState:
    """A density matrix, row by row. An operator on its leading wires acts from the left."""

    vector: Array

    @property
    def _qubits(self) -> int:
        return observables.qubits_of(self.vector) // 2

    @property
    def whole(self) -> Array:
        return self.vector.reshape(1 << self._qubits, -1)

    def weights(self) -> Array:
        return self._diagonal(self.vector)

    def rotated(self, factor: Factor) -> "MixedState":
        vector = observables.multiplied(factor.matrix, factor.wires, self.vector)
        matrix = jnp.conj(factor.matrix)
        return MixedState(observables.multiplied(matrix, self._of_columns(factor.wires), vector))

    def expectation(self, terms: Sequence[Term]) -> Array:
        return self._diagonal(observables.applied(terms, self.vector)).sum()

    def first_two_moments(self, terms: Sequence[Term]) -> Array:
        once = observables.applied(terms, self.vector)
        return jnp.stack([self._diagonal(once).sum(), MixedState(once).expectation(terms)])

    def reduced(self, wires: Sequence[Wire]) -> Array:
        kept = observables.by_wires(self.vector, [*wires, *self._of_columns(wires)])
        others = 1 << self._qubits - len(wires)
        return kept[:, :: others + 1].sum(axis=1).reshape(1 << len(wires), -1)

    def _of_columns(self, wires: Sequence[Wire]) -> list[Wire]:
        return [wire + self._qubits for wire in wires]

    def _diagonal(self, vector: Array) -> Array:
        return vector.real[:: (1 << self._qubits) + 1]


FinalState = PureState | MixedState


def final_state(parts: Sequence[Array], is_mixed: bool) -> FinalState:
    return MixedState(lax.complex(*parts)) if is_mixed else PureState(list(parts))
