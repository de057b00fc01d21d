"""Keeps NumPy's arrays without axes, which capture holds as immutable scalars, from going stale.

Such an array shares its item with its other names and its views. A change under one name spoils
the others, so that to read them is an error.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import numpy as np

from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.references import derived_from, reference_of
from barejax.capture.arrays.roots import Root, link_copy
from barejax.capture.state import numbers, outer, owners
from barejax.capture.state.outer import Outer
from barejax.capture.state.session import LastingState
from barejax.capture.state.values import Contents, Poison, Tracer, is_numeric
from barejax.core.errors import CompileError, Location, caller_location

_T = TypeVar("_T")

_REMEDY = "Use an array of one item, or take a `.copy()` where the two names part."


@dataclass
class _Arrays(LastingState):
    """By id. Each entry keeps its key alive."""

    own: dict[int, object] = field(default_factory=dict)  # The function has made them.
    views: dict[int, tuple[object, list[Root]]] = field(default_factory=dict)  # Of the others.
    showing: dict[int, tuple[object, list[Root]]] = field(default_factory=dict)
    updated: dict[int, tuple[object, Location | None]] = field(default_factory=dict)


def is_axisless(value: object) -> bool:
    if isinstance(value, Tracer):
        return numbers.is_noted(value) and numbers.facts(value).is_mutable
    return isinstance(value, np.ndarray) and not value.shape and is_numeric(value)


def is_input(array: object) -> bool:
    return isinstance(array, Tracer) and id(array) not in _Arrays.current().own


def made(scalar: jax.Array) -> jax.Array:
    """A new array that holds `scalar`."""
    array = numbers.amend(fresh(scalar), is_mutable=True)
    _Arrays.current().own[id(array)] = array
    return array


def shown(view: Contents, array: Any) -> Any:
    """What the program gets for `view`, which is a new value, if NumPy's would show `array`."""
    if not is_axisless(array) or not isinstance(view, Tracer):
        return view
    if not view.shape:
        return array
    source = reference_of(view)
    if not is_input(array):
        link_copy(source.roots()[0], reference_of(array).roots())
        return view
    _Arrays.current().views.setdefault(id(array), (array, []))[1].extend(source.roots())
    return derived_from(view, source, None)


def may_show(scalar: _T, source: Any) -> _T:
    """Notes that NumPy may have an array without axes for `scalar`, with an item of `source`."""
    if isinstance(scalar, Tracer) and not scalar.shape and scalar is not source:
        _Arrays.current().showing[id(scalar)] = scalar, reference_of(source).roots()
    return scalar


def spoil_shown(scalar: object) -> None:
    """For `+=` on `scalar`, which makes a new one."""
    for root in _Arrays.current().showing.get(id(scalar), (scalar, []))[1]:
        if not root.is_gone():
            _spoil(root)


def spoil_views(array: object) -> None:
    """For a store to an input."""
    for root in _Arrays.current().views.get(id(array), (array, []))[1]:
        if not root.is_gone():
            root.advance(_stale())


def updated(array: Any, result: object) -> object:
    """What the target of `+=` holds next: a new array, while `array` must no longer be read."""
    for root in reference_of(array).roots():
        root.spoil_copies()
        _spoil(root)
    if not isinstance(result, Tracer | np.generic) or result.shape:
        return result
    item = (
        result.astype(array.dtype)
        if np.can_cast(result.dtype, array.dtype, "same_kind")
        else result
    )
    return made(item) if isinstance(item, Tracer) else np.array(item)


def refuse_lost_updates() -> None:
    """An outer array that `+=` has replaced must have lost its place to the result."""
    changed = _Arrays.current().updated
    for known in Outer.current().known.values() if changed else ():
        is_tuple = isinstance(known.held, tuple)
        for part in known.held if is_tuple else owners.snapshot(known.held).values():  # type: ignore[attr-defined]
            if id(part) in changed:
                cause = "this changes an outer array without axes in place, which would be lost"
                raise CompileError(cause, changed[id(part)][1], _REMEDY)


def _spoil(root: Root) -> None:
    root.advance(_stale())
    if isinstance(root.origin, np.ndarray) and outer.is_known(root.origin):
        _Arrays.current().updated[id(root.origin)] = root.origin, caller_location()


def _stale() -> Poison:
    cause = "this changes an array without axes, which is used later under another name"
    return Poison(cause, _REMEDY, caller_location())
