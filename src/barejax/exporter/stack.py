"""Bounds the stack, from the frames that LLVM reports and the calls between them."""

import graphlib
import re

import llvmlite.binding as llvm

from barejax.core import abi
from barejax.core.target import Target

# With this attribute LLVM reports the size of every frame.
REPORT_FRAMES = '"warn-stack-size"="0"'
FRAME = re.compile(r"stack frame size \((\d+)\).* in function '(.*)'")

_RED_ZONE = 128
# These keep the return address in the frame, and the stack aligned to at least 8 bytes.
_EXACT = ("arm", "thumb", "riscv32", "riscv64")
_STACK_ALIGNMENT = 8
# Arm pushes the arguments of a call outside the frame if they take some hundreds of bytes.
_FEW_ARGUMENTS = 32


def bound(module: llvm.ModuleRef, warnings: str, target: Target) -> int:
    """The most that any function of `module` takes, with those that it calls in there."""
    reported = {name: int(size) for size, name in FRAME.findall(warnings)}
    functions = {x.name: x for x in module.functions if not x.is_declaration}
    texts = {name: str(function) for name, function in functions.items()}
    frames = {name: reported.get(name, 0) + _unreported(x, target) for name, x in texts.items()}
    # The code generator may call these from anywhere.
    helpers = {name for name, x in functions.items() if x.linkage == llvm.Linkage.weak_any}
    callees = {
        name: (_mentions(text) & functions.keys() | (set() if name in helpers else helpers))
        - {name}
        for name, text in texts.items()
    }
    depths: dict[str, int] = {}
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError:  # Only a user's pass can recurse. This is one level of it.
        return sum(frames.values()) + _RED_ZONE
    for name in order:
        below = (depths[callee] + _arguments(functions[callee]) for callee in callees[name])
        depths[name] = frames[name] + max(below, default=0)
    red_zone = _RED_ZONE + 8 if target.triple.startswith("x86_64") else 0
    return max(depths.values(), default=0) + red_zone


def _mentions(text: str) -> set[str]:
    return {quoted or plain for quoted, plain in re.findall(r'@(?:"([^"]*)"|([-\w.$]+))', text)}


def _arguments(function: llvm.ValueRef) -> int:
    count = len(list(function.arguments))
    return 8 * count if count > _FEW_ARGUMENTS else 0


def _unreported(text: str, target: Target) -> int:
    """LLVM's figure leaves out what aligning a frame skips, and on x86 the return address."""
    alignments = map(int, re.findall(r"= alloca .*, align (\d+)", text))
    skipped = max(alignments, default=0)
    if target.vector_bits or llvm.get_triple_parts(target.triple).Arch not in _EXACT:
        return max(skipped, abi.ALIGNMENT)
    return skipped if skipped > _STACK_ALIGNMENT else 0
