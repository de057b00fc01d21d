"""Turns the LLVM IR of a compiled shot into one function, the entry point of a QIR program."""

import re
from collections.abc import Sequence

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from barejax.backend.codegen import LlvmModule, target_machine
from barejax.core import abi
from barejax.core.target import Target
from barejax.quantum.qir import outputs, spelling

# No machine in particular: 64-bit pointers, and no vectors.
TARGET = Target("x86_64-unknown-linux-gnu", small_code=True)

# A failure is a call that never returns, because LLVM would merge a second `ret` with the first,
# and so part the records from theirs.
_FAIL = "call void @barejax.fail()"
_ENTRY = """
declare void @barejax.slots()
declare void @barejax.records()
declare void @barejax.fail()
declare i32 @{entry}(ptr, ptr, ptr, ptr)
define i32 @{host}(ptr %context, i32 %number, ptr %buffers, ptr %sizes) {{
  ret i32 0
}}
define i64 @{name}() {{
entry:
  %workspace = alloca [{workspace} x i8], align {alignment}
  {slots}
  %status = call i32 @{entry}(ptr null, ptr null, ptr null, ptr %workspace)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %failure, label %success
failure:
  {fail}
  unreachable
success:
  {records}
  ret i64 0
}}
"""
# With "unroll.full", LLVM would set no limit on the size.
_UNROLL = """
!0 = distinct !{!0, !1, !2}
!1 = !{!"llvm.loop.unroll.enable"}
!2 = !{!"llvm.loop.unroll.runtime.disable"}
"""
_INITIALIZE = "void @__quantum__rt__initialize"

# By their names in llvmlite. LLVM's full optimiser would unroll loops and vectorise what is left.
_INLINE = ("always_inliner", "global_dead_code_eliminate")
_CLEAN_UP = ("sroa", "instruction_combine", "simplify_cfg", "sccp", "aggressive_dce")
_SIMPLIFY = (*_CLEAN_UP, "loop_rotate", *_CLEAN_UP, "instruction_combine", "simplify_cfg")


def joined(texts: Sequence[str], name: str, workspace_bytes: int) -> str:
    """The modules of a compiled program as the function `name`, which ends with the records."""
    entry = _ENTRY.format(
        entry=abi.ENTRY,
        host=abi.HOST,
        name=name,
        workspace=workspace_bytes,
        alignment=abi.ALIGNMENT,
        slots=outputs.SLOTS,
        records=outputs.RECORDS,
        fail=_FAIL,
    )
    # `noinline` goes with the hints.
    text = spelling.without_hints(LlvmModule(TARGET, *texts, entry).text())
    return _after(_SIMPLIFY, outputs.recorded_last(_after(_INLINE, text, name)), name)


def unrolled(text: str, name: str) -> str:
    """Without the loops whose lengths are known, as far as LLVM's limit on their size allows."""
    text = re.sub(r"(?m)^  br .*", r"\g<0>, !llvm.loop !0", text)
    text += _UNROLL
    # The length of an inner loop may be known only once the outer one is gone.
    return _after(("loop_unroll", *_SIMPLIFY) * 2, text, name)


def finished(text: str, name: str) -> str:
    """With the profile's instructions, the call that must come first, and the exit codes."""
    text = spelling.with_profile_instructions(text)
    text = _after((*_INLINE, "lower_switch", "loop_simplify"), text, name)

    def complete(function: re.Match[str]) -> str:
        body = function["body"].replace(f"  {_FAIL}\n", "")
        body = body.replace("  unreachable\n", "  ret i64 1\n")
        return f"{function['start']}  call {_INITIALIZE}(ptr null)\n{body}"

    pattern = rf"(?ms)^(?P<start>define i64 @{name}\(\) {{\n(?:\S+:\n)?)(?P<body>.*?^}})"
    text = re.sub(pattern, complete, text).replace("declare void @barejax.fail()\n", "")
    return f"{text.rstrip()}\n\ndeclare {_INITIALIZE}(ptr)\n"


def _after(passes: Sequence[str], text: str, name: str) -> str:
    parsed = LlvmModule(TARGET, text)
    for function in parsed.module.functions:
        if not function.is_declaration and function.name != name:
            function.linkage = llvm.Linkage.internal
            function.add_function_attribute("alwaysinline")
    manager = llvm.create_new_module_pass_manager()
    for each in passes:
        getattr(manager, f"add_{each}_pass")()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    manager.run(parsed.module, llvm.create_pass_builder(target_machine(TARGET), tuning))
    NewPassManager._dispose(manager)  # As in `LlvmModule.optimize`: `close` would leak the passes.
    manager.detach()
    return spelling.without_hints(parsed.text())
