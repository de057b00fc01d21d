"""Random programs of gates, control flow, adjoints and controls, against `default.qubit`."""

import random

import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_same, reference_gradient

import barejax

# Each with its numbers of wires and of angles.
GATES = [
    *((name, 1, 0) for name in ("H", "X", "Y", "S", "T", "SX")),
    *((name, 1, 1) for name in ("RX", "RY", "RZ", "PhaseShift") * 2),
    *((name, 2, 0) for name in ("CNOT", "CZ", "SWAP")),
    *((name, 2, 1) for name in ("CRY", "IsingXX", "IsingYY", "IsingZZ", "SingleExcitation")),
    ("Rot", 1, 3),
    ("Toffoli", 3, 0),
]


class Writer:
    """Within a control, gates keep to the wires below it."""

    def __init__(self, seed):
        self.random, self.lines, self.names = random.Random(seed), [], 0

    def block(self, depth, wires, counters):
        for _ in range(self.random.randint(2, 4 if depth > 1 else 7)):
            nests = depth < 3 and self.random.random() < 0.4
            (self.structure if nests else self.gate)(depth, wires, counters)

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def gate(self, depth, wires, counters):
        name, width, count = self.random.choice([x for x in GATES if x[1] <= wires])
        turn = self.random.choice(["0", *counters])
        labels = [f"({turn} + {k}) % {wires}" for k in self.random.sample(range(wires), width)]
        for _ in range(self.random.choice([1, 1, 1, 2])):
            angles = "".join(f"{self.angle(counters)}, " for _ in range(count))
            call = self.random.choice([f"qml.{name}"] * 4 + [f"qml.adjoint(qml.{name})"])
            self.line(depth, f"{call}({angles}wires=[{', '.join(labels)}])")

    def angle(self, counters):
        one, counter = f"x[{self.random.randrange(4)}]", self.random.choice(["1", *counters])
        return self.random.choice([one, f"{one} * x[{counter} % 4]", f"{one} + {counter}", "0.7"])

    def structure(self, depth, wires, counters):
        self.names += 1
        name, inner = f"v{self.names}", depth + 1
        kind = self.random.choice(["for", "for_loop", "while", "if", "cond", "adjoint", "ctrl"])
        bound = self.random.choice(["2", "3", "n"])
        test = self.random.choice([f"x[{self.random.randrange(4)}] > 0", "n == 2"])
        if kind == "for":
            self.line(depth, f"for {name} in range({bound}):")
            self.block(inner, wires, [*counters, name])
        elif kind == "while":
            self.line(depth, f"{name} = 0")
            self.line(depth, f"while {name} < {bound}:")
            self.block(inner, wires, [*counters, name])
            self.line(inner, f"{name} += 1")
        elif kind == "if":
            for head in (f"if {test}:", "else:"):
                self.line(depth, head)
                self.block(inner, wires, counters)
        elif kind == "for_loop":
            self.line(depth, f"def f{name}({name}):")
            self.block(inner, wires, [*counters, name])
            self.line(depth, f"qml.for_loop({bound}, 0, -1)(f{name})()")
        else:
            controls = kind == "ctrl" and wires > 1
            self.line(depth, f"def {name}():")
            self.block(inner, wires - controls, counters)
            if controls:
                self.line(depth, f"qml.ctrl({name}, {wires - 1}, [{self.random.randrange(2)}])()")
            else:
                applied = f"cond({test}, {name})" if kind == "cond" else f"adjoint({name})"
                self.line(depth, f"qml.{applied}()")


def random_circuit(seed, wires):
    writer = Writer(seed)
    writer.line(0, "def gates(x, n):")
    writer.line(1, f"for i in range({wires}): qml.RY(0.3 + i, i)")
    writer.block(1, wires, [])
    scope = {"qml": qml, "__name__": "circuit"}
    exec(compile("\n".join(writer.lines), f"<circuit {seed}>", "exec"), scope)
    return scope["gates"]


def seeds(few, many):
    return [*range(few), *(pytest.param(k, marks=pytest.mark.sweep) for k in range(few, many))]


@pytest.mark.parametrize("seed", seeds(3, 100))
def test_values_and_gradients(seed):
    wires = (3, 7, 5, 1, 2, 8, 4)[seed % 7]
    gates, device = random_circuit(seed, wires), qml.device("default.qubit", wires=wires)
    observable = qml.sum(*((k + 1) * qml.Y(k) for k in range(wires)), qml.Z(0))

    def amplitudes(x, n):
        gates(x, n)
        return qml.state()

    def energy(x, n):
        gates(x, n)
        return qml.expval(observable)

    method = "parameter-shift" if seed % 3 == 2 else "adjoint"
    state = barejax.jit(qml.QNode(amplitudes, device))
    gradient = barejax.grad(qml.QNode(energy, device, diff_method=method))
    for n in (2, 1):
        x = np.random.default_rng([seed, n]).uniform(-2, 2, 4)
        assert_same(state(x, n), qml.QNode(amplitudes, device)(x, n))
        assert_same(gradient(x, n), reference_gradient(qml.QNode(energy, device), x, n))
