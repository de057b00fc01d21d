"""The adjoint method: derivatives of a circuit's amplitudes, by one sweep back through its tape.

The simulator finds those by the angle or matrix of each step. JAX takes them on through the
classical code that computed these.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.quantum import steps
from barejax.quantum.program import reference
from barejax.quantum.program.circuit import NO_SEED, Circuit
from barejax.quantum.program.opaque import Arrays, Automatic, NoDerivative, OpaqueFunction
from barejax.quantum.program.tape import ALL_PARAMETERS, State, Tape, item, with_item
from barejax.quantum.steps import Kind

_CHECKPOINT_BYTES = 256 << 20
_MOST_CHECKPOINTS = 256


def amplitudes(
    circuit: Circuit,
    start: State,
    arguments: Arrays,
    ranks: Sequence[int] = ALL_PARAMETERS,
    refusal: NoDerivative | None = None,
) -> list[Array]:
    """Of a circuit that leaves nothing to chance. Unless there is a `refusal`, they have
    derivatives by `start`, and through the parameters of these `ranks`."""

    def run(*inputs: Array) -> Arrays:
        return circuit.run(NO_SEED, inputs[: len(start)], inputs[len(start) :])[:2]

    derivative = refusal or _Adjoint(circuit, len(start), ranks)
    function = OpaqueFunction(
        "amplitudes", run, circuit.amplitude_types, derivative, circuit.effects
    )
    return function(*start, *arguments)


@dataclass(frozen=True)
class _Adjoint:
    circuit: Circuit
    starts: int
    ranks: Sequence[int]

    @property
    def plain(self) -> Automatic:
        def run(*inputs: Array) -> Arrays:
            start, arguments = inputs[: self.starts], inputs[self.starts :]
            return reference.amplitudes(self.circuit, start, arguments, self.ranks)

        return Automatic(run)

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        return self.plain.push(arguments, results, active, tangents)

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        start, tape = arguments[: self.starts], Tape(self.circuit, arguments[self.starts :])
        carried = [*results, *cotangents, tape.no_slopes()]
        if self.circuit.most_irreversible == 0:
            carried = tape.undone(carried, 0, tape.count)
        else:
            carried = _undone_from_checkpoints(tape, start, carried)
        of_start = compress(carried[2:4], active[: self.starts])
        return [*of_start, *tape.pull_back(active[self.starts :], carried[4], self.ranks)]


def _undone_from_checkpoints(tape: Tape, start: State, carried: list[Array]) -> list[Array]:
    """The state before an irreversible step is replayed from the last of a stack of saved ones.

    If they do not all fit, each new one is halfway there, so `n` such steps take `n log n` replays.
    """
    rows = jnp.arange(tape.capacity, dtype=np.int32)
    is_cut = (rows < tape.count) & (
        tape.integers[steps.KIND :: steps.INTEGERS] & Kind.IRREVERSIBLE.value != 0
    )
    numbers = jnp.cumsum(is_cut, dtype=np.int32)
    # Cut 0 is the start, then come the irreversible steps, and the rest are the end.
    cuts = (
        jnp.full(tape.capacity + 2, tape.count)
        .at[jnp.where(is_cut, numbers, 0)]
        .set(rows)
        .at[0]
        .set(0)
    )
    slots = _slot_count(tape.circuit, carried[0].nbytes * 2)

    def undo(done: Array, loop: tuple) -> tuple:
        carried, stack = loop
        cut = numbers[-1] - done
        row = item(cuts, cut)
        carried = tape.undone(carried, row + 1, item(cuts, cut + 1))

        def save(stack: tuple) -> tuple:
            saved, marks, top = stack
            left = cut - (mark := item(marks, top))
            to = mark + jnp.where(left < slots - top, 1, (left + 1) >> 1)
            state = tape.replayed([item(x, top) for x in saved], item(cuts, mark), item(cuts, to))
            saved = [with_item(x, top + 1, new) for x, new in zip(saved, state)]
            return saved, with_item(marks, top + 1, to), top + 1

        saved, marks, top = lax.while_loop(lambda x: item(x[1], x[2]) < cut, save, stack)
        before = [item(x, top) for x in saved]
        return tape.undone([*before, *carried[2:]], row, row + 1), (saved, marks, top - 1)

    first = start or tape.replayed((), 0, 0)
    saved = [with_item(lax.empty((slots, x.size), x.dtype), 0, x) for x in first]
    stack = saved, jnp.zeros(slots, np.int32), np.int32(0)
    carried = lax.fori_loop(np.int32(0), numbers[-1], undo, (carried, stack))[0]
    return tape.undone(carried, 0, cuts[1])


def _slot_count(circuit: Circuit, state_bytes: int) -> int:
    most = circuit.most_irreversible or np.iinfo(np.int32).max
    affordable = min(_CHECKPOINT_BYTES // state_bytes, _MOST_CHECKPOINTS)
    return 1 + min(most, max(most.bit_length(), affordable))
