"""The C header."""

import textwrap
from collections.abc import Sequence

from barejax.backend.c.syntax import prototype
from barejax.backend.identifiers import comment_text
from barejax.core import abi
from barejax.core.abi import Metadata
from barejax.core.captured import CallStack
from barejax.core.target import Target
from barejax.exporter import services, shipped
from barejax.exporter.interface import STATUSES, Array
from barejax.exporter.library import Entry, Library, Routine

_WIDTH = 96
_C_TYPES = {
    "bool": "bool",
    "f32": "float",
    "f64": "double",
    "f16": "uint16_t",
    "bf16": "uint16_t",
    "c64": "float",
    "c128": "double",
}


def c_type(array: Array) -> str:
    name = array.dtype_name
    return _C_TYPES.get(name) or f"{'u' * (name[0] == 'u')}int{name[1:]}_t"


def parameters_for(array: Array) -> list[str]:
    qualifier = "" if array.by_value or array.is_written else "const "
    own = f"{qualifier}{c_type(array)} {'' if array.by_value else '*'}{array.name}"
    others = [f"int64_t {array.name}_capacity", f"int64_t *{array.shape_name}"]
    return [own, *others * array.has_capacity]


def parameters_of(library: Library, entry: Entry) -> list[str]:
    interface = entry.function.interface
    parameters = [f"{library.name}_state *{entry.state_name}"] * entry.takes_state
    parameters += [f"int64_t {symbol.name}" for symbol in interface.symbols]
    for array in (*entry.inputs, *interface.outputs):
        parameters += parameters_for(array)
    return [*parameters, "void *workspace", "size_t workspace_size"]


def _declaration(start: str, parameters: list[str]) -> str:
    return f"{prototype(start, parameters)};"


def _comment(*paragraphs: str | list[str]) -> str:
    """A string is filled, and a list of lines is kept as it is."""
    blocks = [textwrap.wrap(p, _WIDTH - 6) if isinstance(p, str) else p for p in paragraphs if p]
    lines = [line for block in blocks for line in ["", *block]][1:]
    if len(lines) == 1:
        return f"/* {lines[0]} */"
    return "\n".join([f"/* {lines[0]}", *(f" * {line}".rstrip() for line in lines[1:]), " */"])


def _notes(array: Array, is_result: bool) -> str:
    notes = [comment_text(array.label)] if array.label not in (array.name, "result") else []
    if array.is_key:
        notes.append("PRNG key, as from jax.random.key_data")
    elif array.stream:
        notes.append("state of random numbers")
    elif array.dtype_name.endswith("f16"):
        notes.append("each number as its 16 bits")
    elif array.dtype.kind == "c":
        notes.append("each number as its real and then its imaginary part")
    if array.is_written and not is_result:
        notes.append("updated in place")
    return "; ".join(notes)


def _parameter_table(entry: Entry) -> list[str]:
    interface = entry.function.interface
    use = "in/out" if any(interface.inputs[k].is_written for k in entry.fields) else "in"
    rows = [(entry.state_name, use, "", "")] * entry.takes_state
    rows += [(x.name, "size", f"at least {x.minimum}", "") for x in interface.symbols]
    for array in entry.inputs:
        rows.append(
            (
                array.name,
                "in/out" if array.is_written else "in",
                array.type_text,
                _notes(array, False),
            )
        )
    for array in interface.outputs:
        rows.append((array.name, "out", array.type_text, _notes(array, True)))
        if array.has_capacity:
            shape = "i64" if len(array.shape) == 1 else f"i64[{len(array.shape)}]"
            rows.append(
                (f"{array.name}_capacity", "in", "i64", f"the elements that {array.name} can hold")
            )
            rows.append((array.shape_name, "out", shape, "set even when the capacity is too small"))
    widths = [max((len(row[k]) for row in rows), default=0) for k in range(3)]
    return ["  " + "  ".join([*map(str.ljust, row, widths), row[3]]).rstrip() for row in rows]


def _after_failure(prefix: str, function: Routine) -> str:
    is_updated = any(x.is_written for x in function.interface.inputs)
    prints = services.prints(function.lowered.host_calls)
    text = f"After {prefix}_WORKSPACE_TOO_SMALL or {prefix}_RESULT_TOO_LARGE, "
    parts = ["each in/out argument is as it was before the call"] * is_updated
    parts += ["a second call prints everything again"] * prints
    others = " After any other error, the in/out arguments are undefined." * is_updated
    return f"{text}{', and '.join(parts)}.{others}" if parts else ""


def _machine(target: Target, is_host: bool) -> str:
    if target.language:
        return "The code is C99. It does not compile for a machine that lacks what it needs."
    if is_host:
        return (
            f"The code is tuned to the machine that built it ({target.triple}, {target.cpu}), and "
            "may not run on another CPU. For a portable build, name a target or a CPU."
        )
    details = [
        f"CPU {target.cpu or 'generic'}",
        target.features,
        target.abi and f"ABI {target.abi}",
    ]
    return f"The code is for {target.triple} ({', '.join(filter(None, details))})."


def _print_section(name: str) -> list[str]:
    hook = ["void *user", "const char *text", "const char *dtype", "int rank"]
    hook += ["const int64_t *shape", "const void *data"]
    return [
        _comment(
            "Each `print` calls the hook once for each of its pieces. Where `dtype` is NULL, the "
            'piece is `text`. Otherwise it is a value: `dtype` is as in "f32", `shape` has `rank` '
            "sizes, and `text` is the value's Python format spec. With no hook, nothing is printed."
        )
        + "\n"
        + _declaration(f"typedef void {name}_print_hook", hook),
        _comment(f"Sets the hook for all threads. Do not call it while a function of {name} runs.")
        + f"\nvoid {name}_set_print({name}_print_hook *hook, void *user);",
        _comment(
            f"A hook that writes to the FILE * in `user`, or to stdout. It is in {name}_print.c, "
            "which comes with a library."
        )
        + "\n"
        + _declaration(f"void {name}_print_stdio", hook),
    ]


def _stream_section(library: Library) -> list[str]:
    fields = [x.array for x in library.fields]
    flat = [x for each in library.functions for x in library.entries(each)[0].inputs]
    streams = [(x, x.stream) for x in (fields if library.is_named else flat) if x.stream]
    if not streams:
        return []
    about = (
        f"{library.name} draws random numbers from these states, and advances them. "
        f"{library.name}_init sets those in the struct as they were at the export. Else fill each "
        "before the first call: with the function named here, or with the words that "
        "barejax.random_state gives in Python, to continue a stream from there. A state of "
        "zeros is not valid, and a draw from it may never end."
    )
    states = [
        f"{array.name}: barejax_seed_{kind.seeder}({array.name}, seed), as after {kind.python}. "
        f"It holds {kind.layout}."
        for array, kind in streams
    ]
    return [f"{_comment(about, *states)}\n{shipped.source('c/seeds.h').rstrip()}"]


def _recursion_section(prefix: str, stacks: Sequence[CallStack]) -> str:
    """A stack doubles as it grows, and the blocks that it has left add up to as much again."""
    blocks = sum(stack.parts for stack in stacks)
    # Each move wastes under two alignments, and there are at most `8 + depth / 64` of them.
    waste = 2 * abi.ALIGNMENT * blocks
    per_level = 4 * sum(stack.bytes_per_level for stack in stacks) + -(-waste // 64)
    facts = [
        f"{stack.function} saves {stack.bytes_per_level} bytes on each level"
        + ("" if stack.is_fixed else ", and arrays whose sizes depend on the data")
        + f". It fails beyond {stack.greatest_depth} levels."
        for stack in stacks
    ]
    about = _comment(
        "Recursion takes its stack from the workspace, and none from the machine's. This many "
        "more bytes of workspace are enough for so many levels. Arrays whose sizes depend on the "
        "data, and a gradient's tape, need room besides.",
        *facts,
    )
    size = f"({per_level} * ((size_t)(depth) + 1) + {8 * waste})"
    return f"{about}\n#define {prefix}_RECURSION_SIZE(depth) {size}"


def _state_section(library: Library) -> list[str]:
    name, members = library.name, []
    for array in (field.array for field in library.fields):
        sizes = "".join(f"[{size}]" for size in array.c_shape)
        notes = [_notes(array, is_result=True), "only read" * (not array.is_written)]
        notes = [x for x in (*notes, "unused: it is empty" * (array.fixed_bytes == 0)) if x]
        remark = f" /* {'; '.join(notes)} */" if notes else ""
        members.append(f"    {c_type(array)} {array.name}{sizes};{remark}")
    about = _comment(
        "All that lasts from one call to the next. It may be copied, and has no pointers."
    )
    init = _comment("Sets each field to the value that it had in Python at the export.")
    return [
        "\n".join([about, "typedef struct {", *members, f"}} {name}_state;"]),
        f"{init}\nvoid {name}_init({name}_state *state);",
    ]


def _function_section(library: Library, function: Routine, facts: Metadata) -> list[str]:
    interface, prefix = function.interface, library.name.upper()
    name, stacks = interface.name, function.lowered.captured.stacks
    sections = [_recursion_section(name.upper(), stacks)] if stacks else []
    need = (
        f"The function's memory depends on the data, so this is a size to start with: if {name}() "
        f"returns {prefix}_WORKSPACE_TOO_SMALL, call it again with more."
        if facts.grows
        else f"The bytes of workspace that {name}() needs."
    )
    bad = " SIZE_MAX for a size that is out of range." if interface.symbols else ""
    sizes = [f"int64_t {symbol.name}" for symbol in interface.symbols] or ["void"]
    sections.append(
        f"{_comment(need + bad)}\n{_declaration(f'size_t {name}_workspace_size', sizes)}"
    )
    unchecked = _comment(
        "The same, with no test of the sizes, the pointers or the workspace: a wrong one is "
        "undefined behaviour. The function's own assertions and index checks remain."
    )
    for entry in library.entries(function):
        about = _comment(
            "Returns 0, or an error code. Reentrant, and allocates nothing.",
            _parameter_table(entry),
            "Arrays are row-major. What is written, the workspace too, must overlap no other "
            "argument. The workspace needs no alignment, keeps nothing between calls, and serves "
            "one call at a time.",
            _after_failure(prefix, function),
        )
        if entry.name != name:
            about = _comment(f"{name}(), with its state in the struct.", _parameter_table(entry))
        parameters = parameters_of(library, entry)
        sections.append(f"{about}\n{_declaration(f'int {entry.name}', parameters)}")
        sections.append(f"{unchecked}\n{_declaration(f'int {entry.unchecked}', parameters)}")
    return sections


def header(
    library: Library,
    facts: Sequence[Metadata],
    target: Target,
    is_host: bool,
    workspace_bytes: int | None,
    stack_bytes: int | None,
) -> str:
    """`facts` has one for each function."""
    name, prefix, sections = library.name, library.name.upper(), []
    if workspace_bytes is not None:
        note = "" if workspace_bytes else " It needs none, so the pointer may be NULL."
        sections.append(
            _comment(f"The bytes of workspace that any function here needs.{note}")
            + f"\n#define {prefix}_WORKSPACE_SIZE {workspace_bytes}"
        )
    if stack_bytes is not None:
        sections.append(
            _comment(
                "Any function here uses at most this much stack, beside that of those it calls: "
                "memcpy, memmove, memset, the compiler's arithmetic helpers, and any of yours."
            )
            + f"\n#define {prefix}_STACK_SIZE {stack_bytes}"
        )
    codes = [
        f"    {prefix}_{word} = {int(code)}, /* {text} */"
        for code, (word, text) in STATUSES.items()
    ]
    last = f"    {prefix}_FIRST_FAILURE = {abi.FIRST_FAILURE} /* and above: the function raised */"
    sections.append("\n".join(["enum {", *codes, last, "};"]))
    sections += _state_section(library) if library.fields else []
    for function, own in zip(library.functions, facts):
        sections += _function_section(library, function, own)
    error = f"const char *{name}_error(int code);"
    sections.append(f"{_comment('What a code means, as static text.')}\n{error}")
    sections += _print_section(name) if library.prints else []
    sections += _stream_section(library)
    arrays = (x for f in library.functions for x in (*f.interface.inputs, *f.interface.outputs))
    uses_bool = any(array.dtype.kind == "b" for array in arrays)
    includes = ["stdbool.h"] * uses_bool + ["stddef.h", "stdint.h"]
    return _framed(name, _machine(target, is_host), includes, sections)


def plain_header(name: str, about: str, declaration: str) -> str:
    """For a kind whose function does not have the usual interface."""
    return _framed(name, "", ["stdint.h"], [f"{_comment(about)}\n{declaration}"])


def _framed(name: str, remark: str, includes: list[str], sections: list[str]) -> str:
    return "\n\n".join(
        [
            _comment(f"{name}, generated by barejax.", remark)
            + f"\n#ifndef BAREJAX_{name}_H\n#define BAREJAX_{name}_H",
            "\n".join(f"#include <{file}>" for file in includes),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *sections,
            "#ifdef __cplusplus\n}\n#endif",
            "#endif\n",
        ]
    )
