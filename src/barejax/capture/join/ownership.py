"""Finds which roots a join may take over, since nothing but the joined variables leads to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from barejax.capture.arrays.references import ViewReference
from barejax.capture.arrays.roots import Root
from barejax.capture.join.abstract import AbstractValue, parts
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.packing import Place
from barejax.capture.join.routes import Path
from barejax.capture.state import owners, reachability
from barejax.capture.state.owners import Slot, Snapshot
from barejax.capture.state.scopes import Scopes, TraceScope
from barejax.capture.state.values import NOTHING, Tracer


def made_in(scope: TraceScope, path: Path) -> set[Root]:
    """The roots on `path` that did not exist before `scope`, which has been left."""
    roots = {root for own in path.roots.values() for root in own}
    static = [root for root in roots if not isinstance(root.origin, Tracer)]
    outer = scope.outer_among(static)
    return {x for x in roots if scope.made(x) or (x in static and id(x) not in outer)}


def unnamed(
    roots: Iterable[Root], plan: Sequence[tuple[Slot, AbstractValue]], dead: Iterable[Slot]
) -> set[Root]:
    """Those of `roots` that the program can reach only through the slots that a join assigns."""
    roots = {root for root in roots if not root.is_pinned}
    if not roots:
        return set()
    hidden: dict[int, tuple[object, Snapshot]] = {}
    for slot in (*(slot for slot, _ in plan), *dead):
        if not isinstance(slot.owner, Root | bytearray):
            _, state = hidden.setdefault(id(slot.owner), (slot.owner, owners.snapshot(slot.owner)))
            state.update({key: None for key in state if slot.key in (key, owners.CONTENT)})
    kinds = [part for _, kind in plan for part in parts(kind)]
    kept = [(kind.origin, getattr(kind, "options", None)) for kind in kinds]
    with owners.rewound(hidden.values()):
        named = reachability.reachable([kept, reachability.surroundings()], roots)
    return {root for root in roots if id(root) not in named}


def branch_layout(
    paths: Sequence[Path], plan: Sequence[tuple[Slot, AbstractValue]], dead: Iterable[Slot]
) -> ArrayLayout:
    """The layout for the arms of a branch.

    An outer root moves if it shares its position with a new array, and has no other name. Views
    that are joined along with it follow it.
    """
    with_homes: set[Place] = set()
    users: dict[Root, set[Place | None]] = defaultdict(set)  # None for a view left behind.
    for path in paths:
        path.moving = made_in(path.scope, path) if path.scope else set()
        with_homes |= places_with_new_items(path, path.moving)
        for place, roots in path.roots.items():
            for root in set(roots) - path.moving:
                views = [view for view in path.cases[place].values() if view.root is root]
                is_whole = path.leaves[place].is_column or (views and all(x.is_root for x in views))
                bases = (x for x in path.leaves if path.is_base(x, place))
                users[root].add(place if is_whole else next(bases, None))
    sole = [root for root, places in users.items() if len(places) == 1 and places <= with_homes]
    moved = unnamed(sole, plan, dead)
    for path in paths:
        path.moving |= moved
    layout = ArrayLayout(is_loop=False)
    layout.admit(paths)
    if any(scope.is_loop for scope in Scopes.current().stack):
        for place, position in layout.positions.items():
            position.mirrors = all(mirrors_for_free(path, place) for path in paths)
    return layout


def places_with_new_items(path: Path, new: Collection[Root]) -> set[Place]:
    """The places that need a home on `path`: they hold one of the `new` roots, or no root."""
    return {
        place
        for place, leaf in path.leaves.items()
        if leaf.is_column
        or (leaf.value is not NOTHING and not path.cases.get(place))
        or any(root in new for root in path.roots.get(place, ()))
    }


def mirrors_for_free(path: Path, place: Place) -> bool:
    """Whether the items at `place` are already in a root that moves."""
    moves = [root in path.moving for root in path.roots.get(place, ())]
    reference = path.references.get(place)
    if all(moves) or not path.cases[place]:
        return True
    if not isinstance(reference, ViewReference) or not reference.is_mirrored:
        return False
    with path.entered():
        return any(moves) and reference.is_current()
