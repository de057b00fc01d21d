"""A scalar or vector SSA value that knows its dtype, so that formulas read as formulas."""

from __future__ import annotations

from typing import Any

import numpy as np

from barejax.emit import ops, types
from barejax.mlir import ir

BOOL = np.dtype(bool)

# Python operator to operation, for floats, signed integers and unsigned integers.
_OPERATIONS = {
    "+": ("addf", "addi", "addi"),
    "-": ("subf", "subi", "subi"),
    "*": ("mulf", "muli", "muli"),
    "/": ("divf", "divsi", "divui"),
    "%": ("remf", "remsi", "remui"),
    "&": (None, "andi", "andi"),
    "|": (None, "ori", "ori"),
    "^": (None, "xori", "xori"),
    "<<": (None, "shli", "shli"),
    ">>": (None, "shrsi", "shrui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "min": ("minimumf", "minsi", "minui"),
}
_PREDICATES = {
    "==": ("oeq", "eq", "eq"),
    "!=": ("une", "ne", "ne"),
    "<": ("olt", "slt", "ult"),
    "<=": ("ole", "sle", "ule"),
    ">": ("ogt", "sgt", "ugt"),
    ">=": ("oge", "sge", "uge"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}


def _operator(symbol: str, swapped: bool = False) -> Any:
    def method(self: Number, other: Any) -> Number:
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        if self.kind == "c":
            name = {"+": "complex.add", "-": "complex.sub", "*": "complex.mul"}[symbol]
        else:
            name = f"arith.{_OPERATIONS[symbol][_COLUMN[self.kind]]}"
        return Number(ops.value(name, [left.value, right.value]), self.dtype)

    return method


def _comparison(symbol: str) -> Any:
    def method(self: Number, other: Any) -> Number:
        predicate = _PREDICATES[symbol][_COLUMN[self.kind]]
        return Number(ops.compare(predicate, self.value, self.like(other).value), BOOL)

    return method


class Number:
    """An SSA value with a dtype, whose Python operators emit `arith` operations.

    Operators emit the machine's own operation: integer `/` truncates, and is undefined for a zero
    divisor, as a shift is for a count that is too large. A Python operand is a constant.
    """

    __slots__ = ("dtype", "kind", "value")
    __array_ufunc__ = None

    def __init__(self, value: ir.Value, dtype: Any) -> None:
        self.value = value
        self.dtype = dtype
        self.kind = types.kind(dtype)

    @staticmethod
    def constant(number: Any, dtype: Any) -> Number:
        dtype = dtype if types.is_key(dtype) else np.dtype(dtype)
        return Number(ops.constant(number, types.element(dtype)), dtype)

    @staticmethod
    def complex(real: Number, imaginary: Any) -> Number:
        dtype = np.result_type(real.dtype, np.complex64)
        parts = [real.value, real.like(imaginary).value]
        return Number(ops.value("complex.create", parts, types.element(dtype)), dtype)

    def like(self, other: Any) -> Number:
        """`other` itself if it is a `Number`, else a constant of this one's type."""
        if isinstance(other, Number):
            return other
        return Number(ops.constant(other, self.value.type), self.dtype)

    def apply(self, name: str, *others: Any) -> Number:
        """An operation whose operands and result all have this type, such as `math.sqrt`."""
        operands = [self.value, *(self.like(other).value for other in others)]
        return Number(ops.value(name, operands), self.dtype)

    def relaxed(self, flag: str, name: str, other: Number) -> Number:
        """An operation on two floats, with one of LLVM's fast-math flags."""
        value = ops.value(name, [self.value, other.value], fastmath=ops.fastmath(flag))
        return Number(value, self.dtype)

    def cast(self, name: str, dtype: Any) -> Number:
        """A conversion, such as `arith.bitcast` or `arith.fptosi`, lane by lane."""
        dtype = dtype if types.is_key(dtype) else np.dtype(dtype)
        result = types.with_lanes(types.element(dtype), types.lanes_of(self.value.type))
        if result == self.value.type:
            return Number(self.value, dtype)
        return Number(ops.value(name, [self.value], result), dtype)

    def where(self, if_true: Any, if_false: Any) -> Number:
        """Selects by this boolean. One of the two choices may be a Python number."""
        model = if_true if isinstance(if_true, Number) else if_false
        choices = model.like(if_true).value, model.like(if_false).value
        return Number(ops.select(self.value, *choices), model.dtype)

    @property
    def bits(self) -> int:
        return 1 if self.kind == "b" else 8 * self.dtype.itemsize

    @property
    def real(self) -> Number:
        return self.cast("complex.re", types.real_dtype(self.dtype))

    @property
    def imag(self) -> Number:
        return self.cast("complex.im", types.real_dtype(self.dtype))

    def __neg__(self) -> Number:
        if self.kind == "c":
            return Number.complex(-self.real, -self.imag)
        return self.apply("arith.negf") if self.kind == "f" else 0 - self

    def __invert__(self) -> Number:
        return self ^ -1

    def __abs__(self) -> Number:
        if self.kind == "f":
            return self.apply("math.absf")
        return self.maximum(-self) if self.kind == "i" else self

    def __bool__(self) -> bool:
        raise TypeError("a Number has no value until run time: use `where`")

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", swapped=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", swapped=True)
    __mod__ = _operator("%")
    __and__ = _operator("&")
    __or__ = _operator("|")
    __xor__ = _operator("^")
    maximum = _operator("max")
    minimum = _operator("min")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __hash__ = None  # type: ignore[assignment]
