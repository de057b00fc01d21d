import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, qnode, reference_gradient

import barejax

X = np.array([0.4, -1.1, 0.7, 0.3])


def circuit_of(measure, **options):
    @qnode(3, **options)
    def circuit(x):
        for i in range(3):
            qml.RY(x[i] * x[3], i)
            qml.CRX(x[i] + 1, [i, (i + 1) % 3])
        return measure(x)

    return circuit


def weighted(x):
    return qml.expval(qml.Hamiltonian([x[0] ** 2, 1.0], [qml.Z(0), qml.X(1) @ qml.Y(2)]))


@pytest.mark.parametrize(
    ("method", "tolerance"), [("adjoint", 1e-9), ("parameter-shift", 1e-9), ("finite-diff", 1e-6)]
)
def test_jacobians_in_both_modes(method, tolerance):
    def measure(x):
        return weighted(x), qml.var(qml.Y(1)), qml.probs([2, 0])

    def joined(x, circuit):
        return qml.math.hstack(circuit(x))

    ours = circuit_of(measure, diff_method=method)
    expected = reference_gradient(joined, X, circuit_of(measure))
    both = barejax.jit(lambda x: [jac(joined)(x, ours) for jac in (jax.jacrev, jax.jacfwd)])
    assert_same(both(X), [expected] * 2, tolerance)


def test_parameter_shift_with_shots():
    gradient = barejax.grad(circuit_of(weighted, shots=2000))
    samples = np.array([gradient(X) for _ in range(50)])
    errors = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(errors > 1e-4)
    assert np.all(
        np.abs(samples.mean(axis=0) - reference_gradient(circuit_of(weighted), X)) < 4 * errors
    )


def test_through_the_classical_loop_around_a_circuit():
    circuit = circuit_of(weighted)

    def cost(x):
        total = 0.0
        while total < 1.5:
            total = total + circuit(x * (1 + total)) ** 2 + 0.3
        return total

    assert_same(barejax.grad(cost)(X), reference_gradient(cost, X))


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_through_measurements_and_a_prepared_state(method):
    def circuit(x):
        qml.AmplitudeEmbedding(x, [1, 0], normalize=True)
        qml.CRY(x[0], [0, 1])
        qml.cond(qml.measure(0, reset=True), qml.RX)(x[1], 1)
        qml.IsingXX(x[2], [0, 1])
        qml.measure(1, postselect=0)
        qml.RY(x[3], 0)
        return qml.expval(qml.Z(0))

    plain, step = qnode(None)(circuit), 1e-5
    expected = np.array([plain(X + h) - plain(X - h) for h in step * np.eye(4)]) / (2 * step)
    assert_same(barejax.grad(qnode(2, diff_method=method)(circuit))(X), expected, 1e-8)


def test_pennylanes_own_functions():
    circuit = circuit_of(weighted)

    def everything(x):
        value, slope = qml.value_and_grad(circuit)(x)
        pushed = qml.jvp(circuit, [x], [jnp.ones(4)])[1]
        pulled = qml.vjp(circuit, [x], [jnp.array(2.0)])[1][0]
        return value, slope, qml.grad(circuit, method="fd")(x), pushed, pulled

    slope = reference_gradient(circuit, X)
    expected = circuit(X), slope, slope, slope.sum(), 2 * slope
    assert_same(barejax.jit(everything)(X), expected, 1e-8)


def test_a_hessian_by_differences_of_the_gradient():
    circuit = circuit_of(weighted)
    hessian = barejax.jit(lambda x: qml.jacobian(qml.grad(circuit), method="fd")(x))
    assert_same(hessian(X), reference_gradient(qml.grad(circuit), X), 1e-7)


def test_jax_transformations_around_a_compiled_circuit():
    circuit = circuit_of(weighted)
    gradient, expected = jax.grad(barejax.jit(circuit)), reference_gradient(circuit, X)
    assert_same(gradient(X), expected)
    assert_same(jax.jit(gradient)(X), expected)


def random_walk(x):
    while not qml.measure(0):
        qml.RY(x[0], 0)
    return qml.expval(qml.Z(0))


def with_matrix(x):
    qml.QubitUnitary(jnp.diag(jnp.exp(1j * x[:2])), 0)
    return qml.expval(qml.X(0))


def with_exponential(x):
    qml.SpecialUnitary(x[:3], 0)
    return qml.expval(qml.X(0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (circuit_of(weighted, diff_method=None), "diff_method=None has no derivative"),
        (circuit_of(weighted, diff_method="adjoint", shots=5), "shots and diff_method='adjoint'"),
        (qnode(1)(random_walk), "follows random outcomes"),
        (qnode(1)(with_matrix), "the matrix of this operator depends"),
        (qnode(1)(with_exponential), "the matrix of this operator depends"),
        (lambda x: jax.grad(circuit_of(weighted))(x)[0], "only first derivatives"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(barejax.Error, match=message) as caught:
        barejax.grad(function)(X)
    assert caught.value.location.file == __file__
