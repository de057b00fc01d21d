"""Abstract values: the types of what slots hold, which is the part that is known while tracing.

A join takes the abstract value, or *kind*, on each path (`describing`), finds one that holds them
all (`joining`), packs each path's values into arrays of that kind for JAX to choose from or carry,
and unpacks the outcome (`packing`, `array_layout`).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from barejax.capture.join.structures import Stacked
from barejax.capture.state import intervals, numbers, symbols, widths
from barejax.capture.state.allocation import Sites
from barejax.capture.state.intervals import COUNT, Bounds
from barejax.capture.state.unions import Union, exact_range
from barejax.capture.state.values import (
    NOTHING,
    UNBOUND,
    Choice,
    Maybe,
    Operand,
    Poison,
    cast,
    default_dtype,
    is_kind,
)
from barejax.core.jax_internals import Dim, core, dtypes


@dataclass(frozen=True, eq=False)
class AbstractValue:
    origin: Any  # The object that every path has here, or NOTHING if they differ.


@dataclass(frozen=True, eq=False)
class Opaque(AbstractValue):
    """Something that has no run-time form. So is a `Poison`, and `NOTHING` itself."""


@dataclass(frozen=True, eq=False)
class Array(AbstractValue):
    shape: tuple[Any, ...]
    dtype: Any
    weak: bool
    is_python: bool = False
    is_numpy: bool = False
    is_exact: bool = False  # A scalar that is Python's or NumPy's. `dtype` is that of its twin.
    bounds: Bounds | None = None  # Of a Python integer.
    is_contiguous: bool = True  # As for a root.
    union: Union | None = None  # Of a number.

    @property
    def aval(self) -> core.ShapedArray:
        return core.ShapedArray(self.shape, self.dtype, weak_type=self.weak)

    @property
    def least_shape(self) -> tuple[Dim, ...]:
        return tuple(0 if symbols.is_existential(dim) else dim for dim in self.shape)

    def has_type_of(self, other: "Array") -> bool:
        """Python's integers are of one type, however many bits they need."""
        are_integers = self.is_python and other.is_python and self.dtype.kind == "i"
        is_alike = (
            self.dtype.kind == other.dtype.kind if are_integers else self.dtype == other.dtype
        )
        return is_alike and self.is_python == other.is_python

    def convert(self, value: Operand) -> jax.Array:
        """`value` as an array of this type. A single number fills it."""
        is_number = not self.shape or not getattr(value, "shape", ())
        array = (widths.converted if is_number else cast)(value, self.dtype, self.weak)
        if self.shape and not array.shape:
            array = jax.lax.broadcast_in_dim(array, self.least_shape, ())
        return symbols.retyped(array, self.shape)

    def held(self, carried: jax.Array) -> jax.Array:
        """What a variable holds for a new scalar of this type."""
        has_twin = self.is_exact and not (
            self.is_python and self.dtype == default_dtype(self.dtype)
        )
        value = widths.paired(carried) if has_twin else carried
        bounds = self.bounds or numbers.facts(value).bounds
        return numbers.amend(value, is_python=self.is_python, bounds=bounds, union=self.union)

    @property
    def as_items(self) -> "Array":
        """This type for the items of an array, which have no twins and no bounds."""
        dtype = dtypes.canonicalize_dtype(self.dtype, True) if self.is_exact else self.dtype
        return replace(self, dtype=dtype, is_exact=False, bounds=None, union=None)


@dataclass(frozen=True, eq=False)
class Tree(AbstractValue):
    structure: Any
    children: tuple[AbstractValue, ...]
    sites: Sites = frozenset()  # Where the containers that it stands for were made.


@dataclass(frozen=True, eq=False)
class Optional(AbstractValue):
    inner: AbstractValue
    absent: Any


@dataclass(frozen=True, eq=False)
class OneOf(AbstractValue):
    options: tuple[Any, ...]
    poison: Poison


@dataclass(frozen=True, eq=False)
class Either(AbstractValue):
    """A `Tagged` number."""

    options: tuple[Array, ...]
    label: str


def loosened(kind: AbstractValue) -> AbstractValue:
    """`kind`, with every array in it left to run time."""
    if isinstance(kind, Tree):
        return replace(kind, origin=NOTHING, children=tuple(map(loosened, kind.children)))
    if isinstance(kind, Optional):
        return Optional(NOTHING, loosened(kind.inner), kind.absent)
    return replace(kind, origin=NOTHING) if isinstance(kind, Array | OneOf | Either) else kind


def widened(kind: AbstractValue) -> AbstractValue:
    """`kind` for a loop to carry: a Python integer is a count, or has all of 64 bits."""
    if kind.origin is not NOTHING:
        return kind
    if isinstance(kind, Tree) and not isinstance(kind.structure, Stacked):
        children = tuple(map(widened, kind.children))
        is_same = all(a is b for a, b in zip(children, kind.children))
        return kind if is_same else replace(kind, children=children)
    if isinstance(kind, Optional):
        return kind if (inner := widened(kind.inner)) is kind.inner else replace(kind, inner=inner)
    if isinstance(kind, Either):
        options = tuple(map(_widened_number, kind.options))
        is_same = all(a is b for a, b in zip(options, kind.options))
        return kind if is_same else replace(kind, options=options)
    return _widened_number(kind) if isinstance(kind, Array) else kind


def _widened_number(kind: Array) -> Array:
    if kind.bounds is None:
        return kind
    bounds = COUNT if intervals.contains(COUNT, kind.bounds) else intervals.limits_of(np.int64)
    return kind if bounds == kind.bounds else replace(kind, dtype=np.dtype(np.int64), bounds=bounds)


def without_unions(kind: AbstractValue) -> AbstractValue:
    if kind.origin is not NOTHING:
        return kind
    if isinstance(kind, Tree):
        return replace(kind, children=tuple(map(without_unions, kind.children)))
    if isinstance(kind, Optional):
        return replace(kind, inner=without_unions(kind.inner))
    return replace(kind, union=None) if isinstance(kind, Array) else kind


def parts(kind: AbstractValue) -> Iterator[AbstractValue]:
    """`kind` and those in it that do not stand for one known object."""
    yield kind
    if kind.origin is NOTHING:
        for child in getattr(kind, "children", [kind.inner] if isinstance(kind, Optional) else []):
            yield from parts(child)


def promotes(a: AbstractValue, b: AbstractValue) -> bool:
    """Whether a join of the two gives some number or array a type in which it acts otherwise."""
    if isinstance(a, Tree) and isinstance(b, Tree) and len(a.children) == len(b.children):
        return any(map(promotes, a.children, b.children))
    if not isinstance(a, Array) or not isinstance(b, Array):
        return False
    return not (_suits(a, b) or _suits(b, a))


def _suits(kind: Array, other: Array) -> bool:
    """A weak number is meant to take the type of what it meets, if that can hold it."""
    if not kind.weak or not is_kind(other, "iufc"):
        return kind.dtype == other.dtype
    is_large = type(kind.origin) is int and not intervals.contains(
        exact_range(other.dtype), kind.bounds
    )
    return not is_large and (is_kind(kind, "iu") or is_kind(other, "fc"))


def is_resized(kind: AbstractValue) -> bool:
    """Whether the size of some array differs between paths."""
    arrays = (part for part in parts(kind) if isinstance(part, Array) and part.origin is NOTHING)
    return any(symbols.is_existential(dim) for array in arrays for dim in array.shape)


def depends_on_path(kind: AbstractValue) -> bool:
    """Whether the very type of a value differs between paths."""
    return any(
        isinstance(part.origin, Poison)
        or isinstance(part, OneOf)
        or (isinstance(part, Optional) and part.absent is not UNBOUND)
        for part in parts(kind)
        if not isinstance(part.origin, Maybe | Choice)
    )
