"""Turns each function's tensors into memrefs, updating in place wherever the old value is dead.

Upstream's one-shot bufferization is not used for the operations that we know: its analysis is
cubic in the length of a chain of updates, and it neither swaps a loop's buffers nor grows them.

The new function takes a memref for each input, then for each result of static shape that does
not update an input, and last the workspace. A scalar is a memref of rank 0, unless it is an
input of another function than the main one.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NoReturn

from barejax.core.errors import CompileError
from barejax.core.target import Target
from barejax.emit import conventions, ops, tensors, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.bufferize.branches import convert_branch
from barejax.pipeline.bufferize.buffers import Buffer, Buffers, Placed, Undefined
from barejax.pipeline.bufferize.calls import convert_call
from barejax.pipeline.bufferize.foreign import convert_foreign, holds_tensors
from barejax.pipeline.bufferize.in_place import InPlaceCheck
from barejax.pipeline.bufferize.liveness import Liveness, earlier_version
from barejax.pipeline.bufferize.loops import LoopConverter
from barejax.pipeline.bufferize.shifts import move_in_place
from barejax.pipeline.bufferize.write_back import WriteBack
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.ir.integers import made_by
from barejax.pipeline.ir.shifts import is_in_place, shift_of
from barejax.pipeline.kernel.shapes import Shapes, kept_axes
from barejax.pipeline.kernel.writer import ScalarWriter


def bufferize(module: ir.Module, target: Target) -> tuple[str, ...]:
    """Returns a remark on each store that could not be done in place."""
    remarks: list[str] = []
    constants = itertools.count()
    for old in traversal.bodies(module):
        with old.location:
            remarks += _Bufferizer(module, old, constants, target).run()
    for name, declaration in traversal.functions(module).items():
        if name.startswith(conventions.WRITE_BACK):
            declaration.erase()
    return tuple(remarks)


def _boxed_type(value: ir.Value) -> ir.Type:
    is_array = traversal.is_tensor(value)
    return memrefs.converted_type(value) if is_array else types.memref([], value.type)


class _Bufferizer:
    """Builds a new function on memrefs. Scalar operations are moved into it as they are."""

    def __init__(
        self, module: ir.Module, old: ir.Operation, constants: Iterator[int], target: Target
    ) -> None:
        self._module, self._old, self._body = module, old, traversal.body_of(old)
        self._functions = traversal.functions(module)
        self._services = memrefs.Services(module)
        resized, foreseen = _foresee_shapes(old)
        self._buffers = Buffers(Liveness(self._body), self._services, InPlaceCheck(old), target)
        self._buffers.resized, self._buffers.foreseen = resized, foreseen
        self._early_results: dict[ir.Value, int] = {}
        self._constants = constants  # Their numbers.
        self._converters: dict[str, Callable[[ir.Operation], None]] = {
            "arith.constant": self._constant,
            "func.call": self._call,
            "tensor.empty": self._empty,
            "tensor.dim": self._dim,
            "tensor.extract": self._extract,
            "tensor.insert": self._insert,
            "tensor.from_elements": self._from_elements,
            "tensor.extract_slice": self._extract_slice,
            "tensor.insert_slice": self._insert_slice,
            "tensor.concat": self._concat,
            "tensor.cast": self._reshape,
            "tensor.reshape": self._reshape,
        }

    def run(self) -> tuple[str, ...]:
        buffers, inputs = self._buffers, list(self._body.arguments)
        results = list(traversal.terminator(self._body).operands)
        updates = conventions.updated_inputs(self._old)
        updated = dict(zip(range(len(results) - len(updates), len(results)), updates))
        passed = [
            k for k, x in enumerate(results) if k not in updated and _boxed_type(x).has_static_shape
        ]
        is_callee = conventions.FUNCTION in self._old.attributes
        with ir.InsertionPoint(self._old):
            new = ops.function(traversal.symbol_name(self._old), [], [], private=is_callee)
        new.attributes[markers.INPUT_COUNT] = ops.integer_attribute(len(inputs))
        new.attributes[markers.RESULT_NUMBERS] = ir.DenseI64ArrayAttr.get(passed)
        boxes = [*map(memrefs.converted_type if is_callee else _boxed_type, inputs)]
        boxes += [_boxed_type(results[k]) for k in passed]
        if is_callee:
            conventions.mark_function(new, ())
            boxes.append(types.index())
        with ops.block(new.regions[0], [*boxes, memrefs.raw_type()]) as arguments:
            # The memory plan says where the workers' memory starts.
            self._memory = arguments[-2:] if is_callee else [ops.index(0), arguments[-1]]
            own = [Buffer(memref, writable=k in updates) for k, memref in enumerate(arguments)]
            for value, buffer in zip(inputs, own):
                if traversal.is_tensor(value):
                    buffers.put(value, Placed(buffer, buffer.fixed_memref))
                elif is_callee:
                    value.replace_all_uses_with(buffer.fixed_memref)
                else:
                    value.replace_all_uses_with(tensors.extract(buffer.fixed_memref, []))
            buffers.targets.update({(self._body, k): own[j] for k, j in updated.items()})
            for k, memref in zip(passed, arguments[len(inputs) :]):
                buffers.targets[self._body, k] = Buffer(memref)
            self._early_results = {
                buffers.foreseen[value]: k
                for k, value in enumerate(results)
                if value in buffers.foreseen and k not in updated
            }
            self._write_back = WriteBack(buffers, [own[k] for k in updates])
            self._convert(self._body, self._return)
        self._write_back.drop_needless_copies()
        conventions.set_signature(new, [])
        self._old.erase()
        return tuple(buffers.check.remarks)

    def _return(self, results: list[ir.Value]) -> None:
        buffers, moves = self._buffers, []
        for k, value in enumerate(results):
            target = buffers.targets.get((self._body, k))
            if not traversal.is_tensor(value):
                assert target
                memrefs.store(value, target.fixed_memref, [])
                continue
            shape, element = buffers.shape_of(value), value.type.element_type
            moves.append((value, target or Buffer(self._services.result(k, shape, element))))
        buffers.move_all(moves)
        ops.create("func.return")

    def _convert(self, block: ir.Block, finish: Callable[[list[ir.Value]], None]) -> None:
        *computation, last = traversal.operations(block)
        with self._buffers.liveness.inside(block) as frame:
            for frame.position, operation in enumerate(computation):
                name = operation.name
                values = (*operation.operands, *operation.results)
                on_tensors = name in traversal.CONTROL_FLOW or any(map(traversal.is_tensor, values))
                if traversal.is_own_call(operation):
                    with operation.location:
                        convert_call(operation, self._buffers, self._memory)
                    continue
                if not on_tensors and not holds_tensors(operation):
                    self._convert_reads_within(operation)
                    ir.InsertionPoint.current.insert(operation.detach_from_parent())
                    continue
                with operation.location:
                    if name == "scf.if":
                        convert_branch(operation, self._buffers, self._convert)
                    elif name in traversal.LOOPS:
                        LoopConverter(operation, self._buffers, self._convert).run()
                    elif name == "linalg.generic" or name == "linalg.fill":
                        self._structured(operation)
                    elif name in self._converters:
                        self._converters[name](operation)
                    else:
                        convert_foreign(operation, self._buffers)
            frame.position = len(computation)
            finish(list(last.operands))

    def _convert_reads_within(self, operation: ir.Operation) -> None:
        """The body of an operation that stays as it is may read tensors, but not make them."""
        if not len(operation.regions):
            return
        for inner in traversal.nested(operation)[1:]:
            if inner.name in ("tensor.extract", "tensor.dim"):
                with ir.InsertionPoint(inner), inner.location:
                    self._converters[inner.name](inner)
                inner.erase()
            elif any(map(traversal.is_tensor, (*inner.operands, *inner.results))):
                _refuse(inner)

    def _empty(self, operation: ir.Operation) -> None:
        result = operation.result
        shape = tensors.mixed(result.type.shape, list(operation.operands))
        self._buffers.places[result] = Undefined(shape)
        if result in self._early_results and traversal.home(result) == self._body:
            number = self._early_results[result]
            memref = self._services.result(number, shape, result.type.element_type)
            self._buffers.targets[self._body, number] = Buffer(memref)

    def _dim(self, operation: ir.Operation) -> None:
        source, axis = operation.operands
        size = ops.value("memref.dim", [self._buffers.read(source), axis], types.index())
        operation.result.replace_all_uses_with(size)

    def _extract(self, operation: ir.Operation) -> None:
        source, *indices = operation.operands
        operation.result.replace_all_uses_with(tensors.extract(self._buffers.read(source), indices))

    def _insert(self, operation: ir.Operation) -> None:
        scalar, array, *indices = operation.operands
        place = self._buffers.for_update(array, operation.result)
        memrefs.store(scalar, place.memref, indices)
        self._buffers.put(operation.result, place)

    def _from_elements(self, operation: ir.Operation) -> None:
        shape = operation.result.type.shape
        place = self._buffers.fresh(operation.result, shape)
        flat = memrefs.reshaped(place.memref, [len(operation.operands)])
        for position, scalar in enumerate(operation.operands):
            memrefs.store(scalar, flat, [position])
        self._buffers.put(operation.result, place)

    def _constant(self, operation: ir.Operation) -> None:
        name = f"constant_{next(self._constants)}"
        memref = memrefs.new_global(self._module, name, operation.attributes["value"])
        self._buffers.put(operation.result, Placed(Buffer(memref, writable=False), memref))

    def _reshape(self, operation: ir.Operation) -> None:
        buffers, source, result = self._buffers, operation.operands[0], operation.result
        if operation.name == "tensor.cast":
            sizes = buffers.shape_of(source)
        elif result.type.has_static_shape:
            sizes = result.type.shape
        else:
            listed = traversal.producer(operation.operands[1])
            if listed is None or listed.name != "tensor.from_elements":
                _refuse(operation)
            sizes = list(listed.operands)
        shape, place = memrefs.typed_like(sizes, result.type), buffers.places[source]
        if isinstance(place, Undefined):
            buffers.places[result] = Undefined(shape)
        else:
            buffers.put(result, Placed(place.buffer, memrefs.reshaped(place.memref, shape)))

    def _window(self, operation: ir.Operation, whole: ir.Value, part: ir.Value) -> ir.Value:
        window = tensors.window_of(operation, 2 if operation.name == "tensor.insert_slice" else 1)
        return memrefs.subview(whole, *window, kept_axes(window[1], part.type.shape))

    def _extract_slice(self, operation: ir.Operation) -> None:
        buffers, source, result = self._buffers, operation.operands[0], operation.result
        if markers.SHIFTS in operation.attributes and any(
            map(is_in_place, traversal.users(result))
        ):
            return
        put_back = buffers.liveness.round_trips.get(result)
        if put_back is not None:
            whole = buffers.for_update(source, put_back)
            buffers.put(put_back, whole)
            window = self._window(operation, whole.memref, result)
            buffers.put(result, Placed(Buffer(window), window))
            return
        own = buffers.buffer_of(source)
        if markers.SHORTENS in operation.attributes and own and own.store is not None:
            sizes = tensors.window_of(operation, 1)[1]
            buffers.put(result, Placed(own, memrefs.reshaped(buffers.read(source), sizes)))
            return
        window = self._window(operation, buffers.read(source), result)
        place = buffers.fresh(result, memrefs.sizes_of(window), {source})
        memrefs.copy(window, place.memref)
        buffers.put(result, place)

    def _insert_slice(self, operation: ir.Operation) -> None:
        buffers, part, array = self._buffers, operation.operands[0], operation.operands[1]
        if operation.result in buffers.places:  # Its window has been written where it is.
            return
        place = buffers.for_update(array, operation.result, {part})
        if is_in_place(operation) and (shift := shift_of(operation)):
            move_in_place(place.memref, shift)
        else:
            memrefs.copy(buffers.read(part), self._window(operation, place.memref, part))
        buffers.put(operation.result, place)

    def _concat(self, operation: ir.Operation) -> None:
        buffers, result, parts = self._buffers, operation.result, list(operation.operands)
        axis, shapes = operation.attributes["dim"].value, [buffers.shape_of(x) for x in parts]
        starts: list[tensors.Size] = [0]
        for sizes in shapes:
            starts.append(ops.value("arith.addi", [ops.index(starts[-1]), ops.index(sizes[axis])]))
        shape = [starts[-1] if k == axis else size for k, size in enumerate(shapes[0])]
        first = buffers.buffer_of(parts[0])
        if axis == 0 and first and first.store is not None and buffers.is_free(first, parts[1:]):
            shape = memrefs.typed_like(shape, result.type)
            grown = self._services.reserve(first.store, shape, result.type.element_type, keep=True)
            place, done = Placed(first, grown), 1
        else:
            place, done = buffers.fresh(result, shape, parts), 0
        axes = range(len(shape))
        for part, start, sizes in list(zip(parts, starts, shapes))[done:]:
            if made_by(part, "tensor.empty"):
                continue
            offsets = [start if k == axis else 0 for k in axes]
            window = memrefs.subview(place.memref, offsets, sizes, [1] * len(shape), axes)
            memrefs.copy(buffers.read(part), window)
        buffers.put(result, place)

    def _structured(self, operation: ir.Operation) -> None:
        buffers, body = self._buffers, traversal.body_of(operation)
        inputs, outputs = traversal.inputs_and_outputs(operation)
        operands = [self._input(x, traversal.is_used(y)) for x, y in zip(inputs, body.arguments)]
        read_within = buffers.liveness.used_within(operation)
        for k, (output, result) in enumerate(zip(outputs, operation.results)):
            still_read = read_within | _read_elsewhere(operation, inputs, k) | {*operation.results}
            place = buffers.for_update(output, result, still_read | {*outputs[k + 1 :]})
            buffers.put(result, place)
            operands.append(place.memref)
        self._convert_reads_within(operation)
        new = ops.create(
            operation.name, operands, [], traversal.attributes_of(operation), regions=1
        )
        body.append_to(new.regions[0])

    def _input(self, value: ir.Value, is_read: bool) -> ir.Value:
        if not traversal.is_tensor(value):
            return value
        place = self._buffers.places[value]
        if isinstance(place, Undefined) and not is_read:  # It only gives the loops their bounds.
            nothing = memrefs.alloc([0], types.integer(8))
            return memrefs.view(nothing, 0, place.shape, value.type.element_type)
        return self._buffers.read(value)

    def _call(self, operation: ir.Operation) -> None:
        """An external function gets its array results as further arguments to fill, but for
        those that update an operand."""
        buffers, name = self._buffers, traversal.symbol_name(operation, "callee")
        if name.startswith(conventions.WRITE_BACK):
            return self._write_back.convert(operation)
        operands = [buffers.read(x) if traversal.is_tensor(x) else x for x in operation.operands]
        arrays = [result for result in operation.results if traversal.is_tensor(result)]
        scalars = [result for result in operation.results if not traversal.is_tensor(result)]
        declaration = self._functions[name]
        if traversal.blocks(declaration):
            _refuse(operation, "its function cannot be inlined")
        for k in reversed(conventions.updated_inputs(declaration)):
            result, others = arrays.pop(), [x for j, x in enumerate(operation.operands) if j != k]
            place = buffers.for_update(operation.operands[k], result, {*others, *operation.results})
            buffers.put(result, place)
            operands[k] = place.memref
        for result in arrays:
            if not result.type.has_static_shape:
                _refuse(operation, "its results must have static shapes")
            place = buffers.fresh(result, result.type.shape, {*operation.operands, *arrays})
            buffers.put(result, place)
            operands.append(place.memref)
        signature = ir.FunctionType.get([x.type for x in operands], [x.type for x in scalars])
        declaration.attributes["function_type"] = ir.TypeAttr.get(signature)
        for old, new in zip(scalars, ops.call(name, operands, signature.results)):
            old.replace_all_uses_with(new)


def _read_elsewhere(operation: ir.Operation, inputs: list[ir.Value], output: int) -> set[ir.Value]:
    """The inputs, but for those that are read only at the element being written."""
    if operation.name != "linalg.generic" or len(operation.results) > 1:
        return set(inputs)
    if any(traversal.reduced_loops(operation)):
        return set(inputs)
    maps = list(operation.attributes["indexing_maps"])
    own, type_ = maps[len(inputs) + output], operation.results[output].type
    return {x for x, picks in zip(inputs, maps) if picks != own or x.type != type_}


def _foresee_shapes(function: ir.Operation) -> tuple[set[ir.Value], dict[ir.Value, ir.Value]]:
    """Finds the arrays that change size, and computes in advance the shapes that need memory
    before their arrays exist: those of branches' results, and of the function's own."""
    shapes, body = Shapes(function), traversal.body_of(function)
    resized: set[ir.Value] = set()
    foreseen = {}

    def foresee(value: ir.Value, before: ir.Operation) -> None:
        with ir.InsertionPoint(before):
            sizes = memrefs.typed_like(ScalarWriter().sizes(shapes.of(value)), value.type)
            foreseen[value] = tensors.empty(sizes, value.type.element_type)

    def dynamic(values: list[ir.Value]) -> list[ir.Value]:
        return [x for x in values if traversal.is_tensor(x) and not x.type.has_static_shape]

    for operation in traversal.nested(function):
        if operation.name in traversal.LOOPS:
            resized.update(filter(shapes.is_resized, dynamic(traversal.loop_carries(operation)[1])))
        elif operation.name == "scf.if":
            for result in dynamic(list(operation.results)):
                resized.add(result) if shapes.is_resized(result) else foresee(result, operation)
    for result in dynamic(list(traversal.terminator(body).operands)):
        if shapes.follows_from_arguments(shapes.of(result)):
            foresee(result, body.operations[0].operation)
        elif (start := _first_version(result)) and shapes.of(start.result) == shapes.of(result):
            foresee(result, start)
    return resized, foreseen


def _first_version(value: ir.Value) -> ir.Operation | None:
    """The `tensor.empty` from which `value` comes by updates alone."""
    while (earlier := earlier_version(value)) is not None:
        value = earlier
    return made_by(value, "tensor.empty")


def _refuse(operation: ir.Operation, reason: str = "no pass lowers it") -> NoReturn:
    raise CompileError(
        f"`{operation.name}` on tensors cannot be compiled: {reason}",
        traversal.source_location(operation),
        "Lower it to linalg, tensor and scf in a pass of your own.",
    )
