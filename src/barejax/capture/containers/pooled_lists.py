"""Lists that run-time values can refer to, such as those in a list of lists.

Such a list is a number in a `Pool`, so it can be stored, chosen and carried like any number, and
every copy of that number is the same list. The annotations are Python's view.
"""

from collections.abc import Iterable
from typing import Any, Self

from barejax.capture.containers import storage
from barejax.capture.dynamic.pools import ListPool
from barejax.capture.state.values import Emulated, InPool

__barejax_polyfills__ = True


@storage.converted_only
class PooledList(Emulated, InPool):
    emulates = list
    pool: ListPool

    @classmethod
    def of(cls, pool: ListPool, items: list[object]) -> Self:
        number = len(pool.starts)
        storage.push(pool.starts, len(pool.items))
        storage.push(pool.lengths, len(items))
        storage.push(pool.rooms, len(items))
        storage.push_all(pool.items, items)
        return cls(pool, (number,))

    def __len__(self) -> int:
        return storage.cell(self.pool.lengths, self.parts[0])

    def __iter__(self) -> Any:
        return self  # A loop takes its items by position.

    def _start(self) -> int:
        return storage.cell(self.pool.starts, self.parts[0])

    def _place(self, index: int) -> int:
        length = len(self)
        if (index < -length) | (index >= length):
            raise IndexError("list index out of range")
        return self._start() + (index + length if index < 0 else index)

    def _set_length(self, length: int) -> None:
        self.pool.lengths[self.parts[0]] = length

    def copy(self) -> list[Any]:
        return storage.run(self.pool.items, self._start(), len(self))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.copy()[index]
        return self.pool.items[self._place(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            items = self.copy()
            items[index] = list(value)
            self._fill(items)
        else:
            self.pool.items[self._place(index)] = value

    def __delitem__(self, index: int | slice) -> None:
        items = self.copy()
        del items[index]
        self._fill(items)

    def append(self, item: object) -> None:
        pool, (number,) = self.pool, self.parts
        start, length = self._start(), len(self)
        if length == storage.cell(pool.rooms, number):
            # The last list grows where it is. Another moves to the end, with room to double.
            end = len(pool.items)
            is_last = start + length == end
            moved, added = (0, 1) if is_last else (length, 2 * length + 1)
            for position in range(added):
                storage.push(pool.items, pool.items[start + position] if position < moved else item)
            start = start if is_last else end
            pool.starts[number], pool.rooms[number] = start, len(pool.items) - start
        pool.items[start + length] = item
        self._set_length(length + 1)

    def extend(self, items: Iterable[object]) -> None:
        for item in storage.for_one_loop(list(items) if isinstance(items, list) else items):
            self.append(item)

    def _fill(self, items: list[object]) -> None:
        self.clear()
        self.extend(items)

    def clear(self) -> None:
        self._set_length(0)

    def pop(self, index: int = -1) -> Any:
        if not len(self):
            raise IndexError("pop from empty list")
        place, end = self._place(index), self._start() + len(self)
        item = self.pool.items[place]
        for position in range(place + 1, end):
            self.pool.items[position - 1] = self.pool.items[position]
        self._set_length(len(self) - 1)
        return item

    def insert(self, index: int, item: object) -> None:
        length = len(self)
        place = max(index + length, 0) if index < 0 else min(index, length)
        self.append(item)
        for position in range(length, place, -1):
            self[position] = self[position - 1]
        self[place] = item

    def remove(self, item: object) -> None:
        self.pop(self.index(item))

    def index(self, item: object, start: int = 0, stop: int | None = None) -> int:
        first = max(start + len(self), 0) if start < 0 else start
        return first + self.copy()[first:stop].index(item)

    def count(self, item: object) -> int:
        return self.copy().count(item)

    def reverse(self) -> None:
        self._fill(self.copy()[::-1])

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self._fill(sorted(self.copy(), key=key, reverse=reverse))

    def __iadd__(self, items: Iterable[object]) -> Self:
        self.extend(items)
        return self

    def __imul__(self, times: int) -> Self:
        self._fill(self.copy() * times)
        return self
