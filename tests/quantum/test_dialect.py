"""The shape of the IR, and the kernels at sizes where they take other paths."""

import re

import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, check, qnode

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
