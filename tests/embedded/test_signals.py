"""Filters and cosine transforms on Cortex-M4: SciPy's answers, in float32 and at little cost."""

import jax.scipy.fft
import numpy as np
import pytest
import scipy.fft
from export import tools
from export.machines import machine_for
from export.programs import normal
from scipy import signal

SOS = signal.ellip(8, 1, 60, 0.4, output="sos").astype(np.float32)
WINDOW = np.hamming(128).astype(np.float32)
BANK = np.maximum(1 - abs(np.arange(65) - np.linspace(1, 63, 40)[:, None]) / 2, 0).astype("f4")


def biquads(block, state):
    return signal.sosfilt(SOS, block, zi=state)


def cepstrum(energies):
    return scipy.fft.dct(energies, norm="ortho")[:13]


def front_end(frame, last):
    taps = np.float32([1, -0.97])
    emphasised, last = signal.lfilter(taps, np.float32(1), frame, zi=last)
    power = np.abs(scipy.fft.rfft(emphasised * WINDOW)) ** 2
    return cepstrum(np.log(BANK @ power + 1e-6)), last


def by_jax(energies):
    return jax.scipy.fft.dct(energies, norm="ortho")[:13]


# For each: its arguments, its oracle, and the most instructions that a call may take. A loop in C
# takes 12 for each sample and section.
CASES = {
    biquads: ((normal(256), normal(4, 2)), biquads, 11 * 256 * len(SOS)),
    cepstrum: ((normal(40),), cepstrum, 4500),
    front_end: ((normal(128), normal(1)), front_end, 30_000),
    by_jax: ((normal(40),), cepstrum, 10_000),
}


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    machine = machine_for("cortex-m4", tmp_path_factory.mktemp("signals"))
    for function, (examples, _, _) in CASES.items():
        machine.add(function.__name__, function, *examples)
    return machine.link()


@pytest.mark.parametrize("function", CASES)
def test_answers_and_instructions(chip, function):
    (examples, oracle, most), name, executed = CASES[function], function.__name__, []
    expected = jax.tree.leaves(oracle(*examples))
    chip.on_instruction(lambda *_: executed.append(None))
    outcome = chip.call(name, (), examples, expected)
    assert outcome.code == 0 and len(executed) < most
    for got, want in zip(outcome.results, expected, strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-4, strict=True)
    helpers = tools.undefined_symbols(chip.folder / f"lib{name}.a")
    assert [x for x in helpers if x.startswith("__aeabi_d") or x.endswith("2d")] == []


def test_memory(chip):
    assert chip.exported["biquads"].workspace_bytes == 0
    built = chip.exported["cepstrum"]
    assert built.code_bytes + built.weight_bytes < 4500
    assert built.workspace_bytes + built.stack_bytes < 1200
