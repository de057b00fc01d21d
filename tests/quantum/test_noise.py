"""Density matrices and channels, against `default.mixed`."""

import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_follows, assert_same, check

import barejax
from barejax.quantum.program import adjoint

KRAUS = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 4, 2)).view(complex)[..., 0])[0]


def mixed(wires, **options):
    return qml.qnode(qml.device("default.mixed", wires=wires, seed=0), **options)


def noisy(measure, **options):
    @mixed(3, **options)
    def circuit(x):
        qml.StatePrep(np.array([0.6, 0.8j]), 2)
        for i in range(3):
            qml.Rot(x, i + 1, 0.4, i)
            qml.DepolarizingChannel(x / 4, i)
            qml.CRY(x, [i, (i + 1) % 3])
        return measure()

    return circuit


def test_every_channel():
    @mixed(3)
    def circuit(p):
        qml.QubitDensityMatrix(np.array([[0.7, 0.2j], [-0.2j, 0.3]]), 1)
        qml.RY(0.9, 0)
        qml.IsingXY(0.7, [0, 2])
        for k, channel in enumerate(
            [qml.BitFlip, qml.PhaseFlip, qml.AmplitudeDamping, qml.PhaseDamping]
        ):
            channel(p, k % 3)
        qml.GeneralizedAmplitudeDamping(p, 0.4, 2)
        qml.ResetError(0.1, p, 0)
        qml.PauliError("ZY", p, [2, 1])
        qml.ThermalRelaxationError(0.2, 1.5, 1.0, 0.3, 1)
        qml.QubitChannel(list(KRAUS.reshape(3, 4, 4)), [2, 0])
        return qml.state()

    check(circuit, 0.3)


def test_exact_measurements():
    def measure():
        observable = qml.Hermitian(np.array([[1, 2j], [-2j, 0]]), 1) @ qml.X(0) + 2 * qml.Y(2)
        of_state = qml.density_matrix([2, 0]), qml.purity([0, 1]), qml.vn_entropy(1)
        return *of_state, qml.expval(observable), qml.var(observable), qml.probs(op=qml.Y(1))

    check(noisy(measure), 0.8)


def test_shots_with_and_without_measurements_within():
    def measure():
        outcome = qml.measure(0, reset=True)
        qml.cond(outcome, qml.H)(1)
        qml.BitFlip(0.2, 0)
        return qml.probs([0, 1, 2])

    for each in (lambda: qml.probs([0, 1, 2]), measure):
        probs = barejax.jit(noisy(each, shots=4000))(0.8)
        exact = qml.QNode(noisy(each).func, qml.device("default.mixed", wires=4))(0.8)
        assert_follows(np.round(4000 * probs), exact)


def slope_of(function, x):
    return (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


def test_gradients_with_shots():
    def measure():
        return qml.expval(qml.X(0) + qml.Z(2))

    gradient = barejax.grad(noisy(measure, shots=1000))
    slopes = np.array([gradient(0.8) for _ in range(100)])
    assert slopes.std() > 1e-3
    assert abs(slopes.mean() - slope_of(noisy(measure), 0.8)) < 4 * slopes.std() / 10


@pytest.mark.parametrize("checkpoint_bytes", [0, 1 << 20])
def test_gradients_through_channels_that_have_no_inverse(checkpoint_bytes, monkeypatch):
    monkeypatch.setattr(adjoint, "_CHECKPOINT_BYTES", checkpoint_bytes)

    @mixed(2)
    def circuit(x):
        for i in range(15):
            qml.RX(x * i, 0)
            qml.CRY(x, [0, 1])
            qml.PhaseFlip(0.5, 0)
        return qml.expval(qml.Z(1))

    assert_same(barejax.grad(circuit)(0.3), slope_of(circuit, 0.3), 1e-7)


def test_a_second_derivative():
    circuit = noisy(lambda: qml.expval(qml.Z(1)))
    expected = (circuit(0.8 + 1e-4) - 2 * circuit(0.8) + circuit(0.8 - 1e-4)) / 1e-8
    assert_same(barejax.jit(jax.jacfwd(jax.grad(circuit)))(0.8), expected, 1e-6)


def test_a_noise_model():
    model = qml.NoiseModel({qml.noise.op_eq(qml.CRY): qml.noise.partial_wires(qml.BitFlip, 0.1)})
    check(qml.add_noise(noisy(lambda: qml.expval(qml.Z(1))), model), 0.8)


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        (lambda p: qml.BitFlip(p + 1, 0), "probability outside"),
        (lambda p: qml.adjoint(lambda: qml.BitFlip(p, 0))(), "a channel is not unitary"),
        (lambda p: qml.PauliError("X" * 6, 0.1, range(6)), "the most is 5"),
    ],
)
def test_refusals(gates, message):
    with pytest.raises(barejax.Error, match=message) as caught:
        barejax.jit(mixed(6)(lambda p: (gates(p), qml.probs(0))[1]))(0.5)
    assert caught.value.location.file == __file__
