"""The loops of recursive filters, in the transposed direct form II that SciPy's states have.

A state is kept as separate numbers wherever their count allows, so that they stay in registers.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.state.values import Contents

# Takes samples and a state, whose first axes are the filter's own, and gives the same after it.
Filter: TypeAlias = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
_Delays: TypeAlias = list[jax.Array]

_MOST_SEPARATE_DELAYS = 16
_SECTIONS_IN_A_PASS = 4  # Each takes seven registers, of the 32 that a small processor has.
_MOST_SEPARATE_SECTIONS = 16


def along(axis: int, run: Filter, x: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Runs a filter along `axis`. The axes before it are loops around the filter's own, and those
    after it are filtered side by side, so that the samples are read in the order of memory."""
    if not axis:
        return run(x, state)
    return lax.map(lambda pair: along(axis - 1, run, *pair), (x, state))


def direct(b: Contents, a: Contents, x: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One filter with `a[0] == 1`, whose `b` and `a` have one item more than `state` has rows."""
    order = state.shape[0]
    if isinstance(order, int) and order <= _MOST_SEPARATE_DELAYS:
        y, (delays,) = _cascade([(b, a)], x, [list(state)])
        return y, jnp.stack(delays)
    column = (order, *[1] * (x.ndim - 1))
    forward, back = jnp.reshape(b[1:], column), jnp.reshape(-a[1:], column)

    def step(delays: jax.Array, sample: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The last delay stays 0, so that all the others have one to take over from."""
        output = delays[0] + b[0] * sample
        rest = delays[1:] + forward * sample[None] + back * output[None]
        return jnp.concatenate([rest, zero]), output

    zero = jnp.zeros((1, *state.shape[1:]), state.dtype)
    final, y = lax.scan(step, jnp.concatenate([state, zero]), x)
    return y, final[:-1]


def sections(sos: Contents, x: jax.Array, state: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Filters of second order in a row. `state` has the shape `(len(sos), 2, *x.shape[1:])`."""
    count = sos.shape[0]
    if not isinstance(count, int) or count > _MOST_SEPARATE_SECTIONS:
        return lax.scan(lambda y, own: direct(own[0][:3], own[0][3:], y, own[1]), x, (sos, state))
    finals: list[_Delays] = []
    for group in np.array_split(np.arange(count), -(-count // _SECTIONS_IN_A_PASS)):
        stages = [(sos[k, :3], sos[k, 3:]) for k in group.tolist()]
        x, delays = _cascade(stages, x, [list(state[k]) for k in group.tolist()])
        finals += delays
    return x, jnp.stack([jnp.stack(delays) for delays in finals])


def _cascade(
    stages: Sequence[tuple[Contents, Contents]], x: jax.Array, states: list[_Delays]
) -> tuple[jax.Array, list[_Delays]]:
    """One pass over the samples, through each of the filters `(b, a)` in turn."""
    steps = [functools.partial(_step, list(b), list(-a)) for b, a in stages]

    def step(states: list[_Delays], sample: jax.Array) -> tuple[list[_Delays], jax.Array]:
        after = []
        for stage, delays in zip(steps, states):
            sample, delays = stage(sample, delays)
            after.append(delays)
        return after, sample

    states, y = lax.scan(step, states, x)
    return y, states


def _step(
    forward: Sequence[Contents], back: Sequence[Contents], sample: jax.Array, delays: _Delays
) -> tuple[jax.Array, _Delays]:
    """The output's term comes last in each sum, since the next sample has to wait for it."""
    output = delays[0] + sample * forward[0]
    fed = [delay + sample * b for delay, b in zip(delays[1:], forward[1:])]
    fed.append(sample * forward[-1])
    return output, [part + output * a for part, a in zip(fed, back[1:])]
