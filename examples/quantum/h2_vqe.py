"""The ground energy of H2. The whole optimisation, with its gradients, is one native call."""

import jax
import numpy as np
import pennylane as qml

import barejax

BOND_LENGTH = 1.4  # In Bohr radii.
CHEMICAL_ACCURACY = 1.6e-3  # In hartrees.

molecule = qml.qchem.Molecule(["H", "H"], np.array([[0, 0, 0], [0, 0, BOND_LENGTH]]))
hamiltonian, qubits = qml.qchem.molecular_hamiltonian(molecule)


@qml.qnode(qml.device("default.qubit", wires=qubits), diff_method="adjoint")
def energy(angles):
    qml.BasisState(np.array([1, 1, 0, 0]), range(qubits))
    qml.DoubleExcitation(angles[0], [0, 1, 2, 3])
    for spin in range(2):
        qml.SingleExcitation(angles[1 + spin], [spin, 2 + spin])
    return qml.expval(hamiltonian)


@barejax.jit(x64=True)
def minimise(angles, rate=0.4):
    steps = 0
    while True:
        value, slope = jax.value_and_grad(energy)(angles)
        if np.abs(slope).max() < 1e-7 or steps == 1000:
            return value, angles, steps
        angles = angles - rate * slope
        steps += 1


if __name__ == "__main__":
    found, _, steps = minimise(np.full(3, 0.1))
    exact = np.linalg.eigvalsh(qml.matrix(hamiltonian))[0]
    print(f"{found:.8f} Ha after {steps} steps; exact: {exact:.8f} Ha")
