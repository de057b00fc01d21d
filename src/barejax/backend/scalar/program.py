"""A program of scalar operations on flat arrays, with structured control flow.

It is in SSA form, but for each `Carry`'s variable. Integers have no sign, and wrap. Operations have
the names and the meanings of MLIR's `arith`, so a result that is not used may be undefined.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from barejax.core.errors import Location
from barejax.pipeline.kernel.expression import Index, Node

Range = tuple[int, int]  # The least and the greatest value, as signed. A boolean is 0 or 1.


class ScalarType(NamedTuple):
    """A boolean, an integer of 8 to 64 bits, or a float of 32 or 64."""

    bits: int
    is_float: bool = False

    @property
    def range(self) -> Range:
        half = 1 << (self.bits - 1)
        return (0, 1) if self.bits == 1 else (-half, half - 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{'f' if self.is_float else 'i'}{max(self.bits // 8, 1)}")

    def wrapped(self, number: int) -> int:
        low, _ = self.range
        return (number - low) % (1 << self.bits) + low


BOOL, I8, I16, I32, I64 = map(ScalarType, (1, 8, 16, 32, 64))
F32, F64 = ScalarType(32, True), ScalarType(64, True)


class Value(Node):
    """A number. As a `Node`, it can be a variable of an address's polynomial."""

    __slots__ = ("linear", "maker", "name", "number", "range", "scalar")

    def __init__(self, scalar: ScalarType, range_: Range | None = None, name: str = "") -> None:
        super().__init__((), None)
        self.scalar = scalar
        self.range = range_ or scalar.range
        self.name = name  # The user's, if it has one.
        self.number: int | float | None = None  # For a constant.
        self.maker: Operation | None = None
        self.linear: Index | None = None  # The same integer in terms of earlier ones.


class ArrayValue(Value):
    """The address of items of the type `scalar`. `range` holds each of them."""

    __slots__ = ("count", "is_constant", "is_whole", "items")

    def __init__(self, scalar: ScalarType, count: int | None = None, name: str = "") -> None:
        super().__init__(scalar, None, name)
        self.count = count  # The most items that it has, if that is fixed.
        self.is_whole = False  # A parameter, a local or a global: no other such array overlaps it.
        self.items: np.ndarray | None = None  # What a global array starts with.
        self.is_constant = False  # It keeps those.


def whole_array(scalar: ScalarType, count: int | None, name: str = "") -> ArrayValue:
    array = ArrayValue(scalar, count, name)
    array.is_whole = True
    return array


def atoms(address: Index) -> tuple[Value, ...]:
    return cast(tuple[Value, ...], address.operands)


@dataclass(eq=False, kw_only=True)
class Statement:
    """One step of a block."""

    location: Location | None = None

    def inputs(self) -> Sequence[Value]:
        """What it reads itself, as against the statements inside it."""
        return ()

    def outputs(self) -> Sequence[Value]:
        return ()

    def blocks(self) -> Sequence[Block]:
        return ()


Block = list[Statement]


@dataclass(eq=False)
class Operation(Statement):
    """Arithmetic with no effect. Comparisons go by their predicates, such as "slt" and "oeq"."""

    name: str
    operands: tuple[Value, ...]
    result: Value
    is_exact: bool = False  # The integer result is known not to wrap.
    is_index: bool = False  # It does not wrap where it is part of an address that is used.
    in_any_order: bool = False  # A sum of floats whose terms may be reordered.

    def inputs(self) -> Sequence[Value]:
        return self.operands

    def outputs(self) -> Sequence[Value]:
        return (self.result,)


@dataclass(eq=False)
class Read(Statement):
    """Loads an item."""

    array: ArrayValue
    address: Index
    result: Value

    def inputs(self) -> Sequence[Value]:
        return (self.array, *atoms(self.address))

    def outputs(self) -> Sequence[Value]:
        return (self.result,)


@dataclass(eq=False)
class Write(Statement):
    """Stores an item."""

    array: ArrayValue
    address: Index
    value: Value

    def inputs(self) -> Sequence[Value]:
        return (self.array, *atoms(self.address), self.value)


@dataclass(eq=False)
class View(Statement):
    """An array that starts `offset` items into another, which is of bytes if the types differ."""

    base: ArrayValue
    offset: Index
    result: ArrayValue

    def inputs(self) -> Sequence[Value]:
        return (self.base, *atoms(self.offset))

    def outputs(self) -> Sequence[Value]:
        return (self.result,)


@dataclass(eq=False)
class Carry:
    """A variable that a loop updates after each iteration. It keeps its last value afterwards."""

    variable: Value
    initial: Value
    following: Value


@dataclass(eq=False)
class For(Statement):
    """Counts from `start` while below `stop`, by a positive `step`."""

    counter: Value
    start: Value
    stop: Value
    step: Value
    carries: list[Carry]
    body: Block
    is_independent: bool = False  # No iteration writes an item that another touches.

    @property
    def trips(self) -> int | None:
        start, stop, step = self.start.number, self.stop.number, self.step.number
        if start is None or stop is None or step is None:
            return None
        return max(-((int(start) - int(stop)) // int(step)), 0)

    def inputs(self) -> Sequence[Value]:
        ends = (x for carry in self.carries for x in (carry.initial, carry.following))
        return (self.start, self.stop, self.step, *ends)

    def outputs(self) -> Sequence[Value]:
        return (self.counter, *(carry.variable for carry in self.carries))

    def blocks(self) -> Sequence[Block]:
        return (self.body,)


@dataclass(eq=False)
class While(Statement):
    """Runs `head`, and then `body` if the condition holds. `exits` name values of the last head."""

    carries: list[Carry]
    head: Block
    condition: Value
    body: Block
    exits: dict[Value, Value]

    def inputs(self) -> Sequence[Value]:
        ends = (x for carry in self.carries for x in (carry.initial, carry.following))
        return (self.condition, *ends, *self.exits.values())

    def outputs(self) -> Sequence[Value]:
        return (*(carry.variable for carry in self.carries), *self.exits)

    def blocks(self) -> Sequence[Block]:
        return self.head, self.body


@dataclass(eq=False)
class If(Statement):
    """Each of `results` is one of two values, by the side that has run."""

    condition: Value
    taken: Block
    otherwise: Block
    results: dict[Value, tuple[Value, Value]]

    def inputs(self) -> Sequence[Value]:
        return (self.condition, *(x for pair in self.results.values() for x in pair))

    def outputs(self) -> Sequence[Value]:
        return tuple(self.results)

    def blocks(self) -> Sequence[Block]:
        return self.taken, self.otherwise


@dataclass(eq=False)
class Exit(Statement):
    """Returns from the function with a status that is not zero."""

    status: Value

    def inputs(self) -> Sequence[Value]:
        return (self.status,)


@dataclass(eq=False)
class Invoke(Statement):
    """Calls a function, or one of the services below."""

    callee: Procedure | str
    arguments: tuple[Value, ...]
    results: tuple[Value, ...] = ()
    number: int = 0  # Which store, result or host call a service is for.

    @property
    def is_pure(self) -> bool:
        return isinstance(self.callee, Procedure) and self.callee.is_pure

    def inputs(self) -> Sequence[Value]:
        return self.arguments

    def outputs(self) -> Sequence[Value]:
        return self.results


RESERVE = "reserve"  # (bytes, keep) -> memory. It may exit.
RESULT = "result"  # (shape) -> memory. It may exit.
PRINT = "print"  # (items, *sizes), for each operand.
ADDRESS = "address"  # (array) -> where it lies.


@dataclass(eq=False)
class Procedure:
    """A function. One without a body is the user's own, in C."""

    name: str
    parameters: list[Value]
    body: Block | None = None
    returns: list[Value] = field(default_factory=list)  # Only the status, if it may exit.
    arrays: list[ArrayValue] = field(default_factory=list)  # Those on its stack.
    is_pure: bool = False  # One of the math functions.


@dataclass(eq=False)
class Program:
    """The main function takes the inputs, the results of fixed size, the workspace, and then the
    dynamic sizes of the inputs. `workspace_size` takes those sizes."""

    main: Procedure
    workspace_size: Procedure
    result_numbers: list[int]  # Of the results that are among the main function's parameters.
    failures: list[str]
    store_count: int = 0  # Of the stores that grow.

    def procedures(self) -> list[Procedure]:
        """Each that is called, before its callers."""
        found: dict[Procedure, None] = {}

        def visit(procedure: Procedure) -> None:
            for statement in walk(procedure.body or ()):
                callee = statement.callee if isinstance(statement, Invoke) else None
                if isinstance(callee, Procedure) and callee not in found:
                    visit(callee)
            found[procedure] = None

        visit(self.main)
        return list(found)

    def global_arrays(self) -> list[ArrayValue]:
        statements = walk(x for procedure in self.procedures() for x in procedure.body or ())
        named = (x for each in statements for x in each.inputs() if isinstance(x, ArrayValue))
        return [x for x in dict.fromkeys(named) if x.items is not None]


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    """Each statement, and then those inside it."""
    pending = [iter(block)]
    while pending:
        statement = next(pending[-1], None)
        if statement is None:
            pending.pop()
            continue
        yield statement
        pending += map(iter, reversed(statement.blocks()))


def has_loops(block: Block) -> bool:
    return any(isinstance(x, For | While) for x in walk(block))


def sources_of(statement: Statement) -> dict[Value, Sequence[Value]]:
    """Each value that it defines, with those that it may stand for."""
    found: dict[Value, Sequence[Value]] = dict.fromkeys(statement.outputs(), ())
    if isinstance(statement, For | While):
        found |= {x.variable: (x.initial, x.following) for x in statement.carries}
    if isinstance(statement, While):
        found |= {key: (x,) for key, x in statement.exits.items()}
    if isinstance(statement, If):
        found |= statement.results
    return found
