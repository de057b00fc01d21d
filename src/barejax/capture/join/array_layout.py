"""How arrays cross a join without losing their identity.

Each array that differs between paths has a *position*. A root that others can still reach stays
where it is, and the join carries only which root it is, and the integers of a view of it. Any other
root, such as one that a path made, moves into the position's *home*: a new root, whose first
version the join carries. So a join copies no items, and every name goes on seeing every store.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import jax

from barejax.capture.arrays.references import Reference
from barejax.capture.arrays.roots import Root
from barejax.capture.arrays.views import View
from barejax.capture.join.abstract import Array
from barejax.capture.join.packing import Leaf, Place
from barejax.capture.join.routes import Base, Key, Path, Route, Target, routes_of
from barejax.capture.state import symbols
from barejax.capture.state.owners import Heap
from barejax.capture.state.values import NOTHING, Integer
from barejax.core.jax_internals import core
from barejax.core.limits import is_small


@dataclass
class _Case:
    """One thing that a position may be after the join."""

    number: int
    view: View | None
    integers: list[Integer | None]  # The view's. None for each that the join carries.
    may_overrun: bool = False


@dataclass
class Position:
    """What the join carries for one array."""

    leaf: Leaf
    twin: Place | None = None  # An earlier position that has the same object on every path.
    cases: dict[Key, _Case] = field(default_factory=dict)
    moved: set[Root] = field(default_factory=set)  # The roots that have gone into its home.
    copied: set[Target] = field(default_factory=set)  # Those of which its home may be a copy.
    # The home gets the items even where they belong to another root. That may cost a copy, and
    # saves a branch on each read.
    mirrors: bool = True
    bases: list[Base] | None = None  # What it is a view of on every path, once one is known.

    @property
    def base(self) -> Base | None:
        return self.bases[0] if self.bases else None

    @property
    def kind(self) -> Array:
        return self.leaf.kind

    @property
    def has_home(self) -> bool:
        return (self.leaf.place, None) in self.cases

    @property
    def is_plain(self) -> bool:
        return self.has_home and len(self.cases) == 1

    @property
    def is_mirrored(self) -> bool:
        return self.has_home and (self.mirrors or self.is_plain or is_small(self.kind.aval))

    @property
    def open_axes(self) -> list[int]:
        return [k for k, size in enumerate(self.kind.shape) if symbols.is_existential(size)]


class ArrayLayout:
    """The positions of a join. It grows until it holds every path that it is shown."""

    def __init__(self, is_loop: bool, has_twins: bool = True) -> None:
        """Positions can be twins only if the paths are admitted together."""
        self._has_twins = has_twins
        self.positions: dict[Place, Position] = {}
        self._is_loop = is_loop
        self.overlaps: set[frozenset[Place]] = set()  # Pairs that may be one root at once.

    def signature(self) -> object:
        """Changes whenever the layout does, in a way that matters to code after the join."""

        def of_case(case: _Case) -> object:
            return [number is None for number in case.integers], case.may_overrun

        positions = {
            place: (
                x.twin,
                x.base,
                x.is_mirrored,
                {key: of_case(case) for key, case in x.cases.items()},
            )
            for place, x in self.positions.items()
        }
        return positions, set(self.overlaps)

    def admit(self, paths: Sequence[Path], skipped: Collection[Root] = ()) -> None:
        """Grows to hold `paths`, which have the same places.

        The `skipped` roots are left out on the paths that have a scope.
        """
        self._find_twins(paths)
        self._find_bases(paths)
        for path in paths:
            with path.entered():
                routes = self.routes(path, skipped if path.scope else ())
                for place, own in routes.items():
                    for route in own:
                        self._add_case(self.positions[place], route, path)
                self._note_copies(path, routes)
                self._note_overlaps(path, routes)
        for position in self.positions.values():
            if not position.cases and position.twin is None:
                self.add_home(position.leaf.place)

    def add_home(self, place: Place) -> None:
        cases = self.positions[place].cases
        if (place, None) not in cases:
            cases[place, None] = _Case(next(Heap.current().serials), None, [])

    def _find_twins(self, paths: Sequence[Path]) -> None:
        known, self.positions = self.positions, {}
        first: dict[Hashable, Place] = {}
        # What a function will return comes last, so that the others keep their homes.
        for leaf in sorted(paths[0].leaves.values(), key=lambda leaf: leaf.pending is not None):
            place = twin = leaf.place
            own = [path.references.get(place, path.leaves[place].value) for path in paths]
            are_arrays = [isinstance(x, Reference) for x in own if x is not NOTHING]
            if self._has_twins and are_arrays and all(are_arrays) and not leaf.is_column:
                twin = first.setdefault((*map(id, own), leaf.kind.dtype), place)
            position = known.get(place) or Position(leaf, None if twin == place else twin)
            if position.twin not in self.positions or (len(paths) > 1 and twin != position.twin):
                position.twin = None
            self.positions[place], position.leaf = position, leaf

    def _find_bases(self, paths: Sequence[Path]) -> None:
        own = {place: x for place, x in self.positions.items() if x.twin is None}
        wholes = [x for x in own if any(path.is_whole(x) for path in paths)]
        for place, position in own.items():
            if position.bases is None:
                having = [x for x in paths if x.cases.get(place) and not x.is_whole(place)]
                if not having:
                    continue
                outer = having[0].references[place].base
                position.bases = [*wholes, *([outer] if outer and outer.which is not None else [])]
            position.bases = [
                base
                for base in position.bases
                if base != place and (isinstance(base, Reference) or base in own)
                if all(path.is_base(base, place) for path in paths)
            ]

    def routes(self, path: Path, skipped: Collection[Root] = ()) -> dict[Place, list[Route]]:
        return routes_of(
            path, [x for x, own in self.positions.items() if own.twin is None], skipped
        )

    def _add_case(self, position: Position, route: Route, path: Path) -> None:
        view, integers = route.view, route.view.integers if route.view else ()
        case = position.cases.get(route.key)
        if case is None:
            # A case that keeps its number needs no code to translate that.
            numbers_taken = {case.number for case in position.cases.values()}
            number = route.number if isinstance(route.target, Root) else None
            if number is None or number in numbers_taken:
                number = next(Heap.current().serials)
            case = position.cases[route.key] = _Case(number, view, list(integers))
        case.may_overrun |= bool(view and view.overruns)
        case.integers = [
            known if _is_same(known, new) and not path.ends_with_it(new) else None
            for known, new in zip(case.integers, integers)
        ]

    def _note_copies(self, path: Path, routes: Mapping[Place, Sequence[Route]]) -> None:
        """Finds the roots that each home takes over, and those that it has only a copy of."""
        homes: dict[Root, dict[Place, bool]] = {}  # With whether the home is that very array.
        for place in routes.keys() & path.references.keys():
            for route in (route for route in routes[place] if route.key == (place, None)):
                view = None if route.number is None else path.cases[place][route.number]
                for root in [view.root] if view else path.roots[place]:
                    homes.setdefault(root, {})[place] = bool(view and view.is_root)

        def targets(root: Root) -> Collection[Target]:
            return homes.get(root, ()) if root in path.moving else [root, *homes.get(root, ())]

        for root, takers in homes.items():
            for place, is_root in takers.items():
                position = self.positions[place]
                position.copied.update(x for other in root.copies for x in targets(other))
                if root in path.moving:
                    position.moved.add(root)
                if not is_root:
                    position.copied.update(targets(root))

    def _note_overlaps(self, path: Path, routes: Mapping[Place, Sequence[Route]]) -> None:
        users: dict[Root, list[Place]] = {}
        for place in routes.keys() & path.references.keys():
            own = path.references[place]
            for root in own.roots():
                self.overlaps.update(
                    frozenset((place, other))
                    for other in users.setdefault(root, [])
                    if path.references[other] not in own.apart
                )
                users[root].append(place)

    def has_snapshot(self, position: Position) -> bool:
        """Whether the join carries the items apart from any home. Unless they are read, that is
        dead code, and if they are, it spares a second branch."""
        if position.is_mirrored or len(position.cases) == 1 or position.open_axes:
            return False
        return not self._is_loop or is_small(position.kind.aval)


def _is_same(known: Integer | None, new: Integer) -> bool:
    if known is None or isinstance(known, jax.Array) or isinstance(new, jax.Array):
        return known is new
    return core.definitely_equal(known, new)
