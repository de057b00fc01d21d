"""Decides which values need no variable in C, and which share one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from barejax.backend.scalar.program import (
    ArrayValue,
    Block,
    Exit,
    For,
    If,
    Invoke,
    Operation,
    Procedure,
    Read,
    Statement,
    Value,
    While,
    Write,
    walk,
)

_LARGEST_EXPRESSION = 12  # Operations.


class _Use(NamedTuple):
    """A point in a block. `epoch` counts the statements before it that may write to memory."""

    block: int
    epoch: int
    user: Statement | None = None  # None at the block's end, where it hands values on.


def _may_write(statement: Statement) -> bool:
    return any(
        isinstance(x, Write) or (isinstance(x, Invoke) and not x.is_pure) for x in walk([statement])
    )


class Folding:
    """`inlined` has the values that are written out at their one use."""

    def __init__(self, procedure: Procedure) -> None:
        self._uses: dict[Value, list[_Use]] = defaultdict(list)
        self._homes: dict[Value, _Use] = {}
        # For a loop's variable: the loop's body, and the uses within the loop.
        self._iterations: dict[Value, tuple[int, list[_Use]]] = {}
        self._note(procedure.body or [], procedure.returns)
        self.inlined: set[Value] = set()
        self._sizes: dict[Value, int] = {}
        self.reads_memory: set[Value] = set()
        for statement in walk(procedure.body or ()):
            self._decide(statement)

    def is_used(self, value: Value) -> bool:
        return bool(self._uses[value])

    def is_last_use(self, value: Value, user: Statement) -> bool:
        """Whether a loop may go on in the variable of its initial value."""
        home = self._homes.get(value)
        scopes = [self._iterations.get(value), home and (home.block, self._uses[value])]
        return any(
            [x[::2] for x in uses] == [(block, user)] for block, uses in filter(None, scopes)
        )

    def _note(self, block: Block, handed_on: Iterable[Value]) -> None:
        epoch = 0
        for statement in block:
            here = _Use(id(block), epoch, statement)
            for value in self._read_on_entry(statement):
                self._uses[value].append(here)
            if isinstance(statement, For):
                self._note(statement.body, (x.following for x in statement.carries))
            elif isinstance(statement, While):
                self._note(statement.head, (statement.condition, *statement.exits.values()))
                self._note(statement.body, (x.following for x in statement.carries))
            elif isinstance(statement, If):
                for side, inner in enumerate(statement.blocks()):
                    self._note(inner, (pair[side] for pair in statement.results.values()))
            if isinstance(statement, For | While):
                for variable in (x.variable for x in statement.carries):
                    self._iterations[variable] = id(statement.body), self._uses[variable].copy()
            self._homes |= dict.fromkeys(statement.outputs(), here)
            epoch += _may_write(statement)
        for value in handed_on:
            self._uses[value].append(_Use(id(block), epoch))

    def _read_on_entry(self, statement: Statement) -> list[Value]:
        if isinstance(statement, For | While):
            bounds = (
                [statement.start, statement.stop, statement.step]
                if isinstance(statement, For)
                else []
            )
            return [*bounds, *(x.initial for x in statement.carries)]
        if isinstance(statement, Read | Write):
            each = (x for term in statement.address.terms for x in term if isinstance(x, Value))
            return [
                statement.array,
                *each,
                *statement.inputs()[1 + len(statement.address.operands) :],
            ]
        return [statement.condition] if isinstance(statement, If) else list(statement.inputs())

    def _decide(self, statement: Statement) -> None:
        is_call = (
            isinstance(statement, Invoke) and statement.is_pure and len(statement.results) == 1
        )
        if not (is_call or isinstance(statement, Operation | Read)):
            return
        (value,), inner = statement.outputs(), [x for x in statement.inputs() if x in self.inlined]
        self._sizes[value] = 1 + sum(self._sizes[x] for x in inner)
        if isinstance(statement, Read) or not self.reads_memory.isdisjoint(inner):
            self.reads_memory.add(value)
        if len(self._uses[value]) != 1 or isinstance(value, ArrayValue):
            return
        (use,), home = self._uses[value], self._homes[value]
        is_safe = use.block == home.block and (
            use.epoch == home.epoch or value not in self.reads_memory
        )
        is_named = value.name and not (use.user is None or isinstance(use.user, For | While | Exit))
        is_small = self._sizes[value] <= _LARGEST_EXPRESSION
        if is_safe and not is_named and is_small and not _is_costly_choice(statement, use.user):
            self.inlined.add(value)


def _is_costly_choice(statement: Statement, user: Statement | None) -> bool:
    """Whether it would be work on floats in one arm of `?:`, for which compilers keep a branch."""
    is_arm = isinstance(user, Operation) and user.name == "select"
    return is_arm and statement.outputs()[0].scalar.is_float
