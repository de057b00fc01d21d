"""How each memory is built: of flip-flops, or of banks of block RAM that lanes read together."""

from dataclasses import dataclass

from barejax.backend.scalar import ranges
from barejax.backend.scalar.program import ArrayValue, Value
from barejax.backend.verilog.planning import ReadDemand
from barejax.pipeline.kernel.expression import Index

_MOST_REGISTERS = 8  # Items. Up to so many are flip-flops, which any number may read at once.


@dataclass(frozen=True)
class Banking:
    """The bank of an item is in the bits of its address from `shift` up."""

    array: ArrayValue
    count: int = 1  # A power of two.
    shift: int = 0
    ports: int = 1  # For reading. Each takes a copy of the memory.

    @staticmethod
    def of(array: ArrayValue, demand: ReadDemand | None) -> "Banking":
        if demand is None or (plain := Banking(array)).is_registers:
            return Banking(array)
        if not demand.strides:
            return Banking(array, ports=demand.ports)
        (stride, lanes), _ = demand.strides.most_common(1)[0]
        shift = (stride & -stride).bit_length() - 1
        return Banking(plain.array, 1 << (lanes - 1).bit_length(), shift, demand.ports)

    @property
    def is_registers(self) -> bool:
        return (self.array.count or 0) <= _MOST_REGISTERS

    @property
    def width(self) -> int:
        array = self.array
        return array.scalar.bits if array.scalar.is_float else ranges.width(array.range)

    @property
    def depth(self) -> int:
        """Of one bank."""
        return -(-(self.array.count or 1) // (self.count << self.shift)) << self.shift

    @property
    def bits(self) -> int:
        return self.width * self.depth * self.count * self.ports

    def place(self, address: int) -> tuple[int, int]:
        """The bank of an item, and its place in that."""
        run, within = divmod(address, 1 << self.shift)
        return run % self.count, (run // self.count << self.shift) + within

    def bank(self, address: Index) -> int | None:
        """That of an access, if it is always the same."""
        low = high = address.offset
        for monomial, factor in address.terms.items():
            if not monomial or factor % (self.count << self.shift) == 0:
                continue
            if len(monomial) > 1 or not isinstance(atom := monomial[0], Value):
                return 0 if self.count == 1 else None
            ends = [factor * x for x in atom.range]
            low, high = low + min(ends), high + max(ends)
        is_fixed = self.count == 1 or low >> self.shift == high >> self.shift
        return self.place(low)[0] if is_fixed else None

    def are_apart(self, first: Index, second: Index) -> bool:
        """Whether two accesses of one iteration are sure to be in different banks."""
        banks = self.bank(first), self.bank(second)
        if None not in banks:
            return banks[0] != banks[1]
        distance = (first - second).constant
        return bool(distance and distance % (1 << self.shift) == 0 and self.place(distance)[0])
