"""How large a machine lets sizes be. Generated code does its index arithmetic within these."""

from dataclasses import dataclass

from barejax.core.limits import LONGEST_AXIS, LONGEST_NARROW_AXIS


@dataclass(frozen=True)
class Capacity:
    """The limits for one width of pointer. A loop can step past any of them without wrapping."""

    bits: int
    longest_axis: int  # Of an argument, or from the data.
    most_elements: int  # Of any array, stored or not, and the largest size that is computed.
    most_bytes: int  # Of an argument.

    @property
    def largest_index(self) -> int:
        return 2 ** (self.bits - 1) - 1


# `most_elements` is enough above the others that a size such as `n + 1` needs no check.
CAPACITIES = {
    32: Capacity(32, LONGEST_NARROW_AXIS, LONGEST_NARROW_AXIS + 2**16, LONGEST_NARROW_AXIS),
    64: Capacity(64, LONGEST_AXIS, 2**58, 2**48),
}
