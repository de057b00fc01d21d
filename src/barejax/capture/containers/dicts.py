"""Dicts whose keys are known only at run time, and their kin in `collections`.

The entries are in the order of insertion. One that is removed stays as a hole until the table is
next rebuilt. The annotations are Python's view, as in `python.polyfills`.
"""

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator
from collections.abc import Set as AbstractSet
from typing import Any, ClassVar, Self

from barejax.capture.containers import hashing, storage
from barejax.capture.containers.sets import Set
from barejax.capture.state.values import Emulated

__barejax_polyfills__ = True


@storage.converted_only
class Dict(Emulated):
    emulates: ClassVar[type] = dict

    def __init__(self, constants: Any = None) -> None:
        """`constants` is a static dict, whose keys a table can hold."""
        self._values = storage.own_list(constants.values() if constants else ())
        self._table, self._keys, self._is_live = hashing.stored_dict(constants or {})
        self._size = len(self._values)
        self._holes = 0  # How many entries are not live.
        self._first = 0  # No entry before this one is.
        self._spent = 0  # How many slots are marked with an entry that has been dropped since.

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Hashable) -> bool:
        return hashing.find(self._table, self._keys, key).entry >= 0

    def __getitem__(self, key: Hashable) -> Any:
        entry = hashing.find(self._table, self._keys, key).entry
        return self._values[entry] if entry >= 0 else self._missing(key)

    def _missing(self, key: Hashable) -> Any:
        raise KeyError(key)

    def __setitem__(self, key: Hashable, value: object) -> None:
        slot, entry, _ = hashing.find(self._table, self._keys, key)
        if entry >= 0:
            self._values[entry] = value
        else:
            self._insert(slot, key, value)

    def _insert(self, slot: int, key: Hashable, value: object) -> None:
        hashing.mark(self._table, slot, len(self._keys))
        hashing.append_key(self._keys, key)
        storage.push(self._values, value)
        storage.push(self._is_live, True)
        self._size += 1
        if (len(self._keys) + self._spent) * 2 >= len(self._table):
            if self._holes:
                self._keys = storage.compressed(self._keys, self._is_live)
                self._values = storage.compressed(self._values, self._is_live)
                self._is_live = storage.compressed(self._is_live, self._is_live)
            self._holes = self._first = self._spent = 0
            self._table = hashing.rebuilt(self._keys, 3 * self._size)

    def __delitem__(self, key: Hashable) -> None:
        self.pop(key)

    def pop(self, key: Hashable, *default: object) -> Any:
        slot, entry, _ = hashing.find(self._table, self._keys, key)
        if entry < 0:
            if default:
                return default[0]
            raise KeyError(key)
        hashing.mark(self._table, slot, -2 - entry)
        self._is_live[entry] = False
        self._size, self._holes = self._size - 1, self._holes + 1
        while self._first < len(self._is_live) and not self._is_live[self._first]:
            self._first += 1
        return self._values[entry]

    def popitem(self) -> tuple[Hashable, Any]:
        if not self._size:
            raise KeyError("popitem(): dictionary is empty")
        while not self._is_live[-1]:
            self._keys.pop(), self._values.pop(), self._is_live.pop()
            self._holes, self._spent = self._holes - 1, self._spent + 1
        key = self._keys[-1]
        return key, self.pop(key)

    def get(self, key: Hashable, default: object = None) -> Any:
        entry = hashing.find(self._table, self._keys, key).entry
        return self._values[entry] if entry >= 0 else default

    def setdefault(self, key: Hashable, default: object = None) -> Any:
        slot, entry, _ = hashing.find(self._table, self._keys, key)
        if entry < 0:
            self._insert(slot, key, default)
            entry = len(self._keys) - 1
        return self._values[entry]

    def update(self, items: Any = (), /, **named: object) -> None:
        for name, value in named.items():
            self[name] = value  # Which is refused.
        for key, value in storage.for_one_loop(items.items() if hasattr(items, "keys") else items):
            self[key] = value

    def clear(self) -> None:
        Dict.__init__(self)

    def copy(self) -> Self:
        made = hashing.twin_of(self)
        made._table, made._keys = storage.own_list(self._table), storage.own_list(self._keys)
        made._values, made._is_live = (
            storage.own_list(self._values),
            storage.own_list(self._is_live),
        )
        return made

    def _entries(self, is_reversed: bool) -> Iterator[int]:
        size, count = self._size, len(self._keys)
        entries = (
            range(count - 1, self._first - 1, -1) if is_reversed else range(self._first, count)
        )
        for entry in entries:
            if not self._holes or self._is_live[entry]:
                yield entry
                if self._size is not size and (self._size != size or len(self._keys) != count):
                    raise RuntimeError("dictionary changed size during iteration")

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys())

    def __reversed__(self) -> Iterator[Hashable]:
        return reversed(self.keys())

    def keys(self) -> "_Keys":
        return _Keys(self)

    def values(self) -> "_Values":
        return _Values(self)

    def items(self) -> "_Pairs":
        return _Pairs(self)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, dict) or len(other) != self._size:
            return False
        return all(key in self and self[key] == value for key, value in other.items())

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __or__(self, other: object) -> Self:
        if not isinstance(other, dict):
            return NotImplemented
        whole = self.copy()
        whole.update(other)
        return whole

    def __ror__(self, other: Any) -> "Dict":
        if type(other) is not dict:
            return NotImplemented
        whole = Dict(other)
        whole.update(self)
        return whole

    def __ior__(self, other: object) -> Self:
        self.update(other)
        return self


@storage.converted_only
class DictView(Emulated):
    """Of a dict's keys, values or items."""

    def __init__(self, mapping: Dict) -> None:
        self._mapping = mapping

    def _item(self, entry: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._mapping)

    def __iter__(self) -> Iterator[Any]:
        for entry in self._mapping._entries(False):
            yield self._item(entry)

    def _live_entries(self) -> list[int]:
        return list(self._mapping._entries(False))

    def __reversed__(self) -> Iterator[Any]:
        for entry in self._mapping._entries(True):
            yield self._item(entry)


class _SetView(DictView):
    def __eq__(self, other: Any) -> bool:
        is_alike = isinstance(other, AbstractSet) and len(other) == len(self)
        return is_alike and all(item in self for item in other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@storage.converted_only
class _Keys(_SetView):
    emulates = type(dict[int, int]().keys())

    def _item(self, entry: int) -> Hashable:
        return self._mapping._keys[entry]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._mapping

    def __and__(self, other: Iterable[Hashable]) -> Set:
        return Set.of(self).intersection(other)

    def __or__(self, other: Iterable[Hashable]) -> Set:
        return Set.of(self).union(other)

    def __sub__(self, other: Iterable[Hashable]) -> Set:
        return Set.of(self).difference(other)

    def __rand__(self, other: Iterable[Hashable]) -> Set:
        return self & other

    def __le__(self, other: Any) -> bool:
        return Set.of(self) <= other

    def __ge__(self, other: Any) -> bool:
        return Set.of(self) >= other


class _Values(DictView):
    emulates = type(dict[int, int]().values())

    def _item(self, entry: int) -> Any:
        return self._mapping._values[entry]


@storage.converted_only
class _Pairs(_SetView):
    emulates = type(dict[int, int]().items())

    def _item(self, entry: int) -> tuple[Hashable, Any]:
        return self._mapping._keys[entry], self._mapping._values[entry]

    def __contains__(self, pair: Any) -> bool:
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        return is_pair and pair[0] in self._mapping and self._mapping[pair[0]] == pair[1]


class DefaultDict(Dict):
    emulates = collections.defaultdict
    default_factory: Callable[[], object] | None

    def _missing(self, key: Hashable) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return self.setdefault(key, self.default_factory())


class OrderedDict(Dict):
    emulates = collections.OrderedDict

    def popitem(self, last: bool = True) -> tuple[Hashable, Any]:
        if last or not self._size:
            return Dict.popitem(self)
        key = self._keys[self._first]
        return key, self.pop(key)

    def move_to_end(self, key: Hashable, last: bool = True) -> None:
        if not last:
            self._refuse()
        self[key] = self.pop(key)

    def __eq__(self, other: Any) -> bool:
        is_ordered = isinstance(other, collections.OrderedDict)
        return Dict.__eq__(self, other) and (not is_ordered or list(self) == list(other))


class Counter(Dict):
    emulates = collections.Counter

    def _missing(self, key: Hashable) -> int:
        return 0

    def __delitem__(self, key: Hashable) -> None:
        self.pop(key, 0)

    def _add(self, items: Any, sign: int) -> None:
        if isinstance(items, dict):
            for key, count in items.items():
                self[key] += sign * count
        else:
            for key in storage.for_one_loop(items):
                self[key] += sign

    def update(self, items: Any = (), /, **named: object) -> None:
        self._add(items, 1)
        self._add(named, 1)

    def subtract(self, items: Any = ()) -> None:
        self._add(items, -1)

    def total(self) -> int:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[tuple[Hashable, int]]:
        ranked = sorted(self.items(), key=lambda item: item[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def elements(self) -> Iterator[Hashable]:
        for key, count in self.items():
            for _ in range(count):
                yield key

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, collections.Counter):
            return Dict.__eq__(self, other)
        return all(self[key] == other[key] for each in (self, other) for key in each)

    def __or__(self, other: object) -> Self:
        self._refuse()

    __ior__ = __or__
