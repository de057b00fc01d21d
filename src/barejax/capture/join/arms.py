"""Joins what the two arms of a branch leave, once both have been traced."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from barejax.autodiff import is_differentiating
from barejax.capture.arrays.references import reference_of
from barejax.capture.arrays.roots import Root
from barejax.capture.join import abstract, carriers, ownership, packing, slots
from barejax.capture.join.array_layout import ArrayLayout
from barejax.capture.join.joining import join
from barejax.capture.join.routes import Path
from barejax.capture.join.slots import Variables
from barejax.capture.state import deferral, meaning, numbers, owners
from barejax.capture.state.owners import Slot
from barejax.capture.state.scopes import TraceScope, grown_alike
from barejax.capture.state.session import Unreachable
from barejax.capture.state.unrolling import FEW_ITERATIONS, unroll_if_within
from barejax.capture.state.values import (
    NOTHING,
    Handle,
    is_array,
    is_same,
    is_traced,
)

EXPRESSION = "this expression"

# Arms made of these are so cheap and harmless that both can run.
_TRIVIAL = frozenset(
    ("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "convert_element_type", "select_n")
)


def join_arms(
    test: jax.Array, arms: Sequence[TraceScope], ends: Sequence[bool], variables: Variables
) -> object:
    """Emits the branch, and gives its result. `ends` says which arms can reach their ends."""
    is_deferred = arms[0].is_deferred
    try:
        plan = plan_for(ended := [arm for arm, end in zip(arms, ends) if end], variables)
        is_retyped = is_deferred and any(_is_retyped(x, ended) for x, _ in plan)
        packed, layout = pack_arms(arms, ends, plan, variables)
    finally:
        for arm in arms:
            arm.close()
    loop = numbers.facts(test).loop
    if any(abstract.depends_on_path(kind) or abstract.is_resized(kind) for _, kind in plan):
        unroll_if_within(loop, FEW_ITERATIONS)
    if is_retyped:
        deferral.prefer_own_types(loop)
    from_data = {
        position
        for path in packed
        for position, value in enumerate(path.values)
        if is_traced(value) and not numbers.facts(value).is_deferred
    }
    unpacker = packing.Unpacker(_emit(test, arms, packed), packed[0], loop, is_deferred, from_data)
    if not any(ends):
        raise Unreachable
    slots.unpack(plan, unpacker, variables, layout)
    slots.link_containers(unpacker, packed)
    variables.forget_dead()
    return variables.live[""].get()


def _is_retyped(slot: Slot, arms: Sequence[TraceScope]) -> bool:
    """Whether the join promotes what is in `slot`, or keeps only 32 bits of NumPy's array."""
    kinds, are_wide = [], []
    for arm in arms:
        with arm.entered():
            kinds.append(slots.describe(slot, arm))
            value = slot.get()
            are_wide.append(is_array(value) and deferral.is_wide_array(_items(slot, value)))
    shapes = (getattr(part, "shape", ()) for kind in kinds for part in abstract.parts(kind))
    if meaning.is_numpy() and not any(shapes):
        return False  # A promoted number knows its other types.
    return len(arms) == 2 and (all(are_wide) or abstract.promotes(*kinds))


def _items(slot: Slot, array: Handle) -> object:
    return array if isinstance(slot.owner, Root) else reference_of(array).at_hand()


def pack_arms(
    arms: Sequence[TraceScope], ends: Sequence[bool], plan: slots.Entries, variables: Variables
) -> tuple[list[packing.Packed], ArrayLayout]:
    packed, paths = [], []
    for arm, end in zip(arms, ends):
        with arm.entered():
            packed.append(slots.pack(plan, is_reached=end))
            paths.append(Path(packed[-1].leaves, arm))
    layout = ownership.branch_layout(paths, plan, variables.dead.values())
    for path, own in zip(paths, packed):
        with path.entered():
            carriers.pack(layout, path, own)
    return packed, layout


def plan_for(arms: Sequence[TraceScope], variables: Variables) -> slots.Entries:
    grown = grown_alike(arms)
    changes = owners.without_parts(slot for arm in arms for slot in variables.changes(arm, grown))
    changed = {slot.identity: slot for slot in changes}
    kinds: dict[Any, list[abstract.AbstractValue]] = {identity: [] for identity in changed}
    for arm in arms if changed else ():
        with arm.entered():
            for identity, slot in changed.items():
                kinds[identity].append(slots.describe(slot, arm))
    return slots.ordered({key: (x, _joined(kinds[key], x.label)) for key, x in changed.items()})


def _joined(kinds: Sequence[abstract.AbstractValue], label: str) -> abstract.AbstractValue:
    """A container that both arms have is from outside. Its items have slots of their own."""
    first, last = kinds[0], kinds[-1]
    if len(kinds) > 1 and isinstance(first, abstract.Tree) and is_same(first.origin, last.origin):
        return first
    joined: abstract.AbstractValue = abstract.Opaque(NOTHING)
    for kind in kinds:
        joined = join(joined, kind, label)
    return joined


def can_select(*values: object) -> bool:
    """A `select` passes a zero gradient to the value that it leaves, where that may become NaN."""
    is_inexact = any(jnp.issubdtype(jnp.result_type(value), jnp.inexact) for value in values)
    return not (is_inexact and is_differentiating())


def _emit(
    test: jax.Array, arms: Sequence[TraceScope], packed: Sequence[packing.Packed]
) -> list[Any]:
    then, otherwise = (arm.open_trace.finish(path.arrays) for arm, path in zip(arms, packed))  # type: ignore[union-attr]
    equations = [*then.equations, *otherwise.equations]
    if not packed[0].arrays and not any(equation.effects for equation in equations):
        return []
    values = [*packed[0].arrays, *(var.aval for e in equations for var in e.outvars)]
    is_trivial = all(equation.primitive.name in _TRIVIAL for equation in equations)
    if is_trivial and not any(v.shape for v in values) and can_select(*packed[0].arrays):
        return [jax.lax.select(test, a, b) for a, b in zip(then(), otherwise())]
    return jax.lax.cond(test, then.__call__, otherwise.__call__)
