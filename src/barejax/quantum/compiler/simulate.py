"""Lowers the `quantum` dialect to a state-vector simulation, on tensors."""

from dataclasses import replace

import numpy as np
from jax.typing import DTypeLike

from barejax.emit import ops
from barejax.emit.number import Number
from barejax.lowering.symbols import position
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.quantum import gates
from barejax.quantum.compiler import dialect, entropy, kernels
from barejax.quantum.compiler.kernels import Layout
from barejax.quantum.compiler.queue import Queue
from barejax.quantum.gates import Gate, GateStep

# A loop that may queue more steps than this empties the queue as it goes.
_LONG_QUEUE = 1024
_INT32 = np.dtype(np.int32)


def simulate(module: ir.Module) -> None:
    for allocation in dialect.registers(module, dialect.SIMULATOR, dialect.TAPE):
        with allocation.location:
            _Simulation(allocation).run()
    entropy.lower_entropy(module)


class _Simulation:
    """Threads the queue and the state of one register through the code that acts on it."""

    def __init__(self, allocation: ir.Operation) -> None:
        self._allocation, self._register = allocation, allocation.result
        self._is_tape = allocation.attributes["runner"].value == dialect.TAPE
        self._dtype = np.dtype(f"float{allocation.attributes['precision'].value.width}")
        applied = [x for x in traversal.users(self._register) if x.name == "quantum.gate"]
        several = any(dialect.read_gate(operation).flips_several for operation in applied)
        self._layout = Layout(allocation.attributes["qubits"].value, self._dtype, several)
        self._draining: set[ir.Block] = set()  # The bodies of the loops that empty the queue.

    def run(self) -> None:
        seed, *start = self._allocation.operands
        block, layout = self._allocation.block, self._layout
        with ir.InsertionPoint(self._allocation):
            if self._is_tape:
                self._queue, self._state = Queue.empty(start[0], self._dtype), []
            else:
                capacity = self._most_steps(block) + _LONG_QUEUE * bool(self._draining)
                self._queue = Queue.empty(max(capacity, 1), self._dtype)
                self._state = (
                    kernels.from_amplitudes(layout, start)
                    if start
                    else kernels.ground_state(layout)
                )
            self._random = entropy.mixed(Number(seed, entropy.UINT64))
            self._chance = Number.constant(1, self._dtype)
        self._convert(block)
        self._allocation.erase()

    @property
    def _carried(self) -> list[ir.Value]:
        return [*self._queue.values, self._random.value, self._chance.value, *self._state]

    @_carried.setter
    def _carried(self, values: ops.Values) -> None:
        self._queue, self._state = self._queue.holding(values), list(values[5:])
        self._random, self._chance = (
            Number(values[3], entropy.UINT64),
            Number(values[4], self._dtype),
        )

    def _most_steps(self, block: ir.Block) -> int:
        """What `block` can add to the queue between two chances to empty it."""
        total = 0
        for operation in traversal.operations(block):
            if dialect.acts_on(operation, self._register):
                total += 1
            elif dialect.holds(operation, self._register):
                inner = traversal.blocks(operation)
                steps = sum(map(self._most_steps, inner))
                if operation.name in traversal.LOOPS and not any(map(self._empties, inner)):
                    trip_count = _trip_count(operation)
                    if trip_count is None or trip_count * steps > _LONG_QUEUE:
                        self._draining.add(inner[0])
                    else:
                        steps *= trip_count
                total += steps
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
                self._queue = self._queue.pushed([self._step(operation) for operation in run])
        while run:
            run.pop().erase()

    def _step(self, operation: ir.Operation) -> GateStep:
        gate = dialect.read_gate(operation)
        integers = (_numbers(x, _INT32) for x in (gate.wires, gate.controls, gate.values))
        wires, controls, values = integers
        parameters = _numbers(gate.parameters, self._dtype)
        known = Gate(gate.name, wires, parameters, controls, values)
        return _without_constant_angle(gates.as_step(known, self._layout.qubits))

    def _flush(self) -> None:
        self._queue, self._state = self._queue.flushed(self._layout, self._state)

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
        return [*kernels.to_amplitudes(self._layout, self._state), self._chance.value]

    def _measure(self, operation: ir.Operation) -> Number:
        """The collapse, and the reset, join the queue as one more step."""
        bit = (self._layout.size // 2) >> Number(operation.operands[1], _INT32)
        of_zero, of_one = kernels.chances(self._layout, self._state, bit)
        total, wanted = of_zero + of_one, operation.attributes["postselect"].value
        if wanted == dialect.NO_POSTSELECTION:
            self._random = self._random + entropy.STRIDE
            outcome = entropy.uniform(self._random, self._dtype) * total < of_one
        else:
            outcome = Number.constant(wanted, bool)
            self._chance = self._chance * (of_one if wanted else of_zero) / total
        scale = 1 / outcome.where(of_one, of_zero).apply("math.sqrt")
        low, high = outcome.where(0, scale), outcome.where(scale, 0)
        resets = operation.attributes["reset"].value
        coefficients = (low, 0, high, 0, 0, 0, 0, 0) if resets else (low, 0, 0, 0, high, 0, 0, 0)
        self._queue = self._queue.pushed([GateStep((bit, bit, 0, 0), coefficients)])
        return outcome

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


def _without_constant_angle(step: GateStep) -> GateStep:
    if not step.halves or isinstance(step.angle, Number):
        return step
    turn = step.halves * step.angle / 2
    coefficients = np.cos(turn) * np.array(gates.IDENTITY)
    coefficients += np.sin(turn) * np.array(step.coefficients)
    return replace(step, coefficients=tuple(coefficients), halves=0, angle=0.0)
