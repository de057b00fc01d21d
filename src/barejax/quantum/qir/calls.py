"""Lowers the `quantum` dialect to calls of QIR's instructions and its runtime."""

from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.quantum.compiler import dialect
from barejax.quantum.qir.native_gates import INSTRUCTIONS
from barejax.quantum.qir.outputs import PLACEHOLDER


def to_calls(module: ir.Module) -> None:
    declared: set[str] = set()

    def call(name: str, operands: ops.Values, *results: ir.Type) -> ops.Values:
        if name not in declared:
            declared.add(name)
            with ir.InsertionPoint(module.body):
                ops.function(name, [operand.type for operand in operands], results)
        return ops.call(name, operands, results)

    def apply(operation: ir.Operation) -> None:
        gate = dialect.read_gate(operation)
        qubits = map(_pointer, (*gate.controls, *gate.wires))
        instruction = INSTRUCTIONS[gate.name, len(gate.controls)]
        call(f"__quantum__qis__{instruction}", [*map(_widened, gate.parameters), *qubits])

    def measure(operation: ir.Operation) -> None:
        # The outcome is read at once, so any result will do.
        qubit, result = _pointer(operation.operands[1]), _pointer(0)
        call("__quantum__qis__mz__body", [qubit, result])
        if operation.attributes["reset"].value:
            call("__quantum__qis__reset__body", [qubit])
        (outcome,) = call("__quantum__rt__read_result", [result], types.integer(1))
        operation.result.replace_all_uses_with(outcome)

    def record(operation: ir.Operation) -> None:
        kind, operands = operation.attributes["kind"].value, list(operation.operands)[1:]
        if kind == "qubit":
            call("__quantum__qis__mz__body", list(map(_pointer, operands)))
            return
        value = _pointer(operands[0]) if kind.startswith("result:") else _widened(operands[0])
        call(PLACEHOLDER + kind, [value])

    lowerings = {"quantum.gate": apply, "quantum.measure": measure, "quantum.record": record}
    for allocation in dialect.registers(module, dialect.HARDWARE):
        for operation in list(traversal.users(allocation.result)):
            with ir.InsertionPoint(operation), operation.location:
                lowerings[operation.name](operation)
            operation.erase()
        allocation.erase()


def _widened(value: ir.Value) -> ir.Value:
    if value.type.width in (1, 64):
        return value
    if isinstance(value.type, ir.FloatType):
        return ops.value("arith.extf", [value], ir.F64Type.get())
    return ops.value("arith.extsi", [value], types.integer(64))


def _pointer(number: int | ir.Value) -> ir.Value:
    """QIR names qubits and results by integers that are dressed as pointers."""
    value = ops.constant(number, types.integer(64)) if isinstance(number, int) else _widened(number)
    return ops.value("llvm.inttoptr", [value], types.pointer())
