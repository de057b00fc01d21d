"""The functions that a library has once, as LLVM IR: `_error`, `_init` and `_set_print`."""

import math
from collections.abc import Sequence

from llvmlite import ir

from barejax.core.abi import Metadata
from barejax.core.target import Target
from barejax.exporter import builder, services
from barejax.exporter.builder import I1, I8, I32, NULL, POINTER, Builder
from barejax.exporter.interface import Array
from barejax.exporter.library import Field, Library, messages


def text(library: Library, facts: Sequence[Metadata], target: Target) -> str:
    module, word = ir.Module("barejax"), ir.IntType(target.pointer_bits)
    _define_error(module, word, library.name, facts)
    if library.fields:
        _define_init(module, word, library)
    if library.prints:
        services.define_set_print(module, word, library.name)
    return str(module)


def item_type(array: Array) -> ir.Type:
    """That of the header: a complex number is two of them."""
    floats = {"f32": ir.FloatType(), "f64": ir.DoubleType()}
    floats |= {"c64": floats["f32"], "c128": floats["f64"]}
    return floats.get(array.dtype_name) or ir.IntType(8 * array.dtype.itemsize)


def _struct(fields: Sequence[Field]) -> ir.Type:
    """LLVM lays it out as the target's C compilers do."""
    return ir.LiteralStructType(
        [ir.ArrayType(item_type(x.array), math.prod(x.array.c_shape)) for x in fields]
    )


def field_address(b: Builder, state: ir.Value, fields: Sequence[Field], number: int) -> ir.Value:
    return b.gep(state, [I32(0), I32(number)], inbounds=True, source_etype=_struct(fields))


def state_bytes(b: Builder, fields: Sequence[Field]) -> ir.Value:
    return b.ptrtoint(b.at(NULL, _struct(fields), 1), b.word)


def _define_init(module: ir.Module, word: ir.IntType, library: Library) -> None:
    """Clears all of it first, so that zeros take no flash and padding has a known value."""
    b = Builder(builder.function(module, f"{library.name}_init", ir.VoidType(), POINTER), word)
    (state,), size = b.function.args, state_bytes(b, library.fields)
    b.invoke_named(f"llvm.memset.p0.i{word.width}", ir.VoidType(), state, I8(0), size, I1(0))
    for number, field in enumerate(library.fields):
        if field.value is not None:
            data = bytearray(field.value.tobytes().rstrip(b"\0"))
            values = ir.Constant(ir.ArrayType(I8, len(data)), data)
            source = builder.constant(module, "barejax.initial", values)
            b.copy(source, field_address(b, state, library.fields, number), word(len(data)))
    b.ret_void()


def _define_error(
    module: ir.Module, word: ir.IntType, name: str, facts: Sequence[Metadata]
) -> None:
    """Walks one run of strings: a table of pointers would need relocating, and could not be
    read-only."""
    *texts, unknown = messages(facts)
    b = Builder(builder.function(module, f"{name}_error", POINTER, I32), word)
    start = builder.string(module, *texts, unknown)
    last = b.at(start, I8, sum(len(builder.encoded(text)) for text in texts))
    code = b.function.args[0]
    b.return_if(b.icmp_unsigned(">=", code, I32(len(texts))), last)
    before, loop = b.block, b.function.append_basic_block()
    b.branch(loop)
    b.position_at_end(loop)
    place, left = b.phi(POINTER), b.phi(I32)
    ends = b.icmp_unsigned("==", b.read(place, I8), I8(0))
    b.return_if(b.icmp_unsigned("==", left, I32(0)), b.select(ends, last, place))
    for phi, first, following in (
        (place, start, b.at(place, I8, 1)),
        (left, code, b.sub(left, b.zext(ends, I32))),
    ):
        phi.add_incoming(first, before)
        phi.add_incoming(following, b.block)
    b.branch(loop)
