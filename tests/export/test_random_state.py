"""Exported functions take the state of each stream, and the header can seed it."""

import ctypes
import json
import random

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools

import barejax

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def noisy(x, rng):
    return x + np.random.normal() + rng.normal() + rng.integers(10)


def in_python(x, seed, calls):
    """The global stream has `seed`, and the generator the next."""
    saved, rng = np.random.get_state(), np.random.default_rng(seed + 1)
    np.random.seed(seed)
    results = [noisy(x, rng) for _ in range(calls)]
    np.random.set_state(saved)
    return results


def build(folder, kind, **options):
    rng = np.random.default_rng(0)  # `noisy_init` holds its state.
    return barejax.export(noisy, 1.0, rng, name="noisy", out=folder, kind=kind, **options).files


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]])
def test_from_c(tmp_path, compiler):
    build(tmp_path, "static")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "noisy.h"
        int main(void) {
            static char workspace[NOISY_WORKSPACE_SIZE + 1];
            uint32_t legacy[625], spare[4], rng[12];
            double y;
            barejax_seed_legacy(legacy, 5);
            barejax_seed_spare(spare, 5);
            barejax_seed_pcg64(rng, 6);
            for (int k = 0; k < 700; k++) {
                if (noisy(0.5, legacy, spare, rng, &y, workspace, sizeof workspace)) return 1;
                printf("%.17g\\n", y);
            }
            return 0;
        }
    """)
    command = [tools.program(compiler[0]), *compiler[1:], *STRICT, "main.c", "-L.", "-lnoisy"]
    tools.run(*command, "-o", "main", cwd=tmp_path)
    printed = np.array(tools.run(tmp_path / "main").split(), float)
    np.testing.assert_allclose(printed, in_python(0.5, 5, 700), 1e-11)
    assert "as after np.random.default_rng(seed)" in (tmp_path / "noisy.h").read_text()


def test_the_c_seeds_are_pythons(tmp_path):
    makers = {
        "legacy": lambda seed: np.random.RandomState(seed % 2**32),
        "python": random.Random,
        **{x.lower(): getattr(np.random, x) for x in ("MT19937", "PCG64", "SFC64", "Philox")},
    }
    header = barejax.exporter.shipped.source("c/seeds.h").replace("static inline ", "")
    (tmp_path / "seeds.c").write_text(f"#include <stdint.h>\n{header}")
    tools.run(tools.program("cc"), "-shared", "-fPIC", "seeds.c", "-o", "seeds.so", cwd=tmp_path)
    library = ctypes.CDLL(str(tmp_path / "seeds.so"))
    for name, make in makers.items():
        for seed in (0, 77, 2**32, 2**64 - 3):
            want = barejax.random_state(make(seed))[0]
            got = np.full_like(want, 0xDEAD)
            getattr(library, f"barejax_seed_{name}")(got.ctypes, ctypes.c_uint64(seed))
            np.testing.assert_array_equal(got, want)


def test_an_executable(tmp_path):
    program = build(tmp_path, "executable")[0]
    assert tools.run(program, 0.5) != tools.run(program, 0.5)
    first, second = in_python(0.5, 3, 2)
    assert float(tools.run(program, 0.5, "--seed", 3)) == pytest.approx(first, 1e-12)
    tools.run(program, 0.5, "--seed", 3, "-o", tmp_path)
    states = [tmp_path / f"{x}.updated.npy" for x in ("np_random", "np_random_spare", "rng")]
    assert float(tools.run(program, 0.5, *states)) == pytest.approx(second, 1e-12)
    for words, complaint in (
        ([], "argument x (f64) is missing"),
        ([0.5, states[0]], "np_random_spare (u32[4]) is missing"),
        ([0.5, "--seed", -1], "--seed needs"),
        ([0.5, "--seed"], "--seed needs"),
        ([0.5, *states, "--seed", 1], "one argument too many"),
    ):
        done = tools.attempt(program, *words)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_webassembly(tmp_path):
    node, _ = tools.program("node"), tools.zig()
    build(tmp_path, "wasm")
    generators = np.random.RandomState(3), np.random.default_rng(4)
    states = [words.tolist() for x in generators for words in barejax.random_state(x)]
    (tmp_path / "main.mjs").write_text(f"""
        import {{ load }} from "./noisy.mjs";
        const noisy = await load(), other = await load();
        const states = {states}.map((words) => Uint32Array.from(words));
        const given = [noisy(0.5, ...states), noisy(0.5, ...states)];
        console.log(JSON.stringify([given, [noisy(0.5), noisy(0.5), other(0.5)]]));
    """)
    given, fresh = json.loads(tools.run(node, tmp_path / "main.mjs"))
    assert given == pytest.approx(in_python(0.5, 3, 2), 1e-12)
    assert len(set(fresh)) == 3


def test_firmware_needs_no_library_and_the_bytes_are_the_same(tmp_path):
    built = [build(tmp_path / name, "object", target="cortex-m4") for name in "ab"]
    assert [x.read_bytes() for x in built[0]] == [x.read_bytes() for x in built[1]]
    undefined = tools.undefined_symbols(tmp_path / "a" / "noisy.o")
    assert [name for name in undefined if not name.startswith(("__aeabi_", "mem"))] == []


def test_a_gradient_in_32_bits(tmp_path):
    def loss(x):
        return jnp.sin(x * np.random.normal() + random.gauss())

    gradient = barejax.grad(loss)
    built = barejax.export(gradient, np.float32(1), name="run", out=tmp_path, kind="executable")
    z, shift = np.random.RandomState(8).normal(), random.Random(9).gauss()
    got = float(tools.run(built.files[0], 0.5, "--seed", 8))
    assert got == pytest.approx(z * np.cos(0.5 * z + shift), 1e-5)
