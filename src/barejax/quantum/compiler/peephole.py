"""Peephole passes, which put one gate, or none, in place of two neighbours on the same wires."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.quantum import gates
from barejax.quantum.compiler import dialect
from barejax.quantum.gates import Gate

# Takes the earlier gate, the later one and the float type. None leaves the two as they are.
Rule = Callable[[Gate, Gate, ir.Type], list[Gate] | None]

_LOOK_BACK = 64


def simplify(module: ir.Module) -> None:
    """Cancels inverses and merges rotations, in one walk: each makes room for the other."""
    run_upstream(module, "canonicalize,cse")  # Equal wires become the same value.
    for allocation in dialect.registers(module, dialect.SIMULATOR, dialect.HARDWARE):
        _combine(allocation, (_cancel_inverses, _merge_rotations))


def fuse(module: ir.Module) -> None:
    """Multiplies constant gates on one wire. The simulator fuses the others as they arrive."""
    for allocation in dialect.registers(module, dialect.SIMULATOR):
        _combine(allocation, (_multiply,))


def _combine(allocation: ir.Operation, rules: Sequence[Rule]) -> None:
    register, real = allocation.result, allocation.attributes["precision"].value

    def visit(block: ir.Block) -> None:
        earlier: list[tuple[ir.Operation, Gate]] = []
        for operation in traversal.operations(block):
            if operation.name == "quantum.gate" and dialect.acts_on(operation, register):
                add(operation, earlier)
            elif dialect.acts_on(operation, register) or dialect.holds(operation, register):
                earlier.clear()
                for inner in traversal.blocks(operation):
                    visit(inner)

    def add(operation: ir.Operation, earlier: list[tuple[ir.Operation, Gate]]) -> None:
        later = dialect.read_gate(operation)
        recent = range(len(earlier) - 1, max(len(earlier) - _LOOK_BACK, 0) - 1, -1)
        k = next((k for k in recent if not _are_apart(earlier[k][1], later)), None)
        if k is not None and _on_same_wires(earlier[k][1], later):
            with ir.InsertionPoint(operation), operation.location:
                outcomes = (rule(earlier[k][1], later, real) for rule in rules)
                combined = next((found for found in outcomes if found is not None), None)
                made = [(dialect.gate(register, new), new) for new in combined or ()]
            if combined is not None:
                earlier.pop(k)[0].erase()
                operation.erase()
                earlier += made
                return
        earlier.append((operation, later))

    visit(allocation.block)


def _on_same_wires(first: Gate, second: Gate) -> bool:
    def conditions(gate: Gate) -> set[tuple[ir.Value, ir.Value]]:
        return set(zip(gate.controls, gate.values))

    return first.wires == second.wires and conditions(first) == conditions(second)


def _are_apart(first: Gate, second: Gate) -> bool:
    """Whether the two are sure to have no wire in common."""
    others = [_as_offset(wire) for wire in (*second.wires, *second.controls)]
    return all(
        base == other_base and offset != other_offset
        for base, offset in map(_as_offset, (*first.wires, *first.controls))
        for other_base, other_offset in others
    )


def _as_offset(wire: ir.Value) -> tuple[tuple[ir.Value, ...], int]:
    """`wire` as at most one traced value, plus a constant."""
    if (known := dialect.constant_of(wire)) is not None:
        return (), known
    maker = traversal.producer(wire)
    if maker is not None and maker.name == "arith.trunci" and wire.type.width == 32:
        return _as_offset(maker.operands[0])
    if maker is not None and maker.name == "arith.addi":
        added = dialect.constant_of(maker.operands[1])
        if added is not None and abs(added) < 1 << 16:
            base, offset = _as_offset(maker.operands[0])
            return base, offset + added
    return (wire,), 0


def _cancel_inverses(first: Gate, second: Gate, _: ir.Type) -> list[Gate] | None:
    if gates.is_rotation(first.name):
        cancels = first.name == second.name and _are_opposite(*first.parameters, *second.parameters)
    else:
        cancels = not first.parameters and first.inverse().name == second.name
    return [] if cancels else None


def _are_opposite(first: ir.Value, second: ir.Value) -> bool:
    """Only finite constants are: a traced angle may be NaN, which must show in the result."""
    known = dialect.constant_of(first), dialect.constant_of(second)
    return None not in known and sum(known) == 0


def _merge_rotations(first: Gate, second: Gate, real: ir.Type) -> list[Gate] | None:
    if first.name != second.name or not gates.is_rotation(first.name):
        return None
    angles = [*first.parameters, *second.parameters]
    known = [dialect.constant_of(angle) for angle in angles]
    total = ops.value("arith.addf", angles) if None in known else ops.constant(sum(known), real)
    return [replace(second, parameters=(total,))]


def _multiply(first: Gate, second: Gate, real: ir.Type) -> list[Gate] | None:
    before, after = _matrix(first), _matrix(second)
    if before is None or after is None:
        return None
    product = after @ before
    if gates.are_equal(product, np.eye(2)):
        return []
    if name := gates.fixed_name(product):
        return [replace(second, name=name, parameters=())]
    entries = tuple(ops.constant(part, real) for part in gates.parts(product.flat))
    return [replace(second, name=gates.MATRIX, parameters=entries)]


def _matrix(gate: Gate) -> np.ndarray | None:
    known = () if gate.is_dense else tuple(map(dialect.constant_of, gate.parameters))
    return None if None in known else gates.matrix_of(replace(gate, parameters=known))
