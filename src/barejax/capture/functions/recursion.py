"""Traces a function that calls itself once, for all of its activations.

What passes between them is joined as a loop joins what it carries: the parameters, the result, and
each outer slot that the function changes. The paths are the first call, each recursive call and
the return, and the body is traced again until a trace finds nothing new.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CellType

import jax

from barejax.capture.arrays import references
from barejax.capture.arrays.references import reference_of
from barejax.capture.arrays.roots import Root, link_copy
from barejax.capture.functions.effects import Effects, Given, containers_in
from barejax.capture.functions.flow import FlowGraph, recurse_p
from barejax.capture.functions.machine import Machine
from barejax.capture.join import abstract, carriers, ownership, slots
from barejax.capture.join.abstract import AbstractValue, Opaque, Tree
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.branches import run_block
from barejax.capture.join.carriers import Joined
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join
from barejax.capture.join.packing import Packed, Place, Unpacker
from barejax.capture.join.routes import Path
from barejax.capture.join.slots import Plan, Variables
from barejax.capture.state import failures, owners, symbols
from barejax.capture.state.failures import Caught, Handlers
from barejax.capture.state.owners import Slot, Snapshot
from barejax.capture.state.scopes import Scopes, TraceScope, differs, is_mapped, with_twins
from barejax.capture.state.session import Bookkeeping, State, Unreachable, unsupported
from barejax.capture.state.values import NOTHING, like
from barejax.core.captured import CallStack
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import OpenJaxpr, current_trace

_MOST_ATTEMPTS = 16

Arguments = Mapping[str, object]  # By the names of the parameters.


@dataclass
class Stacks(State):
    """The stack that each recursive function of the program needs."""

    by_name: dict[str, CallStack] = field(default_factory=dict)


class _Activation(TraceScope):
    """The function's body. At a recursive call, it takes in the scopes that are still open."""

    def spanned(self) -> Sequence[TraceScope]:
        stack = Scopes.current().stack
        return stack[stack.index(self) :] if self in stack else [self]


class RecursiveFunction(Bookkeeping):
    """One call from outside, with all the calls that it leads to."""

    def __init__(self, function: object, name: str, body: Callable[[Arguments], object]) -> None:
        self.function, self._name, self._body = function, name, body
        self._result = Slot(CellType(NOTHING), None, f"the result of `{name}`")
        self._layout = _new_layout()
        self._effects = Effects()
        self._forms: dict[Place, str] = {}  # Of the arrays. Those two start anew with these.
        self._returns = False  # Some trace has reached the function's end.

    def call(self, arguments: Arguments) -> object:
        if is_mapped():
            raise unsupported(
                f"`{self._name}` calls itself under `vmap` or `vectorize`, "
                "whose examples cannot differ in depth",
                "Loop over the examples.",
            )
        self._params = {x: Slot(CellType(value), None, f"`{x}`") for x, value in arguments.items()}
        self._variables = Variables({**self._params, "": self._result}, {})
        self._plan: Plan = {
            x.identity: (x, slots.describe(x)) for x in self._variables.live.values()
        }
        self._handlers = len(Handlers.current().stack)
        for _ in range(_MOST_ATTEMPTS):
            if traced := self._attempt():
                return self._run(*traced)
        raise unsupported(
            f"the types that `{self._name}` takes or returns change with every level of recursion",
            "Give its arguments and its result the same types on every level.",
        )

    def _attempt(self) -> tuple[Path, Packed, OpenJaxpr] | None:
        """Traces the body. Gives the first call's values and the body, unless it must go again."""
        # Where a slot now has a copy of a container, the copy gets the changes.
        copied = {id(x) for own in containers_in(self._plan).values() for x in own}
        self._plan = {key: x for key, x in self._plan.items() if id(x[0].owner) not in copied}
        first, packed = self._pack(None)
        assumed, earlier = self._assumptions(), len(raised := Handlers.current().raised)
        self._scope = scope = _Activation([self.function, *self._params.values()], is_loop=True)
        self._changed: list[tuple[object, Snapshot, Snapshot]] = []
        self._guards: dict[Location | None, list[Caught]] = {}
        self._variables.watch(scope)
        try:
            with scope.entered():
                inputs = [scope.argument(kind.aval) for kind in packed.kinds]
                given = Given(self._unpack(inputs, packed), self._plan)
                failures.reset()
                arguments = {name: slot.get() for name, slot in self._params.items()}
                ends, result = run_block(lambda: self._body(arguments), self._variables)
                self._result.set(result if ends else NOTHING)
            self._add_changed_slots()
            if ends:
                last = self._end(given, arguments)
        finally:
            scope.close()
        if self._assumptions() != assumed:
            return None
        if not ends:
            raise unsupported(
                f"`{self._name}` calls itself or raises on every path, and so never returns",
                "Give the recursion a case in which it ends.",
            )
        self._refuse_catching(raised[earlier:])
        assert scope.open_trace
        self._means = [value is not NOTHING for value in last.values]
        return first, packed, scope.open_trace.finish(last.arrays)

    def _assumptions(self) -> object:
        kinds = {identity: kind for identity, (_, kind) in self._plan.items()}
        return kinds, self._layout, self._layout.signature(), self._effects, self._returns

    def _revise(self, slot: Slot, kind: AbstractValue) -> None:
        known = self._plan[slot.identity][1]
        self._plan[slot.identity] = slot, abstract.widened(join(known, kind, slot.label))

    def _add_changed_slots(self) -> None:
        """A change counts even if it is undone after the recursive call, as in backtracking."""
        scope = self._scope
        outer = scope.outer_owners(owner for owner, _, _ in self._changed)
        changed = [*scope.changed_owners(), *(x for x in self._changed if id(x[0]) in outer)]
        found = [*(slot for slot, _ in self._plan.values()), *scope.slots_of(changed, {})]
        self._plan = {
            slot.identity: self._plan.get(slot.identity) or (slot, slots.describe(slot))
            for slot in owners.without_parts(found)
        }

    def _pack(self, scope: TraceScope | None) -> tuple[Path, Packed]:
        """What the slots hold, on the path of the running code. `scope` is None for the first."""
        plan = slots.ordered(self._plan)
        packed = slots.pack(plan)
        path = Path(packed.leaves, scope, is_running=True)
        roots = {root for own in path.roots.values() for root in own}
        if scope:
            path.moving = {root for root in roots if root.serial > scope.first_serial}
        else:  # The items of a list move whenever it changes length.
            columns = (path.roots.get(x, ()) for x, leaf in path.leaves.items() if leaf.is_column)
            path.moving = ownership.unnamed({root for own in columns for root in own}, plan, ())
        forms = {place: str(leaf.kind.least_shape) for place, leaf in path.leaves.items()}
        if forms != self._forms:
            self._forms, self._layout, self._effects = forms, _new_layout(), Effects()
        self._layout.admit([path])
        for position in self._layout.positions.values():
            position.mirrors = False
        carriers.pack(self._layout, path, packed)
        return path, packed

    def _unpack(self, arrays: Sequence[jax.Array], like_: Packed) -> Joined:
        unpacker = Unpacker(arrays, like_)
        for position in self._layout.positions.values():
            position.moved.clear()  # A caller keeps its names for what it has passed.
        joined = slots.unpack(slots.ordered(self._plan), unpacker, self._variables, self._layout)
        slots.link_containers(unpacker, [like_])
        return joined

    def _end(self, given: Given, arguments: Arguments) -> Packed:
        """Packs what the function leaves, and notes what it has done to what it was given."""
        scope = self._scope
        with scope.entered():
            stored = {place[0] for place in given.stored()}
            for name, slot in self._params.items():
                slot.set(arguments[name] if slot.identity in stored else NOTHING)
            kinds = [(slot, slots.describe(slot, scope)) for slot, _ in self._plan.values()]
        for slot, kind in kinds:
            if slot is self._result and not self._returns:
                self._plan[slot.identity] = slot, abstract.widened(self._returned(kind))
            else:
                self._revise(slot, kind)
        self._returns = True
        with scope.entered():
            path, packed = self._pack(scope)
            ending = containers_in(self._plan)
        self._effects |= Effects.of(scope, given, path, ending)
        return packed

    def _returned(self, kind: AbstractValue) -> AbstractValue:
        """The first kind for the result. A container from outside stays the object that it is."""
        if not isinstance(kind, Tree):
            return join(Opaque(NOTHING), kind, self._result.label)
        # A branch has copied it, if only one of its arms has ended so far.
        twins = {id(x): x for x in with_twins([kind.origin])}
        if len(outer := self._scope.outer_among([*twins.values()])) == 1:
            return describe(twins[outer.pop()])
        return replace(kind, origin=NOTHING, children=tuple(map(self._returned, kind.children)))

    def recurse(self, arguments: Arguments) -> object:
        """A call from inside the body."""
        scope = self._scope
        spanned = scope.spanned()
        if (
            scope not in Scopes.current().stack
            or not all(x.is_control for x in spanned)
            or current_trace() is not spanned[-1].trace
        ):
            raise unsupported(
                f"`{self._name}` calls itself from inside a JAX transformation or a library",
                "Apply the transformation to the whole recursive function, and branch with `if`.",
            )
        if len(guards := Handlers.current().stack) > self._handlers:
            self._guards[caller_location()] = [x for guard in guards for x in guard.caught()]
            inner = (x for guard in guards[self._handlers :] for x in guard.caught())
            if any(map(_names_recursion_error, inner)):
                Handlers.current().raised.append(RecursionError)
        self._note_changes(spanned)
        for around in spanned:  # No `vmap` can run both sides of what holds a recursive call.
            around.condition = None
        own = {slot: slot.get() for slot in self._variables.live.values()}
        try:
            for name, slot in self._params.items():
                slot.set(arguments[name])
            self._result.set(NOTHING)
            for slot, _ in list(self._plan.values()):
                self._revise(slot, slots.describe(slot, scope))
            path, packed = self._pack(scope)
            if not self._returns:
                raise Unreachable
            return self._resume(recurse_p.bind(*packed.arrays, function=self), path, packed)
        finally:
            for slot, value in own.items():
                slot.set(value)

    def _note_changes(self, spanned: Iterable[TraceScope]) -> None:
        before: dict[int, tuple[object, Snapshot]] = {}
        for scope in spanned:
            before = scope.before | before
        states = ((owner, old, owners.snapshot(owner)) for owner, old in before.values())
        self._changed += [x for x in states if differs(x[1], x[2])]

    def _resume(self, arrays: Sequence[jax.Array], path: Path, packed: Packed) -> object:
        """Goes on after a call that was given `path`, and has left `arrays`."""
        containers = self._effects.checked(containers_in(self._plan))
        joined = self._unpack(arrays, packed)
        params = {slot.identity for slot in self._params.values()}
        for place in sorted(self._effects.stored & path.references.keys(), key=str):
            reference = path.references[place]
            if place[0] in params and not path.moving.isdisjoint(path.roots[place]):
                contents = reference_of(joined.handles[place]).contents()
                block = symbols.retyped(like(contents, reference.handle), reference.handle.shape)
                references.assign_all(reference, block)
            elif place[0] not in params:
                _spoil(path.moving.intersection(path.roots[place]), path.leaves[place].is_column)
        for place, source in self._effects.shared_arrays:
            if place in joined.homes and place[0] not in params:
                own = path.moving.intersection(path.roots.get(source, ()))
                roots = {x for root in own for x in root.copies}
                link_copy(
                    joined.homes[place], roots if path.leaves[source].is_column else own | roots
                )
        self._effects.apply_to_containers(containers, containers_in(self._plan))
        result = self._result.get()
        failures.pass_on()
        return result

    def _run(self, first: Path, packed: Packed, body: OpenJaxpr) -> object:
        graph = FlowGraph(body, self, self._means)
        machine = Machine(graph, [value is not NOTHING for value in packed.values])
        frames = machine.frames
        Stacks.current().by_name[self._name] = CallStack(
            self._name,
            frames.bytes_per_level,
            len(frames.types),
            frames.is_fixed,
            machine.greatest_depth,
        )
        arrays, is_too_deep = machine.call(packed.arrays)
        result = self._resume(arrays, first, packed)
        failures.fail_if(is_too_deep, RecursionError("maximum recursion depth exceeded"))
        return result

    def _refuse_catching(self, kinds: Iterable[type[BaseException]]) -> None:
        """The body is traced outside its own `try`, which so cannot see what a call raises."""
        for kind, (location, guards) in itertools.product(kinds, self._guards.items()):
            if any(failures.is_caught(kind, caught) for caught in guards):
                raise CompileError(
                    f"this recursive call may raise {kind.__name__}, "
                    f"which a `try` or `with` inside `{self._name}` cannot catch",
                    location,
                    "Put the `try` around the first call, or return a value that says so.",
                )


def _names_recursion_error(caught: Caught) -> bool:
    """As `except Exception` does not, which is no reason to expect one."""
    return failures.is_caught(RecursionError, caught) and not failures.is_caught(Exception, caught)


def _new_layout() -> ArrayLayout:
    return ArrayLayout(is_loop=True, has_twins=False)


def _spoil(roots: Iterable[Root], is_column: bool) -> None:
    """The callee has stored to a copy of these, which the caller may still have names for."""
    for root in roots:
        root.spoil_copies()
        if not is_column:
            root.spoil()
