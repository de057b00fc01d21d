"""Terminal measurements. Each gives a *reading*, one array, from which its result follows.

Readings of statistics are linear in the density matrix, so that those of the branches of a circuit
can be added up, and those of shifted circuits subtracted.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.quantum.primitives import Wire, are_constant
from barejax.quantum.program import observables
from barejax.quantum.program.observables import Term
from barejax.quantum.program.states import FinalState

STATISTICS = ("expval", "var", "probs")
OF_STATE = ("state", "density_matrix", "purity", "vn_entropy", "mutual_info")
OF_SHOTS = ("sample", "counts")


class Measurement(NamedTuple):
    """A terminal measurement of `terms`, of `wires`, or of the `values` of earlier outcomes."""

    kind: str
    terms: tuple[Term, ...] | None = None
    wires: tuple[Wire, ...] | None = None
    values: Any = None  # A scalar, or a list of bits.
    basis: tuple[observables.Factor, ...] = ()  # Applied before `wires` are looked at.
    setting: Any = None  # The `Outcomes` of counts, the dtype of samples, or an `Entropy`.


@dataclass(frozen=True)
class Entropy:
    """The options of an entropy measurement, and its formulas."""

    log_base: float | None
    first_wires: int  # For mutual information: how many of the wires make the first subsystem.

    def of(self, density: Array) -> Array:
        weights = jnp.linalg.eigvalsh(density)
        weights = lax.select(weights > 0, weights, jnp.ones_like(weights))
        return -jnp.sum(weights * jnp.log(weights)) / math.log(self.log_base or math.e)

    def shared_in(self, density: Array) -> Array:
        first = 1 << self.first_wires
        blocks = density.reshape((first, len(density) // first) * 2)
        parts = jnp.trace(blocks, axis1=1, axis2=3), jnp.trace(blocks, axis1=0, axis2=2)
        return sum(map(self.of, parts)) - self.of(density)


@dataclass(frozen=True)
class Outcomes:
    """What is counted: strings of `width` bits, or else `numbers`."""

    width: int
    numbers: tuple[float, ...]
    keeps_zeros: bool

    def __len__(self) -> int:
        return len(self.numbers) or 1 << self.width

    def key(self, place: int) -> str | float:
        return self.numbers[place] if self.numbers else format(place, f"0{self.width}b")

    def place(self, key: str | float) -> int:
        if key in self.numbers:
            return self.numbers.index(key)
        if not isinstance(key, str) or len(key) != self.width or key.strip("01"):
            raise KeyError(key)
        return int(key, 2)


class Counts(Mapping[str | float, Array]):
    """The result of `qml.counts`.

    Inside compiled code, a count for every outcome. Its caller gets PennyLane's dict.
    """

    def __init__(self, outcomes: Outcomes, histogram: Array) -> None:
        self.outcomes, self.histogram = outcomes, histogram

    def __getitem__(self, key: str | float) -> Array:
        return self.histogram[..., self.outcomes.place(key)]

    def __iter__(self) -> Iterator[str | float]:
        return map(self.outcomes.key, range(len(self)))

    def __len__(self) -> int:
        return len(self.outcomes)


def _rebuilt_counts(outcomes: Outcomes, leaves: Sequence[Any]) -> Any:
    (histogram,) = leaves
    if not isinstance(histogram, np.ndarray | jax.Array) or not are_constant(histogram):
        return Counts(outcomes, histogram)
    histogram = np.asarray(histogram)
    if histogram.ndim > 1:
        return [_rebuilt_counts(outcomes, [row]) for row in histogram]
    places = range(len(outcomes)) if outcomes.keeps_zeros else np.flatnonzero(histogram)
    return {outcomes.key(int(place)): histogram[place] for place in places}


jax.tree_util.register_pytree_node(Counts, lambda x: ([x.histogram], x.outcomes), _rebuilt_counts)


def as_number(bits: ArrayLike | list[ArrayLike]) -> Array:
    """The first of a list of bits is the highest."""
    number = jnp.int32(0)
    for bit in bits if isinstance(bits, list) else [bits]:
        number = 2 * number + jnp.asarray(bit).astype(np.int32)
    return number


def outcome_count(measurement: Measurement) -> int:
    bits = measurement.values if measurement.wires is None else measurement.wires
    return 1 << (len(bits) if isinstance(bits, list | tuple) else 1)


def exact_reading(measurement: Measurement, state: FinalState) -> Array:
    kind, terms, wires = measurement[:3]
    if measurement.values is not None:
        weight = state.weights().sum()
        if kind == "probs":
            return weight * (
                jnp.arange(outcome_count(measurement)) == as_number(measurement.values)
            )
        value = jnp.asarray(measurement.values, weight.dtype)
        return weight * (value if kind == "expval" else jnp.stack([value, value**2]))
    if terms is not None:
        return state.expectation(terms) if kind == "expval" else state.first_two_moments(terms)
    assert wires is not None
    if kind == "state":
        return state.whole
    if kind == "probs":
        for factor in measurement.basis:
            state = state.rotated(factor)
        return observables.by_wires(state.weights(), wires).sum(axis=1)
    return state.reduced(wires)


def sampled_reading(measurement: Measurement, shots: Array, dtype: np.dtype) -> Array:
    """`shots` has, for each, the value of the observable, or the number that the bits make."""
    kind, count = measurement.kind, shots.shape[0]
    has_bits = measurement.wires is not None or isinstance(measurement.values, list)
    if kind == "sample" and has_bits:
        places = np.arange(outcome_count(measurement).bit_length() - 1, dtype=np.int32)[::-1]
        return ((shots[:, None] >> places) & 1).astype(int)
    if kind == "sample":
        return shots.astype(int) if shots.dtype == bool else shots
    if kind == "probs":
        return _histogram(shots, outcome_count(measurement)).astype(dtype) / count
    if kind == "counts":
        numbers = np.array(measurement.setting.numbers)
        if numbers.size:
            shots = jnp.searchsorted((numbers[1:] + numbers[:-1]) / 2, shots.astype(dtype))
        return _histogram(shots, len(measurement.setting))
    values = shots.astype(dtype)
    return values.mean() if kind == "expval" else jnp.stack([values.mean(), (values**2).mean()])


def _histogram(numbers: Array, size: int) -> Array:
    return jnp.zeros(size, int).at[numbers.astype(np.int32)].add(1, mode="clip")


def result(measurement: Measurement, reading: Array) -> Array | Counts:
    match measurement.kind:
        case "var":
            return reading[1] - reading[0] ** 2
        case "counts":
            return Counts(measurement.setting, reading)
        case "purity":
            return jnp.sum(observables.squared(reading))
        case "vn_entropy":
            return measurement.setting.of(reading)
        case "mutual_info":
            return measurement.setting.shared_in(reading)
        case "sample" if measurement.setting is not None:
            return reading.astype(measurement.setting)
    return reading
