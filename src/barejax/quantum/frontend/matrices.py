"""Decomposes a unitary matrix into gates on one wire, controlled by the others."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.quantum import gates
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import are_constant


def _eliminate(matrix: Any, place: Any) -> tuple[Any, Any]:
    """Rotates a row with the one above so that its entry in a column vanishes. Also gives the
    inverse of that rotation."""
    numpy, (row, column) = np if are_constant(matrix) else jnp, place
    upper, lower = matrix[row - 1], matrix[row]
    a, b = upper[column], lower[column]
    norm = numpy.hypot(abs(a), abs(b))
    a, b = (x / numpy.where(norm > 0, norm, 1) for x in (a + (norm == 0), b))
    rows = numpy.stack([a.conj() * upper + b.conj() * lower, a * lower - b * upper])
    if numpy is np:
        matrix[row - 1 : row + 1] = rows
    else:
        matrix = lax.dynamic_update_slice_in_dim(matrix, rows, row - 1, 0)
    return matrix, numpy.stack([a, -b.conj(), b, a.conj()])


def two_level_gates(matrix: Any, wires: tuple[object, ...]) -> Iterator[Gate]:
    """Givens rotations between neighbours in Gray code, which differ in one wire only."""
    size, count, is_constant = len(matrix), len(wires), are_constant(matrix)
    gray = np.arange(size) ^ (np.arange(size) >> 1)
    places = [(row, column) for column in range(size - 2) for row in range(size - 1, column, -1)]
    matrix = matrix[gray][:, gray]
    if is_constant or not places:
        rotations = [_eliminate(matrix, place)[1] for place in places]
    else:
        matrix, rotations = lax.scan(_eliminate, matrix, np.array(places))
    rows, rotations = (
        [*(row for row, _ in places), size - 1],
        [*rotations, matrix[-2:, -2:].ravel()],
    )
    for row, rotation in zip(reversed(rows), reversed(rotations)):
        entries = list(rotation)
        if is_constant and entries == [1, 0, 0, 1]:
            continue
        bits = [int(gray[row - 1] >> (count - 1 - k)) & 1 for k in range(count)]
        target = count - int(gray[row - 1] ^ gray[row]).bit_length()
        parameters = gates.parts(entries[::-1] if bits.pop(target) else entries)
        controls = wires[:target] + wires[target + 1 :]
        yield Gate(gates.MATRIX, (wires[target],), parameters, controls, tuple(bits))
