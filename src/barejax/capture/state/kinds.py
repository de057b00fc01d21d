"""The one place where values from several paths are joined.

A kind is the type of what a slot holds: the part that is known while tracing. Joining takes
the kind of the value on each path, unifies them, packs each value into arrays of that kind for
JAX to choose from or carry, and unpacks the outcome.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.state import numbers, owners
from barejax.capture.state.buffers import Buffer, buffer_of, fresh
from barejax.capture.state.reading import flatten_once, read
from barejax.capture.state.region import Region
from barejax.capture.state.session import Speculation, current
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    NOTHING,
    PYTHON_NUMBERS,
    SCALAR,
    UNBOUND,
    Conflict,
    Dimension,
    Maybe,
    Tracer,
    cast,
    default_dtype,
    is_array,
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


_FLAG = Array(NOTHING, (), np.dtype(bool), False)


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


@dataclass
class Packed:
    """The arrays of some values, and what each array or container may be the same object as."""

    arrays: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # What each array was made from.
    roots: list[Buffer | None] = field(default_factory=list)
    sources: list[set[Buffer]] = field(default_factory=list)
    containers: list[Any] = field(default_factory=list)

    def add(self, value: Any, kind: Array, root: Buffer | None = None) -> None:
        array = cast(value, kind.dtype, kind.weak)
        is_number = kind.shape and not array.shape
        self.arrays.append(jax.lax.broadcast(array, kind.shape) if is_number else array)
        self.values.append(value)
        self.roots.append(root)
        self.sources.append({root, *root.aliases} if root else set())


def _take_apart(value: Any) -> tuple[list[Any], Any]:
    if value is None or isinstance(value, (str, type, Conflict)):
        return [], None
    if not isinstance(value, dict):
        children, structure = flatten_once(value)
        is_plain = owners.is_users_class(type(value)) and type(value).__new__ is object.__new__
        if structure is not None or not is_plain:
            return children, structure
    state = owners.snapshot(value)
    return list(state.values()), _Fields(type(value), tuple(state), value)


def _children(value: Any, structure: Any) -> list[Any]:
    if isinstance(structure, _Fields):
        state = owners.snapshot(value)
        return [state[name] for name in structure.names]
    return flatten_once(value)[0]


def describe(value: Any, region: Region | None = None, outer: tuple[int, ...] = ()) -> Kind:
    """The kind of `value`, as the code after `region` may know it."""
    if isinstance(value, Maybe):
        is_inner = region is not None and region.made(value.present)
        inner = describe(value.value, region, outer)
        return Optional(NOTHING if is_inner else value, inner, value.absent)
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
        return Array(origin, value.shape, dtype, weak, is_numpy=buffer.root.is_numpy)
    if isinstance(value, Dimension):
        return Array(value, (), default_dtype(int), True, is_python=True)
    if type(value) in PYTHON_NUMBERS:
        return Array(value, (), default_dtype(type(value)), type(value) is not bool, is_python=True)
    aval = jax.typeof(value)
    origin = NOTHING if region is not None and region.made(value) else value
    return Array(origin, (), aval.dtype, aval.weak_type, numbers.facts(value).is_python)


def _same(a: Any, b: Any) -> bool:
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
    return replace(kind, origin=NOTHING) if isinstance(kind, Array) else kind


def unify(a: Kind, b: Kind, label: str) -> Kind:
    """The kind that holds both. That is `a` itself if `a` does."""
    if _same(a.origin, b.origin) or _is(b, NOTHING) or isinstance(a.origin, Conflict):
        return a
    if _is(a, NOTHING) or isinstance(b.origin, Conflict):
        return _exported(b)
    for absent in (UNBOUND, None, SCALAR):
        if _may_be(a, absent) or _may_be(b, absent):
            inner = unify(_without(a, absent), _without(b, absent), label)
            if isinstance(inner.origin, Conflict):
                return inner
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
    return _conflict(a, b, label)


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


def _unify_arrays(a: Array, b: Array, label: str) -> Kind:
    dtype, weak = a.dtype, a.weak
    if (a.dtype, a.weak) != (b.dtype, b.weak):
        if any(dtypes.issubdtype(kind.dtype, dtypes.extended) for kind in (a, b)):
            return _conflict(a, b, label)
        with jax.numpy_dtype_promotion("standard"):
            dtype, weak = dtypes.result_type(a.aval, b.aval, return_weak_type_flag=True)
    python, numpy = a.is_python and b.is_python, a.is_numpy or b.is_numpy
    if not core.definitely_equal_shape(a.shape, b.shape):
        # `total = 0`, to which arrays are then added.
        if any(not kind.shape and kind.weak for kind in (a, b)):
            return Optional(NOTHING, Array(NOTHING, a.shape or b.shape, dtype, weak), SCALAR)
        return _conflict(a, b, label)
    joined = dtype, weak, python, numpy
    if a.origin is NOTHING and joined == (a.dtype, a.weak, a.is_python, a.is_numpy):
        return a
    return Array(NOTHING, a.shape, *joined)


def _text(kind: Kind) -> str:
    if isinstance(kind, Array):
        return type_text(kind.shape, kind.dtype)
    if isinstance(kind, Tree):
        structure = kind.structure
        cls = structure.cls if isinstance(structure, _Fields) else structure.node_data()[0]
        return f"a {cls.__name__} of {len(kind.children)}"
    return getattr(kind.origin, "__name__", None) or repr(kind.origin)


def _conflict(a: Kind, b: Kind, label: str) -> Kind:
    cause = f"{label} is {_text(a)} on one run-time path and {_text(b)} on another"
    remedy = "Give it the same shape and structure on every path; only numbers can differ."
    return Opaque(Conflict(cause, remedy, caller_location()))


def parts(kind: Kind) -> Iterator[Kind]:
    """`kind` and those in it that do not stand for one known object."""
    yield kind
    if kind.origin is NOTHING:
        for child in getattr(kind, "children", [kind.inner] if isinstance(kind, Optional) else []):
            yield from parts(child)


def depends_on_path(kind: Kind) -> bool:
    """Whether the very type of a value differs between paths."""
    return any(
        isinstance(part.origin, Conflict)
        or (isinstance(part, Optional) and part.absent is not UNBOUND)
        for part in parts(kind)
        if not isinstance(part.origin, Maybe)
    )


def avals(kind: Kind) -> list[Any]:
    """The types of the arrays that `pack` gives."""
    varying = [part for part in parts(kind) if part.origin is NOTHING]
    return [
        (p if isinstance(p, Array) else _FLAG).aval
        for p in varying
        if isinstance(p, Array | Optional)
    ]


def pack(kind: Kind, value: Any, packed: Packed) -> None:
    if kind.origin is not NOTHING:
        return
    if isinstance(kind, Optional):
        _pack_optional(kind, value, packed)
    elif isinstance(kind, Tree):
        is_blank = value is NOTHING
        packed.containers.append(value)
        children = [value] * len(kind.children) if is_blank else _children(value, kind.structure)
        for child_kind, child in zip(kind.children, children):
            pack(child_kind, child, packed)
    elif isinstance(kind, Array):
        if value is not NOTHING:
            packed.add(read(value), kind, buffer_of(value).root if is_array(value) else None)
        elif dtypes.issubdtype(kind.dtype, dtypes.extended):
            packed.add(jnp.zeros(kind.shape, kind.dtype), kind)
        else:
            packed.add(np.zeros((), kind.dtype), kind)


def _pack_optional(kind: Optional, value: Any, packed: Packed) -> None:
    if isinstance(value, Maybe) and value.absent is kind.absent:
        present, value = value.present, value.value
    elif kind.absent is SCALAR:
        present = is_array(value)
    else:
        present = value is not kind.absent and value is not NOTHING
        value = value if present else NOTHING
    packed.add(present, _FLAG)
    pack(kind.inner, value, packed)


@dataclass
class Unpacker:
    """Builds values from a run of arrays, each with an identity of its own."""

    arrays: Iterator[Any]
    loop: Speculation | None = None
    buffers: list[Buffer | None] = field(default_factory=list)
    containers: list[Any] = field(default_factory=list)

    def unpack(self, kind: Kind, label: str, is_storage: bool = False) -> Any:
        memory = current().memory
        if isinstance(kind, Opaque) or kind.origin is not NOTHING:
            memory.indirect |= isinstance(kind.origin, Conflict)
            return kind.origin
        if isinstance(kind, Tree):
            position = len(self.containers)
            self.containers.append(None)
            children = [self.unpack(child, label) for child in kind.children]
            self.containers[position] = kind.structure.unflatten(children)
            return self.containers[position]
        array = next(self.arrays)
        self.buffers.append(None)
        if isinstance(kind, Optional):
            memory.indirect = True
            return Maybe(
                self.unpack(kind.inner, label), array, kind.absent, label, caller_location()
            )
        assert isinstance(kind, Array)
        # JAX hands back the very array that went in, where a loop or branch leaves it alone.
        if id(array) in memory.buffers or id(array) in memory.numbers:
            array = fresh(array)
        if not kind.shape:
            return numbers.note(
                array, is_python=kind.is_python, loop=self.loop if kind.is_python else None
            )
        if not is_storage:
            self.buffers[-1] = buffer = buffer_of(array)
            buffer.is_numpy, buffer.is_local = kind.is_numpy, True
        return array
