"""Joins the program to its C-facing functions, and makes and measures the object file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm

from barejax.backend import isolated, targets
from barejax.backend.codegen import LlvmModule
from barejax.core import abi
from barejax.core.errors import CompileError
from barejax.core.target import Target

_DEFINITION = re.compile(r"^define [^\n]*\)(?: (?:local_)?unnamed_addr)?", re.MULTILINE)
# With this attribute LLVM reports the size of every frame.
_REPORT_FRAMES = '"warn-stack-size"="0"'
_FRAME = re.compile(r"stack frame size \((\d+)\)")
_CONSTANT_SECTIONS = (b".rodata", b".srodata", b".rdata", b"__const", b"__literal", b"__cstring")
_RED_ZONE = 128


@dataclass(frozen=True)
class MachineCode:
    """An object file, with its measured sizes."""

    object_file: bytes
    code_bytes: int
    constant_bytes: int
    stack_bytes: int


def link(target: Target, texts: Sequence[str], public: Collection[str]) -> LlvmModule:
    """The optimised module, in which only `public` is visible. The first text is the program."""
    # LLVM would turn some loops into calls of these two functions of the C library.
    attributes = f' nounwind "no-builtin-strlen" "no-builtin-bcmp" {_REPORT_FRAMES}'
    attributes += " optsize" if target.small_code else ""
    if llvm.get_triple_parts(target.triple).Arch == "i386":
        # LLVM counts on a stack aligned to 16 bytes, where the original ABI promises only 4.
        attributes += ' "stackrealign"'
    linked = LlvmModule(target, *(_DEFINITION.sub(rf"\g<0>{attributes}", text) for text in texts))
    for value in (*linked.module.functions, *linked.module.global_variables):
        if value.is_declaration or value.name in public or value.name.startswith("llvm."):
            continue
        # Weak functions are those that only the code generator calls.
        if value.linkage not in (llvm.Linkage.private, llvm.Linkage.weak_any):
            value.linkage = llvm.Linkage.internal
    return linked.optimize()


def portable_text(linked: LlvmModule, target: Target) -> str:
    """The module for other tools, with the CPU that it was made for."""
    chosen = {"target-cpu": target.cpu, "target-features": target.features}
    attributes = " ".join(f'"{key}"="{value}"' for key, value in chosen.items() if value)
    return linked.text().replace(_REPORT_FRAMES, attributes)


def generate(linked: LlvmModule, target: Target) -> MachineCode:
    try:
        object_file, warnings = isolated.generate(target, linked.module.as_bitcode())
    except isolated.GeneratorFailed as failure:
        said = [line for line in str(failure).splitlines() if not _FRAME.search(line)]
        raise CompileError(
            f"LLVM cannot generate this function for {target.triple}: " + "\n".join(said[:3])
        ) from None
    if not targets.has_operating_system(target):
        # GNU ld warns if only some objects have this empty section, and bare-metal GCC's do not.
        object_file = b".note.any-stack".join(object_file.rsplit(b".note.GNU-stack", 1))
    code_bytes = constant_bytes = 0
    for section in llvm.ObjectFileRef.from_data(object_file).sections():
        name = section.name() or b""
        if section.is_text():
            code_bytes += section.size()
        elif name.startswith(_CONSTANT_SECTIONS) or name == b"DATA":
            constant_bytes += section.size()
    # Nothing recurses, so no frame is on the stack twice. LLVM's figure leaves out the return
    # address, what aligning a frame skips, and the red zone of x86-64.
    stack_bytes = sum(int(size) + abi.ALIGNMENT for size in _FRAME.findall(warnings))
    if target.triple.startswith("x86_64"):
        stack_bytes += _RED_ZONE + 8
    return MachineCode(object_file, code_bytes, constant_bytes, stack_bytes)
