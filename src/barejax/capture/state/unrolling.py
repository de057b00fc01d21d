"""Gives a loop back to Python, if its body needs as static values what the loop would trace."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from barejax.capture.state.session import State
from barejax.core.limits import TooLarge

# A loop is unrolled for the sake of an exact answer up to this trip count...
MOST_UNROLLED = 2000
# ...and up to this one where there is a good way to do the same at run time.
FEW_ITERATIONS = 64


@dataclass(eq=False)
class Speculation:
    """A loop that Python could run now, and that we try to keep as a loop."""

    trip_count: int | None  # None for a `while`.
    depth: int

    def fits(self, limit: int) -> bool:
        count = self.trip_count if self.trip_count is not None else MOST_UNROLLED
        # Where there is another way, short loops in short loops must not multiply.
        is_too_many = (
            limit <= FEW_ITERATIONS and count * Unrolling.current().copies > 2 * FEW_ITERATIONS
        )
        return count <= limit and not is_too_many


@dataclass
class Unrolling(State):
    """Which loops are being tried as loops, and how much has been unrolled."""

    speculations: list[Speculation] = field(default_factory=list)
    unrolled: set[Hashable] = field(default_factory=set)  # Loops that cannot stay loops.
    hid_constants: set[Hashable] = field(default_factory=set)  # Loops that traced static values.
    overflow_checks: int = 0  # How often it has been checked that a Python integer fits.
    table_stores: int = 0  # How often a run-time dict or set has been given a key, or lost one.
    python_iterations: int = 0
    copies: int = 1  # Of the running code, that the loops being unrolled make.
    copies_left: int = 10_000  # How many more copies of loop bodies the program may get.


class Unroll(BaseException):
    """The body of `loop` needs its values to be static."""

    def __init__(self, loop: Speculation) -> None:
        self.loop = loop


class TooLongToUnroll(TooLarge):
    """Unrolling would make the program too large to compile."""


def unroll_if_within(loop: Speculation | None, limit: int) -> None:
    """Abandons the trace of `loop`, to unroll it, if its trip count is within `limit`."""
    if loop is not None and loop.fits(limit) and loop in Unrolling.current().speculations:
        raise Unroll(loop)


def unroll_any_within(limit: int) -> None:
    """Unrolls the innermost enclosing loop whose trip count is within `limit`, if there is one."""
    for loop in reversed(Unrolling.current().speculations):
        unroll_if_within(loop, limit)
