"""Observables as sums of products, and what they do to a vector of amplitudes."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum import gates
from barejax.quantum.primitives import Wire, are_constant
from barejax.quantum.program.words import Words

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


def is_pauli_word(term: Term) -> bool:
    wires = term.wires
    are_apart = are_constant(wires) and len(set(wires)) == len(wires)
    return are_apart and all(factor.letter for factor in term.factors)


def real_product(left: Array, right: Array) -> Array:
    return jnp.sum(left.real * right.real + left.imag * right.imag)


def weights_of(words: Sequence[Term]) -> Matrix:
    coefficients = [term.coefficient for term in words]
    return (np if are_constant(coefficients) else jnp).array(coefficients).real


def _split(terms: Sequence[Term], state: Array) -> tuple[Words, Matrix, list[Term]]:
    """The Pauli words on static wires, their weights, and the other terms."""

    def mask(term: Term, letters: str) -> int:
        wires = (int(f.wires[0]) for f in term.factors if f.letter in letters)
        return sum(state.size >> 1 + wire for wire in wires)

    words = list(filter(is_pauli_word, terms))
    masks = np.array([mask(term, letters) for term in words for letters in ("XY", "YZ")], np.int32)
    others = [term for term in terms if not is_pauli_word(term)]
    return Words(masks), weights_of(words).astype(np.finfo(state.dtype).dtype), others


def _term_applied(term: Term, state: Array) -> Array:
    for factor in reversed(term.factors):
        matrix = gates.FIXED[factor.letter] if factor.letter else factor.matrix
        state = multiplied(matrix, factor.wires, state)
    return term.coefficient * state


def expectation(terms: Sequence[Term], parts: Sequence[Array]) -> Array:
    """`parts` are the real and the imaginary parts of the state."""
    words, weights, others = _split(terms, parts[0])
    totals = [lax.dot(words.expectations(parts), weights)] if weights.size else []
    for term in others:
        state = lax.complex(*parts)
        totals.append(real_product(state, _term_applied(term, state)))
    return functools.reduce(operator.add, totals) if totals else jnp.zeros((), weights.dtype)


def applied(terms: Sequence[Term], state: Array) -> Array:
    words, weights, others = _split(terms, state)
    total = lax.complex(*words.applied(weights, [state.real, state.imag])) if weights.size else 0
    return sum((_term_applied(term, state) for term in others), total * jnp.ones_like(state))
