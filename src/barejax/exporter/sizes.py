"""The sizes of a call's arrays and of its workspace, as LLVM IR."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from barejax.core import abi
from barejax.core.capacity import CAPACITIES
from barejax.exporter.builder import I1, I64, Builder
from barejax.exporter.formulas import Formula
from barejax.exporter.interface import Array, Interface


class Sizes:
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

    def workspace(self, saved: Sequence[Array], alignment: int) -> tuple[ir.Value, ir.Value]:
        """The planned bytes, and all that `workspace.fixed_bytes` counts. It needs sound sizes."""
        b = self._b
        planned = self.narrowed(b.invoke_named(abi.WORKSPACE, I64, self.axes, I64(1)))
        unused = b.icmp_signed("==", planned, b.word(0))
        total = b.select(unused, planned, self.apply("add", planned, alignment - 1))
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
