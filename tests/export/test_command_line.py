"""`barejax build` and `barejax cache`."""

import os
import re
import sys
import time

import numpy as np
import pytest
from export import tools

import barejax
from barejax.cli import main, progress

MODEL = """
import jax.numpy as jnp
import numpy as np

WEIGHTS = np.linspace(0, 1, 800, dtype=np.float32).reshape(8, 100)
NOT_A_FUNCTION = 3

def predict(x, scale):
    assert scale > 0
    return jnp.tanh(x @ WEIGHTS).sum(1) * scale

def broken(x):
    return x.no_such_method()

import barejax
repeat = barejax.jit(lambda x, times: jnp.tile(x, times), static_argnums=1)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "typo.py").write_text("def f(:\n")
    return tmp_path


def test_build_ends_with_a_table(folder, capsys):
    assert (
        main("build model.py:predict --arg f32[2,8] --arg f64 --target cortex-m4 -o out".split())
        == 0
    )
    table = dict(re.findall(r"^(\S+) +([\d,]+) bytes$", capsys.readouterr().out, re.MULTILINE))
    files = ["out/libpredict.a", "out/predict.h", "out/predictConfig.cmake"]
    assert list(table) == [*files, "code", "weights", "workspace", "stack"]
    assert table[files[0]] == f"{os.path.getsize(files[0]):,}" and table["weights"].startswith("3,")
    assert "const float *x, double scale, double *out0" in (folder / files[1]).read_text()


def test_a_static_argument_is_a_literal(folder):
    assert main("build model.py:repeat --arg i8[n] --arg 3 --kind mlir -o out".split()) == 0
    assert "i8[3*n]" in (folder / "out" / "repeat.h").read_text()


def test_the_file_may_be_part_of_a_package_and_parse_arguments(folder, monkeypatch):
    package = folder / "users_package"
    package.mkdir()
    (package / "__init__.py").write_text("import sys; assert not sys.argv[1:]; SIZE = 5")
    (package / "model.py").write_text("from . import SIZE\ndef cut(x): return x[:SIZE]")
    monkeypatch.setattr(sys, "argv", ["barejax", "build"])
    assert main("build users_package/model.py:cut --arg i8[9] --kind mlir -o out".split()) == 0
    assert "i8[5]" in (folder / "out" / "cut.h").read_text()


def test_the_same_input_gives_the_same_bytes(tmp_path):
    tools.program("cc"), tools.zig()
    script = """
import sys
from barejax.cli import main
for kind in ("static", "shared", "executable", "wasm", "llvm", "mlir"):
    arguments = ["--arg", "f32[n,8]", "--arg", "f32", "--kind", kind, "-o", f"out/{kind}"]
    assert main(["build", "model.py:predict", *arguments]) == 0
"""
    builds = []
    for seed in "12":
        folder = tmp_path / f"place {seed}"
        folder.mkdir()
        (folder / "model.py").write_text(MODEL)
        tools.run(
            sys.executable, "-c", script, cwd=folder, env={**os.environ, "PYTHONHASHSEED": seed}
        )
        builds.append(
            {path.relative_to(folder): path.read_bytes() for path in folder.glob("out/*/*")}
        )
    assert len(builds[0]) == 15
    assert [path for path in builds[0] if builds[0][path] != builds[1][path]] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("model.py", "Write FILE.py:FUNC"),
        ("none.py:f", "there is no file none.py"),
        ("model.py:predcit", "It defines predict, broken"),
        ("model.py:NOT_A_FUNCTION", "not a function"),
        ("typo.py:f", r'typo.py", line 1'),
        ("model.py:predict --arg f32", "missing a required argument: 'scale'"),
        ("model.py:repeat --arg f32 --arg i32", "times is static"),
        ("model.py:broken --arg f33", "The dtypes are bool"),
        ("model.py:broken --arg f32[n", "cannot read --arg"),
        ("model.py:broken --arg f32[n+]", "cannot read the shape"),
        ("model.py:broken --arg f32[-1]", "negative|cannot read the shape"),
        ("model.py:broken --arg f32", r"model.py(\", line |:)13"),
        ("model.py:broken --arg f32 --name 1x", "--name"),
        ("model.py:broken --arg f32 --kind tarball", "The kinds are"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(folder, capsys, arguments, words):
    assert main(["build", *arguments.split(), "-o", "out"]) == 1
    said = capsys.readouterr().err
    assert re.search(words, said) and os.path.dirname(barejax.__file__) not in said, said
    assert not (folder / "out").exists()


def test_only_a_slow_step_is_reported(monkeypatch, capsys):
    with progress.step("tracing"):
        pass
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    said = ""
    with progress.step("linking"):
        while not said:
            time.sleep(0.01)
            said = capsys.readouterr().err
    assert said.startswith("linking... ")


def test_cache_info_and_clear(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BAREJAX_CACHE", str(tmp_path))
    barejax.jit(lambda x: x + 1)(np.float32(1))
    for action in ("info", "clear", "info"):
        assert main(["cache", action]) == 0
    assert re.search(
        r"entries  ([1-9])\n.*\nRemoved \1 entr.*\n.*\nentries  0\n", capsys.readouterr().out
    )
