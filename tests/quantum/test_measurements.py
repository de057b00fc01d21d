"""Terminal measurements, exact and sampled, and measurements within a circuit."""

import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_follows, assert_same, check, qnode

import barejax

_M = np.random.default_rng(0).normal(size=(4, 4, 2)).view(complex)[..., 0]
MATRIX = _M + _M.conj().T
SUM = 0.5 * qml.X(0) @ qml.Y(2) - 1.5 * qml.Z(1) + 0.3 * qml.Z(0) @ qml.Z(2) + 2 * qml.I(1)


def entangle(x):
    for wire in range(3):
        qml.Rot(x, wire + 1, 0.4, wire)
    qml.CNOT([0, 1])
    qml.CRY(x, [1, 2])


def measuring(measure, **options):
    @qnode(3, **options)
    def circuit(x):
        entangle(x)
        return measure(x)

    return circuit


def test_exact_measurements():
    def measure(x):
        mixed = qml.Hermitian(MATRIX, [2, 0]) @ qml.Y(1) + x * qml.Hadamard(0)
        sparse = qml.SparseHamiltonian(SUM.sparse_matrix([0, 1, 2]), [0, 1, 2])
        observables = [SUM, mixed, qml.Projector([1, 0], [1, 2]), qml.X(0) @ qml.Z(1) @ qml.X(0)]
        return {
            "a": [qml.expval(observable) for observable in (*observables, sparse)],
            "b": [qml.var(observable) for observable in observables],
            "c": (qml.probs([2, 0]), qml.probs(op=qml.Y(1) @ qml.X(0)), qml.probs()),
            "d": (qml.density_matrix([2, 1]), qml.purity(0), qml.vn_entropy([1], log_base=2)),
            "e": qml.mutual_info([2], [1, 0], log_base=3),
        }

    check(measuring(measure), 0.8)


def test_observables_of_run_time_values():
    @qnode(3)
    def circuit(i, j, weights, matrix):
        entangle(0.8)
        hamiltonian = qml.Hamiltonian(weights, [qml.X(0), qml.Z(i) @ qml.Z(j)])
        hermitian = qml.Hermitian(matrix, [(i + 1) % 3, i])
        return qml.expval(hamiltonian), qml.var(hermitian), qml.probs([j])

    compiled = barejax.jit(circuit)
    for i, j in ((0, 2), (1, 1), (2, 0)):
        arguments = i, j, np.array([0.3, -1.2]), MATRIX
        assert_same(compiled(*arguments), circuit(*arguments))


def test_sampled_statistics():
    def measure(_):
        hermitian = qml.Hermitian(MATRIX, [2, 0])
        observables = [SUM, hermitian, qml.Z(0) + 2 * qml.Y(1)]
        return [qml.expval(x) for x in observables], [qml.var(x) for x in observables]

    shots = 200_000
    means, variances = barejax.jit(measuring(measure, shots=shots))(0.8)
    exact_means, exact_variances = measuring(measure)(0.8)
    assert np.all(
        np.abs(np.subtract(means, exact_means)) < 5 * np.sqrt(exact_variances) / shots**0.5
    )
    np.testing.assert_allclose(variances, exact_variances, rtol=0.03)


def test_samples_and_counts():
    def measure(_):
        word = qml.X(0) @ qml.Y(2)
        return qml.sample(), qml.counts(wires=[2, 0]), qml.probs([1]), qml.counts(word)

    samples, counts, probs, signs = barejax.jit(measuring(measure, shots=5000))(0.8)
    assert samples.shape == (5000, 3)
    assert_follows(np.bincount(samples @ [4, 2, 1]), measuring(lambda _: qml.probs())(0.8))
    # They come from the same shots.
    pairs = np.bincount(samples[:, [2, 0]] @ [2, 1])
    assert counts == {f"{k:02b}": count for k, count in enumerate(pairs)}
    assert_same(probs[1], samples[:, 1].mean())
    mean = measuring(lambda _: qml.expval(qml.X(0) @ qml.Y(2)))(0.8)
    assert_follows([signs[-1], signs[1]], [1 - mean, 1 + mean])


def test_shots_have_pennylanes_shapes_and_correlations():
    @qnode(2, shots=[20, (30, 2)])
    def bell():
        qml.H(0)
        qml.CNOT([0, 1])
        return qml.sample(qml.X(0)), qml.sample(qml.X(1)), qml.sample(wires=0), qml.expval(qml.Y(0))

    results = barejax.jit(bell)()
    assert jax.tree.map(np.shape, results) == jax.tree.map(np.shape, bell())
    assert all((first == second).all() and first.std() > 0 for first, second, *_ in results)


def test_counts_inside_compiled_code():
    @qnode(2, shots=100)
    def circuit(keeps_zeros):
        qml.X(1)
        return qml.counts(all_outcomes=keeps_zeros)

    compiled = barejax.jit(lambda: (circuit(False)["01"], circuit(False), circuit(True)))
    assert compiled() == (100, {"01": 100}, {"00": 0, "01": 100, "10": 0, "11": 0})


def test_shots_as_an_argument():
    def run(shots):
        circuit = measuring(lambda _: (qml.sample(), qml.probs(1)), shots=shots)
        return circuit(0.8)

    compiled = barejax.jit(run)
    for shots in (1, 7, 4000):
        samples, probs = compiled(shots)
        assert samples.shape == (shots, 3)
        assert_same(probs[1], samples[:, 1].mean())
    assert_follows(np.bincount(samples @ [4, 2, 1]), measuring(lambda _: qml.probs())(0.8))
    assert compiled.cache_info().compiles == 1


def adaptive(measure, **options):
    @qnode(None, **options)
    def circuit(x):
        entangle(x)
        first = qml.measure(0, reset=True)
        qml.cond(first, qml.RX, qml.RY)(2 * x, 1)
        second = qml.measure(1)
        qml.CRX(1.0, [1, 2])
        qml.measure(2, postselect=1, reset=True)
        qml.cond(~first & second, qml.Hadamard)(2)
        qml.cond(first + second == 2, qml.RY)(x, 0)
        return measure(first, second)

    return circuit


def statistics(first, second):
    of_state = qml.probs([0, 1, 2]), qml.var(qml.X(2))
    of_bits = qml.probs(op=[first, second]), qml.expval(first + second), qml.var(first)
    return *of_state, *of_bits, qml.expval(~(first + second)), qml.expval(~(first * second))


def test_exact_results_are_the_mean_over_outcomes():
    check(adaptive(statistics), 0.8)


def test_shots_through_measurements_and_postselection():
    sampled = adaptive(lambda *bits: (qml.probs([0, 1, 2]), qml.counts(list(bits))), shots=8000)
    (probs, counts), exact = barejax.jit(sampled)(0.8), adaptive(statistics)(0.8)
    assert_follows(np.round(8000 * probs), exact[0])
    assert_follows([counts.get(f"{k:02b}", 0) for k in range(4)], exact[2])


def test_branches_that_measure_more_or_less_often():
    @qnode(2)
    def circuit(x):
        qml.RY(x, 0)
        if qml.measure(0):
            qml.RY(x, 1)
            assert qml.measure(0), "this branch cannot happen"
        return qml.expval(qml.Z(1))

    one = np.sin(0.4) ** 2
    assert_same(barejax.jit(circuit)(0.8), 1 - one + one * np.cos(0.8))


def test_the_mean_over_many_outcomes_and_over_a_loop_of_run_time_length():
    def circuit(x, count):
        for _ in range(count):
            qml.RY(x, 0)
            qml.measure(0)
        return qml.expval(qml.Z(0))

    for options in ({}, {"static_argnums": 1}):
        compiled = barejax.value_and_grad(qnode(1)(circuit), **options)
        expected = np.cos(0.4) ** 13, -13 * np.sin(0.4) * np.cos(0.4) ** 12
        assert_same(compiled(0.4, 13), expected)
    one_run = qnode(1, mcm_method="single-branch-statistics")(circuit)
    assert_same(abs(barejax.jit(one_run)(0.4, 100)), 1.0)


def test_negation_of_a_tally_is_logical_and_of_another_number_bitwise():
    @qnode(None)
    def circuit(x):
        fired = 0
        for i in range(2):
            qml.RY(x, i)
            fired = fired + qml.measure(i)
        qml.cond(~fired, qml.X)(2)
        qml.cond(~(fired % 2), qml.RY)(0.3 * (~(1 * (x > 0)) & 3), 2)
        return qml.expval(qml.Z(2))

    for wires in (None, 5):
        check(qnode(wires)(circuit.func), np.float64(1.0))


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
def test_shots_of_a_sum_of_many_words(name):
    random, letters = np.random.default_rng(0), [qml.X, qml.Y, qml.Z]
    words = [letters[a](0) @ letters[b](2) for a in range(3) for b in range(3)] + [qml.Y(1)]
    observable = qml.dot(random.normal(size=10), words) + qml.Hermitian(MATRIX, [1, 0]) + qml.I(0)
    exact = qml.QNode(measuring(lambda _: qml.expval(observable)).func, qml.device(name, seed=0))
    compiled = barejax.jit(qml.set_shots(exact, 2000))
    means = np.array([compiled(0.8) for _ in range(100)])
    assert 0.01 < means.std() < 0.2
    assert abs(means.mean() - exact(0.8)) < 4 * means.std() / 10


def test_logic_on_outcomes_that_means_the_same_either_way():
    @qnode(3)
    def circuit(x):
        parity, number = 0, 0
        for i in range(2):
            qml.RY(x, i)
            outcome = qml.measure(i)
            parity ^= outcome
            number = number << 1 | outcome
        qml.cond(parity | (number == 3), qml.X)(2)
        return qml.expval(qml.Z(2))

    assert_same(barejax.jit(circuit)(0.8), 2 * np.cos(0.4) ** 4 - 1)


def test_samples_have_the_dtype_that_is_asked_for():
    circuit = qnode(1, 3)(lambda: (qml.sample(dtype="float32"), qml.sample(qml.Z(0), dtype="int8")))
    assert [x.dtype for x in barejax.jit(circuit)()] == [x.dtype for x in circuit()]


def test_a_returned_outcome_comes_with_its_own_state():
    @qnode(5)
    def circuit(x):
        qml.RY(x, 3)
        qml.CNOT([3, 0])
        return qml.measure(3), qml.expval(qml.Z(0))

    @barejax.jit
    def many(x):
        ones, worst = 0, 0.0
        for _ in range(4000):
            bit, z = circuit(x)
            ones, worst = ones + int(bit), max(worst, abs(z + 2 * bit - 1))
        return ones, worst

    ones, worst = many(1.0)
    assert worst < 1e-12
    assert_follows([ones, 4000 - ones], [np.sin(0.5) ** 2, np.cos(0.5) ** 2])


@pytest.mark.parametrize("shots", [None, 10])
def test_an_impossible_postselection(shots):
    @qnode(1, shots=shots)
    def circuit(x):
        qml.RX(x, 0)
        qml.measure(0, postselect=1)
        return qml.expval(qml.Z(0))

    compiled = barejax.jit(circuit)
    assert_same(compiled(0.1), -1.0)
    with pytest.raises(barejax.Error, match="probability zero"):
        compiled(0.0)
