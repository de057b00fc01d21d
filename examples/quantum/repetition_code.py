"""Keeps a bit alive in three qubits through rounds of noise, with the decoder in the loop."""

import numpy as np
import pennylane as qml

import barejax

DATA, HELPER = 3, 3
NO_ERROR = -1


def decode(first, second):
    """The qubit that has flipped, from the parities of wires 0, 1 and of wires 1, 2."""
    if first and second:
        return 1
    if first:
        return 0
    return 2 if second else NO_ERROR


def parity(wire):
    qml.CNOT([wire, HELPER])
    qml.CNOT([wire + 1, HELPER])
    return qml.measure(HELPER, reset=True)


@barejax.jit(x64=True)
@qml.qnode(qml.device("default.qubit", wires=DATA + 1, seed=1), shots=4000)
def failure_rate(flip_chance, rounds):
    angle = 2 * np.arcsin(np.sqrt(flip_chance))
    for _ in range(rounds):
        for wire in range(DATA):
            qml.RX(angle, HELPER)
            if qml.measure(HELPER, reset=True):  # Noise.
                qml.X(wire)
        flipped = decode(parity(0), parity(1))
        if flipped != NO_ERROR:
            qml.X(flipped)
    return qml.expval(qml.Projector([1], 0))


def after_rounds(chance, rounds):
    """The chance of an odd number of flips."""
    return (1 - (1 - 2 * chance) ** rounds) / 2


if __name__ == "__main__":
    for rounds in (1, 5, 20):
        coded, bare = failure_rate(0.03, rounds), after_rounds(0.03, rounds)
        print(f"{rounds:2} rounds: {coded:.1%} fail, against {bare:.1%} of bare qubits")
