"""Scopes: code that is traced apart, with an undo log of its changes to outer state."""

import itertools
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import CellType

import jax.numpy as jnp

from barejax.capture.state import allocation, owners, reachability
from barejax.capture.state.owners import Heap, Slot, Snapshot, Storage
from barejax.capture.state.restart import mendable, prefer
from barejax.capture.state.session import Bookkeeping, LastingState, State, unsupported
from barejax.capture.state.unrolling import FEW_ITERATIONS, Unrolling
from barejax.capture.state.values import RETURNED, UNBOUND, Flag, Rows, Tracer
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Aval, OpenTrace, batching, current_trace, trace_of
from barejax.core.limits import bound_trace


class TraceScope(Bookkeeping):
    """An arm of a branch, a loop's body or a callback, and the owners that it has changed."""

    def __init__(
        self,
        roots: Sequence[object],
        condition: Callable[[], Flag] | None = None,
        is_control: bool = True,
        is_loop: bool = False,
        assumed: Mapping[int, int] | None = None,
    ) -> None:
        self.roots = roots  # The code, and the data that it is given.
        self.is_control = is_control  # A traced branch or loop, with a trace of its own.
        self.is_loop = is_loop
        self.is_deferred = False  # `jax.jit` would decide this branch or loop while tracing.
        self.is_detour = False  # A transformation may run it again, or not as it was traced.
        self.assumed = assumed or {}  # By id, traced integers whose values are known in here.
        self.open_trace = OpenTrace() if is_control else None
        self.trace = self.open_trace.trace if self.open_trace else current_trace()
        if self.open_trace:
            with self.open_trace.entered():
                bound_trace()
        self.condition = condition
        self.before: dict[int, tuple[object, Snapshot]] = {}
        self._after: list[tuple[object, Snapshot]] = []
        self._locations: dict[int, Location | None] = {}
        self._outer: set[int] = set()
        self._inner: dict[int, object] = {}
        self._path: Flag | None = None
        self.first_serial = next(Heap.current().serials)

    def argument(self, aval: Aval) -> Tracer:
        """A new input of the trace of this branch or loop."""
        assert self.open_trace
        return self.open_trace.argument(aval)

    def watch(self, owner: object, is_outer: bool = False, line: Location | None = None) -> None:
        """Notes the state of `owner`, which the running line, or `line`, may be about to change."""
        if id(owner) not in self.before:
            self.before[id(owner)] = owner, owners.snapshot(owner)
            if is_outer:
                self._outer.add(id(owner))
            if not isinstance(owner, Storage | CellType) or not is_outer:
                self._locations[id(owner)] = line or caller_location()

    @property
    def known_outer(self) -> set[int]:
        return self._outer

    def location(self, owner: object) -> Location | None:
        return self._locations.get(id(owner)) or caller_location()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Runs code in the scope, from the state that it last left. Outer state is put back."""
        for owner, state in self._after:
            owners.restore(owner, state)
        Scopes.current().stack.append(self)
        try:
            with self.open_trace.entered() if self.open_trace else nullcontext():
                yield
        finally:
            Scopes.current().stack.pop()
            self.undo()

    def undo(self) -> None:
        """Puts back what existed before the scope. What was made in it stays as it is."""
        self._after = [(owner, owners.snapshot(owner)) for owner, _ in self.before.values()]
        changed = [pair for pair in self._after if differs(self.before[id(pair[0])][1], pair[1])]
        for owner, _ in changed:
            owners.restore(owner, self.before[id(owner)][1])
        self._classify([owner for owner, _ in changed])
        self._after = [pair for pair in changed if id(pair[0]) in self._outer]
        for owner, state in changed:
            if id(owner) not in self._outer:
                owners.restore(owner, state)
                del self.before[id(owner)]

    def _classify(self, changed: Iterable[object]) -> None:
        unsure = []
        for owner in changed:
            if id(owner) in self._outer or id(owner) in self._inner:
                continue
            if isinstance(owner, Storage) and isinstance(owner.origin, Tracer) and self.is_control:
                is_inner = trace_of(owner.origin) is self.trace or owner.is_gone()
                self._inner.setdefault(id(owner), owner) if is_inner else self._outer.add(id(owner))
            else:
                unsure.append(owner)
        if unsure:
            self._outer |= self.outer_among(unsure)
            self._inner.update((id(o), o) for o in unsure if id(o) not in self._outer)

    def outer_among(self, objects: Sequence[object]) -> set[int]:
        """The ids of those that existed before the scope, whose changes must be undone by now.

        Its roots tend to reach them soonest, but the answer does not depend on that.
        """
        found = {
            id(item) for item in objects if reachability.is_static(item) or self._is_older(item)
        }
        found |= reachability.reachable(
            self.roots, [item for item in objects if id(item) not in found]
        )
        if missing := [item for item in objects if id(item) not in found]:
            found |= reachability.reachable(reachability.surroundings(), missing)
        return found

    def _is_older(self, item: object) -> bool:
        """An older array may have no name here, and yet have one on another path."""
        return isinstance(item, Storage) and item.serial < self.first_serial

    def made(self, value: object) -> bool:
        """Whether `value`, a tracer or the storage of an array, comes from this scope."""
        if isinstance(value, Storage):
            return id(value) in self._inner or self.made(value.origin)
        return any(trace_of(value) is scope.trace for scope in self.spanned())

    def spanned(self) -> Sequence["TraceScope"]:
        """The scopes whose values end with this one, and that are not closed yet."""
        return (self,)

    def outer_owners(self, changed: Iterable[object]) -> set[int]:
        """The ids of owners from outside, now that those in `changed` have been looked at too."""
        self._classify(changed)
        return self._outer

    def changed(self, owner: object) -> bool:
        """Whether the scope changed `owner`, be that its own or an outer one."""
        return id(owner) in self._inner or any(owner is other for other, _ in self._after)

    def changed_owners(self) -> list[tuple[object, Snapshot, Snapshot]]:
        return [(owner, self.before[id(owner)][1], state) for owner, state in self._after]

    def changes(self, labels: dict[int, str], grown: Container[int] = ()) -> list[Slot]:
        """The outer slots that hold something new. `labels` names cells by their ids.

        Only the owners whose ids are in `grown` may have new keys.
        """
        return self.slots_of(self.changed_owners(), labels, grown)

    def slots_of(
        self,
        changed: Iterable[tuple[object, Snapshot, Snapshot]],
        labels: dict[int, str],
        grown: Container[int] = (),
    ) -> list[Slot]:
        """The slots in which the two states of each owner differ."""
        slots = []
        for owner, before, after in changed:
            is_resized = before.keys() != after.keys()
            if type(owner) is list and (is_resized or Rows in map(type, (before[0], after[0]))):
                slots.append(Slot(owner, owners.CONTENT, "this list"))
                continue
            is_reordered = isinstance(owner, dict) and list(before) != list(after)
            if (is_resized or is_reordered) and id(owner) not in grown:
                raise self._reshaped(owner)
            for key, value in after.items():
                if value is not before.get(key, UNBOUND):
                    slots.append(Slot(owner, key, _label(owner, key, labels)))
        return slots

    def _reshaped(self, owner: object) -> CompileError:
        loops, mends = Unrolling.current().speculations, allocation.mends_for([owner])
        if type(owner) is deque and not any(loop.fits(FEW_ITERATIONS) for loop in loops):
            prefer(*mends)
        if isinstance(owner, dict | set):
            what = f"the keys of a {type(owner).__name__}"
            remedy = (
                "Make it in the function, with numbers for keys, or give it all its keys first."
            )
        elif isinstance(owner, owners.CONTAINERS):
            what = f"the length of a {type(owner).__name__}"
            remedy = "Use a list, or assign to the items of an array of the greatest size."
        else:
            what, remedy = "the attributes that an object has", "Set the attribute beforehand."
        cause = f"{what} would depend on a run-time branch or loop"
        return mendable(CompileError(cause, self.location(owner), remedy), mends)

    def close(self) -> None:
        Scopes.current().closed_traces[id(self.trace)] = self.trace


@dataclass
class Scopes(State):
    """The scopes that the running code is in, outermost first."""

    stack: list[TraceScope] = field(default_factory=list)
    closed_traces: dict[int, object] = field(default_factory=dict)

    def inherited(self) -> "Scopes":
        return Scopes([], self.closed_traces)


@dataclass
class Containers(LastingState):
    """The containers that the program may not change freely. Each entry keeps its key alive."""

    # For a container, those that may be the same object at run time.
    twins: dict[int, tuple[object, list[object]]] = field(default_factory=dict)
    # What a function will return, and the slots that hold it.
    pending: dict[int, tuple[object, Slot]] = field(default_factory=dict)
    frozen: dict[int, object] = field(default_factory=dict)  # Items of lists of traced length.
    changed: list[int] = field(default_factory=list)  # The id of a key of `twins`, for each change.


def control() -> TraceScope | None:
    """The innermost traced branch or loop."""
    return next((scope for scope in reversed(Scopes.current().stack) if scope.is_control), None)


def grown_alike(arms: Sequence[TraceScope]) -> set[int]:
    """The ids of the dicts and objects to which every arm adds the same keys."""
    growths = [
        {
            (id(owner), tuple(after))
            for owner, before, after in arm.changed_owners()
            if before.keys() < after.keys()
            and (isinstance(owner, dict) or not isinstance(owner, owners.CONTAINERS))
        }
        for arm in arms
    ]
    return {owner for owner, _ in set.intersection(*growths)} if arms else set()


def differs(before: Snapshot, after: Snapshot) -> bool:
    return list(before) != list(after) or any(before[key] is not after[key] for key in after)


def _label(owner: object, key: object, labels: dict[int, str]) -> str:
    if isinstance(owner, CellType):
        return labels.get(id(owner), "a variable")
    if isinstance(owner, Storage):
        return "an array"
    return (
        f"the item `{key!r}`" if isinstance(owner, owners.CONTAINERS) else f"the attribute `{key}`"
    )


def will_mutate(owner: object, is_outer: bool = False) -> None:
    """To be called before `owner` is changed."""
    if id(owner) in Containers.current().twins:
        check_twins(owner)
        Containers.current().changed.append(id(owner))
    if id(owner) in Containers.current().frozen:
        raise frozen_item(owner, caller_location())
    if owners.hides_items(owner) and control():
        raise unsupported(
            f"this {type(owner).__name__} cannot be changed in a run-time branch or loop",
            "Use a list, a dict or an array of numbers.",
        )
    will_assign(owner, is_outer)


def will_assign(owner: object, is_outer: bool = False) -> None:
    """`will_mutate` for a join, which only hands on changes that have been allowed already."""
    if Scopes.current().stack:
        Scopes.current().stack[-1].watch(owner, is_outer)


def is_pending(owner: object) -> bool:
    """Whether `owner` exists only on paths that have returned, and so see no more changes."""
    entry = Containers.current().pending.get(id(owner))
    return entry is not None and entry[1].get() is not RETURNED


def with_twins(containers: Iterable[object]) -> list[object]:
    twins = Containers.current().twins
    return [x for own in containers for x in (own, *twins.get(id(own), (own, []))[1])]


def link_twins(made: object, others: Iterable[object]) -> None:
    """Notes that at run time the container `made` may be any of `others`."""
    twins = Containers.current().twins
    own = twins.setdefault(id(made), (made, []))[1]
    for other in others:
        if other is not made:
            own.append(other)
            twins.setdefault(id(other), (other, []))[1].append(made)


def check_twins(owner: object) -> None:
    twins = [twin for twin in with_twins([owner])[1:] if not is_pending(twin)]
    if reachability.reachable([reachability.converted_frames(), Heap.current().statics], twins):
        raise uncertain_identity(owner, caller_location())


def uncertain_identity(owner: object, location: Location | None) -> CompileError:
    error = CompileError(
        f"this {type(owner).__name__} may or may not be the same object as another, "
        "depending on a run-time branch or loop, so it cannot be changed",
        location,
        "Change a copy of it, or change it inside the branch.",
    )
    return mendable(error, allocation.mends_for(x for x in with_twins([owner]) if type(x) is list))


def frozen_item(owner: object, location: Location | None) -> CompileError:
    error = CompileError(
        f"this {type(owner).__name__} is an item of a list of run-time length or of an exception, "
        "so it cannot be changed",
        location,
        "Append a copy of it, or replace the whole item.",
    )
    return mendable(error, allocation.mends_for([owner] if type(owner) is list else []))


def is_in_jax_code() -> bool:
    """Whether `jax.jit` would get here: the data decide no branch or loop around this point.

    A function that JAX itself calls, such as the body of a `scan`, starts afresh.
    """
    own = itertools.takewhile(lambda scope: scope.is_control, reversed(Scopes.current().stack))
    return all(scope.is_deferred for scope in own)


def is_mapped() -> bool:
    """Whether this runs under `vmap`, whose examples cannot differ in a size."""
    return any(isinstance(scope.trace, batching.BatchTrace) for scope in Scopes.current().stack)


def path_condition() -> Flag:
    """Whether this point is reached.

    It is always so, except under `vmap`, where untaken branches and finished loops run as well.
    """
    path: Flag = True
    for scope in Scopes.current().stack:
        if scope.condition is None or scope.open_trace is None:
            continue
        if scope._path is None:
            with scope.open_trace.entered():
                own = scope.condition()
                scope._path = own if path is True else jnp.logical_and(path, own)
        path = scope._path
    return path
