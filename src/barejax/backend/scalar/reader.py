"""Reads the "loops" stage as a scalar program."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from barejax.backend.scalar import naming, program
from barejax.backend.scalar.arithmetic import Parts, Translator, UnsupportedError, part_types
from barejax.backend.scalar.builder import Emitter, like, linear
from barejax.backend.scalar.program import (
    I8,
    I32,
    I64,
    ArrayValue,
    Carry,
    For,
    Invoke,
    Procedure,
    Program,
    Value,
    View,
    While,
    walk,
    whole_array,
)
from barejax.backend.scalar.rewriting import simplify
from barejax.core import abi
from barejax.core.capacity import CAPACITIES
from barejax.core.errors import CompileError
from barejax.core.sites import HostCall, Print
from barejax.core.target import Target
from barejax.emit import conventions, tensors, types
from barejax.emit.tensors import Size
from barejax.mlir import ir
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.upstream import run_upstream
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import ZERO, Index
from barejax.pipeline.kernel.shapes import kept_axes
from barejax.pipeline.to_llvm.constants import raw_bytes
from barejax.pipeline.to_llvm.leftovers import lower_complex
from barejax.pipeline.vector_math import expand_math

_ARITHMETIC = ("arith.", "math.", "complex.", "ub.", "llvm.intr.expect")
_THROUGH_SINGLE = (
    "math-extend-to-supported-types{target-type=f32},"
    "arith-emulate-unsupported-floats{source-types=f16,bf16 target-type=f32}"
)


@dataclass(frozen=True)
class _Window:
    """Where a memref's elements are. An element may be several items of `array`."""

    array: ArrayValue
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    offset: Index = ZERO

    @staticmethod
    def dense(array: ArrayValue, sizes: Sequence[Index]) -> "_Window":
        return _Window(array, tuple(sizes), tuple(expression.row_major_strides(sizes)))


def read_program(module: ir.Module, target: Target, host_calls: Sequence[HostCall]) -> Program:
    """Changes `module`. Of the math functions, only the square root is left to the back end."""
    lower_complex(module, {x.name for x in traversal.nested(module.operation)})
    run_upstream(module, _THROUGH_SINGLE)
    expand_math(module, target)
    reader = _ModuleReader(module, host_calls)
    main, size = map(reader.procedure, (conventions.MAIN, markers.WORKSPACE_SIZE))
    numbers = list(traversal.main_function(module).attributes[markers.RESULT_NUMBERS])
    read = Program(main, size, numbers, reader.failures)
    calls = (
        x for each in read.procedures() for x in walk(each.body or ()) if isinstance(x, Invoke)
    )
    read.store_count = max((x.number + 1 for x in calls if x.callee == program.RESERVE), default=0)
    return read


class _ModuleReader:
    """What the functions of one module share."""

    def __init__(self, module: ir.Module, host_calls: Sequence[HostCall]) -> None:
        self.host_calls = host_calls
        self.failures: list[str] = []
        self.symbols = {traversal.symbol_name(x): x for x in traversal.operations(module.body)}
        self._stores: dict[tuple[str, int], int] = {}
        self._procedures: dict[str, Procedure] = {}
        self._globals: dict[str, ArrayValue] = {}

    def store(self, function: str, number: int) -> int:
        return self._stores.setdefault((function, number), len(self._stores))

    def procedure(self, name: str) -> Procedure:
        if name not in self._procedures:
            procedure = self._procedures[name] = _FunctionReader(self, name).read()
            naming.name_values(procedure)
            simplify(procedure)
        return self._procedures[name]

    def external(
        self, name: str, arguments: Sequence[Value], results: Sequence[Value]
    ) -> Procedure:
        declared = Procedure(name, list(map(like, arguments)), None, list(map(like, results)))
        return self._procedures.setdefault(name, declared)

    def global_array(self, name: str) -> ArrayValue:
        if name not in self._globals:
            attributes = self.symbols[name].attributes
            scalar = part_types(attributes["type"].value.element_type)[0]
            items = np.frombuffer(raw_bytes(attributes["initial_value"]), scalar.dtype)
            is_ours = name.startswith("barejax.") or "constant" not in attributes
            array = self._globals[name] = whole_array(scalar, len(items), name * is_ours)
            array.items, array.is_constant = items, "constant" in attributes
            if array.is_constant and not scalar.is_float and len(items):
                array.range = int(items.min()), int(items.max())
        return self._globals[name]


class _FunctionReader:
    """Reads one function. Each MLIR value becomes its parts, or a `_Window`."""

    def __init__(self, module: _ModuleReader, name: str) -> None:
        self._module, self._name = module, name
        self._emit = Emitter()
        self._translator = Translator(self._emit)
        self._scalars: dict[ir.Value, Parts] = {}
        self._windows: dict[ir.Value, _Window] = {}
        self._arrays: list[ArrayValue] = []
        self._status = self._emit.constant(0, I32)  # Of the last call of one of the program's own.

    def read(self) -> Procedure:
        function, emit = self._module.symbols[self._name], self._emit
        entry = traversal.body_of(function)
        has_status = self._name == conventions.MAIN or conventions.FUNCTION in function.attributes
        arguments = list(entry.arguments)
        groups = [self._parameters(x.type) for x in arguments]
        if has_status:
            groups[-1][1] = emit.constant(0, I64)  # The workspace's size is not passed.
        self._unpack(arguments, [x for group in groups for x in group])
        parameters = [x for group in groups for x in group if x.number is None]
        if self._name == conventions.MAIN:
            parameters.sort(key=lambda x: not isinstance(x, ArrayValue))
        with emit.block() as body:
            returns = self._pack(self._block(entry))
        returns = [emit.constant(0, I32)] if has_status else returns
        is_pure = self._name.startswith("barejax.")
        return Procedure(self._name, parameters, body, returns, self._arrays, is_pure)

    def _variables(self, type_: ir.Type) -> list[Value]:
        """New ones that can hold a value of this type, as `_pack` takes it apart."""
        if not isinstance(type_, ir.MemRefType):
            return list(map(Value, part_types(type_)))
        count = sum(x == types.DYNAMIC for x in _layout_of(type_))
        return [ArrayValue(part_types(type_.element_type)[0]), *(Value(I64) for _ in range(count))]

    def _parameters(self, type_: ir.Type) -> list[Value]:
        array, *sizes = variables = self._variables(type_)
        if isinstance(array, ArrayValue):
            array.is_whole, array.count = self._name == conventions.MAIN, _count_of(type_)
            for size in sizes[: list(type_.shape).count(types.DYNAMIC)]:
                size.range = 0, CAPACITIES[64].most_elements
        return variables

    def _pack(self, values: Sequence[ir.Value]) -> list[Value]:
        packed: list[Value] = []
        for value in values:
            if (window := self._windows.get(value)) is None:
                packed += self._scalars[value]
                continue
            numbers = zip(_layout_of(value.type), (*window.sizes, window.offset, *window.strides))
            dynamic = [self._emit.evaluated(x, I64) for n, x in numbers if n == types.DYNAMIC]
            packed += [window.array, *dynamic]
        return packed

    def _unpack(self, values: Sequence[ir.Value], packed: Sequence[Value]) -> None:
        rest = iter(packed)
        for value in values:
            if not traversal.is_memref(value):
                self._scalars[value] = tuple(next(rest) for _ in part_types(value.type))
                continue
            array, rank = next(rest), value.type.rank
            assert isinstance(array, ArrayValue)
            numbers = tuple(
                linear(next(rest)) if n == types.DYNAMIC else Index.of(n)
                for n in _layout_of(value.type)
            )
            self._windows[value] = (
                _Window(array, numbers[:rank], numbers[rank + 1 :], numbers[rank])
                if len(numbers) > rank
                else _Window.dense(array, numbers)
            )

    def _one(self, value: ir.Value) -> Value:
        return self._scalars[value][0]

    def _indices(self, sizes: Sequence[Size]) -> tuple[Index, ...]:
        return tuple(Index.of(x) if isinstance(x, int) else linear(self._one(x)) for x in sizes)

    def _block(self, block: ir.Block) -> list[ir.Value]:
        """Returns the operands of its terminator."""
        *operations, last = traversal.operations(block)
        for operation in operations:
            self._emit.location = traversal.source_location(operation) or self._emit.location
            try:
                self._operation(operation)
            except UnsupportedError:
                kinds = {str(x.type): None for x in (*operation.operands, *operation.results)}
                raise CompileError(
                    f"`{operation.name}` on {', '.join(kinds)} has no form in C or Verilog",
                    self._emit.location,
                    "Lower it to scalar `arith`, `math`, `memref` and `scf` operations in a pass "
                    "of your own.",
                ) from None
        return list(last.operands)

    def _operation(self, operation: ir.Operation) -> None:
        name, operands, emit = operation.name, list(operation.operands), self._emit
        results = list(operation.results)
        if name == "arith.select" and traversal.is_memref(results[0]):
            pairs = zip(self._pack(operands[1:2]), self._pack(operands[2:]))
            self._unpack(results, [emit("select", self._one(operands[0]), *x) for x in pairs])
        elif name.startswith(_ARITHMETIC):
            parts = self._translator.results(operation, [self._scalars[x] for x in operands])
            self._scalars.update(zip(results, parts))
        elif name == "scf.for" and "unsignedCmp" not in operation.attributes:
            self._counted_loop(operation)
        elif name == "scf.while":
            self._while_loop(operation)
        elif name == "scf.if":
            sides = [lambda x=x: self._pack(self._block(x)) for x in traversal.blocks(operation)]
            self._unpack(results, emit.branch(self._one(operands[0]), *sides))
        elif name == "scf.execute_region" and len(traversal.blocks(operation)) == 1:
            self._unpack(results, self._pack(self._block(traversal.body_of(operation))))
        elif name == "cf.assert":
            self._assertion(operation)
        elif name == "func.call":
            self._call(operation)
        elif results and traversal.is_memref(results[0]) and len(results) == 1:
            self._windows[results[0]] = self._window(operation)
        else:
            self._access(operation)

    def _carries(self, arguments: Sequence[ir.Value], given: Sequence[ir.Value]) -> list[Carry]:
        variables = [x for argument in arguments for x in self._variables(argument.type)]
        self._unpack(arguments, variables)
        return [Carry(x, initial, x) for x, initial in zip(variables, self._pack(given))]

    def _counted_loop(self, loop: ir.Operation) -> None:
        initial, arguments, _ = traversal.loop_carries(loop)
        start, stop, step = map(self._one, list(loop.operands)[:3])
        block, carries = traversal.body_of(loop), self._carries(arguments, initial)
        self._scalars[block.arguments[0]] = (counter := Value(start.scalar),)
        with self._emit.block() as body:
            for carry, following in zip(carries, self._pack(self._block(block))):
                carry.following = following
        is_independent = markers.INDEPENDENT in loop.attributes
        self._emit.emit(For(counter, start, stop, step, carries, body, is_independent))
        self._unpack(list(loop.results), [x.variable for x in carries])

    def _while_loop(self, loop: ir.Operation) -> None:
        initial, arguments, _ = traversal.loop_carries(loop)
        (first, second), carries = traversal.blocks(loop), self._carries(arguments, initial)
        with self._emit.block() as head:
            condition, *leaving = self._pack(self._block(first))
            self._unpack(list(second.arguments), leaving)
            with self._emit.block() as body:
                for carry, following in zip(carries, self._pack(self._block(second))):
                    carry.following = following
        variables = {x.variable for x in carries}
        results = [x if x in variables else like(x) for x in leaving]
        exits = {result: x for result, x in zip(results, leaving) if result is not x}
        self._emit.emit(While(carries, head, condition, body, exits))
        self._unpack(list(loop.results), results)

    def _assertion(self, operation: ir.Operation) -> None:
        attributes, failures = operation.attributes, self._module.failures
        status: Value | int = self._status
        if conventions.STATUS in attributes:
            status = attributes[conventions.STATUS].value
        elif conventions.CHECKED not in attributes:
            failures += [attributes["msg"].value] * (attributes["msg"].value not in failures)
            status = abi.FIRST_FAILURE + failures.index(attributes["msg"].value)
        self._emit.exit_if(self._emit.negated(self._one(operation.operands[0])), status)

    def _local(self, values: Sequence[Value]) -> ArrayValue:
        self._arrays.append(array := whole_array(values[0].scalar, len(values), "printed"))
        for k, value in enumerate(values):
            self._emit.write(array, Index.of(k), value)
        return array

    def _pointer(self, memref: ir.Value) -> ArrayValue:
        window = self._windows[memref]
        if window.offset == 0:
            return window.array
        result, parts = ArrayValue(window.array.scalar), len(part_types(memref.type.element_type))
        self._emit.emit(View(window.array, window.offset * parts, result))
        return result

    def _call(self, call: ir.Operation) -> None:
        name, operands = traversal.symbol_name(call, "callee"), list(call.operands)
        emit, module, declaration = self._emit, self._module, self._module.symbols[name]
        outputs = [x for result in call.results for x in self._variables(result.type)]
        if name in (markers.RESERVE, markers.RESULT):
            number = self._one(operands[0]).range[0]
            if name == markers.RESERVE:
                service, number = program.RESERVE, module.store(self._name, number)
            else:
                service = program.RESULT
            arguments = tuple(self._pack([x])[0] for x in operands[1:])
            emit.emit(Invoke(service, arguments, (outputs[0],), number))
            outputs[1] = emit.constant(0, I64)
        elif name == conventions.HAS_FAILED:
            outputs = [emit("ne", self._status, 0)]
        elif conventions.HOST_CALL in declaration.attributes:
            self._host_call(declaration.attributes[conventions.HOST_CALL].value, operands)
        elif traversal.is_own_call(call):
            self._status = Value(I32, (0, 2**15 - 1), "status")
            arguments = (*self._pack(operands[:-1]), self._windows[operands[-1]].array)
            emit.emit(Invoke(module.procedure(name), arguments, (self._status,)))
            if conventions.CHECKED not in call.attributes:
                emit.exit_if(emit("ne", self._status, 0), self._status)
        elif traversal.blocks(declaration):
            emit.emit(Invoke(module.procedure(name), tuple(self._pack(operands)), tuple(outputs)))
        else:
            parts = [
                (self._pointer(x),) if x in self._windows else self._scalars[x] for x in operands
            ]
            if len(outputs) > 1 or any(len(x) > 1 for x in parts):
                raise UnsupportedError
            arguments = tuple(x for (x,) in parts)
            emit.emit(Invoke(module.external(name, arguments, outputs), arguments, tuple(outputs)))
        self._unpack(list(call.results), outputs)

    def _host_call(self, number: int, operands: Sequence[ir.Value]) -> None:
        """A failure needs nothing: an assertion follows it."""
        if not isinstance(self._module.host_calls[number].site, Print):
            return
        arguments: list[Value] = []
        for operand in operands:
            if window := self._windows.get(operand):
                sizes = [self._emit.evaluated(x, I64) for x in window.sizes]
                arguments += [self._pointer(operand), *sizes]
            else:
                arguments.append(self._local(self._scalars[operand]))
        self._emit.emit(Invoke(program.PRINT, tuple(arguments), (), number))

    def _window(self, operation: ir.Operation) -> _Window:
        name, operands, type_ = operation.name, list(operation.operands), operation.result.type
        scalars, count = part_types(type_.element_type), _count_of(type_)
        if name == "memref.get_global":
            array = self._module.global_array(traversal.symbol_name(operation, "name"))
            return _Window.dense(array, self._indices(type_.shape))
        if name in ("memref.alloca", "memref.alloc") and count is not None:
            self._arrays.append(array := whole_array(scalars[0], count))
            return _Window.dense(array, self._indices(type_.shape))
        if not operands or (source := self._windows.get(operands[0])) is None:
            raise UnsupportedError
        if name == "memref.cast":
            return source
        if name == "memref.view":
            sizes = self._indices(tensors.mixed(type_.shape, operands[2:]))
            (start,) = self._indices(operands[1:2])
            if source.array.items is not None:
                return replace(_Window.dense(source.array, sizes), offset=start)
            if markers.ROOM in operation.attributes:
                count = operation.attributes[markers.ROOM].value // scalars[0].dtype.itemsize
            self._emit.emit(View(source.array, start, array := ArrayValue(scalars[0], count)))
            return _Window.dense(array, sizes)
        if name in ("memref.collapse_shape", "memref.expand_shape"):
            return self._reshaped(operation, source)
        if name not in ("memref.subview", "memref.reinterpret_cast"):
            raise UnsupportedError
        written = tensors.window_of(operation, 1)
        offsets, sizes, steps = map(self._indices, written)
        if name == "memref.reinterpret_cast":
            return _Window(source.array, sizes, steps, offsets[0])
        kept = kept_axes(written[1], type_.shape)
        return _Window(
            source.array,
            tuple(sizes[axis] for axis in kept),
            tuple(source.strides[axis] * steps[axis] for axis in kept),
            source.offset + expression.address(offsets, source.strides),
        )

    def _reshaped(self, operation: ir.Operation, source: _Window) -> _Window:
        groups = [[x.value for x in group] for group in operation.attributes["reassociation"]]
        if operation.name == "memref.collapse_shape":
            sizes = tuple(expression.product(source.sizes[k] for k in group) for group in groups)
            last = [[group[0], *(k for k in group if source.sizes[k] != 1)][-1] for group in groups]
            return replace(source, sizes=sizes, strides=tuple(source.strides[k] for k in last))
        given = operation.attributes["static_output_shape"], list(operation.operands)[1:]
        sizes = self._indices(tensors.mixed(*given))
        strides = [
            step * stride
            for group, stride in zip(groups, source.strides)
            for step in expression.row_major_strides([sizes[k] for k in group])
        ]
        return replace(source, sizes=sizes, strides=tuple(strides) or (ZERO,) * len(sizes))

    def _places(
        self, memref: ir.Value, indices: Sequence[ir.Value]
    ) -> list[tuple[ArrayValue, Index]]:
        window, count = self._windows[memref], len(part_types(memref.type.element_type))
        element = window.offset + expression.address(self._indices(indices), window.strides)
        return [(window.array, element * count + k) for k in range(count)]

    def _load(self, memref: ir.Value, indices: Sequence[ir.Value]) -> Parts:
        window, scalars = self._windows[memref], part_types(memref.type.element_type)
        if window.array.scalar == scalars[0]:
            return tuple(self._emit.read(*place) for place in self._places(memref, indices))
        # It is one little-endian integer, at any place in a table of bytes.
        if indices or window.array.scalar != I8 or scalars[0] != I32:
            raise UnsupportedError
        emit, words = self._emit, [self._emit.constant(0, I32)] * len(scalars)
        for k in range(4 * len(scalars)):
            byte = emit.resized(emit.read(window.array, window.offset + k), I32, False)
            words[k // 4] = emit("ori", words[k // 4], emit("shli", byte, 8 * (k % 4)))
        return tuple(words)

    def _access(self, operation: ir.Operation) -> None:
        operands, results, emit = list(operation.operands), list(operation.results), self._emit
        match operation.name:
            case "memref.load":
                self._scalars[results[0]] = self._load(operands[0], operands[1:])
            case "memref.store":
                for place, x in zip(
                    self._places(operands[1], operands[2:]), self._scalars[operands[0]]
                ):
                    emit.write(*place, x)
            case "memref.atomic_rmw" if (
                operation.attributes["kind"].value == conventions.ATOMIC_ADD
            ):
                (place,) = self._places(operands[1], operands[2:])
                self._scalars[results[0]] = (old := emit.read(*place),)
                emit.write(*place, emit("addi", old, self._one(operands[0])))
            case "memref.dim" if isinstance(axis := self._one(operands[1]).number, int):
                size = self._windows[operands[0]].sizes[axis]
                self._scalars[results[0]] = (emit.evaluated(size, I64),)
            case "memref.extract_strided_metadata":
                window = self._windows[operands[0]]
                self._windows[results[0]] = _Window.dense(window.array, ())
                numbers = (window.offset, *window.sizes, *window.strides)
                self._unpack(results[1:], [emit.evaluated(x, I64) for x in numbers])
            case "memref.extract_aligned_pointer_as_index":
                self._scalars[results[0]] = (address := Value(I64),)
                emit.emit(Invoke(program.ADDRESS, (self._windows[operands[0]].array,), (address,)))
            case "memref.dealloc":
                pass
            case _:
                raise UnsupportedError


def _count_of(type_: ir.Type) -> int | None:
    """The items of a memref, if they are fixed."""
    parts = len(part_types(type_.element_type))
    return math.prod(type_.shape) * parts if type_.has_static_shape else None


def _layout_of(type_: ir.Type) -> list[int]:
    """Its sizes and then, unless it is dense, its offset and its strides."""
    if not isinstance(type_.layout, ir.StridedLayoutAttr):
        return list(type_.shape)
    return [*type_.shape, type_.layout.offset, *type_.layout.strides]
