"""Snapshots and slots: one way to save, restore and assign the state of any mutable object.

An owner is a cell, a container, an object with attributes, or the storage of an array.
"""

import array
import itertools
import weakref
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import CellType, MemberDescriptorType
from typing import Any, TypeAlias

import numpy as np

from barejax.capture.state.session import Bookkeeping, State
from barejax.capture.state.values import UNBOUND, Handle, Poison, Rows, is_growing, is_numeric

_WEAK_TABLES = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)
CONTAINERS = (list, dict, set, deque, bytearray)
_OTHER_CONTAINERS = (array.array, memoryview, np.void, ChainMap, UserDict, UserList, *_WEAK_TABLES)

CONTENT = object()  # The key of the slot that holds all of a list.

Snapshot: TypeAlias = dict[Any, Any]


class Storage(Bookkeeping):
    """The memory behind an array: an owner with a single value."""

    value: Any
    origin: object  # The value that it was made with.
    serial: int  # Rises with each one that is made.
    is_missed: bool = False  # Someone sees it after a `+=` that has made a new array instead.

    def is_gone(self) -> bool:
        raise NotImplementedError


class Referent(Bookkeeping):
    """What an array object stands for."""

    def roots(self) -> Sequence[Storage]:
        """The memory that it may show."""
        raise NotImplementedError


@dataclass
class Heap(State):
    """What capture knows of the program's objects. Each entry keeps its key alive."""

    handles: dict[int, tuple[Handle, Referent]] = field(default_factory=dict)
    iterables: list[object] = field(default_factory=list)  # Running loops hold them, by no name.
    results: dict[int, object] = field(default_factory=dict)  # Arrays that libraries returned.
    statics: dict[int, object] = field(default_factory=dict)  # Read from modules and classes.
    pooled: dict[int, object] = field(default_factory=dict)  # The lists of pools.
    serials: Iterator[int] = field(default_factory=itertools.count)
    # Whether any object stands for another value, so that libraries' arguments need a look.
    indirect: bool = False
    has_growing_lists: bool = False

    def inherited(self) -> "Heap":
        return replace(self, handles=dict(self.handles), iterables=[], results={})


@dataclass(frozen=True, eq=False)
class Slot:
    """One assignable place in an owner: a variable, an item, an attribute or a whole list."""

    owner: Any
    key: Any = None
    label: str = "a value"
    is_pending: bool = False  # Holds what a function will return, on paths where it has stopped.

    @property
    def identity(self) -> tuple[int, object]:
        return id(self.owner), self.key

    def get(self) -> Any:
        if self.key is CONTENT:
            return list(self.owner)
        if isinstance(self.owner, list | dict | deque | bytearray):
            return self.owner[self.key] if self.key in _keys(self.owner) else UNBOUND
        return snapshot(self.owner).get(self.key, UNBOUND)

    def set(self, value: Any) -> None:
        owner = self.owner
        if self.key is CONTENT:
            _fill(owner, value)
        elif isinstance(owner, list | dict | deque | bytearray):
            _base(owner).__setitem__(owner, self.key, value)
        else:
            restore(owner, {**snapshot(owner), self.key: value})


def _fill(items: list[object], content: list[object] | Poison) -> None:
    new: Sequence[object] = [Rows((content,), None)] if isinstance(content, Poison) else content
    if is_growing(new):
        # An iterator that is under way must meet the `Rows`, and not just end.
        new = new[:1] * (len(items) + (not is_growing(items)))
    items[:] = new


def without_parts(slots: Iterable[Slot]) -> list[Slot]:
    """`slots`, less the items of lists whose whole content is among them."""
    slots = list(slots)
    whole = {id(slot.owner) for slot in slots if slot.key is CONTENT}
    return [slot for slot in slots if slot.key is CONTENT or id(slot.owner) not in whole]


def _keys(container: Collection[object]) -> Container[object]:
    return container if isinstance(container, dict) else range(len(container))


def _base(container: object) -> Any:
    """The class whose methods change `container` without running any of the user's code."""
    return next(c for c in type(container).__mro__ if c.__module__ in ("builtins", "collections"))


def _slots(owner: object) -> Iterator[tuple[str, MemberDescriptorType]]:
    for cls in type(owner).__mro__:
        if "__slots__" in vars(cls):
            yield from (item for item in vars(cls).items() if type(item[1]) is MemberDescriptorType)


def snapshot(owner: object) -> Snapshot:
    if isinstance(owner, Storage):
        return {None: owner.value}
    if isinstance(owner, CellType):
        try:
            return {None: owner.cell_contents}
        except ValueError:
            return {None: UNBOUND}
    if isinstance(owner, dict):
        return dict(owner.items())
    if isinstance(owner, set):
        return dict.fromkeys(owner)
    if isinstance(owner, CONTAINERS):
        return dict(enumerate(owner))
    state = dict(getattr(owner, "__dict__", {}))
    for name, member in _slots(owner):
        try:
            state[name] = member.__get__(owner)
        except AttributeError:
            continue
    return state


def restore(owner: object, state: Snapshot) -> None:
    if isinstance(owner, Storage):
        owner.value = state[None]
    elif isinstance(owner, CellType):
        owner.cell_contents = state[None]
        if state[None] is UNBOUND:
            del owner.cell_contents
    elif isinstance(owner, dict):
        _restore_items(owner, state)
    elif isinstance(owner, CONTAINERS):
        base = _base(owner)
        base.clear(owner)
        if isinstance(owner, set):
            base.update(owner, state)
        else:
            base.extend(owner, state.values())
    else:
        _restore_attributes(owner, state)


def _restore_items(owner: dict[object, object], state: Snapshot) -> None:
    base = _base(owner)
    # Other threads may be reading a module's globals, so what is unchanged stays in place.
    for key in [key for key in owner if key not in state]:
        base.__delitem__(owner, key)
    if list(owner) != list(state):
        base.clear(owner)
    for key, value in state.items():
        base.__setitem__(owner, key, value)


def _restore_attributes(owner: object, state: Snapshot) -> None:
    base: Any = type if isinstance(owner, type) else object
    now = snapshot(owner)
    for name in now.keys() - state.keys():
        base.__delattr__(owner, name)
    for name, value in state.items():
        if now.get(name, UNBOUND) is value:
            continue
        if isinstance(getattr(owner, "__dict__", None), dict) and name in vars(owner):
            vars(owner)[name] = value
        else:
            base.__setattr__(owner, name, value)


@contextmanager
def rewound(states: Iterable[tuple[object, Snapshot]]) -> Iterator[None]:
    """Gives each owner that state for a moment. Of several for one owner, the last holds."""
    states = list(states)
    now = [(owner, snapshot(owner)) for owner, _ in states]
    try:
        for owner, state in states:
            restore(owner, state)
        yield
    finally:
        for owner, state in now:
            restore(owner, state)


def class_defaults(owner: object, names: Iterable[object]) -> Snapshot:
    """The plain values that the class of `owner` has for those of `names`."""
    if isinstance(owner, (type, *CONTAINERS)):
        return {}
    shared = ChainMap(*(dict(vars(base)) for base in type(owner).__mro__))
    return {x: shared[x] for x in names if x in shared and not hasattr(shared[x], "__get__")}  # type: ignore[index]


def is_container(item: object) -> bool:
    return isinstance(item, CONTAINERS) or hides_items(item)


def hides_items(item: object) -> bool:
    """Whether `item` is a container whose items no snapshot shows."""
    if isinstance(item, np.ndarray):
        return not is_numeric(item)
    return isinstance(item, _OTHER_CONTAINERS)
