"""Where a function's code comes from: its file, its bytecode, or neither."""

import linecache
import runpy

import pytest

import barejax

SOURCE = "def f(x):\n    return x + 1 if x > 0 else 0.0\n"


def test_a_function_without_source():
    exec(SOURCE, scope := {})
    assert barejax.jit(scope["f"])(1.0) == 2
    with pytest.raises(barejax.Error, match=r"(?s)source is not available.*bytecode"):
        barejax.jit(scope["f"], capture="ast")(1.0)


def test_a_file_that_has_changed_is_not_compiled(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(SOURCE)
    f = runpy.run_path(str(path))["f"]
    path.write_text(SOURCE.replace("+ 1", "+ 5"))
    linecache.clearcache()
    assert barejax.jit(f)(1.0) == 2
    with pytest.raises(barejax.Error, match="has changed since it was imported"):
        barejax.jit(f, capture="ast")(1.0)


def test_lambdas_on_one_line():
    a, b, c = (lambda x: x + 1), (lambda x: lambda y: x if y else 2), (lambda x: x + 3)
    assert [barejax.jit(f, capture="ast")(1) for f in (a, b(7), c)] == [2, 7, 4]


def test_the_python_stage_shows_the_converted_source():
    text = barejax.jit(lambda x: x if x > 0 else -x).lower(1.0).as_text("python")
    assert "_bj.choose(" in text
    compile(text, "<stage>", "exec")
