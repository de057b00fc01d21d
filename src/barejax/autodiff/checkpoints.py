"""Reverse mode through a loop in bounded memory, by Griewank's binomial checkpointing.

With `k` states kept, `comb(k + r, r)` iterations are reversed by running none more than `r` more
times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

from barejax.autodiff.cotangents import Cotangent, unused, with_flag
from barejax.autodiff.graph import Value
from barejax.autodiff.nested_steps import LoopStep, pick
from barejax.autodiff.reading import at
from barejax.autodiff.running import index, row, while_loop, with_row
from barejax.autodiff.steps import Rerun, Sweep
from barejax.core.jax_internals import ClosedJaxpr, core

_Totals = TypeVar("_Totals")
_State = list[Array]
# The sums of the carried and shared values, and the cotangents of the scanned arrays.
_Sums = tuple[list[Cotangent], list[Array]]


def stride(trip_count: Array, states: Array) -> Array:
    """How far to run before keeping a state, given room for `states`, the present one included."""
    length, k = trip_count.astype(jnp.float32), states.astype(jnp.float32)

    def more(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        repeats, _, reach = carry
        return repeats + 1, reach, reach * (k + repeats + 1) / (repeats + 1)

    first = jnp.float32(1), jnp.float32(1), k + 1
    repeats, reach, _ = lax.while_loop(lambda c: (c[2] < length) & (k > 1), more, first)
    best = jnp.minimum(reach, length - reach * k / (k + repeats - 1))
    return jnp.where(states > 1, jnp.clip(index(best + 0.5), 1, trip_count - 1), trip_count - 1)


def reverse_iterations(
    advance: Callable[[Array, _State], _State],
    retreat: Callable[[Array, _State, _Totals], _Totals],
    state: _State,
    totals: _Totals,
    trip_count: Array,
    k: int,
) -> _Totals:
    """Applies `retreat(i, state, totals)` for each iteration `i`, from the last to the first."""

    def keep(kept: _State, top: Array, i: Array, state: _State) -> _State:
        return [with_row(store, [top], x) for store, x in zip(kept, [i, *state])]

    def last_iteration(
        carry: tuple[Array, Array, _State, _Totals],
    ) -> tuple[Array, Array, _State, _Totals]:
        left, top, kept, totals = carry

        def run_on(
            carry: tuple[Array, _State, Array, _State],
        ) -> tuple[Array, _State, Array, _State]:
            i, state, top, kept = carry
            goal = i + stride(left - i, k - top)
            i, state = while_loop(
                lambda c: c[0] < goal, lambda c: (c[0] + 1, advance(*c)), (i, state)
            )
            # The last iteration is reversed at once, so its state need not be kept.
            top, kept = lax.cond(
                i < left - 1,
                lambda: (top + 1, keep(kept, top + 1, i, state)),
                lambda: (top, kept),
            )
            return i, state, top, kept

        start, *state = (row(store, [top]) for store in kept)
        i, state, new_top, kept = while_loop(
            lambda c: c[0] < left - 1, run_on, (start, state, top, kept)
        )
        return i, new_top - index(start == i), kept, retreat(i, state, totals)

    kept = [lax.empty((k, *x.shape), x.dtype) for x in [index(0), *state]]
    carry = trip_count, index(0), keep(kept, index(0), index(0), state), totals
    return while_loop(lambda c: c[0] > 0, last_iteration, carry)[-1]


@dataclass(eq=False)
class CheckpointedLoop(LoopStep):
    """The backward sweep of a loop that has no tape, and recomputes iterations from checkpoints."""

    outer: list[Value]  # All that the body uses from outside.
    iteration: ClosedJaxpr  # From those and the body's parameters to its results.
    advance: ClosedJaxpr  # The same, where it is not to be differentiated.
    states: int
    rerun: Rerun

    def pull(self, sweep: Sweep) -> None:
        loop, scope = self.node, sweep.scope
        carries, params = len(loop.initial), [*self.outer, *loop.body.params]
        if self.trip_count is None:
            assert loop.length is not None
            trip_count = index(loop.length)
        else:
            trip_count = scope[self.trip_count]
        stacks = {k: sweep.sums.pop(loop.outputs[k], None) for k in self.stacked}
        slots, rows = pick(loop.body.params, self.slots), pick(loop.body.params, self.scanned)
        active = [value in {*self.shared, *slots, *rows} for value in params]

        def place(i: Array) -> Array:
            return trip_count - 1 - i if loop.reverse else i

        def arguments(i: Array, state: _State) -> list[Array]:
            scanned = [row(array, [place(i)]) for array in scope.get(loop.scanned)]
            return [*scope.get(self.outer), *state, *scanned]

        def advance(i: Array, state: _State) -> _State:
            return core.jaxpr_as_fun(self.advance)(*arguments(i, state))[:carries]

        def retreat(i: Array, state: _State, carry: _Sums) -> _Sums:
            totals, scanned = carry
            seeds: dict[int, Cotangent | None] = dict(zip(self.slots, totals))
            for k, stack in stacks.items():
                seeds[k] = stack and Cotangent(row(stack.array, [place(i)]), stack.used)
            shared = dict(zip(self.shared, totals[len(slots) :]))
            found = self.rerun(
                self.iteration,
                arguments(i, state),
                active,
                [seeds.get(k) for k in range(len(loop.outputs))],
                [shared.get(value) for value in params],
            )
            sums = {value: total or unused(value.aval) for value, total in zip(params, found)}
            totals = [with_flag(sums[value], True) for value in [*slots, *self.shared]]
            return totals, [with_row(x, [place(i)], sums[v].array) for x, v in zip(scanned, rows)]

        totals = self.blanks.take(sweep, [*pick(loop.outputs, self.slots), *self.shared])
        scanned = [unused(value.aval).array for value in pick(loop.inputs, self.scanned)]
        initial = [jnp.asarray(array) for array in scope.get(loop.initial)]
        carry = [with_flag(total, True) for total in totals], scanned
        with at(loop.equation):
            totals, scanned = reverse_iterations(
                advance, retreat, initial, carry, trip_count, self.states
            )
        targets = [*pick(loop.inputs, self.slots), *self.shared, *pick(loop.inputs, self.scanned)]
        terms = [*totals, *map(Cotangent, scanned)]
        sweep.add(targets, [t if v in self.inputs else None for v, t in zip(targets, terms)])
