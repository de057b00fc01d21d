"""The backward sweep of a loop in bounded memory, by Griewank's binomial checkpointing.

With `k` states kept, `comb(k + r, r)` trips are reversed by running none more than `r` more times.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import lax

from barejax.autodiff.cotangents import Cotangent, unused, with_flag
from barejax.autodiff.graph import Value
from barejax.autodiff.nested_steps import LoopStep, pick
from barejax.autodiff.reading import at
from barejax.autodiff.running import index, row, while_loop, with_row
from barejax.autodiff.steps import Rerun, Sweep
from barejax.core.jax_internals import ClosedJaxpr, core


def stride(trips: Any, states: Any) -> Any:
    """How far to run before keeping a state, with `states` for `trips`, the present one too."""
    length, k = trips.astype(jnp.float32), states.astype(jnp.float32)

    def more(carry: Any) -> Any:
        repeats, _, reach = carry
        return repeats + 1, reach, reach * (k + repeats + 1) / (repeats + 1)

    first = jnp.float32(1), jnp.float32(1), k + 1
    repeats, reach, _ = lax.while_loop(lambda c: (c[2] < length) & (k > 1), more, first)
    best = jnp.minimum(reach, length - reach * k / (k + repeats - 1))
    return jnp.where(states > 1, jnp.clip(index(best + 0.5), 1, trips - 1), trips - 1)


def reverse_trips(advance: Any, retreat: Any, state: Any, totals: Any, trips: Any, k: int) -> Any:
    """Applies `retreat(trip, state, totals)` for each trip from the last to the first."""

    def keep(kept: Any, top: Any, trip: Any, state: Any) -> Any:
        return [with_row(store, top, x) for store, x in zip(kept, [trip, *state])]

    def last_trip(carry: Any) -> Any:
        left, top, kept, totals = carry

        def run_on(carry: Any) -> Any:
            trip, state, top, kept = carry
            goal = trip + stride(left - trip, k - top)
            trip, state = while_loop(
                lambda c: c[0] < goal, lambda c: (c[0] + 1, advance(*c)), (trip, state)
            )
            # The last trip is reversed at once, so its state need not be kept.
            top, kept = lax.cond(
                trip < left - 1,
                lambda: (top + 1, keep(kept, top + 1, trip, state)),
                lambda: (top, kept),
            )
            return trip, state, top, kept

        start, *state = (row(store, top) for store in kept)
        trip, state, new_top, kept = while_loop(
            lambda c: c[0] < left - 1, run_on, (start, state, top, kept)
        )
        return trip, new_top - index(start == trip), kept, retreat(trip, state, totals)

    kept = [lax.empty((k, *x.shape), x.dtype) for x in [index(0), *state]]
    carry = trips, index(0), keep(kept, index(0), index(0), state), totals
    return while_loop(lambda c: c[0] > 0, last_trip, carry)[-1]


@dataclass(eq=False)
class CheckpointedLoop(LoopStep):
    outer: list[Value]  # All that the body uses from outside.
    trip: ClosedJaxpr  # From those and the body's parameters to its results.
    advance: ClosedJaxpr  # The same, where it is not to be differentiated.
    states: int
    rerun: Rerun

    def pull(self, sweep: Sweep) -> None:
        loop, scope = self.node, sweep.scope
        carries, params = len(loop.initial), [*self.outer, *loop.body.params]
        trips = index(loop.length) if self.trips is None else scope[self.trips]
        stacks = {k: sweep.sums.pop(loop.outputs[k], None) for k in self.stacked}
        slots, rows = pick(loop.body.params, self.slots), pick(loop.body.params, self.scanned)
        varied = [value in {*self.shared, *slots, *rows} for value in params]

        def place(trip: Any) -> Any:
            return trips - 1 - trip if loop.reverse else trip

        def arguments(trip: Any, state: Any) -> list[Any]:
            scanned = [row(array, place(trip)) for array in scope.get(loop.scanned)]
            return [*scope.get(self.outer), *state, *scanned]

        def advance(trip: Any, state: Any) -> Any:
            return core.jaxpr_as_fun(self.advance)(*arguments(trip, state))[:carries]

        def retreat(trip: Any, state: Any, carry: Any) -> Any:
            totals, scanned = carry
            seeds = dict(zip(self.slots, totals))
            for k, stack in stacks.items():
                seeds[k] = stack and Cotangent(row(stack.array, place(trip)), stack.used)
            shared = dict(zip(self.shared, totals[len(slots) :]))
            found = self.rerun(
                self.trip,
                arguments(trip, state),
                varied,
                [seeds.get(k) for k in range(len(loop.outputs))],
                [shared.get(value) for value in params],
            )
            sums = {value: total or unused(value.aval) for value, total in zip(params, found)}
            totals = [with_flag(sums[value], True) for value in [*slots, *self.shared]]
            return totals, [with_row(x, place(trip), sums[v].array) for x, v in zip(scanned, rows)]

        totals = self.blanks.take(sweep, [*pick(loop.outputs, self.slots), *self.shared])
        scanned = [unused(value.aval).array for value in pick(loop.inputs, self.scanned)]
        initial = [jnp.asarray(array) for array in scope.get(loop.initial)]
        carry = [with_flag(total, True) for total in totals], scanned
        with at(loop.equation):
            totals, scanned = reverse_trips(advance, retreat, initial, carry, trips, self.states)
        targets = [*pick(loop.inputs, self.slots), *self.shared, *pick(loop.inputs, self.scanned)]
        terms = [*totals, *map(Cotangent, scanned)]
        sweep.add(targets, [t if v in self.inputs else None for v, t in zip(targets, terms)])
