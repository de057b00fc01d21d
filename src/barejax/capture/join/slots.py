"""Reads and assigns the slots that a branch or loop changes."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from barejax.capture.arrays.buffers import Buffer, link
from barejax.capture.convert.syntax import PENDING_RESULT, RESULT
from barejax.capture.join import abstract, describing, packing
from barejax.capture.join.abstract import AbstractValue
from barejax.capture.join.packing import Packed, Unpacker
from barejax.capture.state.owners import Heap, Slot
from barejax.capture.state.scopes import Containers, TraceScope, will_mutate
from barejax.capture.state.values import NOTHING, Poison

Plan = dict[Any, tuple[Slot, AbstractValue]]  # By the slot's identity.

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
    def of(blocks: Sequence[Any], live: Iterable[str], dead: Iterable[str]) -> "Variables":
        slots = {name: slot for block in blocks for name, slot in free_variables(block).items()}
        return Variables(*({n: slots[n] for n in names if n in slots} for names in (live, dead)))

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

    def assign(self, slot: Slot, value: Any) -> None:
        # Whichever scope needs to know of a variable's change is watching it already.
        if not any(slot.owner is own.owner for own in self.live.values()):
            will_mutate(slot.owner)
        if isinstance(slot.owner, Buffer):
            memory = Heap.current()
            memory.indirect = True
            if not isinstance(value, Poison):
                memory.buffers[id(value)] = value, slot.owner
        slot.set(value)

    def forget_dead(self) -> None:
        for slot in self.dead.values():
            slot.set(_DEAD)


def free_variables(function: Any) -> dict[str, Slot]:
    if not isinstance(function, FunctionType):
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return {name: Slot(cell, None, _label(name), name == PENDING_RESULT) for name, cell in cells}


def _label(name: str) -> str:
    return "the result" if name in (RESULT, PENDING_RESULT) else f"`{name}`"


def describe(slot: Slot, scope: TraceScope | None = None) -> AbstractValue:
    value = slot.get()
    if isinstance(slot.owner, Buffer) and not isinstance(value, Poison):
        return replace(describing.describe(value), origin=NOTHING, is_tagged=False)  # type: ignore[call-arg]
    return describing.describe(value, scope)


def pack(
    plan: Iterable[tuple[Slot, AbstractValue]], get: Callable[[Slot], Any] = Slot.get
) -> Packed:
    packed = Packed()
    for slot, kind in plan:
        value = get(slot)
        if (
            isinstance(slot.owner, Buffer)
            and isinstance(kind, abstract.Array)
            and value is not NOTHING
        ):
            packed.add(value, kind)
        else:
            packing.pack(kind, value, packed)
    return packed


def unpack(
    plan: Iterable[tuple[Slot, AbstractValue]], unpacker: Unpacker, variables: Variables
) -> None:
    for slot, kind in plan:
        arrays, containers = len(unpacker.buffers), len(unpacker.containers)
        variables.assign(slot, unpacker.unpack(kind, slot.label, isinstance(slot.owner, Buffer)))
        if slot.is_pending:
            for made in (*unpacker.buffers[arrays:], *unpacker.containers[containers:]):
                Containers.current().pending[id(made)] = made, slot


def link_arrays(unpacker: Unpacker, paths: Sequence[Packed]) -> set[Buffer]:
    """Notes which arrays each unpacked one may be. Returns the buffers at the ends of new links."""
    news: set[Buffer] = set()
    for position, buffer in enumerate(unpacker.buffers):
        if buffer is None:
            continue
        others: set[Buffer] = set()
        for path in paths:
            sources = path.sources[position]
            others.update(source for source in sources if not source.is_gone())
            others.update(
                sibling
                for sibling, root in zip(unpacker.buffers, path.roots)
                if sibling is not None and root in sources
            )
        if added := link(buffer, others):
            news |= {buffer, *added}
    return news


def link_containers(unpacker: Unpacker, paths: Sequence[Packed]) -> None:
    twins = Containers.current().twins
    for position, made in enumerate(unpacker.containers):
        if isinstance(made, tuple):
            continue
        for path in paths:
            source = path.containers[position]
            if source is NOTHING:
                continue
            siblings = [c for c, s in zip(unpacker.containers, path.containers) if s is source]
            for other in (source, *siblings, *twins.get(id(source), (None, []))[1]):
                if other is not made:
                    twins.setdefault(id(made), (made, []))[1].append(other)
                    twins.setdefault(id(other), (other, []))[1].append(made)
