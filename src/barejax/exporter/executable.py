"""The sources of an executable: the shipped `main`, and the C that fits it to one function."""

from barejax.backend.identifiers import c_string
from barejax.core.abi import Status
from barejax.exporter import header, shipped
from barejax.exporter.interface import Array, Interface

SOURCES = ("main.c", "npy.c", "print.c", "program.c")
_SHIPPED = ("main.c", "npy.c", "print.c", "npy.h", "program.h", "scalars.h", "seeds.h")
# The function goes by this name inside an executable, where its own could clash with libc's.
FUNCTION = "barejax_function"


def sources(interface: Interface, title: str, grows: bool, prints: bool) -> dict[str, bytes]:
    files = {name: shipped.source(f"c/{name}") for name in _SHIPPED}
    files["program.c"] = _program(interface, title, grows, prints)
    return {name: text.encode() for name, text in files.items()}


def _parameter(array: Array) -> str:
    texts = ", ".join(map(c_string, (array.name, array.dtype_name, array.type_text)))
    flags = f"{array.is_written:d}, {array.has_capacity:d}"
    seeder = f"barejax_seed_{array.stream.seeder}" if array.stream else "NULL"
    return f"{{{texts}, {len(array.shape)}, {flags}, {seeder}}}"


def _program(interface: Interface, title: str, grows: bool, prints: bool) -> str:
    name, arrays = interface.name, (*interface.inputs, *interface.outputs)
    sources = {solution.symbol: solution.input for solution in interface.solutions}
    symbols = [f"{{{c_string(s.name)}, {s.minimum}, {sources[s.name]}}}" for s in interface.symbols]
    sizes = [f"sizes[{k}]" for k in range(len(symbols))]
    shapes = [
        f"if (parameter == {k}) shape[{axis}] = {interface.size_code(size)};"
        for k, array in enumerate(arrays)
        for axis, size in enumerate(array.shape)
        if size is not None
    ]
    arguments, types = list(sizes), ["int64_t"] * len(sizes)
    for k, array in enumerate(arrays):
        types.append(header.c_type(array) if array.by_value else "void *")
        arguments.append(f"*({types[-1]} *)" * array.by_value + f"arrays[{k}].data")
        if array.has_capacity:
            types += ["int64_t", "int64_t *"]
            arguments += [f"(int64_t)arrays[{k}].count", f"arrays[{k}].shape"]
    return f"""\
#include <stdbool.h>
#include "program.h"
#include "seeds.h"

int {name}({", ".join([*types, "void *", "size_t"])});
size_t {name}_workspace_size({", ".join(["int64_t"] * len(sizes)) or "void"});
const char *{name}_error(int);
void {name}_set_print(print_hook *, void *);

const struct parameter barejax_parameters[] = {{{", ".join([*map(_parameter, arrays), "{0}"])}}};
const struct symbol barejax_symbols[] = {{{", ".join([*symbols, "{0}"])}}};
const int barejax_inputs = {len(interface.inputs)}, barejax_grows = {grows:d};
const int barejax_out_of_memory = {Status.OUT_OF_MEMORY:d};
const int barejax_no_room = {Status.NO_ROOM_FOR_RESULT:d};
const char barejax_name[] = {c_string(title)};

void barejax_solve(const struct array *arrays, int64_t *sizes) {{
    {" ".join(interface.solving_code())}
}}
void barejax_shape(int parameter, const int64_t *sizes, int64_t *shape) {{
    {" ".join(shapes)}
}}
size_t barejax_workspace_size(const int64_t *sizes) {{
    return {name}_workspace_size({", ".join(sizes)});
}}
int barejax_call(const int64_t *sizes, struct array *arrays, void *workspace, size_t workspace_size,
                 print_hook *print) {{
    {f"{name}_set_print(print, NULL);" * prints}
    return {name}({", ".join([*arguments, "workspace", "workspace_size"])});
}}
const char *barejax_error(int code) {{ return {name}_error(code); }}
"""
