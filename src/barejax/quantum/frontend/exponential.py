"""The exponential of a traced matrix, in little code: a series, then repeated squaring."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array, lax
from pennylane.operation import Operator
from pennylane.ops.qubit.special_unitary import pauli_basis_matrices

_TERMS = 18  # Of the series. For a norm of 1, the next is below the rounding of doubles.
_MOST_SQUARINGS = 64
_MOST_LISTED_WIRES = 4  # A basis of their Pauli words takes 1 MB.


def exponent_of(operator: Operator) -> Any:
    """The matrix of which `operator` is the exponential, or None."""
    if isinstance(operator, qml.ops.Exp) and operator.base.has_matrix:
        return jnp.expand_dims(operator.coeff, (-1, -2)) * operator.base.matrix()
    if isinstance(operator, qml.SpecialUnitary) and len(operator.wires) <= _MOST_LISTED_WIRES:
        return 1j * jnp.tensordot(operator.data[0], pauli_basis_matrices(len(operator.wires)), 1)
    return None


@jax.jit
def exponential(matrix: Array) -> Array:
    norm = lax.stop_gradient(jnp.sum(abs(matrix.real) + abs(matrix.imag), axis=1).max())
    squarings = jnp.clip(jnp.frexp(norm)[1], 0, _MOST_SQUARINGS)
    small, one = matrix / 2.0**squarings, jnp.eye(len(matrix), dtype=matrix.dtype)

    def step(k: Array, total: Array) -> Array:
        """One product serves both: Horner's rule, and then the squarings."""
        in_series = k < _TERMS
        left = jnp.where(in_series, small / jnp.maximum(_TERMS - k, 1), total)
        return left @ total + in_series * one

    return lax.fori_loop(np.int32(0), _TERMS + squarings, step, one)
