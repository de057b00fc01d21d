"""Executes one call of a traced QNode: chooses how to run it, and gives it its derivative."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.core import effects
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import core
from barejax.core.sites import Failure
from barejax.quantum.program import derivatives, measurements, observables
from barejax.quantum.program.circuit import NO_SEED, Circuit, failure
from barejax.quantum.program.measurements import Measurement
from barejax.quantum.program.opaque import Arrays, NoDerivative, OpaqueFunction
from barejax.quantum.program.sampling import Sampler

# Up to this many measurements, exact results are the mean over all their outcomes.
FEW_OUTCOMES = 10
MOST_OUTCOMES = 24
_MOST_ATTEMPTS = 1_000_000

ADJOINT, SHIFT = "adjoint", "parameter-shift"
# For each entry of the shots the results of the measurements, and the classical values.
Results = tuple[list[list[Array | measurements.Counts]], list[Array]]
Method = str | derivatives.Rule | NoDerivative  # A rule is one of finite differences.


@dataclass(frozen=True)
class CircuitCall:
    """What one call of a QNode computes: its circuit, and what is measured at its end."""

    circuit: Circuit
    preparation: Circuit | None  # Its results are the parts of the state to start from.
    # From the results of the circuit: the measurements, and the classical values returned.
    unpack: Callable[[Arrays], tuple[list[Measurement], list[Array]]]
    kinds: tuple[str, ...]  # Of the measurements.
    returns_values: bool


@dataclass(frozen=True)
class Settings:
    """How a QNode asks to be run and differentiated."""

    shots: tuple[int, ...]  # Empty for exact results.
    method: Method
    averages: bool | None  # Over the outcomes of measurements. None leaves the choice to us.
    draw: Callable[[Arrays], Array]  # Gives a new seed.


def execute(call: CircuitCall, settings: Settings, arguments: Arrays) -> Results:
    execution = _Execution(call, settings, arguments)
    if not call.circuit.measurements:
        readings, results = execution.unitary()
    elif execution.averages():
        readings, results = execution.averaged()
    else:
        readings, results = execution.sampled()
    wanted, values = call.unpack(results)
    finished = map(measurements.result, itertools.cycle(wanted), readings)
    return [list(itertools.islice(finished, len(wanted))) for _ in settings.shots or [0]], values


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

    def averages(self) -> bool:
        call, chosen, count = self._call, self._settings.averages, self._circuit.most_outcomes
        if self._settings.shots or (chosen is False and count != 0):
            return False
        needs_one_run = call.returns_values or "state" in call.kinds
        limit = MOST_OUTCOMES if chosen else FEW_OUTCOMES
        is_possible = count == 0 or (count is not None and count <= limit and not needs_one_run)
        if chosen and not is_possible:
            raise CompileError(
                f"a mean over all outcomes needs at most {limit} measurements, none of them in a "
                "`while` loop, and a circuit that returns neither their values nor its state",
                caller_location(),
                'Use shots, or `mcm_method="single-branch-statistics"` to follow one outcome.',
            )
        if count is not None and not is_possible and not needs_one_run:
            warnings.warn(
                f"{caller_location()}: this QNode makes more than {limit} measurements, so it "
                "follows one random run, where `default.qubit` gives the mean over all. Use shots, "
                'or choose with `mcm_method="deferred"` or `"single-branch-statistics"`.',
                RuntimeWarning,
                stacklevel=1,
            )
        return is_possible

    def unitary(self) -> tuple[Arrays, Arrays]:
        results = self._circuit.results(self._arguments)
        seed = self._settings.draw(self._arguments) if self._settings.shots else NO_SEED
        return self._readings(self._circuit, self._arguments, results, seed), results

    def averaged(self) -> tuple[Arrays, Arrays]:
        forced, count = self._circuit.forced, self._circuit.most_outcomes or 0

        def branch(outcomes: Any) -> tuple[list[Array], list[Array]]:
            arguments = [*self._arguments, outcomes]
            *results, used = forced.results(arguments)
            readings = self._readings(forced, arguments, results, NO_SEED, with_norm=True)
            # A branch that makes fewer measurements is met several times, and counted once.
            return [jnp.where(outcomes >> used == 0, reading, 0) for reading in readings], results

        def add(totals: list[Array], outcomes: Array) -> tuple[list[Array], None]:
            return [x + y for x, y in zip(totals, branch(outcomes)[0])], None

        if count:
            like, unknown = jax.eval_shape(branch, np.int32(0))
            results = [jnp.zeros_like(x) for x in unknown]
            zeros = [jnp.zeros_like(x) for x in like]
            *totals, norm = lax.scan(add, zeros, jnp.arange(1 << count, dtype=np.int32))[0]
        else:
            (*totals, norm), results = branch(np.int32(0))
        if self._circuit.jaxpr.effects != forced.jaxpr.effects:
            self._report()
        effects.raise_if(norm == 0, _impossible())
        kinds = self._call.kinds
        return [
            x / (jnp.sqrt(norm) if k == "state" else norm) for x, k in zip(totals, kinds)
        ], results

    def _report(self) -> None:
        """Prints and raises as one run would. The branches keep quiet, since some cannot happen."""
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
            sampler = Sampler(lax.complex(real, imaginary), _as_key(seeds[1]), 1)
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
            f"It has one without shots, if it makes at most {FEW_OUTCOMES} measurements, none of "
            "them in a `while` loop, and returns only their statistics.",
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
        adjoint = derivatives.Adjoint(circuit, len(start), projects=with_norm)

        def read(amplitudes: Arrays, results: Arrays, seed: ArrayLike) -> list[Array]:
            norm = [jnp.sum(observables.squared(lax.complex(*amplitudes)))] if with_norm else []
            return [*self._read(amplitudes, results, seed), *norm]

        def run(*inputs: Array) -> Arrays:
            return circuit.run(NO_SEED, inputs[: len(start)], inputs[len(start) :])[:2]

        derivative = method if isinstance(method, NoDerivative) else adjoint
        amplitudes = OpaqueFunction(
            "amplitudes", run, circuit.amplitude_types, derivative, circuit.effects
        )
        # No rule of shifts holds for the amplitudes themselves.
        if method == ADJOINT or derivative is method or set(kinds) & set(measurements.OF_STATE):
            return read(amplitudes(*start, *arguments), results, seed)
        readings = read(amplitudes(*start, *lax.stop_gradient(arguments)), results, seed)
        all_kinds = [*kinds * (len(self._settings.shots) or 1), *["expval"] * with_norm]
        smooth = [k for k, kind in enumerate(all_kinds) if kind in measurements.STATISTICS]

        def read_shifted(amplitudes: Arrays, others: Arrays, number: Array) -> Arrays:
            seed = jax.random.key_data(jax.random.fold_in(_as_key(others[0]), ~number))
            found = read(amplitudes, others[1:], seed)
            return [found[k] for k in smooth]

        of_start = NoDerivative(
            "with shots, a circuit has no derivative by the state that it prepares",
            "Prepare the state with gates, such as `qml.MottonenStatePreparation`.",
            caller_location(),
        )
        rule = None if isinstance(method, str | NoDerivative) else method
        shifts = derivatives.Shifts(
            circuit, len(start), read_shifted, rule, of_start if self._settings.shots else None
        )
        # It adds nothing to the readings but their derivatives by the angles.
        like = [core.ShapedArray(readings[k].shape, readings[k].dtype) for k in smooth]
        zeros = OpaqueFunction(
            "shifts", lambda *_: [jnp.zeros(x.shape, x.dtype) for x in like], like, shifts
        )
        for k, zero in zip(smooth, zeros(*start, *arguments, seed, *results)):
            readings[k] += zero
        return readings

    def _read(self, amplitudes: Arrays, results: Arrays, seed: ArrayLike) -> Arrays:
        wanted, state = self._call.unpack(results)[0], lax.complex(*amplitudes)
        if not (shots := self._settings.shots):
            return [measurements.exact_reading(measurement, state) for measurement in wanted]
        return self._summarised(wanted, Sampler(state, _as_key(seed), sum(shots)).shots_of(wanted))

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
