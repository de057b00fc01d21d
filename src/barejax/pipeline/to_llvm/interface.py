"""Emits the program's calls to the services of `core.abi`, and its early exits."""

from collections.abc import Sequence

from barejax.core import abi
from barejax.core.abi import Status
from barejax.emit import conventions, ops, types
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs
from barejax.pipeline.ir import markers, traversal
from barejax.pipeline.vectorize import pointers


class Interface:
    """Emits service calls and exits into a function that `lower-signature` has made."""

    def __init__(self, module: ir.Module, function: ir.Operation) -> None:
        self.module = module
        self.services = memrefs.Services(module)
        self.function = function
        self.entry = traversal.body_of(self.function)
        self.context, self.workspace = list(self.entry.arguments)[:2]
        self._status: ir.Value | None = None  # Of the last call that the program checks itself.
        self.failures: list[str] = []
        self._stores: dict[int, tuple[ir.Value, ...]] = {}

    @property
    def grows(self) -> bool:
        return bool(self._stores)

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

    def call_function(self, call: ir.Operation, operands: Sequence[ir.Value]) -> None:
        name = markers.NATIVE + traversal.symbol_name(call, "callee")
        (self._status,) = ops.call(
            name, [self.context, self.workspace, *operands], [types.integer(32)]
        )
        if conventions.CHECKED not in call.attributes:
            self.exit_if(self.has_failed(), self._status)

    def has_failed(self) -> ir.Value:
        assert self._status is not None
        return ops.compare("ne", self._status, ops.constant(0, self._status.type))

    def clear_stores_of(self, callee: ir.Operation) -> None:
        with ir.InsertionPoint.at_block_begin(self.entry):
            for store in range(callee.attributes[markers.STORES][1]):
                self._clear(*self._cells_in_workspace(callee, store))

    def _cells_in_workspace(self, callee: ir.Operation, store: int) -> tuple[ir.Value, ...]:
        start = callee.attributes[markers.STORES][0] + store * markers.STORE_BYTES
        places = start, start + markers.STORE_BYTES // 2
        return tuple(pointers.advance(self.workspace, at, types.integer(8)) for at in places)

    def _clear(self, memory: ir.Value, room: ir.Value) -> None:
        pointers.store_plain(pointers.null(), memory)
        pointers.store_plain(ops.constant(0, types.integer(64)), room)

    def assertion(self, operation: ir.Operation) -> None:
        condition, attributes = operation.operands[0], operation.attributes
        failed = ops.value("arith.xori", [condition, ops.constant(1, condition.type)])
        if conventions.CHECKED in attributes:
            assert self._status is not None
            self.exit_if(failed, self._status)
        elif conventions.STATUS in attributes:
            self.exit_if(failed, attributes[conventions.STATUS].value)
        else:
            self.exit_if(failed, abi.FIRST_FAILURE + len(self.failures))
            self.failures.append(attributes["msg"].value)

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
                if markers.STORES in self.function.attributes:
                    self._stores[store] = self._cells_in_workspace(self.function, store)
                else:
                    self._stores[store] = tuple(
                        pointers.on_stack(self.entry, x) for x in (pointer, i64)
                    )
                    self._clear(*self._stores[store])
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
