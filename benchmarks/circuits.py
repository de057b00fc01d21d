"""Five PennyLane workloads under barejax, and under Catalyst with `lightning.qubit`.

    python benchmarks/circuits.py --catalyst OTHER_ENVIRONMENT/bin/python [NAME...]

Catalyst needs another version of JAX, so it runs in an environment of its own. Each side compiles
first, with no disk cache, and then the two take turns at being timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import jax
import numpy as np
import pennylane as qml


def _angles(*shape):
    return np.random.default_rng(0).uniform(0, np.pi, shape)


def _ansatz(w, n):
    @qml.for_loop(w.shape[0])
    def layer(k):
        @qml.for_loop(n)
        def rotate(i):
            qml.RY(w[k, i, 0], i)
            qml.RZ(w[k, i, 1], i)

        @qml.for_loop(n - 1)
        def entangle(i):
            qml.CNOT([i, i + 1])

        rotate()
        entangle()

    layer()


# 4-site Heisenberg chain in a field: 13 terms, as (coefficient, {wire: Pauli}).
VQE_TERMS = [(c, {i: p, i + 1: p}) for i in range(3) for c, p in zip((1.0, 0.8, 0.6), "XYZ")] + [
    (0.3, {i: "Z"}) for i in range(4)
]


def vqe4(device):
    """Energy (and gradient): 4 qubits, 2 layers, 16 parameters."""
    H = qml.Hamiltonian(
        [c for c, _ in VQE_TERMS], [qml.pauli.PauliWord(w).operation() for _, w in VQE_TERMS]
    )

    @qml.qnode(qml.device(device, wires=4), diff_method="adjoint")
    def circuit(w):
        _ansatz(w, 4)
        return qml.expval(H)

    return circuit, (_angles(2, 4, 2),)


def layers12(device):
    """Expectation value (and adjoint gradient): 12 qubits, 6 layers, 144 parameters, 210 gates."""

    @qml.qnode(qml.device(device, wires=12), diff_method="adjoint")
    def circuit(w):
        _ansatz(w, 12)
        return qml.expval(qml.Z(5) @ qml.Z(6))

    return circuit, (_angles(6, 12, 2),)


def qaoa20(device):
    """Ring MaxCut QAOA: 20 qubits, depth 2, 100 gates."""
    n = 20

    @qml.qnode(qml.device(device, wires=n), diff_method=None)
    def circuit(w):
        @qml.for_loop(n)
        def start(i):
            qml.Hadamard(i)

        @qml.for_loop(2)
        def layer(k):
            @qml.for_loop(n)
            def cost(i):
                qml.IsingZZ(w[k, 0], [i, (i + 1) % n])

            @qml.for_loop(n)
            def mix(i):
                qml.RX(w[k, 1], i)

            cost()
            mix()

        start()
        layer()
        return qml.expval(qml.Z(0) @ qml.Z(1))

    return circuit, (_angles(2, 2),)


def rus(device):
    """Repeat until success (p = sin^2(x/2) = 1/4); always returns -1. Needs a compiler."""

    @qml.qnode(qml.device(device, wires=2), diff_method=None)
    def circuit(x):
        @qml.while_loop(lambda ok: ok == 0)
        def attempt(_):
            qml.RY(x, 0)
            qml.CNOT([0, 1])
            return qml.measure(0, reset=True)

        attempt(False)
        return qml.expval(qml.Z(1))

    return circuit, (np.float64(np.pi / 3),)


# name -> (builder, what to compute)
WORKLOADS = {
    "vqe4_value_and_grad": (vqe4, "value_and_grad"),
    "layers12_expval": (layers12, "value"),
    "layers12_grad": (layers12, "grad"),
    "qaoa20_expval": (qaoa20, "value"),
    "rus": (rus, "value"),
}

ROUNDS, SECONDS = 3, 0.25


def with_barejax(circuit, what):
    import barejax

    compilers = {
        "value": barejax.jit,
        "grad": barejax.grad,
        "value_and_grad": barejax.value_and_grad,
    }
    return compilers[what](circuit, x64=True)


def with_catalyst(circuit, what):
    import catalyst

    function = circuit if what == "value" else getattr(catalyst, what)(circuit)
    return catalyst.qjit(lambda x: function(x))


class Contender:
    def __init__(self, compiler, name):
        build, what = WORKLOADS[name]
        circuit, self.arguments = build("lightning.qubit")
        self.function = compiler(circuit, what)

    def first_call(self):
        start = time.perf_counter()
        results = jax.tree.leaves(self.function(*self.arguments))
        return time.perf_counter() - start, np.concatenate([np.ravel(x) for x in results]).tolist()

    def later_call(self):
        times, end = [], time.perf_counter() + SECONDS
        while time.perf_counter() < end or len(times) < 3:
            start = time.perf_counter()
            self.function(*self.arguments)
            times.append(time.perf_counter() - start)
        return statistics.median(times)


def serve_catalyst():
    for line in sys.stdin:
        if name := line.strip():
            contender = Contender(with_catalyst, name)
        print(json.dumps(contender.first_call() if name else contender.later_call()), flush=True)


def race(names, python):
    os.environ["BAREJAX_CACHE"], starts = "off", []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, __file__, "--serve"], **pipes) as other:

        def ask(line=""):
            print(line, file=other.stdin, flush=True)
            return json.loads(other.stdout.readline())

        print("| workload | barejax | Catalyst | ratio | first call: barejax | Catalyst |")
        print("|---|---|---|---|---|---|")
        for name in names:
            their_start, their_results = ask(name)  # First, so that its imports are over.
            ours = Contender(with_barejax, name)
            our_start, our_results = ours.first_call()
            np.testing.assert_allclose(our_results, their_results, atol=1e-9)
            our, their = np.min([(ours.later_call(), ask()) for _ in range(ROUNDS)], axis=0)
            calls = f"{our * 1e6:,.1f} µs | {their * 1e6:,.0f} µs | {their / our:.1f}x"
            print(f"| {name} | {calls} | {our_start:.2f} s | {their_start:.2f} s |", flush=True)
            starts.append(our_start / their_start)
    print(f"\nFirst calls take {statistics.geometric_mean(starts):.2f} of Catalyst's time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--catalyst", default=sys.executable, help="a Python that has Catalyst")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    serve_catalyst() if options.serve else race(options.names, options.catalyst)
