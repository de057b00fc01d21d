"""Leaves a block early on a traced condition, even in the middle of an expression.

The condition opens a branch. One arm leaves at once. The other is a scope that stays open while
Python runs the rest of the block, and the two are joined where the block ends.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import NamedTuple

import jax
import jax.numpy as jnp

from barejax.capture.join import arms
from barejax.capture.join.slots import Variables
from barejax.capture.state import failures, reachability
from barejax.capture.state.diagnosis import raised_at
from barejax.capture.state.owners import Slot
from barejax.capture.state.scopes import Scopes, TraceScope
from barejax.capture.state.session import State, current
from barejax.capture.state.values import NOTHING, Flag, Tracer
from barejax.core.jax_internals import current_trace


class Left(BaseException):
    """The running block is left whatever the data."""


class _Split(NamedTuple):
    test: jax.Array
    arms: Sequence[TraceScope]
    variables: Variables
    rest: ExitStack  # Closes the second arm.


@dataclass
class _Blocks(State):
    stack: list["RunningBlock"] = field(default_factory=list)


def running_block() -> "RunningBlock | None":
    """The innermost block, unless a library or a JAX transformation is in between."""
    block = next(reversed(_Blocks.current().stack), None)
    is_direct = block and block.scope is _innermost_scope() and block.trace is current_trace()
    return block if is_direct else None


def _innermost_scope() -> TraceScope | None:
    return next(reversed(Scopes.current().stack), None)


class RunningBlock:
    """An arm of a branch, a loop's body or a `try` block. `variables` are its statement's."""

    def __init__(self, variables: Variables, when_left: object = NOTHING) -> None:
        self.ends, self.result = True, when_left
        self.scope, self.trace = _innermost_scope(), current_trace()
        self._variables, self._when_left = variables, when_left
        self._calls, self._splits = list(current().calls), list[_Split]()

    @property
    def has_split(self) -> bool:
        return bool(self._splits)

    @contextmanager
    def entered(self) -> Iterator[None]:
        (stack := _Blocks.current().stack).append(self)
        try:
            try:
                yield
            finally:
                stack.pop()
            while self._splits:
                self._join(self._splits[-1])
                self._splits.pop()
        finally:
            for split in reversed(self._splits):
                split.rest.close()
                for arm in split.arms:
                    arm.close()

    def defer(self, error: BaseException) -> None:
        """The block ends in `error`, an exception of the program's."""
        try:
            failures.defer(error, raised_at(error))
        except Left:
            return
        self.ends = False

    def leave_if(self, test: Flag, note: Callable[[], None], depth: int) -> None:
        """Where `test` holds, calls `note` and goes on after the block.

        The variables of calls deeper than `depth` are then of no more use.
        """
        if not isinstance(test, Tracer):
            if test:
                self._leave(note, depth)
                raise Left
            return
        pair = TraceScope([note], lambda: test), TraceScope([], lambda: jnp.logical_not(test))
        variables = self._variables.with_result(Slot(CellType(NOTHING), None, arms.EXPRESSION))
        for arm in pair:
            variables.watch(arm)
            for owner, _ in self.scope.before.values() if self.scope else ():
                if isinstance(owner, CellType) or reachability.is_static(owner):
                    arm.watch(owner, is_outer=True)  # Converted code assigns to these unannounced.
            for cell in failures.Handlers.current().closures:  # Their calls may end before this.
                arm.watch(cell)
        with pair[0].entered():
            self._leave(note, depth)
            variables.live[""].set(self._when_left)
        self._splits.append(_Split(test, pair, variables, rest := ExitStack()))
        rest.enter_context(pair[1].entered())
        self.scope, self.trace = pair[1], pair[1].trace

    def _leave(self, note: Callable[[], None], depth: int) -> None:
        note()
        if len(self._calls) > depth:
            shared = self._calls[-1].code.co_freevars
            kept = set(map(id, failures.Handlers.current().closures))
            for name, slot in self._variables.live.items():
                is_own = name.isidentifier() and not name.startswith("_bj_") and name not in shared
                if is_own and id(slot.owner) not in kept:
                    slot.set(NOTHING)

    def _join(self, split: _Split) -> None:
        split.variables.live[""].set(self.result)
        split.rest.close()
        self.result = arms.join_arms(split.test, split.arms, [True, self.ends], split.variables)
        self.ends = True
