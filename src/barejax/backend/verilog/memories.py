"""Gives a design plain memories: it inlines calls, and makes numbers of addresses."""

from dataclasses import replace

import numpy as np

from barejax.backend.scalar import ranges
from barejax.backend.scalar.aliases import Aliases
from barejax.backend.scalar.builder import linear
from barejax.backend.scalar.program import (
    ADDRESS,
    I64,
    PRINT,
    RESERVE,
    ArrayValue,
    Invoke,
    Operation,
    Procedure,
    Range,
    Read,
    ScalarType,
    Value,
    View,
    Write,
    walk,
    whole_array,
)
from barejax.backend.scalar.rewriting import Copier, remove_dead_code
from barejax.backend.verilog.circuit import Design, Port
from barejax.core import limits
from barejax.core.errors import CompileError, Location

_LARGEST_STORE = 64 << 10  # Bytes. An array whose size varies gets a memory for the most it can be.
_ROUNDS = 3  # Of narrowing. Each carries what is known of a memory on to the next.


def _unbounded(location: Location | None) -> CompileError:
    return CompileError(
        "the size of this array depends on the data, with no small bound that hardware could keep",
        location,
        "Allocate the largest that it can be, and keep a count or a mask. A recursion, or the "
        "gradient of a `while` loop, needs a loop of a fixed number of steps in its place.",
    )


class _Inliner(Copier):
    """Copies each callee into its caller, and makes an array of each view of the workspace."""

    def __init__(self) -> None:
        super().__init__()
        self._views: dict[tuple[bool, int, ScalarType], ArrayValue] = {}
        self._stores: dict[Value, tuple[int, int]] = {}  # Each one's number, and its most bytes.

    def view(self, old: View) -> None:
        offset, scalar, count = (
            self.address(old.offset).constant,
            old.result.scalar,
            old.result.count,
        )
        if is_store := old.base in self._stores:
            offset, most = self._stores[old.base]
            count = most // scalar.dtype.itemsize
        if offset is None or count is None:
            raise _unbounded(old.location)
        array = self._views.setdefault((is_store, offset, scalar), whole_array(scalar, 0))
        array.count = max(array.count or 0, count)
        self.bind([old.result], [array])

    def invoke(self, old: Invoke) -> None:
        callee = old.callee
        if isinstance(callee, Procedure) and callee.body is not None:
            self.values.update(zip(callee.parameters, map(self.value, old.arguments)))
            for statement in callee.body:
                for inner in walk([statement]) if callee.is_pure else ():
                    inner.location = old.location
            self.bind(old.results, self.block(callee.body, callee.returns))
        elif isinstance(callee, Procedure):
            raise CompileError(
                f"hardware cannot call the C function `{callee.name}`",
                old.location,
                "Write it with JAX or NumPy operations.",
            )
        elif (
            callee == RESERVE
            and (most := ranges.unsigned(self.value(old.arguments[0]))[1]) <= _LARGEST_STORE
        ):
            self._stores[old.results[0]] = old.number, most
        elif callee == PRINT:
            raise CompileError("hardware cannot print", old.location, "Return the value instead.")
        elif callee == ADDRESS:
            raise CompileError(
                "hardware has no source of entropy", old.location, "Give the device a seed."
            )
        else:
            raise _unbounded(old.location)


class _Placer(Copier):
    """Puts arrays that share a variable into one memory. The variable then names a slot."""

    def __init__(self, aliases: Aliases, concrete: set[ArrayValue], alignment: int) -> None:
        super().__init__()
        self._aliases, self._concrete, self._alignment = aliases, concrete, alignment
        self._memories: dict[ArrayValue, tuple[ArrayValue, int, list[ArrayValue]]] = {}

    def _place(self, array: ArrayValue) -> tuple[ArrayValue, int, list[ArrayValue]]:
        """Its memory, the length of a slot in that, and the array in each slot."""
        group = self._aliases.group(array)
        if group[0] not in self._memories:
            members = [x for x in group if x in self._concrete]
            slot = max(x.count or 0 for x in members)
            slot += -slot % self._alignment * (len(members) > 1)
            name = next((x.name for x in group if x.name), "")
            memory = whole_array(array.scalar, max(slot * len(members), 1), name)
            if any(x.items is not None for x in members):
                memory.items = np.zeros(memory.count or 0, array.scalar.dtype)
                for k, items in enumerate(x.items for x in members):
                    if items is not None:
                        memory.items[k * slot :][: len(items)] = items
            memory.is_constant = all(x.is_constant for x in members)
            self._memories[group[0]] = memory, slot, members
        return self._memories[group[0]]

    def port(self, port: Port) -> Port:
        memory, slot, members = self._place(port.array)
        return replace(port, array=memory, start=slot * members.index(port.array))

    def value(self, old: Value) -> Value:
        if isinstance(old, ArrayValue) and old in self._concrete:
            return self.emit.constant(self._place(old)[2].index(old), I64)
        return super().value(old)

    def variable(self, old: Value, range_: Range) -> Value:
        if isinstance(old, ArrayValue):
            return Value(I64, (0, len(self._place(old)[2]) - 1), old.name)
        return super().variable(old, range_)

    def operation(self, old: Operation) -> Value:
        if isinstance(old.result, ArrayValue):
            return self.emit(old.name, *map(self.value, old.operands))
        return super().operation(old)

    def read(self, old: Read) -> Value:
        memory, slot, _ = self._place(old.array)
        return self.emit.read(
            memory, linear(self.value(old.array)) * slot + self.address(old.address)
        )

    def write(self, old: Write) -> None:
        memory, slot, _ = self._place(old.array)
        address = linear(self.value(old.array)) * slot + self.address(old.address)
        self.emit.write(memory, address, self.value(old.value))


def _copied(design: Design, copier: Copier) -> Design:
    """Without dead code. A store is dead if nothing reads its array, and that does not go out."""
    blocks = []
    read: set[Value] = {x.array for x in design.outputs}
    for block in (design.setup, design.body):
        with copier.emit.block() as copy:
            copier.block(block)
        blocks.append(copy)
        read |= {x for each in walk(copy) for x in each.inputs()[isinstance(each, Write) :]}
    for k, block in enumerate(blocks):
        unread = {x.array for x in walk(block) if isinstance(x, Write) and x.array.is_whole} - read
        remove_dead_code(procedure := Procedure("", [], block, arrays=list(unread)))
        blocks[k] = procedure.body or []
    return Design(design.inputs, design.outputs, *blocks)


def memories_of(design: Design) -> list[ArrayValue]:
    statements = walk([*design.setup, *design.body])
    accessed = (x.array for x in statements if isinstance(x, Read | Write))
    return list(dict.fromkeys([*(x.array for x in (*design.inputs, *design.outputs)), *accessed]))


def _narrow(design: Design) -> None:
    """Sets the range of each memory's items. Like a block RAM, a memory starts with zeros."""
    found: dict[ArrayValue, list[Range]] = {x: [(0, 0)] for x in memories_of(design)}
    for port in design.inputs:
        own = ScalarType(port.bits).range
        found[port.array].append(
            own if port.bits == port.array.scalar.bits or port.is_signed else (0, 2**32 - 1)
        )
    for write in (x for x in walk([*design.setup, *design.body]) if isinstance(x, Write)):
        found[write.array].append(write.value.range)
    for array, stored in found.items():
        if array.items is not None and not array.scalar.is_float:
            stored.append((int(array.items.min()), int(array.items.max())))
        if not array.scalar.is_float:
            array.range = ranges.hull(*stored)


def _check_size(design: Design) -> None:
    bits = {x: (x.count or 0) * x.scalar.bits for x in memories_of(design)}
    if (total := sum(bits.values())) > limits.MOST_MEMORY_BITS:
        largest = max(bits, key=bits.__getitem__)
        users = (x for x in walk(design.body) if isinstance(x, Read | Write) and x.array is largest)
        raise CompileError(
            f"the arrays take {total:,} bits, and the limit for hardware is "
            f"{limits.MOST_MEMORY_BITS:,}. The largest has {largest.count:,} items",
            next((x.location for x in users), None),
            "Keep state in the module, and send it a part of the data in each call.",
        )


def with_plain_memories(design: Design, lanes: int) -> Design:
    design = _copied(design, _Inliner())
    statements = [*design.setup, *design.body]
    named = [x for each in walk(statements) for x in each.inputs() if isinstance(x, ArrayValue)]
    named += (port.array for port in (*design.inputs, *design.outputs))
    aliases, alignment = Aliases([Procedure("", [], statements)]), 1 << (lanes - 1).bit_length()
    placer = _Placer(aliases, {x for x in named if x.is_whole}, alignment)
    inputs, outputs = (list(map(placer.port, ports)) for ports in (design.inputs, design.outputs))
    design = _copied(replace(design, inputs=inputs, outputs=outputs), placer)
    _check_size(design)
    for _ in range(_ROUNDS):
        _narrow(design)
        design = _copied(design, Copier())
    return design
