"""The gate set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_SX = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2
FIXED = {
    "X": np.array([[0, 1], [1, 0]], complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1 + 0j]),
    "H": np.array([[1, 1], [1, -1]], complex) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "Sdg": np.diag([1, -1j]),
    "T": np.diag([1, np.exp(0.25j * np.pi)]),
    "Tdg": np.diag([1, np.exp(-0.25j * np.pi)]),
    "SX": _SX,
    "SXdg": _SX.conj(),
}
SWAP = "SWAP"
MATRIX = "Matrix"  # On one wire. Its parameters are the parts of its entries, row by row.
PROJECTION = "Projection"  # The same, but not unitary: one outcome of a measurement.
# Their one parameter is a vector with the parts of a matrix: a unitary one, or a superoperator.
DENSE, CHANNEL = "Dense", "Channel"
CHECK = "Check"  # Does nothing but have its wires checked.
# Rotations have one parameter. Besides these two, "R" and a Pauli word is exp(-i angle word / 2).
PHASE = "Phase"
EXCITATION = "Excitation"  # RY between |01> and |10>, or between |0011> and |1100>.


@dataclass(frozen=True)
class Gate:
    """One application of a gate. Its numbers are static, or JAX tracers, or MLIR values."""

    name: str
    wires: tuple[Any, ...]
    parameters: tuple[Any, ...] = ()
    controls: tuple[Any, ...] = ()
    values: tuple[Any, ...] = ()  # What each control must hold.

    def inverse(self) -> "Gate":
        name, parameters = self.name, self.parameters
        if is_rotation(name):
            parameters = (-parameters[0],)
        elif name == MATRIX:
            a, ai, b, bi, c, ci, d, di = parameters
            parameters = a, -ai, c, -ci, b, -bi, d, -di
        elif name == DENSE:
            size = 1 << len(self.wires)
            matrix = parameters[0].reshape(size, size, 2).swapaxes(0, 1)
            parameters = ((matrix * np.array([1, -1], matrix.dtype)).reshape(-1),)
        elif name in FIXED:
            name = fixed_name(FIXED[name].conj().T) or name
        return Gate(name, self.wires, parameters, self.controls, self.values)

    def controlled(self, controls: Sequence[Any], values: Sequence[Any]) -> "Gate":
        more = (*controls, *self.controls), (*values, *self.values)
        return Gate(self.name, self.wires, self.parameters, *more)

    @property
    def is_dense(self) -> bool:
        return self.name in (DENSE, CHANNEL)


def is_rotation(name: str) -> bool:
    return name.startswith("R") or name in (PHASE, EXCITATION)


def fixed_name(matrix: np.ndarray) -> str | None:
    return next((name for name, known in FIXED.items() if are_equal(matrix, known)), None)


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Up to the rounding of a few products."""
    return bool(np.abs(first - second).max() < 1e-15)


def parts(entries: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(part for entry in entries for part in (entry.real, entry.imag))


def matrix_of(gate: Gate) -> np.ndarray | None:
    """Of a unitary gate on one wire, without its controls. Its parameters must be constants."""
    if len(gate.wires) != 1 or gate.is_dense or gate.name == PROJECTION:
        return None
    if gate.name == MATRIX:
        return np.array(gate.parameters, float).view(complex).reshape(2, 2)
    if gate.name == PHASE:
        return np.diag([1, np.exp(1j * float(gate.parameters[0]))])
    if gate.parameters:
        half = float(gate.parameters[0]) / 2
        return np.cos(half) * np.eye(2) - 1j * np.sin(half) * FIXED[gate.name[1]]
    return FIXED[gate.name]
