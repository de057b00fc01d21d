"""The entry points of one function, as C around its program."""

import math
from collections.abc import Sequence

from barejax.backend.c import syntax
from barejax.backend.c.storage import Storage
from barejax.backend.identifiers import Namer
from barejax.backend.scalar import program as scalar
from barejax.backend.scalar.program import Program, Value
from barejax.core.abi import Metadata
from barejax.core.target import Target
from barejax.exporter import header, shipped
from barejax.exporter.header import c_type
from barejax.exporter.interface import Array
from barejax.exporter.library import Entry, Library, Routine
from barejax.exporter.portable.measures import Measures, helper_name
from barejax.exporter.portable.sizes import SizeWriter

_ALIGNED = (
    "unsigned char *memory, size_t size",
    "const uintptr_t skipped = (0 - (uintptr_t)memory) % 8;",
    "return skipped < size ? memory + skipped : memory;",
)


class EntryPoints:
    """`names` has those of the program's parameters."""

    def __init__(
        self,
        library: Library,
        function: Routine,
        compiled: tuple[Program, Metadata],
        storage: Storage,
        target: Target,
    ) -> None:
        self._library, self._storage = library, storage
        self.program, facts = compiled
        self._interface = interface = function.interface
        self._prefix = library.name.upper()
        self._sizes = SizeWriter(storage.helpers)
        self.measures = Measures(interface, facts, target, self._sizes)
        self._entries = library.entries(function)
        self.parameter_names = [x for entry in self._entries for x in self._names_of(entry)]
        self._namer = Namer(*self.parameter_names, *(x.name for x in interface.inputs))
        self._scalars = [interface.inputs[k] for k in function.lowered.captured.state_use.scalars]
        self._finals = [self._namer(f"new {x.name}") for x in self._scalars]
        self.names: dict[Value, str] = {}
        self._bind_parameters()

    def _names_of(self, entry: Entry) -> list[str]:
        return list(map(syntax.declared_name, header.parameters_of(self._library, entry)))

    def _bind_parameters(self) -> None:
        interface, storage = self._interface, self._storage
        results = [*((x, x.name) for x in interface.outputs), *zip(self._scalars, self._finals)]
        given = [(x, x.name) for x in interface.inputs]
        self._given = given + [results[k] for k in self.program.result_numbers]
        parameters = self.program.main.parameters
        arrays = [x for x in parameters if isinstance(x, scalar.ArrayValue)]
        for parameter, (array, name) in zip(arrays, self._given):
            self.names[parameter] = name
            is_unsigned = c_type(array).startswith("u")
            storage.declare(parameter, is_unsigned, array.is_key)
            if array.by_value:
                type_of = syntax.unsigned_type if is_unsigned else syntax.signed_type
                storage.by_value[parameter] = type_of(parameter.scalar)
        self._arrays = arrays[:-1]
        self.names[arrays[-1]] = "workspace"
        storage.declare_bytes(arrays[-1])
        for size, axis in zip(parameters[len(arrays) :], self.measures.dynamic_axes(), strict=True):
            size.name = str(axis) if str(axis).isidentifier() else "size"

    @property
    def open_results(self) -> list[str]:
        """The program's parameters for results whose sizes are not fixed, as declarations."""
        return [
            declaration
            for array in self._interface.outputs
            if array.is_dynamic
            for declaration in header.parameters_for(array)
        ]

    def result_service(self, number: int, shape: str, name: str) -> list[str]:
        """The program has checked the number of elements, so that product cannot overflow."""
        array, lines = self._interface.outputs[number], []
        if array.has_capacity:
            sizes = [
                str(n) if isinstance(n, int) else f"{shape}[{k}]" for k, n in enumerate(array.shape)
            ]
            lines = [f"{array.shape_name}[{k}] = {size};" for k, size in enumerate(sizes)]
            too_large = f"{' * '.join(sizes)} > {array.name}_capacity"
            lines.append(f"if ({too_large}) return {self._prefix}_RESULT_TOO_LARGE;")
        else:
            lines.append(f"(void){shape};")
        return [*lines, f"unsigned char *{name} = (unsigned char *){array.name};"]

    def definitions(self) -> list[str]:
        first, *others = self._entries
        return [
            *self.measures.definitions(),
            self._body(first),
            *(self._forwarder(entry, first) for entry in others),
            *map(self._checked, self._entries),
        ]

    def _entry(self, name: str, entry: Entry, body: Sequence[str]) -> str:
        return syntax.definition(f"int {name}", header.parameters_of(self._library, entry), body)

    def _fields(self, entry: Entry) -> dict[str, str]:
        """For each input that is in the struct, what stands for its parameter."""
        found = {}
        for k, number in entry.fields.items():
            array, field = self._interface.inputs[k], self._library.fields[number].array
            member = f"{entry.state_name}->{field.name}"
            address = f"({c_type(array)} *)&{member}" if field.c_shape else f"&{member}"
            found[array.name] = member if array.by_value else address
        return found

    def _checked(self, entry: Entry) -> str:
        prefix, sizes, outputs, body = self._prefix, self._sizes, self._interface.outputs, []
        least = self.measures.least()
        if self.measures.is_measured:
            least, call = self._namer("needed"), least
            body += [f"const size_t {least} = {call};"]
            body.append(f"if ({least} == SIZE_MAX) return {prefix}_BAD_SIZE;")
        for array in (x for x in outputs if x.has_capacity):
            is_sound = self._sizes.is_within(sizes.checked_bytes(array), "PTRDIFF_MAX")
            body.append(f"if (!{is_sound}) return {prefix}_BAD_SIZE;")
        if least != "0":
            body.append(f"if (workspace_size < {least}) return {prefix}_WORKSPACE_TOO_SMALL;")
        arrays = [x for x in (*entry.inputs, *outputs) if not x.by_value]
        read = [(x.name, sizes.bytes(x)) for x in arrays if not x.is_written]
        written = [(x.name, sizes.bytes(x)) for x in arrays if x.is_written]
        written += [
            (x.shape_name, f"sizeof(int64_t) * {len(x.shape)}") for x in outputs if x.has_capacity
        ]
        written += [(entry.state_name, f"sizeof *{entry.state_name}")] * entry.takes_state
        if self.measures.fixed_bytes != 0:
            written.append(("workspace", str(self.measures.fixed_bytes or "workspace_size")))
        if spans := read + written:
            clash = self._storage.helpers.define(
                "barejax_clash", shipped.source("c/overlaps.h").strip()
            )
            table = self._namer("spans")
            body.append(f"struct barejax_span {table}[{len(spans)}];")
            for k, (start, length) in enumerate(spans):
                body.append(f"{table}[{k}].start = {start}, {table}[{k}].bytes = {length};")
            body.append(
                f"if ({clash}({table}, {len(read)}, {len(spans)})) return {prefix}_BAD_POINTER;"
            )
        body.append(f"return {entry.unchecked}({', '.join(self._names_of(entry))});")
        return self._entry(entry.name, entry, body)

    def _forwarder(self, entry: Entry, flat: Entry) -> str:
        """The unchecked twin of an entry whose code is in that of `flat`."""
        arguments = [self._fields(entry).get(name, name) for name in self._names_of(flat)]
        return self._entry(
            entry.unchecked, entry, [f"return {flat.unchecked}({', '.join(arguments)});"]
        )

    def _argument(self, parameter: scalar.ArrayValue, array: Array, text: str) -> str:
        wanted = self._storage.pointer_type(parameter)
        is_alike = self._storage.item_type(parameter).name == c_type(array)
        is_allowed = array.is_written or wanted.name.startswith("const")
        return text if array.by_value or (is_alike and is_allowed) else f"({wanted.name}){text}"

    def _heap(self, rest: str) -> tuple[list[str], str]:
        """The statements that set up the stores, and the name of their struct."""
        count, room = self.program.store_count, "workspace_size"
        stores, heap, used = map(self._namer, ("stores", "heap", "used"))
        return [
            f"struct barejax_store {stores}[{count}] = {{{{0, 0}}}};",
            f"const size_t {used} = ((size_t){self.measures.planned()} + 7) / 8 * 8;",
            f"struct barejax_heap {heap};",
            f"{heap}.stores = {stores}, {heap}.count = {count};",
            f"{heap}.size = {room} > {used} + 7 ? {room} - {used} - 7 : 0;",
            f"if ({heap}.size > PTRDIFF_MAX / 2) {heap}.size = PTRDIFF_MAX / 2;",
            f"{heap}.memory = {heap}.size ? {rest} + {used} : {rest};",
        ], heap

    def _body(self, entry: Entry) -> str:
        """The unchecked twin that runs the program."""
        interface, sizes, prefix = self._interface, self._sizes, self._prefix
        fields, (rest, status) = self._fields(entry), map(self._namer, ("memory", "status"))
        body = [f"(void){x.name};" for x in interface.symbols]
        body += [f"(void){entry.state_name};"] * (entry.takes_state and not fields)
        if self.measures.fixed_bytes is None:
            none = self._namer("nothing")
            body.append("/* C cannot add even zero to a null pointer. */")
            body.append(f"void *volatile {none} = &workspace_size;")
            body.append(f"unsigned char *{rest} = workspace ? workspace : {none};")
        else:
            body.append(f"unsigned char *{rest} = (unsigned char *)workspace;")
        restoring = []
        for array in self.measures.saved:
            place, length = fields.get(array.name, array.name), sizes.bytes(array)
            copy = self._namer(f"old {array.name}")
            body += [
                f"const void *{copy} = {rest};",
                f"if ({length} > 0) memcpy({rest}, {place}, {length});",
            ]
            body.append(f"{rest} += {length}, workspace_size -= {length};")
            restoring.append(f" if ({length} > 0) memcpy({place}, {copy}, {length});")
        if self.measures.fixed_bytes == 0:
            body.append("(void)workspace_size;")
        else:
            aligned = self._storage.helpers.function("aligned", "unsigned char *", *_ALIGNED)
            body.append(f"{rest} = {aligned}({rest}, workspace_size);")
        arguments = list(map(syntax.declared_name, self.open_results))
        if self.program.store_count:
            lines, heap = self._heap(rest)
            body, arguments = body + lines, [f"&{heap}", *arguments]
        for array in (x for x in interface.outputs if x.has_capacity):
            body += [f"{array.shape_name}[{k}] = 0;" for k in range(len(array.shape))]
        for array, final in zip(self._scalars, self._finals):
            body.append(f"{c_type(array)} {final}[{math.prod(array.c_shape)}] = {{0}};")
        for parameter, (array, name) in zip(self._arrays, self._given):
            arguments.append(self._argument(parameter, array, fields.get(name, name)))
        arguments += [rest, *map(sizes.axis, self.measures.dynamic_axes())]
        body.append(
            f"const int {status} = {helper_name('run', interface)}({', '.join(arguments)});"
        )
        if restoring:
            again = (
                f"{status} == {prefix}_WORKSPACE_TOO_SMALL || {status} == {prefix}_RESULT_TOO_LARGE"
            )
            body += [f"if ({again}) {{", *restoring, "}"]
        for array, final in zip(self._scalars, self._finals):
            place = fields.get(array.name, array.name)
            body.append(f"if (!{status}) memcpy({place}, {final}, sizeof {final});")
        return self._entry(entry.unchecked, entry, [*body, f"return {status};"])
