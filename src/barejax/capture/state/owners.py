"""One view of everything that holds state: cells, containers, objects and arrays."""

import array
import gc
import itertools
import sys
import weakref
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import CellType, CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from barejax.capture.convert.syntax import RUNTIME
from barejax.capture.state.session import Bookkeeping, State, current
from barejax.capture.state.values import UNBOUND, Poison, Rows, Tracer, is_growing, is_numeric
from barejax.core.user_code import is_project_file, is_user_file

_WEAK_TABLES = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)
CONTAINERS = (list, dict, set, deque, bytearray)
_OTHER_CONTAINERS = (array.array, memoryview, np.void, ChainMap, UserDict, UserList, *_WEAK_TABLES)
_ATOMS = (int, float, complex, str, bytes, type(None), Tracer, CodeType, FrameType)

CONTENT = object()  # The key of the slot that holds all of a list.

Snapshot = dict[Any, Any]


class Storage(Bookkeeping):
    """An owner of ours, with a single value."""

    value: Any
    serial: int  # Rises with each one that is made.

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

    handles: dict[int, tuple[object, Referent]] = field(default_factory=dict)
    iterables: list[object] = field(default_factory=list)  # Running loops hold them, by no name.
    results: dict[int, object] = field(default_factory=dict)  # Arrays that libraries returned.
    statics: dict[int, object] = field(default_factory=dict)  # Read from modules and classes.
    serials: Iterator[int] = field(default_factory=itertools.count)
    # Whether any object stands for another value, so that libraries' arguments need a look.
    indirect: bool = False
    has_growing_lists: bool = False

    def inherited(self) -> "Heap":
        return replace(self, handles=dict(self.handles), iterables=[], results={})


@dataclass(frozen=True, eq=False)
class Slot:
    owner: Any
    key: Any = None
    label: str = "a value"
    is_pending: bool = False  # Holds what a function will return, on paths where it has stopped.

    @property
    def identity(self) -> tuple[int, Any]:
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


def _fill(items: list[Any], content: Any) -> None:
    if isinstance(content, Poison):
        content = [Rows((content,), None)]
    if is_growing(content):
        # An iterator that is under way must meet the `Rows`, and not just end.
        content = content[:1] * (len(items) + (not is_growing(items)))
    items[:] = content


def without_parts(slots: Iterable[Slot]) -> list[Slot]:
    """`slots`, less the items of lists whose whole content is among them."""
    slots = list(slots)
    whole = {id(slot.owner) for slot in slots if slot.key is CONTENT}
    return [slot for slot in slots if slot.key is CONTENT or id(slot.owner) not in whole]


def _keys(container: Any) -> Any:
    return container if isinstance(container, dict) else range(len(container))


def _base(container: Any) -> Any:
    """The class whose methods change `container` without running any of the user's code."""
    return next(c for c in type(container).__mro__ if c.__module__ in ("builtins", "collections"))


def _slots(owner: Any) -> Iterator[tuple[str, Any]]:
    for cls in type(owner).__mro__:
        if "__slots__" in vars(cls):
            yield from (item for item in vars(cls).items() if type(item[1]) is MemberDescriptorType)


def snapshot(owner: Any) -> Snapshot:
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


def restore(owner: Any, state: Snapshot) -> None:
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


def _restore_items(owner: dict[Any, Any], state: Snapshot) -> None:
    base = _base(owner)
    # Other threads may be reading a module's globals, so what is unchanged stays in place.
    for key in [key for key in owner if key not in state]:
        base.__delitem__(owner, key)
    if list(owner) != list(state):
        base.clear(owner)
    for key, value in state.items():
        base.__setitem__(owner, key, value)


def _restore_attributes(owner: Any, state: Snapshot) -> None:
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


def reachable(roots: Iterable[Any], targets: Iterable[Any]) -> set[int]:
    """The ids of those `targets` that the user's code can get at from `roots`."""
    missing, found = set(map(id, targets)), set()
    pending = deque(roots)
    seen: dict[int, Any] = {}
    handles = Heap.current().handles
    while pending and missing:
        item = pending.popleft()
        if id(item) in seen:
            continue
        seen[id(item)] = item  # A temporary that died would hand its id on.
        if id(item) in missing:
            missing.remove(id(item))
            found.add(id(item))
        if id(item) in handles:
            pending.extend(handles[id(item)][1].roots())
        if type(item) in weakref.ProxyTypes:
            pending.append(item.__repr__.__self__)
        elif not isinstance(item, _ATOMS):
            pending.extend(_referents(item))
    return found


def _is_users(module: Any) -> bool:
    name = getattr(module, "__name__", "")
    if name == "__main__" or name.partition(".")[0] in current().packages:
        return True
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and is_project_file(file)


def is_users_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return module is None or _is_users(module)


def is_container(item: Any) -> bool:
    return isinstance(item, CONTAINERS) or hides_items(item)


def hides_items(item: Any) -> bool:
    """Whether `item` is a container whose items no snapshot shows."""
    if isinstance(item, np.ndarray):
        return not is_numeric(item)
    return isinstance(item, _OTHER_CONTAINERS)


def is_static(item: Any) -> bool:
    """Whether `item` is a module, its globals or a library's class, which we do not search."""
    if type(item) is dict:
        return "__builtins__" in item
    return isinstance(item, ModuleType) or (isinstance(item, type) and not is_users_class(item))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _referents(item: Any) -> Iterable[Any]:
    if isinstance(item, FunctionType):
        held = [*(item.__closure__ or ()), item.__defaults__, item.__kwdefaults__, item.__dict__]
        if is_user_file(item.__code__.co_filename):
            held += [item.__globals__.get(name) for name in _global_names(item.__code__)]
        return held
    if isinstance(item, ModuleType):
        return [vars(item)] if _is_users(item) else []
    if isinstance(item, type):
        return [*vars(item).values(), *item.__bases__] if is_users_class(item) else []
    if isinstance(item, np.ndarray):
        return [item.base, *(item.flat if item.dtype == object else ())]
    if isinstance(item, weakref.ref):
        return [weakref.ref.__call__(item)]
    is_jax_internal = type(item).__module__.startswith("jax") and not callable(item)
    return [] if is_jax_internal or isinstance(item, Bookkeeping) else gc.get_referents(item)


def surroundings() -> list[Any]:
    """Where the running program can find state, whichever block it is in."""
    heap = Heap.current()
    return [*converted_frames(), *heap.iterables, *current().roots, *heap.statics.values()]


def converted_frames() -> list[Any]:
    """The variables of the converted functions that are running."""
    values: list[Any] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if RUNTIME in frame.f_code.co_freevars:
            values += frame.f_locals.values()
        frame = frame.f_back
    return values
