"""What is known about traced scalars: whose they are, their bounds, and how integers relate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import numpy as np

from barejax.capture.state import intervals, meaning
from barejax.capture.state.intervals import Bounds
from barejax.capture.state.session import LastingState
from barejax.capture.state.unions import Union
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Dimension,
    Tracer,
    is_from_data,
    is_integer,
    is_kind,
)
from barejax.core import limits
from barejax.core.jax_internals import Dim, x64_enabled

_T = TypeVar("_T")


@dataclass(frozen=True)
class Number:
    """The facts about one scalar."""

    value: Any
    # Python would hold an `int`, `float` or `bool` here, where JAX would not have a value at all.
    is_python: bool = False
    # Under JAX's meaning: gives the value as Python or NumPy has it. See `widths`.
    exact: Callable[[], jax.Array] | None = None
    exact_dtype: np.dtype | None = None  # Of that twin, if to ask for it has consequences.
    # `jax.jit` would know it while tracing. A loop that we keep, or a symbolic size, defers it.
    is_deferred: bool = False
    is_approximate: bool = False  # Its last bits may differ from Python's, as those of `log` do.
    # Unrolling this loop, and maybe others around it, would make the value static.
    loop: Speculation | None = None
    bounds: Bounds | None = None  # Of the exact value.
    # An integer is `constant` plus a multiple of each of some others, which are named by id.
    terms: frozenset[tuple[int, int]] = frozenset()
    constant: int = 0
    # For a loop's index, its first and last value, which may be symbolic sizes.
    sweep: tuple[Dim, Dim] | None = None
    is_counter: bool = False  # A `while` loop carries it.
    is_mutable: bool = False  # NumPy has an array without axes here, and not a scalar.
    union: Union | None = None  # The types that it has been promoted from.


@dataclass
class _Numbers(LastingState):
    by_id: dict[int, Number] = field(default_factory=dict)
    has_unions: bool = False


def has_unions() -> bool:
    return _Numbers.current().has_unions


def is_noted(value: object) -> bool:
    return id(value) in _Numbers.current().by_id


def facts(value: object) -> Number:
    if isinstance(value, Tracer | Dimension):
        numbers = _Numbers.current().by_id
        if id(value) not in numbers:
            note(value, **_evident(value))
        return numbers[id(value)]
    is_static = not isinstance(value, jax.Array)
    number = Number(value, type(value) in PYTHON_NUMBERS, is_deferred=is_static)
    if is_integer(value) or isinstance(value, bool):
        return replace(number, bounds=(int(value), int(value)), constant=int(value))
    return number


def _evident(value: Tracer | Dimension) -> dict[str, object]:
    if isinstance(value, Dimension):
        longest = limits.LONGEST_AXIS if x64_enabled() else limits.LONGEST_NARROW_AXIS
        bounds = intervals.of_size(value, longest)
        return {"is_python": True, "is_deferred": not is_from_data(value), "bounds": bounds}
    # Under NumPy's meaning, only Python's own numbers are weakly typed.
    is_weak = getattr(value.aval, "weak_type", False) and not value.shape
    return {"is_python": is_weak and meaning.is_numpy()}


def _bounds_of_type(value: object) -> Bounds | None:
    if not isinstance(value, Tracer) or getattr(value, "shape", None) != ():
        return None
    if is_kind(value, "b"):
        return 0, 1
    return intervals.limits_of(value.dtype) if is_kind(value, "iu") else None


def note(value: _T, **known: Any) -> _T:
    if isinstance(value, Tracer | Dimension):
        number = Number(value, **{"terms": frozenset({(id(value), 1)}), **known})
        bounds = number.bounds or _bounds_of_type(value)
        _Numbers.current().by_id[id(value)] = replace(number, bounds=bounds)
    return value


def amend(value: _T, **known: Any) -> _T:
    """As `note`, but what was known of `value` besides still holds."""
    if isinstance(value, Tracer | Dimension):
        _Numbers.current().by_id[id(value)] = replace(facts(value), **known)
        _Numbers.current().has_unions |= bool(known.get("union"))
    return value


def origin(*sources: object) -> dict[str, Any]:
    """What a value inherits from those that it is computed from. With none, it is from the data."""
    is_deferred = bool(sources) and all(facts(source).is_deferred for source in sources)
    is_approximate = any(facts(source).is_approximate for source in sources)
    return {
        "loop": common_loop(*sources),
        "is_deferred": is_deferred,
        "is_approximate": is_approximate,
    }


def as_python(value: _T, *sources: object) -> _T:
    """Marks a result that is Python's own kind of number, such as that of `int` or `not`."""
    return amend(value, is_python=True, **origin(*sources)) if isinstance(value, Tracer) else value


def common_loop(*values: object) -> Speculation | None:
    """The innermost loop to unroll, if unrolling can make all of `values` static."""
    loops = [facts(value).loop for value in values if isinstance(value, Tracer | Dimension)]
    if None in loops:
        return None
    return max(filter(None, loops), key=lambda loop: loop.depth, default=None)


def distance(start: object, stop: object) -> int | None:
    """`stop - start`, where that is the same on every run."""
    first, last = facts(start), facts(stop)
    return last.constant - first.constant if first.terms == last.terms else None


def parts(value: object) -> list[tuple[Number, int]]:
    """The integers of which `value`, less a constant, is a sum, each with its factor."""
    return [(_Numbers.current().by_id[atom], factor) for atom, factor in facts(value).terms]


def within(value: object, low: float | Dimension, high: float | Dimension) -> bool:
    """Whether `low <= value <= high` is sure."""
    bounds = facts(value).bounds
    if bounds is None or isinstance(low, Dimension) or isinstance(high, Dimension):
        return False
    return bool(low <= bounds[0] and bounds[1] <= high)


def fits(value: object, dtype: np.dtype | type[np.integer]) -> bool:
    """Whether `dtype` is sure to hold the integer `value`."""
    return intervals.contains(intervals.limits_of(dtype), facts(value).bounds)


def derive(name: str, result: object, left: object, right: object) -> None:
    """Notes what follows for `result`, the scalar that the operator `name` gave."""
    a, b = facts(left), facts(right)
    known = {"is_python": a.is_python and b.is_python, **origin(left, right)}
    if is_integer(result) and a.bounds and b.bounds:
        known |= _linear(name, a, b)
        bounds = intervals.of_operator(name, a.bounds, b.bounds)
        is_exact = known["is_python"] and not meaning.integers_wrap()
        if is_exact and bounds:  # Beyond 64 bits it has raised.
            low, high = intervals.limits_of(np.int64)
            known["bounds"] = max(bounds[0], low), min(bounds[1], high)
        elif _is_safe(name, b) and intervals.contains(_bounds_of_type(result) or (0, 0), bounds):
            known["bounds"] = bounds
    amend(result, **known)


def _is_safe(name: str, right: Number) -> bool:
    """Whether the right operand is one for which NumPy and JAX give Python's answer."""
    low, high = right.bounds or (-1, 1)
    if name in ("floordiv", "mod"):
        return low > 0 or high < 0
    return low >= 0 or name not in ("lshift", "rshift", "pow")


def _linear(name: str, a: Number, b: Number) -> dict[str, object]:
    if name in ("add", "sub"):
        summands = [(a, 1), (b, 1 if name == "add" else -1)]
    elif name == "mul" and not (a.terms and b.terms):
        summands = [(a, b.constant) if a.terms else (b, a.constant)]
    else:
        return {}
    terms: dict[int, int] = {}
    for number, factor in summands:
        for atom, multiple in number.terms:
            terms[atom] = terms.get(atom, 0) + factor * multiple
    return {
        "terms": frozenset(term for term in terms.items() if term[1]),
        "constant": sum(number.constant * factor for number, factor in summands),
    }
