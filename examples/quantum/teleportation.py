"""Teleports a qubit from wire 0 to wire 2. Two measured bits steer ordinary `if` statements."""

import pennylane as qml

import barejax


@barejax.jit(x64=True)
@qml.qnode(qml.device("default.qubit", wires=3))
def teleport(polar, azimuth):
    qml.RY(polar, 0)
    qml.RZ(azimuth, 0)
    qml.Hadamard(1)
    qml.CNOT([1, 2])
    qml.CNOT([0, 1])
    qml.Hadamard(0)
    sign, flip = qml.measure(0), qml.measure(1)
    if flip:
        qml.X(2)
    if sign:
        qml.Z(2)
    return (sign, flip), [qml.expval(pauli(2)) for pauli in (qml.X, qml.Y, qml.Z)]


if __name__ == "__main__":
    for _ in range(4):
        (sign, flip), (x, y, z) = teleport(1.0, 0.5)
        print(f"sent {sign:d}{flip:d}, received ({x:.4f}, {y:.4f}, {z:.4f})")
