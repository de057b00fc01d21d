"""How QNodes are found and traced, and what is refused."""

import re
import subprocess
import sys

import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, check, qnode

import barejax


def structured(x, n):
    @qml.for_loop(n)
    def spread(i, angle, total):
        qml.RY(angle, i % 3)
        return angle * 0.9, total + angle

    @qml.while_loop(lambda left: left > 0.2)
    def shrink(left):
        qml.CRX(left, [0, 2])
        return left / 2

    @qml.cond(x > 1)
    def choose():
        qml.X(1)

    @choose.else_if(x > 0.5)
    def choose():
        qml.H(1)

    @choose.otherwise
    def choose():
        qml.S(0)

    shrink(spread(x, 0.0)[1])
    choose()
    return qml.state()


@pytest.mark.parametrize("capture", ["ast", "bytecode", "trace"])
def test_pennylanes_control_flow(capture):
    circuit = qnode(3)(structured)
    compiled = barejax.jit(circuit, capture=capture)
    for arguments in ((1.2, 4), (0.7, 1), (0.1, 0)):
        assert_same(compiled(*arguments), circuit(*arguments))
    assert compiled.cache_info().compiles == 1


def test_qjit_and_single_precision():
    circuit = qml.qnode(qml.device("lightning.qubit", wires=3))(structured)
    expected = circuit(0.7, 5)
    with jax.enable_x64(False):
        narrow = barejax.jit(circuit)(0.7, 5)
        assert narrow.dtype == np.complex64
        assert_same(narrow, expected, 1e-6)
        if "barejax" not in qml.compiler.available_compilers():
            pytest.skip("barejax is not installed, so PennyLane cannot find its entry points")
        assert_same(qml.qjit(compiler="barejax")(circuit)(0.7, 5), expected)


def test_nothing_stays_intercepted():
    def hooks():
        return qml.QNode.__call__, type(qml.RX).__call__, qml.QueuingManager.recording()

    before = hooks()
    with pytest.raises(barejax.Error):
        barejax.jit(qnode(1)(lambda: qml.expval(qml.Z(4))))()
    assert hooks() == before
    assert not qml.compiler.active()
    code = "import sys, barejax; barejax.jit(abs); assert 'pennylane' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_operators_that_loops_collect_or_carry():
    @qnode(3)
    def circuit(x):
        terms, total = [], qml.Z(0)
        for i in range(3):
            last = qml.RX(x * i, i)
            terms.append(qml.Y(i))
        for i in range(1, 3):
            total = total + x * qml.Z(i)
        for _ in range(3):
            gate = qml.RY(x, 0)
        qml.apply(last)
        qml.apply(gate)
        return qml.expval(qml.sum(*terms)), qml.expval(total)

    check(circuit, 0.6)


def test_run_time_control_values():
    @qnode(3)
    def circuit(bit):
        qml.H(0)
        qml.ctrl(qml.RY, 0, bit)(0.4, 1)
        qml.ctrl(qml.RX(0.9, 2), [0, 1], [1, bit])
        return qml.state()

    compiled = barejax.jit(circuit)
    for bit in (0, 1):
        assert_same(compiled(bit), circuit(bit))


def test_sizes_may_be_symbolic():
    @qnode(2)
    def circuit(angles):
        for angle in angles:
            qml.RX(angle, 0)
            qml.CRY(angle, [0, 1])
        return qml.expval(qml.Z(1))

    compiled = barejax.value_and_grad(circuit, shapes=("n",))
    for size in (2, 5):
        x = qml.numpy.linspace(0.3, 1, size, requires_grad=True)
        assert_same(compiled(x.numpy()), (circuit(x), qml.grad(circuit)(x)))
    assert compiled.cache_info().compiles == 1


def plain(x):
    qml.RX(x, 0)
    qml.CNOT([0, 1])
    qml.cond(qml.measure(0), qml.RY)(x, 2)
    return qml.expval(qml.Z(1) + qml.X(2)), qml.probs([1])


@qml.transform
def doubled(tape):
    def scaled(results):
        return jax.tree.map(lambda x: 3 * x, results[0])

    return [tape.copy(operations=[qml.H(1), *tape.operations])], scaled


@pytest.mark.parametrize(
    "transform", [doubled, qml.defer_measurements, qml.transforms.split_non_commuting]
)
def test_transforms_are_applied(transform):
    check(transform(qnode(5)(plain)), 0.7)


def test_transforms_that_our_passes_make_allow_control_flow():
    check(
        qml.transforms.merge_rotations(qml.transforms.cancel_inverses(qnode(3)(structured))), 0.7, 2
    )


def test_decomposition_keeps_loops_and_reaches_under_controls_and_adjoints():
    def turn(x, n):
        for i in range(n):
            qml.Rot(x, 0.3, i, 0)
            qml.S(1)

    @qml.transforms.decompose(gate_set={"RX", "RY", "RZ", "CNOT", "GlobalPhase"})
    @qnode(3)
    def circuit(x, n):
        qml.H(2)
        turn(x, n)
        qml.adjoint(qml.ctrl(turn, 2))(2 * x, n)
        return qml.state()

    compiled = barejax.jit(circuit)
    for n in (1, 3):
        assert_same(compiled(0.4, n), circuit(0.4, n))
    assert compiled.cache_info().compiles == 1
    text = compiled.lower(0.4, 1).as_text("mlir")
    found = re.findall(r'gate = "(\w+)".*array<i32: 1, \d, \d, (\d)', text)
    assert set(found) == {("RX", "0"), ("RZ", "0"), ("RY", "0"), ("R", "0"), ("X", "1")}


@pytest.mark.parametrize("wires", [None, 3])
def test_snapshots(wires):
    @qml.snapshots
    @qnode(wires)
    def circuit(x):
        qml.Snapshot("start")
        for i in (1, 0):
            qml.RY(x, i)
            qml.Snapshot("each", qml.expval(qml.Z(0)))
        qml.Snapshot()
        qml.CNOT([0, 2])
        return qml.probs([2])

    ours, theirs = barejax.jit(circuit)(0.7), circuit(0.7)
    assert list(ours) == list(theirs)
    assert_same(list(ours.values()), list(theirs.values()))


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed", "reference.qubit"])
def test_a_device_that_names_no_wires_has_pennylanes(name):
    def cancelled():
        for wire in (1, 1, 2):
            qml.X(wire)
        return qml.probs()

    def decomposed():
        qml.AngleEmbedding(np.array([0.4, 1.1]), ["c", "b", "a"])
        qml.CRY(0.8, ["d", "b"])
        return qml.probs()

    def reversed_():
        qml.adjoint(lambda: (qml.RX(1.0, 1), qml.RY(2.0, 2)))()
        qml.prod(qml.RX(0.4, "a"), qml.RY(1.3, "b"))
        qml.Barrier([0])
        return qml.probs()

    device = qml.device(name)
    check(qml.QNode(reversed_, device))
    check(qml.transforms.cancel_inverses(qml.QNode(cancelled, device)))
    check(qml.QNode(decomposed, device))


def test_operators_from_outside_are_seen_as_they_are():
    matrix = np.diag([1.0, 2.0])
    outer = {"observable": 0.5 * qml.Z(0) + qml.Hermitian(matrix, 1), "gate": qml.RX(0.3, 0)}

    @qnode(2)
    def circuit():
        qml.apply(outer["gate"])
        return qml.expval(outer["observable"])

    compiled = barejax.jit(circuit)
    changes = [
        lambda: matrix.__setitem__((0, 0), 5.0),
        lambda: setattr(outer["gate"], "data", (1.1,)),
        lambda: outer.update(gate=qml.RX(1.1, 1)),
        lambda: outer.update(observable=qml.Y(1)),
    ]
    seen = [compiled()]
    for change in changes:
        change()
        seen.append(compiled())
        assert_same(seen[-1], circuit())
    assert len(np.unique(seen)) == len(seen)


def test_what_pennylane_calls_is_seen_as_it_is():
    strength = 0.1

    class Drive(qml.operation.Operation):
        @staticmethod
        def compute_decomposition(angle, wires):
            return [qml.RX(10 * strength * angle, wires)]

    def flip(operator, **options):
        qml.BitFlip(options["chance"], operator.wires)

    model = qml.NoiseModel({qml.noise.op_eq(qml.RX): flip}, chance=0.1)
    device = qml.device("default.mixed", wires=1)
    noisy = qml.add_noise(qml.QNode(lambda: (qml.RX(0.3, 0), qml.probs())[1], device), model)
    driven = qnode(1)(lambda: (Drive(0.3, 0), qml.probs())[1])
    compiled = [barejax.jit(circuit) for circuit in (noisy, driven)]
    for strength in (0.1, 0.4):
        model.metadata["chance"] = strength
        assert_same([circuit() for circuit in compiled], [noisy(), driven()])


def test_a_hamiltonian_as_an_argument():
    circuit = qnode(2)(lambda observable: (qml.RY(0.3, 0), qml.expval(observable))[1])
    check(circuit, qml.Hamiltonian([1.0, 2.0], [qml.X(0), qml.Z(1)]))


def test_a_loop_of_measurements_on_a_device_that_names_no_wires():
    @qnode(None)
    def circuit(x):
        qml.RY(x, 0)
        for i in range(2):
            qml.measure(i)
        return qml.expval(qml.Z(0))

    check(circuit, 1.0)


def test_a_program_of_32_bits_has_numpys_constants_in_its_circuit():
    table = np.arange(20.0)

    @qnode(1)
    def circuit():
        qml.X(0)
        return table[:2] * qml.measure(0)

    with jax.enable_x64(False):
        assert_same(barejax.jit(circuit)(), table[:2])


def applying(gates, wires=2, **options):
    @qnode(wires, **options)
    def circuit(i):
        gates(i)
        return qml.expval(qml.Z(0))

    return circuit


class Opaque(qml.operation.Operation):
    pass


@pytest.mark.parametrize(
    ("circuit", "message"),
    [
        (applying(lambda i: qml.X(2)), "no wire 2: its wires are 0 to 1"),
        (applying(lambda i: qml.X(i + 1)), "no wire 2: its wires are 0 to 1"),
        (applying(lambda i: qml.X(-i), [0, 5]), r"no wire -1: its wires are \[0, 5\]"),
        (applying(lambda i: qml.CNOT([1, i])), "position 1 of the device is used twice"),
        (applying(lambda i: qml.ctrl(lambda: qml.X(0), 0)()), "used twice"),
        (applying(lambda i: qml.X(i / 2)), "must be an integer"),
        (applying(lambda i: qml.X(i), None), "needs a device with numbered wires"),
        (applying(lambda i: Opaque(wires=0)), "Opaque has neither"),
        (applying(lambda i: qml.BitFlip(0.1, 0)), "noise channel"),
        (applying(lambda i: qml.X(0) + qml.Z(0)), "an observable, not a gate"),
        (applying(lambda i: qml.exp(qml.Z(0), 0.5 * i)), "not unitary"),
        (applying(lambda i: qml.adjoint(lambda: qml.measure(0))()), "`qml.adjoint` cannot"),
        (applying(lambda i: (qml.probs(), qml.X(0))), "after a terminal measurement"),
        (
            applying(lambda i: (lambda x: qml.adjoint(x) and 0 if i else 0)(qml.S(0))),
            "takes an operator",
        ),
        (applying(lambda i: qml.H(0), 40), "simulating 40 qubits takes"),
        (
            doubled(applying(lambda i: qml.X(0) if i else None)),
            "cannot apply the transform `doubled`",
        ),
        (qml.transforms.commutation_dag(applying(lambda i: qml.X(0))), "cannot be compiled"),
        (applying(lambda i: qml.BasisState(np.array([1, 2]) * i, [0, 1])), "only 0s and 1s"),
        (applying(lambda i: qml.BasisEmbedding(np.array([0.5, 1]) * i, [0, 1])), "only 0s and 1s"),
        (applying(lambda i: qml.BasisState(4 * i, [0, 1])), "must be below 4"),
        (applying(lambda i: qml.AmplitudeEmbedding(np.ones(2) * i, 0)), "must have norm 1"),
        (applying(lambda i: qml.cond(2 * qml.measure(0) & i, qml.X)(1)), "`&` is logical"),
        (applying(lambda i: qml.cond(~qml.measure(0) + ~qml.measure(1), qml.X)(1)), "their `or`"),
        (applying(lambda i: qml.cond(np.sum([qml.measure(0), i]) & 2, qml.X)(1)), "`&` is logical"),
        (applying(lambda i: qml.MottonenStatePreparation(np.ones(2) * i, 0)), "must have norm 1"),
        (applying(lambda i: qml.DiagonalQubitUnitary(np.array([1, 2]) * i, 0)), "not unitary"),
        (qnode(None)(lambda i: (qml.X(1) if i else None, qml.probs())[1]), "cannot list the wires"),
        (applying(lambda i: (qml.measure(0), qml.X(-i)), 1), "no wire -1"),
        (applying(lambda i: [qml.measure(0) for _ in range(25)]), "at most 24 measurements"),
        (applying(lambda i: [qml.measure(0) for _ in range(24 + i)]), "at most 24 measurements"),
        (lambda i: qml.device("default.qubit", wires=i), "wires of this device are known only"),
        (lambda i: qml.set_shots(applying(qml.X), i - 1)(i), "shots is not positive"),
        (qml.QNode(plain, doubled(qml.device("default.qubit"))), "cannot stand in for the device"),
        (lambda i: qml.AdamOptimizer().step(qnode(3)(plain), 0.5 * i), "AdamOptimizer trains only"),
        (qnode(1)(lambda i: qml.sample()), "needs a QNode with shots"),
        (qnode(1, shots=5)(lambda i: qml.classical_shadow(0)), "ClassicalShadowMP is not"),
        (
            qnode(1, 5, postselect_mode="hw-like")(lambda i: qml.sample(qml.measure(0, False, 0))),
            "cannot drop the shots",
        ),
        (qml.QNode(plain, qml.device("default.mixed", readout_prob=0.1)), "readout_prob"),
    ],
)
def test_refusals(circuit, message):
    with pytest.raises(barejax.Error, match=message) as caught:
        barejax.jit(circuit)(1)
    assert caught.value.location.file == __file__


def test_a_refused_measurement_is_blamed_on_its_own_line():
    with pytest.raises(barejax.Error) as caught:
        barejax.jit(qnode(1)(measuring_samples))()
    assert caught.value.location.excerpt() == "return qml.sample()"


def measuring_samples():
    return qml.sample()


def test_pennylane_sees_into_a_qjit_function():
    circuit = qnode(5)(plain)
    compiled = qml.qjit(circuit, compiler="barejax")
    assert qml.draw(compiled)(0.7) == qml.draw(circuit)(0.7)
    with pytest.raises(qml.exceptions.TransformError, match="qjit is applied after"):
        doubled(compiled)
    with pytest.raises(barejax.Error, match="Autograd cannot"):
        qml.grad(compiled)(qml.numpy.array(0.7))
