"""Sets whose items are known only at run time.

Each operation adds, removes and resizes just when CPython's does, since the order of the items
follows from that. The annotations are Python's view, as in `python.polyfills`.
"""

from collections.abc import Hashable, Iterable, Iterator
from collections.abc import Set as AbstractSet
from typing import Any, Self, cast

from barejax.capture.containers import hashing, storage
from barejax.capture.state.values import Emulated

__barejax_polyfills__ = True

_LARGE = 50_000  # From here on, a table grows more slowly.
_Items = Iterable[Hashable]


@storage.converted_only
class FrozenSet(Emulated):
    emulates = frozenset

    def __init__(self, constants: Any = frozenset()) -> None:
        """`constants` is a static set, whose items are all keys."""
        self._table, self._keys = hashing.stored_set(constants)
        self._size = len(constants)
        self._removed = 0  # How many of the entries are of no key.
        self._finger = 0  # Where `pop` looks first.

    @classmethod
    def of(cls, items: _Items = frozenset()) -> Self:
        made = cls()
        made._update(items)
        return made

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Hashable) -> bool:
        return hashing.find(self._table, self._keys, key).entry >= 0

    def __iter__(self) -> Iterator[Hashable]:
        size = self._size
        for slot in range(len(self._table) if len(self._keys) else 0):
            if (entry := hashing.entry_at(self._table, slot)) >= 0:
                yield self._keys[entry]
                if self._size is not size and self._size != size:
                    raise RuntimeError("Set changed size during iteration")

    def _add(self, key: Hashable) -> None:
        slot, entry, removed = hashing.find(self._table, self._keys, key)
        if entry >= 0:
            return
        self._size += 1
        if self._removed and removed >= 0:
            entry = -2 - hashing.entry_at(self._table, removed)
            hashing.mark(self._table, removed, entry)
            self._keys[entry] = hashing.as_key(key)
            self._removed -= 1
        else:
            hashing.mark(self._table, slot, len(self._keys))
            hashing.append_key(self._keys, key)
            if self._is_crowded(0):
                self._make_roomy()

    def _discard(self, key: Hashable) -> bool:
        slot, entry, _ = hashing.find(self._table, self._keys, key)
        if entry >= 0:
            self._vacate(slot, entry)
        return entry >= 0

    def _vacate(self, slot: int, entry: int) -> None:
        hashing.mark(self._table, slot, -2 - entry)
        self._size, self._removed = self._size - 1, self._removed + 1

    def _is_crowded(self, more: int) -> bool:
        return (len(self._keys) + more) * 5 >= (len(self._table) - 1) * 3

    def _make_roomy(self) -> None:
        self._resize(self._size * (2 if self._size > _LARGE else 4))

    def _resize(self, above: int) -> None:
        self._keys, self._removed = hashing.in_order(self._table, self._keys), 0
        self._table = hashing.rebuilt(self._keys, above)

    def _update(self, items: Any) -> None:
        if isinstance(items, set | frozenset | dict):
            if not len(items):
                return
            if self._is_crowded(len(items)):
                self._resize((self._size + len(items)) * 2)
        if isinstance(items, set | frozenset):
            items = _as_set(items)
            if not len(self._keys) and not items._removed and len(items._table) == len(self._table):
                self._table, self._keys, self._size = (
                    storage.own_list(items._table),
                    storage.own_list(items._keys),
                    items._size,
                )
                return
        for key in storage.for_one_loop(items):
            self._add(key)

    def _subtract(self, items: Any) -> None:
        if isinstance(items, set | frozenset) and len(items) >> 3 > self._size:
            items = self._shared_with(items)
        for key in list(items) if items is self else storage.for_one_loop(items):
            self._discard(key)
        if self._removed > (len(self._table) - 1) // 4:
            self._make_roomy()

    def _toggle(self, items: Any) -> None:
        for key in list(items if isinstance(items, dict) else _as_set(items)):
            if not self._discard(key):
                self._add(key)

    def _shared_with(self, items: Any) -> Self:
        if items is self:
            return self.copy()
        shared = self.of()
        if isinstance(items, set | frozenset) and len(items) > self._size:
            shared._add_if_among(self, _as_set(items), True)
        else:
            shared._add_if_among(storage.for_one_loop(items), self, True)
        return shared

    def _add_if_among(self, items: _Items, others: Any, wanted: bool) -> None:
        for key in items:
            if (key in others) == wanted:
                self._add(key)

    def _without(self, items: Any) -> Self:
        rest = self.of()
        if isinstance(items, set | frozenset | dict) and self._size >> 2 <= len(items):
            rest._add_if_among(self, items, False)
        else:
            rest._update(self)
            rest._subtract(items)
        return rest

    def copy(self) -> Self:
        return self.of(self)

    def union(self, *others: _Items) -> Self:
        whole = self.copy()
        for items in others:
            whole._update(items)
        return whole

    def intersection(self, *others: _Items) -> Self:
        shared = self if others else self.copy()
        for items in others:
            shared = shared._shared_with(items)
        return shared

    def difference(self, *others: _Items) -> Self:
        rest = self._without(others[0]) if others else self.copy()
        for items in others[1:]:
            rest._subtract(items)
        return rest

    def symmetric_difference(self, items: _Items) -> Self:
        either = self.of(items)
        either._toggle(self)
        return either

    def isdisjoint(self, items: _Items) -> bool:
        return not any(key in self for key in items)

    def issuperset(self, items: _Items) -> bool:
        return all(key in self for key in items)

    def issubset(self, items: _Items) -> bool:
        return _as_set(items).issuperset(self)

    def __or__(self, other: Any) -> Self:
        return self.union(other) if _is_set(other) else NotImplemented

    def __and__(self, other: Any) -> Self:
        return self.intersection(other) if _is_set(other) else NotImplemented

    def __sub__(self, other: Any) -> Self:
        return self.difference(other) if _is_set(other) else NotImplemented

    def __xor__(self, other: Any) -> Self:
        return self.symmetric_difference(other) if _is_set(other) else NotImplemented

    def __ror__(self, other: Any) -> "FrozenSet":
        return _as_set(other) | self if _is_set(other) else NotImplemented

    def __rand__(self, other: Any) -> "FrozenSet":
        return _as_set(other) & self if _is_set(other) else NotImplemented

    def __rsub__(self, other: Any) -> "FrozenSet":
        return _as_set(other) - self if _is_set(other) else NotImplemented

    def __rxor__(self, other: Any) -> "FrozenSet":
        return _as_set(other) ^ self if _is_set(other) else NotImplemented

    def __eq__(self, other: Any) -> bool:
        return _is_set(other) and len(other) == self._size and self.issuperset(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __ge__(self, other: Any) -> bool:
        return self.issuperset(other) if _is_set(other) else NotImplemented

    def __le__(self, other: Any) -> bool:
        return self.issubset(other) if _is_set(other) else NotImplemented

    def __gt__(self, other: Any) -> bool:
        return self._size > len(other) and self >= other

    def __lt__(self, other: Any) -> bool:
        return self._size < len(other) and self <= other


class Set(FrozenSet):
    emulates = set  # type: ignore[assignment]

    def add(self, key: Hashable) -> None:
        self._add(key)

    def discard(self, key: Hashable) -> None:
        self._discard(key)

    def remove(self, key: Hashable) -> None:
        if not self._discard(key):
            raise KeyError(key)

    def pop(self) -> Hashable:
        if not self._size:
            raise KeyError("pop from an empty set")
        mask = len(self._table) - 1
        slot = self._finger & mask
        while hashing.entry_at(self._table, slot) < 0:
            slot = (slot + 1) & mask
        entry, self._finger = hashing.entry_at(self._table, slot), slot + 1
        self._vacate(slot, entry)
        return self._keys[entry]

    def clear(self) -> None:
        self._become(Set())

    def _become(self, other: FrozenSet) -> None:
        self._table, self._keys = storage.own_list(other._table), storage.own_list(other._keys)
        self._size, self._removed = other._size, other._removed

    def update(self, *others: _Items) -> None:
        for items in others:
            if items is not self:
                self._update(items)

    def difference_update(self, *others: _Items) -> None:
        for items in others:
            self._subtract(items)

    def intersection_update(self, *others: _Items) -> None:
        self._become(self.intersection(*others))

    def symmetric_difference_update(self, items: _Items) -> None:
        self._toggle(items)

    def __ior__(self, other: Any) -> Self:
        self.update(_required(other))
        return self

    def __iand__(self, other: Any) -> Self:
        self.intersection_update(_required(other))
        return self

    def __isub__(self, other: Any) -> Self:
        self.difference_update(_required(other))
        return self

    def __ixor__(self, other: Any) -> Self:
        self.symmetric_difference_update(_required(other))
        return self


def _is_set(items: object) -> bool:
    return isinstance(items, AbstractSet)


def _required(items: _Items) -> _Items:
    if not _is_set(items):
        raise TypeError("the operand of a set's operator must be a set")
    return items


def _as_set(items: Any) -> FrozenSet:
    """`items` itself if it is a set of this module's, and else one with the same items."""
    if not isinstance(items, set | frozenset):
        return Set.of(items)
    kind = FrozenSet if isinstance(items, frozenset) else Set
    return cast(FrozenSet, items) if hashing.is_emulated(items) else kind(items)
