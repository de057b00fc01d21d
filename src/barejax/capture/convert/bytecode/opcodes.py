"""Translates bytecode to a neutral instruction set. No other module knows a CPython version."""

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from barejax.capture.convert.bytecode.nodes import Position, Unrecoverable

VERSIONS = ((3, 11), (3, 12), (3, 13))


class Handler(NamedTuple):
    """Where an exception goes, and how much of the stack it finds there."""

    offset: int
    depth: int


class ProtectedRange(NamedTuple):
    """The guarded body of a `try` or `with`, or else the clauses that handle its exceptions."""

    handler: Handler
    is_body: bool


@dataclass(eq=False)
class Instruction:
    """`op` names a method of `stack.Stack`, or a transfer of control that `blocks` knows."""

    op: str
    arg: Any
    position: Position
    offset: int
    handler: Handler | None = None
    regions: tuple[ProtectedRange, ...] = ()
    successors: list["Instruction"] = field(default_factory=list)


def _table(**opnames: str) -> dict[str, str]:
    return {opname: op for op, names in opnames.items() for opname in names.split()}


# Opcodes that are one neutral instruction, with the argument that `dis` decodes.
_PLAIN = _table(
    nop="NOP RESUME PRECALL EXTENDED_ARG MAKE_CELL COPY_FREE_VARS END_SEND BEFORE_WITH",
    jump="JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT",
    pop="POP_TOP POP_EXCEPT",
    copy="COPY",
    swap="SWAP",
    null="PUSH_NULL",
    constant="LOAD_CONST RETURN_GENERATOR",
    load="LOAD_FAST LOAD_FAST_CHECK LOAD_DEREF LOAD_CLOSURE",
    store="STORE_FAST STORE_DEREF",
    delete="DELETE_FAST DELETE_DEREF",
    store_global="STORE_GLOBAL",
    delete_global="DELETE_GLOBAL",
    hide_variable="LOAD_FAST_AND_CLEAR",
    store_attribute="STORE_ATTR",
    delete_attribute="DELETE_ATTR",
    load_item="BINARY_SUBSCR",
    store_item="STORE_SUBSCR",
    delete_item="DELETE_SUBSCR",
    load_slice="BINARY_SLICE",
    store_slice="STORE_SLICE",
    truth="TO_BOOL",
    build_tuple="BUILD_TUPLE",
    build_list="BUILD_LIST",
    build_set="BUILD_SET",
    build_dict="BUILD_MAP",
    build_record="BUILD_CONST_KEY_MAP",
    build_slice="BUILD_SLICE",
    build_string="BUILD_STRING",
    list_to_tuple="LIST_TO_TUPLE INTRINSIC_LIST_TO_TUPLE",
    list_append="LIST_APPEND",
    list_extend="LIST_EXTEND",
    set_add="SET_ADD",
    set_update="SET_UPDATE",
    dict_add="MAP_ADD",
    dict_update="DICT_UPDATE DICT_MERGE",
    unpack="UNPACK_SEQUENCE",
    unpack_starred="UNPACK_EX",
    call="CALL",
    call_starred="CALL_FUNCTION_EX",
    function_attribute="SET_FUNCTION_ATTRIBUTE",
    import_module="IMPORT_NAME",
    import_from="IMPORT_FROM",
    assertion_error="LOAD_ASSERTION_ERROR",
    iterate="GET_ITER",
    for_="FOR_ITER",
    return_="RETURN_VALUE",
    raise_="RAISE_VARARGS",
    reraise="RERAISE",
    yield_="YIELD_VALUE",
    yield_from="GET_YIELD_FROM_ITER",
    catch="PUSH_EXC_INFO",
    exit_with="WITH_EXCEPT_START",
    match_exception="CHECK_EXC_MATCH",
    match_sequence="MATCH_SEQUENCE",
    match_mapping="MATCH_MAPPING",
    match_keys="MATCH_KEYS",
    match_class="MATCH_CLASS",
    length="GET_LEN",
)
_UNARY = {
    "UNARY_NOT": "not",
    "UNARY_NEGATIVE": "-",
    "UNARY_INVERT": "~",
    "UNARY_POSITIVE": "+",
    "INTRINSIC_UNARY_POSITIVE": "+",
}
_UNSUPPORTED = {
    "LOAD_BUILD_CLASS": "a class definition",
    "CHECK_EG_MATCH": "`except*`",
    "INTRINSIC_TYPEVAR": "a type parameter",
    "INTRINSIC_TYPEALIAS": "a `type` statement",
}
_CONVERSIONS = (-1, ord("s"), ord("r"), ord("a"))
_LEAVING = ("jump", "return_", "raise_", "reraise")
_JUMPING = ("jump", "jump_if_true", "jump_if_false", "for_")


def read(code: CodeType) -> list[Instruction]:
    """The linked instructions of `code`. A `branch` goes to its first successor on true."""
    version = sys.version_info[:2]
    if version not in VERSIONS or sys.implementation.name != "cpython":
        known = ", ".join(f"{major}.{minor}" for major, minor in VERSIONS)
        raise Unrecoverable(
            f"barejax reads the bytecode of CPython {known}, "
            f"and this is {sys.implementation.name} {version[0]}.{version[1]}"
        )
    bytecode: Any = dis.Bytecode(code)
    handlers = {
        offset: Handler(entry.target, entry.depth)
        for entry in bytecode.exception_entries
        for offset in range(entry.start, entry.end, 2)
    }
    instructions = []
    handler: Handler | None = None
    position = Position(code.co_firstlineno, code.co_firstlineno, 0, 0)
    load_positions = _load_positions(list(bytecode))
    for raw in bytecode:
        # A conditional jump's own position differs between the two copies of a `while` test.
        if "JUMP" not in raw.opname and raw.opname not in ("TO_BOOL", "EXTENDED_ARG"):
            position = _position(raw.positions) or position
        # 3.13 leaves a backward conditional jump out of the exception table.
        inherited = handler if raw.opname.startswith("POP_JUMP") else None
        handler = handlers.get(raw.offset, inherited)
        for op, arg in _translate(raw, code, version):
            position = (load_positions.get(raw.offset) if op == "load" else None) or position
            instructions.append(Instruction(op, arg, position, raw.offset, handler))
    _link(instructions)
    return instructions


def _load_positions(raws: list[Any]) -> dict[int, Position | None]:
    """3.13 fuses a store with a load on its line, and the load loses its position.

    The two tests of a one-line `while` must still match, so there a load is placed at its user.
    """
    lines = {raw.positions.lineno for raw in raws if raw.opname == "STORE_FAST_LOAD_FAST"}
    found: dict[int, Position | None] = {}
    for raw, following in zip(raws[-2::-1], raws[::-1]):
        is_load = "LOAD_FAST" in raw.opname and not following.is_jump_target
        if is_load and raw.positions.lineno in lines and "JUMP_FORWARD" not in following.opname:
            found[raw.offset] = found.get(following.offset) or _position(following.positions)
    return found


def _position(span: dis.Positions | None) -> Position | None:
    if span is None or not span.lineno:
        return None
    start = (span.lineno, span.col_offset or 0)
    end = max(start, (span.end_lineno or 0, span.end_col_offset or 0))
    return Position(start[0], end[0], start[1], end[1])


def _link(instructions: list[Instruction]) -> None:
    at = {each.offset: each for each in reversed(instructions)}
    for index, each in enumerate(instructions):
        if each.op not in _LEAVING:
            each.successors = instructions[index + 1 : index + 2]
        if each.op in _JUMPING:
            each.successors.append(at[each.arg])
            if each.op == "jump_if_true":
                each.successors.reverse()
            each.op = {"jump": "nop", "for_": "for_"}.get(each.op, "branch")
            each.arg = None


def _translate(raw: Any, code: CodeType, version: tuple[int, int]) -> Iterator[tuple[str, Any]]:
    name = raw.argrepr if raw.opname.startswith("CALL_INTRINSIC") else raw.opname
    arg, value = raw.arg, raw.argval
    if name in _PLAIN:
        yield _PLAIN[name], value
    elif name in _UNARY:
        yield "unary", _UNARY[name]
    elif name.startswith("POP_JUMP"):
        if name.endswith("NONE"):
            yield from (("constant", None), ("compare", "is"))
        yield "jump_if_false" if name.endswith(("FALSE", "NOT_NONE")) else "jump_if_true", value
    elif name.endswith("_OR_POP"):
        yield "copy", 1
        yield "jump_if_true" if "TRUE" in name else "jump_if_false", value
        yield "pop", None
    elif name in ("LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"):
        yield from zip(name.lower().split("_")[::2], value)
    elif name == "LOAD_GLOBAL":
        pushed = [("load_global", value), ("null", None)][: 1 + (arg & 1)]
        yield from pushed if version >= (3, 13) else reversed(pushed)
    elif name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
        yield "load_super" if name == "LOAD_SUPER_ATTR" else "load_attribute", value
        if name == "LOAD_METHOD" or (version >= (3, 12) and arg & 1):
            yield "null", None
    elif name == "BINARY_OP":
        yield "binary", raw.argrepr
    elif name == "COMPARE_OP":
        yield "compare", value
        if raw.argrepr.startswith("bool("):
            yield "truth", None
    elif name == "IS_OP":
        yield "compare", "is not" if arg else "is"
    elif name == "CONTAINS_OP":
        yield "compare", "not in" if arg else "in"
    elif name == "KW_NAMES":
        yield from (("constant", code.co_consts[arg]), ("keywords", None))
    elif name == "CALL_KW":
        yield from (("keywords", None), ("call", arg))
    elif name == "RETURN_CONST":
        yield from (("constant", value), ("return_", None))
    elif name == "MAKE_FUNCTION":
        yield "make_function", arg or 0
    elif name == "FORMAT_VALUE":
        yield "format", (_CONVERSIONS[arg & 3], bool(arg & 4))
    elif name == "CONVERT_VALUE":
        yield "format", (_CONVERSIONS[arg], False)
    elif name in ("FORMAT_SIMPLE", "FORMAT_WITH_SPEC"):
        yield "format", (-1, name == "FORMAT_WITH_SPEC")
    elif name == "SEND":  # The loop that drives a `yield from`: skip it.
        yield from (("pop", None), ("jump", value))
    elif name == "END_FOR":  # `for_` has dropped the iterator, yet 3.13 pops once more.
        yield "constant" if version >= (3, 13) else "nop", None
    else:
        yield "unsupported", _UNSUPPORTED.get(name, f"the instruction {name}")
