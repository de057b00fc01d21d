"""Imports point one way, and private dependencies stay in their one module."""

import ast
from pathlib import Path

import pytest

import barejax

ROOT = Path(barejax.__file__).parent
# Each may import those in the rows above it.
LAYERS = [
    {"mlir"},
    {"core"},
    {"emit", "transforms"},
    {"capture", "lowering"},
    {"pipeline"},
    {"backend"},
    {"driver"},
    {"runtime", "exporter", "explorer"},
    {"api", "debug"},
    {"__init__"},
    {"cli", "quantum"},
    {"__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(ROOT.rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in SOURCES:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for package, *rest in (name.split(".") for name in imports(path)):
            used = rest[0] if rest and rest[0] in RANK else "__init__"
            if package == "barejax" and used != own and RANK[used] >= RANK[own]:
                wrong.append(f"{path.relative_to(ROOT)} imports {used}")
    assert not wrong


@pytest.mark.parametrize(
    ("private", "home"),
    [("jax._src", "core/jax_internals.py"), ("torch_mlir", "mlir/"), ("pennylane", "quantum/")],
)
def test_a_dependency_stays_in_its_place(private, home):
    users = [x for x in SOURCES if any(name.startswith(private) for name in imports(x))]
    assert users
    assert [x for x in users if not x.relative_to(ROOT).as_posix().startswith(home)] == []
