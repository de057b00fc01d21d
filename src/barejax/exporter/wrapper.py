"""The functions of the header, as LLVM IR around the generated entry point."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from barejax.core import abi
from barejax.core.abi import Metadata, Status
from barejax.core.capacity import CAPACITIES
from barejax.core.sites import HostCall
from barejax.core.target import Target
from barejax.exporter import builder, services
from barejax.exporter.builder import I1, I8, I32, I64, NULL, POINTER, Builder
from barejax.exporter.formulas import Formula
from barejax.exporter.interface import BAD_POINTER, STATUSES, Array, Interface

# Where memory depends on the data, the suggested workspace has room for this many copies of the
# inputs, and `spare_bytes` more.
_SPARE_COPIES = 4

# Whether any of `count` spans, each a start and an end, is null though not empty, or whether one
# of those from `written` on overlaps another.
_CLASH = """
define i1 @barejax_clash(ptr %spans, i32 %written, i32 %count) {
start:
  br label %each
each:
  %i = phi i32 [0, %start], [%i.next, %done]
  %a.at = getelementptr [2 x ptr], ptr %spans, i32 %i
  %a.end.at = getelementptr ptr, ptr %a.at, i32 1
  %a = load ptr, ptr %a.at
  %a.end = load ptr, ptr %a.end.at
  %empty = icmp eq ptr %a, %a.end
  br i1 %empty, label %done, label %filled
filled:
  %null = icmp eq ptr %a, null
  %is.written = icmp uge i32 %i, %written
  %before = select i1 %is.written, i32 %i, i32 0
  br i1 %null, label %clash, label %other
other:
  %j = phi i32 [0, %filled], [%j.next, %compare]
  %more = icmp ult i32 %j, %before
  br i1 %more, label %compare, label %done
compare:
  %b.at = getelementptr [2 x ptr], ptr %spans, i32 %j
  %b.end.at = getelementptr ptr, ptr %b.at, i32 1
  %b = load ptr, ptr %b.at
  %b.end = load ptr, ptr %b.end.at
  %below = icmp ult ptr %a, %b.end
  %above = icmp ult ptr %b, %a.end
  %b.filled = icmp ne ptr %b, %b.end
  %meet = and i1 %below, %above
  %overlap = and i1 %meet, %b.filled
  %j.next = add i32 %j, 1
  br i1 %overlap, label %clash, label %other
done:
  %i.next = add i32 %i, 1
  %again = icmp ult i32 %i.next, %count
  br i1 %again, label %each, label %clear
clash:
  ret i1 true
clear:
  ret i1 false
}
"""


def public_functions(name: str, host_calls: Sequence[HostCall]) -> list[str]:
    suffixes = ["", "_workspace_size", "_error"] + ["_set_print"] * services.prints(host_calls)
    return [name + suffix for suffix in suffixes]


def saved_inputs(interface: Interface, facts: Metadata) -> list[Array]:
    """Those that a call may have changed when it runs out of room, and must then put back.

    Their copies are at the start of the workspace.
    """
    changed = set(facts.stored_before_growth)
    if any(array.has_capacity for array in interface.outputs):
        changed.update(facts.stored_before_result)
    return [array for k, array in enumerate(interface.inputs) if array.is_written and k in changed]


def fixed_workspace(interface: Interface, facts: Metadata) -> int | None:
    """The bytes of workspace that a call needs, unless they depend on its sizes or its data."""
    saved, planned = saved_inputs(interface, facts), facts.workspace_bytes
    if planned is None or facts.grows or any(array.is_dynamic for array in saved):
        return None
    counts = [math.prod(n for n in array.shape if isinstance(n, int)) for array in saved]
    copies = sum(count * array.dtype.itemsize for count, array in zip(counts, saved))
    # The caller's memory may start anywhere, so there must be room to align it.
    return copies + (planned + abi.ALIGNMENT - 1 if planned else 0)


def messages(facts: Metadata) -> list[str]:
    """The text of each code from zero up, and then that of every other code."""
    known = {0: "success"} | {code: text for code, (_, text) in STATUSES.items()}
    statuses = [known.get(code, "") for code in range(abi.FIRST_FAILURE)]
    return [*statuses, *facts.failures, "unknown error code"]


def wrapper_texts(
    interface: Interface, facts: Metadata, host_calls: Sequence[HostCall], target: Target
) -> tuple[str, ...]:
    module, word = ir.Module("barejax"), ir.IntType(target.pointer_bits)
    services.define_result(module, word, interface)
    services.define_host(module, word, interface.name, host_calls)
    _define_workspace_size(module, word, interface, facts, 1 << (10 if target.small_code else 20))
    _define_main(module, word, interface, saved_inputs(interface, facts))
    _define_error(module, word, interface.name, facts)
    return str(module), services.grow_text(), _CLASH


class _Sizes:
    """Computes sizes in the machine's word, and notes whether any is out of range."""

    def __init__(self, b: Builder, interface: Interface, given: Sequence[ir.Value]) -> None:
        self._b = b
        self._largest = 2 ** (b.word.width - 1) - 1
        self.bad: ir.Value = I1(0)
        self._symbols = {
            symbol.name: self.narrowed(value, symbol.minimum)
            for symbol, value in zip(interface.symbols, given)
        }
        dynamic = [n for array in interface.inputs for n in array.shape if isinstance(n, Formula)]
        lengths = [self._axis(axis) for axis in dynamic]
        self.axes = b.table(I64, [b.sext(length, I64) for length in lengths])
        self.bytes = {
            array.name: self.bytes_of(array, [self._axis(axis) for axis in array.shape])
            for array in (*interface.inputs, *interface.outputs)
            if not array.has_capacity
        }
        # The program's own checks start from these limits.
        capacity = CAPACITIES[b.word.width]
        for length in lengths:
            self._flag(b.icmp_signed(">", length, b.word(capacity.longest_axis)))
        for array in interface.inputs:
            if array.is_dynamic:
                self._flag(b.icmp_signed(">", self.bytes[array.name], b.word(capacity.most_bytes)))

    def workspace(self, saved: Sequence[Array]) -> tuple[ir.Value, ir.Value]:
        """The planned bytes, and all that `fixed_workspace` counts. It needs sound sizes."""
        b = self._b
        planned = self.narrowed(b.invoke_named(abi.WORKSPACE, I64, self.axes, I64(1)))
        unused = b.icmp_signed("==", planned, b.word(0))
        total = b.select(unused, planned, self.apply("add", planned, abi.ALIGNMENT - 1))
        for array in saved:
            total = self.apply("add", total, self.bytes[array.name])
        return planned, total

    def narrowed(self, value: ir.Value, minimum: int = 0) -> ir.Value:
        self._flag(self._b.icmp_signed("<", value, I64(minimum)))
        self._flag(self._b.icmp_signed(">", value, I64(self._largest)))
        return self._b.trunc(value, self._b.word)

    def bytes_of(self, array: Array, sizes: Sequence[ir.Value]) -> ir.Value:
        total = self._word(array.dtype.itemsize)
        for size in sizes:
            total = self.apply("mul", total, size)
        return total

    def apply(self, name: str, left: Any, right: Any) -> ir.Value:
        b, left, right = self._b, self._word(left), self._word(right)
        if name in ("add", "mul"):
            pair = getattr(b, f"s{name}_with_overflow")(left, right)
            self._flag(b.extract_value(pair, 1))
            return b.extract_value(pair, 0)
        if name in ("max", "min"):
            return b.select(b.icmp_signed(">" if name == "max" else "<", left, right), left, right)
        # As in generated code, a divisor of zero counts as one.
        overflows = b.icmp_signed("==", left, b.word(-self._largest - 1))
        self._flag(overflows)
        unsafe = b.or_(overflows, b.icmp_signed("==", right, b.word(0)))
        divisor = b.select(unsafe, b.word(1), right)
        rest = b.srem(left, divisor)
        inexact = b.icmp_signed("!=", rest, b.word(0))
        downward = b.and_(inexact, b.icmp_signed("<", b.xor(rest, divisor), b.word(0)))
        quotient = b.sub(b.sdiv(left, divisor), b.zext(downward, b.word))
        return quotient if name == "floordiv" else b.sub(left, b.mul(quotient, right))

    def _axis(self, axis: Any) -> ir.Value:
        size = self._word(Formula.of(axis).evaluate(self._symbols.__getitem__, self.apply))
        self._flag(self._b.icmp_signed("<", size, self._b.word(0)))
        return size

    def _word(self, value: Any) -> ir.Value:
        if not isinstance(value, int):
            return value
        if abs(value) > self._largest:
            self._flag(I1(1))
        return self._b.word(value if abs(value) <= self._largest else 0)

    def _flag(self, condition: ir.Value) -> None:
        self.bad = self._b.or_(self.bad, condition)


def _define_workspace_size(
    module: ir.Module, word: ir.IntType, interface: Interface, facts: Metadata, spare_bytes: int
) -> None:
    name = f"{interface.name}_workspace_size"
    b = Builder(builder.function(module, name, word, *[I64] * len(interface.symbols)), word)
    sizes = _Sizes(b, interface, b.function.args)
    b.return_if(sizes.bad, word(-1))
    _, total = sizes.workspace(saved_inputs(interface, facts))
    if facts.grows:
        total = sizes.apply("add", total, spare_bytes)
        for array in interface.inputs:
            copies = sizes.apply("mul", sizes.bytes[array.name], _SPARE_COPIES)
            total = sizes.apply("add", total, copies)
    b.ret(b.select(sizes.bad, word(-1), total))


def _parameter_type(array: Array) -> ir.Type:
    if not array.by_value:
        return POINTER
    floats = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
    return floats.get(array.dtype.name) or ir.IntType(8 * array.dtype.itemsize)


def _define_main(
    module: ir.Module, word: ir.IntType, interface: Interface, saved: Sequence[Array]
) -> None:
    parameters = {symbol.name: I64 for symbol in interface.symbols}
    for array in (*interface.inputs, *interface.outputs):
        parameters[array.name] = _parameter_type(array)
        if array.has_capacity:
            parameters |= {f"{array.name}_capacity": I64, array.shape_name: POINTER}
    parameters |= {"workspace": POINTER, "workspace_size": word}
    b = Builder(builder.function(module, interface.name, I32, *parameters.values()), word)
    b.function.return_value.add_attribute("signext")
    given = dict(zip(parameters, b.function.args))
    for name, argument in given.items():
        argument.name = name

    sizes = _Sizes(b, interface, b.function.args[: len(interface.symbols)])
    for array in interface.outputs:
        if array.has_capacity:
            capacity = sizes.narrowed(given[f"{array.name}_capacity"])
            sizes.bytes[array.name] = sizes.bytes_of(array, [capacity])
    b.return_if(sizes.bad, I32(Status.BAD_SIZE.value))
    planned, needed = sizes.workspace(saved)
    b.return_if(sizes.bad, I32(Status.BAD_SIZE.value))
    workspace, workspace_size = given["workspace"], given["workspace_size"]
    b.return_if(b.icmp_unsigned("<", workspace_size, needed), I32(Status.OUT_OF_MEMORY.value))

    def span(name: str, length: ir.Value) -> tuple[ir.Value, ir.Value]:
        return given[name], b.at(given[name], I8, length)

    arrays = [array for array in (*interface.inputs, *interface.outputs) if not array.by_value]
    spans = {array.name: span(array.name, sizes.bytes[array.name]) for array in arrays}
    reported = [array for array in interface.outputs if array.has_capacity]
    read = [spans[array.name] for array in arrays if not array.is_written]
    written = [spans[array.name] for array in arrays if array.is_written]
    written += [span(array.shape_name, word(8 * len(array.shape))) for array in reported]
    written.append(span("workspace", workspace_size))
    table = b.table(POINTER, [*itertools.chain(*read, *written)])
    clash = b.invoke_named("barejax_clash", I1, table, I32(len(read)), I32(len(read + written)))
    b.return_if(clash, I32(BAD_POINTER))

    for array in reported:
        b.fill(given[array.shape_name], [I64(0)] * len(array.shape))
    copies, rest = [], workspace
    for array in saved:
        copies.append((given[array.name], rest, sizes.bytes[array.name]))
        b.copy(*copies[-1])
        rest = b.at(rest, I8, sizes.bytes[array.name])
    aligned = _aligned(b, rest)
    context = services.make_context(
        b,
        (_aligned(b, b.at(aligned, I8, planned)), written[-1][1]),
        [(*spans[array.name], given.get(array.shape_name, NULL)) for array in interface.outputs],
    )
    buffers = [_buffer(b, array, given[array.name]) for array in interface.inputs]
    buffers += [given[array.name] for array in interface.outputs]
    buffers += [given[array.name] for array in interface.inputs if array.is_written]
    table = b.table(POINTER, buffers)
    status = b.invoke_named(abi.ENTRY, I32, context, sizes.axes, table, aligned)
    if copies:
        invitations = (Status.OUT_OF_MEMORY, Status.NO_ROOM_FOR_RESULT)
        again = b.or_(*(b.icmp_signed("==", status, I32(code.value)) for code in invitations))
        with b.if_then(again, likely=False):
            for argument, copy, length in copies:
                b.copy(copy, argument, length)
    b.ret(status)


def _buffer(b: Builder, array: Array, value: ir.Value) -> ir.Value:
    if not array.by_value:
        return value
    if array.dtype.kind == "b":
        value = b.zext(b.icmp_unsigned("!=", value, I8(0)), I8)
    return b.table(value.type, [value])


def _aligned(b: Builder, pointer: ir.Value) -> ir.Value:
    return b.at(pointer, I8, b.and_(b.neg(b.ptrtoint(pointer, b.word)), b.word(abi.ALIGNMENT - 1)))


def _define_error(module: ir.Module, word: ir.IntType, name: str, facts: Metadata) -> None:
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
