"""Observables as sums of products, and what they do to a vector of amplitudes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum import gates
from barejax.quantum.primitives import Wire, are_constant

Matrix = np.ndarray | Array


class Factor(NamedTuple):
    """An operator on a few wires: a Pauli operator or a matrix."""

    wires: tuple[Wire, ...]
    letter: str = ""  # X, Y or Z. Without one, there is a matrix.
    matrix: Any = None


class Term(NamedTuple):
    """A product of factors, times a coefficient."""

    coefficient: Array | complex
    factors: tuple[Factor, ...]

    @property
    def wires(self) -> list[Wire]:
        return [wire for factor in self.factors for wire in factor.wires]


def qubits_of(vector: Array) -> int:
    return vector.shape[0].bit_length() - 1


def squared(state: Array) -> Array:
    return state.real**2 + state.imag**2


def bits_at(numbers: Array, wires: Sequence[Wire], qubits: int) -> Array:
    """The bits of these wires in each number, read as one number."""
    picked = jnp.zeros_like(numbers)
    for wire in wires:
        picked = 2 * picked + ((numbers >> (qubits - 1 - wire)) & 1)
    return picked


def _places(wires: Sequence[Wire], qubits: int) -> Array:
    """Where each amplitude goes when `wires` become the leading ones."""
    numbers = rest = jnp.arange(1 << qubits, dtype=np.int32)
    for wire in sorted(wires) if are_constant(wires) else jnp.sort(jnp.array(wires)):
        bit = qubits - 1 - wire
        rest = ((rest >> (bit + 1)) << bit) | (rest & ((1 << bit) - 1))
    return (bits_at(numbers, wires, qubits) << (qubits - len(wires))) | rest


def _are_leading(wires: Sequence[Wire]) -> bool:
    return are_constant(wires) and list(wires) == list(range(len(wires)))


def by_wires(vector: Array, wires: Sequence[Wire]) -> Array:
    """`vector` as a matrix, with a row for each state of `wires`."""
    if not _are_leading(wires):
        places = _places(wires, qubits_of(vector))
        vector = jnp.zeros_like(vector).at[places].set(vector, unique_indices=True, mode="clip")
    return vector.reshape(1 << len(wires), -1)


def from_wires(matrix: Array, wires: Sequence[Wire]) -> Array:
    """The inverse of `by_wires`."""
    vector = matrix.reshape(-1)
    if _are_leading(wires):
        return vector
    return vector.at[_places(wires, qubits_of(vector))].get(unique_indices=True, mode="clip")


def multiplied(matrix: Matrix, wires: Sequence[Wire], state: Array) -> Array:
    matrix = jnp.asarray(matrix).astype(state.dtype)
    if len(wires) > 1:
        return from_wires(matrix @ by_wires(state, wires), wires)
    numbers, bit = jnp.arange(state.size, dtype=np.int32), (state.size // 2) >> wires[0]
    is_set, partner = numbers & bit != 0, state.at[numbers ^ bit].get(mode="clip")
    own = jnp.where(is_set, matrix[1, 1], matrix[0, 0])
    return own * state + jnp.where(is_set, matrix[1, 0], matrix[0, 1]) * partner


def _is_pauli_word(term: Term) -> bool:
    wires = term.wires
    are_apart = are_constant(wires) and len(set(wires)) == len(wires)
    return are_apart and all(factor.letter for factor in term.factors)


class _Words:
    """Pauli words on static wires, as tables."""

    def __init__(self, terms: Sequence[Term], qubits: int) -> None:
        def mask(term: Term, letters: str) -> int:
            wires = (int(f.wires[0]) for f in term.factors if f.letter in letters)
            return sum(1 << (qubits - 1 - wire) for wire in wires)

        self.flips = np.array([mask(term, "XY") for term in terms], np.int32)
        self.signs = np.array([mask(term, "YZ") for term in terms], np.int32)
        self.phases = np.array([(-1j) ** mask(term, "Y").bit_count() for term in terms])

    def applied(self, weights: Array, state: Array) -> Array:
        numbers, diagonal = jnp.arange(state.size, dtype=np.int32), self.flips == 0
        signs = _signs(numbers & self.signs[diagonal, None])
        total = jnp.sum(signs * weights[diagonal, None], axis=0) * state

        def add(total: Array, term: Sequence[Array]) -> tuple[Array, None]:
            return total + term[0] * _word(state, *term[1:]), None

        others = [column[~diagonal] for column in (weights * self.phases, self.flips, self.signs)]
        return total if diagonal.all() else lax.scan(add, total, others)[0]

    def expected(self, weights: Array, state: Array) -> Array:
        """Its derivative needs no transpose of the gathers, since a word is its own adjoint."""

        @jax.custom_jvp
        def value(weights: Array, state: Array) -> Array:
            return _real_product(state, self.applied(weights, state))

        def derivative(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
            weights, state = primals
            applied = self.applied(weights, state)
            change = jnp.zeros((), weights.dtype)
            if not isinstance(tangents[1], jax.custom_derivatives.SymbolicZero):
                change += 2 * _real_product(applied, tangents[1])
            if not isinstance(tangents[0], jax.custom_derivatives.SymbolicZero):
                words = self.phases.astype(state.dtype), self.flips, self.signs
                each = lax.map(lambda w: _real_product(state, w[0] * _word(state, *w[1:])), words)
                change += jnp.sum(each * tangents[0])
            return _real_product(state, applied), change

        value.defjvp(derivative, symbolic_zeros=True)
        return value(weights, state)


def _signs(bits: Array) -> Array:
    return jnp.where(lax.population_count(bits) & 1 == 0, 1.0, -1.0)


def _word(state: Array, flips: Array, signs: Array) -> Array:
    numbers = jnp.arange(state.size, dtype=np.int32)
    return _signs(numbers & signs) * state.at[numbers ^ flips].get(mode="clip")


def _real_product(left: Array, right: Array) -> Array:
    return jnp.sum(left.real * right.real + left.imag * right.imag)


def _split(terms: Sequence[Term], state: Array) -> tuple[_Words, Array, list[Term]]:
    words = list(filter(_is_pauli_word, terms))
    coefficients = [term.coefficient for term in words]
    weights = (np if are_constant(coefficients) else jnp).array(coefficients).real
    others = [term for term in terms if not _is_pauli_word(term)]
    return _Words(words, qubits_of(state)), jnp.asarray(weights, state.real.dtype), others


def _term_applied(term: Term, state: Array) -> Array:
    for factor in reversed(term.factors):
        matrix = gates.FIXED[factor.letter] if factor.letter else factor.matrix
        state = multiplied(matrix, factor.wires, state)
    return term.coefficient * state


def expectation(terms: Sequence[Term], state: Array) -> Array:
    words, weights, others = _split(terms, state)
    total = words.expected(weights, state) if weights.size else jnp.zeros((), weights.dtype)
    return total + sum(_real_product(state, _term_applied(term, state)) for term in others)


def first_two_moments(terms: Sequence[Term], state: Array) -> Array:
    words, weights, others = _split(terms, state)
    applied = words.applied(weights, state) + sum(_term_applied(term, state) for term in others)
    return jnp.stack([_real_product(state, applied), jnp.sum(squared(applied))])
