"""`barejax opt`."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import barejax
from barejax.backend.targets import find_target
from barejax.cli import main, opt
from barejax.core.options import Options
from barejax.driver.opt import run_passes
from barejax.pipeline import selection

HERE = Path(__file__).parent
OPTIONS = Options(find_target("x86_64-linux"), threaded=True, interruptible=True)


def command(*arguments, text=None):
    words = [sys.executable, "-m", "barejax", *map(str, arguments)]
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout


def test_it_reads_what_show_prints(tmp_path):
    source = tmp_path / "model.py"
    source.write_text("import jax.numpy as jnp\ndef f(x): return jnp.sin(x).sum()")
    text = command("show", f"{source}:f", "--arg", "f32[100]", "--stage", "mlir")
    fused = command("opt", "-", "--pass", "generalize", "--pass", "fuse", text=text)
    assert (text.count("linalg.generic"), fused.count("linalg.generic")) == (2, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(encoding, tmp_path, capsys):
    path = tmp_path / "fuse.mlir"
    path.write_text((HERE / "fuse.mlir").read_text(), encoding, newline="\r\n")
    assert main(["opt", str(path), "--pass", "generalize,fuse", "--print-kernels"]) == 0
    assert "//   t0 = math.exp(%arg0[i + 10])\n" in capsys.readouterr().out


def test_the_list_marks_the_optimisations(capsys):
    assert main(["opt", "--list"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    assert [row[1] for row in rows if row[0] == "*"] == selection.optimisations()
    assert {row[0] for row in rows} >= selection.builtin_passes().keys() - {
        *selection.optimisations()
    }


def test_a_pass_that_does_not_run_says_why(capsys):
    example = str(HERE / "version-loops.mlir")
    assert main(["opt", example, "--pass", "version-loops", "--target", "cortex-m0"]) == 0
    printed = capsys.readouterr()
    assert "scf.for" in printed.out and "scf.if" not in printed.out
    assert "`version-loops` runs only for targets that do not need small code" in printed.err


FUSE = (HERE / "fuse.mlir").read_bytes()
NO_WORKSPACE = b"""func.func @main() attributes {barejax.inputs = 0} { return }"""


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (FUSE, ["--pass", "fuze"], "there is no pass 'fuze'\nDid you mean `fuse`?"),
        (FUSE, ["--pass", "pack"], "`pack` cannot run alone"),
        (FUSE, ["--pass", "vectorize"], "`vectorize` cannot read @main on tensors\nIt reads"),
        (FUSE, ["--pass", "bufferize"], "`math.exp` on tensors .*\nRun the required passes"),
        (FUSE, ["--target", "toaster"], "there is no target 'toaster'"),
        (b"func.func @main( {", [], "the input is not valid MLIR"),
        (b"module {}", ["--pass", "fuse"], "defines no `func.func @main`"),
        (NO_WORKSPACE, ["--pass", "plan-memory"], "`plan-memory` cannot handle this MLIR"),
        (b"ML\xefR\x00", [], "it is not text"),
        (b"\n", [], "is empty"),
        (None, [], "cannot read .*: No such file"),
    ],
    ids=range(11),
)
def test_bad_input_is_a_short_error(content, arguments, message, tmp_path, capsys):
    path = tmp_path / "input.mlir"
    if content is not None:
        path.write_bytes(content)
    assert main(["opt", str(path), *arguments]) == 1
    printed = capsys.readouterr()
    assert re.search(message, printed.err)
    assert not printed.out and 'File "' not in printed.err


def test_a_crash_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(opt, "_CHILD", "import signal; signal.raise_signal(signal.SIGKILL)")
    assert main(["opt", str(HERE / "fuse.mlir")]) == 1
    assert "this input crashed MLIR" in capsys.readouterr().err


def solver(w, x):
    while jnp.mean(x) > 0.1:
        x = jax.nn.softmax(jnp.sin(w @ x) / 3)
    for i in range(1, len(x)):
        x = x.at[i].add(x[i - 1])
    return x[x > 0.5], jnp.exp(w).sum(1)


def test_the_text_between_any_two_passes_holds_all_that_they_share():
    given = np.ones((512, 512), np.float32), np.ones(512, np.float32)
    text = start = barejax.jit(solver).lower(*given).as_text("mlir")
    names = list(selection.builtin_passes())
    for name in names:
        text = run_passes(text, [name], OPTIONS).text
    assert "llvm.func internal @barejax_task_0" in text
    assert text == run_passes(start, names, OPTIONS).text
