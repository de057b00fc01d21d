"""The one form in which the simulator takes all gates, and the tables that list them.

A *step* makes each amplitude from itself and one partner. With `side = parity(i & sides)`,

    new[i] = own[side] * old[i] + other[side] * old[i ^ flips]

wherever `(i ^ side * flips) & controls == values`; the other amplitudes stay as they are. Its
*masks* are `flips, sides, controls, values`, and its *coefficients* are the real and imaginary
parts of `own[0], other[0], own[1], other[1]`. Wire 0 is the highest bit of `i`.

A step is a row in each of two tables: its masks and its kind, and its coefficients and its angle.
A *dense* step multiplies the wires of `flips` by a matrix, whose parts run on from the start of its
row. It takes more rows, which have no kind. The first of those have each wire's bit as `sides`.

A density matrix is a state of twice as many wires, the first half of which number its rows.
"""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from barejax.quantum import gates
from barejax.quantum.gates import Gate, parts

MOST_WIRES = 30  # The masks are 32-bit integers.
MOST_DENSE_WIRES = 10

FLIPS, SIDES, CONTROLS, VALUES, KIND = range(5)
MASKS, INTEGERS = KIND, KIND + 1
COEFFICIENTS = ANGLE = 8
REALS = ANGLE + 1
IDENTITY = (1.0, 0.0, 0.0, 0.0) * 2


class Kind(enum.IntFlag):
    """What a row holds."""

    # A rotation is `cos(turn) + sin(turn) * G`, and its coefficients are those of G.
    TURNS_HALF = 1  # The turn is half the angle.
    TURNS_WHOLE = 2
    FIXED = 4
    DENSE = 8
    VARIES = 16  # Its angle or its matrix may have a derivative.
    IRREVERSIBLE = 32  # Its adjoint does not undo it.
    CONJUGATED = (
        64  # It is the twin of the step before, for columns. A dense one conjugates its matrix.
    )
    HALVES = TURNS_HALF | TURNS_WHOLE  # As a number, how many halves of the angle the turn is.


class Register(NamedTuple):
    """The qubits of one run."""

    qubits: int
    is_mixed: bool

    @property
    def wires(self) -> int:
        """Of the vector that holds its state."""
        return self.qubits * (1 + self.is_mixed)


@dataclass(frozen=True)
class Step:
    """A gate in the simulator's form."""

    masks: tuple[Any, ...]
    kind: Kind
    coefficients: tuple[Any, ...] = ()
    parameter: Any = 0.0  # The angle of a rotation, or the matrix of a dense step.
    bits: tuple[Any, ...] = ()  # Of the wires of a dense step.

    @property
    def rows(self) -> int:
        return rows_for(len(self.bits))


def rows_for(dense_wires: int) -> int:
    return max(dense_wires + 1, -(-2 * 4**dense_wires // REALS))


def dense_wires(gate: Gate) -> int:
    """Of each of its steps, or 0 if those are not dense."""
    return len(gate.wires) * gate.is_dense * (1 + (gate.name == gates.CHANNEL))


def widest(applied: Iterable[Gate]) -> int:
    return max(map(dense_wires, applied), default=0)


def step_rows(gate: Gate, register: Register) -> list[int]:
    """How many rows each of the steps of a gate takes."""
    has_two = register.is_mixed and gate.name != gates.CHANNEL
    return [rows_for(dense_wires(gate))] * (1 + has_two)


def steps_of(gate: Gate, register: Register) -> list[Step]:
    """Works on any numbers that have Python's operators. The wires must all differ."""
    top, of_columns = 1 << (register.wires - 1), 1 << (register.qubits - 1)
    if gate.name == gates.CHANNEL:
        bits = tuple(first >> wire for first in (top, of_columns) for wire in gate.wires)
        kind = Kind.DENSE | Kind.IRREVERSIBLE
        return [Step((sum(bits), 0, 0, 0), kind, parameter=gate.parameters[0], bits=bits)]
    step = _step(gate, top)
    return [step, _conjugate(_step(gate, of_columns))] if register.is_mixed else [step]


def _conjugate(step: Step) -> Step:
    flipped = (-x if k % 2 else x for k, x in enumerate(step.coefficients))
    return replace(step, kind=step.kind | Kind.CONJUGATED, coefficients=tuple(flipped))


def _step(gate: Gate, top: int) -> Step:
    bits = tuple(top >> wire for wire in gate.wires)
    controls = sum(top >> wire for wire in gate.controls)
    values = sum((top >> wire) * value for wire, value in zip(gate.controls, gate.values))
    name, parameters = gate.name, gate.parameters
    if name == gates.DENSE:
        return Step((sum(bits), 0, controls, values), Kind.DENSE, (), parameters[0], bits)
    if name in (gates.SWAP, gates.EXCITATION):
        masks = sum(bits), bits[0], controls + sum(bits), values + sum(bits[len(bits) // 2 :])
        if name == gates.SWAP:
            return Step(masks, Kind.FIXED, parts([0, 1, 0, 1]))
        return Step(masks, Kind.TURNS_HALF, parts([0, -1, 0, 1]), parameters[0])
    if name == gates.PHASE:
        masks = 0, 0, controls + bits[0], values + bits[0]
        return Step(masks, Kind.TURNS_WHOLE, parts([1j, 0, 1j, 0]), parameters[0])
    if name.startswith("R"):
        flips, sides, generator = _pauli_rotation(name[1:], bits)
        masks = flips, sides, controls, values
        return Step(masks, Kind.TURNS_HALF, parts(generator), parameters[0])
    entries = parameters or parts(gates.FIXED[name].flat)
    kind = Kind.FIXED | Kind.IRREVERSIBLE if name == gates.PROJECTION else Kind.FIXED
    by_side = (*entries[:4], *entries[6:], *entries[4:6])
    return Step((bits[0], bits[0], controls, values), kind, by_side)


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
