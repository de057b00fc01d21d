"""Traces the body of a loop until the kinds of what it carries stop changing."""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType

import jax
import jax.numpy as jnp

from barejax.capture.arrays.references import reference_of
from barejax.capture.arrays.roots import Root
from barejax.capture.join import abstract, carriers, slots
from barejax.capture.join.abstract import AbstractValue
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.branches import branch, run_block
from barejax.capture.join.carriers import Joined
from barejax.capture.join.joining import join
from barejax.capture.join.packing import Packed, Place, Unpacker
from barejax.capture.join.routes import Path
from barejax.capture.join.slots import Entries, Plan, Variables
from barejax.capture.loops import carried_arrays
from barejax.capture.loops.carried_arrays import CarriedArrays, Outcome
from barejax.capture.state import failures, meaning, numbers, owners, reachability, symbols, tagging
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.owners import Slot
from barejax.capture.state.scopes import (
    Containers,
    TraceScope,
    check_twins,
    frozen_item,
    is_pending,
    uncertain_identity,
)
from barejax.capture.state.session import Bookkeeping, State, unsupported
from barejax.capture.state.symbols import SizeTable
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import (
    NOTHING,
    UNBOUND,
    Flag,
    Maybe,
    Poison,
    is_array,
    is_growing,
    is_kind,
)
from barejax.core.jax_internals import Dim

_MOST_ATTEMPTS = 16


@dataclass(frozen=True)
class Loop:
    """A `for` or `while` statement, as converted code hands it over."""

    body: Callable[..., object]
    variables: Variables
    written: Sequence[str] = ()  # The names whose items the body assigns.
    stop: Slot | None = None  # The flag that `break` sets.
    test: Callable[[], object] | None = None

    @property
    def site(self) -> CodeType:
        return self.body.__code__


@dataclass
class CarryCache(Bookkeeping):
    """What the last trace of a loop found.

    Each time that a loop is traced again, so are those inside it. They start from their cache,
    which keeps the work from doubling with each level of nesting.
    """

    found: dict[Hashable, tuple[Slot, AbstractValue]] = field(default_factory=dict)
    pinned: set[str] = field(default_factory=set)
    homeless: set[Hashable] = field(default_factory=set)  # The arrays that got no new root.
    bodies: int = 1  # How many copies of an innermost body unswitching has made, up to this loop.
    inner: dict[tuple[CodeType, int], "CarryCache"] = field(default_factory=dict)
    visits: Counter[CodeType] = field(default_factory=Counter)

    @staticmethod
    def for_loop(site: CodeType) -> "CarryCache":
        if not (stack := _Caches.current().stack):
            return CarryCache()
        outer: CarryCache = stack[-1]
        outer.visits[site] += 1
        return outer.inner.setdefault((site, outer.visits[site]), CarryCache())


@dataclass
class _Caches(State):
    """The caches of the loops that are being traced."""

    stack: list[CarryCache] = field(default_factory=list)


@dataclass
class Iteration(Bookkeeping):
    """One trace of the body. Its inputs are those that `start` made, and then what is carried."""

    scope: TraceScope
    plan: Entries
    ends: bool
    goes_on: Flag  # Whether there is another iteration, as far as the body knows.
    entry: Unpacker
    arrays: Joined  # Those that the body starts with.
    first: Packed
    layout: ArrayLayout
    last: Packed = field(default_factory=Packed)
    ending: Path | None = None  # The arrays in `last`.
    always_set: set[Hashable] = field(default_factory=set)
    final: dict[Hashable, AbstractValue] = field(default_factory=dict)  # What the body leaves.


# Makes the loop's own inputs in the scope, and returns the iteration, which says whether to go on.
Start = Callable[[TraceScope], Callable[[], object]]


class CarrySolver:
    """Finds what a loop carries, and in which types: the fixed point of tracing its body."""

    def __init__(
        self, loop: Loop, start: Start, speculation: Speculation | None, cache: CarryCache
    ) -> None:
        self._loop = loop
        self._start = start
        self._speculation = speculation
        self._cache = cache
        self._arrays = CarriedArrays(loop.variables)
        self._settled: list[Place] = []  # The choices for each of whose outcomes there is a body.

    def solve(self, guess: bool, on_resize: Callable[[bool], None]) -> Iteration:
        """With `guess`, starts from the likely outcome, and otherwise from carrying nothing.

        Before it carries an array that changes size, it tells `on_resize` whether the data decide.
        """
        plan = self._guess() if guess else {}
        self._arrays = CarriedArrays(self._loop.variables)
        leaves = slots.pack(slots.ordered(plan), is_dry=True).leaves
        keys = {place: (_cache_key(plan[place[0]][0]), *place[1:]) for place in leaves}
        self._arrays.guessed = {x for x in leaves if keys[x] not in self._cache.homeless}
        iteration = self._iterate(plan, on_resize)
        self._cache.homeless = {keys[x] for x in leaves if x not in self._arrays.with_homes}
        return iteration

    def unswitched(self, iteration: Iteration) -> Iteration:
        """`iteration` with one branch on which arrays it has, and none at each use of them."""
        busy = carried_arrays.busy_choices(iteration.arrays)
        count = len(self._arrays.outcomes(iteration.arrays, busy))
        self._cache.bodies = max((x.bodies for x in self._cache.inner.values()), default=1)
        if not 0 < count * self._cache.bodies <= carried_arrays.MOST_BODIES:
            return iteration
        self._settled, self._cache.bodies = busy, count * self._cache.bodies
        return self._iterate(slots.as_plan(iteration.plan), lambda _: None)

    def _iterate(self, plan: Plan, on_resize: Callable[[bool], None]) -> Iteration:
        homes = SizeTable.current().homes
        known, is_resized = len(homes), False
        earlier = len(tags := tagging.Wanted.current().labels)
        for _ in range(_MOST_ATTEMPTS):
            if not is_resized and (
                is_resized := any(abstract.is_resized(k) for _, k in plan.values())
            ):
                on_resize(len(homes) > known or any(is_growing(s.get()) for s, _ in plan.values()))
            del tags[earlier:]
            iteration, needed = self._attempt(plan)
            if needed is None:
                _check_containers(iteration)
                self._cache.found = {
                    _cache_key(slot): (slot, kind) for slot, kind in iteration.plan
                }
                return iteration
            plan = needed
        raise unsupported(
            "the types of this loop's variables change on every iteration",
            "Give each variable its final type and shape before the loop.",
        )

    def _guess(self) -> Plan:
        loop = self._loop
        plan: Plan = {}
        for name, slot in loop.variables.live.items():
            if (
                name not in loop.written
                and name not in self._cache.pinned
                and not self._is_stop(slot)
            ):
                kind = slots.describe(slot)
                if not isinstance(kind, abstract.Opaque):
                    plan[slot.identity] = slot, abstract.widened(abstract.loosened(kind))
        visible = slots.free_variables(loop.body)
        arrays = [visible[name].get() for name in loop.written if name in visible]
        roots = (root for x in arrays if is_array(x) for root in reference_of(x).roots())
        written = [Slot(root, None, "an array") for root in roots]
        for slot, _ in self._cache.found.values():
            if isinstance(slot.owner, Root) and not slot.owner.is_gone():
                written.append(slot)
        for slot in written:
            plan[slot.identity] = slot, slots.describe(slot)
        for identity, (slot, kind) in plan.items():
            cached = self._cache.found.get(_cache_key(slot), (None, None))[1]
            if isinstance(kind, abstract.Array) and isinstance(cached, abstract.Array):
                if len(cached.shape) == len(kind.shape):  # Bound symbols end with their trace.
                    sizes = zip(cached.shape, kind.shape)
                    shape = tuple(old if symbols.is_existential(old) else new for old, new in sizes)
                    cached = replace(cached, shape=shape)
                plan[identity] = slot, _joined(slot, kind, abstract.loosened(cached))
        return plan

    def _is_stop(self, slot: Slot) -> bool:
        return self._loop.stop is not None and slot.owner is self._loop.stop.owner

    def _attempt(self, plan: Plan) -> tuple[Iteration, Plan | None]:
        """Traces an iteration. Returns with it a better plan, if it needs one."""
        loop, entries = self._loop, slots.ordered(plan)
        first = slots.pack(entries)
        entering = self._arrays.entering(entries, first)
        layout = self._arrays.layout
        scope = TraceScope([loop.body, loop.test, self._start], is_loop=True)
        loop.variables.watch(scope)
        self._cache.visits.clear()
        _Caches.current().stack.append(self._cache)
        try:
            with scope.entered():
                run = self._start(scope)
                carried = [scope.argument(x.aval) for x in first.kinds]
                entry = Unpacker(carried, first, self._speculation, scope.is_deferred)
                arrays = slots.unpack(entries, entry, loop.variables, layout)
                loop.variables.forget_dead()
                slots.link_containers(entry, [first])
                self._arrays.watch(arrays)
                given = {identity: slot.get() for identity, (slot, _) in plan.items()}
                outcomes = self._arrays.outcomes(arrays, self._settled)
                failures.reset()
                body = functools.partial(self._by_outcome, outcomes, run)
                ends, goes_on = run_block(body, loop.variables, when_left=False)
            iteration = Iteration(scope, entries, ends, goes_on, entry, arrays, first, layout)
            revised = self._revise(iteration, plan, given) if ends else None
            return iteration, self._finish(iteration, entering, revised)
        finally:
            _Caches.current().stack.pop()
            scope.close()

    def _by_outcome(self, outcomes: Sequence[Outcome], run: Callable[[], object]) -> object:
        """Traces `run` once for each of `outcomes`, where the choices are known to fall so."""
        if len(outcomes) < 2:
            return run()
        own, *others = ({id(choice.which): case for choice, case in x} for x in outcomes)
        test = jnp.asarray(functools.reduce(operator.and_, (x.is_case(n) for x, n in outcomes[0])))
        rest = functools.partial(self._by_outcome, outcomes[1:], run)
        assumed = own, others[0] if len(others) == 1 else {}
        return branch(test, run, rest, self._loop.variables, assumed)

    def _finish(self, iteration: Iteration, entering: Path, revised: Plan | None) -> Plan | None:
        """Packs what `iteration` hands on, or else returns the plan for another trace."""
        entries = iteration.plan if revised is None else slots.ordered(revised)
        if revised is not None:
            entering = Path(slots.pack(entries, is_dry=True).leaves, None)
        with iteration.scope.entered():
            iteration.last = slots.pack(entries, iteration.ends, is_dry=revised is not None)
            iteration.ending = Path(iteration.last.leaves, iteration.scope)
            iteration.always_set = {slot.identity for slot, _ in entries if _is_set(slot.get())}
        is_good = not iteration.ends or self._arrays.revise(
            entries, entering, iteration.arrays, iteration.ending
        )
        if revised is not None or not is_good:
            return slots.as_plan(entries)
        iteration.layout = self._arrays.layout
        with iteration.ending.entered():
            carriers.pack(iteration.layout, iteration.ending, iteration.last)
        return None

    def _revise(
        self, iteration: Iteration, plan: Plan, given: Mapping[Hashable, object]
    ) -> Plan | None:
        revised = dict(plan)
        for slot in self._loop.variables.changes(iteration.scope):
            if slot.identity not in plan and not self._is_stop(slot):
                revised[slot.identity] = slot, slots.describe(slot)
        kept = owners.without_parts(slot for slot, _ in revised.values())
        revised = {slot.identity: revised[slot.identity] for slot in kept}
        found = {}
        with iteration.scope.entered():
            for identity, (slot, _) in list(revised.items()):
                if identity in plan and slot.get() is given[identity] and self._unguess(slot):
                    del revised[identity]
                else:
                    found[identity] = slots.describe(slot, iteration.scope)
        iteration.final = found
        for identity, (slot, kind) in list(revised.items()):
            revised[identity] = slot, abstract.widened(_joined(slot, kind, found[identity]))
        settled = revised.keys() == plan.keys() and all(revised[i][1] is plan[i][1] for i in plan)
        return None if settled else revised

    def _unguess(self, slot: Slot) -> bool:
        """Whether a variable that the body left alone should stop being carried."""
        for name, variable in self._loop.variables.live.items():
            if variable is slot and name not in self._cache.pinned:
                self._cache.pinned.add(name)
                return True
        return False


def _joined(slot: Slot, kind: AbstractValue, other: AbstractValue) -> AbstractValue:
    """The kind for `slot`, which is as it was before the loop.

    When a number is first promoted, its union starts afresh: that of a guess would be too wide.
    """
    joined = join(kind, other, slot.label)
    before, after = (
        [x for x in abstract.parts(each) if isinstance(x, abstract.Array)]
        for each in (kind, joined)
    )
    is_alike = len(before) == len(after) and all(map(abstract.Array.has_type_of, before, after))
    if any(isinstance(x, abstract.Either) for x in abstract.parts(joined)):
        return join(joined, slots.describe(slot), slot.label)  # An earlier trace may have promoted.
    if any(x.union for x in after) and not is_alike:
        return abstract.loosened(
            join(slots.describe(slot), abstract.without_unions(joined), slot.label)
        )
    return joined


def starts_otherwise(iteration: Iteration) -> bool:
    """Whether the first iteration gets a number or an array in a type that the last does not."""
    for slot, kind in iteration.plan:
        first, final = slots.describe(slot), iteration.final.get(slot.identity)
        if isinstance(first, abstract.Array) and isinstance(final, abstract.Array):
            is_whole = first.shape and is_kind(first, "iu") and meaning.is_numpy()
            if isinstance(kind, abstract.Either) or (is_whole and first.dtype != final.dtype):
                return True
    return False


def _check_containers(iteration: Iteration) -> None:
    """A carried container is a copy. On no iteration may that hide a change to the original."""
    scope, carried, sources = iteration.scope, iteration.entry.containers, iteration.last.containers
    for owner in (*carried, *(owner for owner, _, _ in scope.changed_owners())):
        if id(owner) in Containers.current().frozen and scope.changed(owner):
            raise frozen_item(owner, scope.location(owner))
    pairs = [
        (copy, source)
        for copy, source in zip(carried, sources)
        if not isinstance(copy, tuple) and source is not NOTHING and not is_pending(copy)
    ]
    changed = {id(copy): copy for copy, _ in pairs if scope.changed(copy)}
    for _ in pairs:  # What one variable holds on this iteration, another held on the last.
        changed.update({id(source): source for copy, source in pairs if id(copy) in changed})
    suspects = [source for _, source in pairs if id(source) in changed or scope.changed(source)]
    outer = reachability.reachable(scope.roots, suspects)
    for copy, source in pairs:
        is_shared = sum(source is other for _, other in pairs) > 1
        if id(source) in outer or (is_shared and id(copy) in changed):
            raise uncertain_identity(
                source, scope.location(copy if id(copy) in changed else source)
            )
        if id(copy) in changed and not scope.changed(copy):
            with scope.entered():
                check_twins(copy)


def _cache_key(slot: Slot) -> Hashable:
    return slot.identity if isinstance(slot.owner, Root) else slot.label


def _is_set(value: object) -> bool:
    return not isinstance(value, Maybe | Poison) and value is not UNBOUND and value is not None


def with_final_sizes(
    iteration: Iteration, arrays: Sequence[jax.Array], count: Dim
) -> list[jax.Array]:
    """An array that each iteration extends by as much has a size that needs no measuring."""

    def final(array: jax.Array, entry: jax.Array, first: object, last: object) -> jax.Array:
        if not is_array(first) or not is_array(last):
            return array
        shape = list(array.shape)
        for axis, size in enumerate(shape):
            growth = last.shape[axis] - entry.shape[axis] if symbols.is_existential(size) else None
            if isinstance(growth, int) and growth >= 0:
                shape[axis] = first.shape[axis] + growth * count
        return symbols.retyped(array, shape)

    return list(
        map(final, arrays, iteration.entry.arrays, iteration.first.values, iteration.last.values)
    )


def leave(
    loop: Loop,
    iteration: Iteration,
    arrays: Sequence[jax.Array],
    ran: bool,
    bounds: Mapping[int, Bounds],
) -> None:
    """Assigns what the loop carried out. `ran` says that it made at least one iteration."""
    unpacker, only = (
        Unpacker(arrays, iteration.first, None, iteration.scope.is_deferred),
        iteration.ending if ran else None,
    )
    unpacker.bounds = bounds
    joined = slots.unpack(iteration.plan, unpacker, loop.variables, iteration.layout, only)
    carried_arrays.pass_on_stores(iteration.arrays, joined)
    slots.link_containers(unpacker, [iteration.first, iteration.last])
    for slot, _ in iteration.plan if ran else ():
        while slot.identity in iteration.always_set and isinstance(value := slot.get(), Maybe):
            slot.set(value.value)
        final = iteration.final.get(slot.identity)
        if isinstance(final, abstract.Array) and tagging.union_of(value := slot.get()):
            numbers.amend(value, **({"union": final.union} if final.dtype == value.dtype else {}))
    loop.variables.forget_dead()
