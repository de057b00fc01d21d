"""The operations of the `quantum` dialect.

They act on a register in program order, inside the `scf` loops and branches of the classical code.
"""

# mypy: disable-error-code="call-arg, name-defined"

from collections.abc import Sequence
from typing import Any

from barejax.emit import ops
from barejax.mlir import ir
from barejax.mlir.dialects.ext import Dialect, Operand, Result
from barejax.pipeline.ir import traversal
from barejax.quantum.gates import Gate

# What runs the gates of a register.
SIMULATOR = "simulator"
TAPE = "tape"  # Nothing: they are listed, one for one, for a derivative.
HARDWARE = "hardware"

NO_POSTSELECTION = -1
VARIES = "quantum.varies"  # On a gate: its parameters may have derivatives, even if constant here.


class Quantum(Dialect, name="quantum"):
    """The dialect."""


class Register(Quantum.Type, name="register"):
    """The type of the qubits of one run."""


class AllocateOp(Quantum.Operation, name="allocate"):
    """Makes a register.

    `start` is empty for |0...0>. Else it has the real and imaginary parts of the amplitudes, or for
    a tape its length. A `mixed` register holds a density matrix.
    """

    seed: Operand[ir.IntegerType]
    start: Sequence[Operand[Any]]
    qubits: ir.IntegerAttr
    mixed: ir.IntegerAttr
    precision: ir.TypeAttr
    runner: ir.StringAttr
    register: Result[Register]


class GateOp(Quantum.Operation, name="gate"):
    """Applies a gate to `wires`, where each control holds its value."""

    register: Operand[Register]
    wires: Sequence[Operand[ir.IntegerType]]
    parameters: Sequence[Operand[Any]]
    controls: Sequence[Operand[ir.IntegerType]]
    values: Sequence[Operand[ir.IntegerType]]
    gate: ir.StringAttr


class MeasureOp(Quantum.Operation, name="measure"):
    """Measures one wire in the computational basis."""

    register: Operand[Register]
    wire: Operand[ir.IntegerType]
    reset: ir.IntegerAttr
    postselect: ir.IntegerAttr
    outcome: Result[ir.IntegerType]


class AmplitudesOp(Quantum.Operation, name="amplitudes"):
    """Ends a simulation. `chance` is how likely its postselections were."""

    register: Operand[Register]
    real: Result[Any]
    imaginary: Result[Any]
    chance: Result[Any]


class TapeOp(Quantum.Operation, name="tape"):
    """Ends a tape, and gives its tables, laid out as in `steps`, and how many rows they hold."""

    register: Operand[Register]
    integers: Result[Any]
    reals: Result[Any]
    count: Result[Any]


class RecordOp(Quantum.Operation, name="record"):
    """On hardware: measures a "qubit" into a numbered result, or adds to the output of the shot."""

    register: Operand[Register]
    values: Sequence[Operand[Any]]
    kind: ir.StringAttr


def gate(register: ir.Value, applied: Gate) -> ir.Operation:
    lists = applied.wires, applied.parameters, applied.controls, applied.values
    attributes = {
        "gate": ir.StringAttr.get(applied.name),
        "operandSegmentSizes": ops.segments(1, *map(len, lists)),
    }
    operands = [register, *(value for values in lists for value in values)]
    return ops.create("quantum.gate", operands, [], attributes)


def read_gate(operation: ir.Operation) -> Gate:
    rest = iter(list(operation.operands)[1:])
    sizes = list(operation.attributes["operandSegmentSizes"])[1:]
    lists = [tuple(next(rest) for _ in range(size)) for size in sizes]
    return Gate(operation.attributes["gate"].value, *lists)


def constant_of(value: ir.Value) -> Any:
    """The Python number that `value` always is, or None."""
    maker = traversal.producer(value)
    if maker is None or maker.name != "arith.constant":
        return None
    return maker.attributes["value"].value


def registers(module: ir.Module, *runners: str) -> list[ir.Operation]:
    return [
        operation
        for operation in traversal.nested(module.operation)
        if operation.name == "quantum.allocate" and operation.attributes["runner"].value in runners
    ]


def acts_on(operation: ir.Operation, register: ir.Value) -> bool:
    return operation.name.startswith("quantum.") and operation.operands[0] == register


def holds(operation: ir.Operation, register: ir.Value) -> bool:
    """Whether `operation` is a loop or branch in which something acts on `register`."""
    is_control = operation.name in traversal.CONTROL_FLOW
    return is_control and any(acts_on(inner, register) for inner in traversal.nested(operation))
