"""The exported function as its callers see it: parameters, results and error codes."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from barejax.backend.identifiers import Namer
from barejax.core import abi, jax_internals
from barejax.core.captured import Captured
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Aval, Dim
from barejax.emit import types
from barejax.exporter.formulas import Formula
from barejax.exporter.streams import KINDS, StreamKind
from barejax.lowering.walker import stored

BAD_POINTER = 5  # The one status that only exported code has.
STATUSES = {
    abi.Status.OUT_OF_MEMORY: ("WORKSPACE_TOO_SMALL", "the workspace is too small"),
    abi.Status.NO_ROOM_FOR_RESULT: ("RESULT_TOO_LARGE", "a result is larger than its capacity"),
    abi.Status.BAD_SIZE: ("BAD_SIZE", "a size is negative, below its bound or too large"),
    BAD_POINTER: ("BAD_POINTER", "a pointer is null, or an output overlaps another argument"),
}

_RESULT_PARTS = ("", "_capacity", "_size", "_shape")

Axis = int | Formula | None  # None where the size depends on the data.


@dataclass(frozen=True)
class Symbol:
    """A symbolic size that the caller gives. It was traced as `name - shift`."""

    name: str
    minimum: int = 0
    shift: int = 0


class Origin(NamedTuple):
    """What an input is in Python."""

    label: str
    stream: str | None  # For a state of random numbers, its key in `streams.KINDS`.


@dataclass(frozen=True)
class Array:
    """An input or a result of the exported function."""

    name: str  # Safe in C.
    label: str  # As Python spells it.
    dtype: np.dtype
    shape: tuple[Axis, ...]
    is_key: bool = False  # The last axis then holds each key's words.
    is_written: bool = False
    stream: StreamKind | None = None  # If it is a state of random numbers.

    @property
    def dtype_name(self) -> str:
        special = {"bool": "bool", "bfloat16": "bf16"}
        return special.get(self.dtype.name, f"{self.dtype.kind}{8 * self.dtype.itemsize}")

    @property
    def type_text(self) -> str:
        axes = ", ".join("?" if axis is None else str(axis) for axis in self.shape)
        return f"{self.dtype_name}[{axes}]" if self.shape else self.dtype_name

    @property
    def by_value(self) -> bool:
        """C99 and C++ share no type for a complex number or a 16-bit float."""
        in_c = self.dtype.kind in "biu" or self.dtype.name in ("float32", "float64")
        return in_c and not self.shape and not self.is_written

    @property
    def is_dynamic(self) -> bool:
        return not all(isinstance(axis, int) for axis in self.shape)

    @property
    def fixed_bytes(self) -> int | None:
        sizes = [axis for axis in self.shape if isinstance(axis, int)]
        return None if self.is_dynamic else math.prod(sizes) * self.dtype.itemsize

    @property
    def c_shape(self) -> list[int]:
        """Of a fixed one, as an array in C. That has no complex numbers, and is never empty."""
        sizes = [axis for axis in self.shape if isinstance(axis, int)]
        return [1] if 0 in sizes else sizes + [2] * (self.dtype.kind == "c")

    @property
    def has_capacity(self) -> bool:
        return None in self.shape

    @property
    def shape_name(self) -> str:
        return f"{self.name}_size" if len(self.shape) == 1 else f"{self.name}_shape"


@dataclass(frozen=True)
class Solution:
    """The symbol is `(inputs[input].shape[axis] - rest) / slope`."""

    symbol: str
    input: int
    axis: int
    slope: int
    rest: Formula


@dataclass(frozen=True)
class Interface:
    """The signature that the header, the wrapper and the loaders are all written from."""

    name: str
    symbols: tuple[Symbol, ...]  # Named as in C.
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]

    @property
    def streams(self) -> list[tuple[Array, StreamKind]]:
        return [(array, array.stream) for array in self.inputs if array.stream]

    def with_numbered_results(self) -> "Interface":
        """For callers that take the results by position."""
        outputs = (replace(array, name=f"out{k}") for k, array in enumerate(self.outputs))
        return replace(self, outputs=tuple(outputs))

    @cached_property
    def solutions(self) -> list[Solution]:
        """How to find the symbols from the inputs' shapes, each from those before it."""
        found: dict[str, Solution] = {}
        for _ in self.symbols:
            for index, array in enumerate(self.inputs):
                for axis, size in enumerate(array.shape):
                    if not isinstance(size, Formula):
                        continue
                    unknown = sorted(size.symbols() - found.keys())
                    if len(unknown) == 1 and (split := size.split(unknown[0])):
                        found[unknown[0]] = Solution(unknown[0], index, axis, *split)
        return list(found.values())

    def size_code(self, size: int | Formula) -> str:
        """A size in C and JavaScript alike, from the symbols' values in `sizes`."""
        places = {symbol.name: f"sizes[{k}]" for k, symbol in enumerate(self.symbols)}
        return re.sub(r"(\w+\()", r"size_\1", Formula.of(size).text(places.__getitem__))

    def solving_code(self) -> list[str]:
        """Statements in C and JavaScript alike that set `sizes` from the shapes of `arrays`."""
        return [
            f"{self.size_code(Formula.of(s.symbol))} = size_floordiv("
            f"arrays[{s.input}].shape[{s.axis}] - ({self.size_code(s.rest)}), {s.slope});"
            for s in self.solutions
        ]


def describe(
    name: str,
    captured: Captured,
    origins: Sequence[Origin],
    symbols: Sequence[Symbol],
    taken: Sequence[str],
) -> Interface:
    """`origins` has one for each input, and `symbols` are in order of first appearance."""
    numbered = captured.result_tree.unflatten(range(captured.result_tree.num_leaves))
    paths = [path for path, _ in jax.tree.leaves_with_path(numbered)]
    outputs = [f"out{k}{part}" for k in range(len(paths)) for part in _RESULT_PARTS]
    namer = Namer("workspace", "workspace_size", *outputs, *taken)
    names = [namer(origin.label) for origin in origins]
    renamed = {symbol.name: replace(symbol, name=namer(symbol.name)) for symbol in symbols}
    values = {old: Formula.of(new.name) + new.shift for old, new in renamed.items()}
    inputs = [
        replace(array_of(aval, values), name=name, label=label, stream=KINDS.get(stream or ""))
        for aval, name, (label, stream) in zip(captured.jaxpr.in_avals, names, origins)
    ]
    for index in captured.state_use.written:
        inputs[index] = replace(inputs[index], is_written=True)
    results = []
    for k, (aval, path) in enumerate(zip(captured.jaxpr.out_avals, paths)):
        array, label = array_of(aval, values), f"result{jax.tree_util.keystr(path)}"
        own, parts = _result_name(path), _RESULT_PARTS if array.has_capacity else ("",)
        own = namer(own, parts, "_out") if own and own != f"out{k}" else f"out{k}"
        results.append(replace(array, name=own, label=label, is_written=True))
    return Interface(name, tuple(renamed.values()), tuple(inputs), tuple(results))


def _result_name(path: Sequence[object]) -> str:
    """The path from its first key or field on. It is empty if it has only positions."""

    def word(step: object) -> str:
        return re.sub(r"^\W+|\W+$", "", str(getattr(step, "key", step)))

    def is_position(step: object) -> bool:
        is_word = isinstance(getattr(step, "key", getattr(step, "name", None)), str)
        return not is_word or not word(step)

    return " ".join(map(word, itertools.dropwhile(is_position, path)))


def array_of(aval: Aval, symbols: dict[str, Formula]) -> Array:
    """A nameless array. A size that uses other symbols than these depends on the data."""
    aval = stored(aval)
    if not types.is_supported(getattr(aval, "dtype", None)):
        raise CompileError(f"a value of type {aval.str_short()} has no form in C")
    shape = tuple(_axis(dim, symbols) for dim in aval.shape)
    if types.is_key(aval.dtype):
        return Array("", "", np.dtype(np.uint32), (*shape, aval.dtype.itemsize // 4), is_key=True)
    return Array("", "", aval.dtype, shape)


def _axis(dim: Dim, symbols: dict[str, Formula]) -> Axis:
    def operation(name: str, left: Any, right: Any) -> Formula:
        return Formula.of((name, Formula.of(left), Formula.of(right)))

    if not jax_internals.dim_variables(dim) <= symbols.keys():
        return None
    return jax_internals.evaluate_dim(dim, symbols.__getitem__, operation)
