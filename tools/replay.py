"""Shows whether two commits generate the same code.

    python tools/replay.py OLD [NEW] [--tests PATH ...]

Each commit compiles the benchmarks' programs, some random ones and their gradients, and the text of
every stage is compared. NEW is by default the working tree. With `--tests`, the programs are those
that each commit's own tests under PATH compile. The texts stay in `build/replay`, for `diff`.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build" / "replay"
STAGES = ("mlir", "optimized", "bufferized", "llvm")
RANDOM_PROGRAMS = 16
GENERATORS = ("tests/random_programs/*.py", "benchmarks/*.py")


def programs() -> Iterator[tuple[str, Callable, tuple]]:
    """The name, the compiled function and the arguments of each program."""
    sys.path[:0] = [str(ROOT / "benchmarks"), str(ROOT / "tests")]
    import gradients
    import scalar_loops
    from random_programs import jax_arrays, oracles
    from random_programs.programs import generate
    from workloads import WORKLOADS

    import barejax

    for name, workload in WORKLOADS.items():
        yield f"race-{name}", barejax.jit(workload.native), workload.args
    for function, args in scalar_loops.CASES.items():
        yield f"scalar-{function.__name__}", barejax.jit(function), args
    for name, case in gradients.workloads().items():
        loss = gradients.loss_of(case.native)
        yield f"gradient-{name}", barejax.grad(loss, case.argnums), case.args
    for seed in range(RANDOM_PROGRAMS):
        arrays = jax_arrays.generate(seed, symbolic=seed % 3 == 0)
        compiled = barejax.jit(
            oracles.define(arrays.source), "trace", arrays.shapes or "static", x64=True
        )
        yield f"arrays-{seed}", compiled, arrays.inputs[0]
        python = generate(seed, smooth=seed % 4 == 0)
        function = oracles.define(python.source)
        compiled = barejax.grad(function, (0, 1)) if python.smooth else barejax.jit(function)
        yield f"python-{seed}", compiled, python.inputs[0]


def save(lowered, name: str) -> None:
    """Writes each stage's text, less the folders that messages name, which differ between runs."""
    for stage in STAGES:
        text = re.sub(r"\(/[^ ()]*/", "(", lowered.as_text(stage, locations=False))
        Path(os.environ["REPLAY_INTO"], f"{name}.{stage}").write_text(text)


def pytest_configure() -> None:
    """As a pytest plug-in, this module saves every program that a test compiles."""
    from barejax.driver.lowered import Lowered

    compile_, seen = Lowered.compile, Counter[str]()

    def compile_and_save(lowered):
        compiled = compile_(lowered)
        test = re.sub(r"[^\w.-]+", "_", os.environ.get("PYTEST_CURRENT_TEST", ""))[-200:]
        seen[test] += 1
        save(lowered, f"{test}{seen[test]}")
        return compiled

    Lowered.compile = compile_and_save


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def checked_out(commit: str) -> Path:
    tree = HOME / git("rev-parse", "--short", commit).decode().strip()
    if not tree.exists():
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=git("archive", commit), check=True)
    return tree


def recorded(commit: str | None, tests: list[str]) -> Path:
    """The folder of texts that a commit generates. Those of the working tree are made anew."""
    tree = checked_out(commit) if commit else ROOT
    sources = [path.read_text() for files in GENERATORS for path in sorted(ROOT.glob(files))]
    key = hashlib.sha256(repr((tests or sources, sys.executable)).encode()).hexdigest()[:8]
    folder = HOME / f"{tree.name if commit else 'working'}-{key}"
    if commit and folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    for stale in (folder, partial):
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir(parents=True)
    variables = {
        "PYTHONPATH": os.pathsep.join([str(tree / "src"), str(ROOT / "tools")]),
        "REPLAY_INTO": str(partial),
        "BAREJAX_CACHE": "off",
    }
    command = ["-m", "pytest", "-q", "-p", "replay", *tests] if tests else [__file__, "--record"]
    # A test that fails, perhaps for being watched, has still compiled its programs.
    subprocess.run(
        [sys.executable, *command], cwd=tree, env=os.environ | variables, check=not tests
    )
    return partial.rename(folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", nargs="?", default="HEAD")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--tests", nargs="+", default=[], metavar="PATH")
    parser.add_argument("--record", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        for name, compiled, args in programs():
            save(compiled.lower(*args), name)
        return 0
    folders = [recorded(commit, options.tests) for commit in (options.old, options.new)]
    old, new = ({path.name: path.read_text() for path in x.iterdir()} for x in folders)
    changed = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    print(*changed, f"{len(changed)} of {len(old | new)} texts differ", sep="\n")
    if changed:
        print("diff -r", *(folder.relative_to(ROOT) for folder in folders))
    return bool(changed or not old)


if __name__ == "__main__":
    sys.exit(main())
