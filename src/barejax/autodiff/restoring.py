"""Restores an array during the backward sweep, from a tape of what its stores have overwritten.

A loop that reads much of an array for each item that it stores, as a factorisation does, then
tapes none of what it reads.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from jax import lax

from barejax.autodiff import saving
from barejax.autodiff.graph import Block, Branch, Loop, Node, Op, Value, is_alias, makers
from barejax.autodiff.reading import at, splice
from barejax.autodiff.steps import BackwardStep, Sweep
from barejax.core import jax_internals
from barejax.core.limits import is_small

_LEAST_GAIN = 1.5  # In bytes of tape. To undo a store costs more than to read a tape.


@dataclass(eq=False)
class History:
    """The versions that an array goes through in a loop. Its cursor is the array itself."""

    last: Value  # What the loop leaves.
    replaced: dict[Node, Value] = field(default_factory=dict)  # By each node that makes a version.
    finals: dict[Block, Value] = field(default_factory=dict)  # Of the blocks in those nodes.

    @property
    def versions(self) -> set[Value]:
        return {*self.replaced.values(), *self.finals.values()}


@dataclass(eq=False)
class Restore(BackwardStep):
    """Makes `version` available to the steps before it. To undo a store, it needs the old items
    and their place."""

    history: History
    version: Value

    def is_due(self, sweep: Sweep) -> bool:
        return True

    def pull(self, sweep: Sweep) -> None:
        (array,) = sweep.playback.cursors([self.history])
        if self.needs:
            array = lax.dynamic_update_slice_p.bind(array, *sweep.scope.get(self.needs))
            sweep.playback.move([self.history], [array])
        sweep.scope.set([self.version], [array])


def undoing(history: History, node: Node, nodes: list[Node]) -> Restore:
    """The step that goes back over `node`. Appends to `nodes` what must run before that."""
    needs = []
    if isinstance(node, Op):
        array, part, *starts = node.inputs

        def overwritten(*operands: object) -> list[object]:
            return [lax.dynamic_slice_p.bind(*operands, slice_sizes=part.aval.shape)]

        with at(node.equation):
            jaxpr = jax_internals.trace_flat(overwritten, [x.aval for x in (array, *starts)])
        needs = [*splice(jaxpr, [array, *starts], nodes), *starts]
    return Restore([], [], history, history.replaced[node], needs=needs)


def histories(loop: Loop, useful: Container[Value]) -> list[History]:
    """Those of the arrays that `loop` carries for which a tape of old items is the smaller."""
    found = []
    for slot, param in enumerate(loop.body.params[: len(loop.initial)]):
        history = History(loop.outputs[slot])
        is_large = param in useful and not is_small(param.aval)
        if is_large and _follow(loop.body, param, history) is loop.body.results[slot]:
            stored, read = _traffic(loop.body, history, useful)
            found += [history] * (0 < _LEAST_GAIN * stored < read)
    return found


def _follow(block: Block, version: Value, history: History) -> Value:
    """The last version that stores make of `version` in `block`."""
    for node in block.nodes:
        if (later := _next_version(node, version, history)) is not None:
            history.replaced[node], version = version, later
    history.finals[block] = version
    return version


def _next_version(node: Node, version: Value, history: History) -> Value | None:
    if isinstance(node, Op):
        is_store = node.name == "dynamic_update_slice" and node.inputs[0] is version
        return node.outputs[0] if is_store else None
    inner = History(history.last)
    if isinstance(node, Branch):
        lasts = [_follow(arm, version, inner) for arm in node.blocks]
        rows = enumerate(zip(*(arm.results for arm in node.blocks)))
        slots = [k for k, results in rows if list(results) == lasts and inner.replaced]
    else:
        slots = [k for k, initial in enumerate(node.initial) if initial is version][:1]
        body = node.body
        slots = [k for k in slots if _follow(body, body.params[k], inner) is body.results[k]]
    if slots:
        history.replaced |= inner.replaced
        history.finals |= inner.finals
    return node.outputs[slots[0]] if slots else None


def _traffic(block: Block, history: History, useful: Container[Value]) -> tuple[float, float]:
    """Roughly, the bytes that `block` overwrites, and those it would else tape of the array."""
    stored = read = 0.0
    made, versions = makers(block), history.versions
    taped: dict[Value, dict[Value, int]] = defaultdict(dict)  # By version.
    for node in block.nodes:
        for inner in node.blocks:
            times = saving.trip_count(node) if isinstance(node, Loop) else 1 / len(node.blocks)
            more = _traffic(inner, history, useful)
            stored, read = stored + times * more[0], read + times * more[1]
        if isinstance(node, Op) and node in history.replaced:
            stored += saving.size_in_bytes(node.inputs[1])
        for factor in _factors(node, useful) if isinstance(node, Op) else ():
            for version in _sources(factor, made, versions):
                taped[version][factor] = saving.size_in_bytes(factor)
    return stored, read + sum(
        min(sum(x.values()), saving.size_in_bytes(v)) for v, x in taped.items()
    )


def _factors(op: Op, useful: Container[Value]) -> list[Value]:
    """The operands that the derivative of `op` is sure to need."""
    if op.outputs and op.outputs[0] in useful:
        if op.name in ("mul", "dot_general"):
            return [x for x, other in zip(op.inputs, op.inputs[::-1]) if other in useful]
        if op.name in ("div", "integer_pow", "square", "log"):
            return op.inputs[::-1] if op.inputs[-1] in useful else []
    return []


def _sources(value: Value, made: Mapping[Value, Op], versions: set[Value]) -> Iterator[Value]:
    """The versions from which `value` follows cheaply."""
    pending, seen = [value], {value}
    for each in pending:
        op = made.get(each)
        if each in versions:
            yield each
        elif op and (is_alias(op) or saving.is_cheap(op)):
            pending += [x for x in dict.fromkeys(op.inputs) if x not in seen]
            seen.update(op.inputs)


class Timetable:
    """Says what one block's sweep can compute from restored arrays, and when it must."""

    def __init__(self, steps: Sequence[BackwardStep | Op], repeatable: Sequence[Op]) -> None:
        self._steps = steps
        # A version is there for the steps before this position.
        self._expiry = {x.version: k for k, x in enumerate(steps) if isinstance(x, Restore)}
        latest: dict[Value, int] = {}  # The last step that may need each value.
        for k, step in enumerate(steps if self._expiry else ()):
            latest.update(dict.fromkeys(step.inputs if isinstance(step, Op) else step.needs, k))
        self.available = {x for x, end in self._expiry.items() if latest.get(x, -1) < end}
        self._expiry = {x: end for x, end in self._expiry.items() if x in self.available}
        self.repeatable = []
        for op in reversed(repeatable):
            last = max((latest.get(value, -1) for value in op.outputs), default=-1)
            if all(last < self._expiry.get(value, math.inf) for value in op.inputs):
                self.repeatable.append(op)
                latest.update({value: max(last, latest.get(value, -1)) for value in op.inputs})

    def arrange(self, ops: Sequence[Op]) -> tuple[list[Op], list[BackwardStep | Op]]:
        """Those of `ops` that can run first, and the steps with each of the others in its place."""
        ready, first, later = dict(self._expiry), [], defaultdict(list)
        for op in ops:
            positions = [ready[value] for value in op.inputs if value in ready]
            if positions:
                ready.update(dict.fromkeys(op.outputs, min(positions)))
                later[min(positions)].append(op)
            else:
                first.append(op)
        return first, [x for k, step in enumerate(self._steps) for x in (*later[k][::-1], step)]
