"""Gives each field of exported state one type, in which every call has Python's values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.state import intervals
from barejax.capture.state.intervals import Bounds
from barejax.core.captured import Assigned, ItemType
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import Aval
from barejax.core.semantics import Semantics

_MOST_WIDENINGS = 2  # Then a promoted integer is taken to have any value of its type.


class Typing(NamedTuple):
    """The type of a field."""

    item: ItemType
    promoted: Bounds | None = None  # It may stand for one of Python's integers, within these.
    widenings: int = 0


@dataclass
class Uses:
    """What the functions of one meaning do to a field that has the type `aval`."""

    label: str
    aval: Aval
    start: object
    semantics: Semantics
    location: Location | None = None
    assigned: list[Assigned] = field(default_factory=list)
    is_stored: bool = False
    needs_tag: bool = False

    def refusal(self, one: object, other: object) -> CompileError:
        return CompileError(
            f"{self.label} is {one} on some calls and {other} on others, which do not compute "
            "alike, but a field has one type",
            self.location,
            f"Start it with the type that it is to have, such as {other}, and keep to that.",
        )


def next_typing(uses: Uses, known: Typing | None) -> Typing:
    """The type to trace with next. It is the present one once that is right."""
    own = uses.aval.dtype, uses.aval.weak_type
    if not isinstance(own[0], np.dtype):  # A key.
        return Typing(own)
    if uses.needs_tag:
        raise uses.refusal(f"Python's {type(uses.start).__name__}", f"np.{own[0]}")
    others = sorted({x for each in uses.assigned for x in each.types}, key=str)
    with uses.semantics.precision():
        joint = _joint([own, *others], uses)
    is_pythons = type(uses.start) in (bool, int, float, complex) and (own[1] or own[0].kind == "b")
    if known and known.promoted and joint == own:
        return _with_assigned(known, uses)
    for dtype, is_weak in others if is_pythons else [own, *others]:
        is_flag = dtype.kind == "b" and (is_pythons or own[0].kind != "b") and not uses.aval.shape
        if not is_weak and not is_flag and not _acts_as(dtype, joint[0], uses):
            raise uses.refusal(f"np.{dtype}", f"np.{joint[0]}")
    is_narrowed = is_pythons and not joint[1] and joint[0].kind != "b"
    return _narrowed(uses, joint) if is_narrowed else Typing(joint)


def is_of_another_kind(start: object, typing: Typing) -> bool:
    """Whether a field that starts as Python's integer or truth value has become a float."""
    return type(start) in (bool, int) and typing.item[0].kind not in "biu"


def _joint(types: Sequence[ItemType], uses: Uses) -> ItemType:
    """A type that holds them all. A Python number takes that of NumPy's or JAX's, as in a sum."""
    if len(set(types)) == 1:
        return types[0]
    operands = [dtype.type(0).item() if is_weak else dtype for dtype, is_weak in types]
    promoted = np.result_type(*operands) if uses.semantics.is_numpy else jnp.result_type(*operands)
    is_weak = all(is_weak or dtype.kind == "b" for dtype, is_weak in types) and promoted.kind != "b"
    return promoted, is_weak and not uses.aval.shape


def _acts_as(dtype: np.dtype, joint: np.dtype, uses: Uses) -> bool:
    """Whether only rounding tells the two apart: not a wrap round, a mask or a truncated store."""
    if dtype == joint or jnp.issubdtype(dtype, np.inexact):
        return True
    return dtype.kind == "i" and dtype.itemsize >= 4 and not uses.is_stored


def _narrowed(uses: Uses, joint: ItemType) -> Typing:
    """For a field that is one of Python's numbers until it is assigned one of the type `joint`."""
    dtype = joint[0]
    with uses.semantics.precision():
        kind = int if dtype.kind in "iu" else complex if dtype.kind == "c" else float
        wide = jax.dtypes.canonicalize_dtype(kind)
    constants = [uses.start, *(x for each in uses.assigned for x in each.constants)]
    if dtype.itemsize >= wide.itemsize and dtype.kind != "u":
        return Typing(joint)
    if kind is not int:
        # Only NumPy's meaning knows on which paths a number is Python's.
        is_safe = uses.semantics.is_numpy and not any(x.is_computed for x in uses.assigned)
        is_safe &= all(_holds(dtype, x) for x in constants)
        return Typing(joint if is_safe else (wide, True))
    if not all(_holds(dtype, x) for x in constants):
        raise uses.refusal("Python's int", f"np.{dtype}")
    if uses.semantics.is_numpy:
        return Typing(joint, (int(uses.start),) * 2)  # type: ignore[call-overload]
    if dtype.itemsize < wide.itemsize:
        raise uses.refusal("Python's int", f"np.{dtype}")
    return Typing(joint)


def _holds(dtype: np.dtype, number: object) -> bool:
    with np.errstate(all="ignore"):
        return number != number or bool(np.asarray(number).astype(dtype).item() == number)


def _with_assigned(known: Typing, uses: Uses) -> Typing:
    """`known`, with room for all of Python's integers that the functions leave in the field."""
    bounds, whole = known.promoted, intervals.limits_of(known.item[0])
    for each in (x for assigned in uses.assigned for x in assigned.integers):
        bounds = intervals.union(bounds, intervals.narrowed(whole, each))
    if bounds == known.promoted:
        return known
    is_last = known.widenings >= _MOST_WIDENINGS
    return Typing(known.item, whole if is_last else bounds, known.widenings + 1)
