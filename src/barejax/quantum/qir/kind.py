"""Makes the text of a QIR module, in the adaptive profile if the program fits it."""

import re

from barejax.autodiff.reading import all_equations
from barejax.backend.codegen import LlvmModule
from barejax.core.errors import CompileError
from barejax.core.sites import Failure
from barejax.exporter import header
from barejax.exporter.job import Job
from barejax.exporter.kinds import KINDS, Files, Kind
from barejax.quantum import primitives
from barejax.quantum.qir import capabilities, entry_point, outputs
from barejax.quantum.qir.capabilities import Capabilities
from barejax.quantum.qir.entry_point import TARGET
from barejax.quantum.qir.shot import one_shot

# The loops that compute larger arrays take LLVM minutes to unroll.
_MOST_BYTES_TO_UNROLL = 2048
# The parameters that the specification marks, and the group of "irreversible".
_DECLARATIONS = {
    "void @__quantum__qis__mz__body": "(ptr, ptr writeonly) #1",
    "void @__quantum__qis__reset__body": "(ptr) #1",
    "i1 @__quantum__rt__read_result": "(ptr readonly)",
}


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
    with job.progress("optimising"):
        joined = entry_point.joined(texts, job.name, facts.workspace_bytes)
        text, needs = _finished(joined, job.name)
        is_small = facts.workspace_bytes + facts.stack_bytes <= _MOST_BYTES_TO_UNROLL
        if needs.beyond and needs.loops and is_small:
            # What a loop takes from an array, or computes from its counter, may turn constant.
            other, its_needs = _finished(entry_point.unrolled(joined, job.name), job.name)
            if not its_needs.beyond:
                text, needs = other, its_needs
    about = "Runs one shot, given a QIR runtime. Returns 0, or 1 if the shot has failed."
    declarations = header.plain_header(job.name, about, f"int64_t {job.name}(void);")
    return {f"{job.name}.ll": _annotated(text, needs, job), f"{job.name}.h": declarations}


def _finished(joined: str, name: str) -> tuple[str, Capabilities]:
    text = entry_point.finished(joined, name)
    parsed = LlvmModule(TARGET, text)
    return text, capabilities.needed_by(parsed.module)


def _annotated(text: str, needs: Capabilities, job: Job) -> str:
    """With the attributes and the module flags."""
    text = text.replace(f"define i64 @{job.name}()", f"define i64 @{job.name}() #0")
    for function, rest in _DECLARATIONS.items():
        text = re.sub(rf"(?m)^declare {function}\(.*", f"declare {function}{rest}", text)
    if needs.beyond:
        text = f"; Outside the adaptive profile: {', '.join(sorted(needs.beyond))}.\n\n{text}"
    equations = all_equations(job.lowered.captured.jaxpr)
    qubits = next(
        x.params["register"].qubits for x in equations if x.primitive is primitives.circuit_p
    )
    results = len(set(re.findall(r"call void @__quantum__qis__mz__body\(.*, (.*)", text)))
    return (
        f'{text}\nattributes #0 = {{ "entry_point" "qir_profiles"="{needs.profile}" '
        f'"output_labeling_schema"="{outputs.LABELING_SCHEMA}" "required_num_qubits"="{qubits}" '
        f'"required_num_results"="{results}" }}\nattributes #1 = {{ "irreversible" }}\n\n'
        f"{needs.module_flags()}"
    )


KINDS["qir"] = Kind(_build, is_whole_program=True, closes=one_shot, target=lambda *_: TARGET)
