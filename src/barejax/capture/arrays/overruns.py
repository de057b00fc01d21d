"""Finds out whether a loop takes a slice such as `x[i : i + 3]` over the end of its axis.

Such a slice must take its size from the data. Any other keeps a static size, which is several
times as fast, and a run-time check.
"""

from collections.abc import Callable
from typing import Any

from barejax.capture.state import numbers
from barejax.capture.state.scopes import is_mapped
from barejax.capture.state.values import Dimension
from barejax.core.jax_internals import Dim, core, dim_variables, evaluate_dim

# JAX can prove little about sizes such as `(n - 3) // 2`, so we try some.
_SAMPLES = range(100_003, 100_007)
_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "max": max,
    "min": min,
    "floordiv": int.__floordiv__,
    "mod": int.__mod__,
}


def is_cut_short(part: slice, size: Dim) -> bool:
    """For a slice from a traced start to a constant distance from it."""
    summands = numbers.parts(part.start)
    if is_mapped() or core.definitely_equal(size, 0):
        return False
    if any(number.is_counter for number, _ in summands):
        return True
    ends = [numbers.facts(part.start).constant] * 2
    for number, factor in summands:
        sweep = (number.value,) * 2 if isinstance(number.value, Dimension) else number.sweep
        if sweep is None:
            return False
        ends = [end + factor * at for end, at in zip(ends, sweep[:: 1 if factor > 0 else -1])]
    if dim_variables(ends[0]) | dim_variables(ends[1]) != dim_variables(size):
        return True
    distance: Any = numbers.distance(part.start, part.stop)
    count = len(range(0, distance, part.step or 1))
    try:
        cases = [(_at(end, n), _at(size, n)) for n in _SAMPLES for end in ends]
    except ZeroDivisionError:
        return True
    return any(len(range(n)[i : i + distance : part.step]) != count for i, n in cases)


def _at(size: Dim, sample: int) -> int:
    return evaluate_dim(size, lambda _: sample, lambda name, a, b: _OPERATIONS[name](a, b))
