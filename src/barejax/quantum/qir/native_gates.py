"""Decomposes our gates into those that QIR back ends share, up to a global phase."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum import gates
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import Wire, are_constant, bind_gate

# By gate and number of controls.
INSTRUCTIONS = {
    **{(name, 0): f"{name.lower()}__body" for name in ("X", "Y", "Z", "H", "S", "T", gates.SWAP)},
    **{(name, 0): f"{name.lower()}__body" for name in ("RX", "RY", "RZ", "RXX", "RYY", "RZZ")},
    ("Sdg", 0): "s__adj",
    ("Tdg", 0): "t__adj",
    ("X", 1): "cnot__body",
    ("Z", 1): "cz__body",
    ("X", 2): "ccx__body",
}
TO_Z = {"X": ("H",), "Y": ("Sdg", "H"), "Z": ()}


def _cnot(control: Wire, target: Wire) -> Gate:
    return Gate("X", (target,), (), (control,), (1,))


@contextmanager
def _within(frame: Sequence[Gate]) -> Iterator[None]:
    for gate in frame:
        bind_gate(gate)
    yield
    for gate in reversed(frame):
        bind_gate(gate.inverse())


class Translator:
    """Binds native gates. Several controls become one, on spare qubits after the circuit's own."""

    def __init__(self, qubits: int) -> None:
        self._first_spare = self.qubits = qubits

    def apply(self, gate: Gate) -> None:
        def flip_zeros() -> None:
            for wire, value in zip(gate.controls, gate.values):
                if not are_constant(value):
                    lax.cond(value == 0, lambda w=wire: bind_gate(Gate("X", (w,))), lambda: None)
                elif not value:
                    bind_gate(Gate("X", (wire,)))

        flip_zeros()
        self._apply_on_ones(replace(gate, values=(1,) * len(gate.controls)))
        flip_zeros()

    def _apply_on_ones(self, gate: Gate) -> None:
        name, wires, controls = gate.name, gate.wires, gate.controls
        if (name, len(controls)) in INSTRUCTIONS:
            bind_gate(gate)
        elif name in (gates.SWAP, gates.EXCITATION):
            # After these, the two states that the gate mixes differ in the first wire only.
            first, *others = wires
            half = len(wires) // 2
            inner = Gate("X" if name == gates.SWAP else "RY", (first,), gate.parameters)
            with _within([_cnot(first, wire) for wire in others]):
                inner = inner.controlled(others, [0] * (half - 1) + [1] * half)
                self.apply(inner.controlled(controls, gate.values))
        elif name == gates.PHASE:
            turn = Gate("R", (), (-2 * gate.parameters[0],))
            self.apply(turn.controlled((*controls, *wires), (*gate.values, 1)))
        elif len(controls) > 1:
            self._with_one_control(gate)
        elif name.startswith("R"):
            _rotate(name[1:], wires, gate.parameters[0], controls)
        else:
            phase, *angles = _euler_angles(gate)
            for word, angle in zip("ZYZ", angles):
                _rotate(word, wires, angle, controls)
            _rotate("", (), -2 * phase, controls)

    def _with_one_control(self, gate: Gate) -> None:
        control, ladder = gate.controls[0], []
        for spare, other in enumerate(gate.controls[1:], self._first_spare):
            ladder.append(Gate("X", (spare,), (), (control, other), (1, 1)))
            control = spare
        self.qubits = max(self.qubits, control + 1)
        with _within(ladder):
            self._apply_on_ones(replace(gate, controls=(control,), values=(1,)))


def _rotate(
    word: str, wires: Sequence[Wire], angle: Array | float, controls: Sequence[Wire]
) -> None:
    """About a Pauli word, under one control at most."""
    if are_constant(angle) and angle == 0:
        return
    if not word:
        for control in controls:
            bind_gate(Gate("RZ", (control,), (-angle / 2,)))
        return
    if not controls and (f"R{word}", 0) in INSTRUCTIONS:
        bind_gate(Gate(f"R{word}", tuple(wires), (angle,)))
        return
    *others, last = wires
    to_z = [Gate(name, (wire,)) for wire, letter in zip(wires, word) for name in TO_Z[letter]]
    with _within([*to_z, *(_cnot(wire, last) for wire in others)]):
        bind_gate(Gate("RZ", (last,), (angle / 2 if controls else angle,)))
        for control in controls:
            with _within([_cnot(control, last)]):
                bind_gate(Gate("RZ", (last,), (-angle / 2,)))


def _euler_angles(gate: Gate) -> tuple[Array | float, ...]:
    """The gate's phase, and the angles of an RZ, an RY and an RZ that then follow each other."""
    parts = gate.parameters or gates.parts(gates.FIXED[gate.name].flat)
    numpy: Any = np if are_constant(parts) else jnp
    a, b, c, d = (real + 1j * imaginary for real, imaginary in zip(parts[::2], parts[1::2]))
    phase = numpy.angle(a * d - b * c) / 2
    total, difference = (numpy.angle(x) - phase for x in (d, c))
    tilt = 2 * numpy.arctan2(abs(c), abs(d))
    return phase, total - difference, tilt, total + difference
