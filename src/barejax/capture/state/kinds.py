"""The one place where values from several paths are joined.

A kind is the type of what a slot holds: the part that is known while tracing. Joining takes
the kind of the value on each path, unifies them, packs each value into arrays of that kind for
JAX to choose from or carry, and unpacks the outcome.
"""

import copy
import enum
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import ModuleType, NoneType
from typing import Any

import jax
import numpy as np

from barejax.capture.sized import symbols
from barejax.capture.state import numbers, owners
from barejax.capture.state.buffers import buffer_of
from barejax.capture.state.reading import flatten_once
from barejax.capture.state.region import Region
from barejax.capture.state.session import current
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    NOTHING,
    PYTHON_NUMBERS,
    SCALAR,
    UNBOUND,
    Choice,
    Conflict,
    Dimension,
    GrowingList,
    Maybe,
    Rows,
    Tracer,
    default_dtype,
    is_array,
    is_growing,
    is_kind,
    is_numeric,
    type_text,
)
from barejax.core.errors import caller_location
from barejax.core.jax_internals import core, dtypes

_EQUAL_IS_SAME = (str, bytes, range, np.dtype, frozenset, slice)


@dataclass(frozen=True, eq=False)
class Kind:
    origin: Any  # The object that every path has here, or NOTHING if they differ.


@dataclass(frozen=True, eq=False)
class Opaque(Kind):
    """Something that has no run-time form. So is a `Conflict`, and `NOTHING` itself."""


@dataclass(frozen=True, eq=False)
class Array(Kind):
    shape: tuple[Any, ...]
    dtype: Any
    weak: bool
    is_python: bool = False
    is_numpy: bool = False

    @property
    def aval(self) -> Any:
        return core.ShapedArray(self.shape, self.dtype, weak_type=self.weak)


@dataclass(frozen=True, eq=False)
class Tree(Kind):
    structure: Any
    children: tuple[Kind, ...]


@dataclass(frozen=True, eq=False)
class Optional(Kind):
    inner: Kind
    absent: Any


@dataclass(frozen=True, eq=False)
class OneOf(Kind):
    options: tuple[Any, ...]
    conflict: Conflict


_MOST_OPTIONS = 12


@dataclass(frozen=True)
class _Fields:
    """The structure of a dict, whose order a pytree would lose, or of one of the user's objects."""

    cls: type
    names: tuple[Any, ...]
    example: Any = field(compare=False)

    def unflatten(self, children: list[Any]) -> Any:
        made = copy.copy(self.example) if issubclass(self.cls, dict) else object.__new__(self.cls)
        owners.restore(made, dict(zip(self.names, children)))
        return made


Layout = Any  # Of a list's items: None for an array, else a structure and its children's layouts.


@dataclass(frozen=True)
class Stacked:
    """The structure of a list of run-time length. Its children are its columns."""

    layout: Layout

    def unflatten(self, columns: list[Any]) -> list[Any]:
        memory, length = current().memory, columns[0].shape[0]
        memory.indirect = memory.has_growing_lists = True
        for position, column in enumerate(columns):
            columns[position] = symbols.retyped(column, (length, *column.shape[1:]))
            memory.buffers[id(columns[position])] = columns[position], buffer_of(column)
            buffer_of(column).origin = buffer_of(column).value = columns[position]
        return [Rows(tuple(columns), self.layout)]


def _take_apart(value: Any) -> tuple[list[Any], Any]:
    if is_growing(value):
        return list(value[0].value), Stacked(value[0].layout)
    if value is None or isinstance(value, (str, type, enum.Enum, Conflict)):
        return [], None
    if not isinstance(value, dict):
        children, structure = flatten_once(value)
        is_plain = owners.is_users_class(type(value)) and type(value).__new__ is object.__new__
        if structure is not None or not is_plain:
            return children, structure
    state = owners.snapshot(value)
    return list(state.values()), _Fields(type(value), tuple(state), value)


def children_of(value: Any, structure: Any) -> list[Any]:
    if isinstance(structure, _Fields):
        state = owners.snapshot(value)
        return [state[name] for name in structure.names]
    return flatten_once(value)[0]


def describe(value: Any, region: Region | None = None, outer: tuple[int, ...] = ()) -> Kind:
    """The kind of `value`, as the code after `region` may know it."""
    if isinstance(value, GrowingList):
        value = value.value
    if isinstance(value, Maybe):
        is_inner = region is not None and region.made(value.present)
        inner = describe(value.value, region, outer)
        return Optional(NOTHING if is_inner else value, inner, value.absent)
    if isinstance(value, Choice):
        is_inner = region is not None and region.made(value.index)
        return OneOf(NOTHING if is_inner else value, value.options, value.conflict)
    if is_numeric(value):
        return _describe_array(value, region)
    if is_marked(value):
        cause = "a string that holds a run-time value cannot leave the branch or loop that made it"
        return Opaque(
            Conflict(cause, "Print it there, or keep the value itself.", caller_location())
        )
    children, structure = _take_apart(value) if id(value) not in outer else ([], None)
    if structure is None:
        return Opaque(value)
    kinds = tuple(describe(child, region, (*outer, id(value))) for child in children)
    return Tree(value, structure, kinds)


def _describe_array(value: Any, region: Region | None) -> Kind:
    if is_array(value):
        buffer = buffer_of(value)
        if isinstance(buffer.root.value, Conflict):
            return Opaque(buffer.root.value)
        is_inner = region is not None and any(map(region.made, (value, buffer, buffer.root)))
        dtype = (
            value.dtype
            if isinstance(value, Tracer)
            else dtypes.canonicalize_dtype(value.dtype, True)
        )
        weak = bool(getattr(value, "weak_type", False))
        origin = NOTHING if is_inner else buffer.origin
        shape = tuple(
            symbols.loose() if region is not None and symbols.is_bound_in(region, dim) else dim
            for dim in value.shape
        )
        return Array(origin, shape, dtype, weak, is_numpy=buffer.root.is_numpy)
    if isinstance(value, Dimension):
        return Array(value, (), default_dtype(int), True, is_python=True)
    if type(value) in PYTHON_NUMBERS:
        return Array(value, (), default_dtype(type(value)), type(value) is not bool, is_python=True)
    aval = jax.typeof(value)
    origin = NOTHING if region is not None and region.made(value) else value
    return Array(origin, (), aval.dtype, aval.weak_type, numbers.facts(value).is_python)


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return a is not NOTHING
    if type(a) is not type(b):
        return False
    if isinstance(a, (*PYTHON_NUMBERS, np.generic, Dimension)):
        return repr(a) == repr(b)
    return isinstance(a, _EQUAL_IS_SAME) and bool(a == b)


def _is(kind: Kind, value: Any) -> bool:
    return isinstance(kind, Opaque) and kind.origin is value


def _exported(kind: Kind) -> Kind:
    """`kind`, for a value that only one path has: containers of its arrays must be rebuilt."""
    if isinstance(kind, Optional) and kind.origin is NOTHING:
        return replace(kind, inner=_exported(kind.inner))
    if isinstance(kind, Tree):
        children = tuple(map(_exported, kind.children))
        if any(child.origin is NOTHING and not isinstance(child, Opaque) for child in children):
            return Tree(NOTHING, kind.structure, children)
    return kind


def loosened(kind: Kind) -> Kind:
    """`kind`, with every array in it left to run time."""
    if isinstance(kind, Tree):
        return Tree(NOTHING, kind.structure, tuple(map(loosened, kind.children)))
    if isinstance(kind, Optional):
        return Optional(NOTHING, loosened(kind.inner), kind.absent)
    return replace(kind, origin=NOTHING) if isinstance(kind, Array | OneOf) else kind


def unify(a: Kind, b: Kind, label: str) -> Kind:
    """The kind that holds both. That is `a` itself if `a` does."""
    if is_same(a.origin, b.origin) or _is(b, NOTHING) or isinstance(a.origin, Conflict):
        return a
    if _is(a, NOTHING) or isinstance(b.origin, Conflict):
        return _exported(b)
    for absent in (UNBOUND, None, SCALAR):
        if _may_be(a, absent) or _may_be(b, absent):
            inner = unify(_without(a, absent), _without(b, absent), label)
            if isinstance(inner.origin, Conflict):
                return inner
            if absent is SCALAR and is_resized(inner):
                return _conflict(Opaque(0), inner, label)
            settled = isinstance(a, Optional) and a.origin is NOTHING and a.inner is inner
            return (
                a if settled and _may_be(a, absent) else Optional(NOTHING, _exported(inner), absent)
            )
    if isinstance(a, Array) and isinstance(b, Array):
        return _unify_arrays(a, b, label)
    if isinstance(a, Tree) and isinstance(b, Tree) and (others := _aligned(a, b)) is not None:
        children = tuple(unify(x, y, label) for x, y in zip(a.children, others))
        settled = a.origin is NOTHING and all(x is y for x, y in zip(children, a.children))
        return a if settled else Tree(NOTHING, a.structure, children)
    return unify_lists(a, b) or _unify_constants(a, b, label)


def unify_lists(a: Kind, b: Kind, is_exact: bool = True) -> Tree | None:
    """The kind of a list of any length, if the items of `a` and `b` can be rows of arrays.

    Unless `is_exact`, the items' sizes that come from the data are left to a run-time check.
    """
    if not _is_list(a) or not _is_list(b):
        return None
    rows = [*_rows(a), *_rows(b)]
    if not rows or not rows[0][1] or any(layout != rows[0][0] for layout, _ in rows):
        return None
    columns = []
    for cells in zip(*(cells for _, cells in rows)):
        cell = cells[0]
        if not all(isinstance(other, Array) for other in cells):
            return None
        for other in cells:
            if len(other.shape) != len(cell.shape):
                return None
            for sizes in zip(cell.shape, other.shape):
                is_open = not is_exact and any(map(symbols.is_from_data, sizes))
                if symbols.is_loose(sizes[1]) or not (is_open or core.definitely_equal(*sizes)):
                    return None
            cell = _unify_arrays(cell, replace(other, shape=cell.shape), "")
            if not isinstance(cell, Array):
                return None
        columns.append(replace(cell, shape=(symbols.loose(), *cell.shape)))
    joined = Tree(NOTHING, Stacked(rows[0][0]), tuple(columns))
    return a if _covers(a, joined) else joined  # type: ignore[return-value]


def _is_list(kind: Kind) -> bool:
    structure: Any = getattr(kind, "structure", None)
    is_node = isinstance(structure, jax.tree_util.PyTreeDef)
    return isinstance(structure, Stacked) or (is_node and structure.node_data()[0] is list)


def _rows(kind: Any) -> list[tuple[Layout, list[Any]]]:
    """For the items of a list, their layouts and the kinds of their arrays."""

    def taken_apart(item: Kind) -> tuple[Layout, list[Any]]:
        if not isinstance(item, Tree) or isinstance(item.structure, Stacked):
            return None, [item]
        inner = [taken_apart(child) for child in item.children]
        layout = item.structure, tuple(layout for layout, _ in inner)
        return layout, [cell for _, cells in inner for cell in cells]

    if not isinstance(kind.structure, Stacked):
        return [taken_apart(item) for item in kind.children]
    cells = [replace(c, shape=c.shape[1:]) if isinstance(c, Array) else c for c in kind.children]
    return [(kind.structure.layout, cells)]


def _covers(kind: Any, other: Any) -> bool:
    """Whether `kind` is that of a list of any length, whose columns have the types of `other`."""
    if kind.origin is not NOTHING or not isinstance(kind.structure, Stacked):
        return False
    return all(
        own.origin is NOTHING
        and symbols.is_loose(own.shape[0])
        and (own.dtype, own.weak) == (new.dtype, new.weak)
        for own, new in zip(kind.children, other.children)
    )


def _options(kind: Kind) -> tuple[Any, ...]:
    """The constants that `kind` may be, if they are of a sort that lasts from trace to trace."""
    if isinstance(kind, OneOf):
        return kind.options
    value = kind.origin
    is_function = callable(value) and hasattr(value, "__qualname__")
    is_function |= type(value).__module__.startswith(("jax", "numpy")) and callable(value)
    is_method = not isinstance(getattr(value, "__self__", None), ModuleType | NoneType)
    lasts = isinstance(value, str | enum.Enum) or (is_function and not is_method)
    return (value,) if isinstance(kind, Opaque) and lasts else ()


def _unify_constants(a: Kind, b: Kind, label: str) -> Kind:
    first, second = _options(a), _options(b)
    options = (*first, *(x for x in second if not any(is_same(x, known) for known in first)))
    if not first or not second or len(options) > _MOST_OPTIONS:
        return _conflict(a, b, label)
    if isinstance(a, OneOf):
        is_settled = a.origin is NOTHING and len(options) == len(first)
        return a if is_settled else OneOf(NOTHING, options, a.conflict)
    return OneOf(NOTHING, options, _conflict(a, b, label).origin)


def _may_be(kind: Kind, absent: Any) -> bool:
    return _is(kind, absent) or (isinstance(kind, Optional) and kind.absent is absent)


def _without(kind: Kind, absent: Any) -> Kind:
    if not _may_be(kind, absent):
        return kind
    return kind.inner if isinstance(kind, Optional) else Opaque(NOTHING)


def _aligned(a: Tree, b: Tree) -> tuple[Kind, ...] | None:
    """The children of `b` in the order of those of `a`, if the two have the same structure."""
    first, second = a.structure, b.structure
    if not isinstance(first, _Fields) or not isinstance(second, _Fields):
        return b.children if type(first) is type(second) and first == second else None
    if first.cls is not second.cls or set(first.names) != set(second.names):
        return None
    by_name = dict(zip(second.names, b.children))
    return tuple(by_name[name] for name in first.names)


def _promoted_as(kind: Array, other: Array) -> Any:
    """JAX takes only Python's own types as weak. A constant that `other` cannot hold is not."""
    if type(kind.origin) is int and is_kind(other, "iu"):
        limits = np.iinfo(other.dtype)
        if not limits.min <= kind.origin <= limits.max:
            return kind.dtype
    numbers = {"i": int, "f": float, "c": complex}
    return numbers.get(kind.dtype.kind, kind.dtype) if kind.weak else kind.dtype


def _unify_arrays(a: Array, b: Array, label: str) -> Kind:
    dtype, weak = a.dtype, a.weak
    if (a.dtype, a.weak) != (b.dtype, b.weak):
        if any(dtypes.issubdtype(kind.dtype, dtypes.extended) for kind in (a, b)):
            return _conflict(a, b, label)
        with jax.numpy_dtype_promotion("standard"):
            dtype, weak = dtypes.result_type(
                _promoted_as(a, b), _promoted_as(b, a), return_weak_type_flag=True
            )
    python, numpy = a.is_python and b.is_python, a.is_numpy or b.is_numpy
    if len(a.shape) != len(b.shape):
        # `total = 0`, to which arrays are then added.
        if any(not kind.shape and kind.weak for kind in (a, b)):
            array = Array(NOTHING, a.shape or b.shape, dtype, weak)
            if not is_resized(array):
                return Optional(NOTHING, array, SCALAR)
        return _conflict(a, b, label)
    joined = dtype, weak, python, numpy
    shape = tuple(
        size if symbols.is_loose(size) or core.definitely_equal(size, other) else symbols.loose()
        for size, other in zip(a.shape, b.shape)
    )
    is_same_type = joined == (a.dtype, a.weak, a.is_python, a.is_numpy)
    if a.origin is NOTHING and is_same_type and core.definitely_equal_shape(shape, a.shape):
        return a
    return Array(NOTHING, shape, *joined)


def _text(kind: Kind) -> str:
    if isinstance(kind, Array):
        return type_text(kind.shape, kind.dtype)
    if isinstance(kind, OneOf):
        return _text(Opaque(kind.options[0]))
    if isinstance(kind, Tree):
        structure = kind.structure
        if isinstance(structure, Stacked):
            return "a list of run-time length"
        cls = structure.cls if isinstance(structure, _Fields) else structure.node_data()[0]
        return f"a {cls.__name__} of {len(kind.children)}"
    return getattr(kind.origin, "__name__", None) or repr(kind.origin)


def _conflict(a: Kind, b: Kind, label: str) -> Kind:
    cause = f"{label} is {_text(a)} on one run-time path and {_text(b)} on another"
    remedy = "Give it the same structure and number of axes on every path."
    if any(map(is_resized, (a, b))):
        remedy = "Start from an array, such as `jnp.zeros(n)`, with as many axes as it has later."
    if _is_list(a) and _is_list(b):
        remedy = "A list can differ in length if it holds numbers, or arrays of one shape."
    return Opaque(Conflict(cause, remedy, caller_location()))


def parts(kind: Kind) -> Iterator[Kind]:
    """`kind` and those in it that do not stand for one known object."""
    yield kind
    if kind.origin is NOTHING:
        for child in getattr(kind, "children", [kind.inner] if isinstance(kind, Optional) else []):
            yield from parts(child)


def is_resized(kind: Kind) -> bool:
    """Whether the size of some array differs between paths."""
    arrays = (part for part in parts(kind) if isinstance(part, Array) and part.origin is NOTHING)
    return any(symbols.is_loose(dim) for array in arrays for dim in array.shape)


def depends_on_path(kind: Kind) -> bool:
    """Whether the very type of a value differs between paths."""
    return any(
        isinstance(part.origin, Conflict)
        or isinstance(part, OneOf)
        or (isinstance(part, Optional) and part.absent is not UNBOUND)
        for part in parts(kind)
        if not isinstance(part.origin, Maybe | Choice)
    )
