"""The backward sweep of a block, a branch and a loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from jax import Array, lax

from barejax.autodiff.cotangents import Cotangent, accumulate, unused, with_flag
from barejax.autodiff.graph import Block, Branch, Loop, Op, Value
from barejax.autodiff.reading import at
from barejax.autodiff.restoring import History
from barejax.autodiff.running import Scope, index, run, scan, while_loop
from barejax.autodiff.steps import BackwardStep, Maybe, Sweep
from barejax.autodiff.tapes import Tape
from barejax.autodiff.varying_sizes import Sizes
from barejax.autodiff.weights import OuterProducts

# What has a cursor for the backward sweep to pass along.
Stream = Tape | OuterProducts | History
# What the backward sweep of a loop or branch hands on: the sums, and a cursor for each tape.
_Progress = tuple[list[Cotangent], list[object]]


class Blanks:
    """Makes zero cotangents, also for values whose size only the forward sweep knows."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._extents: dict[Value, list[Value]] = {}

    def prepare(self, values: Sequence[Value]) -> list[Op]:
        """The ops to run forward, whose outputs `make` will need."""
        ops = []
        for value in values:
            if self._sizes.varies(value.aval.shape):
                op, self._extents[value] = self._sizes.measure(value)
                ops.append(op)
        return ops

    def make(self, value: Value, scope: Scope) -> Cotangent:
        if value not in self._extents:
            return unused(value.aval)
        return Cotangent(self._sizes.zeros(value.aval, scope.get(self._extents[value])), np.False_)

    def take(self, sweep: Sweep, values: Sequence[Value]) -> list[Cotangent]:
        return [t or self.make(v, sweep.scope) for t, v in zip(sweep.take(values), values)]


@dataclass(eq=False)
class Reversal:
    """The plan for the backward sweep of one block."""

    block: Block
    useful: set[Value]
    # In forward order. An op is run for the steps that come before it: it binds a size again, or
    # computes from an array that has just been restored.
    steps: list[BackwardStep | Op] = field(default_factory=list)
    tape: Tape | None = None
    recomputed: list[Op] = field(default_factory=list)
    outer_needs: list[Value] = field(default_factory=list)  # What it needs of the blocks around it.
    # Its own tape, and the tapes and products inside it.
    tapes: list[Stream] = field(default_factory=list)

    def pull(self, sweep: Sweep, results: Sequence[Value], seeds: Maybe) -> None:
        if self.tape:
            sweep.playback.pop(self.tape, sweep.scope)
        run(self.recomputed, sweep.scope)
        sweep.add(results, [t if v in self.useful else None for v, t in zip(results, seeds)])
        for step in reversed(self.steps):
            if isinstance(step, Op):
                run([step], sweep.scope)
            elif step.is_due(sweep):
                step.pull(sweep)

    def used(self, results: Sequence[Value]) -> set[Value]:
        used = set(results)
        for step in reversed(self.steps):
            if isinstance(step, BackwardStep):
                step.mark_used(used)
        return used


@dataclass(eq=False)
class ReversedBranch(BackwardStep):
    """Pulls back through the arm that the forward sweep took.

    The sums of the values that the arms use pass through them, to be updated in place.
    """

    node: Branch
    reversals: list[Reversal]
    blanks: Blanks

    def pull(self, sweep: Sweep) -> None:
        seeds = sweep.take(self.node.outputs)
        before = dict(zip(self.inputs, sweep.take(self.inputs)))
        tapes = list(dict.fromkeys(tape for reversal in self.reversals for tape in reversal.tapes))
        sure = set(self.inputs)

        def branch(reversal: Reversal) -> _Progress:
            sums = {value: total for value, total in before.items() if total}
            inner = Sweep(sweep.scope.inner(), sums, sweep.playback.copy())
            reversal.pull(inner, reversal.block.results, seeds)
            totals = self.blanks.take(inner, self.inputs)
            sure.difference_update(v for v, t in zip(self.inputs, totals) if t.used is not None)
            return [with_flag(total, True) for total in totals], inner.playback.cursors(tapes)

        branches = [partial(branch, reversal) for reversal in self.reversals]
        with at(self.node.equation):
            totals, cursors = lax.switch(sweep.scope[self.node.index], branches)
        sweep.playback.move(tapes, cursors)
        sweep.add(self.inputs, [with_flag(t, v not in sure) for v, t in zip(self.inputs, totals)])

    def mark_used(self, used: set[Value]) -> None:
        by_branch = [
            reversal.used(
                [r for r, o in zip(reversal.block.results, self.node.outputs) if o in used]
            )
            for reversal in self.reversals
        ]
        used.update(set(self.inputs).intersection(*by_branch))


@dataclass(eq=False)
class LoopStep(BackwardStep):
    """What the two ways back through a loop share. Positions count the loop's useful values."""

    node: Loop
    trip_count: Value | None  # Of a `while`.
    slots: list[int]  # Of the carried values.
    scanned: list[int]  # Of the inputs with a row for each iteration.
    stacked: list[int]  # Of the outputs with a row for each iteration.
    shared: list[Value]  # The values from outside that the body uses.
    blanks: Blanks


def pick(values: Sequence[Value], positions: Sequence[int]) -> list[Value]:
    return [values[position] for position in positions]


@dataclass(eq=False)
class ReversedLoop(LoopStep):
    """Pulls back through a loop, from its last iteration to its first, by reading a tape."""

    reversal: Reversal
    param_blanks: Blanks
    rows: list[int]  # The scanned inputs that the body's sweep reads.
    number: Value  # In the body: how many iterations come before this one.

    def pull(self, sweep: Sweep) -> None:
        loop, reversal = self.node, self.reversal
        params, tapes = loop.body.params, list(dict.fromkeys(reversal.tapes))
        sure = self._surely_used({v for v, t in sweep.sums.items() if t.used is None})
        carried = [*pick(params, self.slots), *self.shared]
        present = [k for k in self.stacked if loop.outputs[k] in sweep.sums]
        stacks = [sweep.sums.pop(loop.outputs[k]) for k in present]
        results = pick(loop.body.results, [*self.slots, *present])

        def flagged(totals: Sequence[Cotangent]) -> list[Cotangent]:
            return [with_flag(total, value not in sure) for value, total in zip(carried, totals)]

        def iteration(
            carry: tuple[Array, _Progress], rows: tuple[list[Array], list[Array]]
        ) -> tuple[tuple[Array, _Progress], list[Array]]:
            done, (totals, cursors) = carry
            slots, shared = totals[: len(self.slots)], totals[len(self.slots) :]
            inner = Sweep(
                sweep.scope.inner(), dict(zip(self.shared, shared)), sweep.playback.copy()
            )
            inner.playback.move(tapes, cursors)
            inner.scope.set(pick(params, self.rows), rows[0])
            inner.scope.set([self.number], [count - 1 - done])
            seeds = [Cotangent(array, stack.used) for array, stack in zip(rows[1], stacks)]
            reversal.pull(inner, results, [*slots, *seeds])
            state = flagged(self.param_blanks.take(inner, carried)), inner.playback.cursors(tapes)
            return (done + 1, state), [
                t.array for t in self.param_blanks.take(inner, pick(params, self.scanned))
            ]

        totals = self.blanks.take(sweep, [*pick(loop.outputs, self.slots), *self.shared])
        state = flagged(totals), sweep.playback.cursors(tapes)
        with at(loop.equation):
            if self.trip_count is None:
                assert loop.length is not None
                count = index(loop.length)
                rows = sweep.scope.get(pick(loop.inputs, self.rows)), [s.array for s in stacks]
                (_, state), stacked = scan(
                    iteration, (index(0), state), rows, loop.length, not loop.reverse
                )
            else:
                count, stacked = sweep.scope[self.trip_count], []
                _, state = while_loop(
                    lambda carry: carry[0] < count,
                    lambda carry: iteration(carry, ([], []))[0],
                    (index(0), state),
                )
        sweep.playback.move(tapes, state[1])
        targets = [*pick(loop.inputs, self.slots), *self.shared, *pick(loop.inputs, self.scanned)]
        terms = [*state[0], *map(Cotangent, stacked)]
        sweep.add(targets, [t if v in self.inputs else None for v, t in zip(targets, terms)])

    def mark_used(self, used: set[Value]) -> None:
        loop, sure = self.node, self._surely_used(used)
        used.update(loop.initial[k] for k in self.slots if loop.body.params[k] in sure)
        used.update(sure.intersection(self.shared), pick(loop.inputs, self.scanned))

    def _surely_used(self, used: set[Value]) -> set[Value]:
        """The carried and shared values whose cotangents need no flag."""
        loop = self.node
        slots = [k for k in self.slots if loop.outputs[k] in used]
        stacked = [k for k in self.stacked if loop.outputs[k] in used]
        while True:
            inside = self.reversal.used(pick(loop.body.results, [*slots, *stacked]))
            lasting = [k for k in slots if loop.body.params[k] in inside]
            if lasting == slots:
                break
            slots = lasting
        runs = isinstance(loop.length, int) and loop.length > 0
        shared = [value for value in self.shared if value in used or (runs and value in inside)]
        return {*pick(loop.body.params, slots), *shared}


@dataclass(eq=False)
class OutermostLoop(BackwardStep):
    """Starts the cursors that last for one nest of loops, and adds up its `OuterProducts`."""

    loop: BackwardStep
    products: list[OuterProducts]
    histories: list[History]

    def pull(self, sweep: Sweep) -> None:
        sweep.playback.move(self.products, [each.start() for each in self.products])
        sweep.playback.move(self.histories, sweep.scope.get(x.last for x in self.histories))
        self.loop.pull(sweep)
        for each, state in zip(self.products, sweep.playback.cursors(self.products)):
            # The loop has left a sum for the matrix, with a flag that these products have set.
            matrix = each.inputs[0]
            accumulate(sweep.sums, matrix, Cotangent(each.finish(state), sweep.sums[matrix].used))

    def mark_used(self, used: set[Value]) -> None:
        self.loop.mark_used(used)
