"""Lowers the `quantum` dialect to a queue of steps, and calls of the simulator that apply it."""

from dataclasses import replace

import numpy as np
from jax.typing import DTypeLike

from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.lowering.symbols import position
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.quantum import gates, steps
from barejax.quantum.compiler import dialect, entropy
from barejax.quantum.compiler.queue import Queue
from barejax.quantum.gates import Gate
from barejax.quantum.simulator.library import SimulatorCalls
from barejax.quantum.steps import Kind, Register, Step

# A loop that may queue more rows than this empties the queue as it goes.
_LONG_QUEUE = 1024
_INT32 = np.dtype(np.int32)
_COLLAPSE = Gate(gates.PROJECTION, (0,))  # What a measurement queues is like this.


def simulate(module: ir.Module) -> None:
    for allocation in dialect.registers(module, dialect.SIMULATOR, dialect.TAPE):
        with allocation.location:
            _Simulation(module, allocation).run()


class _Simulation:
    """Threads the queue and the state of one register through the code that acts on it."""

    def __init__(self, module: ir.Module, allocation: ir.Operation) -> None:
        self._allocation, self._register = allocation, allocation.result
        attributes = allocation.attributes
        self._is_tape = attributes["runner"].value == dialect.TAPE
        self._dtype = np.dtype(f"float{attributes['precision'].value.width}")
        self._qubits = Register(attributes["qubits"].value, attributes["mixed"].value)
        applied = [x for x in traversal.users(self._register) if x.name == "quantum.gate"]
        widest = steps.widest(map(dialect.read_gate, applied))
        self._simulator = SimulatorCalls(module, self._dtype, self._qubits.wires, widest)
        self._draining: set[ir.Block] = set()  # The bodies of the loops that empty the queue.

    def run(self) -> None:
        seed, *start = self._allocation.operands
        block, element = self._allocation.block, types.element(self._dtype)
        with ir.InsertionPoint(self._allocation):
            if self._is_tape:
                # A size that turned static later would leave casts, and copies, in branches.
                capacity = dialect.constant_of(start[0]) or start[0]
                self._queue, self._state = Queue.empty(capacity, self._dtype), []
            else:
                capacity = self._most_rows(block) + _LONG_QUEUE * bool(self._draining)
                self._queue = Queue.empty(max(capacity, 1), self._dtype)
                size = 1 << self._qubits.wires
                self._state = start or [tensors.empty([size], element) for _ in range(2)]
            self._is_fresh = Number.constant(not start, _INT32)
            self._random = entropy.mixed(Number(seed, entropy.UINT64))
            self._chance = Number.constant(1, self._dtype)
        self._convert(block)
        self._allocation.erase()

    @property
    def _carried(self) -> list[ir.Value]:
        numbers = self._is_fresh, self._random, self._chance
        return [*self._queue.values, *(number.value for number in numbers), *self._state]

    @_carried.setter
    def _carried(self, values: ops.Values) -> None:
        self._queue, self._state = self._queue.holding(values), list(values[6:])
        dtypes = _INT32, entropy.UINT64, self._dtype
        self._is_fresh, self._random, self._chance = map(Number, values[3:6], dtypes)

    def _most_rows(self, block: ir.Block) -> int:
        """The rows that `block` can add to the queue between two chances to empty it."""
        total = 0
        for operation in traversal.operations(block):
            if dialect.acts_on(operation, self._register):
                is_gate = operation.name == "quantum.gate"
                applied = dialect.read_gate(operation) if is_gate else _COLLAPSE
                total += sum(steps.step_rows(applied, self._qubits))
            elif dialect.holds(operation, self._register):
                inner = traversal.blocks(operation)
                rows = sum(map(self._most_rows, inner))
                if operation.name in traversal.LOOPS and not any(map(self._empties, inner)):
                    trip_count = _trip_count(operation)
                    if trip_count is None or trip_count * rows > _LONG_QUEUE:
                        self._draining.add(inner[0])
                    else:
                        rows *= trip_count
                total += rows
        return total

    def _empties(self, block: ir.Block) -> bool:
        return any(
            operation.name == "quantum.measure" and dialect.acts_on(operation, self._register)
            for operation in traversal.operations(block)
        )

    def _convert(self, block: ir.Block) -> None:
        operations, run = traversal.operations(block), []
        if block in self._draining:
            with ir.InsertionPoint(operations[0]):
                self._flush_if_long()
        for operation in operations:
            acts = dialect.acts_on(operation, self._register)
            if acts and operation.name == "quantum.gate":
                run.append(operation)
            elif acts or dialect.holds(operation, self._register):
                self._push(run)
                with ir.InsertionPoint(operation), operation.location:
                    results = self._finish(operation) if acts else self._thread_through(operation)
                for old, new in zip(operation.results, results):
                    old.replace_all_uses_with(new)
                operation.erase()
        self._push(run)

    def _push(self, run: list[ir.Operation]) -> None:
        if run:
            with ir.InsertionPoint(run[-1]), run[-1].location:
                self._queue = self._queue.pushed([x for gate in run for x in self._steps(gate)])
        while run:
            run.pop().erase()

    def _steps(self, operation: ir.Operation) -> list[Step]:
        gate = dialect.read_gate(operation)
        integers = (_numbers(x, _INT32) for x in (gate.wires, gate.controls, gate.values))
        wires, controls, values = integers
        parameters = gate.parameters if gate.is_dense else _numbers(gate.parameters, self._dtype)
        found = steps.steps_of(Gate(gate.name, wires, parameters, controls, values), self._qubits)
        if self._is_tape and dialect.VARIES in operation.attributes:
            return [replace(step, kind=step.kind | Kind.VARIES) for step in found]
        return list(map(_without_constant_angle, found))

    def _flush(self) -> None:
        *tables, count = self._queue.values
        zero, stop = Number.constant(0, _INT32), position(count).cast("arith.index_cast", _INT32)
        scalars = zero.value, stop.value, self._is_fresh.value
        self._state = self._simulator.apply(self._state, tables, *scalars)
        self._queue, self._is_fresh = self._queue.holding([*tables, ops.index(0)]), zero

    def _flush_if_long(self) -> None:
        before = self._carried

        def flush() -> ops.Values:
            self._flush()
            return self._carried

        is_long = (position(self._queue.count) > _LONG_QUEUE).value
        self._carried = ops.branch(is_long, flush, lambda: before, [x.type for x in before])

    def _finish(self, operation: ir.Operation) -> ops.Values:
        if operation.name == "quantum.tape":
            return self._queue.values
        self._flush()
        if operation.name == "quantum.measure":
            return [self._measure(operation).value]
        return [*self._state, self._chance.value]

    def _measure(self, operation: ir.Operation) -> Number:
        """The collapse, and the reset, are the first steps of the next queue."""
        qubits, wanted = self._qubits.qubits, operation.attributes["postselect"].value
        bit = (1 << qubits - 1) >> Number(operation.operands[1], _INT32)
        self._random = self._random + entropy.STRIDE
        resets, uniform = (
            operation.attributes["reset"].value,
            entropy.uniform(self._random, self._dtype),
        )
        found, *tables = self._simulator.measure(
            self._state, self._queue.values[:2], (qubits, bit, wanted, resets, uniform)
        )
        rows = sum(steps.step_rows(_COLLAPSE, self._qubits))
        self._queue = self._queue.holding([*tables, ops.index(rows)])
        if wanted == dialect.NO_POSTSELECTION:
            return Number(tensors.extract(found, [0]), self._dtype) != 0
        self._chance = self._chance * Number(tensors.extract(found, [1]), self._dtype)
        return Number.constant(wanted, bool)

    def _thread_through(self, old: ir.Operation) -> ops.Values:
        """The loop or branch anew, carrying the simulation after its own values."""
        before, is_loop = self._carried, old.name in traversal.LOOPS
        carried_types = [value.type for value in before]
        new = ops.create(
            old.name,
            [*old.operands, *(before if is_loop else ())],
            [*(result.type for result in old.results), *carried_types],
            traversal.attributes_of(old),
            len(old.regions),
        )
        for source, region in zip(old.regions, new.regions):
            if not len(source.blocks):
                with ops.block(region):
                    ops.create("scf.yield", before)
                continue
            block = source.blocks[0]
            block.append_to(region)
            added = (block.add_argument(type_, old.location) for type_ in carried_types)
            self._carried = list(added) if is_loop else before
            self._convert(block)
            last = traversal.terminator(block)
            with ir.InsertionPoint(last):
                ops.create(last.name, [*last.operands, *self._carried])
            last.erase()
        results = list(new.results)
        self._carried = results[len(old.results) :]
        return results


def _trip_count(loop: ir.Operation) -> int | None:
    bounds = [dialect.constant_of(x) for x in list(loop.operands)[:3]]
    return len(range(*bounds)) if loop.name == "scf.for" and None not in bounds else None


def _numbers(values: ops.Values, dtype: DTypeLike) -> tuple[Number | int | float, ...]:
    known = map(dialect.constant_of, values)
    return tuple(Number(value, dtype) if x is None else x for value, x in zip(values, known))


def _without_constant_angle(step: Step) -> Step:
    halves = int(step.kind & Kind.HALVES)
    if not halves or isinstance(step.parameter, Number):
        return step
    turn = halves * step.parameter / 2
    coefficients = np.cos(turn) * np.array(steps.IDENTITY)
    coefficients += np.sin(turn) * np.array(step.coefficients)
    return Step(step.masks, Kind.FIXED, tuple(coefficients))
