"""Type checkers and notebooks."""

import re
import sys
import textwrap
from pathlib import Path

import pytest
from export import tools

import barejax

TYPED = """
import barejax

@barejax.jit
def bare(x: float, *, count: int = 1) -> complex:
    return x * count

@barejax.jit(static_argnums=1)
def with_options(x: float, mode: str) -> float:
    return x

class Model:
    @barejax.jit
    def apply(self, x: float) -> float:
        return x

number: complex = bare(1.0, count=2) + with_options(1.0, "fast") + Model().apply(1.0)
compiles: int = bare.cache_info().compiles
bare("one")  # arg-type
bare(1.0, 2)  # call-arg
text: str = with_options(1.0, "fast")  # assignment
with_options(1.0)  # call-arg
Model().apply(None)  # arg-type
barejax.jit(bare, x64="yes")  # call-overload
"""


def test_jit_keeps_a_signature_under_mypy(tmp_path, monkeypatch):
    tools.module("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    # Only the modules that declare `jit` are read, which saves most of the time.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
        "[mypy-barejax,barejax.api.jit,barejax.jitted.function,barejax.jitted.calls]\n"
        "follow_imports = silent\n"
    )
    monkeypatch.setenv("MYPYPATH", str(Path(barejax.__file__).parent.parent))
    report = tools.attempt(sys.executable, "-m", "mypy", "--strict", "typed.py", cwd=tmp_path)
    found = re.findall(r"^typed\.py:(\d+): error: .*\[([\w-]+)\]$", report.stdout, re.MULTILINE)
    lines = enumerate(TYPED.splitlines(), 1)
    wanted = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert [line for line, _ in found] == [line for line, _ in wanted], report.stdout


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A Jupyter kernel, which is an IPython shell, and a function that runs a cell in it."""
    tools.module("ipykernel")
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    manager = tools.module("jupyter_client").KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.client()
    client.start_channels()

    def run(cell):
        shown = []

        def receive(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            if "ename" in content:
                shown.append(f"{content['ename']}: {content['evalue']}")
            if "looping" in shown[-1]:
                manager.interrupt_kernel()

        client.execute_interactive(textwrap.dedent(cell), output_hook=receive, timeout=200)
        return "".join(shown)

    try:
        client.wait_for_ready(200)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_notebook_cells(kernel):
    shrink = """
        %precision 3
        import barejax, numpy as np, sys

        @barejax.jit(capture="ast")
        def shrink(x):
            while x > 1:
                x = x / DIVISOR
            print("now", x)
            return x
        """
    for divisor, result in [("2", "0.625"), ("4", "0.625"), ("20", "0.5")]:
        assert kernel(shrink.replace("DIVISOR", divisor)) == ""
        assert kernel("_ = shrink(10.0)") == f"now {result}\n"
    assert kernel("%%capture\nhalf = barejax.jit(lambda x: x / 2 if x > 0 else x)") == ""
    assert kernel("print(half(3.0), half(-3.0))") == "1.5 -3.0\n"

    refusal = kernel("def bad(x):\n    return chr(x) * x\nbarejax.jit(bad)(1.0)")
    assert re.search(r"^CompileError: .*:2: .*\n    return chr\(x\) \* x", refusal)

    endless = """
        @barejax.jit
        def endless(x, limit):
            jax.debug.callback(lambda: print("looping", flush=True))
            while x < limit:
                x = np.cos(x)
            return x
        import jax
        endless(0.0, 2.0)
        """
    assert "KeyboardInterrupt" in kernel(endless)
    assert kernel("print(half(5.0))") == "2.5\n"
