"""A circuit's amplitudes in plain JAX, which can be differentiated in any mode and to any order.

It is several times slower than the simulator, and going back through it keeps many states.
"""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum import steps
from barejax.quantum.program.circuit import Circuit
from barejax.quantum.program.opaque import Arrays
from barejax.quantum.program.tape import State, Tape, part
from barejax.quantum.steps import INTEGERS, REALS, Kind


def amplitudes(circuit: Circuit, start: State, arguments: Arrays, ranks: Sequence[int]) -> Arrays:
    """It has derivatives by `start`, and through the parameters of these `ranks`."""
    tape = Tape(circuit, arguments)
    parameters = tape.parameters(arguments, ranks)
    reals = tape.reals + (parameters - lax.stop_gradient(parameters))
    places = jnp.arange(1 << circuit.register.wires, dtype=np.int32)
    state = lax.complex(*start) if start else (places == 0) + 0j * reals[0].astype(reals.dtype)
    widths = sorted({steps.dense_wires(gate) for gate in circuit.gates} - {0})

    def advance(row: Array, state: Array) -> Array:
        flips, sides, controls, values, kind = part(tape.integers, row * INTEGERS, INTEGERS)

        def step(state: Array) -> Array:
            given = part(reals, row * REALS, REALS)
            turn = tape.rate(row) * given[steps.ANGLE]
            generator = lax.complex(given[:-1:2], given[1:-1:2])
            turned = jnp.cos(turn) * np.array([1, 0, 1, 0], reals.dtype) + jnp.sin(turn) * generator
            own, other, *on_side_1 = jnp.where(tape.is_kind(row, Kind.HALVES), turned, generator)
            side = lax.population_count(places & sides) & 1
            own, other = (jnp.where(side == 1, *x) for x in zip(on_side_1, (own, other)))
            new = own * state + other * _at(state, places ^ flips)
            return jnp.where((places ^ side * flips) & controls == values, new, state)

        def dense(width: int, state: Array) -> Array:
            parts = part(reals, row * REALS, 2 * 4**width).reshape(1 << width, 1 << width, 2)
            sign = jnp.where(tape.is_kind(row, Kind.CONJUGATED), -1, 1)
            matrix = lax.complex(parts[..., 0], sign * parts[..., 1])
            picked, offsets = jnp.zeros_like(places), jnp.zeros(1, np.int32)
            for bit in (tape.word(row + 1 + k, steps.SIDES) for k in range(width)):
                picked = 2 * picked + (places & bit != 0)
                offsets = jnp.stack([offsets, offsets | bit], axis=1).reshape(-1)
            terms = _at(matrix, picked) * _at(state, (places & ~flips)[:, None] | offsets)
            return jnp.where(places & controls == values, terms.sum(axis=1), state)

        if not widths:
            return step(state)
        width = jnp.sum(lax.population_count(flips) >= np.array(widths), dtype=np.int32)
        choice = jnp.where(tape.is_kind(row, Kind.DENSE), 1 + width, kind != 0)
        return lax.switch(choice, [lambda x: x, step, *(partial(dense, k) for k in widths)], state)

    state = lax.fori_loop(np.int32(0), tape.count, advance, state)
    return [state.real, state.imag]


def _at(array: Array, places: Array) -> Array:
    return array.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
