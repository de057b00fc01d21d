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


def test_a_jacobian_around_a_compiled_circuit_with_shots():
    slopes = jax.jacfwd(barejax.jit(circuit_of(weighted, shots=100_000)))(X)
    assert_same(slopes, reference_gradient(circuit_of(weighted), X), 0.02)


def test_shifted_tapes_share_their_code():
    text = barejax.jit(qml.gradients.param_shift(layered)).lower(X).as_text("mlir")
    assert text.count('"quantum.allocate"') == 1


def differences(function, x, step=1e-5):
    units = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(np.asarray(function(x + h)) - function(x - h)) / (2 * step) for h in units]
    return np.moveaxis(slopes, 0, -1).reshape(*np.shape(slopes)[1:], *x.shape)


def test_at_a_constant_angle():
    circuit = circuit_of(weighted)
    assert_same(barejax.jit(lambda: jax.grad(circuit)(X))(), reference_gradient(circuit, X))


def with_matrices(x):
    qml.RY(0.4, 1)
    qml.SpecialUnitary(x[:3], 0)
    qml.ctrl(qml.evolve(x[0] * qml.X(0) @ qml.Y(2) + x[3] * qml.Z(0), 3 * x[1]), 1)
    qml.adjoint(qml.QubitUnitary(qml.math.diag(qml.math.exp(1j * x)), [2, 0]))
    qml.H(2)
    return qml.expval(qml.Y(0) @ qml.Z(2) + qml.X(0))


@pytest.mark.parametrize("shots", [None, 10])
def test_through_matrices_and_exponentials(shots):
    """A matrix has no rule of shifts, so its derivative is exact with shots too."""
    expected = differences(qnode(3)(with_matrices), X)
    assert_same(barejax.grad(qnode(3, shots)(with_matrices))(X), expected, 1e-8)


def test_by_the_entries_of_a_matrix():
    @qnode(7)
    def circuit(matrix):
        qml.RY(0.7, 5)
        qml.RX(0.3, 1)
        qml.QubitUnitary(matrix, [5, 1])
        return qml.expval(qml.X(5) + qml.Z(1))

    assert_same(barejax.grad(circuit)(np.eye(4)), differences(circuit, np.eye(4)), 1e-8)


@pytest.mark.parametrize(
    ("outer", "inner", "options"),
    [
        (jax.jacfwd, jax.grad, {}),
        (jax.jacrev, jax.grad, {}),
        (jax.jacrev, jax.jacfwd, {}),
        (jax.jacfwd, jax.grad, {"shots": 5}),
    ],
)
def test_second_derivatives(outer, inner, options):
    expected = reference_gradient(qml.grad(circuit_of(weighted)), X)
    assert_same(barejax.jit(outer(inner(circuit_of(weighted, **options))))(X), expected)


def test_a_hessian_through_matrices_measurements_and_a_loop_of_run_time_length():
    @qnode(3)
    def circuit(x, count):
        for i in range(count):
            qml.RX(x[i], 0)
            qml.QubitUnitary(qml.math.diag(qml.math.exp(1j * x)), [0, 1])
        qml.cond(qml.measure(0), qml.RY)(x[2], 1)
        return qml.expval(qml.X(1))

    expected = differences(lambda x: differences(lambda y: circuit(y, 2), x, 1e-4), X, 1e-4)
    assert_same(barejax.jit(jax.hessian(circuit))(X, 2), expected, 1e-6)


@qnode(3)
def layered(x, data=0.3):
    qml.RY(data, 0)
    qml.Rot(x[0], x[1] * x[2], 0.2, 1)
    qml.CNOT([1, 0])
    qml.RX(x[3], 0)
    qml.RY(x[0], 1)
    return qml.expval(qml.Z(0) @ qml.X(1))


@pytest.mark.parametrize(
    "transformed",
    [
        qml.metric_tensor(layered),
        qml.metric_tensor(layered, approx="block-diag"),
        qml.metric_tensor(layered, approx="diag"),
        qml.adjoint_metric_tensor(layered),
        qml.gradients.param_shift(layered),
    ],
)
def test_metric_tensors_and_gradient_transforms(transformed):
    expected = transformed(qml.numpy.array(X, requires_grad=True), 0.9)
    assert_same(barejax.jit(transformed)(X, 0.9), expected)


def test_the_natural_gradient_in_a_loop():
    @barejax.jit
    def descend(x, steps):
        optimiser = qml.QNGOptimizerQJIT(stepsize=0.05, lam=0.01)
        for _ in range(steps):
            x = optimiser.step(layered, x, None)[0]
        return x

    expected, optimiser = qml.numpy.array(X), qml.QNGOptimizer(stepsize=0.05, lam=0.01)
    for _ in range(3):
        expected = optimiser.step(layered, expected)
    assert_same(descend(X, 3), expected)


def test_requires_grad_is_not_ignored():
    compiled = barejax.jit(lambda x, y: qml.grad(layered)(x, y))
    assert_same(compiled(X, np.array(0.9)), reference_gradient(layered, X, 0.9))
    marked = qml.numpy.array(X, requires_grad=False), qml.numpy.array(0.9)
    with pytest.raises(barejax.Error, match="requires_grad"):
        compiled(*marked)
    named = barejax.jit(lambda x, y: qml.grad(layered, argnums=1)(x, y))
    assert_same(named(*marked), qml.grad(layered)(*marked))


def random_walk(x):
    while not qml.measure(0):
        qml.RY(x[0], 0)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (circuit_of(weighted, diff_method=None), "diff_method=None has no derivative"),
        (circuit_of(weighted, diff_method="adjoint", shots=5), "shots and diff_method='adjoint'"),
        (qnode(1)(random_walk), "follows random outcomes"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(barejax.Error, match=message) as caught:
        barejax.grad(function)(X)
    assert caught.value.location.file == __file__
