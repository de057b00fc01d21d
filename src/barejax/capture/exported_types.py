"""The types that exported code assigns to its inputs, from which each field gets its own.

A field that starts as Python's integer and gets another type is a promoted number, as after a join.
There is no place in C for a tag, so a use that would need one is refused.
"""

from collections.abc import Sequence

import jax
import numpy as np

from barejax.capture.state import intervals, numbers, tagging
from barejax.capture.state.outer import Outer
from barejax.capture.state.unions import Member, Union
from barejax.capture.state.values import Operand, Tagged, Tracer
from barejax.core.captured import Assigned, ItemType
from barejax.core.jax_internals import dtypes


def _label(number: int) -> str:
    return f"input {number}"


def mark_promoted(leaves: Sequence[jax.Array]) -> None:
    for number, bounds in Outer.current().kept.trace.promoted.items():
        # Without bounds, only a use that depends on the very type asks for a tag.
        members = frozenset([Member(np.dtype(int), True, bounds)] if bounds else [])
        numbers.amend(leaves[number], union=Union(members, frozenset([_label(number)])))


def needing_tags() -> frozenset[int]:
    """The promoted inputs that the function uses where Python's integer would act otherwise."""
    return frozenset(k for k in Outer.current().kept.trace.promoted if tagging.is_tagged(_label(k)))


def type_of(value: Operand) -> ItemType:
    if not isinstance(value, Tracer) and numbers.facts(value).is_python:
        kind = type(value) if isinstance(value, int | float | complex) else int
        return dtypes.canonicalize_dtype(kind), kind is not bool
    type_ = jax.typeof(value)
    return type_.dtype, type_.weak_type


def assigned(value: Operand | Tagged) -> Assigned:
    """What `value` is on its paths."""
    options: Sequence[Operand] = value.options if isinstance(value, Tagged) else [value]  # type: ignore[assignment]
    members = [x for each in options for x in _members(each) if x.is_python]
    bounds = [x.bounds for x in members if x.is_whole]
    return Assigned(
        frozenset(map(type_of, options)),
        any(not x.is_kept for x in members),
        tuple(x for each in options if (x := _constant(each)) is not None),
        tuple(x or intervals.limits_of(np.int64) for x in bounds),
    )


def _constant(value: Operand) -> complex | None:
    return value if isinstance(value, int | float | complex) else None


def _members(value: Operand) -> list[Member]:
    if getattr(value, "shape", ()) or not isinstance(type_of(value)[0], np.dtype):
        return []
    own, union = tagging.own_type(value), tagging.union_of(value)
    return [own._replace(is_kept=_constant(value) is not None), *(union.members if union else ())]
