"""Joins the program to its C-facing functions, and makes and measures the object file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import llvmlite.binding as llvm

from barejax.backend import isolated, targets
from barejax.backend.codegen import LlvmModule
from barejax.core import abi
from barejax.core.errors import CompileError
from barejax.core.target import Target
from barejax.exporter import sections, stack, workspace

_DEFINITION = re.compile(r"^define [^\n]*\)(?: (?:local_)?unnamed_addr)?", re.MULTILINE)
_INT_RESULT = re.compile(r"^define (?=i32 @)", re.MULTILINE)
_ALIGNED_ARRAY = re.compile(rf"(= alloca [^\n]*, align ){abi.ALIGNMENT}\b")
_CONSTANT_SECTIONS = (b".rodata", b".srodata", b".rdata", b"__const", b"__literal", b"__cstring")
# Weak functions are those that only the code generator calls, and the others are shared constants.
_KEPT_LINKAGES = (llvm.Linkage.private, llvm.Linkage.weak_any, llvm.Linkage.linkonce_odr)
# Their C callers count on an `int` result to fill its 64-bit register.
_WIDENING = ("riscv64", "loongarch64", "ppc64le", "mips64el")
# An object that uses floats refers to `_fltused`, a mere marker in Microsoft's C runtime. With this
# it also links where there is none, and a definition elsewhere still comes first.
_FLOAT_MARKER = """
$barejax_fltused = comdat any
@barejax_fltused = weak_odr constant i32 0, comdat
!llvm.linker.options = !{{!0}}
!0 = !{{!"/alternatename:{prefix}_fltused={prefix}barejax_fltused"}}
"""


@dataclass(frozen=True)
class MachineCode:
    """An object file, with its measured sizes."""

    object_file: bytes
    code_bytes: int
    constant_bytes: int
    stack_bytes: int


class Unit(NamedTuple):
    """Texts that are optimised together. Of their symbols, others see only those in `shown`."""

    texts: Sequence[str]  # A program, if there is one, comes first.
    shown: Sequence[str]


def link(target: Target, units: Sequence[Unit], public: Collection[str]) -> LlvmModule:
    """The optimised module, in which only `public` is visible."""
    texts = [sections.laid_out(_optimized(target, x).text(), x.shown[0], target) for x in units]
    if targets.is_msvc(target):
        texts.append(_FLOAT_MARKER.format(prefix=targets.symbol_prefix(target)))
        public = [*public, "barejax_fltused"]
    return _hiding(LlvmModule(target, *texts), public)


def _optimized(target: Target, unit: Unit) -> LlvmModule:
    # LLVM would turn some loops into calls of these two functions of the C library.
    attributes = f' nounwind "no-builtin-strlen" "no-builtin-bcmp" {stack.REPORT_FRAMES}'
    attributes += " optsize" if target.small_code else ""
    architecture = targets.architecture_of(target)
    if architecture == "i386":
        # LLVM counts on a stack aligned to 16 bytes, where the original ABI promises only 4.
        attributes += ' "stackrealign"'
    elif targets.object_format(target) == "COFF":
        attributes += " uwtable"  # 64-bit Windows walks the stack by these tables alone.
    texts = (_DEFINITION.sub(rf"\g<0>{attributes}", text) for text in unit.texts)
    texts = (_ALIGNED_ARRAY.sub(rf"\g<1>{workspace.alignment(target)}", text) for text in texts)
    if architecture in _WIDENING:
        texts = (_INT_RESULT.sub("define signext ", text) for text in texts)
    return _hiding(LlvmModule(target, *texts), unit.shown).optimize()


def _hiding(linked: LlvmModule, shown: Collection[str]) -> LlvmModule:
    for value in (*linked.module.functions, *linked.module.global_variables):
        is_kept = value.is_declaration or value.name in shown or value.name.startswith("llvm.")
        if not is_kept and value.linkage not in _KEPT_LINKAGES:
            value.linkage = llvm.Linkage.internal
    return linked


def portable_text(linked: LlvmModule, target: Target) -> str:
    """The module for other tools, with the CPU that it was made for."""
    chosen = {"target-cpu": target.cpu, "target-features": target.features}
    attributes = " ".join(f'"{key}"="{value}"' for key, value in chosen.items() if value)
    return linked.text().replace(stack.REPORT_FRAMES, attributes)


def _with_plain_memcpy(target: Target) -> Target:
    """For Arm's EABI, LLVM calls `__aeabi_memcpy4` and its kin, which libgcc does not have.

    GNU's variant has the same calling convention and object format, and calls `memcpy`.
    """
    return replace(target, triple=re.sub(r"-(eabi(hf)?)$", r"-gnu\1", target.triple))


def generate(linked: LlvmModule, target: Target) -> MachineCode:
    try:
        bitcode = linked.module.as_bitcode()
        object_file, warnings = isolated.generate(_with_plain_memcpy(target), bitcode)
    except isolated.GeneratorFailed as failure:
        said = [line for line in str(failure).splitlines() if not stack.FRAME.search(line)]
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
    stack_bytes = stack.bound(linked.module, warnings, target)
    return MachineCode(object_file, code_bytes, constant_bytes, stack_bytes)
