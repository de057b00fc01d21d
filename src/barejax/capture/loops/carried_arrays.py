"""Finds the layout of the arrays that a loop carries, along with the fixed point of their types.

The first trace guesses that each variable gets a new array in every iteration, as in `x = f(x)`.
One that only ever names existing arrays, or views of them, then loses its home. The exception is
a loop that permutes arrays which nothing else names: it swaps whole buffers, and has no branches.
"""

import itertools
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeAlias

from barejax.capture.arrays.references import Reference, reference_of
from barejax.capture.arrays.roots import Root
from barejax.capture.join import carriers, ownership
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.carriers import Joined
from barejax.capture.join.packing import Packed, Place
from barejax.capture.join.routes import Path
from barejax.capture.join.slots import Entries, Variables
from barejax.capture.state.scopes import Scopes
from barejax.core.limits import is_small

# A loop's body is traced once for each way in which its choices can fall, if there are no more.
MOST_BODIES = 6
Outcome: TypeAlias = Sequence[tuple[Reference, int]]  # Choices, and the case of each.


class CarriedArrays:
    """The layout of one loop, as far as the traces of its body have shown it."""

    def __init__(self, variables: Variables) -> None:
        self.layout = ArrayLayout(is_loop=True)
        self.with_homes: set[Place] = set()
        self.guessed: set[Place] = set()  # They have a home until a trace shows otherwise.
        self._variables = variables
        self._premises: object = None  # The layout starts anew when these change.
        self._unnamed: dict[Hashable, set[Root]] = {}
        self._stores: dict[Root, int] = {}
        self._rotation: dict[Place, tuple[Root, Place]] = {}

    def entering(self, plan: Entries, first: Packed) -> Path:
        """Packs the arrays with which the loop starts."""
        path = Path(first.leaves, None)
        self._start_over_if_needed(plan, path)
        self.layout.admit([path])
        for place in self.guessed & self.layout.positions.keys():
            position = self.layout.positions[place]
            if position.twin is None and position.base is None:
                self.layout.add_home(place)
        carriers.pack(self.layout, path, first)
        return path

    def watch(self, entry: Joined) -> None:
        """To be called before the body is traced."""
        found = (root for handle in entry.handles.values() for root in reference_of(handle).roots())
        self._stores = {root: root.stores for root in found}

    def revise(self, plan: Entries, first: Path, entry: Joined, last: Path) -> bool:
        """Grows the layout to hold what an iteration leaves. Whether the trace was good enough."""
        assert last.scope
        before, homes = self.layout.signature(), {root: x for x, root in entry.homes.items()}
        last.moving = ownership.made_in(last.scope, last)
        self.with_homes |= ownership.places_with_new_items(last, last.moving.difference(homes))
        starts = {place: reference_of(handle) for place, handle in entry.handles.items()}
        self.with_homes |= self._swapped(plan, first, _sources(first.references | starts, last))
        while more := self._heirs(last, homes) - self.with_homes:
            self.with_homes |= more
        self.guessed = set()
        if self._start_over_if_needed(plan, first):
            self.layout.admit([first])
            if any(position.base for position in self.layout.positions.values()):
                return False  # This trace may not have known what those views are of.
        # The next trace shows what becomes of an array whose root will be another.
        skipped = first.moving | {root for root, x in homes.items() if x not in self.with_homes}
        self.layout.admit([first, last], skipped)
        self._rotation = _rotation(first, _sources(starts, last))
        stored = {root for root, count in self._stores.items() if root.stores != count}
        for place, handle in entry.handles.items():
            if place not in self.layout.positions:
                continue
            reference = reference_of(handle)
            # A copy in each iteration is no loss only to a body that reads as many items.
            is_cheap = reference.is_read_whole or ownership.mirrors_for_free(last, place)
            if not is_cheap or not stored.isdisjoint(reference.roots()):
                self.layout.positions[place].mirrors = False
        linked = carriers.link_copies(self.layout, entry)
        is_spoilt = any(root in stored or last.scope.changed(root) for root in linked)
        is_complete = skipped.isdisjoint(root for own in last.roots.values() for root in own)
        return is_complete and not is_spoilt and self.layout.signature() == before

    def outcomes(self, entry: Joined, places: Collection[Place]) -> list[Outcome]:
        """Each way in which the choices at `places` can fall. Empty if there are too many."""
        choices = {x: reference_of(entry.handles[x]) for x in places if x in entry.handles}
        choices = {x: choice for x, choice in choices.items() if choice.which is not None}
        in_step = self._rotations(choices) if choices.keys() <= self._rotation.keys() else None
        found = in_step or _combinations(list(choices.values()))
        return found if 1 < len(found) <= MOST_BODIES else []

    def _rotations(self, choices: Mapping[Place, Reference]) -> list[Outcome] | None:
        """Arrays that each iteration passes round move in step, so few combinations arise."""
        roots = first = {place: root for place, (root, _) in self._rotation.items()}
        found: list[Outcome] = []
        for _ in range(MOST_BODIES):
            outcome = [
                (choice, number)
                for place, choice in choices.items()
                for number, view in choice.cases.items()
                if view.root is roots[place]
            ]
            if len(outcome) != len(choices):
                return None
            found += [] if outcome in found else [outcome]
            roots = {place: roots[source] for place, (_, source) in self._rotation.items()}
            if roots == first:
                return found
        return None

    def _heirs(self, last: Path, homes: Mapping[Root, Place]) -> set[Place]:
        """The places that may get an array from one that has a home."""
        return {
            place
            for place, roots in last.roots.items()
            if any(homes.get(root) in self.with_homes for root in roots)
        }

    def _swapped(
        self, plan: Entries, first: Path, sources: Mapping[Place, Place | None]
    ) -> set[Place]:
        """The places that only pass their arrays round, where whole buffers can follow suit."""
        roots = {x: first.sure_root(x) for x, source in sources.items() if source not in (None, x)}
        # After an inner loop has swapped the buffers of an outer one, that would copy them back.
        born = max((x.first_serial for x in Scopes.current().stack if x.is_loop), default=-1)
        free = self._unnamed_among(plan, [x for x in roots.values() if x and x.age > born])
        return _on_cycles({x: sources[x] for x, root in roots.items() if root in free})

    def _unnamed_among(self, plan: Entries, roots: Collection[Root]) -> set[Root]:
        key = frozenset(roots), frozenset(slot.identity for slot, _ in plan)
        if key not in self._unnamed:
            self._unnamed[key] = ownership.unnamed(roots, plan, self._variables.dead.values())
        return self._unnamed[key]

    def _start_over_if_needed(self, plan: Entries, first: Path) -> bool:
        """Decides which roots move into homes as the loop starts. Whether the layout is new."""
        self.with_homes |= ownership.places_with_new_items(first, ())
        homes = (self.with_homes | self.guessed) & first.leaves.keys()
        sure = {first.sure_root(place) for place in homes}
        wanted, barred = set(), set()
        for place, roots in first.roots.items():
            views = first.cases[place].values()
            whole = {view.root for view in views if view.is_root}
            wanted |= whole
            barred |= whole if place not in homes else set()
            barred |= {view.root for view in views if not view.is_root} - sure
            barred |= set() if views else set(roots) - sure
        first.moving = set(self._unnamed_among(plan, wanted - barred))
        own = [(x, leaf) for x, leaf in first.leaves.items() if not leaf.is_column]
        moved = first.moving.intersection(root for x, _ in own for root in first.roots.get(x, ()))
        premises = moved, {(x, x in homes, str(leaf.kind.least_shape)) for x, leaf in own}
        if premises == self._premises:
            return False
        self._premises, self.layout = premises, ArrayLayout(is_loop=True)
        return True


def _sources(starts: Mapping[Place, Reference], last: Path) -> dict[Place, Place | None]:
    """For each place, the one among `starts` whose array it ends with, if that is certain."""
    places = {x: place for place, x in starts.items()}
    return {place: places.get(x) for place, x in last.references.items()}


def _rotation(
    first: Path, sources: Mapping[Place, Place | None]
) -> dict[Place, tuple[Root, Place]]:
    """For each place whose arrays are only passed round: the first, and where the next is from."""
    known = {
        place: (root, source)
        for place, source in sources.items()
        if source is not None and (root := first.sure_root(place))
    }
    return {x: known[x] for x in _on_cycles({x: source for x, (_, source) in known.items()})}


def _on_cycles(sources: Mapping[Place, Place | None]) -> set[Place]:
    """The places that following `sources` leads back to."""
    kept = {x: y for x, y in sources.items() if y in sources and x in sources.values()}
    return set(kept) if len(kept) == len(sources) else _on_cycles(kept)


def busy_choices(entry: Joined) -> list[Place]:
    """The places of the choices between large roots whose items the body has used."""
    found: dict[Reference, Place] = {}
    for place, handle in entry.handles.items():
        reference = reference_of(handle)
        is_busy = reference.which is not None and reference.is_used and not reference.is_mirrored
        if is_busy and not is_small(handle) and reference.is_whole:
            found.setdefault(reference, place)
    return list(found.values())


def _combinations(choices: Sequence[Reference]) -> list[Outcome]:
    if math.prod(len(choice.cases) for choice in choices) > MOST_BODIES**2:
        return []
    return [
        list(zip(choices, numbers))
        for numbers in itertools.product(*(choice.cases for choice in choices))
        if not any(
            b in a.apart and a.cases[m].root is b.cases[n].root
            for (a, m), (b, n) in itertools.combinations(zip(choices, numbers), 2)
        )
    ]


def pass_on_stores(entry: Joined, exit_: Joined) -> None:
    """The homes after the loop have had the stores of those in it."""
    for place, home in exit_.homes.items():
        home.stores += entry.homes[place].stores if place in entry.homes else 0
