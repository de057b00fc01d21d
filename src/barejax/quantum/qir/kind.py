"""Makes the text of an adaptive-profile QIR module."""

import re

import llvmlite.binding as llvm

from barejax.autodiff.reading import all_equations
from barejax.backend.codegen import LlvmModule
from barejax.core import abi
from barejax.core.errors import CompileError
from barejax.core.sites import Failure
from barejax.core.target import Target
from barejax.exporter import header
from barejax.exporter.job import Job
from barejax.exporter.kinds import KINDS, Files, Kind
from barejax.quantum import primitives
from barejax.quantum.qir.shot import one_shot

# No machine in particular: 64-bit pointers, and no vectors.
_TARGET = Target("x86_64-unknown-linux-gnu", small_code=True)

_ENTRY = """
declare void @__quantum__rt__initialize(ptr)
declare i32 @{entry}(ptr, ptr, ptr, ptr)
define i32 @{host}(ptr %context, i32 %number, ptr %buffers, ptr %sizes) alwaysinline {{
  ret i32 0
}}
define i64 @{name}() {{
entry:
  %workspace = alloca [{workspace} x i8], align {alignment}
  call void @__quantum__rt__initialize(ptr null)
  %status = call i32 @{entry}(ptr null, ptr null, ptr null, ptr %workspace) alwaysinline
  %failed = icmp ne i32 %status, 0
  %code = zext i1 %failed to i64
  ret i64 %code
}}
"""
# Back ends embed older versions of LLVM, which know none of these hints. All may be left out.
_HINTS = re.compile(
    r" (?:nuw|nsw|nusw|nneg|disjoint|samesign|noundef|noalias|nonnull|readonly|writeonly|tail"
    r"|local_unnamed_addr|(?:range|captures|initializes)\((?:[^()]|\([^()]*\))*\)|#\d+)(?=[\s,)])"
    r"|, ![\w.]+ !\d+"
)
_NOT_PORTABLE = ("attributes ", "!", "target ", "; ", "source_filename")
_LIFETIMES = re.compile(r"^.* @llvm\.lifetime\..*\n", re.MULTILINE)  # LLVM 22 changed their type.
_FLAGS = """
!llvm.module.flags = !{!0, !1, !2, !3, !4, !5, !6, !7, !8}
!0 = !{i32 1, !"qir_major_version", i32 2}
!1 = !{i32 7, !"qir_minor_version", i32 0}
!2 = !{i32 1, !"dynamic_qubit_management", i1 false}
!3 = !{i32 1, !"dynamic_result_management", i1 false}
!4 = !{i32 5, !"int_computations", !{!"i32", !"i64"}}
!5 = !{i32 5, !"float_computations", !{!"float", !"double"}}
!6 = !{i32 7, !"backwards_branching", i2 3}
!7 = !{i32 7, !"multiple_target_branching", i1 true}
!8 = !{i32 7, !"multiple_return_points", i1 true}
"""


def _build(job: Job) -> Files:
    for call in job.lowered.host_calls:
        if not isinstance(call.site, Failure):
            remedy = "Return the value from the QNode, to have it recorded."
            raise CompileError("QIR cannot print, or call Python", call.site.location, remedy)
    with job.progress("compiling"):
        texts, facts = job.lowered.llvm_ir()
    if facts.grows or facts.workspace_bytes is None:
        raise CompileError(
            "QIR cannot hold an array whose size is known only at run time",
            job.lowered.captured.location,
            "Give the array a fixed size.",
        )
    names = {"entry": abi.ENTRY, "host": abi.HOST, "name": job.name}
    entry = _ENTRY.format(**names, workspace=facts.workspace_bytes, alignment=abi.ALIGNMENT)
    linked = LlvmModule(_TARGET, *texts, entry)
    for function in linked.module.functions:
        if not function.is_declaration and function.name != job.name:
            function.linkage = llvm.Linkage.internal
    # LLVM's full optimiser would unroll the loops and vectorise what is left.
    text = _as_qir(linked.optimize(fully=False).text(), job)
    about = "Runs one shot, given a QIR runtime. Returns 0, or 1 if the shot has failed."
    declarations = header.plain_header(job.name, about, f"int64_t {job.name}(void);")
    return {f"{job.name}.ll": text, f"{job.name}.h": declarations}


def _as_qir(text: str, job: Job) -> str:
    text = _LIFETIMES.sub("", text)
    lines = (line for line in text.splitlines() if not line.startswith(_NOT_PORTABLE))
    kept = (line if line.startswith("@") else _HINTS.sub("", f"{line}\n")[:-1] for line in lines)
    text = "\n".join(kept).strip().replace(f"@{job.name}()", f"@{job.name}() #0")
    text = re.sub(r"(?m)^declare void @__quantum__qis__(mz|reset)__body.*", r"\g<0> #1", text)
    equations = list(all_equations(job.lowered.captured.jaxpr))
    qubits = next(x.params["qubits"] for x in equations if x.primitive is primitives.circuit_p)
    results = 1 + sum(x.params.get("kind") == "qubit" for x in equations)
    return (
        f'{text}\n\nattributes #0 = {{ "entry_point" "qir_profiles"="adaptive_profile" '
        f'"output_labeling_schema" "required_num_qubits"="{qubits}" '
        f'"required_num_results"="{results}" }}\nattributes #1 = {{ "irreversible" }}\n{_FLAGS}'
    )


KINDS["qir"] = Kind(_build, is_whole_program=True, closes=one_shot, target=lambda *_: _TARGET)
