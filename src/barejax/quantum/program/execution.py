"""Executes one call of a traced QNode: chooses how to run it, and gives it its derivative."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff import differentiable
from barejax.autodiff.reading import all_equations
from barejax.core import effects
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import core
from barejax.core.sites import Failure
from barejax.quantum.program import adjoint, measurements, shifts
from barejax.quantum.program.circuit import NO_SEED, Circuit, failure, is_users_report
from barejax.quantum.program.measurements import Measurement
from barejax.quantum.program.opaque import Arrays, NoDerivative, OpaqueFunction
from barejax.quantum.program.sampling import Sampler
from barejax.quantum.program.states import final_state

MOST_OUTCOMES = 24  # Of a mean, which takes a run for each combination of them.
_FEW_OUTCOMES = 6  # With more, a gradient runs each combination again and does not keep its state.
_MOST_ATTEMPTS = 1_000_000
_TOO_MANY = f"the mean over all outcomes is taken for at most {MOST_OUTCOMES} measurements"
_ONE_RUN = 'Use shots, or `mcm_method="single-branch-statistics"` to follow one random run.'

ADJOINT, SHIFT = "adjoint", "parameter-shift"
# For each entry of the shots the results of the measurements, and the classical values.
Results = tuple[list[list[Array | measurements.Counts]], list[Array]]
Method = str | shifts.Rule | NoDerivative  # A rule is one of finite differences.


@dataclass(frozen=True)
class CircuitCall:
    """What one call of a QNode computes: its circuit, and what is measured at its end."""

    circuit: Circuit
    preparation: Circuit | None  # Its results are the parts of the state to start from.
    # From the results of the circuit: the measurements, and the classical values returned.
    unpack: Callable[[Arrays], tuple[list[Measurement], list[Array]]]
    kinds: tuple[str, ...]  # Of the measurements.
    # It returns plain values or a pure state, or outcomes steer a loop. With measurements in a
    # circuit, PennyLane's own devices allow none of these.
    is_one_run: bool


@dataclass(frozen=True)
class Settings:
    """How a QNode asks to be run and differentiated."""

    shots: tuple[Any, ...]  # Integers or symbolic sizes. Empty for exact results.
    method: Method
    averages: bool | None  # Over the outcomes of measurements. None leaves the choice to us.
    draw: Callable[[Arrays], Array]  # Gives a new seed.


def execute(call: CircuitCall, settings: Settings, arguments: Arrays) -> Results:
    execution = _Execution(call, settings, arguments)
    if not call.circuit.measurements:
        readings, results = execution.unitary()
    elif _takes_mean(call, settings):
        readings, results = execution.averaged()
    else:
        readings, results = execution.sampled()
    wanted, values = call.unpack(results)
    finished = map(measurements.result, itertools.cycle(wanted), readings)
    return [list(itertools.islice(finished, len(wanted))) for _ in settings.shots or [0]], values


def _takes_mean(call: CircuitCall, settings: Settings) -> bool:
    """Whether the results are the mean over all outcomes, and not those of random runs."""
    count, cause = call.circuit.most_outcomes, None
    if settings.shots or count == 0:
        return not settings.shots
    if settings.averages is False or (call.is_one_run and not settings.averages):
        return False
    if call.is_one_run:
        cause = (
            "there is no mean of plain values or of a pure state, nor where outcomes steer a loop"
        )
    elif count is not None and count > MOST_OUTCOMES:
        cause = f"{_TOO_MANY}, and this circuit makes {count}"
    if cause:
        raise CompileError(cause, caller_location(), _ONE_RUN)
    return True


def _impossible() -> Failure:
    message = ("the outcome that the circuit postselects has probability zero, or next to it",)
    return failure(message, None, "Postselect an outcome that can happen.")


def _as_key(seed: Any) -> Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


class _Execution:
    """Runs one call. Its readings are listed by entry of the shots, and then by measurement."""

    def __init__(self, call: CircuitCall, settings: Settings, arguments: Arrays) -> None:
        self._call, self._settings, self._arguments = call, settings, list(arguments)
        self._circuit = call.circuit
        self._start = call.preparation.results(arguments) if call.preparation else []

    def unitary(self) -> tuple[Arrays, Arrays]:
        results = self._circuit.results(self._arguments)
        seed = self._settings.draw(self._arguments) if self._settings.shots else NO_SEED
        return self._readings(self._circuit, self._arguments, results, seed), results

    def averaged(self) -> tuple[Arrays, Arrays]:
        forced, count = self._circuit.forced, self._circuit.most_outcomes

        def branch(outcomes: Any) -> tuple[list[Array], list[Array]]:
            arguments = [*self._arguments, jnp.asarray(outcomes, np.int32)]
            *results, used = forced.results(arguments)
            readings = self._readings(forced, arguments, results, NO_SEED, with_norm=True)
            # A branch that makes fewer measurements is met several times, and counted once.
            return [jnp.where(outcomes >> used == 0, reading, 0) for reading in readings], results

        def add(outcomes: Array, totals: list[Array]) -> list[Array]:
            is_few = count is not None and count <= _FEW_OUTCOMES
            readings = (branch if is_few else jax.checkpoint(branch))(outcomes)[0]
            return [x + y for x, y in zip(totals, readings)]

        if count == 0:
            (*totals, norm), results = branch(np.int32(0))
        else:
            zeros, results = jax.tree.map(jnp.zeros_like, jax.eval_shape(branch, np.int32(0)))
            stop = 1 << (self._deepest_branch() if count is None else np.int32(count))
            *totals, norm = differentiable(lambda: lax.fori_loop(np.int32(0), stop, add, zeros))()
        if any(map(is_users_report, all_equations(self._circuit.jaxpr))):
            self._report()
        effects.raise_if(norm == 0, _impossible())
        is_amplitude = (kind == "state" and not forced.is_mixed for kind in self._call.kinds)
        return [x / (jnp.sqrt(norm) if k else norm) for x, k in zip(totals, is_amplitude)], results

    def _deepest_branch(self) -> Array:
        """The most measurements that any branch makes, where loops leave that to the run."""
        arguments = lax.stop_gradient(self._arguments)

        def look(state: tuple[Array, Array]) -> tuple[Array, Array]:
            used = self._circuit.forced.results([*arguments, state[0]])[-1]
            effects.raise_if(used > MOST_OUTCOMES, failure((_TOO_MANY,), None, _ONE_RUN))
            return state[0] + 1, jnp.maximum(state[1], used)

        return lax.while_loop(lambda x: x[0] < 1 << x[1], look, (jnp.int32(0), jnp.int32(0)))[1]

    def _report(self) -> None:
        """Prints and raises as one run would."""
        inputs = lax.stop_gradient([*self._start, *self._arguments])
        self._opaque_run()(self._settings.draw(inputs), *inputs)

    def sampled(self) -> tuple[Arrays, Arrays]:
        """Each shot is a run of its own. Without shots, one run gives its exact statistics."""
        shots = self._settings.shots
        seed, inputs = self._settings.draw(self._arguments), [*self._start, *self._arguments]
        run = self._opaque_run()
        if not shots:
            real, imaginary, *results = run(seed, *inputs)
            return self._read([real, imaginary], results, NO_SEED), results

        def shot(seeds: Array) -> tuple[Arrays, Arrays]:
            real, imaginary, *results = run(seeds[0], *inputs)
            sampler = Sampler(
                final_state([real, imaginary], self._circuit.is_mixed), _as_key(seeds[1]), 1
            )
            return [x[0] for x in sampler.shots_of(self._call.unpack(results)[0])], results

        found, results = lax.map(shot, jax.random.bits(_as_key(seed), (sum(shots), 2, 2), "uint32"))
        wanted = self._call.unpack([column[0] for column in results])[0]
        return self._summarised(wanted, found), results

    def _opaque_run(self) -> OpaqueFunction:
        """Takes a seed, the start and the arguments. Gives the amplitudes and the results."""
        circuit, starts, site = self._circuit, len(self._start), _impossible()
        selects = circuit.postselects

        def run(seed: ArrayLike, *inputs: Array) -> Arrays:
            def attempt(seed: ArrayLike) -> list[Array]:
                return circuit.run(seed, inputs[:starts], inputs[starts:])

            if selects and circuit.most_outcomes != 0:
                real, imaginary, chance, *results = _until_accepted(attempt, seed)
            else:
                real, imaginary, chance, *results = attempt(seed)
            if selects:
                effects.raise_if(~(chance > 0), site)
            return [real, imaginary, *results]

        refusal = NoDerivative(
            "this circuit follows random outcomes of its measurements, so it has no derivative",
            "The mean over all outcomes has one. Leave out the shots, return only statistics, and "
            "let no outcome steer a loop.",
            caller_location(),
        )
        raises = {effects.run_time_effect} if selects else set()
        types = [*circuit.amplitude_types, *circuit.jaxpr.out_avals]
        return OpaqueFunction("run", run, types, refusal, circuit.effects | raises)

    def _readings(
        self,
        circuit: Circuit,
        arguments: Arrays,
        results: Arrays,
        seed: ArrayLike,
        with_norm: bool = False,
    ) -> Arrays:
        start, method, kinds = self._start, self._settings.method, self._call.kinds
        entries = len(self._settings.shots) or 1

        def read(amplitudes: Arrays, results: Arrays, seed: ArrayLike | None) -> list[Array]:
            norm = [final_state(amplitudes, circuit.is_mixed).weights().sum()] if with_norm else []
            return [*self._read(amplitudes, results, seed), *norm]

        refusal = method if isinstance(method, NoDerivative) else None
        # No rule of shifts holds for the amplitudes themselves.
        if method == ADJOINT or refusal or set(kinds) & set(measurements.OF_STATE):
            amplitudes = adjoint.amplitudes(circuit, start, arguments, refusal=refusal)
            return read(amplitudes, results, seed)
        all_kinds = [*kinds * entries, *["expval"] * with_norm]
        smooth = [k for k, kind in enumerate(all_kinds) if kind in measurements.STATISTICS]
        amplitudes = adjoint.amplitudes(circuit, *lax.stop_gradient((start, arguments)))
        has_samples = len(smooth) < len(all_kinds)
        readings = read(amplitudes, results if has_samples else lax.stop_gradient(results), seed)

        def read_shifted(amplitudes: Arrays, others: Arrays, number: Array | None) -> Arrays:
            key = None if number is None else jax.random.fold_in(_as_key(others[0]), ~number)
            found = read(amplitudes, others[1:], None if key is None else jax.random.key_data(key))
            return [found[k] for k in smooth]

        rule = None if isinstance(method, str | NoDerivative) else method
        derivative = shifts.Shifts(circuit, len(start), read_shifted, rule)
        # It adds nothing to the readings but their derivatives.
        like = [core.ShapedArray(readings[k].shape, readings[k].dtype) for k in smooth]
        zeros = OpaqueFunction(
            "shifts", lambda *_: [jnp.zeros(x.shape, x.dtype) for x in like], like, derivative
        )
        for k, zero in zip(smooth, zeros(*start, *arguments, seed, *results)):
            readings[k] = lax.stop_gradient(readings[k]) + zero
        return readings

    def _read(self, amplitudes: Arrays, results: Arrays, seed: ArrayLike | None) -> Arrays:
        """Without a `seed`, it has the exact statistics in place of those of the shots."""
        wanted, shots = self._call.unpack(results)[0], self._settings.shots
        state = final_state(amplitudes, self._circuit.is_mixed)
        if shots and seed is not None:
            sampler = Sampler(state, _as_key(seed), sum(shots))
            return self._summarised(wanted, sampler.shots_of(wanted))
        exact = [
            jnp.zeros(())
            if x.kind in measurements.OF_SHOTS
            else measurements.exact_reading(x, state)
            for x in wanted
        ]
        return exact * (len(shots) or 1)

    def _summarised(self, wanted: Sequence[Measurement], found: Arrays) -> Arrays:
        bounds = itertools.pairwise(itertools.accumulate(self._settings.shots, initial=0))
        return [
            measurements.sampled_reading(measurement, shots[first:stop], self._circuit.dtype)
            for first, stop in bounds
            for measurement, shots in zip(wanted, found)
        ]


def _until_accepted(attempt: Callable[[ArrayLike], list[Array]], seed: ArrayLike) -> list[Array]:
    """A run is kept with the chance of its postselections, which weighs its other outcomes.

    If none is kept, the last comes back with a chance of zero.
    """

    def again(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        own, deciding = jax.random.split(jax.random.fold_in(_as_key(seed), state[0]))
        run = attempt(jax.random.key_data(own))
        is_kept = jax.random.uniform(deciding, dtype=run[2].dtype) < run[2]
        return state[0] + 1, [*run[:2], is_kept.astype(run[2].dtype), *run[3:]]

    blank = [jnp.zeros(x.shape, x.dtype) for x in jax.eval_shape(attempt, seed)]
    start = jnp.int32(0), blank
    return lax.while_loop(lambda s: (s[1][2] == 0) & (s[0] < _MOST_ATTEMPTS), again, start)[1]
