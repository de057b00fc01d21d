"""`if`, conditional expressions, `and`, `or` and `not`."""

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

import jax
import jax.numpy as jnp

from barejax.capture import dispatch
from barejax.capture.control import cases
from barejax.capture.control.blocks import run_block
from barejax.capture.sized import lists
from barejax.capture.state import kinds, numbers, owners, packing, slots
from barejax.capture.state.owners import Slot
from barejax.capture.state.reading import read
from barejax.capture.state.region import Region, grown_alike
from barejax.capture.state.session import FEW_TRIPS, Unreachable, refusal, unroll_if_within
from barejax.capture.state.slots import Variables
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.unifying import unify
from barejax.capture.state.values import (
    NOTHING,
    GrowingList,
    Maybe,
    Tracer,
    is_run_time,
    traceable,
    type_text,
)
from barejax.core.jax_internals import core
from barejax.transforms.differentiable import is_differentiating

Block = Callable[[], Any]

# Arms made of these are so cheap and harmless that both can run.
_TRIVIAL = frozenset(
    ("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "convert_element_type", "select_n")
)


def truth(value: Any) -> Any:
    """A Python bool, or a run-time one."""
    if type(value) is bool:
        return value
    if cases.has_choice(value):
        return cases.by_case(truth, value)
    if isinstance(value, Maybe) and value.absent is None:
        return both(value.present, lambda: value.value)
    value = read(value)
    if isinstance(value, GrowingList):
        value = lists.length(value)
    if not is_run_time(value):
        require_constant_text(value)
        method = dispatch.users_method(
            value, "__bool__" if hasattr(value, "__bool__") else "__len__"
        )
        return truth(dispatch.call(method, value)) if method else bool(value)
    array = traceable(value)
    if array.shape:
        if not core.definitely_equal(array.size, 1):
            raise refusal(
                f"the truth of an array of type {type_text(array.shape, array.dtype)} is ambiguous",
                "Use `.any()` or `.all()`, or `jnp.where` to choose element by element.",
            )
        array = array.reshape(())
    return array if array.dtype == bool else numbers.as_python(array != 0, value)


def constant_truth(value: Any, place: str) -> bool:
    decided = truth(value)
    if is_run_time(decided):
        raise refusal(
            f"a condition in {place} cannot depend on run-time values",
            "Write it as a plain `for` or `while` loop with `if` statements.",
        )
    return bool(decided)


def not_(value: Any) -> Any:
    decided = truth(value)
    if not is_run_time(decided):
        return not decided
    return numbers.as_python(jax.lax.bitwise_not(decided), decided)


def if_(
    test: Any, then: Block, otherwise: Block, live: Sequence[str] = (), dead: Sequence[str] = ()
) -> Any:
    decided = truth(test)
    if not is_run_time(decided):
        return then() if decided else otherwise()
    return branch(decided, then, otherwise, Variables.of([then], live, dead))


choose = if_


def _short_circuit(stops_on: bool, keep: Callable[[Any], Any], first: Any, *others: Block) -> Any:
    for position, following in enumerate(others):
        decided = truth(first)
        if is_run_time(decided):
            return _go_on_unless(decided, stops_on, keep, first, others[position:])
        if decided == stops_on:
            return keep(first)
        first = following()
    return keep(first)


def _go_on_unless(
    decided: Any, stops_on: bool, keep: Callable[[Any], Any], first: Any, others: Sequence[Block]
) -> Any:
    if keep is truth:
        first = stops_on
    elif isinstance(first, Maybe) and stops_on:
        first = first.value
    arms = (lambda: first), (lambda: _short_circuit(stops_on, keep, others[0](), *others[1:]))
    then, otherwise = arms if stops_on else arms[::-1]
    return branch(decided, then, otherwise, Variables({}, {}))


def and_(first: Any, *others: Block) -> Any:
    return _short_circuit(False, lambda value: value, first, *others)


def or_(first: Any, *others: Block) -> Any:
    return _short_circuit(True, lambda value: value, first, *others)


def both(first: Any, *others: Block) -> Any:
    return _short_circuit(False, truth, first, *others)


def either(first: Any, *others: Block) -> Any:
    return _short_circuit(True, truth, first, *others)


def branch(test: Tracer, then: Block, otherwise: Block, variables: Variables) -> Any:
    """Traces both blocks, and leaves what they change and return as `test` decides."""
    result = Slot(CellType(NOTHING), None, "this expression")
    variables = Variables({**variables.live, "": result}, variables.dead)
    arms = [
        Region([then], lambda: test),
        Region([otherwise], lambda: jnp.logical_not(test)),
    ]
    try:
        ends = [_trace_arm(arm, block, variables) for arm, block in zip(arms, (then, otherwise))]
        plan = _plan([arm for arm, end in zip(arms, ends) if end], variables)
        packed = []
        for arm, end in zip(arms, ends):
            with arm.entered():
                packed.append(slots.pack(plan, Slot.get if end else lambda _: NOTHING))
    finally:
        for arm in arms:
            arm.close()
    loop = numbers.facts(test).loop
    if any(kinds.depends_on_path(kind) or kinds.is_resized(kind) for _, kind in plan):
        unroll_if_within(loop, FEW_TRIPS)
    from_data = {
        position
        for path in packed
        for position, value in enumerate(path.values)
        if is_run_time(value) and numbers.facts(value).loop is None
    }
    arrays = iter(_emit(test, arms, packed))
    unpacker = packing.Unpacker(arrays, loop, packing.identity_keys(packed), from_data)
    if not any(ends):
        raise Unreachable
    slots.unpack(plan, unpacker, variables)
    slots.link_arrays(unpacker, packed)
    slots.link_containers(unpacker, packed)
    variables.forget_dead()
    return result.get()


def _trace_arm(arm: Region, block: Block, variables: Variables) -> bool:
    variables.watch(arm)
    with arm.entered():
        ends, value = run_block(block)
        variables.live[""].set(value)
    return ends


def _plan(arms: Sequence[Region], variables: Variables) -> list[tuple[Slot, kinds.Kind]]:
    grown = grown_alike(arms)
    changes = owners.without_parts(slot for arm in arms for slot in variables.changes(arm, grown))
    changed = {slot.identity: slot for slot in changes}
    joined: dict[Any, kinds.Kind] = dict.fromkeys(changed, kinds.Opaque(NOTHING))
    for arm in arms if changed else ():
        with arm.entered():
            for identity, slot in changed.items():
                kind = slots.describe(slot, arm)
                joined[identity] = unify(joined[identity], kind, slot.label)
    return [(slot, joined[identity]) for identity, slot in changed.items()]


def can_select(*values: Any) -> bool:
    """A `select` passes a zero gradient to the value that it leaves, where that may become NaN."""
    is_inexact = any(jnp.issubdtype(jnp.result_type(value), jnp.inexact) for value in values)
    return not (is_inexact and is_differentiating())


def _emit(test: Tracer, arms: Sequence[Region], packed: Sequence[packing.Packed]) -> list[Any]:
    then, otherwise = (arm.open_trace.finish(path.arrays) for arm, path in zip(arms, packed))  # type: ignore[union-attr]
    equations = [*then.equations, *otherwise.equations]
    if not packed[0].arrays and not any(equation.effects for equation in equations):
        return []
    values = [*packed[0].arrays, *(var.aval for e in equations for var in e.outvars)]
    is_trivial = all(equation.primitive.name in _TRIVIAL for equation in equations)
    if is_trivial and not any(v.shape for v in values) and can_select(*packed[0].arrays):
        return [jax.lax.select(test, a, b) for a, b in zip(then(), otherwise())]
    return jax.lax.cond(test, then.__call__, otherwise.__call__)
