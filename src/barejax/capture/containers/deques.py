"""A `deque` whose length may be a traced value. The annotations are Python's view."""

from collections import deque
from collections.abc import Iterable, Iterator

from barejax.capture.containers import storage
from barejax.capture.state.values import Emulated

__barejax_polyfills__ = True

_SPARE_PLACES = 1024


@storage.converted_only
class Deque(Emulated):
    """The items of a list from `_first` on."""

    emulates = deque

    def __init__(self, iterable: Iterable[object] = (), maxlen: int | None = None) -> None:
        self._items, self._first, self.maxlen = list(iterable), 0, maxlen
        if maxlen is not None:
            self._first = max(len(self._items) - maxlen, 0)

    def __len__(self) -> int:
        return len(self._items) - self._first

    def __iter__(self) -> Iterator[object]:
        return self._handed_out(range(len(self)))

    def __contains__(self, item: object) -> bool:
        return item in self._items[self._first :]

    def __getitem__(self, index: int) -> object:
        return self._items[self._place(index)]

    def __setitem__(self, index: int, item: object) -> None:
        self._items[self._place(index)] = item

    def __reversed__(self) -> Iterator[object]:
        return self._handed_out(range(len(self) - 1, -1, -1))

    def _handed_out(self, positions: range) -> Iterator[object]:
        first, end = self._first, len(self._items)

        def item(position: int) -> object:
            if self._first != first or len(self._items) != end:
                raise RuntimeError("deque mutated during iteration")
            return self._items[first + position]

        return map(item, positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, deque) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _place(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError("deque index out of range")
        return index if index < 0 else self._first + index

    def append(self, item: object) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: object) -> None:
        if not self._first:
            # Room for as many again, so that the cost is constant on average.
            self._first = len(self._items) + 1
            self._items = [item] * self._first + self._items
        self._first -= 1
        self._items[self._first] = item
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items.pop()

    def extend(self, iterable: Iterable[object]) -> None:
        for item in list(self) if iterable is self else iterable:
            self.append(item)

    def pop(self) -> object:
        if not len(self):
            raise IndexError("pop from an empty deque")
        return self._items.pop()

    def popleft(self) -> object:
        if not len(self):
            raise IndexError("pop from an empty deque")
        item = self._items[self._first]
        self._first += 1
        if self._first > 2 * len(self) + _SPARE_PLACES:
            self._items, self._first = self._items[self._first :], 0
        return item

    def copy(self) -> "Deque":
        return Deque(self, self.maxlen)

    def clear(self) -> None:
        self._first = len(self._items)
