"""Each kind of operator has the matrix that it has in PennyLane, with its phase."""

import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, check, qnode, reference_gradient
from scipy.stats import unitary_group

import barejax

X = np.random.default_rng(0).uniform(-2, 2, 40)
U = {k: unitary_group.rvs(2**k, random_state=k) for k in (1, 2, 3)}
H = 0.4 * qml.X(0) @ qml.Y(1) + 0.7 * qml.Z(1) @ qml.Z(4) - 0.2 * qml.Y(3)


def fixed_gates(_):
    for k, gate in enumerate((qml.X, qml.Y, qml.Z, qml.H, qml.S, qml.T, qml.SX, qml.Identity)):
        gate(k % 5)
    for k, gate in enumerate((qml.CNOT, qml.CY, qml.CZ, qml.CH, qml.SWAP, qml.ISWAP, qml.ECR)):
        gate([k % 5, (k + 2) % 5])
    qml.SISWAP([4, 3])
    qml.Barrier([0, 1])
    qml.Toffoli([4, 0, 2])
    qml.CSWAP([1, 4, 3])
    qml.CCZ([2, 3, 0])
    qml.MultiControlledX([3, 1, 0, 4], control_values=[0, 1, 0])
    qml.QubitCarry([0, 1, 2, 3])


def rotations(x):
    for k, gate in enumerate((qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.U1)):
        gate(x[k], k)
    qml.Rot(*x[5:8], 4)
    qml.U2(*x[8:10], 3)
    qml.U3(*x[10:13], 2)
    two = (qml.CRX, qml.CRY, qml.CRZ, qml.CPhase, qml.CPhaseShift01, qml.PSWAP, qml.IsingXX)
    for k, gate in enumerate((*two, qml.IsingYY, qml.IsingZZ, qml.IsingXY)):
        gate(x[13 + k], [k % 5, (k + 1 + k // 5) % 5])
    qml.CRot(*x[23:26], [3, 1])
    qml.MultiRZ(x[26], [4, 0, 2])
    qml.GlobalPhase(x[27])
    for k, word in enumerate(("XZY", "YYZ", "IXZ", "III", "XXX", "YYY")):
        qml.PauliRot(x[28 + k], word, [(k + 2) % 5, (k + 3) % 5, (k + 4) % 5])


def chemistry(x):
    qml.SingleExcitation(x[0], [4, 3])
    qml.SingleExcitationPlus(x[1], [0, 2])
    qml.DoubleExcitation(x[2], [3, 0, 4, 2])
    qml.DoubleExcitationMinus(x[3], [1, 2, 3, 4])
    qml.OrbitalRotation(x[4], [0, 1, 2, 3])
    qml.FermionicSWAP(x[5], [1, 4])
    qml.FermionicSingleExcitation(x[6], [1, 2, 3])
    qml.BasisRotation([0, 1, 2, 3], U[2])


def composites(x):
    qml.adjoint(qml.S(0))
    qml.adjoint(qml.SX)(1)
    qml.adjoint(qml.Rot(*x[:3], 2))
    qml.ctrl(qml.IsingXY(x[3], [0, 4]), [2, 1], [0, 1])
    qml.ctrl(qml.GlobalPhase, 3)(x[4])
    qml.ctrl(qml.adjoint(qml.DoubleExcitation(x[5], [0, 1, 3, 4])), 2)
    qml.RX(x[6], 0) @ qml.CNOT([0, 1]) @ qml.RY(x[7], 1)
    qml.RY(x[8], 3) ** 3
    qml.pow(qml.ISWAP([0, 1]), -3)
    qml.pow(qml.X(2), 0.3)
    qml.exp(qml.X(0) @ qml.Z(3), 0.3j)
    qml.evolve(qml.Y(1) @ qml.X(2), x[9])
    qml.evolve(0.3 * qml.X(0) + qml.Z(0) @ qml.Y(4), x[10])
    qml.apply(qml.T(4))


def matrices(x):
    qml.SpecialUnitary(x[:3], 4)
    qml.QubitUnitary(U[1], 3)
    qml.QubitUnitary(U[2], [4, 1])
    qml.ControlledQubitUnitary(U[3], wires=[1, 3, 0, 2], control_values=[0])
    qml.adjoint(qml.QubitUnitary(np.eye(4)[[2, 0, 3, 1]], [0, 2]))
    qml.DiagonalQubitUnitary(np.exp(1j * X[:4]), [2, 4])


def templates(x):
    qml.AngleEmbedding(x[:3], [0, 2, 4], rotation="Y")
    qml.StronglyEntanglingLayers(x[3:12].reshape(1, 3, 3), [1, 2, 3])
    qml.QFT([3, 1, 4])
    qml.GroverOperator([0, 1, 2])
    qml.ApproxTimeEvolution(H, x[12], 2)
    qml.TrotterProduct(H, x[13], order=2)
    qml.Permute([2, 0, 1], [0, 1, 2])
    qml.BasisState(np.array([1, 0]), [3, 4])


def circuit_of(gates, measure, **options):
    @qnode(5, **options)
    def circuit(x):
        for wire in range(5):
            qml.RY(X[wire], wire)
            qml.RZ(X[-wire], wire)
        gates(x)
        return measure()

    return circuit


FAMILIES = [fixed_gates, rotations, chemistry, composites, matrices, templates]


@pytest.mark.parametrize("gates", FAMILIES)
def test_amplitudes(gates):
    check(circuit_of(gates, qml.state), X)


@pytest.mark.parametrize(
    ("gates", "method"),
    [(rotations, "adjoint"), (rotations, "parameter-shift"), (chemistry, "parameter-shift")],
)
def test_gradients(gates, method):
    ours = barejax.grad(circuit_of(gates, lambda: qml.expval(H), diff_method=method))(X)
    assert_same(ours, reference_gradient(circuit_of(gates, lambda: qml.expval(H)), X))


def test_matrices_that_are_arguments():
    @qnode(3)
    def circuit(one, two):
        qml.H(0)
        qml.QubitUnitary(one, 2)
        qml.adjoint(qml.QubitUnitary(two, [2, 0]))
        return qml.state()

    compiled = barejax.jit(circuit)
    for two in (U[2], np.eye(4, dtype=complex)[::-1]):
        assert_same(compiled(U[1], two), circuit(U[1], two))
    with pytest.raises(barejax.Error, match="QubitUnitary is not unitary"):
        compiled(U[1], 2 * U[2])


def test_a_basis_rotation_by_a_run_time_reflection():
    @qnode(2)
    def circuit(matrix):
        qml.X(0)
        qml.BasisRotation([0, 1], matrix)
        return qml.state()

    check(circuit, np.array([[0.6, 0.8], [0.8, -0.6]]))


def test_state_preparation():
    @qnode(4)
    def circuit(features, bits):
        qml.AmplitudeEmbedding(features, [2, 0], normalize=True)
        qml.BasisState(bits, [1])
        qml.StatePrep(U[1][0], [3])
        qml.CRX(0.3, [0, 1])
        return qml.state()

    check(circuit, X[:4], np.array([1]))


def test_an_operator_of_the_users():
    class Flip(qml.operation.Operation):
        def __init__(self, angle, wires, times):
            super().__init__(angle, wires=wires)
            self.hyperparameters["times"] = times

        @staticmethod
        def compute_decomposition(angle, wires, times):
            return [qml.CRY(angle, wires) for _ in range(times)]

    @qnode(3)
    def circuit(x):
        qml.H(0)
        for i in range(2):
            Flip(x, [i, i + 1], times=3)
        return qml.probs()

    check(circuit, 0.4)


def test_batches_of_parameters():
    @qnode(2)
    def circuit(x, y):
        qml.AngleEmbedding(x, [0, 1])
        qml.CRY(y, [0, 1])
        return qml.expval(qml.Z(1)), qml.probs()

    batch = X[:6].reshape(3, 2)
    check(circuit, batch, 0.7)
    mapped = barejax.jit(jax.vmap(circuit, (0, None)))(batch, 0.7)
    assert_same(mapped, circuit(batch, 0.7))


@pytest.mark.parametrize("wires", [None, ["b", 7, "a", 3], [3, 7, "a", "b"]])
def test_labels(wires):
    @qnode(wires)
    def circuit(x):
        qml.RX(x, 7)
        qml.CRY(2 * x, [7, "a"])
        for label in ["a", "b"]:
            qml.RY(x, label)
        return qml.state(), qml.probs(["b", 3, 7])

    check(circuit, 0.5)


@pytest.mark.parametrize("wires", [None, [2, 1, 0]])
def test_a_loop_over_wires_that_are_not_positions(wires):
    @qnode(wires)
    def circuit(x):
        for i in range(2, -1, -1):
            qml.RX(x * (i + 1), i)
        return qml.state()

    check(circuit, 0.5)


def test_a_matrix_on_many_wires():
    @qnode(10)
    def circuit(matrix):
        qml.H(4)
        qml.QubitUnitary(matrix, [7, 4, 0, 9, 1, 8, 2, 6, 3])
        return qml.state()

    check(circuit, unitary_group.rvs(512, random_state=0))
