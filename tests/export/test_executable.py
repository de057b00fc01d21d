"""The `executable` kind, run from a shell's point of view."""

import os
import re

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from export.programs import CASES, iterative_layer, normal, rows

import barejax


def build(folder, fn, *examples, name="run", **options):
    return barejax.export(fn, *examples, name=name, out=folder, kind="executable", **options).files[
        0
    ]


def save(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / name, array)
    return [folder / f"{name}.npy" for name in arrays]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("executable")
    return build(folder, rows, normal(4, 3), normal(3, 5), 0.5, shapes=("n, 3",))


def check_rows(command, folder):
    x, w = normal(6, 3), normal(3, 5)
    files = save(folder, x=np.asfortranarray(x, ">f8"), w=w)
    assert tools.run(*command, *files, "-0.5", "-o", folder / "a" / "b") == ""
    for k, expected in enumerate(barejax.jit(rows)(x, w, -0.5).values()):
        actual = np.load(folder / "a" / "b" / f"out{k}.npy")
        np.testing.assert_allclose(actual, expected, rtol=1e-5, strict=True)
    return files


def test_results_are_written_or_printed(program, tmp_path):
    files = check_rows([program], tmp_path)
    printed = np.array(
        re.sub(r"[\[\]]", " ", tools.run(program, *files, "-.5")).split(), np.float32
    )
    written = [np.load(tmp_path / "a" / "b" / f"out{k}.npy").ravel() for k in range(2)]
    np.testing.assert_array_equal(printed, np.concatenate(written))


@pytest.mark.sweep  # Zig takes a minute to build the C library.
def test_an_aarch64_executable_runs_under_qemu(tmp_path):
    qemu, _ = tools.program("qemu-aarch64"), tools.zig()
    examples = normal(4, 3), normal(3, 5), 0.5
    program = build(tmp_path, rows, *examples, shapes=("n, 3",), target="aarch64-linux")
    check_rows([qemu, "-cpu", "cortex-a53", program], tmp_path)


def test_help_lists_arguments_and_results(program):
    text = " ".join(tools.run(program, "--help").split())
    assert text.startswith("usage: run x w scale [-o DIR]")
    assert "x f32[n, 3]" in text and "out0 f32[2*n, 5]" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("w.npy w.npy 1", r"argument x .* wrong shape, \(3, 5\) instead of \(3, 3\)"),
        ("x.npy 2 1", r"argument w .* wrong shape, \(\)"),
        ("x.npy w.npy x.npy", "argument scale .* wrong shape"),
        ("x.npy cut.npy 1", "argument w .* truncated"),
        ("x.npy w.npy 1.5x", "argument scale .* neither a number nor a file"),
        ("x.npy w.npy 1e60", "argument scale .* out of range"),
        ("none.npy w.npy 1", "argument x .* No such file"),
        (". w.npy 1", "argument x .* directory"),
        ("/dev/zero w.npy 1", "argument x .* not a .npy file"),
        ("x.npy w.npy", "argument scale .* is missing"),
        ("x.npy w.npy 1 2", "one argument too many"),
        ("x.npy w.npy 1 --fast", "no option --fast"),
        ("x.npy w.npy 1 -o", "-o needs a folder"),
        ("x.npy w.npy 1 -o x.npy", "cannot write x.npy/out0.npy"),
    ],
)
def test_bad_input_is_named(program, tmp_path, arguments, words):
    _, w = save(tmp_path, x=normal(2, 3), w=normal(3, 5))
    (tmp_path / "cut.npy").write_bytes(w.read_bytes()[:-1])
    done = tools.attempt(program, *arguments.split(), cwd=tmp_path)
    assert done.returncode > 0 and not done.stdout and re.search(words, done.stderr), done.stderr


def test_a_call_that_needs_more_room_is_repeated_unseen(tmp_path):
    def count(tally, n):
        assert n >= 0, "n is negative"
        print("counting to", n)
        tally[0] += 1
        return jnp.cumsum(jnp.ones(n, int)) * tally[0]

    program = build(tmp_path, count, np.zeros(1, np.int32), 0, name="main")
    (tally,) = save(tmp_path, tally=[1])
    assert tools.run(program, tally, 2_000_000, "-o", tmp_path) == "counting to 2000000\n"
    np.testing.assert_array_equal(np.load(tmp_path / "out0.npy"), 2 * np.arange(1, 2_000_001))
    assert np.load(tmp_path / "tally.updated.npy") == [2]
    assert tools.run(program, tally, 3) == "counting to 3\n[2 4 6]\n"
    done = tools.attempt(program, tally, -1)
    assert done.returncode == 1 and "AssertionError: n is negative" in done.stderr


def test_the_iterative_layer_is_small_and_needs_only_libc(tmp_path):
    w, x, threshold = CASES["iterative_layer"].calls[0][1]
    program = build(tmp_path, iterative_layer, w, x, threshold, shapes=("n, n", "n"))
    assert os.path.getsize(program) < 100_000
    needed = re.findall(r"NEEDED.*\[(.*)\]", tools.run(tools.program("readelf"), "-d", program))
    assert all(name.startswith("libc.") for name in needed)
    tools.run(program, *save(tmp_path, w=w, x=x), threshold, "-o", tmp_path)
    expected = iterative_layer(w, x, threshold)
    np.testing.assert_allclose(np.load(tmp_path / "out0.npy"), expected, rtol=1e-4)
