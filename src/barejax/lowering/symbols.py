"""Computes symbolic sizes in the generated code."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from barejax.core import jax_internals
from barejax.core.capacity import Capacity
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Aval, Dim
from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.emit.ranges import LARGEST, Ranged
from barejax.emit.tensors import Size
from barejax.mlir import ir

_INT64 = np.dtype(np.int64)
_OPERATIONS = {"min": "arith.minsi", "max": "arith.maxsi", "floordiv": "arith.floordivsi"}
_T = TypeVar("_T")


def position(size: Size) -> Number:
    """An `index` value with arithmetic operators."""
    return Number(ops.index(size), _INT64)


@dataclass(order=True, unsafe_hash=True)
class Place:
    """A point of the program at which checks of sizes can be put later. A later one is greater."""

    # The inputs that the function assigns to, as they are here.
    updated: dict[int, ir.Value] = field(compare=False)
    block: ir.Block = field(compare=False, default_factory=lambda: ir.InsertionPoint.current.block)
    after: ir.Operation | None = field(compare=False, default=None)  # None at the block's start.
    serial: int = field(default_factory=itertools.count().__next__)

    def insertion_point(self) -> ir.InsertionPoint:
        if self.after is None:
            return ir.InsertionPoint.at_block_begin(self.block)
        return ir.InsertionPoint.after(self.after)


class _Binding(NamedTuple):
    number: Number
    most: int
    place: Place  # From where on it has that value.


class Symbols:
    """The value of each size variable that is in scope."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._values: dict[str, _Binding] = {}
        self.branch: Place | None = None  # The start of the innermost branch.

    @contextmanager
    def scope(self, branch: Place | None = None) -> Iterator[None]:
        outer = self._values, self.branch
        self._values, self.branch = dict(self._values), branch or self.branch
        try:
            yield
        finally:
            self._values, self.branch = outer

    def size(self, dim: Dim) -> Size:
        """It wraps in the machine's word: `SizeDemands` has to know of it."""
        limit = self._capacity.largest_index
        result = _evaluate(dim, lambda name: self._binding(name).number, _operation, limit)
        return result.value if isinstance(result, Number) else result

    def integer(self, dim: Dim, dtype: np.dtype) -> Number:
        """The size as an integer, which need not fit the machine's word."""
        limit = self._capacity.largest_index
        if limit < LARGEST and self.ranged(dim, limit).within(limit).doubts:
            return self.ranged(dim, LARGEST).emit().cast("arith.trunci", dtype)
        size = ops.index(self.size(dim))
        return Number(ops.value("arith.index_cast", [size], types.element(dtype)), dtype)

    def ranged(self, dim: Dim, limit: int, longest: int = LARGEST) -> Ranged:
        """The size with its bounds, supposing that no symbol exceeds `longest`.

        It is wrong if an operand of a division, a minimum or a maximum exceeds `limit`.
        """

        def variable(name: str) -> Ranged:
            binding = self._binding(name)
            return Ranged.of_index(binding.number.value, min(binding.most, longest))

        def operation(name: str, *operands: Ranged | int) -> Ranged:
            left, right = (Ranged.of(x).within(limit) for x in operands)
            return left.modulo(right) if name == "mod" else left.apply(_OPERATIONS[name], right)

        return Ranged.of(_evaluate(dim, variable, operation, limit))

    def place_of(self, dims: Sequence[Dim]) -> Place:
        """From where on all of these symbolic sizes are known."""
        names = (name for dim in dims for name in sorted(jax_internals.dim_variables(dim)))
        return max(self._binding(name).place for name in names)

    def bind(self, dim: Dim, value: ir.Value, most: int, place: Place) -> None:
        """Gives the one symbol in `dim` the value that makes `dim` equal `value`.

        `value` is from 0 to `most`. `place` is moved to where the symbol becomes known.
        """
        linear = jax_internals.linear_dim(dim)
        if linear is None:
            raise CompileError(f"the size `{dim}` is not linear in one symbol")
        name, slope, offset = linear
        total = position(value) - offset if offset else position(value)
        self._solve(name, slope, total, most + abs(offset), place)

    def is_bound(self, dim: Dim) -> bool:
        return jax_internals.dim_variables(dim) <= self._values.keys()

    def bind_arguments(
        self, values: Sequence[ir.Value], avals: Sequence[Aval], place: Place
    ) -> list[ir.Value]:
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
                elif not self._solve_axis(values[number], axis, dim, place):
                    unsolved.append((number, axis, dim))
            if len(unsolved) == len(pending):
                raise CompileError(
                    f"the symbols in the size `{pending[0][2]}` cannot be found from the arguments",
                    remedy="Let each symbol stand alone, or as in `2*n + 1`, in some axis.",
                )
            pending = unsolved
        return [
            tensors.extract_slice(value, [0] * aval.ndim, [self.size(dim) for dim in aval.shape])
            if number in repeating and not any(isinstance(n, int) and not n for n in aval.shape)
            else value
            for number, (value, aval) in enumerate(zip(values, avals))
        ]

    def _solve_axis(self, value: ir.Value, axis: int, dim: Dim, place: Place) -> bool:
        unknown = jax_internals.dim_variables(dim) - self._values.keys()
        if len(unknown) != 1:
            return False
        name = unknown.pop()
        split = jax_internals.split_linear(dim, name)
        if split is None:
            return False
        slope, rest = split
        actual = ops.value("tensor.dim", [value, ops.index(axis)], types.index())
        most = self._capacity.longest_axis + self.ranged(rest, LARGEST).magnitude
        self._solve(name, slope, position(actual) - position(self.size(rest)), most, place)
        return True

    def _solve(self, name: str, slope: int, multiple: Number, most: int, place: Place) -> None:
        number = multiple / slope if slope != 1 else multiple
        self._values[name] = _Binding(number, most // abs(slope), place)
        maker = number.value.owner
        assert not isinstance(maker, ir.Block)
        place.after = maker.operation

    def _binding(self, name: str) -> _Binding:
        if name not in self._values:
            raise CompileError(
                f"the symbolic size `{name}` has no value here",
                remedy="A size must come from an argument's shape, or from a value computed "
                "earlier in the same loop body or branch.",
            )
        return self._values[name]


def _evaluate(
    dim: Dim, variable: Callable[[str], _T], operation: Callable[..., _T], limit: int
) -> _T | int:
    def bounded(name: str, *operands: _T | int) -> _T:
        # A bound that is out of reach, as in `x[:sys.maxsize]`, need not fit the word.
        held = {"min": lambda n: min(n, limit), "max": lambda n: max(n, -limit)}.get(name, int)
        return operation(name, *(held(x) if isinstance(x, int) else x for x in operands))

    return jax_internals.evaluate_dim(dim, variable, bounded)


def _operation(name: str, *operands: Number | int) -> Number:
    left, right = (x if isinstance(x, Number) else position(x) for x in operands)
    if name in ("max", "min"):
        return left.maximum(right) if name == "max" else left.minimum(right)
    divisor = right if isinstance(operands[1], int) else (right == 0).where(1, right)
    quotient = left.apply("arith.floordivsi", divisor)
    return quotient if name == "floordiv" else left - quotient * right
