"""The gate set, and the one form in which the simulator applies all of it.

A *step* makes each amplitude from itself and one partner. With `side = parity(i & sides)`,

    new[i] = own[side] * old[i] + other[side] * old[i ^ flips]

wherever `(i ^ side * flips) & controls == values`; the other amplitudes stay as they are. Its
*masks* are `flips, sides, controls, values`, and its *coefficients* are the real and imaginary
parts of `own[0], other[0], own[1], other[1]`. Wire 0 is the highest bit of `i`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_QUBITS = 30  # The masks are 32-bit integers.
MASKS = 4
COEFFICIENTS = 8
IDENTITY = (1.0, 0.0, 0.0, 0.0) * 2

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
        elif name in FIXED:
            name = fixed_name(FIXED[name].conj().T) or name
        return Gate(name, self.wires, parameters, self.controls, self.values)

    def controlled(self, controls: Sequence[Any], values: Sequence[Any]) -> "Gate":
        more = (*controls, *self.controls), (*values, *self.values)
        return Gate(self.name, self.wires, self.parameters, *more)

    @property
    def flips_several(self) -> bool:
        if self.name.startswith("R"):
            return sum(letter in "XY" for letter in self.name) > 1
        return self.name in (SWAP, EXCITATION)


def is_rotation(name: str) -> bool:
    return name.startswith("R") or name in (PHASE, EXCITATION)


def fixed_name(matrix: np.ndarray) -> str | None:
    return next((name for name, known in FIXED.items() if are_equal(matrix, known)), None)


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Up to the rounding of a few products."""
    return bool(np.abs(first - second).max() < 1e-15)


def parts(entries: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(part for entry in entries for part in (entry.real, entry.imag))


@dataclass(frozen=True)
class GateStep:
    """A gate in the simulator's form: masks and coefficients."""

    masks: tuple[Any, ...]
    # For a rotation, those of G in `cos(turn) + sin(turn) * G`, where `turn = halves * angle / 2`.
    coefficients: tuple[Any, ...]
    halves: int = 0
    angle: Any = 0.0


def as_step(gate: Gate, qubits: int) -> GateStep:
    """Works on any numbers that have Python's operators. The wires must all differ."""
    top = 1 << (qubits - 1)
    bits = [top >> wire for wire in gate.wires]
    controls = sum(top >> wire for wire in gate.controls)
    values = sum((top >> wire) * value for wire, value in zip(gate.controls, gate.values))
    name, parameters = gate.name, gate.parameters
    if name in (SWAP, EXCITATION):
        masks = sum(bits), bits[0], controls + sum(bits), values + sum(bits[len(bits) // 2 :])
        if name == SWAP:
            return GateStep(masks, parts([0, 1, 0, 1]))
        return GateStep(masks, parts([0, -1, 0, 1]), 1, parameters[0])
    if name == PHASE:
        masks = 0, 0, controls + bits[0], values + bits[0]
        return GateStep(masks, parts([1j, 0, 1j, 0]), 2, parameters[0])
    if name.startswith("R"):
        flips, sides, generator = _pauli_rotation(name[1:], bits)
        return GateStep((flips, sides, controls, values), parts(generator), 1, parameters[0])
    entries = parameters if name == MATRIX else parts(FIXED[name].flat)
    by_side = (*entries[:4], *entries[6:], *entries[4:6])
    return GateStep((bits[0], bits[0], controls, values), by_side)


def _pauli_rotation(word: str, bits: Sequence[Any]) -> tuple[Any, Any, list[complex]]:
    factor = (-1j) ** (1 + word.count("Y"))
    sign = 1 if word == "X" else -1
    flipping = "X" in word or "Y" in word
    generator = [0, factor, 0, sign * factor] if flipping else [factor, 0, sign * factor, 0]
    if len(word) == 1:  # All gates on one wire have the same masks, so that they can be merged.
        return bits[0], bits[0], generator
    flips = sum(bit for bit, letter in zip(bits, word) if letter != "Z")
    sides = sum(bit for bit, letter in zip(bits, word) if letter != "X")
    return flips, sides, generator
