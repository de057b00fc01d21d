"""Computes symbolic sizes in the generated code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Aval, Dim
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.tensors import Size
from barejax.mlir import ir

_INT64 = np.dtype(np.int64)


def position(size: Size) -> Number:
    """An `index` value with arithmetic operators."""
    return Number(ops.index(size), _INT64)


class Symbols:
    """The value of each size variable that is in scope."""

    def __init__(self) -> None:
        self._values: dict[str, Number] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = self._values
        self._values = dict(outer)
        try:
            yield
        finally:
            self._values = outer

    def size(self, dim: Dim) -> Size:
        result = jax_internals.evaluate_dim(dim, self._variable, _operation)
        return result.value if isinstance(result, Number) else result

    def bind(self, dim: Dim, value: ir.Value) -> None:
        """Gives the one symbol in `dim` the value that makes `dim` equal `value`."""
        linear = jax_internals.linear_dim(dim)
        if linear is None:
            raise CompileError(f"the size `{dim}` is not linear in one symbol")
        self._solve(*linear, position(value))

    def is_bound(self, dim: Dim) -> bool:
        return jax_internals.dim_variables(dim) <= self._values.keys()

    def bind_arguments(self, values: Sequence[ir.Value], avals: Sequence[Aval]) -> list[ir.Value]:
        """Reads the symbols off the arguments. The caller has checked that they agree.

        An argument whose size repeats a symbol comes back as a slice of that size, which is how
        the pipeline learns that the sizes are equal.
        """
        pending = [
            (number, axis, dim)
            for number, aval in enumerate(avals)
            for axis, dim in enumerate(aval.shape)
            if jax_internals.dim_variables(dim)
        ]
        repeating = set()
        while pending:
            unsolved = []
            for number, axis, dim in pending:
                if self.is_bound(dim):
                    repeating.add(number)
                elif not self._solve_axis(values[number], axis, dim):
                    unsolved.append((number, axis, dim))
            if len(unsolved) == len(pending):
                raise CompileError(
                    f"the symbols in the size `{pending[0][2]}` cannot be found from the arguments",
                    remedy="Let each symbol stand alone, or as in `2*n + 1`, in some axis.",
                )
            pending = unsolved
        return [
            tensors.extract_slice(value, [0] * aval.ndim, [self.size(dim) for dim in aval.shape])
            if number in repeating
            else value
            for number, (value, aval) in enumerate(zip(values, avals))
        ]

    def _solve_axis(self, value: ir.Value, axis: int, dim: Dim) -> bool:
        unknown = jax_internals.dim_variables(dim) - self._values.keys()
        if len(unknown) != 1:
            return False
        name = unknown.pop()
        split = jax_internals.split_linear(dim, name)
        if split is None:
            return False
        slope, rest = split
        actual = ops.value("tensor.dim", [value, ops.index(axis)], types.index())
        self._solve(name, slope, 0, position(actual) - position(self.size(rest)))
        return True

    def _solve(self, name: str, slope: int, offset: int, total: Number) -> None:
        shifted = total - offset if offset else total
        self._values[name] = shifted / slope if slope != 1 else shifted

    def _variable(self, name: str) -> Number:
        if name not in self._values:
            raise CompileError(
                f"the symbolic size `{name}` has no value here",
                remedy="A size must come from an argument's shape, or from a value computed "
                "earlier in the same loop body or branch.",
            )
        return self._values[name]


def _operation(name: str, *operands: Number | int) -> Number:
    left, right = (x if isinstance(x, Number) else position(x) for x in operands)
    if name in ("max", "min"):
        return left.maximum(right) if name == "max" else left.minimum(right)
    divisor = right if isinstance(operands[1], int) else (right == 0).where(1, right)
    quotient = left.apply("arith.floordivsi", divisor)
    return quotient if name == "floordiv" else left - quotient * right
