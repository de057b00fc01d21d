"""Limits on sizes: of a program, lest a huge one seem to hang, and of an array that is small."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import numpy as np

from barejax.core import jax_internals
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Equation, Jaxpr, core

MOST_OPERATIONS = 100_000
# The work of a trace is counted in steps of about ten microseconds. An iteration is one.
MOST_STEPS = 500_000
_STEPS_OF_OPERATION = 5
_STEPS_OF_CONVERTED_OPERATION = 14
_STEPS_OF_NEW_SHAPE = 40  # For which JAX traces its own function again.
_STEPS_OF_TRACE = 60  # Of a branch, a loop's body or a function that a library calls.
MOST_INPUTS = 20_000
MOST_AXES = 256
MOST_LANES, MOST_MEMORY_BITS = 256, 1 << 27  # Of a module in Verilog.
MOST_CONSTANT_BYTES = 4 << 30
MOST_COPIES_TO_GROW = 20_000_000  # In Python, these would move hundreds of terabytes.
# How deep a recursion may go: as far as its stack takes no more than these bytes, or less far if
# each level saves a list or an array whose size is not known.
MOST_LEVELS, MOST_STACK_BYTES, MOST_LEVELS_WITH_LISTS = 1_000_000, 1 << 30, 10_000
SMALL_BYTES = 512
LONGEST_AXIS = 2**40  # No machine holds more, and sums of such sizes are far from overflowing.
# Where 32-bit counters run over an axis, the program checks on entry that it is no longer.
LONGEST_NARROW_AXIS = 2**31 - 2**20

_REPEAT_OTHERWISE = (
    "Repeat work with a loop over an array, not with recursion, a comprehension or a list "
    "of arrays."
)

_Sized: TypeAlias = jax.Array | np.ndarray | jax_internals.Aval


class TooLarge(CompileError):
    """The program is past a limit, so there is no use in tracing it again."""


class TooMuchMemory(TooLarge, MemoryError):
    """Python would run out of memory for it, or come close."""


def in_bytes(size: int) -> str:
    """As in "3,221,225,472 bytes (3 GiB)"."""
    power = min(max(size.bit_length() - 1, 0) // 10, 6)
    unit = ("", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")[power]
    rounded = f" ({size / 1024**power:.4g} {unit})" if power > 0 and size < 2**70 else ""
    return f"{size:,} bytes{rounded}"


def _refusal(location: Location | None) -> CompileError:
    return TooLarge(
        f"the program has more than {MOST_OPERATIONS:,} operations to compile, which is too many",
        location,
        _REPEAT_OTHERWISE,
    )


@dataclass
class _Effort:
    """What one trace of a function has taken so far."""

    of_operation: int
    steps: int = 0
    shapes: set[Hashable] = field(default_factory=set)


_effort: ContextVar[_Effort | None] = ContextVar("effort", default=None)


@contextlib.contextmanager
def counting_steps(is_converted: bool) -> Iterator[None]:
    """A context for one trace of a function, in which `take_steps` raises past the limit."""
    token = _effort.set(
        _Effort(_STEPS_OF_CONVERTED_OPERATION if is_converted else _STEPS_OF_OPERATION)
    )
    try:
        yield
    finally:
        _effort.reset(token)


def take_steps(count: int = 1) -> None:
    if effort := _effort.get():
        effort.steps += count
        if effort.steps > MOST_STEPS:
            raise TooLarge(
                f"tracing the function takes more than {MOST_STEPS:,} steps, which is too many",
                caller_location(),
                f"{_REPEAT_OTHERWISE} Work out what needs no argument before the call.",
            )


def steps_left() -> int:
    return MOST_STEPS - (effort.steps if (effort := _effort.get()) else 0)


def is_short_of_steps() -> bool:
    """Whether work that could wait until run time had better do so."""
    return steps_left() < MOST_STEPS // 2


class _BoundedEquations(list[Any]):
    """The equations of a trace, as a list that raises when it reaches a limit."""

    def append(self, equation: object) -> None:
        if len(self) >= MOST_OPERATIONS:
            raise _refusal(caller_location())
        if effort := _effort.get():
            known = len(effort.shapes)
            effort.shapes.add(jax_internals.result_shapes(equation))
            take_steps(_STEPS_OF_NEW_SHAPE if len(effort.shapes) > known else effort.of_operation)
        super().append(equation)


def bound_trace() -> None:
    """Makes the current trace count its operations, and refuse to outgrow the limits."""
    if jax_internals.keep_equations_in(_BoundedEquations):
        take_steps(_STEPS_OF_TRACE)


def count_operations(equations: Sequence[Equation], known: dict[Jaxpr, int] | None = None) -> int:
    """How many operations these are once every call is inlined. `known` gets each jaxpr's."""
    known, count = {} if known is None else known, len(equations)
    for equation in equations:
        for part in core.jaxprs_in_params(equation.params):
            if part not in known:
                known[part] = count_operations(part.eqns, known)
            count += known[part]
    return count


def check_operations(count: int, location: Location | None) -> None:
    if count > MOST_OPERATIONS:
        raise _refusal(location)


def distinct_equations(jaxpr: Jaxpr) -> Iterator[Equation]:
    """Those at every depth. A function's come once, however often it is called."""
    pending, seen = [jaxpr], {jaxpr}
    for each in pending:
        for equation in each.eqns:
            yield equation
            pending += (new := [x for x in core.jaxprs_in_params(equation.params) if x not in seen])
            seen.update(new)


def check_ranks(jaxpr: Jaxpr, location: Location | None) -> None:
    for equation in distinct_equations(jaxpr):
        rank = max((getattr(result.aval, "ndim", 0) for result in equation.outvars), default=0)
        if rank > MOST_AXES:
            raise TooLarge(
                f"an array has {rank:,} axes, and the most is {MOST_AXES}",
                jax_internals.equation_location(equation) or location,
                "Leave out the axes of size 1.",
            )


def check_inputs(count: int) -> None:
    if count > MOST_INPUTS:
        raise TooLarge(
            f"the function takes {count:,} arrays and numbers, and the most is {MOST_INPUTS:,}",
            caller_location(),
            "Stack them into one array.",
        )


def is_small(array: _Sized) -> bool:
    """Whether an array fits in registers, where a copy of it costs next to nothing."""
    count = math.prod(array.shape)
    return isinstance(count, int) and count * array.dtype.itemsize <= SMALL_BYTES
