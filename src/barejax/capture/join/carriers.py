"""Packs the arrays at a join into what their layout carries, and makes arrays of that again."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from barejax.capture.arrays import references
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.references import Reference, ViewReference, reference_of
from barejax.capture.arrays.roots import Root, link_copy
from barejax.capture.arrays.views import Overrun, View
from barejax.capture.join.abstract import Array
from barejax.capture.join.array_layout import ArrayLayout, Position
from barejax.capture.join.items import FLAG
from barejax.capture.join.packing import Packed, Place, index_kind
from barejax.capture.join.routes import Key, Path, Route
from barejax.capture.state import symbols
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import Containers
from barejax.capture.state.values import Contents, Flag, Integer
from barejax.core.jax_internals import Dim, core, dtypes
from barejax.core.limits import is_small


@dataclass
class Joined:
    """The arrays after a join."""

    handles: dict[Place, Contents] = field(default_factory=dict)
    homes: dict[Place, Root] = field(default_factory=dict)


def pack(layout: ArrayLayout, path: Path, packed: Packed) -> None:
    """Appends what the join carries for `path`, in its scope."""
    for place, routes in layout.routes(path).items():
        position, value = layout.positions[place], path.leaves[place].value
        reference = path.references.get(place)
        path.reached[place] = {route.key for route in routes}
        if position.is_mirrored or layout.has_snapshot(position):
            packed.add(reference.contents() if reference else value, position.kind)
        if position.has_home and not position.is_mirrored:
            packed.add(_moved_items(position, reference, value, routes), position.kind)
        for number, kind in _integers(position, reference, routes):
            packed.add(number, kind, source=value)


def unpack(layout: ArrayLayout, carriers: Iterator[jax.Array], path: Path | None = None) -> Joined:
    """The arrays after the join. With `path`, no other is possible."""
    joined, taken = Joined(), {}
    own = {place: x for place, x in layout.positions.items() if x.twin is None}
    for place, position in own.items():
        has_items = position.is_mirrored or layout.has_snapshot(position)
        items = references.unused(next(carriers)) if has_items else None
        if position.has_home:
            first = items if items is not None and position.is_mirrored else next(carriers)
            joined.homes[place] = _new_home(position, first)
        taken[place] = items, [next(carriers) for _ in _integers(position, None, [])]
    for place, position in own.items():
        possible = (path and path.reached[place]) or position.cases.keys()
        joined.handles[place] = _handle(position, possible, *taken[place], joined.homes)
    for place, position in layout.positions.items():
        joined.handles[place] = joined.handles[position.twin or place]
    for place, position in own.items():
        reference, base = reference_of(joined.handles[place]), position.base
        if base is not None and isinstance(reference, ViewReference):
            reference.base = reference_of(joined.handles[base]) if isinstance(base, tuple) else base
    link_copies(layout, joined)
    _note_apart(layout, joined)
    return joined


def link_copies(layout: ArrayLayout, joined: Joined) -> list[Root]:
    """Links each home to what it may be a copy of. Returns the roots whose links are new."""
    before = {home: set(home.copies) for home in joined.homes.values()}
    for place, home in joined.homes.items():
        targets = layout.positions[place].copied if place in layout.positions else ()
        roots = (x if isinstance(x, Root) else joined.homes.get(x) for x in targets)
        link_copy(home, filter(None, roots))
    return [x for home, old in before.items() for y in home.copies - old for x in (home, y)]


def _note_apart(layout: ArrayLayout, joined: Joined) -> None:
    found = {place: reference_of(handle) for place, handle in joined.handles.items()}
    choices = {place: x for place, x in found.items() if x.which is not None}
    for place, reference in choices.items():
        if layout.positions[place].twin is None:
            reference.apart = {
                x
                for other, x in choices.items()
                if layout.positions[other].twin is None
                and other != place
                and frozenset((place, other)) not in layout.overlaps
            }


def _integers(
    position: Position, reference: Reference | None, routes: Sequence[Route]
) -> Iterator[tuple[Integer | Flag, Array]]:
    """The scalars that the join carries for a position: the number of its case, the sizes that no
    carried array shows, and what varies in each case's view."""

    def chosen(pairs: Sequence[tuple[Route, Integer]], default: Integer | None = None) -> Integer:
        """The value of the last route that holds."""
        for route, value in pairs:
            holds = (
                reference.is_case(route.number) if reference and route.number is not None else True
            )
            if route.rival:
                holds = jnp.logical_and(holds, route.rival[0].is_case(route.rival[1]))
            if holds is not True and default is not None:
                value = jnp.where(holds, symbols.as_integer(value), symbols.as_integer(default))
            default = value
        return 0 if default is None else default

    if len(position.cases) > 1:
        pairs = [(route, position.cases[route.key].number) for route in routes]
        if reference and len(reference.cases) > 1:
            changed = [(route, new) for route, new in pairs if route.rival or new != route.number]
            yield chosen(changed, reference.which), index_kind()
        else:
            yield chosen(pairs, min(case.number for case in position.cases.values())), index_kind()
    for axis in () if position.is_mirrored else position.open_axes:
        yield (reference.handle.shape[axis] if reference else 0), index_kind()
    for key, case in position.cases.items():
        views = [(route, route.view) for route in routes if route.view and route.key == key]
        for k, known in enumerate(case.integers):
            if known is None:
                yield chosen([(route, view.integers[k]) for route, view in views]), index_kind()
        if case.may_overrun:
            yield chosen([(route, _has_overrun(view)) for route, view in views]), FLAG


def _has_overrun(view: View) -> Flag:
    found: Flag = False
    for overrun in view.overruns:
        happened = overrun.has_happened()
        found = happened if found is False else jnp.logical_or(found, happened)
    return found


def _moved_items(
    position: Position, reference: Reference | None, value: object, routes: Sequence[Route]
) -> object:
    """The first version of a home that mirrors nothing."""
    kind, home = position.kind, (position.leaf.place, None)
    own = [route.number for route in routes if route.key == home]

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

    def is_always_valid(view: View) -> bool:
        """Outside its own case a view has arbitrary integers, and a resized home may be empty."""
        sizes = zip(kind.shape, view.root.origin.shape)
        fits = (symbols.is_existential(a) or core.definitely_equal(a, b) for a, b in sizes)
        return view.is_root and all(fits)

    cases: dict[int, Callable[[], jax.Array]] = {n: partial(items, x) for n, x in views.items()}
    if not all(map(is_always_valid, views.values())):
        cases = dict.fromkeys(reference.cases, blank) | cases
    return references.switch(reference.which, cases)


def _new_home(position: Position, first: Contents) -> Root:
    # A mirrored choice keeps `first` as its own handle.
    is_handle = position.is_mirrored and not position.is_plain
    home = references.new_root(fresh(first) if is_handle else references.unused(first))
    home.is_home = True
    home.is_local, home.is_numpy = True, position.kind.is_numpy
    home.is_mutable, home.is_contiguous = home.is_numpy, position.kind.is_contiguous
    home.age = min((root.age for root in position.moved), default=0)
    for root in position.moved:
        root.heir = home
    if position.leaf.pending is not None:
        Containers.current().pending[id(home)] = home, position.leaf.pending
    return home


def _handle(
    position: Position,
    possible: Collection[Key],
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
