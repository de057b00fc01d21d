"""Runs the upstream pipelines and transform schedules that users write."""

import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

from barejax.core.errors import CompileError
from barejax.mlir import ir, passmanager
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.regions import outline_for_affine
from barejax.pipeline.user_passes import child

# These are safe on any module. The others may crash on one that they were not written for.
_IN_PROCESS = {"canonicalize", "cse", "inline", "loop-invariant-code-motion", "symbol-dce"}
_NESTED = re.compile(r"([\w.]+)\s*\((.*)\)", re.DOTALL)


def run_pipeline(module: ir.Module, text: str) -> ir.Module:
    """A pass for functions is nested in them, as `mlir-opt` does with its flags."""
    items = _split(text)
    while len(items) == 1 and (found := _NESTED.fullmatch(items[0])):
        if found[1] != "builtin.module":
            break
        items = _split(found[2])
    anchors = {x.name for x in traversal.operations(module.body) if len(x.regions)}
    function = "llvm.func" if "llvm.func" in anchors else "func.func"
    items = [_anchored(item, anchors, function) for item in items]
    if _IN_PROCESS.issuperset(items):
        passmanager.PassManager.parse(f"builtin.module({','.join(items)})").run(module.operation)
        return module
    if "convert-linalg-to-affine-loops" in text and function == "func.func":
        outline_for_affine(module)
    return _in_child(module, {"passes": items, "function": function})


def run_schedule(module: ir.Module, text: str) -> ir.Module:
    if "transform.with_named_sequence" not in text:
        text = f"module attributes {{transform.with_named_sequence}} {{ {text}\n}}"
    return _in_child(module, {"schedule": text})


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def _anchored(item: str, anchors: set[str], function: str) -> str:
    nested = _NESTED.fullmatch(item)
    if nested and nested[1] not in (*anchors, "any"):
        raise CompileError(
            f"the module holds no `{nested[1]}` at this stage, only {sorted(anchors)}"
        )
    try:
        passmanager.PassManager.parse(f"builtin.module({item})")
    except ValueError as error:
        if f"restricted to '{function}'" not in str(error):
            raise CompileError(
                str(error),
                remedy="A pipeline is upstream pass names with commas between, as in "
                '"canonicalize,affine-loop-unroll{unroll-factor=4}".',
            ) from None
        return f"{function}({item})"
    return item


def _in_child(module: ir.Module, request: dict[str, object]) -> ir.Module:
    stream = io.BytesIO()
    module.operation.write_bytecode(stream)
    wheel = Path(ir.__file__).parent
    request = {**request, "wheel": str(wheel)}
    done = subprocess.run(
        [sys.executable, "-I", "-S", child.__file__],
        input=json.dumps(request).encode() + b"\n" + stream.getvalue(),
        capture_output=True,
    )
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0:
        raise CompileError(f"it crashed MLIR ({signal.strsignal(-done.returncode)})\n{said}")
    if done.returncode:
        raise CompileError(said)
    if said:  # Remarks, and what `print-ir` or `transform.print` has printed.
        print(said, file=sys.stderr)
    try:
        return ir.Module.parse(done.stdout)
    except ir.MLIRError as error:
        raise CompileError(f"it left invalid IR: {error}") from None
