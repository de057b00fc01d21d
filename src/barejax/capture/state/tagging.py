"""Finds the uses of a promoted number that would differ from Python's, and has it tagged.

The capture then starts again. This time the joins that promoted the number keep each of its types
apart, in a `Tagged`, and the operations on it are traced once for each.
"""

import itertools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from barejax.capture.state import intervals, numbers, unions
from barejax.capture.state.failures import check
from barejax.capture.state.restart import ask_for, has_feature
from barejax.capture.state.session import State, current, unsupported
from barejax.capture.state.unions import Member, Union
from barejax.capture.state.values import (
    Dimension,
    Tracer,
    cast,
    is_numeric,
    is_plain_sequence,
    traceable,
)

_T = TypeVar("_T")

BY_CASE = "this value"  # The label of what an operation on a `Tagged` gives.
_BITWISE = frozenset(("and", "or", "xor", "lshift", "rshift", "invert"))
_FROM_ZERO = {"neg": "sub", "pos": "add", "abs": "sub"}
_TYPED_CALLS = (isinstance, type, bin, hex, oct, chr, operator.index)
_DIVISIONS = ("truediv", "floordiv", "mod")
_COMPARISONS = frozenset(("lt", "le", "gt", "ge", "eq", "ne"))


@dataclass(frozen=True)
class Tag:
    """The feature of a capture in which the joins with this label do not promote."""

    label: str

    def __str__(self) -> str:
        return f"{self.label} keeps the type that it has on each path"


@dataclass
class Wanted(State):
    """The labels of the joins that are not to promote."""

    labels: list[str] = field(default_factory=list)


def is_tagged(label: str) -> bool:
    return label == BY_CASE or has_feature(Tag(label))


def union_of(value: object) -> Union | None:
    is_noted = isinstance(value, Tracer) and numbers.is_noted(value)
    return numbers.facts(value).union if is_noted else None


def _unions_in(value: object) -> Iterator[Union]:
    if union := union_of(value):
        yield union
    elif numbers.has_unions() and is_plain_sequence(value):
        yield from (union for part in value for union in _unions_in(part))


def tag(union: Union | None) -> None:
    """Asks for tags, if the running code turns out to be more than a loop's first guess."""
    Wanted.current().labels += union.labels if union else ()


def _tag_now(union: Union | None) -> None:
    if union:
        ask_for(*map(Tag, union.labels))


@contextmanager
def as_needed() -> Iterator[None]:
    """Around a whole trace. It may fail, too, for lack of a tag."""
    try:
        yield
    except Exception:
        ask_for(*map(Tag, Wanted.current().labels))
        raise
    ask_for(*map(Tag, Wanted.current().labels))


def require_types(*values: object) -> None:
    """For a use that depends on the very type of each of `values`."""
    for union in _unions_in(values):
        _tag_now(union)


def require_values(*values: object) -> None:
    """For a use that needs only the value of each of `values`."""
    for union in _unions_in(values):
        tag(None if union.is_kept else union)


def require_value_in(value: object, dtype: np.dtype) -> None:
    """For a conversion to `dtype`, which the promotion may have made already."""
    if getattr(value, "dtype", None) != dtype:
        require_values(value)


def require_integers(*values: object) -> None:
    """For a use, such as an index, that takes integers and no floats."""
    for value in values if numbers.has_unions() else ():
        if type(value) is slice:
            require_integers(value.start, value.stop, value.step)
        elif is_plain_sequence(value):
            require_integers(*value)
        elif isinstance(value, Tracer) and value.dtype.kind not in "iu":
            _tag_now(union_of(value))


def before_call(callee: object, *arguments: object) -> None:
    """For a function that is not converted."""
    if callee is min or callee is max:
        return
    if any(callee is x for x in _TYPED_CALLS):
        require_types(*arguments)
    require_values(*arguments)
    is_conversion = callee in (int, float, bool) if isinstance(callee, type) else False
    if not is_conversion and getattr(callee, "__module__", "") != "math":
        require_width(*arguments)


def require_width(*values: object) -> None:
    """For a use that may compute with `values`, which would wrap round in a narrow integer."""
    for value in values if numbers.has_unions() else ():
        if is_plain_sequence(value):
            require_width(*value)
        elif (union := union_of(value)) and (own := own_type(value)).is_whole:
            tag(union if own.dtype.itemsize < 4 else None)


def own_type(value: object) -> Member:
    dtype = np.dtype(int if isinstance(value, Dimension) else getattr(value, "dtype", type(value)))
    known = numbers.facts(value)
    bounds = (known.bounds or unions.exact_range(dtype)) if dtype.kind in "biu" else None
    if type(value) is float and value.is_integer():
        bounds = (int(value),) * 2
    return Member(dtype, known.is_python and not getattr(value, "shape", ()), bounds)


class _Case(NamedTuple):
    """The types of an operator's operands on one path."""

    name: str
    operands: tuple[Member, ...]

    def result(self) -> Member:
        """Its bounds are those of the exact result, which may not fit."""
        dtype = np.result_type(*(x.example for x in self.operands))  # type: ignore[arg-type]
        is_python = all(x.is_python for x in self.operands)
        if self.name == "truediv" and dtype.kind in "biu":
            dtype = np.dtype(float)
        elif is_python and dtype.kind == "b" and self.name not in ("and", "or", "xor"):
            dtype = np.dtype(int)
        is_zero = self.name in ("mul", "truediv") and self.operands[0].bounds == (0, 0)
        bounds = (0, 0) if is_zero else self._bounds()
        return Member(dtype, is_python, bounds, all(x.is_kept for x in self.operands))

    def _bounds(self) -> intervals.Bounds | None:
        first, *others = (x.bounds for x in self.operands)
        if first is None or None in others or self.name == "truediv":
            return None
        if self.name in _FROM_ZERO:
            negated = intervals.of_operator(_FROM_ZERO[self.name], (0, 0), first)
            return intervals.union(first, negated) if self.name == "abs" else negated
        return intervals.of_operator(self.name, first, others[0]) if others else None


def of_operator(name: str, *operands: object) -> Union | None:
    """The union of what the operator `name` is about to give, if promoted operands will do."""
    found = [union_of(x) for x in operands]
    if not any(found) or not all(map(is_numeric, operands)):
        return None
    own = tuple(map(own_type, operands))
    whole = Union(frozenset(), frozenset(x for union in found if union for x in union.labels))
    usual, members = _Case(name, own).result(), []
    if any(type(x) is int for x in operands) and usual.dtype.kind in "iu":
        # NumPy raises for a constant that the type cannot hold, but not on Python's paths.
        limits = unions.exact_range(usual.dtype)
        fits = all(intervals.contains(limits, (x, x)) for x in operands if type(x) is int)
        tag(None if fits or name in _COMPARISONS else whole)
    choices = [(x, *union.members) if union else (x,) for x, union in zip(own, found)]
    for case in itertools.islice(itertools.product(*choices), 1, None):
        result = _Case(name, case).result()
        is_converted = all(x.is_kept or y.dtype == usual.dtype for x, y in zip(case, own))
        if result.is_python and not usual.is_python and name in _DIVISIONS:
            _check_divisor(case, *operands)
        if result.dtype == usual.dtype and is_converted:
            members.append(result._replace(is_kept=True))
        elif name in _COMPARISONS:
            is_kept = all(_is_held(x, y, usual) for x, y in zip(case, operands))
            members.append(result._replace(is_kept=is_kept))
        elif not result.is_whole and result.dtype.itemsize > usual.dtype.itemsize:
            # It has been rounded, but a use that rounds it too may yet settle that.
            is_exact = intervals.contains(unions.exact_range(usual.dtype), result.bounds)
            members.append(result._replace(is_kept=result.is_kept and is_exact))
        elif name in _BITWISE and result.is_whole and not usual.is_whole:
            _tag_now(whole)
        elif _acts_alike(result, usual):
            members.append(result)
        elif not (result.is_python and _is_checked_step(name, usual, *operands)):
            tag(whole)
        else:
            members.append(result)
    union = unions.promoted(members, usual, whole.labels)
    if name not in _COMPARISONS and not any(getattr(x, "shape", ()) for x in operands):
        return union
    if not all(member.is_kept for member in members):
        tag(whole)
    return None


def _is_held(member: Member, operand: object, usual: Member) -> bool:
    """Whether a comparison in the type `usual` gets the very value of `operand`."""
    if union_of(operand) or member.is_whole or not member.is_python:
        return member.is_kept
    if isinstance(operand, float | complex) and not usual.is_whole:
        return unions.of_constant(operand, usual.dtype).is_kept
    return member.dtype.itemsize <= usual.dtype.itemsize


def _check_divisor(case: tuple[Member, ...], left: Any, right: Any) -> None:
    """A sum that still has the constant that it started from is taken to be Python's."""
    low, high = case[1].bounds or (0, 0)
    is_zero = low <= 0 <= high and current().semantics.division_raises and traceable(right) == 0
    for member, operand in zip(case, (left, right)) if is_zero is not False else ():
        if union_of(operand):
            if not member.bounds or member.bounds[0] != member.bounds[1]:
                return
            is_zero &= operand == member.bounds[0]
    check(is_zero, lambda: ZeroDivisionError("division by zero"))


def _acts_alike(result: Member, usual: Member) -> bool:
    if not result.is_whole:
        return result.is_kept
    ranges = map(unions.exact_range, (result.dtype, usual.dtype))
    return result.is_kept and all(intervals.contains(x, result.bounds) for x in ranges)


def _is_checked_step(name: str, usual: Member, *operands: Any) -> bool:
    """A counter of 32 bits all but never gets to their end, so a check is cheaper than a tag."""
    is_step = name in ("add", "sub") and type(operands[1]) is int and abs(operands[1]) <= 64
    if not is_step or usual.dtype != np.int32:
        return False
    step, (low, high) = operands[1] * (1 if name == "add" else -1), unions.exact_range(usual.dtype)
    cause = "this count is a Python integer on some paths, and outgrows the int32 of the others"
    is_beyond = operands[0] > high - step if step > 0 else operands[0] < low - step
    check(is_beyond, lambda: unsupported(cause, "Convert the int32 with `int(...)`."))
    return True


def noted(result: _T, union: Union | None) -> _T:
    return numbers.amend(result, union=union) if union else result


def promote(value: jax.Array, dtype: np.dtype, weak: bool) -> jax.Array:
    """`value` as `dtype`, where no tag can go with it. An integer that would change is refused."""
    converted = cast(value, dtype, weak)
    if value.dtype.kind in "iu" and dtype.kind in "fc":
        low, high = unions.exact_range(dtype)
        if not intervals.contains((low, high), own_type(value).bounds):
            rounded = converted.real
            is_changed = (cast(rounded, value.dtype) != value) | (rounded >= 2.0**63)
            cause = f"{dtype}, which this integer is on other paths or in other items, rounds it"
            remedy = "Give them all one type, as with `float(...)`, or `sys.maxsize` for infinity."
            check(is_changed.any(), lambda: unsupported(cause, remedy))
    return converted
