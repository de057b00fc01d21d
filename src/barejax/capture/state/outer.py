"""The objects that existed before the call: its arguments, and what the function names.

Whoever starts a capture says where each of them is found on later calls. One that holds an input
of the compiled code has a *shadow*, a copy with the tracer in that place, which the trace uses.
"""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FunctionType
from typing import NamedTuple, TypeVar, cast

import numpy as np

from barejax.capture.state import owners
from barejax.capture.state.owners import Snapshot
from barejax.capture.state.session import LastingState, unsupported
from barejax.capture.state.values import Handle
from barejax.core import sources
from barejax.core.captured import StateUse
from barejax.core.errors import CompileError
from barejax.core.sources import Guard, Source, Step, Test

_T = TypeVar("_T")

Place = tuple[int, object]  # The id of an object, and one of its keys.


@dataclass
class Known:
    """An object that the trace may meet, and which stands for the one at `source`."""

    held: object
    source: Source
    before: Snapshot | None = None  # For a copy: what it held at first.
    is_argument: bool = False  # It is a copy of a container among the arguments.
    log: list[object] | None = None  # It is an empty list, for this one that is only added to.


class Caller(enum.Enum):
    """What calls the code that is being captured."""

    PYTHON = "the dispatcher, which can pass any array and change any object"
    C = "a program that has only the arrays and numbers which it passes"
    JAX = "a transformation, whose arrays are values"


class Scratch(NamedTuple):
    """Stands for what an earlier call has left under a key, which this call must not read."""

    def __bool__(self) -> bool:
        raise TypeError("this is left from an earlier call")


class Drift(NamedTuple):
    """A change of structure, which exported code can omit only if no later call would notice."""

    owner: object
    keys: list[object]  # In the order that they have afterwards.
    added: Snapshot
    refusal: CompileError


@dataclass
class Trace:
    """What an export and the trace under way tell each other. Inputs go by their numbers."""

    # The inputs that may stand for one of Python's numbers. Those that may wrap have its bounds.
    promoted: dict[int, tuple[int, int] | None] = field(default_factory=dict)
    drifts: list[Drift] = field(default_factory=list)
    use: StateUse | None = None  # Of the last attempt that got to the function's end.


@dataclass
class Kept:
    """The outer values that exported code keeps from call to call, and so takes as inputs."""

    places: set[Place] = field(default_factory=set)  # And all that is beneath them.
    arrays: set[int] = field(default_factory=set)  # By id, wherever they are met.
    is_shared: bool = False  # Several functions have them in common.
    rebound: dict[int, set[object]] = field(default_factory=dict)  # Assigned keys, by owner's id.
    displaced: set[int] = field(default_factory=set)  # The ids of containers that are replaced.
    copies: dict[Place, object] = field(default_factory=dict)  # What such a place has for its own.
    originals: dict[int, object] = field(default_factory=dict)  # By the ids of those.
    trace: Trace = field(default_factory=Trace)

    def is_rebound(self, place: Place) -> bool:
        return place[1] in self.rebound.get(place[0], ())

    def is_changed(self, thing: object) -> bool:
        """Whether some function changes `thing` in place, so that its identity matters."""
        return id(thing) in self.arrays or id(thing) in self.rebound


@dataclass
class Outer(LastingState):
    """What the capture under way knows of those objects. Each entry keeps its key alive."""

    known: dict[int, Known] = field(default_factory=dict)
    shadows: dict[int, tuple[object, object]] = field(default_factory=dict)
    # The arrays that the code could store to, if it were given them by address. A view also goes
    # by the id of the array that owns its items.
    unwritten: dict[int, tuple[object, Source | None]] = field(default_factory=dict)
    memories: dict[Source, Handle] = field(default_factory=dict)
    locks: dict[Source, None] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)  # Those that the trace itself needs.
    functions: dict[int, FunctionType] = field(default_factory=dict)  # They have run converted.
    escaped: dict[int, object] = field(default_factory=dict)  # Functions given to libraries.
    compared: dict[tuple[Source, Source], None] = field(default_factory=dict)  # Arrays, by `is`.
    originals: dict[int, Known] = field(default_factory=dict)  # Copied containers of arguments.
    copied: dict[int, object] = field(default_factory=dict)  # What each copy stands for, by id.
    needs_layouts: bool = False  # Whether an array is contiguous has decided something.
    attributes: set[str] = field(default_factory=set)  # Those that it has read of them.
    is_exposed: bool = False  # Unconverted code may have read any attribute of some object.
    caller: Caller = Caller.JAX
    kept: Kept = field(default_factory=Kept)
    # By id, the lists of numbers that are one input each: with that, or None if it is not one yet.
    long_lists: dict[int, Handle | None] = field(default_factory=dict)


def outer_objects() -> list[object]:
    """Those that the function can reach."""
    return [known.held for known in Outer.current().known.values()]


class MoreState(BaseException):
    """The capture must start again, since more is `Kept` than it has inputs for."""


class MissingInput(BaseException):
    """The capture must start again, with the array at `source` as an input that it may store to."""

    def __init__(self, source: Source) -> None:
        self.source = source


def shadow_of(thing: _T) -> _T:
    """What the trace uses for `thing`."""
    entry = Outer.current().shadows.get(id(thing))
    return thing if entry is None else cast(_T, entry[1])


def original_of(held: object) -> object:
    """Python's own object, for what the trace uses."""
    state = Outer.current()
    thing = state.copied.get(id(held), held)
    return state.kept.originals.get(id(thing), thing)


def running(function: FunctionType) -> FunctionType:
    """`function`, which is about to run converted, with the shadows of its variables."""
    state = Outer.current()
    state.functions[id(function)] = function
    if not state.shadows:
        return function
    cells = tuple(map(shadow_of, function.__closure__ or ()))
    names = shadow_of(function.__globals__)
    twin = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def escaping(arguments: Iterable[object]) -> None:
    """Notes that a library is given `arguments`, and so may call them as they are."""
    for argument in filter(callable, arguments):
        inner = getattr(argument, "__func__", None) or getattr(argument, "func", argument)
        function = inner if isinstance(inner, FunctionType) else type(inner).__call__
        Outer.current().escaped[id(function)] = function


def add_copy(
    copy: object, source: Source, is_argument: bool, log: list[object] | None = None
) -> None:
    Outer.current().known[id(copy)] = Known(copy, source, owners.snapshot(copy), is_argument, log)


def note_different(first: object, second: object) -> None:
    """The function has been told that two arrays are two objects."""
    state = Outer.current()
    if id(first) in state.known and id(second) in state.known:
        state.compared[state.known[id(first)].source, state.known[id(second)].source] = None


def is_known(thing: object) -> bool:
    return id(thing) in Outer.current().known


def forbid_stores(arrays: Iterable[object]) -> None:
    """`arrays` are copies of what outlives the call."""
    Outer.current().unwritten |= {id(array): (array, None) for array in arrays}


def is_unwritten(array: object) -> bool:
    return id(array) in Outer.current().unwritten


def ask_to_store(array: object) -> None:
    """Restarts the capture so that it can store to the outer `array`, if it is able to."""
    state = Outer.current()
    array, source = state.unwritten.get(id(array), (array, None))
    if source is not None and state.caller is Caller.PYTHON:
        raise MissingInput(source)
    if source is not None and state.caller is Caller.C and id(array) not in state.kept.arrays:
        state.kept.arrays.add(id(array))
        raise MoreState


def constant(thing: object) -> None:
    """Declares that `thing`, such as a library's own state, is the same object on every call."""
    Outer.current().known.setdefault(id(thing), Known(thing, sources.constant(thing)))


def memory(owner: _T, view: Callable[[_T], np.ndarray], label: str) -> Handle | None:
    """The array `view(owner)`, for the `owner` of each call, to be read and stored to in place.

    `view` must be the same object each time, and the array keeps its type under either meaning.
    None if the function has made `owner` itself.
    """
    state = Outer.current()
    if (known := state.known.get(id(owner))) is None:
        return None
    source = known.source.then(Step.CALL, view, label)
    if source in state.memories:
        others = (x.parent for x in state.memories if x.key is view and x != source)
        state.guards += (Guard(known.source, Test.DIFFERENT, other) for other in others)
        return state.memories[source]
    if state.caller is not Caller.JAX:
        raise MissingInput(source)
    raise unsupported(
        f"{label} cannot be used under a JAX transformation that is outside the compiled function",
        "Apply the transformation inside it, use `barejax.grad`, or use `jax.random`.",
    )


def hold(owner: _T, lock: Callable[[_T], object]) -> None:
    """Has each call hold `lock(owner)`. `lock` must be the same object each time."""
    state = Outer.current()
    if known := state.known.get(id(owner)):
        state.locks[known.source.then(Step.CALL, lock)] = None
