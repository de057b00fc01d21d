"""Polyfills: parts of the standard library in ordinary Python, which is converted like the user's.

The annotations are Python's view: an `int` or a `list` here may be traced, or of traced length.
"""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from barejax.capture.state.session import unsupported

__barejax_polyfills__ = True  # Tells `dispatch.is_polyfill` that these are to be converted.

_MOST_PARTS = 2100  # A double's bits have fewer places than this.


class _Ordered(Protocol):
    def __lt__(self, other: Any, /) -> bool: ...


_Key: TypeAlias = Callable[[object], _Ordered]


def modular_power(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(modulus)
    result, base = 1, base % size
    if exponent < 0:
        base, exponent = _inverse(base, size), -exponent
    while exponent:
        if exponent & 1:
            result = _modular_product(result, base, size)
        base, exponent = _modular_product(base, base, size), exponent >> 1
    return result % modulus


def _modular_product(a: int, b: int, size: int) -> int:
    """By doubling, since `a * b` may not fit in a machine integer."""
    total = 0
    while b:
        if b & 1:
            total = (total - size + a) % size
        a, b = (a - size + a) % size, b >> 1
    return total


def _inverse(a: int, size: int) -> int:
    b, x, y = size, 1, 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % size


def round_integer(value: int, digits: int) -> int:
    unit = 10 ** max(-digits, 0)
    quotient, rest = value // unit, value % unit
    return (quotient + (2 * rest + quotient % 2 > unit)) * unit


def round_float(value: float, digits: int) -> float:
    """Rounds the float's exact value, which scaling it may move onto a tie or off one."""
    if not -22 <= digits <= 22:
        raise unsupported("`round` takes at most 22 digits of a run-time float", "Use `np.round`.")
    unit = 10.0 ** abs(digits)
    scaled = value * unit if digits >= 0 else value / unit
    if not abs(scaled) < 2.0**53:
        return value
    below = float(math.floor(scaled))
    rest = scaled - below
    if digits >= 0:
        error = _error_of_product(value, unit)
    else:
        error = (value - scaled * unit) - _error_of_product(scaled, unit)
    if rest > 0.5 or (rest == 0.5 and (error > 0 or (error == 0 and below % 2 == 1))):
        below += 1
    return math.copysign(below / unit if digits >= 0 else below * unit, value)


def _error_of_product(a: float, b: float) -> float:
    """The exact product less the rounded one, by Dekker's method."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(value: float) -> tuple[float, float]:
    fraction, exponent = math.frexp(value)
    high = math.ldexp(float(round(fraction * 2.0**26)), exponent - 26)
    return high, value - high


def _check_counts(n: int, k: int) -> None:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")


def lcm(*values: int) -> int:
    result = 1
    for value in values:
        result = abs(result // math.gcd(result, value) * value) if value else 0
    return result


def comb(n: int, k: int) -> int:
    _check_counts(n, k)
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        # The division comes first, so that nothing is larger than the result.
        result = result // i * (n - i + 1) + result % i * (n - i + 1) // i
    return result


def perm(n: int, k: int | None = None) -> int:
    k = n if k is None else k
    _check_counts(n, k)
    result = int(k <= n)
    for i in range(k * result):
        result *= n - i
    return result


def bisect(
    is_right: bool,
    a: Sequence[_Ordered],
    x: _Ordered,
    lo: int = 0,
    hi: int | None = None,
    *,
    key: _Key | None = None,
) -> int:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if (not x < item) if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def insort(
    is_right: bool,
    a: list[_Ordered],
    x: _Ordered,
    lo: int = 0,
    hi: int | None = None,
    *,
    key: _Key | None = None,
) -> None:
    a.insert(bisect(is_right, a, x if key is None else key(x), lo, hi, key=key), x)


def product(items: Iterable[float], total: float) -> float:
    for item in items:
        total = total * item
    return total


def exact_sum(items: Iterable[float]) -> float:
    """`math.fsum`. The sum so far is some floats whose bits do not overlap, the smallest first."""
    parts, size, unbounded = np.zeros(_MOST_PARTS), 0, 0.0
    for item in np.array(items if isinstance(items, np.ndarray) else list(items), float):
        value, count = float(item), 0
        if not math.isfinite(value):
            if math.isinf(unbounded) and value == -unbounded:
                raise ValueError("-inf + inf in fsum")
            unbounded += value
            continue
        for position in range(size):
            value, error = _sum_and_error(value, float(parts[position]))
            parts[count] = error
            count += error != 0
        if not math.isfinite(value):
            raise OverflowError("intermediate overflow in fsum")
        parts[count], size = value, count + 1
    total, error = 0.0, 0.0
    while size and not error:
        size -= 1
        total, error = _sum_and_error(total, float(parts[size]))
    # What looked like a tie is none if the smaller parts lean the same way.
    if size and (error > 0) == (parts[size - 1] > 0) and (total + 2 * error) - total == 2 * error:
        total += 2 * error
    return unbounded or total


def _sum_and_error(a: float, b: float) -> tuple[float, float]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def mapped(function: Callable[[object], object] | None, items: Iterable[object]) -> list[object]:
    return [item if function is None else function(item) for item in items]


def contains(items: Iterable[object], wanted: object) -> bool:
    return any(item == wanted for item in items)


def in_range(item: int, start: int, step: int, length: int) -> bool:
    return bool((item - start) % step == 0 and 0 <= (item - start) // step < length)


def range_item(start: int, step: int, length: int, index: int | slice) -> int | range:
    length = max(length, 0)
    if not isinstance(index, slice):
        if not -length <= index < length:
            raise IndexError("range object index out of range")
        return start + step * (index + length if index < 0 else index)
    stride = 1 if index.step is None else index.step
    low = -1 if stride < 0 else 0

    def place(given: int | None, is_start: bool) -> int:
        if given is None:
            return low if (stride > 0) == is_start else length + low
        return min(max(given + length if given < 0 else given, low), length + low)

    first, last = place(index.start, True), place(index.stop, False)
    return range(start + step * first, start + step * last, step * stride)


def compare_lists(
    compare: Callable[[object, object], bool], left: Sequence[object], right: Sequence[object]
) -> bool:
    for position in range(min(len(left), len(right))):
        if left[position] != right[position]:
            return compare(left[position], right[position])
    return compare(len(left), len(right))


def remove(items: list[object], wanted: object) -> None:
    del items[index_of(items, wanted)]


def index_of(items: Sequence[object], wanted: object) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError(f"{wanted} is not in {type(items).__name__}")


def count_of(items: Sequence[object], wanted: object) -> int:
    return sum(1 for item in items if item == wanted)


def heappush(heap: list[_Ordered], item: _Ordered) -> None:
    heap.append(item)
    _sift_up(heap, len(heap) - 1, item)


def heappop(heap: list[_Ordered]) -> _Ordered:
    last = heap.pop()
    return heapreplace(heap, last) if len(heap) else last


def heapreplace(heap: list[_Ordered], item: _Ordered) -> _Ordered:
    least = heap[0]
    _sift_down(heap, 0, item)
    return least


def heappushpop(heap: list[_Ordered], item: _Ordered) -> _Ordered:
    return heapreplace(heap, item) if len(heap) and heap[0] < item else item


def heapify(heap: list[_Ordered]) -> None:
    for position in reversed(range(len(heap) // 2)):
        _sift_down(heap, position, heap[position])


def _sift_down(heap: list[_Ordered], top: int, item: _Ordered) -> None:
    """As in `heapq`, the hole sinks to a leaf, and the item rises from there."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _sift_up(heap, position, item, top)


def _sift_up(heap: list[_Ordered], position: int, item: _Ordered, top: int = 0) -> None:
    while position > top and item < heap[(position - 1) // 2]:
        heap[position], position = heap[(position - 1) // 2], (position - 1) // 2
    heap[position] = item


def extend(items: list[object], more: Iterable[object]) -> None:
    for item in more:  # A generator may look at what has been added so far.
        items.append(item)


def with_keys(table: dict[object, object], keys: Iterable[object], value: object) -> object:
    for key in keys:
        table[key] = value
    return table


def joined_in_turn(
    join: Callable[..., Any], arrays: Sequence[Any], *args: object, **kwargs: object
) -> Any:
    """`join(arrays)`, as of `np.concatenate`, for a list of arrays that differ in shape."""
    if not len(arrays):
        raise ValueError("need at least one array to join")
    whole = join([arrays[0]], *args, **kwargs)
    for position in range(1, len(arrays)):
        whole = join([whole, arrays[position]], *args, **kwargs)
    return whole


def merge_sorted(items: Sequence[object], keys: Sequence[Any], reverse: bool) -> list[object]:
    """`sorted`, for keys that only their own `<` can order."""
    count, width = len(keys), 1
    order = np.arange(count)
    while width < count:
        runs = order.copy()
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, end):
                is_right = left == middle
                if left < middle and right < end:
                    a, b = keys[runs[left]], keys[runs[right]]
                    is_right = bool(a < b if reverse else b < a)
                order[place] = runs[right if is_right else left]
                left, right = left + (not is_right), right + is_right
        width *= 2
    return [items[int(position)] for position in order]


def deep_copy(rows: Sequence[Any], identify: Callable[[object], int]) -> list[object]:
    """`copy.deepcopy` of a list of lists. One that is there twice is copied once."""
    copies = {}
    for row in rows:
        if identify(row) not in copies:
            copies[identify(row)] = copy.deepcopy(row)
    return [copies[identify(row)] for row in rows]


def remembered(
    known: dict[object, object], function: Callable[..., object], args: tuple[object, ...]
) -> object:
    if args not in known:
        known[args] = function(*args)
    return known[args]


def with_new_memory(run: Callable[[dict[object, object]], object]) -> object:
    return run({})
