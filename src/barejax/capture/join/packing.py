"""Values to arrays that JAX can choose from or carry, and back, as their kind lays them out."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.buffers import Buffer, buffer_of, fresh
from barejax.capture.arrays.reading import read
from barejax.capture.join import stacks
from barejax.capture.join.abstract import (
    AbstractValue,
    Array,
    OneOf,
    Opaque,
    Optional,
    Tree,
    is_resized,
    is_same,
    parts,
)
from barejax.capture.join.structures import Stacked, children_of
from barejax.capture.state import numbers, symbols
from barejax.capture.state.failures import check
from barejax.capture.state.owners import Heap
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import (
    NOTHING,
    SCALAR,
    Choice,
    Maybe,
    Poison,
    Tracer,
    cast,
    is_array,
    is_integer,
    is_kind,
)
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import dtypes

_NUMBER = Array(NOTHING, (), np.dtype(np.int32), False)
_NO_TAG = -1
_FLAG = Array(NOTHING, (), np.dtype(bool), False)


@dataclass
class Packed:
    """The arrays of some values, and what each array or container may be the same object as."""

    arrays: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # What each array was made from.
    roots: list[Buffer | None] = field(default_factory=list)
    sources: list[set[Buffer]] = field(default_factory=list)
    containers: list[Any] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)  # The positions of tags, each before its array.

    def add(self, value: Any, kind: Array, root: Buffer | None = None) -> None:
        if is_integer(value) and is_kind(kind, "iu"):
            _check_fits(value, kind.dtype)
        array = cast(_blank(kind) if value is NOTHING else value, kind.dtype, kind.weak)
        if kind.shape and not array.shape:
            array = jax.lax.broadcast(array, _least_shape(kind))
        self.arrays.append(symbols.retyped(array, kind.shape))
        self.values.append(value)
        self.roots.append(root)
        self.sources.append({root, *root.aliases} if root else set())


def _check_fits(value: Any, dtype: Any) -> None:
    """A Python integer takes the type that other paths have, which may be narrower."""
    limits = np.iinfo(dtype)
    cause = f"this Python integer does not fit in the {dtype} that it is on other paths"
    error = CompileError(cause, caller_location(), "Convert the other value with `int(...)`.")
    if type(value) is int and not limits.min <= value <= limits.max:
        raise error
    is_narrowed = isinstance(value, Tracer) and value.aval.weak_type and value.dtype != dtype
    if is_narrowed and not numbers.within(value, limits.min, limits.max):
        check(cast(cast(value, dtype), value.dtype) != value, lambda: error)


def avals(kind: AbstractValue) -> list[Any]:
    """The types of the arrays that `pack` gives."""
    varying = [part for part in parts(kind) if part.origin is NOTHING]
    return [array.aval for part in varying for array in _carriers(part)]


def _carriers(part: AbstractValue) -> list[Array]:
    if isinstance(part, Optional):
        return [_FLAG, _number_kind(part)] if part.absent is SCALAR else [_FLAG]
    if isinstance(part, Array):
        return [_NUMBER, part] if part.is_tagged else [part]
    return [_NUMBER] if isinstance(part, OneOf) else []


def _number_kind(kind: Any) -> Array:
    return Array(NOTHING, (), kind.inner.dtype, kind.inner.weak)


def pack(kind: AbstractValue, value: Any, packed: Packed) -> None:
    if kind.origin is not NOTHING:
        return
    if isinstance(kind, Optional):
        _pack_optional(kind, value, packed)
    elif isinstance(kind, OneOf):
        packed.add(_option_number(kind, value), _NUMBER)
    elif isinstance(kind, Tree):
        is_blank = value is NOTHING
        packed.containers.append(value)
        is_lost = any(isinstance(child.origin, Poison) for child in kind.children)
        if is_blank or (is_lost and isinstance(kind.structure, Stacked)):
            children = [NOTHING] * len(kind.children)
        elif isinstance(kind.structure, Stacked):
            children = stacks.columns(value, kind.structure.layout, kind.children)
        else:
            children = children_of(value, kind.structure)
        for child_kind, child in zip(kind.children, children):
            pack(child_kind, child, packed)
    elif isinstance(kind, Array):
        root = buffer_of(value).root if is_array(value) else None
        if kind.is_tagged:
            packed.tags.append(len(packed.arrays))
            packed.add(root.tag if root else _NO_TAG, _NUMBER)
        packed.add(read(value), kind, root)


def _blank(kind: Array) -> Any:
    is_extended = dtypes.issubdtype(kind.dtype, dtypes.extended)
    return jnp.zeros(_least_shape(kind), kind.dtype) if is_extended else np.zeros((), kind.dtype)


def _least_shape(kind: Array) -> list[Any]:
    return [0 if symbols.is_existential(dim) else dim for dim in kind.shape]


def _option_number(kind: OneOf, value: Any) -> Any:
    if not isinstance(value, Choice):
        return next((i for i, option in enumerate(kind.options) if is_same(option, value)), 0)
    positions = [_option_number(kind, option) for option in value.options]
    return (
        value.index
        if positions == list(range(len(positions)))
        else jnp.array(positions)[value.index]
    )


def _pack_optional(kind: Optional, value: Any, packed: Packed) -> None:
    number = NOTHING
    if isinstance(value, Maybe) and value.absent is kind.absent:
        present, value, number = value.present, value.value, value.number
    elif kind.absent is SCALAR:
        present = is_array(value)
        number = NOTHING if present else value
        value = NOTHING if is_resized(kind) and not present else value
    else:
        present = value is not kind.absent and value is not NOTHING
        value = value if present else NOTHING
    packed.add(present, _FLAG)
    if kind.absent is SCALAR:
        packed.add(number, _number_kind(kind))
    pack(kind.inner, value, packed)


def identity_keys(paths: Sequence[Packed]) -> list[Any]:
    """The `keys` of an `Unpacker` that joins `paths`."""

    def key(position: int) -> Any:
        ids = tuple(id(path.values[position]) if path.roots[position] else None for path in paths)
        has_scalar = any(not p.roots[position] and p.values[position] is not NOTHING for p in paths)
        return ids if any(ids) and not has_scalar else None

    return [key(position) for position in range(len(paths[0].arrays))]


@dataclass
class Unpacker:
    """Builds values from a run of arrays, each with an identity of its own."""

    arrays: Iterator[Any]
    loop: Speculation | None = None
    # For each array, what tells it apart: those with the same key are one array on every path.
    keys: Sequence[Any] = ()
    from_data: Container[int] = ()  # The positions that unrolling `loop` would not make constant.
    made: dict[Any, Any] = field(default_factory=dict)
    buffers: list[Buffer | None] = field(default_factory=list)
    containers: list[Any] = field(default_factory=list)
    shapes: list[tuple[Any, ...]] = field(default_factory=list)

    def unpack(self, kind: AbstractValue, label: str, is_storage: bool = False) -> Any:
        memory = Heap.current()
        if isinstance(kind, Opaque) or kind.origin is not NOTHING:
            memory.indirect |= isinstance(kind.origin, Poison)
            return kind.origin
        if isinstance(kind, Tree):
            position = len(self.containers)
            self.containers.append(None)
            children = [self.unpack(child, label) for child in kind.children]
            is_lost = isinstance(kind.structure, Stacked) and not all(map(is_array, children))
            lost = next((child for child in children if isinstance(child, Poison)), None)
            self.containers[position] = lost if is_lost else kind.structure.unflatten(children)
            return self.containers[position]
        tag = self._take() if isinstance(kind, Array) and kind.is_tagged else None
        array = self._take()
        if isinstance(kind, Optional):
            memory.indirect = True
            number = self._take() if kind.absent is SCALAR else None
            value = self.unpack(kind.inner, label)
            return Maybe(value, array, kind.absent, label, caller_location(), number)
        if isinstance(kind, OneOf):
            memory.indirect = True
            return Choice(kind.options, array, kind.poison)
        assert isinstance(kind, Array)
        # JAX hands back the very array that went in, where a loop or branch leaves it alone.
        if id(array) in memory.buffers or numbers.is_noted(array):
            array = fresh(array)
        if not kind.shape:
            is_constant = kind.is_python and len(self.buffers) - 1 not in self.from_data
            loop = self.loop if is_constant else None
            return numbers.note(array, is_python=kind.is_python, loop=loop)
        key = self.keys[len(self.buffers) - 1] if self.keys else None
        if key is not None and self.made.setdefault(key, array) is not array:
            return self.made[key]
        if not is_storage:
            self.buffers[-1] = buffer = buffer_of(array)
            buffer.is_numpy, buffer.is_local, buffer.tag = kind.is_numpy, True, tag
        return array

    def _take(self) -> Any:
        array = symbols.measured(next(self.arrays))
        self.shapes.append(array.shape)
        self.buffers.append(None)
        return array
