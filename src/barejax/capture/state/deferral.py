"""Has Python work out a deferred number after all, where compiled code might get another answer.

`jax.jit` would have had a constant there. A loop that we keep, or a symbolic size, has deferred it.
"""

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

import jax

from barejax.capture.state import meaning, numbers, widths
from barejax.capture.state.restart import ask_for, has_feature
from barejax.capture.state.session import State
from barejax.capture.state.unrolling import (
    MOST_UNROLLED,
    Speculation,
    Unroll,
    Unrolling,
    unroll_if_within,
)
from barejax.capture.state.values import Contents, Tracer, cast, default_dtype, is_contents
from barejax.core.errors import Location, caller_location
from barejax.core.jax_internals import x64_enabled


@dataclass
class FixedSizes(State):
    """Why sizes that the user has not asked to be symbolic had better stay fixed, and where."""

    reason: tuple[str, Location | None] | None = None
    largest: int | None = None  # Without a reason, they had better stay fixed beyond this.


@dataclass(frozen=True)
class Unrolled:
    """The feature of a capture in which the loop with this key is left to Python."""

    key: Hashable

    def __str__(self) -> str:
        return "a loop is unrolled, since what it leaves would not have Python's types"


@dataclass(frozen=True)
class _UnrolledForLists(Unrolled):
    """The same, for the sake of the items of its lists."""


@dataclass(frozen=True)
class _RolledAgain:
    """The feature that undoes that."""

    key: Hashable

    def __str__(self) -> str:
        return "a loop is kept, since the data decide the length of its lists however it runs"


@dataclass
class _Lists(State):
    loops: set[Hashable] = field(default_factory=set)  # Short ones that resize, and stay loops.
    running: list[Hashable] = field(default_factory=list)  # Loops that have not ended.
    are_retyped: bool = False


def is_unrolled(loop: Hashable) -> bool:
    """Whether an earlier capture has left the loop with this key to Python."""
    is_for_lists = has_feature(_UnrolledForLists(loop)) and not has_feature(_RolledAgain(loop))
    return is_for_lists or has_feature(Unrolled(loop))


@contextlib.contextmanager
def running(loop: Hashable) -> Iterator[None]:
    (loops := _Lists.current().running).append(loop)
    try:
        yield
    finally:
        loops.pop()


def note_resizing(loop: Hashable) -> None:
    """The loop with this key may make a list of traced length, where Python's has a known one."""
    _Lists.current().loops.add(loop)
    _unroll_for_lists()


def note_retyped_item() -> None:
    """A list of traced length has given an item another type than it had."""
    (lists := _Lists.current()).are_retyped = True
    ask_for(*(_RolledAgain(x) for x in lists.running if has_feature(_UnrolledForLists(x))))
    prefer_fixed_sizes("a list would change the types of its items")
    _unroll_for_lists()


def _unroll_for_lists() -> None:
    if (lists := _Lists.current()).are_retyped:
        ask_for(*map(_UnrolledForLists, lists.loops))


def prefer_fixed_sizes(cause: str) -> None:
    state = FixedSizes.current()
    state.reason = state.reason or (cause, caller_location())


def prefer_fixed_sizes_beyond(largest: int) -> None:
    state = FixedSizes.current()
    state.largest = min(largest, state.largest or largest)


def prefer_constants(cause: str, limit: int, *values: object) -> None:
    """Unrolls a loop of up to `limit` iterations, or fixes sizes, if that makes `values` static."""
    loop = numbers.common_loop(*values)
    unroll_if_within(loop, limit)
    if loop is None and numbers.origin(*values)["is_deferred"]:
        prefer_fixed_sizes(cause)


def prefer_pythons(loop: Speculation | None, cause: str) -> None:
    """For deferred work that seldom gives another answer: it unrolls only a small nest of loops."""
    if loop is None:
        prefer_fixed_sizes(cause)
    elif is_in_small_nest(loop):
        raise Unroll(loop)


def prefer_own_types(loop: Speculation | None) -> None:
    """For deferred work that can only be done in other types, as in 32 bits for NumPy's 64."""
    prefer_pythons(loop, "a value that follows from a size would have another type")


def is_in_small_nest(loop: Speculation) -> bool:
    unrolling = Unrolling.current()
    counts = [x.trip_count or 1 for x in unrolling.speculations[: loop.depth + 1]]
    return loop in unrolling.speculations and math.prod(counts) * unrolling.copies <= MOST_UNROLLED


def are_wide(*values: object) -> bool:
    """Whether `jax.jit` would have left `values` to Python and NumPy, with all of their bits."""
    is_narrow = not meaning.is_numpy() and not x64_enabled()
    return is_narrow and all(widths.is_exact(x) and numbers.facts(x).is_deferred for x in values)


def is_wide_array(value: object) -> TypeGuard[Contents]:
    """Whether `value` is such an array, and has more bits than JAX's."""
    if not is_contents(value) or not are_wide(value):
        return False
    return default_dtype(dtype := widths.dtype_of(value)) != dtype


def note_lost_twin(
    narrow: object, model: Contents, *sources: object, remedy: Callable[[], None] | None = None
) -> None:
    """NumPy would have made `narrow` of `sources`, in the type of `model`, and we have no twin.

    If the program turns out to need one, `remedy` tries to have Python do that work.
    """
    if not isinstance(narrow, Tracer) or not are_wide(model, *sources):
        return
    dtype, origin = widths.dtype_of(model), numbers.origin(model, *sources)

    def twin() -> jax.Array:
        if dtype != narrow.dtype:
            remedy() if remedy else prefer_own_types(origin["loop"])
        return cast(narrow, dtype)

    numbers.amend(narrow, exact=twin, exact_dtype=dtype, **origin)
