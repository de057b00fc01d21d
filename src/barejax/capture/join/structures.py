"""How containers and objects are taken apart for a join, and put together after it."""

import copy
import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from barejax.capture.arrays.reading import flatten_once
from barejax.capture.arrays.references import retyped_root
from barejax.capture.state import owners, reachability
from barejax.capture.state.allocation import Sites
from barejax.capture.state.encoding import encoded, is_time
from barejax.capture.state.owners import Heap
from barejax.capture.state.values import (
    Emulated,
    InPool,
    Poison,
    Pool,
    Progression,
    Rows,
    is_growing,
    is_traced,
)


@dataclass(frozen=True)
class Fields:
    """The structure of a dict, whose order a pytree would lose, or of one of the user's objects."""

    cls: type
    names: tuple[Any, ...]
    example: Any = field(compare=False)

    def unflatten(self, children: list[object]) -> object:
        made = copy.copy(self.example) if issubclass(self.cls, dict) else object.__new__(self.cls)
        owners.restore(made, dict(zip(self.names, children)))
        return made


@dataclass(frozen=True)
class Address:
    """The structure of a list or an array in a pool. Its children are `count` integers."""

    cls: type[InPool]
    pool: Pool
    count: int

    def unflatten(self, children: list[Any]) -> InPool:
        return self.cls(self.pool, tuple(children))


@dataclass(frozen=True)
class Stepping:
    """The structure of a `range`. Its children are its start, its step and its length."""

    cls = range

    def unflatten(self, children: list[Any]) -> range | Progression:
        start, step, length = children
        if any(map(is_traced, children)):
            return Progression(start, step, length)
        return range(start, start + step * length, step)


NULLABLE = "nullable"  # The structure of a flag and, unless every item is None, of what it guards.


@dataclass(frozen=True)
class LayoutNode:
    """The layout of the items of a list, if they are containers."""

    structure: Any
    children: tuple["Layout", ...]
    sites: Sites = field(default=frozenset(), compare=False)

    @property
    def pool(self) -> Pool | None:
        return self.structure.pool if isinstance(self.structure, Address) else None


Layout: TypeAlias = LayoutNode | None  # None for an array or a number.


def nodes(layout: Layout) -> Iterator[LayoutNode]:
    if layout:
        yield layout
        for child in layout.children:
            yield from nodes(child)


def is_pooled(layout: Layout) -> bool:
    return any(node.pool for node in nodes(layout))


def is_plain(layout: Layout) -> bool:
    """Whether the columns are just the arrays and numbers of the items."""
    return not any(node.pool or node.structure is NULLABLE for node in nodes(layout))


@dataclass(frozen=True)
class Stacked:
    """The structure of a list of run-time length. Its children are its columns."""

    layout: Layout

    def unflatten(self, columns: list[Any]) -> list[Any]:
        memory, length = Heap.current(), columns[0].shape[0]
        memory.indirect = memory.has_growing_lists = True
        columns = [retyped_root(column, (length, *column.shape[1:])) for column in columns]
        return [Rows(tuple(columns), self.layout)]


def take_apart(value: Any) -> tuple[list[object], object]:
    if is_growing(value):
        return list(value[0].value), Stacked(value[0].layout)
    if isinstance(value, InPool):
        return list(value.parts), Address(type(value), value.pool, len(value.parts))
    if (parts := _range_parts(value)) is not None:
        return parts, Stepping()
    if value is None or isinstance(value, (str, type, enum.Enum, Poison)):
        return [], None
    if not isinstance(value, dict):
        children, structure = flatten_once(encoded(value) if is_time(value) else value)
        is_open = isinstance(value, Emulated) or (
            reachability.is_users_class(type(value)) and type(value).__new__ is object.__new__
        )
        if structure is not None or not is_open:
            return children, structure
    state = owners.snapshot(value)
    return list(state.values()), Fields(type(value), tuple(state), value)


def _range_parts(value: object) -> list[object] | None:
    if isinstance(value, Progression) and value.length is not math.inf:
        return [value.start, value.step, value.length]
    if isinstance(value, range) and max(map(abs, (value.start, value.stop, value.step))) < 2**62:
        return [value.start, value.step, len(value)]
    return None


def children_of(value: object, structure: object) -> list[object]:
    if (parts := _range_parts(value)) is not None:
        return parts
    if isinstance(value, InPool):
        return list(value.parts)
    if isinstance(structure, Fields):
        state = owners.snapshot(value)
        return [state[name] for name in structure.names]
    return flatten_once(encoded(value) if is_time(value) else value)[0]
