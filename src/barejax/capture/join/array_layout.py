"""How arrays cross a join without losing their identity.

Each array that differs between paths has a *position*. A root that others can still reach stays
where it is, and the join carries only which root it is, and the integers of a view of it. Any other
root, such as one that a path made, moves into the position's *home*: a new root, whose first
version the join carries. So a join copies no items, and every name goes on seeing every store.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from barejax.capture.arrays import references
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.references import Reference, ViewReference, reference_of
from barejax.capture.arrays.roots import Root, link_copy
from barejax.capture.arrays.views import FLAT, Overrun, View
from barejax.capture.join.abstract import Array
from barejax.capture.join.packing import FLAG, Leaf, Packed, Place, index_kind
from barejax.capture.state import symbols
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import Containers, TraceScope
from barejax.capture.state.values import NOTHING, Contents, Flag, Integer, is_array
from barejax.core.jax_internals import Dim, Dimension, core, dtypes
from barejax.core.limits import is_small

# A root that stays where it is, or the position whose home it is.
Target: TypeAlias = Root | Place
_Key: TypeAlias = tuple[Target, Hashable]  # A target, and the form of a view on it.


@dataclass
class Path:
    """The arrays that one path brings to a join. It is made in its scope."""

    leaves: dict[Place, Leaf]
    scope: TraceScope | None  # Where the path runs. Its values end with it.
    moving: set[Root] = field(default_factory=set)  # The roots that go into homes.
    reached: dict[Place, set[_Key]] = field(default_factory=dict)  # The cases, once it is packed.

    def __post_init__(self) -> None:
        values = {place: leaf.value for place, leaf in self.leaves.items()}
        self.references = {place: reference_of(x) for place, x in values.items() if is_array(x)}
        # What the scope knows about a choice holds only in there.
        self.cases = {place: x.cases for place, x in self.references.items()}
        self.roots = {place: x.roots() for place, x in self.references.items()}

    def entered(self) -> AbstractContextManager[object]:
        return self.scope.entered() if self.scope and self.leaves else nullcontext()

    def sure_root(self, place: Place) -> Root | None:
        """The root that is the array at `place`, if there is no other that it could be."""
        views = list(self.cases.get(place, {}).values())
        return views[0].root if len(views) == 1 and views[0].is_root else None

    def ends_with_it(self, number: Integer) -> bool:
        if self.scope is None or isinstance(number, int):
            return False
        if isinstance(number, Dimension):
            return symbols.is_bound_in(self.scope, number)
        return self.scope.made(number)


class _Route(NamedTuple):
    """Where one case of an array ends up."""

    number: int | None  # The case, or None for any.
    target: Target
    view: View | None  # On the target. None for the whole of a home.
    # It holds only if this other array, in this case, has taken the same root into its home.
    rival: tuple[Reference, int] | None = None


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
    cases: dict[_Key, _Case] = field(default_factory=dict)
    moved: set[Root] = field(default_factory=set)  # The roots that have gone into its home.
    copied: set[Target] = field(default_factory=set)  # Those of which its home may be a copy.
    # The home gets the items even where they belong to another root. That may cost a copy, and
    # saves a branch on each read.
    mirrors: bool = True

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


@dataclass
class Joined:
    """The arrays after a join."""

    handles: dict[Place, Contents] = field(default_factory=dict)
    homes: dict[Place, Root] = field(default_factory=dict)


class ArrayLayout:
    """The positions of a join. It grows until it holds every path that it is shown."""

    def __init__(self, is_loop: bool) -> None:
        self.positions: dict[Place, Position] = {}
        self._is_loop = is_loop
        self._overlaps: set[frozenset[Place]] = set()  # Pairs that may be one root at once.

    def signature(self) -> object:
        """Changes whenever the layout does, in a way that matters to code after the join."""

        def of_case(case: _Case) -> object:
            return [number is None for number in case.integers], case.may_overrun

        positions = {
            place: (x.twin, x.is_mirrored, {key: of_case(case) for key, case in x.cases.items()})
            for place, x in self.positions.items()
        }
        return positions, set(self._overlaps)

    def admit(self, paths: Sequence[Path], skipped: Collection[Root] = ()) -> None:
        """Grows to hold `paths`, which have the same places.

        The `skipped` roots are left out on the paths that have a scope.
        """
        self._find_twins(paths)
        for path in paths:
            with path.entered():
                routes = self._routes(path, skipped if path.scope else ())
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
            if are_arrays and all(are_arrays) and not leaf.is_column:
                twin = first.setdefault((*map(id, own), leaf.kind.dtype), place)
            position = known.get(place) or Position(leaf, None if twin == place else twin)
            if position.twin not in self.positions or (len(paths) > 1 and twin != position.twin):
                position.twin = None
            self.positions[place], position.leaf = position, leaf

    def _routes(self, path: Path, skipped: Collection[Root] = ()) -> dict[Place, list[_Route]]:
        """For each position, where its cases go. Of two routes for one case, the later wins."""
        places = [place for place, x in self.positions.items() if x.twin is None]
        held = {place: path.references[place] for place in places if place in path.references}
        holders: dict[Root, Place] = {}  # The positions that are sure to have a root.
        for place in held:
            if (sure := path.sure_root(place)) in path.moving and sure:
                holders.setdefault(sure, place)
        takers: dict[Root, list[tuple[Place, int]]] = {}
        routes: dict[Place, list[_Route]] = {place: [] for place in places}
        for place, own in routes.items():
            leaf, cases = path.leaves[place], held[place].cases if place in held else {}
            if leaf.value is not NOTHING and (leaf.is_column or not cases):
                own.append(_Route(None, place, None))
                continue
            for number, view in cases.items():
                root = view.root
                if root in skipped:
                    continue
                if root not in path.moving:
                    own.append(_Route(number, root, self._portable(view, root, path)))
                elif (holder := holders.get(root)) is not None:
                    shown = None if view.is_root else self._portable(view, holder, path)
                    own.append(_Route(number, holder, shown))
                else:
                    own.append(_Route(number, place, None))
                    earlier = takers.setdefault(root, []) if view.is_root else []
                    own += [
                        _Route(number, other, None, (held[other], case))
                        for other, case in reversed(earlier)
                        if held[other] not in held[place].apart
                    ]
                    earlier.append((place, number))
        return routes

    def _portable(self, view: View, target: Target, path: Path) -> View:
        """`view` in a frame that still means something after the join."""
        if view.frame is None or view.frame is FLAT:
            return view
        is_resized = not isinstance(target, Root) and self.positions[target].open_axes
        return view.flattened() if is_resized or any(map(path.ends_with_it, view.frame)) else view

    def _add_case(self, position: Position, route: _Route, path: Path) -> None:
        view, integers = route.view, route.view.integers if route.view else ()
        case = position.cases.get(key := _key(route))
        if case is None:
            # A case that keeps its number needs no code to translate that.
            numbers_taken = {case.number for case in position.cases.values()}
            number = route.number if isinstance(route.target, Root) else None
            if number is None or number in numbers_taken:
                number = next(Heap.current().serials)
            case = position.cases[key] = _Case(number, view, list(integers))
        case.may_overrun |= bool(view and view.overruns)
        case.integers = [
            known if _is_same(known, new) and not path.ends_with_it(new) else None
            for known, new in zip(case.integers, integers)
        ]

    def _note_copies(self, path: Path, routes: Mapping[Place, Sequence[_Route]]) -> None:
        """Finds the roots that each home takes over, and those that it has only a copy of."""
        homes: dict[Root, dict[Place, bool]] = {}  # With whether the home is that very array.
        for place, own in routes.items():
            reference = path.references.get(place)
            for route in own if reference else ():
                if reference and route.target == place and route.view is None:
                    view = None if route.number is None else reference.cases[route.number]
                    for root in [view.root] if view else reference.roots():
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

    def _note_overlaps(self, path: Path, routes: Mapping[Place, Sequence[_Route]]) -> None:
        users: dict[Root, list[Place]] = {}
        for place in routes.keys() & path.references.keys():
            own = path.references[place]
            for root in own.roots():
                self._overlaps.update(
                    frozenset((place, other))
                    for other in users.setdefault(root, [])
                    if path.references[other] not in own.apart
                )
                users[root].append(place)

    def _has_snapshot(self, position: Position) -> bool:
        """Whether the join carries the items apart from any home. Unless they are read, that is
        dead code, and if they are, it spares a second branch."""
        if position.is_mirrored or len(position.cases) == 1 or position.open_axes:
            return False
        return not self._is_loop or is_small(position.kind.aval)

    def pack(self, path: Path, packed: Packed) -> None:
        """Appends what the join carries for `path`, in its scope."""
        for place, routes in self._routes(path).items():
            position, value = self.positions[place], path.leaves[place].value
            reference = path.references.get(place)
            path.reached[place] = {_key(route) for route in routes}
            if position.is_mirrored or self._has_snapshot(position):
                packed.add(reference.contents() if reference else value, position.kind)
            if position.has_home and not position.is_mirrored:
                packed.add(_moved_items(position, reference, value, routes), position.kind)
            for number, kind in _integers(position, reference, routes):
                packed.add(number, kind, source=value)

    def unpack(self, carriers: Iterator[jax.Array], path: Path | None = None) -> Joined:
        """The arrays after the join. With `path`, no other is possible."""
        joined, taken = Joined(), {}
        own = {place: x for place, x in self.positions.items() if x.twin is None}
        for place, position in own.items():
            has_items = position.is_mirrored or self._has_snapshot(position)
            items = references.unused(next(carriers)) if has_items else None
            if position.has_home:
                first = items if items is not None and position.is_mirrored else next(carriers)
                joined.homes[place] = _new_home(position, first)
            taken[place] = items, [next(carriers) for _ in _integers(position, None, [])]
        for place, position in own.items():
            possible = (path and path.reached[place]) or position.cases.keys()
            joined.handles[place] = _handle(position, possible, *taken[place], joined.homes)
        for place, position in self.positions.items():
            joined.handles[place] = joined.handles[position.twin or place]
        self.link_copies(joined)
        self._note_apart(joined)
        return joined

    def link_copies(self, joined: Joined) -> list[Root]:
        """Links each home to what it may be a copy of. Returns the roots whose links are new."""
        before = {home: set(home.copies) for home in joined.homes.values()}
        for place, home in joined.homes.items():
            targets = self.positions[place].copied if place in self.positions else ()
            roots = (x if isinstance(x, Root) else joined.homes.get(x) for x in targets)
            link_copy(home, filter(None, roots))
        return [x for home, old in before.items() for y in home.copies - old for x in (home, y)]

    def _note_apart(self, joined: Joined) -> None:
        found = {place: reference_of(handle) for place, handle in joined.handles.items()}
        choices = {place: x for place, x in found.items() if x.which is not None}
        for place, reference in choices.items():
            if self.positions[place].twin is None:
                reference.apart = {
                    x
                    for other, x in choices.items()
                    if self.positions[other].twin is None
                    and other != place
                    and frozenset((place, other)) not in self._overlaps
                }


def _key(route: _Route) -> _Key:
    """Routes with the same key differ only in integers."""
    if (view := route.view) is None:
        return route.target, None
    alongs = tuple(axis.along for axis in view.axes)
    return route.target, (str(view.frame), alongs, view.is_root, view.is_writable)


def _is_same(known: Integer | None, new: Integer) -> bool:
    if known is None or isinstance(known, jax.Array) or isinstance(new, jax.Array):
        return known is new
    return core.definitely_equal(known, new)


def _integers(
    position: Position, reference: Reference | None, routes: Sequence[_Route]
) -> Iterator[tuple[Integer | Flag, Array]]:
    """The scalars that the join carries for a position: the number of its case, the sizes that no
    carried array shows, and what varies in each case's view."""

    def chosen(default: Integer, pairs: Sequence[tuple[_Route, Integer]]) -> Integer:
        for route, value in pairs:
            holds = (
                True if route.number is None or not reference else reference.is_case(route.number)
            )
            if route.rival:
                holds = jnp.logical_and(holds, route.rival[0].is_case(route.rival[1]))
            if holds is not True:
                value = jnp.where(holds, symbols.as_integer(value), symbols.as_integer(default))
            default = value
        return default

    def latest(pairs: Sequence[tuple[_Route, Integer]]) -> Integer:
        return chosen(pairs[0][1], pairs[1:]) if pairs else 0

    if len(position.cases) > 1:
        pairs = [(route, position.cases[_key(route)].number) for route in routes]
        if reference and reference.which is not None and len(reference.cases) > 1:
            changed = [(route, new) for route, new in pairs if route.rival or new != route.number]
            yield chosen(reference.which, changed), index_kind()
        else:
            yield (
                (latest(pairs) if pairs else min(x.number for x in position.cases.values())),
                index_kind(),
            )
    for axis in () if position.is_mirrored else position.open_axes:
        yield (reference.handle.shape[axis] if reference else 0), index_kind()
    for key, case in position.cases.items():
        views = [(route, route.view) for route in routes if route.view and _key(route) == key]
        for k, known in enumerate(case.integers):
            if known is None:
                yield latest([(route, view.integers[k]) for route, view in views]), index_kind()
        if case.may_overrun:
            yield latest([(route, _has_overrun(view)) for route, view in views]), FLAG


def _has_overrun(view: View) -> Flag:
    found: Flag = False
    for overrun in view.overruns:
        happened = overrun.has_happened()
        found = happened if found is False else jnp.logical_or(found, happened)
    return found


def _moved_items(
    position: Position, reference: Reference | None, value: object, routes: Sequence[_Route]
) -> object:
    """The first version of a home that mirrors nothing."""
    kind, home = position.kind, (position.leaf.place, None)
    own = [route.number for route in routes if _key(route) == home]

    def blank() -> jax.Array:
        make = jnp.zeros if dtypes.issubdtype(kind.dtype, dtypes.extended) else lax.empty
        return kind.convert(make(kind.least_shape, kind.dtype))

    if reference is None or not own:
        return value if own else blank()
    if len(own) >= len(reference.cases):
        return reference.contents()
    views = {number: view for number, view in reference.cases.items() if number in own}

    def items(view: View) -> jax.Array:
        return kind.convert(view.root.read() if view.is_root else view.read())

    cases: dict[int, Callable[[], jax.Array]] = {n: partial(items, x) for n, x in views.items()}
    if not all(view.is_root for view in views.values()):  # A view is valid only in its own case.
        cases = dict.fromkeys(reference.cases, blank) | cases
    return references.switch(reference.which, cases)


def _new_home(position: Position, first: Contents) -> Root:
    # A mirrored choice keeps `first` as its own handle.
    is_handle = position.is_mirrored and not position.is_plain
    home = references.new_root(fresh(first) if is_handle else references.unused(first))
    home.is_local, home.is_numpy = True, position.kind.is_numpy
    home.is_mutable = home.is_numpy
    home.age = min((root.age for root in position.moved), default=0)
    for root in position.moved:
        root.heir = home
    if position.leaf.pending is not None:
        Containers.current().pending[id(home)] = home, position.leaf.pending
    return home


def _handle(
    position: Position,
    possible: Collection[_Key],
    items: Contents | None,
    carried: Sequence[jax.Array],
    homes: Mapping[Place, Root],
) -> Contents:
    """The array at a position, from what `_integers` has had carried."""
    integers, kind = iter(carried), position.kind
    which = next(integers) if len(position.cases) > 1 else None
    shape: list[Dim] = list(kind.shape if items is None else items.shape)
    for axis in () if position.is_mirrored else position.open_axes:
        shape[axis] = symbols.bound(next(integers))
    cases = {}
    for key, case in position.cases.items():
        root = key[0] if isinstance(key[0], Root) else homes[key[0]]
        root.heir, view = None, case.view or View.of(root)
        known = case.integers if case.view else view.integers
        view = view.with_integers([next(integers) if x is None else x for x in known], shape)
        overruns = (_carried_overrun(next(integers)),) if case.may_overrun else ()
        if key in possible:
            cases[case.number] = replace(view, root=root, overruns=overruns)
    view, *others = cases.values()
    if not others and view.is_root:
        return view.root.origin
    is_handy = items is not None and (position.is_mirrored or is_small(kind.aval))
    if items is None:
        reads = {n: partial(_typed_items, kind, x) for n, x in cases.items()}
        items = references.unused(references.switch(which, reads))
    reference = ViewReference(items, cases, which, is_handy)
    reference.is_joined, reference.is_mirrored = True, position.is_mirrored
    Heap.current().indirect = True
    return references.register(items, reference)


def _typed_items(kind: Array, view: View) -> jax.Array:
    return replace(kind, shape=view.shape).convert(view.read())


def _carried_overrun(flag: jax.Array) -> Overrun:
    return Overrun(lambda: flag, lambda: IndexError("an index of this view is out of bounds"))
