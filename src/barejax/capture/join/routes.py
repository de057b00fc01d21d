"""Where the arrays on one path go at a join: which roots stay, and which homes the others take."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from barejax.capture.arrays.references import Reference, reference_of
from barejax.capture.arrays.roots import Root
from barejax.capture.arrays.views import FLAT, View
from barejax.capture.join import abstract
from barejax.capture.join.packing import Leaf, Place
from barejax.capture.state import symbols
from barejax.capture.state.scopes import TraceScope
from barejax.capture.state.values import NOTHING, Integer, is_array
from barejax.core.jax_internals import Dimension

# A root that stays where it is, or the position whose home it is.
Target: TypeAlias = Root | Place
# The array that a view is of: the one at a place, or a choice that the join leaves alone.
Base: TypeAlias = Place | Reference
Key: TypeAlias = tuple[Target, Hashable]  # A target, and the form of a view on it.


@dataclass
class Path:
    """The arrays that one path brings to a join. It is made in its scope."""

    leaves: dict[Place, Leaf]
    scope: TraceScope | None  # Where the path runs. Its values end with it.
    moving: set[Root] = field(default_factory=set)  # The roots that go into homes.
    reached: dict[Place, set[Key]] = field(default_factory=dict)  # The cases, once it is packed.
    is_running: bool = False  # Its scope has been entered, and stays so.

    def __post_init__(self) -> None:
        values = {place: leaf.value for place, leaf in self.leaves.items()}
        self.references = {place: reference_of(x) for place, x in values.items() if is_array(x)}
        # What the scope knows about a choice holds only in there.
        self.cases = {place: x.cases for place, x in self.references.items()}
        self.roots = {place: x.roots() for place, x in self.references.items()}

    def entered(self) -> AbstractContextManager[object]:
        is_left = self.leaves and not self.is_running
        return self.scope.entered() if self.scope and is_left else nullcontext()

    def sure_root(self, place: Place) -> Root | None:
        """The root that is the array at `place`, if there is no other that it could be."""
        views = list(self.cases.get(place, {}).values())
        return views[0].root if len(views) == 1 and views[0].is_root else None

    def is_whole(self, place: Place) -> bool:
        """Whether the array at `place` is a root in every case, and has no base."""
        views = self.cases.get(place, {}).values()
        is_root = bool(views) and all(view.is_root for view in views)
        return is_root and not self.leaves[place].is_column and not self.references[place].base

    def is_base(self, base: Base, place: Place) -> bool:
        """Whether `base` is sure to be the root of the array at `place`."""
        own = self.references.get(place)
        if own is None or not self.cases[place] or self.leaves[place].is_column:
            return self.leaves[place].value is NOTHING and not isinstance(base, Reference)
        if isinstance(base, Reference):
            return base in (own, own.base) and self.moving.isdisjoint(self.roots[place])
        is_same = self.references.get(base) in (own, own.base)
        return self.is_whole(base) and (is_same or self.roots[place] == [self.sure_root(base)])

    def ends_with_it(self, number: Integer) -> bool:
        if self.scope is None or isinstance(number, int):
            return False
        if isinstance(number, Dimension):
            return symbols.is_bound_in(self.scope, number)
        return self.scope.made(number)


class Route(NamedTuple):
    """Where one case of an array ends up."""

    number: int | None  # The case, or None for any.
    target: Target
    view: View | None  # On the target. None for the whole of a home.
    # It holds only if this other array, in this case, has taken the same root into its home.
    rival: tuple[Reference, int] | None = None

    @property
    def key(self) -> Key:
        """Routes with the same key differ only in integers."""
        if (view := self.view) is None:
            return self.target, None
        alongs = tuple(axis.along for axis in view.axes)
        return self.target, (str(view.frame), alongs, view.is_root, view.is_writable)


def routes_of(
    path: Path, places: Sequence[Place], skipped: Collection[Root] = ()
) -> dict[Place, list[Route]]:
    """Where the cases at each of `places` go, in the scope of `path`.

    Of two routes for one case, the later wins. Cases on `skipped` roots get none.
    """
    holders: dict[Root, Place] = {}  # The places that are sure to have a root that moves.
    for place in places:
        if (sure := path.sure_root(place)) and sure in path.moving:
            holders.setdefault(sure, place)
    takers: dict[Root, list[tuple[Place, int]]] = {}  # The others that may have one, and when.
    routes: dict[Place, list[Route]] = {place: [] for place in places}
    owners = {path.references[x]: x for x in places if path.is_whole(x)}
    bases = {x: owners[own.base] for x, own in path.references.items() if own.base in owners}

    def onto(target: Place, view: View) -> View | None:
        is_resized = abstract.is_resized(path.leaves[target].kind)
        return None if view.is_root else _portable(view, path, is_resized)

    for place in sorted(places, key=bases.__contains__):
        leaf, cases, own = path.leaves[place], path.cases.get(place, {}), routes[place]
        if leaf.value is not NOTHING and (leaf.is_column or not cases):
            own.append(Route(None, place, None))
            continue
        for number, view in cases.items():
            root = view.root
            if root in skipped:
                continue
            if root not in path.moving:
                own.append(Route(number, root, _portable(view, path, is_resized=False)))
            elif (holder := holders.get(root)) is not None:
                own.append(Route(number, holder, onto(holder, view)))
            elif (base := bases.get(place)) is not None:
                own += [
                    Route(number, route.target, onto(route.target, view), route.rival)
                    for route in routes[base]
                    if route.number is not None and path.cases[base][route.number].root is root
                    if not isinstance(route.target, Root)
                ]
            else:
                own.append(Route(number, place, None))
                earlier = takers.setdefault(root, []) if view.is_root else []
                own += [
                    Route(number, other, None, (path.references[other], case))
                    for other, case in reversed(earlier)
                    if path.references[other] not in path.references[place].apart
                ]
                earlier.append((place, number))
    return routes


def _portable(view: View, path: Path, is_resized: bool) -> View:
    """`view` in a frame that still means something after the join."""
    if view.frame is None or view.frame is FLAT:
        return view
    return view.flattened() if is_resized or any(map(path.ends_with_it, view.frame)) else view
