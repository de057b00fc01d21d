"""Stacks that take a block's saved values from the forward sweep to the backward one.

A block has one tape, however deep it lies, so an inner loop never has to run again.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import lax

from barejax.core import effects, jax_internals
from barejax.core.jax_internals import Dim, core
from barejax.core.sites import Failure
from barejax.core.sizes import retype
from barejax.transforms.differentiable.graph import Block, Branch, Loop, Node, Op, Value, captured
from barejax.transforms.differentiable.pruning import pruned
from barejax.transforms.differentiable.running import Scope, call, index, row, with_row
from barejax.transforms.differentiable.varying_sizes import Sizes

Cursor = list[Any]  # How many rows are on the tape, and how many elements of each ragged value.


class Tape:
    """Each value has an array with a row for each visit, or a flat one if its size varies."""

    def __init__(self, block: Block, saved: Sequence[Value], visits: Dim, sizes: Sizes) -> None:
        """`visits` is the most times that the block can run, or None if only running tells."""
        self._sizes = sizes
        self._regular = [value for value in saved if not sizes.varies(value.aval.shape)]
        self._ragged: dict[Value, list[Value]] = {}
        for value in saved:
            if value not in self._regular:
                op, self._ragged[value] = sizes.measure(value)
                block.nodes.append(op)
                self._regular += op.outputs
        self.visits = None if self._ragged else visits

    def start(self) -> Cursor:
        return [index(0)] * (1 + len(self._ragged))

    def allocate(self, counted: Cursor | None) -> tuple[list[Any], Cursor]:
        if counted is None:
            rows, *lengths = [core.max_dim(self.visits, 1)]
        else:
            # The counting loop is compiled apart, so rounding may end it a few trips early.
            rows, *lengths = (self._sizes.fresh(n + n // 16 + 8, least=1) for n in counted)
        arrays = [lax.empty((rows, *x.aval.shape), x.aval.dtype) for x in self._regular]
        arrays += [lax.empty((n,), x.aval.dtype) for n, x in zip(lengths, self._ragged)]
        return arrays, self.start()

    def overflowed(self, arrays: Sequence[Any], cursor: Cursor) -> Any:
        stores = [arrays[0], *arrays[len(self._regular) :]]
        return jnp.stack([n > index(x.shape[0]) for n, x in zip(cursor, stores)]).any()

    def count(self, before: Value, after: Value) -> Op:
        """An op that moves a cursor as `push` would."""
        extents = [extent for group in self._ragged.values() for extent in group]

        def apply(cursor: Cursor, *arrays: Any) -> list[Cursor]:
            scope = Scope()
            scope.set(extents, arrays)
            steps = [1] + [math.prod(map(index, self._shape(x, scope))) for x in self._ragged]
            return [[position + step for position, step in zip(cursor, steps)]]

        return Op(apply, [before, *extents], [after])

    def push(self, before: Value, after: Value) -> Op:
        values = [*self._regular, *self._ragged]

        def apply(state: tuple[list[Any], Cursor], *new: Any) -> list[Any]:
            arrays, cursor = state
            scope = Scope()
            scope.set(values, new)
            stores = [with_row(x, cursor[0], scope[v]) for x, v in zip(arrays, self._regular)]
            moved = [cursor[0] + 1]
            for value, store, start in zip(self._ragged, arrays[len(stores) :], cursor[1:]):
                flat = retype(scope[value], self._shape(value, scope)).ravel()
                stores.append(lax.scatter(store, _places(start, flat.size), flat, _WRITE, **_SAFE))
                moved.append(start + index(flat.size))
            return [(stores, moved)]

        return Op(apply, [before, *values], [after])

    def pop(self, arrays: Sequence[Any], cursor: Cursor, scope: Scope) -> Cursor:
        """Puts the values of the last visit into `scope`."""
        moved = [cursor[0] - 1]
        scope.set(self._regular, [row(x, moved[0]) for x in arrays[: len(self._regular)]])
        for value, store, end in zip(self._ragged, arrays[len(self._regular) :], cursor[1:]):
            shape = self._shape(value, scope)
            moved.append(end - index(math.prod(shape)))
            flat = lax.gather(store, _places(moved[-1], math.prod(shape)), _READ, (1,), **_SAFE)
            scope.set([value], [retype(flat.reshape(shape), value.aval.shape)])
        return moved

    def _shape(self, value: Value, scope: Scope) -> tuple[Dim, ...]:
        return self._sizes.shape(value.aval.shape, scope.get(self._ragged[value]))


# JAX cannot tell that a slice of one symbolic size fits in an array of another.
_WRITE = lax.ScatterDimensionNumbers((), (0,), (0,))
_READ = lax.GatherDimensionNumbers((), (0,), (0,))
_SAFE = {"unique_indices": True, "indices_are_sorted": True, "mode": "clip"}


def _places(start: Any, size: Dim) -> Any:
    return start + lax.broadcasted_iota(start.dtype, (size, 1), 0)


def recording(node: Node, tapes: Mapping[Block, Tape]) -> tuple[list[Node], dict[Tape, Value]]:
    """Nodes that do what `node` does and fill the tapes of its blocks, and the full tapes."""
    mine = _tapes_in(node, tapes)
    if not mine:
        return [node], {}
    unknown = [tape for tape in mine if tape.visits is None]
    counts = [Value() for _ in unknown]
    nodes: list[Node] = [_counting(node, tapes, unknown, counts)] if unknown else []
    counted = dict(zip(unknown, counts))
    states = {tape: Value() for tape in mine}
    for tape, state in states.items():
        inputs = [counted[tape]] if tape in counted else []
        nodes.append(Op(lambda n=None, tape=tape: [tape.allocate(n)], inputs, [state]))
    nodes.append(_threaded(node, tapes, states, Tape.push))
    for tape in unknown:
        full, states[tape] = states[tape], Value()
        nodes.append(Op(_checker(tape, node), [full], [states[tape]]))
    return nodes, states


def _counting(
    node: Node, tapes: Mapping[Block, Tape], unknown: Sequence[Tape], counts: list[Value]
) -> Op:
    cursors = {tape: Value() for tape in unknown}
    start = Op(lambda: [tape.start() for tape in unknown], [], list(cursors.values()))
    inputs = list(dict.fromkeys([*node.inputs, *captured(node)]))
    block = Block(inputs, [start, _threaded(node, tapes, cursors, Tape.count)])
    block = pruned(block, list(cursors.values()), reporting=False)
    return Op(lambda *arrays: call(block, Scope(), *arrays), inputs, counts)


def _checker(tape: Tape, node: Node) -> Callable[[Any], list[Any]]:
    message = (
        "this loop made many more trips when it was recorded for its gradient than when it was "
        "counted, because rounding decides when it ends; pass `checkpoints` to `barejax.grad`",
    )
    failure = Failure(RuntimeError, message, jax_internals.equation_location(node.equation))

    def check(state: Any) -> list[Any]:
        effects.raise_if(tape.overflowed(*state), failure)
        return [state]

    return check


def _tapes_in(node: Node, tapes: Mapping[Block, Tape]) -> list[Tape]:
    found = []
    for block in node.blocks:
        found += [tapes[block]] if block in tapes else []
        found += [tape for inner in block.nodes for tape in _tapes_in(inner, tapes)]
    return found


def _threaded(
    node: Node,
    tapes: Mapping[Block, Tape],
    states: dict[Tape, Value],
    visit: Callable[[Tape, Value, Value], Op],
) -> Node:
    """A copy of `node` through which the `states` of tapes pass. Updates `states`."""
    mine = [tape for tape in _tapes_in(node, tapes) if tape in states]
    if not mine:
        return node

    def copy(block: Block, current: dict[Tape, Value]) -> Block:
        nodes = [_threaded(inner, tapes, current, visit) for inner in block.nodes]
        if (tape := tapes.get(block)) in current:
            before, current[tape] = current[tape], Value()
            nodes.append(visit(tape, before, current[tape]))
        return Block(list(block.params), nodes, list(block.results))

    outputs = {tape: Value() for tape in mine}
    if isinstance(node, Branch):
        blocks = []
        for block in node.blocks:
            current = dict(states)
            blocks.append(copy(block, current))
            blocks[-1].results += [current[tape] for tape in mine]
        node = replace(node, blocks=blocks, outputs=[*node.outputs, *outputs.values()])
    else:
        assert isinstance(node, Loop)
        params = {tape: Value() for tape in mine}
        current = dict(params)
        node = replace(node.copy(), body=copy(node.body, current))
        for tape in mine:
            node.carry(states[tape], params[tape], current[tape], outputs[tape])
    states.update(outputs)
    return node


class Playback:
    """The full tapes, and how far the backward sweep has unwound each."""

    def __init__(self, arrays: Mapping[Tape, Any], cursors: dict[Tape, Cursor]) -> None:
        self._arrays = arrays
        self._cursors = cursors

    def pop(self, tape: Tape, scope: Scope) -> None:
        self._cursors[tape] = tape.pop(self._arrays[tape], self._cursors[tape], scope)

    def cursors(self, tapes: Sequence[Tape]) -> list[Cursor]:
        return [self._cursors[tape] for tape in tapes]

    def move(self, tapes: Sequence[Tape], cursors: Sequence[Cursor]) -> None:
        self._cursors.update(zip(tapes, cursors))

    def copy(self) -> "Playback":
        return Playback(self._arrays, dict(self._cursors))
