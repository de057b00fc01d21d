"""What a scalar program becomes on its way to hardware: pipelines, between loops and branches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from barejax.backend.scalar.program import (
    BOOL,
    ArrayValue,
    Block,
    Exit,
    Read,
    Statement,
    Value,
    Write,
)


@dataclass(frozen=True)
class Port:
    """An array that comes in or goes out, an item for each beat."""

    array: ArrayValue
    count: int
    bits: int  # Of an item in a beat.
    is_signed: bool  # Or else a narrow item is extended with zeros.
    start: int = 0  # Where in `array` it lies.


@dataclass
class Design:
    """`setup` runs after a reset. `body` runs for each call, between its inputs and its outputs."""

    inputs: list[Port]
    outputs: list[Port]
    setup: Block
    body: Block


@dataclass(eq=False)
class Fetch(Read):
    """A load, with its address worked out as `position`."""

    position: Value

    def inputs(self) -> Sequence[Value]:
        return (self.position,)


@dataclass(eq=False)
class Put(Write):
    """A store that happens where `guard` holds."""

    position: Value
    guard: Value

    def inputs(self) -> Sequence[Value]:
        return self.position, self.value, self.guard


@dataclass(eq=False)
class Fail(Exit):
    """Ends the call where `guard` holds."""

    guard: Value

    def inputs(self) -> Sequence[Value]:
        return self.status, self.guard


@dataclass(eq=False)
class Pipeline(Statement):
    """Code with no branch, whose iterations may overlap. Its values keep those of the last.

    It runs once for each combination of its `counters`, which go from 0 to their given last values,
    the last counter fastest. One without counters runs until `goes_on` is false, or just once.
    """

    body: Block = field(default_factory=list)
    counters: dict[Value, Value] = field(default_factory=dict)
    # Each stands for what another value was one iteration ago. In the first it is undefined.
    previous: dict[Value, Value] = field(default_factory=dict)
    is_start: Value = field(default_factory=lambda: Value(BOOL, name="first"))
    goes_on: Value | None = None
    is_independent: bool = False  # No iteration reads or writes what another writes.

    @property
    def repeats(self) -> bool:
        return self.goes_on is not None

    @property
    def steps(self) -> int | None:
        lasts = [x.number for x in self.counters.values()]
        if None in lasts or (self.repeats and not lasts):
            return None
        return math.prod(int(x or 0) + 1 for x in lasts)

    def inputs(self) -> Sequence[Value]:
        ends = [self.goes_on] if self.goes_on else []
        return (*self.counters.values(), *self.previous.values(), *ends)

    def outputs(self) -> Sequence[Value]:
        own = [self.goes_on] if self.goes_on and self.counters else []
        return (*self.counters, *self.previous, self.is_start, *own)

    def blocks(self) -> Sequence[Block]:
        return (self.body,)
