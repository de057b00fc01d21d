import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_follows, qnode
from scipy.stats import unitary_group

import barejax

qirrunner = pytest.importorskip("qirrunner")


def exported(tmp_path, function, *examples):
    return barejax.export(function, *examples, name="main", out=tmp_path, kind="qir").files[0]


def run(path, shots):
    """For each shot, the numbers that it has recorded."""
    handler = qirrunner.OutputHandler()
    qirrunner.run(str(path), shots=shots, rng_seed=1, output_fn=handler.handle)
    found = []
    for shot in handler.get_output().split("START")[1:]:
        rows = [line.split("\t") for line in shot.splitlines()]
        values = [x[2] for x in rows if x[0] == "OUTPUT" and x[1] not in ("ARRAY", "TUPLE")]
        found.append([float({"true": 1, "false": 0}.get(x, x)) for x in values])
    return found


def histogram(bits):
    bits = np.array(bits, int)
    return np.bincount(bits @ 2 ** np.arange(bits.shape[1])[::-1], minlength=2 ** bits.shape[1])


def test_every_kind_of_gate_keeps_its_statistics(tmp_path):
    def block(x):
        for i in range(2):
            qml.Rot(x[i], 0.3, x[2], i)
            qml.SX(i + 1)
            qml.IsingXY(x[1], [i, 2])
        qml.PhaseShift(x[0], 1)
        qml.SWAP([0, 2])
        qml.PauliRot(x[2], "YZX", [2, 0, 1])
        qml.GlobalPhase(x[1])
        qml.H(0)

    @qnode(4)
    def circuit(x):
        qml.StatePrep(np.array([0.6, 0.8j]), 3)
        block(x)
        qml.ctrl(qml.adjoint(block), 3, 0)(x[::-1])
        qml.DoubleExcitation(x[0], [2, 0, 1, 3])
        qml.QubitUnitary(unitary_group.rvs(4, random_state=0), [3, 1])
        qml.MultiControlledX([0, 1, 3, 2], control_values=[1, 0, 1])
        for i in range(4):
            qml.RY(x[i % 3], i)
        return qml.probs([2, 0, 3, 1])

    x = np.array([0.9, -1.3, 2.1])
    shots = np.array(run(exported(tmp_path, circuit, x), 3000))
    assert_follows(histogram(shots), circuit(x))


def test_loops_and_branches_on_measurements_are_kept(tmp_path):
    @qnode(2)
    def circuit(x, turns):
        attempts, done = 0, False
        while not done:
            for _ in range(turns):
                qml.RY(x / turns, 0)
                qml.CNOT([0, 1])
                qml.CNOT([0, 1])
            done = qml.measure(0, reset=True)
            attempts += 1
        if attempts % 2:
            qml.X(1)
        qml.H(1)
        return attempts, qml.expval(qml.X(1))

    path = exported(tmp_path, circuit, np.pi / 3, 50)
    text = path.read_text()
    assert text.count("call void @__quantum__qis__ry__body") == 1
    assert "cnot" not in text
    assert '"qir_profiles"="adaptive_profile"' in text
    attempts, bits = np.array(run(path, 1000), int).T
    assert (bits == attempts % 2).all()
    chances = 0.25 * 0.75 ** np.arange(7)
    assert_follows(np.bincount(np.minimum(attempts, 8))[1:], [*chances, 1 - chances.sum()])


def test_a_failed_postselection_records_nothing(tmp_path):
    @qnode(2)
    def circuit():
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0, postselect=1)
        return qml.sample(wires=1)

    shots = run(exported(tmp_path, circuit), 100)
    assert {tuple(shot) for shot in shots} == {(1,), ()}
    assert "int64_t main(void);" in (tmp_path / "main.h").read_text()


def test_more_qubits_than_a_state_vector_holds(tmp_path):
    @qnode(50)
    def ghz():
        qml.H(0)
        for i in range(49):
            qml.CNOT([i, i + 1])
        return qml.sample()

    shots = run(exported(tmp_path, lambda: ghz()), 20)
    assert {sum(shot) for shot in shots} == {0, 50}


@pytest.mark.parametrize(
    ("measure", "wrap", "example", "message"),
    [
        (qml.state, None, 0.1, "hardware cannot make this `qml.state`"),
        (lambda: qml.expval(qml.X(0) + qml.Z(0)), None, 0.1, "in both X and Z"),
        (qml.probs, lambda c: lambda x: 2 * c(x), 0.1, "cannot compute with the results"),
        (qml.probs, lambda c: lambda x: (c(x), c(x)), 0.1, "one run of one QNode"),
        (qml.probs, lambda c: lambda x: x, 0.1, "returns a QNode's result"),
        (qml.probs, None, jax.ShapeDtypeStruct((), float), "must be a value"),
    ],
)
def test_refusals(tmp_path, measure, wrap, example, message):
    @qnode(1)
    def circuit(x):
        qml.RX(x, 0)
        return measure()

    with pytest.raises(barejax.Error, match=message):
        exported(tmp_path, wrap(circuit) if wrap else circuit, example)
