"""Says which of a function's arrays go through the streams, and which stay inside as state."""

from collections.abc import Callable

import numpy as np

from barejax.backend.scalar.builder import Emitter, linear
from barejax.backend.scalar.program import (
    I32,
    I64,
    ArrayValue,
    For,
    Program,
    ScalarType,
    Value,
    whole_array,
)
from barejax.backend.scalar.rewriting import Copier
from barejax.backend.verilog.circuit import Design, Port
from barejax.backend.verilog.streams import BEAT_BITS
from barejax.core import abi
from barejax.core.errors import CompileError
from barejax.exporter import interface, state
from barejax.exporter.constant_names import ConstantNames
from barejax.exporter.library import Routine
from barejax.pipeline.kernel.expression import Index


def _misfit(array: interface.Array, example: object) -> tuple[str, str] | None:
    """Why beats cannot carry it, and the remedy. An integer of 64 bits may be one of Python's."""
    typed, is_integer = f"{array.label} has the type {array.type_text}", array.dtype.kind in "biu"
    if array.is_dynamic and not array.has_capacity:
        remedy = "Leave `shapes` out, and pass a count or a mask for the items that are in use."
        return f"{typed}, and hardware needs fixed sizes", remedy
    if type(example) is int and example != I32.wrapped(example):
        cause = f"the example for {array.label}, {example}, does not fit in a beat of 32 bits"
        return cause, "Pass it as `np.uint32`, or as two halves."
    is_narrow = array.dtype.itemsize <= 4 or type(example) is int
    if array.dtype_name == "f32" or (is_integer and is_narrow):
        return None
    remedy = f"Convert it to `np.{'int' if is_integer else 'float'}32`."
    remedy += " A Python float has 64 bits under NumPy's meaning." * (array.dtype_name == "f64")
    remedy += " Keep its two parts apart." * (array.dtype.kind == "c")
    return f"{typed}, and a beat holds a float32 or an integer of up to 32 bits", remedy


def check_ports(function: Routine) -> None:
    """Refuses what the streams cannot carry. A 64-bit result is checked as it is made."""
    where, own = function.lowered.captured.location, function.interface
    arguments = list(zip(own.inputs, function.examples))[: function.argument_count]
    streamed = [*arguments, *((x, 0) for x in own.outputs)]
    for array, example in streamed:
        if misfit := _misfit(array, example):
            raise CompileError(misfit[0], where, misfit[1])
    if all(array.fixed_bytes == 0 for array, _ in streamed):
        raise CompileError("nothing goes into this function or comes out of it", where)


def sent(function: Routine) -> list[interface.Array]:
    """The results, and then the arguments that the function updates."""
    arguments = function.interface.inputs[: function.argument_count]
    return [*function.interface.outputs, *(x for x in arguments if x.is_written)]


def count_of(array: interface.Array) -> int:
    return (array.fixed_bytes or 0) // array.dtype.itemsize


class DesignWriter:
    """Puts code around a program. `failures` are its own, and then those that this adds."""

    def __init__(self, function: Routine, program: Program, names: ConstantNames) -> None:
        self._function, self._program, self._names = function, program, names
        self._emit = Emitter()
        self._emit.location = function.lowered.captured.location
        self.failures = list(program.failures)

    def _each(self, count: int, body: Callable[[Index], None]) -> None:
        emit, counter = self._emit, Value(I64, (0, max(count - 1, 0)))
        with emit.block() as block:
            body(linear(counter))
        start, stop, step = (emit.constant(n, I64) for n in (0, count, 1))
        emit.emit(For(counter, start, stop, step, [], block))

    def _copy(self, source: ArrayValue, target: ArrayValue) -> None:
        self._each(
            target.count or 0, lambda k: self._emit.write(target, k, self._emit.read(source, k))
        )

    def design(self) -> Design:
        function, program, emit = self._function, self._program, self._emit
        own, count = function.interface, len(function.interface.inputs)
        parameters = [x for x in program.main.parameters if isinstance(x, ArrayValue)]
        results = dict(zip(program.result_numbers, parameters[count:]))
        outputs = {x.name: results[k] for k, x in enumerate(own.outputs) if k in results}
        memories = {x.name: y for x, y in zip(own.inputs, parameters)} | outputs
        for name, memory in memories.items():
            memory.name = name
        for table in program.global_arrays():
            table.name = self._names.name_of(table)
        with emit.block() as setup:
            for k in range(function.argument_count, count):
                self._initialise(parameters[k], own.inputs[k], function.examples[k])
        with emit.block() as body:
            inputs = [
                self._received(x, memories[x.name]) for x in own.inputs[: function.argument_count]
            ]
            Copier(emit).block(program.main.body or [])
            emit.location = function.lowered.captured.location
            for k, number in enumerate(
                function.lowered.captured.state_use.scalars, len(own.outputs)
            ):
                self._copy(results[k], parameters[number])
            ports = [self._sent(x, memories[x.name]) for x in sent(function) if x.name in memories]
        return Design([x for x in inputs if x.count], [x for x in ports if x.count], setup, body)

    def _initialise(self, memory: ArrayValue, array: interface.Array, example: object) -> None:
        value, emit = state.initial_value(array, example), self._emit
        if value is None:
            self._each(
                memory.count or 0, lambda k: emit.write(memory, k, emit.constant(0, memory.scalar))
            )
            return
        table = whole_array(memory.scalar, memory.count, f"initial {array.name}")
        table.items, table.is_constant = np.frombuffer(value.tobytes(), memory.scalar.dtype), True
        self._copy(table, memory)

    def _port(self, array: interface.Array, memory: ArrayValue) -> Port:
        bits = min(memory.scalar.bits, BEAT_BITS)
        return Port(memory, count_of(array), bits, array.dtype.kind == "i")

    def _received(self, array: interface.Array, memory: ArrayValue) -> Port:
        if not (array.is_key and memory.scalar == I64):
            return self._port(array, memory)
        emit, words = self._emit, whole_array(I32, count_of(array), array.name)

        def join(k: Index) -> None:
            low, high = (emit.resized(emit.read(words, k * 2 + n), I64, False) for n in (0, 1))
            emit.write(memory, k, emit("ori", emit("shli", high, BEAT_BITS), low))

        self._each(memory.count or 0, join)
        return self._port(array, words)

    def _sent(self, array: interface.Array, memory: ArrayValue) -> Port:
        if memory.scalar != I64:
            return self._port(array, memory)
        emit, words = self._emit, whole_array(I32, count_of(array), array.name)

        def split(k: Index) -> None:
            for n in (0, 1):
                emit.write(
                    words,
                    k * 2 + n,
                    emit.resized(emit("shrui", emit.read(memory, k), BEAT_BITS * n), I32),
                )

        def check(k: Index) -> None:
            whole = emit.read(memory, k)
            low, high = (
                ScalarType(BEAT_BITS).range if array.dtype.kind == "i" else (0, 2**BEAT_BITS - 1)
            )
            is_outside = emit("ori", emit("slt", whole, low), emit("sgt", whole, high))
            emit.exit_if(is_outside, abi.FIRST_FAILURE + len(self.failures))
            self.failures.append(f"OverflowError: {array.label} does not fit in a beat of 32 bits")

        self._each(memory.count or 0, split if array.is_key else check)
        return self._port(array, words if array.is_key else memory)
