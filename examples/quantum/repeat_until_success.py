"""Repeat until success, as a program that needs no Python, and as QIR.

python repeat_until_success.py OUT
OUT/rus 1.0472
"""

import sys

import pennylane as qml

import barejax


# With no seed, each run of the program draws other numbers.
@qml.qnode(qml.device("default.qubit", wires=2, seed=None))
def rus(angle):
    """Each attempt sets wire 1 with probability sin(angle / 2) ** 2, and wire 0 tells if it has."""
    attempts = 0
    while True:
        attempts += 1
        qml.RY(angle, 0)
        qml.CNOT([0, 1])
        if qml.measure(0, reset=True):
            return attempts, qml.expval(qml.Z(1))


def build(out, angle=1.0472):
    kinds = ("executable", "qir")
    return [barejax.export(rus, angle, name="rus", out=out, kind=k, x64=True) for k in kinds]


if __name__ == "__main__":
    print(*build(sys.argv[1] if len(sys.argv) > 1 else "build"), sep="\n\n")
