"""The package as a user gets it: in a new environment, away from the checkout and any compiler."""

import importlib.metadata
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from export import tools
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
UNWANTED = {"torch", "pennylane", "ziglang", "numba"}
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
# The build tools come from this environment, so that nothing is downloaded.
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    tools.run(*PIP, "wheel", *OFFLINE, "-w", folder, ROOT)
    (path,) = folder.glob("barejax-*-py3-none-any.whl")
    return path


@pytest.fixture(params=["wheel", "git"])
def source(request):
    if request.param == "wheel":
        return request.getfixturevalue("wheel")
    if not (ROOT / ".git").exists():
        pytest.skip("this is no Git checkout")
    return f"git+{ROOT.as_uri()}"


class Environment:
    def __init__(self, folder):
        self.folder, base = folder, folder / "venv"
        venv.create(base, symlinks=True)
        self.bin = base / "bin"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": base}))

    def run(self, program, *arguments):
        variables = {"PATH": str(self.bin), "HOME": str(self.folder)}
        return tools.run(self.bin / program, *arguments, cwd=self.folder, env=variables)

    def distributions(self):
        return list(importlib.metadata.distributions(path=[str(self.packages)]))

    def borrow_requirements(self, distribution):
        """Links in what `distribution` requires from the tests' environment, and nothing else."""
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                needed = importlib.metadata.distribution(requirement.name)
                assert requirement.specifier.contains(needed.version, prereleases=True)
                for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                    if not (self.packages / top).exists():
                        (self.packages / top).symlink_to(needed.locate_file(top))
                self.borrow_requirements(needed)

    def check(self):
        assert not UNWANTED & {canonicalize_name(found.name) for found in self.distributions()}
        readme = (ROOT / "README.md").read_text()
        example = re.search(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
        source = example[1] if example else (ROOT / "examples/iterative_layer.py").read_text()
        script = self.folder / "example.py"
        script.write_text(f"{source}\nimport barejax\nprint(barejax.__file__)\n")
        assert self.run("python", script).splitlines()[-1].startswith(str(self.packages))
        assert list(self.folder.glob("**/barejax/*.entry")), "nothing was compiled"


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "src").glob("barejax/**/*") if path.is_file())
    wanted = {path.relative_to(ROOT / "src").as_posix() for path in files if path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name for name in names if ".dist-info/" not in name} == wanted
    assert "barejax/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)


def test_the_example_runs_with_only_the_declared_dependencies(source, tmp_path):
    environment = Environment(tmp_path)
    tools.run(*PIP, "install", *OFFLINE, "--no-compile", "--target", environment.packages, source)
    (installed,) = environment.distributions()
    environment.borrow_requirements(installed)
    environment.check()


@pytest.mark.sweep
def test_the_example_runs_after_a_plain_pip_install(source, tmp_path):
    environment = Environment(tmp_path)
    subprocess.run([*PIP, "--python", environment.bin / "python", "install", source], check=True)
    environment.check()
    assert "explore" in environment.run("barejax", "--help")
