"""What a recursive function does to the arrays and containers that it gets as copies.

In Python the caller would see such a change under each name that it has kept. So it is carried
over to those names, or they are made unusable.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from barejax.capture.join import slots
from barejax.capture.join.carriers import Joined
from barejax.capture.join.packing import Place
from barejax.capture.join.routes import Path
from barejax.capture.join.slots import Plan
from barejax.capture.state import reachability
from barejax.capture.state.scopes import (
    Containers,
    TraceScope,
    link_twins,
    uncertain_identity,
    with_twins,
)
from barejax.capture.state.values import NOTHING
from barejax.core.errors import caller_location

Held = Mapping[Hashable, Sequence[object]]  # By the identity of a slot, the containers in it.


def containers_in(plan: Plan) -> Held:
    """Those that a join copies, and that can be changed."""
    found = {
        identity: slots.pack([entry], is_dry=True).containers for identity, entry in plan.items()
    }
    return {
        identity: [x for x in own if x is not NOTHING and not isinstance(x, tuple)]
        for identity, own in found.items()
    }


class Given:
    """The arrays and containers with which a trace of the body starts."""

    def __init__(self, arrays: Joined, plan: Plan) -> None:
        self.homes = {root: place for place, root in arrays.homes.items()}
        self.containers = containers_in(plan)
        for container in itertools.chain(*self.containers.values()):
            link_twins(container, ())  # So that a change to it is noted.
        self._start = len(Containers.current().changed)

    def stored(self) -> frozenset[Place]:
        return frozenset(place for root, place in self.homes.items() if root.stores)

    def changed(self) -> frozenset[Hashable]:
        ids = set(Containers.current().changed[self._start :])
        found = self.containers.items()
        return frozenset(
            slot for slot, own in found if not ids.isdisjoint(map(id, with_twins(own)))
        )


@dataclass(frozen=True)
class Effects:
    """Slots are named by their identities."""

    stored: frozenset[Place] = frozenset()  # The function stores to the array that it gets there.
    changed: frozenset[Hashable] = frozenset()  # It changes a container that it gets in the slot.
    # What it leaves at the first of each pair may be what it got at the second.
    shared_arrays: frozenset[tuple[Place, Place]] = frozenset()
    shared_containers: frozenset[tuple[Hashable, Hashable]] = frozenset()
    siblings: frozenset[Hashable] = frozenset()  # It may leave one container twice among these.
    # What it leaves in a slot may be this container from outside, by id.
    outer: frozenset[tuple[Hashable, "_Identity"]] = frozenset()

    @staticmethod
    def of(scope: TraceScope, given: Given, end: Path, left: Held) -> "Effects":
        """From a trace of the body in `scope`, which has been left."""
        arrays = frozenset(
            (place, given.homes[other])
            for place, roots in end.roots.items()
            for root in roots
            for other in (root, *root.copies)
            if other in given.homes
        )
        sources = {id(x): slot for slot, own in given.containers.items() for x in own}
        pairs = [(slot, x) for slot, own in left.items() for x in with_twins(own)]
        shared = {(slot, sources[id(x)]) for slot, x in pairs if id(x) in sources}
        counts = Counter(id(x) for own in left.values() for x in own)
        siblings = frozenset(
            slot
            for slot, own in left.items()
            for x in own
            if sum(counts[key] for key in set(map(id, with_twins([x])))) > 1
        )
        old = scope.outer_among([x for _, x in pairs])
        outer = {(slot, _Identity(x)) for slot, x in pairs if id(x) in old}
        return Effects(
            given.stored(), given.changed(), arrays, frozenset(shared), siblings, frozenset(outer)
        )

    def __or__(self, other: "Effects") -> "Effects":
        return Effects(*(own | vars(other)[name] for name, own in vars(self).items()))

    def checked(self, given: Held) -> Held:
        """The containers of a call, with their twins. None that it changes may come twice."""
        found = {slot: with_twins(own) for slot, own in given.items()}
        for slot in self.changed & given.keys():
            for container in found[slot]:
                if sum(x is container for own in given.values() for x in own) > 1:
                    raise uncertain_identity(container, caller_location())
        return found

    def apply_to_containers(self, given: Held, left: Held) -> None:
        """After a call that was `given` some containers or their twins, and has `left` new ones."""
        changed = [x for slot in self.changed for x in given.get(slot, ())]
        named = reachability.reachable(reachability.surroundings(), changed) if changed else ()
        for container in (x for x in changed if id(x) in named):
            raise uncertain_identity(container, caller_location())
        together = [x for slot in self.siblings for x in left.get(slot, ())]
        for made in together:
            link_twins(made, together)
        links = [(slot, x) for slot, other in self.shared_containers for x in given.get(other, ())]
        for slot, source in [*links, *((slot, x.item) for slot, x in self.outer)]:
            for made in left.get(slot, ()):
                link_twins(made, [source])


class _Identity:
    """Makes a container a member of a set, as the object that it is."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.item is other.item
