"""Takes a helper's arguments apart, into traced inputs and a key for all the rest."""

from array import ArrayType
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, TypeAlias

import jax
import numpy as np

from barejax.capture.arrays import references
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.references import Reference, RootReference, ViewReference
from barejax.capture.arrays.roots import Root
from barejax.capture.join import abstract
from barejax.capture.join.describing import describe
from barejax.capture.join.structures import take_apart
from barejax.capture.state import numbers, outer, owners, reachability
from barejax.capture.state.scopes import Containers, TraceScope, differs
from barejax.capture.state.text import is_marked
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Compound,
    Contents,
    Dimension,
    Proxy,
    Stream,
    Tracer,
    is_array,
    is_growing,
)

_MOST_OBJECTS = 2000  # That a helper may be able to reach, or be given.
_HIDING_STATE = Iterator, Stream, bytearray, ArrayType, memoryview, np.void
# What a root's flags say of the stores that it may get, and of what those mean.
_TRAITS = ("is_numpy", "is_strided", "is_contiguous", "is_mutable", "is_pinned", "argument")

# Makes a value again from traced arrays, in order, and from the inputs of a call.
Rebuild: TypeAlias = Callable[[Iterator[jax.Array], Any], object]


class Unshareable(Exception):
    """The call must be traced where it stands. If that `is_lasting`, so must the later ones."""

    def __init__(self, is_lasting: bool = False) -> None:
        self.is_lasting = is_lasting


@dataclass(frozen=True)
class Environment:
    """All that a function can reach by its names, and a key that changes with any of it."""

    objects: dict[int, object]
    key: Hashable
    kept: list[object]


def environment_of(start: object) -> Environment:
    objects, state = {id(start): start}, list[object]()
    pending = [start]
    for item in pending:
        if len(pending) > _MOST_OBJECTS or issubclass(type(item), _HIDING_STATE):
            raise Unshareable(is_lasting=True)
        if issubclass(type(item), np.ndarray | Tracer) and is_array(item):
            roots = references.reference_of(item).roots()
            objects.update((id(root), root) for root in roots)
            state += [root.value for root in roots]
        held = _held_by(item)
        state += [None, *held]
        new = {id(x): x for x in held if id(x) not in objects and not _is_constant(x)}
        objects.update(new)
        pending += new.values()
    return Environment(objects, tuple(map(id, [start, *state])), [*objects.values(), *state])


def _held_by(item: object) -> list[object]:
    if (shadow := outer.shadow_of(item)) is not item:
        return [shadow]
    if type(item).__module__.startswith(("barejax.", "jax")) and hasattr(item, "__wrapped__"):
        return [item.__wrapped__]  # The rest of it is compiled code.
    if type(item) is ModuleType and item.__spec__ is None:  # The program has made it.
        return [vars(item)]
    return [*reachability.referents(item), *(item if type(item) is dict else ())]


def _is_constant(value: object) -> bool:
    is_text = type(value) in (str, bytes) and not is_marked(value)
    return (
        is_text
        or value is None
        or type(value) in PYTHON_NUMBERS
        or issubclass(type(value), np.number | np.bool_)
    )


def _is_negative(value: object) -> bool:
    """The text of a NaN does not show its sign."""
    return isinstance(value, float | np.floating) and bool(np.signbit(value))


def _number(
    value: Tracer, keeps_bounds: bool
) -> tuple[Hashable, jax.Array, Callable[[jax.Array], object]]:
    """A key for a traced scalar, what stands for it, and how to make one like it from that."""
    kind, known = abstract.loosened(describe(value)), numbers.facts(value)
    kind = kind if keeps_bounds else abstract.widened(kind)
    if not isinstance(kind, abstract.Array) or known.exact_dtype or known.is_mutable:
        raise Unshareable
    facts = {name: getattr(known, name) for name in ("loop", "is_deferred", "is_approximate")}
    key = kind.aval, kind.is_python, kind.is_exact, kind.bounds, kind.union, *facts.values()
    return key, kind.convert(value), lambda x: numbers.amend(kind.held(fresh(x)), **facts)


def _is_plain(array: object) -> bool:
    """Whether its root and its view say all there is to it."""
    return (
        isinstance(array, Tracer)
        and not numbers.facts(array).exact
        and not numbers.facts(array).is_deferred
    )


def _children(value: object) -> tuple[list[object], Any]:
    """Other objects count by identity, since to read their attributes leaves guards on them."""
    if issubclass(type(value), Proxy | Compound) or id(value) in Containers.current().twins:
        raise Unshareable
    if type(value) not in (list, dict) and not _is_tuple(value):
        return [], None
    if is_growing(value):
        raise Unshareable
    return take_apart(value)


def _is_tuple(value: object) -> bool:
    return type(value) is tuple or (issubclass(type(value), tuple) and hasattr(value, "_fields"))


class Inputs:
    """The arguments of one call."""

    def __init__(self, arguments: object, environment: Environment) -> None:
        self.arrays: list[jax.Array] = []  # The numbers, and the latest version of each root.
        self.roots: dict[int, Root] = {}  # By position among those.
        self.objects: list[object] = []  # Each array and container among the arguments, once.
        self.kept = list(environment.kept)
        self._outer = set(environment.objects)
        self._own: dict[int, int] = {}  # By id, the position among `objects`.
        self._parts: list[object] = [environment.key]
        self._build = self._take(arguments)
        if not self._outer.isdisjoint([*self._own, *map(id, self.roots.values())]):
            raise Unshareable  # It would have two names in the helper, and only one follows it.
        try:
            hash(key := tuple(self._parts))
        except TypeError:
            raise Unshareable from None
        self.key = key

    def _take(self, value: object) -> Callable[["StandIns"], object]:
        if len(self._parts) > _MOST_OBJECTS:
            raise Unshareable(is_lasting=True)
        if _is_constant(value) or isinstance(value, Dimension):
            self._parts.append((type(value), repr(value), _is_negative(value)))
            return lambda _: value
        if isinstance(value, Tracer) and not is_array(value):
            key, array, make = _number(value, keeps_bounds=False)
            self._parts.append(key)
            k = self._input(array)
            return lambda own: make(own.arrays[k])
        if id(value) in self._own:
            self._parts.append(position := self._own[id(value)])
            return lambda own: own.objects[position]
        is_input = _is_plain(value)
        children, structure = (
            ([], None) if is_array(value) or id(value) in self._outer else _children(value)
        )
        if not is_input and structure is None:
            environment = environment_of(value)
            self._outer |= environment.objects.keys()
            self._parts.append(environment.key)
            self.kept += environment.kept
            return lambda _: value
        position = self._own[id(value)] = len(self.objects)
        self.objects.append(value)
        if is_input:
            build = self._take_array(references.reference_of(value))  # type: ignore[arg-type]
        else:
            self._parts.append((type(structure), structure))
            if reachability.is_users_class(type(value)):
                self._take(type(value))
            parts = list(map(self._take, children))

            def build(own: "StandIns") -> object:
                assert structure is not None
                return structure.unflatten([part(own) for part in parts])

        return lambda own: own.objects.setdefault(position, build(own))

    def _input(self, array: jax.Array) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _take_array(self, reference: Reference) -> Callable[["StandIns"], object]:
        if len(reference.cases) != 1 or reference.is_joined:
            raise Unshareable
        (view,) = reference.cases.values()
        root = view.root
        is_odd = root.copies or root.was_rebound or root.heir or view.overruns
        if is_odd or not isinstance(root.value, Tracer) or root.is_foreign():
            raise Unshareable
        k = next((k for k, other in self.roots.items() if other is root), None)
        if k is None:
            self.roots[k := self._input(root.value)] = root
        reference.is_used = True
        self._parts.append((k, jax.typeof(root.value), *(getattr(root, name) for name in _TRAITS)))
        if isinstance(reference, RootReference):
            return lambda own: own.roots[k].origin
        alongs = tuple(axis.along for axis in view.axes)
        self._parts.append((view.frame, alongs, view.shape, view.is_root, view.is_writable))
        integers = list(map(self._take, view.integers))

        def build(own: "StandIns") -> object:
            given: list[Any] = [integer(own) for integer in integers]
            same = replace(view.with_integers(given, view.shape), root=own.roots[k])
            items = references.unused(same.read())
            return references.register(items, ViewReference(items, {0: same}, None, False))

        return build

    def stand_ins(self, arrays: Sequence[jax.Array]) -> "StandIns":
        """The same arguments, made of these arrays."""
        own = StandIns(arrays, {k: references.new_root(arrays[k]) for k in self.roots}, {})
        for k, root in own.roots.items():
            vars(root).update({name: getattr(self.roots[k], name) for name in _TRAITS})
        own.arguments = self._build(own)
        mutable = (x for x in own.objects.values() if not is_array(x) and not isinstance(x, tuple))
        own.before = [(x, owners.snapshot(x)) for x in mutable]
        return own


@dataclass
class StandIns:
    """What a helper that is traced apart gets for its arguments."""

    arrays: Sequence[jax.Array]
    roots: Mapping[int, Root]
    objects: dict[int, object]
    arguments: object = None
    before: Sequence[tuple[object, owners.Snapshot]] = ()

    def results(self, result: object, scope: TraceScope) -> tuple[list[Contents], Rebuild]:
        """The traced parts of what the helper has returned, and how to make that of others."""
        is_changed = any(differs(state, owners.snapshot(x)) for x, state in self.before)
        if is_changed or any(root.was_rebound or root.copies for root in self.roots.values()):
            raise Unshareable
        arrays: list[Contents] = []
        given, seen = {id(x): k for k, x in self.objects.items()}, set[int]()

        def take(value: object) -> Rebuild:
            if _is_constant(value) or isinstance(value, Dimension):
                return lambda *_: value
            if id(value) in given:
                return lambda _, inputs: inputs.objects[given[id(value)]]
            if isinstance(value, Tracer) and not is_array(value):
                if numbers.facts(value).loop:  # That must see how it follows from constants.
                    raise Unshareable
                _, array, make = _number(value, keeps_bounds=True)
                arrays.append(array)
                return lambda rest, _: make(next(rest))
            if is_array(value):
                return take_array(value)
            if not _is_tuple(value):  # Or a caller might change it, under another name.
                raise Unshareable
            children, structure = _children(value)
            parts = list(map(take, children))
            return lambda rest, inputs: structure.unflatten([x(rest, inputs) for x in parts])

        def take_array(array: Any) -> Rebuild:
            reference = references.reference_of(array)
            if not isinstance(reference, RootReference) or not _is_plain(array):
                raise Unshareable
            root = reference.root
            if (
                id(root) in seen
                or root.copies
                or root in self.roots.values()
                or not scope.made(root)
            ):
                raise Unshareable
            seen.add(id(root))
            arrays.append(root.read())
            traits = {name: getattr(root, name) for name in _TRAITS}

            def rebuild(rest: Iterator[jax.Array], _: object) -> object:
                vars(new := references.new_root(fresh(next(rest)))).update(traits)
                return new.origin

            return rebuild

        return arrays, take(result)
