"""Functions of the standard library, as ordinary Python that is converted like the user's."""

from typing import Any


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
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


def _modular_product(a: Any, b: Any, size: Any) -> Any:
    """By doubling, since `a * b` may not fit in a machine integer."""
    total = 0
    while b:
        if b & 1:
            total = (total - size + a) % size
        a, b = (a - size + a) % size, b >> 1
    return total


def _inverse(a: Any, size: Any) -> Any:
    b, x, y = size, 1, 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % size


def _check_counts(n: Any, k: Any) -> None:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")


def _product(a: Any, b: Any) -> Any:
    if b and a * b // b != a:
        raise OverflowError("the result does not fit in a machine integer")
    return a * b


def comb(n: Any, k: Any) -> Any:
    _check_counts(n, k)
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        # The division comes first, so that nothing is larger than the result.
        whole = _product(result // i, n - i + 1)
        result = whole + _product(result % i, n - i + 1) // i
        if result < whole:
            raise OverflowError("the result does not fit in a machine integer")
    return result


def perm(n: Any, k: Any = None) -> Any:
    k = n if k is None else k
    _check_counts(n, k)
    result = int(k <= n)
    for i in range(k * result):
        result = _product(result, n - i)
    return result


def bisect(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if (not x < item) if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def index_of(items: Any, wanted: Any) -> Any:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError(f"{wanted} is not in {type(items).__name__}")


def count_of(items: Any, wanted: Any) -> Any:
    return sum(1 for item in items if item == wanted)


def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _sift_up(heap, len(heap) - 1, item)


def heappop(heap: Any) -> Any:
    least, last = heap[0], heap.pop()
    if not len(heap):
        return least
    # As in `heapq`, the hole sinks to a leaf, and the last item rises from there.
    position = 0
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    _sift_up(heap, position, last)
    return least


def _sift_up(heap: Any, position: Any, item: Any) -> None:
    while position > 0 and item < heap[(position - 1) // 2]:
        heap[position], position = heap[(position - 1) // 2], (position - 1) // 2
    heap[position] = item
