"""A seeded generator of circuits, and their comparison with PennyLane.

    PYTHONPATH=tests python -m random_circuits FIRST STOP

Each has gates, loops, branches, adjoints and controls. Some have measurements with conditions on
them, and some have channels. Gradients are compared with Autograd's and with finite differences.
"""

import random
import sys

import jax
import numpy as np
import pennylane as qml
from against_pennylane import assert_same, reference_gradient
from scipy.stats import unitary_group

import barejax

# Each with its numbers of wires and of angles.
GATES = [
    *((name, 1, 0) for name in ("H", "X", "Y", "S", "T", "SX")),
    *((name, 1, 1) for name in ("RX", "RY", "RZ", "PhaseShift") * 2),
    *((name, 2, 0) for name in ("CNOT", "CZ", "SWAP")),
    *((name, 2, 1) for name in ("CRY", "IsingXX", "IsingYY", "IsingZZ", "SingleExcitation")),
    ("Rot", 1, 3),
    ("Toffoli", 3, 0),
    ("DoubleExcitation", 4, 1),
]
CHANNELS = ["BitFlip", "PhaseFlip", "DepolarizingChannel", "AmplitudeDamping", "PhaseDamping"]
UNITARIES = {k: unitary_group.rvs(2**k, random_state=k) for k in (1, 2, 3)}
MOST_MEASUREMENTS = 3
POINTS = 4  # At which each circuit is compared.


def twisted(angle, wires):
    """A unitary matrix that depends on `angle`."""
    phases = qml.math.exp(1j * angle * np.arange(2**wires))
    return qml.math.stack([phase * row for phase, row in zip(phases, UNITARIES[wires])])


class Writer:
    """Within a control, gates keep to the wires below it."""

    def __init__(self, seed, measures, is_noisy):
        self.random, self.lines, self.names = random.Random(seed), [], 0
        self.measures, self.is_noisy, self.outcomes = measures, is_noisy, []

    def block(self, depth, wires, counters, is_unitary):
        for _ in range(self.random.randint(2, 4 if depth > 1 else 8)):
            luck = self.random.random()
            if depth < 3 and luck < 0.3:
                self.structure(depth, wires, counters, is_unitary)
            elif self.measures and depth == 1 and luck < 0.6:
                self.measurement(wires)
            elif self.is_noisy and not is_unitary and luck > 0.75:
                self.channel(depth, wires, counters)
            else:
                self.gate(depth, wires, counters)

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def wires(self, count, wires, counters):
        turn = self.random.choice(["0", *counters])
        labels = [f"({turn} + {k}) % {wires}" for k in self.random.sample(range(wires), count)]
        return f"wires=[{', '.join(labels)}]"

    def gate(self, depth, wires, counters):
        if self.random.random() < 0.12:
            width = self.random.randint(1, min(wires, 3))
            matrices = [f"UNITARIES[{width}]", f"twisted({self.angle(counters)}, {width})"]
            labels = self.wires(width, wires, counters)
            return self.line(depth, f"qml.QubitUnitary({self.random.choice(matrices)}, {labels})")
        name, width, count = self.random.choice([x for x in GATES if x[1] <= wires])
        labels = self.wires(width, wires, counters)
        for _ in range(self.random.choice([1, 1, 1, 2])):
            angles = "".join(f"{self.angle(counters)}, " for _ in range(count))
            call = self.random.choice([f"qml.{name}"] * 4 + [f"qml.adjoint(qml.{name})"])
            self.line(depth, f"{call}({angles}{labels})")

    def angle(self, counters):
        one, counter = f"x[{self.random.randrange(4)}]", self.random.choice(["1", *counters])
        return self.random.choice([one, f"{one} * x[{counter} % 4]", f"{one} + {counter}", "0.7"])

    def channel(self, depth, wires, counters):
        chance = self.random.choice(
            ["0.2", "0.5", f"0.05 + x[{self.random.randrange(4)}] ** 2 / 5"]
        )
        if wires > 1 and self.random.random() < 0.2:
            return self.line(depth, f"qml.PauliError('XY', {chance}, {self.wires(2, wires, [])})")
        name = self.random.choice(CHANNELS)
        self.line(depth, f"qml.{name}({chance}, {self.wires(1, wires, counters)})")

    def measurement(self, wires):
        if len(self.outcomes) < MOST_MEASUREMENTS:
            name, wire = f"m{len(self.outcomes)}", self.random.randrange(wires)
            kept = None if self.is_noisy else self.random.choice([None, None, None, 0, 1])
            self.line(1, f"qml.RY({self.angle([])} + 0.4, {wire})")  # Both outcomes can happen.
            self.line(1, f"{name} = qml.measure({wire}, {self.random.random() < 0.3}, {kept})")
            self.outcomes.append(name)
        a, b = (self.random.choice(self.outcomes) for _ in range(2))
        test = self.random.choice([a, f"~{a}", f"{a} & ~{b}", f"{a} + {b} == 1", f"{a} ^ {b}"])
        self.names += 1
        self.line(1, f"def v{self.names}():")
        self.gate(2, wires, [])
        self.line(1, f"qml.cond({test}, v{self.names})()")

    def structure(self, depth, wires, counters, is_unitary):
        self.names += 1
        name, inner = f"v{self.names}", depth + 1
        kind = self.random.choice(["for", "for_loop", "while", "if", "cond", "adjoint", "ctrl"])
        bound = self.random.choice(["2", "3", "n"])
        test = self.random.choice([f"x[{self.random.randrange(4)}] > 0", "n == 2"])
        if kind == "for":
            self.line(depth, f"for {name} in range({bound}):")
            self.block(inner, wires, [*counters, name], is_unitary)
        elif kind == "while":
            self.line(depth, f"{name} = 0")
            self.line(depth, f"while {name} < {bound}:")
            self.block(inner, wires, [*counters, name], is_unitary)
            self.line(inner, f"{name} += 1")
        elif kind == "if":
            for head in (f"if {test}:", "else:"):
                self.line(depth, head)
                self.block(inner, wires, counters, is_unitary)
        elif kind == "for_loop":
            self.line(depth, f"def f{name}({name}):")
            self.block(inner, wires, [*counters, name], is_unitary)
            self.line(depth, f"qml.for_loop({bound}, 0, -1)(f{name})()")
        else:
            controls = kind == "ctrl" and wires > 1
            self.line(depth, f"def {name}():")
            self.block(inner, wires - controls, counters, is_unitary or kind != "cond")
            if controls:
                self.line(depth, f"qml.ctrl({name}, {wires - 1}, [{self.random.randrange(2)}])()")
            else:
                applied = f"cond({test}, {name})" if kind == "cond" else f"adjoint({name})"
                self.line(depth, f"qml.{applied}()")


def source_of(seed):
    """Also its number of wires, and the name of its device."""
    measures, is_noisy = seed % 4 in (1, 3), seed % 4 >= 2
    sizes = (3, 1, 4, 2, 3) if is_noisy else (3, 7, 5, 1, 2, 8, 4, 11, 6)
    writer, wires = Writer(seed, measures, is_noisy), sizes[seed // 4 % len(sizes)]
    writer.line(0, "def gates(x, n):")
    writer.line(1, f"for i in range(0, {wires}, {1 + seed % 3 // 2}): qml.RY(0.3 + i, i)")
    writer.block(1, wires, [], False)
    return "\n".join(writer.lines), wires, "default.mixed" if is_noisy else "default.qubit"


def check(seed):
    """Compares values and gradients at `POINTS` arguments. A fifth of the seeds take 32 bits."""
    source, wires, name = source_of(seed)
    scope = {"qml": qml, "UNITARIES": UNITARIES, "twisted": twisted, "__name__": "circuit"}
    exec(compile(source, f"<circuit {seed}>", "exec"), scope)
    gates = scope["gates"]
    observable = qml.sum(*((k + 1) * qml.Y(k) for k in range(wires)), qml.Z(0))

    def energy(x, n):
        gates(x, n)
        return qml.expval(observable)

    def state(x, n):
        gates(x, n)
        return qml.density_matrix(range(min(wires, 4))) if "measure" in source else qml.state()

    # PennyLane needs a spare wire for each measurement.
    spare = MOST_MEASUREMENTS * ("measure" in source)
    ours, theirs = (qml.device(name, wires=wires + more) for more in (0, spare))
    method = ("best", "best", "finite-diff")[seed % 3] if seed % 5 else "best"
    steps = {"gradient_kwargs": {"h": 1e-5, "strategy": "center", "approx_order": 2}}
    circuit = qml.QNode(energy, ours, diff_method=method, **(steps if method != "best" else {}))
    is_wide, expected = seed % 5 != 0, qml.QNode(energy, theirs, diff_method="backprop")
    compiled = barejax.jit(
        lambda x, n: (qml.QNode(state, ours)(x, n), *jax.value_and_grad(circuit)(x, n)), x64=is_wide
    )
    for point in range(POINTS):
        x, n = np.random.default_rng([seed, point]).uniform(-2, 2, 4), 1 + point % 2
        with jax.enable_x64(is_wide):
            *values, slopes = compiled(x, n)
        tolerance = 1e-9 if is_wide else 2e-4 * wires
        assert_same(values, [qml.QNode(state, theirs)(x, n), expected(x, n)], tolerance)
        differences = [(expected(x + h, n) - expected(x - h, n)) / 2e-6 for h in 1e-6 * np.eye(4)]
        assert_same(slopes, np.array(differences), max(1e-5, 10 * tolerance))
        if "twisted" not in source and np.abs(differences).max() > 1e-6:
            try:
                theirs_too = reference_gradient(expected, x, n)  # It has NaNs for some channels.
            except TypeError as error:  # Autograd, on `default.mixed`, with some wide gates.
                assert "ArrayBox" in str(error)
                continue
            tolerance = 10 * tolerance if method == "best" else 1e-5
            assert_same(slopes, np.where(np.isnan(theirs_too), slopes, theirs_too), tolerance)


if __name__ == "__main__":
    seeds, failures = range(*map(int, sys.argv[1:])), 0
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error).strip()[:400]}", flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} circuits agree, each at {POINTS} points")
    sys.exit(bool(failures))
