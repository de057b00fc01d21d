"""The shape of the IR, and the kernels at sizes where they take other paths."""

import re

import jax
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, check, qnode
from scipy.stats import unitary_group

import barejax
from barejax.quantum.compiler import peephole


def gates_after(passes, circuit, *arguments):
    found = []
    look = barejax.Pass(lambda module: found.extend(re.findall(r'gate = "(\w+)"', str(module))))
    compiled = barejax.jit(circuit, passes=[*passes, look])
    assert_same(compiled(*arguments), circuit(*arguments))
    return found


def test_the_ir_does_not_grow_with_the_trips():
    def lines(trips):
        @qnode(4)
        def circuit(x):
            for layer in range(trips):
                for i in range(3):
                    qml.RY(x * layer, i)
                    qml.CNOT([i, i + 1])
            return qml.expval(qml.Z(0))

        text = barejax.jit(circuit).lower(0.5).as_text("mlir")
        assert text.count('"quantum.gate"') == 2
        return len(text.splitlines())

    assert lines(5) == lines(50_000)


def test_the_ir_does_not_grow_with_a_template():
    @qnode(5)
    def circuit(x):
        qml.StronglyEntanglingLayers(-x / 2 + 0.1, range(5))
        qml.QFT(range(5))
        qml.IsingXX(x[0, 0, 0] ** 2, [0, 3])
        return qml.expval(qml.Z(0) + qml.Y(3))

    def lines(layers):
        x = qml.numpy.array(np.random.default_rng(0).normal(size=(layers, 5, 3)))
        compiled = barejax.value_and_grad(circuit)
        assert_same(compiled(x), (circuit(x), qml.grad(circuit)(x)))
        return len(compiled.lower(x).as_text("mlir").splitlines())

    assert lines(12) < 1.05 * lines(3)


@pytest.mark.parametrize("shots", [None, 3])
def test_long_runs_of_measurements_are_loops(shots, capfd):
    steps = np.random.default_rng(shots or 0).permuted(np.tile(np.arange(5), (90, 1)), axis=1)
    steps = [(k, *map(int, row[:2])) for k, row in enumerate(steps)]

    def program(flip, add, measure, turn):
        outcomes = []
        for k, a, b in list(steps):
            flip(a) if k % 3 else add([a, b])
            outcomes += [measure(b, reset=k % 4 == 0), measure(a, reset=False)]
            total = outcomes[-1] + 2 * outcomes[-2]
            if k == 30:
                turn(np.pi * total, a)
            if k == 60:
                print("total", total)
                print("after")
        return outcomes

    bits = [0] * 5

    def flip(wire, times=1):
        bits[wire] ^= times % 2

    def measure(wire, reset):
        outcome, bits[wire] = bits[wire], 0 if reset else bits[wire]
        return outcome

    def turn(angle, wire):
        flip(wire, round(angle / np.pi))

    expected = program(flip, lambda wires: flip(wires[1], bits[wires[0]]), measure, turn)
    printed = capfd.readouterr().out
    circuit = barejax.jit(qnode(5, shots)(lambda: program(qml.X, qml.CNOT, qml.measure, qml.RX)))
    assert (np.transpose(circuit()) == expected).all() and 0 < sum(expected) < len(expected)
    assert capfd.readouterr().out == printed * (shots or 1)
    assert circuit.lower().as_text("mlir").count('"quantum.measure"') < 10


def test_a_measurement_has_no_kernel_of_its_own():
    def kernels(wires):
        circuit = qnode(8)(lambda: [(qml.H(k), qml.measure(k))[1] for k in wires])
        return barejax.jit(circuit).lower().as_text("optimized").count("linalg.")

    assert kernels([0, 1]) == kernels([0, 1, 5, 2, 7, 3])


def test_a_tape_is_not_copied_by_a_branch_in_a_loop():
    @qnode(2)
    def circuit(x):
        for i in range(500):
            qml.RX(x[i], 0) if x[i] > 0 else qml.CRY(x[i], [0, 1])
        return qml.expval(qml.Z(1))

    text = barejax.grad(circuit).lower(np.ones(500)).as_text("optimized")
    assert "tensor.insert" in text and "tensor<?" not in text


def test_inverses_cancel_and_rotations_merge_inside_loops():
    @qnode(4)
    def circuit(x):
        qml.H(0)
        for i in range(3):
            qml.RX(x, i)
            qml.CNOT([i, i + 1])
            qml.S(i)
            qml.Y(i + 1)
            qml.adjoint(qml.S(i))
            qml.Y(i + 1)
            qml.CNOT([i, i + 1])
            qml.RX(2 * x, i)
        return qml.state()

    assert gates_after([peephole.simplify], circuit, 0.3) == ["H", "RX"]


def test_gates_do_not_move_past_what_may_share_their_wire():
    @qnode(2)
    def circuit(i):
        qml.H(0)
        qml.S(i)
        qml.H(0)
        if i == 0:
            qml.T(0)
        qml.H(0)
        return qml.state()

    assert gates_after([peephole.simplify, peephole.fuse], circuit, 0) == list("HSHTH")


def test_constant_gates_fuse():
    @qnode(2)
    def circuit():
        for gate in (qml.H, qml.T, qml.SX):
            gate(0)
        qml.RY(0.3, 0)
        for gate in (qml.H, qml.Z, qml.H):
            gate(1)
        return qml.state()

    assert gates_after([peephole.simplify, peephole.fuse], circuit) == ["Matrix", "X"]


def test_a_loop_longer_than_the_queue():
    @qnode(2)
    def circuit(x, n):
        for i in range(n):
            qml.RY(x, i % 2)
            qml.CZ([0, 1])
        return qml.state()

    check(circuit, 0.01, 1100)


@pytest.mark.parametrize("n", [6, 17])
def test_every_wire_of_a_larger_state(n):
    @qnode(n)
    def circuit(x):
        for i in range(n):
            qml.RY(x + i, i)
        for i in range(n):
            qml.IsingZZ(x, [i, (i + 3) % n])
            qml.RX(x, i)
            qml.RZ(x * i, i)
            qml.CRY(x, [(i + 5) % n, i])
            qml.PauliRot(x, "XZY", [i, (i + 4) % n, (i + 1) % n])
            qml.SingleExcitation(x, [(i + 2) % n, i])
        return qml.state()

    alone, shared = (barejax.jit(circuit, threads=count)(0.7) for count in (1, 2))
    np.testing.assert_array_equal(alone, shared)
    assert_same(alone, circuit(0.7))


@pytest.mark.parametrize("x64", [True, False])
def test_the_gradient_of_a_state_of_many_blocks(x64):
    """It has steps that no block holds, matrices, controls on lanes, and words on every wire."""
    n, matrix = 14, unitary_group.rvs(8, random_state=1)

    @qnode(n)
    def circuit(x):
        for i in range(n):
            qml.RY(x[i % 3] + i, i)
            qml.ctrl(qml.RX, (i + 9) % n)(x[1], i)
        qml.PauliRot(x[0], "XYXXYXYXX", range(2, 11))
        qml.ControlledQubitUnitary(qml.math.exp(1j * x[2]) * matrix, [13, 12, 0, 5])
        qml.DoubleExcitation(x[2], [13, 2, 11, 6])
        return qml.expval(qml.sum(*(qml.Y(i) @ qml.X((i + 3) % n) + qml.Z(i) for i in range(n))))

    x = np.array([0.3, -0.8, 1.7])
    with jax.enable_x64(x64):
        alone, shared = (barejax.value_and_grad(circuit, threads=k)(x) for k in (1, 2))
    np.testing.assert_array_equal(alone[1], shared[1])
    slopes = np.array([circuit(x + h) - circuit(x - h) for h in 1e-6 * np.eye(3)]) / 2e-6
    assert_same(alone, (circuit(x), slopes), 1e-7 if x64 else 1e-4)
