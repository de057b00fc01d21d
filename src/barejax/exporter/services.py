"""The services of `core.abi`, for code that has no allocator and no Python."""

from collections.abc import Sequence

from llvmlite import ir

from barejax.core import abi
from barejax.core.sites import HostCall, Print
from barejax.exporter import builder
from barejax.exporter.builder import I32, I64, NULL, POINTER, Builder
from barejax.exporter.interface import Array, Interface, array_of

# The context is an array of pointers: three for `barejax_grow`, and then three for each result.
# Those are its memory, the end of that memory, and where its shape goes.
_RESULTS_AT = 3
PRINT_STATE = "barejax.print_hook"  # The hook and its `user`, for all of a library's functions.
_PRINT_HOOK = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, POINTER, I32, POINTER, POINTER])

# First fit in the rest of the workspace. The context starts with the first live block, and the
# bounds of that memory. Each block follows a header that links to the next by address, and has
# the block's end. The old block counts as free, so a block at the top grows where it is.
_GROW = """
define ptr @barejax_grow(ptr %context, ptr %old, i64 %keep, i64 %bytes) noinline {
start:
  %low.at = getelementptr ptr, ptr %context, i32 1
  %high.at = getelementptr ptr, ptr %context, i32 2
  %low = load ptr, ptr %low.at
  %high = load ptr, ptr %high.at
  %old.header = getelementptr i8, ptr %old, i32 -ALIGNMENT
  %absurd = icmp ugt i64 %bytes, LARGEST
  %padded = add i64 %bytes, PADDING
  %rounded = and i64 %padded, -ALIGNMENT
  br i1 %absurd, label %full, label %find
find:
  %find.link = phi ptr [%context, %start], [%find.block, %compare]
  %find.block = load ptr, ptr %find.link
  %find.done = icmp eq ptr %find.block, null
  br i1 %find.done, label %search, label %compare
compare:
  %is.old = icmp eq ptr %find.block, %old.header
  br i1 %is.old, label %unlink, label %find
unlink:
  %after.old = load ptr, ptr %find.block
  store ptr %after.old, ptr %find.link
  br label %search
search:
  %link = phi ptr [%context, %find], [%context, %unlink], [%next, %skip]
  %gap = phi ptr [%low, %find], [%low, %unlink], [%next.end, %skip]
  %next = load ptr, ptr %link
  %last = icmp eq ptr %next, null
  %limit = select i1 %last, ptr %high, ptr %next
  %from = ptrtoint ptr %gap to i64
  %to = ptrtoint ptr %limit to i64
  %room = sub i64 %to, %from
  %fits = icmp sge i64 %room, %rounded
  br i1 %fits, label %take, label %small
small:
  br i1 %last, label %full, label %skip
skip:
  %next.end.at = getelementptr ptr, ptr %next, i32 1
  %next.end = load ptr, ptr %next.end.at
  br label %search
take:
  %block = getelementptr i8, ptr %gap, i32 ALIGNMENT
  %fresh = icmp eq ptr %old, null
  %stays = icmp eq ptr %old, %block
  %nothing = or i1 %fresh, %stays
  br i1 %nothing, label %link.in, label %move
move:
  call void @llvm.memmove.p0.p0.i64(ptr %block, ptr %old, i64 %keep, i1 false)
  br label %link.in
link.in:
  %end = getelementptr i8, ptr %gap, i64 %rounded
  %end.at = getelementptr ptr, ptr %gap, i32 1
  store ptr %next, ptr %gap
  store ptr %end, ptr %end.at
  store ptr %gap, ptr %link
  ret ptr %block
full:
  ret ptr null
}
"""


def grow_text() -> str:
    numbers = {"ALIGNMENT": abi.ALIGNMENT, "PADDING": 2 * abi.ALIGNMENT - 1, "LARGEST": 2**62}
    text = _GROW
    for name, number in numbers.items():
        text = text.replace(name, str(number))
    return text


def make_context(
    b: Builder, spare: tuple[ir.Value, ir.Value], results: Sequence[Sequence[ir.Value]]
) -> ir.Value:
    """`spare` bounds the memory to grow into. Each result has its start, end and shape's place."""
    return b.table(POINTER, [NULL, *spare, *(pointer for result in results for pointer in result)])


def define_result(module: ir.Module, word: ir.IntType, interface: Interface) -> None:
    defined = builder.function(module, abi.RESULT, POINTER, POINTER, I32, POINTER)
    b = Builder(defined, word)
    context, number, shape = defined.args
    cases = b.switch(number, defined.append_basic_block())
    for index, array in enumerate(interface.outputs):
        if not array.is_dynamic:
            continue
        b.position_at_end(defined.append_basic_block())
        cases.add_case(index, b.block)
        start, end, report = (
            b.read(context, POINTER, _RESULTS_AT + 3 * index + k) for k in range(3)
        )
        sizes = [
            I64(axis) if isinstance(axis, int) else b.read(shape, I64, k)
            for k, axis in enumerate(array.shape)
        ]
        # The program has checked the number of elements, so this product cannot overflow.
        needed = I64(array.dtype.itemsize)
        for size in sizes:
            needed = b.mul(needed, size)
        room = b.sub(b.ptrtoint(end, I64), b.ptrtoint(start, I64))
        if array.has_capacity:
            b.fill(report, sizes)
        b.return_if(b.icmp_unsigned(">" if array.has_capacity else "!=", needed, room), NULL)
        # An empty result may have no memory, and null would end the call.
        b.ret(b.select(b.icmp_unsigned("==", start, NULL), context, start))
    b.position_at_end(cases.default)
    b.ret(NULL)


def prints(host_calls: Sequence[HostCall]) -> bool:
    return any(isinstance(call.site, Print) for call in host_calls)


def define_host(module: ir.Module, word: ir.IntType, host_calls: Sequence[HostCall]) -> None:
    """Prints through the user's hook. A failure needs nothing: an assertion follows it."""
    defined = builder.function(module, abi.HOST, I32, POINTER, I32, POINTER, POINTER)
    b = Builder(defined, word)
    if not prints(host_calls):
        b.ret(I32(0))
        return
    state = _print_state(module)
    hook, user = b.read(state, POINTER), b.read(state, POINTER, 1)
    b.return_if(b.icmp_unsigned("==", hook, NULL), I32(0))
    hook.type = ir.PointerType(_PRINT_HOOK)
    cases = b.switch(defined.args[1], defined.append_basic_block())
    for number, call in enumerate(host_calls):
        if not isinstance(call.site, Print):
            continue
        b.position_at_end(defined.append_basic_block())
        cases.add_case(number, b.block)
        values = _printed_values(b, [array_of(aval, {}) for aval in call.operands])
        for part in call.site.message:
            if isinstance(part, str):
                b.call(hook, [user, builder.string(module, part), NULL, I32(0), NULL, NULL])
            else:
                b.call(hook, [user, builder.string(module, part.spec), *values[part.index]])
        b.branch(cases.default)
    b.position_at_end(cases.default)
    b.ret(I32(0))


def _printed_values(b: Builder, operands: Sequence[Array]) -> list[list[ir.Value]]:
    """The dtype, rank, shape and data of each operand."""
    _, _, buffers, dynamic = b.function.args
    positions = iter(range(sum(array.shape.count(None) for array in operands)))
    values = []
    for index, array in enumerate(operands):
        sizes = [
            b.read(dynamic, I64, next(positions)) if n is None else I64(n) for n in array.shape
        ]
        shape = b.table(I64, sizes) if sizes else NULL
        dtype = builder.string(b.module, array.dtype_name)
        values.append([dtype, I32(len(sizes)), shape, b.read(buffers, POINTER, index)])
    return values


def _print_state(module: ir.Module) -> ir.GlobalVariable:
    state = ir.GlobalVariable(module, ir.ArrayType(POINTER, 2), PRINT_STATE)
    state.type = POINTER
    return state


def define_set_print(module: ir.Module, word: ir.IntType, name: str) -> None:
    state = _print_state(module)
    state.initializer = ir.Constant(state.value_type, None)
    setter = builder.function(module, f"{name}_set_print", ir.VoidType(), POINTER, POINTER)
    b = Builder(setter, word)
    b.fill(state, setter.args)
    b.ret_void()
