"""Finds which objects the user's code can still reach, as a garbage collector would.

A change to an object that is out of reach need not be undone, joined or refused.
"""

import contextlib
import gc
import operator
import sys
import weakref
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType, ModuleType

import numpy as np

from barejax.capture.convert.syntax import RUNTIME
from barejax.capture.state.outer import shadow_of
from barejax.capture.state.owners import Heap
from barejax.capture.state.session import Bookkeeping, current
from barejax.capture.state.values import Tracer, is_array
from barejax.core.user_code import global_names, is_project_file, is_user_file

_SCALARS = frozenset[type]((bool, int, float, complex, str, bytes, type(None)))
_CONTAINERS = frozenset((dict, list, tuple, set))
_ATOMS = (*_SCALARS, Tracer, CodeType, FrameType)


def reachable(
    roots: Iterable[object], targets: Iterable[object], through_views: bool = True
) -> set[int]:
    """The ids of those `targets` that the user's code can get at from `roots`.

    Without `through_views`, a view does not count as a way to the array whose items it shows.
    """
    wanted, found = set(map(id, targets)), set[int]()
    level = {id(item): item for item in roots}
    seen: dict[int, object] = {}  # It holds them: a temporary that died would hand its id on.
    handles = Heap.current().handles
    # A level at a time, since the program may name tables with many thousands of entries.
    while level:
        found |= wanted & level.keys()
        if found == wanted:
            break
        seen |= level
        following = gc.get_referents(*(x for x in level.values() if type(x) in _CONTAINERS))
        for key, item in level.items():
            if not through_views and is_array(item):
                continue
            if key in handles:
                following += handles[key][1].roots()
            if type(item) not in _CONTAINERS:
                following += referents(item)
        level = {id(x): x for x in following if type(x) not in _SCALARS and id(x) not in seen}
    return found


def _is_users(module: object) -> bool:
    name = getattr(module, "__name__", "")
    if name == "__main__" or {name, name.partition(".")[0]} & current().packages:
        return True
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and is_project_file(file)


def is_users_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return module is None or _is_users(module)


def is_static(item: object) -> bool:
    """Whether `item` is a module, its globals or a library's class, which we do not search."""
    if type(item) is dict:
        return "__builtins__" in item
    return isinstance(item, ModuleType) or (isinstance(item, type) and not is_users_class(item))


def referents(item: object) -> Iterable[object]:
    if type(item) in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError):
            return [operator.attrgetter("__repr__.__self__")(item)]
        return []
    if isinstance(item, _ATOMS):
        return []
    if isinstance(item, FunctionType):
        held = [*(item.__closure__ or ()), item.__defaults__, item.__kwdefaults__, item.__dict__]
        if is_user_file(item.__code__.co_filename):
            held += map(shadow_of(item.__globals__).get, global_names(item.__code__))
        return held
    if isinstance(item, ModuleType):
        return [vars(item)] if _is_users(item) else []
    if isinstance(item, type):
        return [*vars(item).values(), *item.__bases__] if is_users_class(item) else []
    if isinstance(item, np.ndarray):
        return [item.base, *(item.flat if item.dtype == object else ())]
    if isinstance(item, weakref.ref):
        return [weakref.ref.__call__(item)]
    if type(item).__module__.startswith("numba."):  # The rest of it is Numba's whole compiler.
        return [getattr(item, "__dict__", {}).get("__wrapped__")]
    is_jax_internal = type(item).__module__.startswith("jax") and not callable(item)
    return [] if is_jax_internal or isinstance(item, Bookkeeping) else gc.get_referents(item)


def surroundings() -> list[object]:
    """Where the running program can find state, whichever block it is in."""
    heap = Heap.current()
    held = *heap.iterables, *heap.statics.values(), *heap.pooled.values()
    return [*converted_frames(), *held, *current().roots]


def converted_frames() -> list[object]:
    """The variables of the converted functions that are running."""
    values: list[object] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if RUNTIME in frame.f_code.co_freevars:
            values += frame.f_locals.values()
        frame = frame.f_back
    return values
