"""The manual's examples run, and its links lead somewhere."""

import importlib.util
import re
import runpy
import sys
import types
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    source = "\n\n".join(python_blocks(page))
    if "import pennylane" in source and not importlib.util.find_spec("pennylane"):
        pytest.skip("PennyLane is not installed")
    script = tmp_path / "page.py"
    script.write_text(source)
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    module.__file__ = str(script)
    monkeypatch.setitem(sys.modules, "page", module)
    x64 = jax.config.jax_enable_x64
    try:
        exec(compile(source, str(script), "exec"), vars(module))
    finally:
        jax.config.update("jax_enable_x64", x64)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    files = [
        path.as_posix()
        for folder in ("src", "tests", "tools", "benchmarks", "examples")
        for path in (ROOT / folder).rglob("*.py")
    ]
    named = re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text())
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_demo_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "iterative_layer.py"), run_name="__main__")
    assert "jax.jit" in capsys.readouterr().out
