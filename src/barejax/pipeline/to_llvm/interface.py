"""Gives the program the interface of `core.abi`: its entry points, and its calls to services."""

from collections.abc import Sequence

from barejax.core import abi
from barejax.core.abi import Status
from barejax.emit import ops, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.vectorize import pointers

BODY = "barejax_main"


def make_internal(function: ir.Operation, *llvm_attributes: str) -> None:
    function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    set_llvm_attributes(function, *llvm_attributes)


def set_llvm_attributes(function: ir.Operation, *names: str) -> None:
    entries = [ir.StringAttr.get(name) for name in ("nounwind", *names)]
    function.attributes["llvm.passthrough"] = ir.ArrayAttr.get(entries)


class Interface:
    """Moves the bufferized main function into one that takes pointers and returns a status."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.services = memrefs.Services(module)
        self.failures: list[str] = []
        old = traversal.main_function(module)
        *arrays, workspace = traversal.body_of(old).arguments
        pointer, i32 = types.pointer(), types.integer(32)
        self._size_count = sum(list(x.type.shape).count(types.DYNAMIC) for x in arrays)
        inputs = old.attributes[markers.INPUT_COUNT].value
        self._slots = [
            *range(inputs),
            *(inputs + k for k in old.attributes[markers.RESULT_NUMBERS]),
        ]
        signature = [pointer] * (2 + len(arrays)) + [types.index()] * self._size_count
        with ir.InsertionPoint(old):
            self.function = ops.function(BODY, signature, [i32])
        make_internal(self.function)
        # Inputs may overlap, which `noalias` allows as long as they are only read.
        exclusive = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
        marks = [
            exclusive if 0 < k <= len(arrays) + 1 else ir.DictAttr.get()
            for k in range(len(signature))
        ]
        self.function.attributes["arg_attrs"] = ir.ArrayAttr.get(marks)
        with ops.block(self.function.regions[0], signature) as (self.context, base, *rest):
            self.entry = traversal.body_of(self.function)
            sizes = iter(rest[len(arrays) :])
            for array, address in zip(arrays, rest):
                own = [next(sizes) for size in array.type.shape if size == types.DYNAMIC]
                array.replace_all_uses_with(pointers.as_memref(address, array.type, own))
            workspace.replace_all_uses_with(
                pointers.as_memref(base, workspace.type, [ops.index(0)])
            )
            for operation in traversal.operations(traversal.body_of(old))[:-1]:
                self.entry.append(operation)
            ops.create("func.return", [ops.constant(Status.OK, i32)])
        old.erase()
        self._stores: dict[int, tuple[ir.Value, ir.Value]] = {}

    @property
    def grows(self) -> bool:
        return bool(self._stores)

    def define_entry_points(self) -> None:
        pointer, i32, i64 = types.pointer(), types.integer(32), types.integer(64)

        def sizes(array: ir.Value) -> list[ir.Value]:
            return [
                pointers.load(pointers.advance(array, k, i64), types.index())
                for k in range(self._size_count)
            ]

        with ir.InsertionPoint(self.module.body):
            entry = ops.function(abi.ENTRY, [pointer] * 4, [i32], private=False)
            measure = ops.function(abi.WORKSPACE, [pointer, i64], [i64], private=False)
        with ops.block(entry.regions[0], [pointer] * 4) as (context, given, buffers, workspace):
            arrays = [pointers.load_plain(buffers, slot, pointer) for slot in self._slots]
            ops.create(
                "func.return", ops.call(BODY, [context, workspace, *arrays, *sizes(given)], [i32])
            )
        with ops.block(measure.regions[0], [pointer, i64]) as (given, workers):
            ops.create(
                "func.return", ops.call(markers.WORKSPACE_SIZE, [*sizes(given), workers], [i64])
            )
        make_internal(traversal.functions(self.module)[markers.WORKSPACE_SIZE])
        for function in (entry, measure):
            set_llvm_attributes(function)

    def exit_if(self, condition: ir.Value, status: int | ir.Value) -> None:
        def leave() -> None:
            code = (
                status if isinstance(status, ir.Value) else ops.constant(status, types.integer(32))
            )
            self.services.call(markers.EXIT, [code])

        ops.branch(condition, leave)

    def call_service(self, name: str, *operands: ir.Value) -> None:
        """One that returns a status."""
        (status,) = self.services.call(name, [self.context, *operands], [types.integer(32)])
        self.exit_if(ops.compare("ne", status, ops.constant(0, status.type)), status)

    def assertion(self, condition: ir.Value, message: str) -> None:
        failed = ops.value("arith.xori", [condition, ops.constant(1, condition.type)])
        self.exit_if(failed, abi.FIRST_FAILURE + len(self.failures))
        self.failures.append(message)

    def result(self, number: int, shape: ir.Value) -> ir.Value:
        operands = [self.context, ops.constant(number, types.integer(32)), shape]
        (memory,) = self.services.call(abi.RESULT, operands, [types.pointer()])
        self.exit_if(pointers.is_null(memory), Status.NO_ROOM_FOR_RESULT)
        return memory

    def reserve(self, store: int, size: ir.Value, keep: ir.Value) -> ir.Value:
        """A store at least doubles when it grows, so that appending has constant amortised cost."""
        pointer, i64 = types.pointer(), types.integer(64)
        if store not in self._stores:
            with ir.InsertionPoint.at_block_begin(self.entry):
                self._stores[store] = tuple(
                    pointers.on_stack(self.entry, x) for x in (pointer, i64)
                )
                pointers.store_plain(pointers.null(), self._stores[store][0])
                pointers.store_plain(ops.constant(0, i64), self._stores[store][1])
        memory, room = self._stores[store]
        capacity = pointers.load_plain(room, 0, i64)

        def grow() -> None:
            absurd = ops.compare("uge", size, ops.constant(memrefs.TOO_MANY_BYTES, i64))
            self.exit_if(absurd, Status.OUT_OF_MEMORY)
            wanted = ops.value("arith.maxui", [size, ops.value("arith.addi", [capacity, capacity])])
            kept = ops.select(keep, capacity, ops.constant(0, i64))
            operands = [self.context, pointers.load_plain(memory, 0, pointer), kept, wanted]
            (new,) = self.services.call(abi.GROW, operands, [pointer])
            self.exit_if(pointers.is_null(new), Status.OUT_OF_MEMORY)
            pointers.store_plain(new, memory)
            pointers.store_plain(wanted, room)

        ops.branch(ops.compare("ugt", size, capacity), grow)
        return pointers.load_plain(memory, 0, pointer)

    def host_call(
        self, number: int, operands: Sequence[ir.Value], sizes: Sequence[ir.Value]
    ) -> None:
        """An operand is a pointer or a scalar. The last ones point to the results."""
        cells = list(operands)
        for k, operand in enumerate(operands):
            if operand.type != types.pointer():
                cells[k] = pointers.on_stack(self.entry, operand.type)
                pointers.store(operand, cells[k])
        buffers = pointers.on_stack(self.entry, types.pointer(), max(len(cells), 1))
        for k, cell in enumerate(cells):
            pointers.store_plain(cell, buffers, k)
        shape = (
            pointers.on_stack(self.entry, types.integer(64), len(sizes))
            if sizes
            else pointers.null()
        )
        for k, size in enumerate(sizes):
            pointers.store_plain(pointers.to_stored(size), shape, k)
        self.call_service(abi.HOST, ops.constant(number, types.integer(32)), buffers, shape)

    def finish_exits(self) -> None:
        """Once control flow is blocks, each exit stands alone in one, and becomes a return."""
        for call in traversal.calls_to(self.function, markers.EXIT):
            jump = traversal.terminator(call.block)
            with ir.InsertionPoint(call), call.location:
                ops.create("func.return", list(call.operands))
            jump.erase()
            call.erase()
