"""A branch on a traced condition: both arms are traced, and what they leave is joined."""

from collections.abc import Callable, Mapping, Sequence
from types import CellType
from typing import Any

import jax
import jax.numpy as jnp

from barejax.capture.join import packing, slots
from barejax.capture.join.arms import EXPRESSION, join_arms, pack_arms, plan_for
from barejax.capture.join.early_exits import Left, RunningBlock
from barejax.capture.join.slots import Variables
from barejax.capture.state import failures, numbers
from barejax.capture.state.diagnosis import comes_from_user, diagnose
from barejax.capture.state.owners import Slot
from barejax.capture.state.scopes import Scopes, TraceScope
from barejax.capture.state.session import Unreachable
from barejax.capture.state.values import (
    NOTHING,
    Flag,
    Tracer,
)
from barejax.core.errors import Error, Location

Block = Callable[[], Any]


def run_block(block: Block, variables: Variables, when_left: object = NOTHING) -> tuple[bool, Any]:
    """Whether the block can reach its end, and its result. An early exit gives `when_left`."""
    running, fault = RunningBlock(variables, when_left), None
    with running.entered():
        try:
            running.result = block()
        except (Left, Unreachable) as end:
            running.ends = isinstance(end, Left)
        except BaseException as error:
            if not isinstance(error, Exception | SystemExit) and not failures.is_programs(error):
                raise
            if failures.is_programs(error) or (
                comes_from_user(error) and failures.is_handled(error)
            ):
                running.defer(error)
            elif isinstance(error, Error):
                raise
            else:
                fault = diagnose(error)
        if fault:
            raise fault
    return running.ends, running.result if running.ends else None


def cond(test: Flag, then: Block, otherwise: Block, label: str = EXPRESSION) -> object:
    """`then() if test else otherwise()`, for a bool that may be traced. Runs no `__bool__`."""
    if not isinstance(test, Tracer):
        return then() if test else otherwise()
    return branch(test, then, otherwise, Variables({}, {}), label=label)


def branch(
    test: jax.Array,
    then: Block,
    otherwise: Block,
    variables: Variables,
    assumed: Sequence[Mapping[int, int]] = ({}, {}),
    label: str = EXPRESSION,
) -> object:
    """Traces both blocks, and leaves what they change and return as `test` decides.

    `assumed` has, for each block, the choices of array that are settled where it runs.
    """
    variables = variables.with_result(Slot(CellType(NOTHING), None, label))
    arms = [
        TraceScope([then], lambda: test, assumed=assumed[0]),
        TraceScope([otherwise], lambda: jnp.logical_not(test), assumed=assumed[1]),
    ]
    arms[0].is_deferred = arms[1].is_deferred = numbers.facts(test).is_deferred
    try:
        ends = [_trace_arm(arm, block, variables) for arm, block in zip(arms, (then, otherwise))]
    except BaseException:
        for arm in arms:
            arm.close()
        raise
    result = join_arms(test, arms, ends, variables)
    failures.pass_on()
    return result


class Detour:
    """Code that a JAX transformation traces apart. What it changes comes back as from one arm."""

    def __init__(self, roots: Sequence[object]) -> None:
        self._roots, self._result = roots, Slot(CellType(NOTHING), None, EXPRESSION)
        self._variables = Variables({"": self._result}, {})
        self.changed: dict[int, Location | None] = {}  # By id, the outer owners that it changes.

    def trace(self, block: Block) -> list[jax.Array]:
        """Runs `block` in the current trace. Gives the arrays that must leave that trace."""
        scope = TraceScope(self._roots, is_control=False)
        scope.is_detour = True
        self._variables.watch(scope)
        try:
            with scope.entered():
                self._result.set(block())
            self.changed = {id(x): scope.location(x) for x, _, _ in scope.changed_owners()}
            self._plan = plan_for([scope], self._variables)
            self._packed, self._layout = pack_arms([scope], [True], self._plan, self._variables)
        finally:
            scope.close()
        return self._packed[0].arrays

    def rejoin(self, arrays: Sequence[jax.Array]) -> object:
        """Makes the changes from the arrays that have left, and gives the block's result."""
        for around in Scopes.current().stack[-1:]:  # Its refusals are to name the user's lines.
            for slot in (slot for slot, _ in self._plan if slot is not self._result):
                around.watch(slot.owner, line=self.changed[id(slot.owner)])
        unpacker = packing.Unpacker(arrays, self._packed[0])
        slots.unpack(self._plan, unpacker, self._variables, self._layout)
        slots.link_containers(unpacker, self._packed)
        return self._result.get()


def _trace_arm(arm: TraceScope, block: Block, variables: Variables) -> bool:
    variables.watch(arm)
    with arm.entered():
        ends, value = run_block(block, variables)
        variables.live[""].set(value)
    return ends
