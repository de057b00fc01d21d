"""Folders are layers, no files import each other, and private dependencies stay in one place."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import barejax

ROOT = Path(barejax.__file__).parent
# For a folder, its parts from the lowest up. Each may import those in earlier rows.
LAYERS = {
    "barejax": [
        "mlir",
        "core",
        "emit decompositions",
        "autodiff",
        "capture lowering",
        "pipeline",
        "backend",
        "driver",
        "runtime exporter explorer",
        "jitted",
        "quantization",
        "api debug extending typed types",
        "quantum",
        "pickles",
        "__init__",
        "cli",
        "__main__",
    ],
    "barejax.capture": [
        "convert",
        "state",
        "arrays",
        "join",
        "dynamic",
        "numpy functions",
        "calls",
        "containers",
        "python",
        "loops",
        "numba encoded",
        "overloads random",
        "intrinsics outcome",
        "updates",
        "exported_types",
        "exported_state",
        "entry adapters",
        "__init__",
    ],
    "barejax.pipeline": [
        "ir",
        "kernel",
        "loops",
        "tensor",
        "firmware",
        "bufferize",
        "vectorize scalarize",
        "vector_math",
        "to_llvm",
        "libraries user_passes",
        "compilation",
        "rows runners",
        "stages",
        "selection",
        "__init__",
    ],
    "barejax.backend.verilog": [
        "__init__ circuit netlist units nests",
        "operators memories sums logic",
        "planning",
        "pipelining banks",
        "scheduling resources",
        "datapath streams",
        "module",
    ],
    "barejax.quantum": [
        "gates",
        "steps",
        "simulator",
        "compiler",
        "primitives",
        "program",
        "frontend",
        "qir",
        "rules entry",
        "adapter",
        "__init__",
    ],
}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)


MODULES = {module_name(path): ast.parse(path.read_text()) for path in sorted(ROOT.rglob("*.py"))}


def imported_names(tree):
    """What a file imports anywhere in it, and every string that could name a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            name = node.value.partition(":")[0]
            if re.fullmatch(r"barejax(\.\w+)+", name) and {name, f"{name}.__init__"} & {*MODULES}:
                yield name


def files_imported_by(module):
    def file_of(name):
        found = next((x for x in (name, f"{name}.__init__") if x in MODULES), None)
        return found or file_of(name.rpartition(".")[0])

    names = imported_names(MODULES[module])
    return {file_of(name) for name in names if name.split(".")[0] == "barejax"} - {module}


IMPORTS = {module: files_imported_by(module) for module in MODULES}


def test_no_files_import_each_other():
    graphlib.TopologicalSorter(IMPORTS).prepare()


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_one_way(folder):
    rank = {part: number for number, row in enumerate(LAYERS[folder]) for part in row.split()}
    parts = {x: x[len(folder) + 1 :].split(".")[0] for x in MODULES if x.startswith(f"{folder}.")}
    assert set(parts.values()) == set(rank)
    upward = [
        f"{module} imports {used}"
        for module, own in parts.items()
        for used in IMPORTS[module] & parts.keys()
        if parts[used] != own and rank[parts[used]] >= rank[own]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("private", "home"),
    [("jax._src", "core.jax_internals"), ("torch_mlir", "mlir."), ("pennylane", "quantum.")],
)
def test_a_dependency_stays_in_its_place(private, home):
    users = [
        module
        for module, tree in MODULES.items()
        if any(name.startswith(private) for name in imported_names(tree))
    ]
    assert users
    assert [module for module in users if not module.startswith(f"barejax.{home}")] == []


def all_nodes():
    return [node for tree in MODULES.values() for node in ast.walk(tree)]


def test_no_class_name_is_used_three_times():
    classes = (node for node in all_nodes() if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 2] == []


def test_few_annotations_say_any():
    found = (getattr(node, key, None) for node in all_nodes() for key in ("annotation", "returns"))
    texts = [ast.unparse(annotation) for annotation in found if annotation]
    assert sum(bool(re.search(r"\bAny\b", text)) for text in texts) <= 0.12 * len(texts)
