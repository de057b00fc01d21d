"""Puts the tracers of a trace where the function will look for them, in copies of their holders."""

import types
from collections.abc import Collection, Mapping
from typing import TypeVar

import jax
import numpy as np

from barejax.capture.arrays.references import mark_numpy
from barejax.capture.dynamic import lists
from barejax.capture.encoded.making import assembled, is_encodable
from barejax.capture.state import meaning, numbers, outer, owners, reachability, widths
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.outer import Caller, Known, Outer
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import Feature, has_feature
from barejax.capture.state.values import cast
from barejax.core.sources import Guard, Source, Step, Test
from barejax.jitted.outer import choices, copying, guards
from barejax.jitted.outer.choices import Role
from barejax.jitted.outer.survey import Node, Survey, is_list_of_numbers

_T = TypeVar("_T")


def as_argument(tracer: jax.Array, example: object) -> object:
    """What the function gets for an argument like `example`."""
    if type(example) is list:
        return _as_list(tracer, example)
    if meaning.is_numpy() and type(example) is bool:
        return numbers.as_python(tracer)
    if isinstance(example, np.ndarray) and not example.shape:
        numbers.amend(tracer, is_mutable=True)
    return tracer


def _as_list(array: jax.Array, example: list[object]) -> list[object]:
    items = cast(array, array.dtype, weak=type(example[0]) is not bool)
    return lists.of_column(items) if meaning.is_numpy() else list(items)


def _as_outer(tracer: jax.Array, example: object) -> object:
    """What the function gets for a value that `jax.jit` would have compiled in."""
    if isinstance(example, jax.Array) or type(example) is list:
        return as_argument(tracer, example)
    value = widths.paired(tracer)
    mark_numpy(value)
    is_python = type(example) in (int, float, complex)
    return numbers.amend(value, is_python=is_python, is_deferred=True)


def _as_input(node: Node, role: Role, tracers: list[jax.Array]) -> object:
    if not is_encodable(node.value):
        return (_as_outer if role is Role.OUTER else as_argument)(tracers[0], node.value)
    for tracer, source in zip(tracers, choices.input_sources(node)):
        mark_numpy(tracer)
        Outer.current().known[id(tracer)] = Known(tracer, source)
    made = assembled(node.value, tracers)
    Outer.current().known[id(made)] = Known(made, node.source)
    return made


def install(
    survey: Survey, inputs: Mapping[int, tuple[Role, list[jax.Array]]], logs: Collection[int]
) -> Mapping[int, object]:
    """Tells the capture under way of the surveyed objects, and returns their shadows.

    Those, `inputs` and `logs` go by the ids of nodes.
    """
    made: dict[int, object] = {key: [] for key in logs}
    for node in survey.nodes:
        if id(node) in inputs:
            made[id(node)] = _as_input(node, *inputs[id(node)])
    holders = _holders(survey, made.keys())
    made |= {id(x): copying.blank_copy(x.value) for x in holders if not isinstance(x.value, tuple)}
    for node in holders:
        _fill(node, holders, made)
    fixed = choices.unreplaceable(survey)
    for node in survey.nodes:
        held = made.get(id(node), node.value)
        if is_list_of_numbers(node.value):
            Outer.current().long_lists[id(held)] = inputs.get(id(node), (None, [None]))[1][0]
        if not guards.is_atom(node.value):
            _make_known(node, held, id(node) in logs)
        is_read_only = id(node) not in inputs or inputs[id(node)][0] is Role.OUTER
        if isinstance(node.value, np.ndarray | jax.Array) and is_read_only:
            _note_unwritten(node, held, None if id(node) in fixed else node.source)
    return made


def _make_known(node: Node, held: object, is_log: bool) -> None:
    state = Outer.current()
    # A search of all of a module's globals would take in the whole process.
    if not reachability.is_static(held):
        Heap.current().statics[id(held)] = held
    if held is not node.value:
        state.shadows[id(node.value)] = node.value, held
        state.copied[id(held)] = node.value
    if held is node.value or isinstance(held, jax.Array | tuple | Encoded):
        state.known[id(held)] = Known(held, node.source)
    else:
        is_argument = node.links[0].is_argument and node.source.step is Step.VALUE
        outer.add_copy(
            held, node.source, is_argument and type(held) is list, node.value if is_log else None
        )


def _note_unwritten(node: Node, held: object, source: Source | None) -> None:
    is_numpys = isinstance(node.value, np.ndarray)
    if is_numpys and held is not node.value and meaning.is_numpy():
        return  # It is the input itself.
    # A store through one of NumPy's views goes to the array that owns the items.
    for array in (held, getattr(held, "base", None) if held is node.value else None):
        if array is not None:
            Outer.current().unwritten.setdefault(id(array), (held, source if is_numpys else None))


def _holders(survey: Survey, replaced: Collection[int]) -> list[Node]:
    """The nodes from which one of those `replaced` can be reached."""
    found = [node for node in survey.nodes if id(node) in replaced]
    seen, count = set(replaced), len(found)
    for node in found:
        for link in node.links:
            holder = None if link.owner is None else survey.by_id[id(link.owner)]
            if (
                holder is not None
                and id(holder) not in seen
                and type(holder.value) is not types.MethodType
            ):
                seen.add(id(holder))
                found.append(holder)
    return found[count:]


def _fill(node: Node, holders: Collection[Node], made: dict[int, object]) -> object:
    """The shadow of `node`, with those of its parts in it. A tuple is made only now."""
    is_tuple = isinstance(node.value, tuple)
    if is_tuple and id(node) in made:
        return made[id(node)]
    changes: dict[object, object] = {}
    for child in node.children:
        is_waiting = isinstance(child.value, tuple) and any(child is x for x in holders)
        if is_waiting or id(child) in made:
            shadow = _fill(child, holders, made) if is_waiting else made[id(child)]
            changes |= {x.key: shadow for x in child.links if x.owner is node.value}
    if is_tuple:
        items = [changes.get(k, item) for k, item in enumerate(node.value)]
        made[id(node)] = tuple.__new__(type(node.value), items)
    else:
        owners.restore(made[id(node)], owners.snapshot(made[id(node)]) | changes)
    return made[id(node)]


def _parts(holder: object) -> owners.Snapshot:
    return dict(enumerate(holder)) if isinstance(holder, tuple) else owners.snapshot(holder)


def linked(copy: _T, original: object, source: Source, survey: Survey) -> _T:
    """Notes which of the caller's containers each one that JAX has rebuilt stands for.

    Where changes reach the caller, one that is met twice is one object. JAX sorts a dict's keys,
    and under NumPy's meaning they get back the caller's order.
    """
    state = Outer.current()
    is_rebuilt = type(copy) is type(original) and copy is not original
    if not is_rebuilt or id(copy) in state.known or isinstance(copy, jax.Array):
        return copy
    keeps_identity = meaning.is_numpy() or has_feature(Feature.CHANGED_ARGUMENTS)
    if keeps_identity and state.caller is Caller.PYTHON and not isinstance(copy, tuple):
        is_outer = id(original) in survey.by_id
        first = state.known[id(outer.shadow_of(original))] if is_outer else None
        if first := first or state.originals.get(id(original)):
            state.guards.append(Guard(source, Test.SAME, first.source))
            return first.held  # type: ignore[return-value]
    if isinstance(copy, dict):
        copy.update((k, x) for k, x in _parts(original).items() if isinstance(x, outer.Scratch))
    if isinstance(copy, dict) and len(copy) > 1 and meaning.is_numpy():
        keys = list(_parts(original))
        owners.restore(copy, {key: copy[key] for key in keys})
        state.guards.append(guards.same_items(source.then(Step.CALL, list), keys))
    own, others = _parts(copy), _parts(original)
    is_sequence = isinstance(copy, list | tuple)
    step = Step.INDEX if is_sequence else Step.KEY if isinstance(copy, dict) else Step.ATTRIBUTE
    parts = {key: linked(own[key], others.get(key), source.then(step, key), survey) for key in own}
    if isinstance(copy, tuple):
        is_same = all(parts[key] is own[key] for key in own)
        return copy if is_same else tuple.__new__(type(copy), parts.values())
    owners.restore(copy, parts)
    outer.add_copy(copy, source, True)
    state.originals[id(original)], state.copied[id(copy)] = state.known[id(copy)], original
    return copy
