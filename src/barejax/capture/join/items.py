"""The kinds of the items of lists: how they lie in columns, and what would let unlike ones join."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from barejax.capture.join.abstract import AbstractValue, Array, Opaque, Optional, Tree
from barejax.capture.join.structures import NULLABLE, Address, Fields, Layout, LayoutNode, Stacked
from barejax.capture.state import allocation
from barejax.capture.state.allocation import Pooled, Ragged, RunTime, Sites
from barejax.capture.state.values import NOTHING, Emulated

FLAG = Array(NOTHING, (), np.dtype(bool), False)


def _class_of(kind: AbstractValue) -> type | None:
    structure = getattr(kind, "structure", None)
    if isinstance(structure, Fields | Address):
        return structure.cls
    if isinstance(structure, Stacked):
        return list
    return structure.node_data()[0] if structure and structure is not NULLABLE else None


def is_list(kind: AbstractValue) -> bool:
    return _class_of(kind) is list


def items_of(kind: Tree) -> Sequence[AbstractValue]:
    """The kinds of the items of a list. If its length is traced, there is one for all."""
    if not isinstance(kind.structure, Stacked):
        return kind.children
    cells = (replace(x, shape=x.shape[1:]) if isinstance(x, Array) else x for x in kind.children)
    return [_item(kind.structure.layout, cells)]


def _item(layout: Layout, cells: Iterator[AbstractValue]) -> AbstractValue:
    if layout is None:
        return next(cells)
    children = [_item(child, cells) for child in layout.children]
    if layout.structure is NULLABLE:
        return Optional(NOTHING, children[1] if children[1:] else Opaque(NOTHING), None)
    return Tree(NOTHING, layout.structure, tuple(children), layout.sites)


def laid_out(item: AbstractValue) -> tuple[Layout, list[Array]]:
    """The layout of a list with such items, and the kind of the cells of each of its columns."""
    if isinstance(item, Array):
        return None, [item]
    if isinstance(item, Optional):
        item = Tree(NOTHING, NULLABLE, (FLAG, *[item.inner] * (not isinstance(item.inner, Opaque))))
    assert isinstance(item, Tree)
    inner = list(map(laid_out, item.children))
    layout = LayoutNode(item.structure, tuple(layout for layout, _ in inner), item.sites)
    return layout, [cell for _, cells in inner for cell in cells]


def mends_for(kinds: Iterable[AbstractValue], are_items: bool = False) -> frozenset[Hashable]:
    """The features with which values of `kinds` might join. With `are_items`, a list has them."""
    kinds = [x.inner if isinstance(x, Optional) else x for x in kinds]
    sets = (x.origin for x in kinds if type(x.origin) in (set, frozenset) and not are_items)
    found = allocation.mends_for(sets)
    trees = [x for x in kinds if isinstance(x, Tree)]
    lists = [x for x in trees if is_list(x)]
    pooled = [x.structure.pool.sites for x in trees if _is_pooled(x) and _is_emulated(x)]
    if pooled or (lists and are_items):
        sites: Sites = frozenset().union(*pooled, *(x.sites for x in lists))
        found |= {Pooled(sites)} if sites else set()
    elif lists:
        items = [item for x in lists for item in items_of(x)]
        sites = frozenset().union(*(x.sites for x in lists), *map(_sites_of_arrays, items))
        found |= {Ragged(sites)} if sites and any(map(_has_axes, items)) else set()
        found |= mends_for(items, are_items=True)
    by_place: dict[int, list[AbstractValue]] = defaultdict(list)
    for tree in trees:
        if issubclass(cls := _class_of(tree) or object, dict) and not are_items:
            has_form = not allocation.has_names(getattr(tree.structure, "names", ()))
            found |= set(map(RunTime, tree.sites if has_form else ()))
        if cls is not list and not issubclass(cls, Emulated):
            for place, child in enumerate(tree.children):
                by_place[place].append(child)
    return frozenset(found.union(*(mends_for(x, are_items) for x in by_place.values())))


def _is_pooled(kind: Tree) -> bool:
    return isinstance(kind.structure, Address)


def _is_emulated(kind: Tree) -> bool:
    return issubclass(_class_of(kind) or object, Emulated)


def _within(item: AbstractValue) -> Iterator[AbstractValue]:
    """`item` and its parts, short of those in lists."""
    yield item
    parts = [item.inner] if isinstance(item, Optional) else getattr(item, "children", ())
    for part in () if is_list(item) else parts:
        yield from _within(part)


def _has_axes(item: AbstractValue) -> bool:
    return any(isinstance(x, Array) and x.shape for x in _within(item)) or bool(
        _sites_of_arrays(item)
    )


def _sites_of_arrays(item: AbstractValue) -> Sites:
    """Those of the pools that the arrays in `item` are in."""
    trees = (x for x in _within(item) if isinstance(x, Tree) and _is_pooled(x))
    return frozenset().union(*(x.structure.pool.sites for x in trees if not _is_emulated(x)))
