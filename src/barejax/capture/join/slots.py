"""Reads and assigns the slots that a branch or loop changes."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType

from barejax.capture.arrays import references
from barejax.capture.arrays.roots import Root
from barejax.capture.convert.syntax import PENDING_RESULT, RESULT
from barejax.capture.join import abstract, carriers, describing, packing
from barejax.capture.join.abstract import AbstractValue
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.carriers import Joined
from barejax.capture.join.packing import Packed, Unpacker
from barejax.capture.join.routes import Path
from barejax.capture.state import allocation
from barejax.capture.state.owners import CONTENT, Slot
from barejax.capture.state.scopes import Containers, TraceScope, link_twins, will_assign, with_twins
from barejax.capture.state.values import NOTHING, Poison

Plan = dict[Hashable, tuple[Slot, AbstractValue]]  # By the slot's identity.
Entries = Sequence[tuple[Slot, AbstractValue]]

_DEAD = Poison(
    "a closure reads a variable of a run-time branch or loop that has ended",
    "Pass the value to the closure as an argument.",
)


@dataclass(frozen=True)
class Variables:
    """The names that a statement assigns. Nothing reads a dead one before assigning it again."""

    live: dict[str, Slot]
    dead: dict[str, Slot]

    @staticmethod
    def of(blocks: Sequence[object], live: Iterable[str], dead: Iterable[str]) -> "Variables":
        slots = {name: slot for block in blocks for name, slot in free_variables(block).items()}
        return Variables(*({n: slots[n] for n in names if n in slots} for names in (live, dead)))

    def with_result(self, result: Slot) -> "Variables":
        """With a slot for the value of an expression, under the empty name."""
        return Variables({**self.live, "": result}, self.dead)

    def watch(self, scope: TraceScope) -> None:
        for slot in (*self.live.values(), *self.dead.values()):
            scope.watch(slot.owner, is_outer=True)

    def changes(self, scope: TraceScope, grown: Container[int] = ()) -> list[Slot]:
        labels = {id(slot.owner): slot.label for slot in self.live.values()}
        dead = {id(slot.owner) for slot in self.dead.values()}
        # A variable's own slot also says whether it is the pending result.
        own = {slot.identity: slot for slot in self.live.values()}
        changed = [slot for slot in scope.changes(labels, grown) if id(slot.owner) not in dead]
        return [own.get(slot.identity, slot) for slot in changed]

    def assign(self, slot: Slot, value: object) -> None:
        # Whichever scope needs to know of a variable's change is watching it already.
        if not any(slot.owner is own.owner for own in self.live.values()):
            will_assign(slot.owner)
        slot.set(value)

    def forget_dead(self) -> None:
        for slot in self.dead.values():
            slot.set(_DEAD)


def free_variables(function: object) -> dict[str, Slot]:
    if not isinstance(function, FunctionType):
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return {name: Slot(cell, None, _label(name), name == PENDING_RESULT) for name, cell in cells}


def _label(name: str) -> str:
    return "the result" if name in (RESULT, PENDING_RESULT) else f"`{name}`"


def describe(slot: Slot, scope: TraceScope | None = None) -> AbstractValue:
    """The kind of what `slot` holds. A root's slot holds its latest version."""
    kind = describing.describe(slot.get(), None if isinstance(slot.owner, Root) else scope)
    if isinstance(slot.owner, Root) and isinstance(kind, abstract.Array):
        return replace(kind, origin=NOTHING, is_numpy=False, is_contiguous=True)
    if slot.key is CONTENT and isinstance(kind, abstract.Tree):
        return replace(kind, sites=allocation.sites_of(slot.owner))
    return kind


def as_plan(entries: Entries) -> Plan:
    return {slot.identity: (slot, kind) for slot, kind in entries}


def ordered(plan: Plan) -> Entries:
    """The roots come first, since the other values may be views of them."""
    return sorted(plan.values(), key=lambda entry: not isinstance(entry[0].owner, Root))


def pack(plan: Entries, is_reached: bool = True, is_dry: bool = False) -> Packed:
    """Packs what the slots hold, or blanks for a path that does not reach the join."""
    packed = Packed(is_dry)
    for slot, kind in plan:
        value = slot.get() if is_reached else NOTHING
        if isinstance(slot.owner, Root) and isinstance(kind, abstract.Array):
            packed.add(value, kind)
        else:
            packing.pack(kind, value, packed, (slot.identity,), slot if slot.is_pending else None)
    packed.plain = len(packed.arrays)
    return packed


def unpack(
    plan: Entries,
    unpacker: Unpacker,
    variables: Variables,
    layout: ArrayLayout,
    only: Path | None = None,
) -> Joined:
    """Assigns the joined values to the slots. With `only`, no other path leads here."""
    for slot, kind in plan:
        if isinstance(slot.owner, Root) and isinstance(kind, abstract.Array):
            references.advance(slot.owner, unpacker.take())
        elif isinstance(slot.owner, Root):
            slot.owner.advance(kind.origin)
    joined = carriers.unpack(layout, unpacker.for_leaves(), only)
    unpacker.handles = joined.handles
    for slot, kind in plan:
        if not isinstance(slot.owner, Root):
            containers = len(unpacker.containers)
            variables.assign(slot, unpacker.unpack(kind, (slot.identity,), slot.label))
            for made in unpacker.containers[containers:] if slot.is_pending else ():
                Containers.current().pending[id(made)] = made, slot
    return joined


def link_containers(unpacker: Unpacker, paths: Sequence[Packed]) -> None:
    for position, made in enumerate(unpacker.containers):
        if isinstance(made, tuple):
            continue
        for path in paths:
            source = path.containers[position]
            if source is NOTHING:
                continue
            siblings = [c for c, s in zip(unpacker.containers, path.containers) if s is source]
            link_twins(made, [*with_twins([source]), *siblings])
