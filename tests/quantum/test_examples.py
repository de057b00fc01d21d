import runpy
import subprocess
from pathlib import Path

import numpy as np
import pennylane as qml
from against_pennylane import assert_follows, assert_same, qnode
from export.tools import undefined_symbols

import barejax

EXAMPLES = Path(__file__).parents[2] / "examples" / "quantum"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_vqe_reaches_chemical_accuracy():
    vqe = example("h2_vqe")
    found, angles, steps = vqe["minimise"](np.full(3, 0.1))
    exact = np.linalg.eigvalsh(qml.matrix(vqe["hamiltonian"]))[0]
    assert abs(exact + 1.137) < 1e-3
    assert abs(found - exact) < 1e-9 < vqe["CHEMICAL_ACCURACY"]
    assert 1 < steps < 1000
    assert_same(found, vqe["energy"](angles))


def test_teleportation():
    teleport, sent = example("teleportation")["teleport"], set()
    for polar, azimuth in np.random.default_rng(0).uniform(0, 3, (100, 2)):
        bits, received = teleport(polar, azimuth)
        sine = np.sin(polar)
        assert_same(received, [sine * np.cos(azimuth), sine * np.sin(azimuth), np.cos(polar)])
        sent.add(tuple(map(int, bits)))
    assert len(sent) == 4


def test_repeat_until_success_runs_without_python(tmp_path):
    example("repeat_until_success")["build"](tmp_path)
    runs = [
        subprocess.run([tmp_path / "rus", "1.0472"], capture_output=True, check=True, env={})
        for _ in range(200)
    ]
    attempts, values = np.array([run.stdout.split() for run in runs], float).T
    np.testing.assert_allclose(values, -1)
    assert abs(attempts.mean() - 4) < 1.5  # Six standard errors: these runs have no seed.
    assert attempts.min() == 1


def test_the_repetition_code_fails_only_on_two_flips():
    code = example("repetition_code")
    for chance, rounds in ((0.1, 1), (0.05, 12)):
        rate = code["failure_rate"](chance, rounds)
        expected = code["after_rounds"](3 * chance**2 - 2 * chance**3, rounds)
        assert_follows(np.round([4000 * rate, 4000 * (1 - rate)]), [expected, 1 - expected])


def test_a_circuit_that_draws_needs_no_library_on_a_microcontroller(tmp_path):
    coin = qnode(1)(lambda: (qml.H(0), qml.measure(0))[1])
    built = barejax.export(coin, name="coin", out=tmp_path, target="cortex-m4", x64=False)
    assert all(name.startswith(("__aeabi_", "mem")) for name in undefined_symbols(built.files[0]))


def test_an_export_holds_the_whole_simulator(tmp_path):
    @qml.qnode(qml.device("default.mixed", wires=4))
    def noisy(x):
        for i in range(4):
            qml.RY(x + i, i)
            qml.AmplitudeDamping(x / 2, i)
            qml.CNOT([i, (i + 1) % 4])
        return qml.expval(qml.Z(1) @ qml.X(2))

    built = barejax.export(barejax.grad(noisy), 0.5, name="slope", out=tmp_path, kind="executable")
    slope = float(subprocess.check_output([built.files[0], "0.6"]))
    assert_same(slope, (noisy(0.6 + 1e-6) - noisy(0.6 - 1e-6)) / 2e-6, 1e-6)
