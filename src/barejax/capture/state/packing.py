"""Values to arrays that JAX can choose from or carry, and back, as their kind lays them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.state import numbers
from barejax.capture.state.buffers import Buffer, buffer_of, fresh
from barejax.capture.state.kinds import (
    Array,
    Kind,
    OneOf,
    Opaque,
    Optional,
    Tree,
    children_of,
    is_same,
    parts,
)
from barejax.capture.state.reading import read
from barejax.capture.state.session import Speculation, current
from barejax.capture.state.values import (
    NOTHING,
    SCALAR,
    Choice,
    Conflict,
    Maybe,
    cast,
    is_array,
)
from barejax.core.errors import caller_location
from barejax.core.jax_internals import dtypes

_OPTION = Array(NOTHING, (), np.dtype(np.int32), False)
_FLAG = Array(NOTHING, (), np.dtype(bool), False)


@dataclass
class Packed:
    """The arrays of some values, and what each array or container may be the same object as."""

    arrays: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # What each array was made from.
    roots: list[Buffer | None] = field(default_factory=list)
    sources: list[set[Buffer]] = field(default_factory=list)
    containers: list[Any] = field(default_factory=list)

    def add(self, value: Any, kind: Array, root: Buffer | None = None) -> None:
        array = cast(_blank(kind) if value is NOTHING else value, kind.dtype, kind.weak)
        is_number = kind.shape and not array.shape
        self.arrays.append(jax.lax.broadcast(array, kind.shape) if is_number else array)
        self.values.append(value)
        self.roots.append(root)
        self.sources.append({root, *root.aliases} if root else set())


def avals(kind: Kind) -> list[Any]:
    """The types of the arrays that `pack` gives."""
    varying = [part for part in parts(kind) if part.origin is NOTHING]
    carriers: dict[type, Array] = {Optional: _FLAG, OneOf: _OPTION}
    arrays = [carriers.get(type(part), part) for part in varying]
    return [array.aval for array in arrays if isinstance(array, Array)]


def pack(kind: Kind, value: Any, packed: Packed) -> None:
    if kind.origin is not NOTHING:
        return
    if isinstance(kind, Optional):
        _pack_optional(kind, value, packed)
    elif isinstance(kind, OneOf):
        packed.add(_option_number(kind, value), _OPTION)
    elif isinstance(kind, Tree):
        is_blank = value is NOTHING
        packed.containers.append(value)
        children = [value] * len(kind.children) if is_blank else children_of(value, kind.structure)
        for child_kind, child in zip(kind.children, children):
            pack(child_kind, child, packed)
    elif isinstance(kind, Array):
        packed.add(read(value), kind, buffer_of(value).root if is_array(value) else None)


def _blank(kind: Array) -> Any:
    is_extended = dtypes.issubdtype(kind.dtype, dtypes.extended)
    return jnp.zeros(kind.shape, kind.dtype) if is_extended else np.zeros((), kind.dtype)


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
    if isinstance(value, Maybe) and value.absent is kind.absent:
        present, value = value.present, value.value
    elif kind.absent is SCALAR:
        present = is_array(value)
    else:
        present = value is not kind.absent and value is not NOTHING
        value = value if present else NOTHING
    packed.add(present, _FLAG)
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
    made: dict[Any, Any] = field(default_factory=dict)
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
        if isinstance(kind, OneOf):
            memory.indirect = True
            return Choice(kind.options, array, kind.conflict)
        assert isinstance(kind, Array)
        # JAX hands back the very array that went in, where a loop or branch leaves it alone.
        if id(array) in memory.buffers or id(array) in memory.numbers:
            array = fresh(array)
        if not kind.shape:
            return numbers.note(
                array, is_python=kind.is_python, loop=self.loop if kind.is_python else None
            )
        key = self.keys[len(self.buffers) - 1] if self.keys else None
        if key is not None and self.made.setdefault(key, array) is not array:
            return self.made[key]
        if not is_storage:
            self.buffers[-1] = buffer = buffer_of(array)
            buffer.is_numpy, buffer.is_local = kind.is_numpy, True
        return array
