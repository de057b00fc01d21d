"""The entry points of one function, as LLVM IR around the generated program."""

import math

from llvmlite import ir

from barejax.core import abi
from barejax.core.abi import Metadata, Status
from barejax.core.target import Target
from barejax.exporter import builder, common, overlaps, services, workspace
from barejax.exporter.builder import I8, I32, I64, NULL, POINTER, Builder
from barejax.exporter.interface import Array
from barejax.exporter.library import Entry, Library, Routine
from barejax.exporter.overlaps import Extent
from barejax.exporter.sizes import Sizes

_STATE = "the state"  # Among the names of parameters, where it can clash with none.

Arguments = dict[str, ir.Value]


def texts(
    library: Library, function: Routine, facts: Metadata, first_failure: int, target: Target
) -> tuple[str, ...]:
    """`first_failure` is the code that the program's first failure has in the library."""
    writer = _Writer(library, function, facts, target)
    services.define_result(writer.module, writer.word, function.interface)
    services.define_host(writer.module, writer.word, function.lowered.host_calls)
    writer.define_workspace_size()
    first, *others = library.entries(function)
    writer.define_body(first, first_failure)
    for entry in others:
        writer.define_forwarder(entry, first)
    for entry in (first, *others):
        writer.define_checked(entry)
    return str(writer.module), services.grow_text(), overlaps.CLASH


class _Writer:
    """Defines those functions in one module."""

    def __init__(
        self, library: Library, function: Routine, facts: Metadata, target: Target
    ) -> None:
        self.module, self.word = ir.Module("barejax"), ir.IntType(target.pointer_bits)
        self._fields, self._interface = library.fields, function.interface
        self._facts, self._target = facts, target
        self._saved = workspace.saved_inputs(self._interface, facts)
        self._alignment = workspace.alignment(target)

    def _parameters(self, entry: Entry) -> dict[str, ir.Type]:
        parameters = {_STATE: POINTER} if entry.takes_state else {}
        parameters |= {symbol.name: I64 for symbol in self._interface.symbols}
        for array in (*entry.inputs, *self._interface.outputs):
            parameters[array.name] = common.item_type(array) if array.by_value else POINTER
            if array.has_capacity:
                parameters |= {f"{array.name}_capacity": I64, array.shape_name: POINTER}
        return parameters | {"workspace": POINTER, "workspace_size": self.word}

    def _start(self, name: str, entry: Entry) -> tuple[Builder, Arguments]:
        parameters = self._parameters(entry)
        b = Builder(builder.function(self.module, name, I32, *parameters.values()), self.word)
        b.function.return_value.add_attribute("signext")
        given = dict(zip(parameters, b.function.args))
        for parameter, argument in given.items():
            argument.name = parameter
        return b, given

    def _field_addresses(self, b: Builder, entry: Entry, given: Arguments) -> Arguments:
        inputs = self._interface.inputs
        return {
            inputs[k].name: common.field_address(b, given[_STATE], self._fields, number)
            for k, number in entry.fields.items()
        }

    def _sizes(self, b: Builder, given: Arguments) -> Sizes:
        sizes = Sizes(b, self._interface, [given[x.name] for x in self._interface.symbols])
        for array in self._interface.outputs:
            if array.has_capacity:
                capacity = sizes.narrowed(given[f"{array.name}_capacity"])
                sizes.bytes[array.name] = sizes.bytes_of(array, [capacity])
        return sizes

    def _hand_over(self, b: Builder, entry: Entry, given: Arguments) -> None:
        arguments = [given[name] for name in self._parameters(entry)]
        b.ret(b.invoke_named(entry.unchecked, I32, *arguments))

    def define_workspace_size(self) -> None:
        interface, word = self._interface, self.word
        name = f"{interface.name}_workspace_size"
        b = Builder(
            builder.function(self.module, name, word, *[I64] * len(interface.symbols)), word
        )
        sizes = Sizes(b, interface, b.function.args)
        b.return_if(sizes.bad, word(-1))
        _, total = sizes.workspace(self._saved, self._alignment)
        if self._facts.grows:
            total = sizes.apply("add", total, workspace.spare_bytes(self._target.small_code))
            for array in interface.inputs:
                copies = sizes.apply("mul", sizes.bytes[array.name], workspace.SPARE_COPIES)
                total = sizes.apply("add", total, copies)
        b.ret(b.select(sizes.bad, word(-1), total))

    def define_checked(self, entry: Entry) -> None:
        b, given = self._start(entry.name, entry)
        sizes = self._sizes(b, given)
        b.return_if(sizes.bad, I32(Status.BAD_SIZE.value))
        _, needed = sizes.workspace(self._saved, self._alignment)
        b.return_if(sizes.bad, I32(Status.BAD_SIZE.value))
        room = given["workspace_size"]
        b.return_if(b.icmp_unsigned("<", room, needed), I32(Status.OUT_OF_MEMORY.value))

        def span(array: Array) -> Extent:
            fixed = array.fixed_bytes
            return Extent(given[array.name], sizes.bytes[array.name] if fixed is None else fixed)

        outputs = self._interface.outputs
        arrays = [array for array in (*entry.inputs, *outputs) if not array.by_value]
        written = [span(array) for array in arrays if array.is_written]
        written += [
            Extent(given[x.shape_name], 8 * len(x.shape)) for x in outputs if x.has_capacity
        ]
        if entry.takes_state:
            written.append(Extent(given[_STATE], common.state_bytes(b, self._fields)))
        used = workspace.fixed_bytes(self._interface, self._facts, self._target)
        written.append(Extent(given["workspace"], room if used is None else used))
        overlaps.check(b, [span(array) for array in arrays if not array.is_written], written)
        self._hand_over(b, entry, given)

    def define_forwarder(self, entry: Entry, flat: Entry) -> None:
        """The unchecked twin of an entry whose code is in that of `flat`."""
        b, given = self._start(entry.unchecked, entry)
        fields = self._field_addresses(b, entry, given)
        for array in self._interface.inputs:
            if array.name in fields and array.by_value:
                fields[array.name] = b.read(fields[array.name], common.item_type(array))
        self._hand_over(b, flat, given | fields)

    def define_body(self, entry: Entry, first_failure: int) -> None:
        """The unchecked twin that runs the program. No caller may have a copy of it."""
        b, given = self._start(entry.unchecked, entry)
        b.function.attributes.add("noinline")
        interface, sizes = self._interface, self._sizes(b, given)
        given |= {x.name: _in_memory(b, x, given[x.name]) for x in entry.inputs if x.by_value}
        given |= self._field_addresses(b, entry, given)
        for array in interface.outputs:
            if array.has_capacity:
                b.fill(given[array.shape_name], [I64(0)] * len(array.shape))
        copies, rest = [], given["workspace"]
        for array in self._saved:
            copies.append((given[array.name], rest, sizes.bytes[array.name]))
            b.copy(*copies[-1])
            rest = b.at(rest, I8, sizes.bytes[array.name])
        aligned = self._aligned(b, rest)
        captured = entry.function.lowered.captured
        scalars = [interface.inputs[k] for k in captured.state_use.scalars]
        finals = [b.slots(common.item_type(x), math.prod(x.c_shape)) for x in scalars]
        buffers = [given[array.name] for array in (*interface.inputs, *interface.outputs)]
        buffers += finals + [buffers[k] for k in captured.updated_inputs]
        context, table = self._context(b, given, sizes, aligned), b.table(POINTER, buffers)
        status = b.invoke_named(abi.ENTRY, I32, context, sizes.axes, table, aligned)
        if copies:
            invitations = (Status.OUT_OF_MEMORY, Status.NO_ROOM_FOR_RESULT)
            again = b.or_(*(b.icmp_signed("==", status, I32(code.value)) for code in invitations))
            with b.if_then(again, likely=False):
                for argument, copy, length in copies:
                    b.copy(copy, argument, length)
        # To the program these are results, which may overlap no input.
        with b.if_then(b.icmp_signed("==", status, I32(0)), likely=True):
            for array, final in zip(scalars, finals):
                items = range(math.prod(array.c_shape))
                b.fill(
                    given[array.name], [b.read(final, common.item_type(array), k) for k in items]
                )
        is_failure = b.icmp_signed(">=", status, I32(abi.FIRST_FAILURE))
        b.ret(b.select(is_failure, b.add(status, I32(first_failure - abi.FIRST_FAILURE)), status))

    def _context(self, b: Builder, given: Arguments, sizes: Sizes, aligned: ir.Value) -> ir.Value:
        """Only memory that grows, and results of a size that is not fixed, have a use for one."""
        outputs = self._interface.outputs
        if not self._facts.grows and not any(array.is_dynamic for array in outputs):
            return NULL
        planned, _ = sizes.workspace(self._saved, self._alignment)
        end = b.at(given["workspace"], I8, given["workspace_size"])
        results = [
            (
                given[x.name],
                b.at(given[x.name], I8, sizes.bytes[x.name]),
                given[x.shape_name] if x.has_capacity else NULL,
            )
            for x in outputs
        ]
        return services.make_context(
            b, (self._aligned(b, b.at(aligned, I8, planned)), end), results
        )

    def _aligned(self, b: Builder, pointer: ir.Value) -> ir.Value:
        skipped = b.and_(b.neg(b.ptrtoint(pointer, b.word)), b.word(self._alignment - 1))
        return b.at(pointer, I8, skipped)


def _in_memory(b: Builder, array: Array, value: ir.Value) -> ir.Value:
    if array.dtype.kind == "b":
        value = b.zext(b.icmp_unsigned("!=", value, I8(0)), I8)
    return b.table(value.type, [value])
