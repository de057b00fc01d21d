"""Random array programs against XLA, with static and symbolic sizes, on several vector widths."""

import dataclasses
import platform

import array_programs
import jax
import numpy as np
import pytest

import barejax
from barejax.backend.host import describe, host_target
from barejax.jitted import specializer
from barejax.pipeline import selection
from barejax.pipeline.tensor import tile_shapes
from barejax.pipeline.vectorize import blocking

SYMBOLIC_ROWS = ("n, _", "n, _", "n", None, None, None)
NARROWER_MACHINES = {"sse2": "+sse2", "avx2": "+sse4.1,+avx,+avx2,+fma"}


@pytest.fixture(autouse=True)
def _verify_each_pass(monkeypatch):
    monkeypatch.setenv("BAREJAX_DEBUG", "1")
    with jax.enable_x64():
        yield


def check(seed, shapes, other_rows=()):
    compiled = barejax.jit(array_programs.program(seed), capture="trace", shapes=shapes)
    for rows in (None, *other_rows):
        args = array_programs.arguments(seed, rows)
        originals = [np.copy(arg) for arg in args]
        got = compiled(*args)
        # XLA fuses some overlapping updates wrongly, so JAX's single operations have the last word.
        if not array_programs.agree(got, jax.jit(array_programs.program(seed))(*args)):
            with jax.disable_jit():
                want = array_programs.program(seed)(*map(jax.numpy.asarray, args))
            assert array_programs.agree(got, want)
        assert array_programs.agree(args, originals)


@pytest.mark.parametrize("seed", range(24))
def test_static_sizes(seed):
    check(seed, "static")


@pytest.mark.parametrize("seed", [0, 2, 16, 17, 30, 31, 32, 33])
def test_symbolic_sizes(seed):
    check(seed, SYMBOLIC_ROWS, other_rows=[2, 1031])


@pytest.mark.sweep
@pytest.mark.parametrize("name", selection.optimisations())
@pytest.mark.parametrize("seed", range(20))
def test_an_optimisation_switched_off(seed, name, monkeypatch):
    monkeypatch.setenv(selection.DISABLE_VARIABLE, name)
    check(seed, "static" if seed % 4 else SYMBOLIC_ROWS)


@pytest.mark.parametrize("machine", NARROWER_MACHINES)
@pytest.mark.parametrize("seed", range(40, 45))
def test_narrower_vectors(seed, machine, monkeypatch):
    host, features = host_target(), NARROWER_MACHINES[machine]
    if platform.machine() != "x86_64" or not set(features.split(",")) <= set(
        host.features.split(",")
    ):
        pytest.skip(f"this machine cannot run {machine} code")
    target = dataclasses.replace(describe(host.triple, "x86-64", features), l1_bytes=4096)
    monkeypatch.setattr(specializer, "host_target", lambda: target)
    check(seed, SYMBOLIC_ROWS if seed % 2 else "static")


@pytest.mark.parametrize(
    "seed",
    [50, 51, 52, 2093, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(2100, 2300))],
)
def test_small_caches_and_tasks(seed, monkeypatch):
    """These bring tiles, partial sums, blocks and panels to arrays of a few hundred elements."""
    target = dataclasses.replace(host_target(), l1_bytes=512, l2_bytes=8192)
    monkeypatch.setattr(specializer, "host_target", lambda: target)
    monkeypatch.setattr(blocking, "_LONG_ROW", 64)
    for name, value in {"_TASK": 2000, "_WORTH_TILING": 4000, "_PARTIAL_STEPS": 4}.items():
        monkeypatch.setattr(tile_shapes, name, value)
    check(seed, SYMBOLIC_ROWS if seed % 3 == 0 else "static")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(100, 1100))
def test_many(seed):
    check(seed, SYMBOLIC_ROWS if seed % 3 == 0 else "static")
