"""Code for the random programs touches no byte but its own, and reads none that is not set."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from export import tools
from random_programs import jax_arrays, oracles
from random_programs.programs import generate
from safety.harness import Harness

import barejax
from barejax.backend.host import host_target

pytestmark = pytest.mark.skipif(
    not host_target().triple.startswith("x86_64") or sys.platform != "linux",
    reason="builds for x86-64 Linux",
)


def add_array_program(harness, seed):
    program, cases = jax_arrays.generate(seed, symbolic=seed % 3 == 0, most_items=20_000), []
    function = oracles.define(program.source)
    for arguments in program.inputs:
        with jax.enable_x64():
            results = jax.tree.leaves(jax.jit(function)(*arguments))
        cases.append((program.symbols(arguments).values(), arguments, results, arguments))
    harness.add(f"arrays{seed}", function, cases, program.shapes)


def add_python_program(harness, seed):
    program, cases = generate(seed), []
    for arguments in program.inputs:
        results, afterwards = oracles.plain_python(program.source, arguments)
        cases.append(([], arguments, jax.tree.leaves(results), afterwards))
    harness.add(f"python{seed}", oracles.define(program.source), cases)


def decay(x, steps):
    while steps > 0:
        x, steps = np.sin(x), steps - 1
    return x.sum()


def add_growing_tape(harness):
    x, cases = np.linspace(0.1, 1, 13), []
    for steps in (0, 1, 700):
        value, slope = x, np.ones(13)
        for _ in range(steps):
            value, slope = np.sin(value), slope * np.cos(value)
        cases.append(([], (x, steps), [slope], (x, steps)))
    harness.add("tape", barejax.grad(decay), cases)


def batches(quick, first):
    """A quick sample, and in the sweep ten batches of ten programs of each kind."""
    more = (range(start, start + 10) for start in range(first, first + 100, 10))
    return [quick, *(pytest.param(seeds, marks=pytest.mark.sweep, id=str(seeds)) for seeds in more)]


def check(harness, seeds, placements):
    for seed in seeds:
        add_array_program(harness, seed)
        add_python_program(harness, seed)
    add_growing_tape(harness)
    harness.build()
    for placement in placements:
        harness.run(placement)


@pytest.mark.parametrize("seeds", batches([2, 3], 2000))
def test_avx2_code_under_valgrind(seeds, tmp_path):
    if "+avx2" not in host_target().features:
        pytest.skip("this machine cannot run AVX2 code")
    check(Harness(tmp_path, target="x86_64-linux", cpu="x86-64-v3"), seeds, ["heap"])


@pytest.mark.parametrize("seeds", batches([], 3000)[1:])
def test_baseline_code_under_valgrind(seeds, tmp_path):
    check(Harness(tmp_path, target="x86_64-linux"), seeds, ["heap"])


@pytest.mark.parametrize("seeds", batches([5, 6], 4000))
def test_host_code_between_guard_pages(seeds, tmp_path):
    check(Harness(tmp_path), seeds, ["before", "after"])


@pytest.mark.parametrize("seeds", batches([9, 10, 11], 5000))
def test_jit_code_between_guard_pages(seeds):
    script = Path(__file__).with_name("guarded_arguments.py")
    assert tools.run(sys.executable, script, *seeds).split() == list(map(str, seeds))


@pytest.mark.parametrize("placement", ["heap", "after"])
def test_the_harness_notices_a_buffer_that_is_too_short(placement, tmp_path):
    harness, x = Harness(tmp_path, target="x86_64-linux"), np.ones(9)
    harness.add("total", np.sum, [([9], (x[:8],), [9.0], (x[:8],))], shapes=("n",))
    harness.build()
    with pytest.raises(AssertionError, match="Invalid read" if placement == "heap" else "^total\n"):
        harness.run(placement)
