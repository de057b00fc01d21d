"""Reads from a QIR program what it needs of a back end, and says so as module flags."""

from dataclasses import dataclass, field

from llvmlite.binding import ModuleRef, ValueKind, ValueRef

from barejax.quantum.qir.dependence import Dependence

_CONTROL = {"call", "br", "ret", "phi", "inttoptr"}  # Each `switch` has been lowered.
_ARITHMETIC = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "icmp", "select"}
_BITS = {"and", "or", "xor", "shl", "lshr", "ashr", "zext", "sext", "trunc"}
_REAL = {"fadd", "fsub", "fmul", "fdiv", "fcmp", "fpext", "fptrunc"}
_IN_PROFILE = _CONTROL | _ARITHMETIC | _BITS | _REAL
# The profile has these for arrays of qubits and of results only, and ours hold numbers.
_OF_ARRAYS = {"alloca", "getelementptr", "load", "store", "extractvalue", "insertvalue"}
_FLOATS = ("half", "float", "double")
# A back end has these functions only if it computes with the type, even to record a constant.
_RECORDED = {
    "__quantum__rt__int_record_output": "i64",
    "__quantum__rt__double_record_output": "double",
}
_ITERATIONS, _CONDITIONAL_LOOPS = 1, 2  # The bits of "backwards_branching".
_ERROR, _APPEND, _MAX = 1, 5, 7  # How LLVM merges a flag when it links modules.


@dataclass
class Capabilities:
    """The optional parts of the adaptive profile that a program uses, and what goes beyond it."""

    types: set[str] = field(default_factory=set)
    loops: int = 0
    enabled: set[str] = field(default_factory=set)  # The flags that are true.
    beyond: set[str] = field(default_factory=set)

    @property
    def profile(self) -> str:
        # The specification has no name for a program outside its profiles. This one is PyQIR's.
        return "custom" if self.beyond else "adaptive_profile"

    def module_flags(self) -> str:
        """An optional flag that is left out says that the program does without."""
        flags = [
            (_ERROR, "qir_major_version", "i32 2"),
            (_MAX, "qir_minor_version", "i32 0"),
            (_ERROR, "dynamic_qubit_management", "i1 false"),
            (_ERROR, "dynamic_result_management", "i1 false"),
        ]
        integers = sorted((x for x in self.types if _is_integer(x)), key=lambda x: int(x[1:]))
        floats = [x for x in _FLOATS if x in self.types]
        for name, types in (("int_computations", integers), ("float_computations", floats)):
            if types:
                flags.append((_APPEND, name, _node([f'!"{x}"' for x in types])))
        if self.loops:
            flags.append((_MAX, "backwards_branching", f"i2 {self.loops}"))
        flags += [(_MAX, name, "i1 true") for name in sorted(self.enabled)]
        lines = [f"!llvm.module.flags = {_node([f'!{k}' for k in range(len(flags))])}"]
        for number, (merging, name, value) in enumerate(flags):
            lines.append(f'!{number} = !{{i32 {merging}, !"{name}", {value}}}')
        return "\n".join(lines) + "\n"


def needed_by(module: ModuleRef) -> Capabilities:
    needs = Capabilities()
    functions = [function for function in module.functions if not function.is_declaration]
    if len(functions) > 1:
        needs.enabled.add("ir_functions")
        needs.beyond.add("recursion")  # Every other function has been inlined.
    for function in functions:
        dependence = Dependence(function)
        for loop in dependence.loops:
            needs.loops |= _CONDITIONAL_LOOPS if loop.ends_by_outcome else _ITERATIONS
            needs.loops |= _CONDITIONAL_LOOPS if loop.fails_by_outcome else 0
        instructions = [x for block in function.blocks for x in block.instructions]
        if sum(instruction.opcode == "ret" for instruction in instructions) > 1:
            needs.enabled.add("multiple_return_points")
        for instruction in instructions:
            _note(instruction, dependence, needs)
    needs.types.discard("i1")  # Every back end computes with outcomes.
    return needs


def _note(instruction: ValueRef, dependence: Dependence, needs: Capabilities) -> None:
    opcode, type_ = instruction.opcode, str(instruction.type)
    needs.types.add(type_)
    if opcode in _OF_ARRAYS:
        needs.enabled.add("arrays")
        needs.beyond.add("arrays of numbers")
    elif opcode not in _IN_PROFILE:
        needs.beyond.add(opcode)
    elif opcode == "call":
        *_, callee = instruction.operands
        if callee.name in _RECORDED:
            needs.types.add(_RECORDED[callee.name])
        elif callee.value_kind != ValueKind.function or not callee.name.startswith("__quantum__"):
            needs.beyond.add(f"a call of {callee.name}")
    elif opcode == "inttoptr":
        if instruction in dependence.values:
            needs.beyond.add("a wire that depends on a measurement")
    elif type_ not in ("void", *_FLOATS) and not _is_integer(type_):
        needs.beyond.add(f"a variable of type {type_}")


def _is_integer(type_: str) -> bool:
    return type_[0] == "i" and type_[1:].isdigit()


def _node(items: list[str]) -> str:
    return f"!{{{', '.join(items)}}}"
