"""Runs a sample of the tests under every other minor version of JAX that pyproject.toml admits.

    python tools/each_jax.py [pytest arguments]

Each version gets an environment of its own, `.venv-jax0.11` and so on.
"""

import importlib.metadata
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PYTHON = "3.13"  # Every admitted JAX has a wheel for it.
ONE_IN = 16


def admitted_minors() -> list[str]:
    """The `major.minor` of each JAX from the requirement's lower bound up to its upper one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (jax,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "jax")
    bounds = {clause.operator: Version(clause.version) for clause in jax.specifier}
    low, high = bounds[">="], bounds["<"]
    return [f"{low.major}.{minor}" for minor in range(low.minor, high.minor)]


def run(*command: str | Path) -> None:
    if code := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(code)


def main() -> None:
    installed = Version(importlib.metadata.version("jax"))
    uv = sys.executable, "-m", "uv", "--quiet"
    for minor in admitted_minors():
        if minor == f"{installed.major}.{installed.minor}":
            continue
        print(f"== JAX {minor}", flush=True)
        folder = ROOT / f".venv-jax{minor}"
        python = folder / "bin" / "python"
        run(*uv, "venv", "--allow-existing", "--python", PYTHON, folder)
        wanted = "-e", ".[test]", f"jax=={minor}.*"
        run(*uv, "pip", "install", "--compile-bytecode", "--python", python, *wanted)
        options = "-q", "-n", "auto", "--dist", "worksteal", f"--sample={ONE_IN}"
        run(python, "-m", "pytest", *options, *sys.argv[1:])


if __name__ == "__main__":
    main()
