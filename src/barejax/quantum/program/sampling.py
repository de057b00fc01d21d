"""Draws shots. Measurements that can be made together share theirs, and so stay correlated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.core.errors import caller_location
from barejax.core.jax_internals import Dim
from barejax.quantum import gates
from barejax.quantum.primitives import Wire, are_constant
from barejax.quantum.program import measurements, observables
from barejax.quantum.program.measurements import Measurement
from barejax.quantum.program.observables import Factor, Matrix, Term
from barejax.quantum.program.opaque import NoDerivative, OpaqueFunction
from barejax.quantum.program.states import FinalState

_Plan = Callable[
    [], Array | int
]  # Gives the shots of a measurement, once every setting has been drawn.

_TO_Z = {"X": gates.FIXED["H"], "Y": gates.FIXED["H"] @ gates.FIXED["Sdg"]}
_MANY_WORDS = 6  # A sum of so many has shots of its own, and a loop in place of code for each.


@dataclass
class _Setting:
    """A basis in which the whole register is sampled."""

    claims: dict[Wire, object] = field(default_factory=dict)  # By wire.
    rotations: list[Factor] = field(default_factory=list)
    numbers: Any = None

    def join(self, claims: dict[Wire, object], rotations: Sequence[Factor]) -> bool:
        if any(self.claims.get(wire, claim) != claim for wire, claim in claims.items()):
            return False
        self.rotations += [
            rotation
            for rotation in rotations
            if not are_constant(rotation.wires) or rotation.wires[0] not in self.claims
        ]
        self.claims |= claims
        return True


def can_share_shots(terms: Sequence[Term]) -> bool:
    """Whether no wire is needed in two bases, as far as static wires show."""
    claims: dict[Wire, object] = {}
    for factor in (factor for term in terms for factor in term.factors):
        claim = factor.letter or id(factor)
        for wire in factor.wires:
            if claims.setdefault(wire if are_constant(wire) else id(wire), claim) != claim:
                return False
    return True


def _eigenbasis(factor: Factor) -> tuple[Matrix, Matrix | None]:
    """The eigenvalues, and the matrix that takes their vectors to the computational basis."""
    if factor.letter:
        return np.array([1.0, -1.0]), _TO_Z.get(factor.letter)
    values: Matrix
    vectors: Matrix
    if are_constant(factor.matrix):
        values, vectors = np.linalg.eigh(factor.matrix)
    else:
        refusal = NoDerivative(
            "samples have no derivative by the matrix of an observable",
            "Take `qml.expval` or `qml.var`, in a QNode that returns no samples.",
            caller_location(),
        )
        types = [
            jax.core.ShapedArray(x.shape, x.dtype) for x in jax.eval_shape(_eigh, factor.matrix)
        ]
        values, vectors = OpaqueFunction("eigh", _eigh, types, refusal)(factor.matrix)
    return values, vectors.conj().T


def _eigh(matrix: Array) -> list[Array]:
    return list(jnp.linalg.eigh(matrix))


class Sampler:
    """Draws the shots of several measurements from one state."""

    def __init__(self, state: FinalState, key: Array, shots: Dim) -> None:
        self._state, self._key, self._shots = state, key, shots
        weights = jax.eval_shape(state.weights)
        self._qubits, self._dtype = observables.qubits_of(weights), weights.dtype
        self._settings: list[_Setting] = []
        self._loops = 0

    def shots_of(self, wanted: Sequence[Measurement]) -> list[Any]:
        """For each measurement, what `measurements.sampled_reading` takes."""
        plans = [self._plan(measurement) for measurement in wanted]
        for number, setting in enumerate(self._settings):
            setting.numbers = self._draw(setting, jax.random.fold_in(self._key, number))
        return [plan() for plan in plans]

    def _plan(self, measurement: Measurement) -> _Plan:
        values, wires, terms = measurement.values, measurement.wires, measurement.terms
        if values is not None:
            number = measurements.as_number(values) if isinstance(values, list) else values
            return lambda: jnp.broadcast_to(number, (self._shots,))
        if wires is not None:
            claim = id(measurement) if measurement.basis else "Z"
            setting = self._setting_for([(wires, claim)], measurement.basis)
            return lambda: observables.bits_at(setting.numbers, wires, self._qubits)
        assert terms is not None
        words = list(filter(observables.is_pauli_word, terms))
        if measurement.kind == "expval" and len(words) >= _MANY_WORDS:
            rest = self._plan(
                measurement._replace(
                    terms=tuple(x for x in terms if not observables.is_pauli_word(x))
                )
            )
            self._loops += 1
            total = self._of_many_words(
                words, jax.random.fold_in(self._key, np.int32(-self._loops))
            )
            return lambda: total + rest()
        together = [[term] for term in terms] if measurement.kind == "expval" else [list(terms)]
        plans = [self._plan_terms(group) for group in together]
        return lambda: sum(plan() for plan in plans)

    def _of_many_words(self, words: Sequence[Term], key: Array) -> Array:
        """The shots of their sum, by a loop over groups that can be measured together."""
        bases, members = _grouped(words, self._qubits)
        masks = np.array(
            [sum(1 << self._qubits - 1 - int(x) for x in word.wires) for word in words], np.int32
        )
        weights = observables.weights_of(words).astype(self._dtype)
        rotations = jnp.asarray([np.eye(2), _TO_Z["X"], _TO_Z["Y"]])

        def add_group(total: Array, group: tuple[Any, ...]) -> tuple[Array, None]:
            def rotate(wire: Array, state: FinalState) -> FinalState:
                factor = Factor((wire,), matrix=rotations[letters[wire]])
                return jax.lax.cond(letters[wire] > 0, lambda: state.rotated(factor), lambda: state)

            letters, own, own_key = group
            state = jax.lax.fori_loop(0, self._qubits, rotate, jax.lax.stop_gradient(self._state))
            bits = self._drawn(state, own_key)[:, None] & jnp.asarray(masks)[own]
            signs = 1 - 2 * (jax.lax.population_count(bits) & 1)
            return total + jnp.sum(
                signs * jnp.where(own < 0, 0, jnp.asarray(weights)[own]), axis=1
            ), None

        groups = bases, members, jax.random.split(key, len(bases))
        return jax.lax.scan(add_group, jnp.zeros(self._shots, self._dtype), groups)[0]

    def _plan_terms(self, terms: Sequence[Term]) -> _Plan:
        factors = [factor for term in terms for factor in term.factors]
        bases = {id(factor): _eigenbasis(factor) for factor in factors}
        distinct = {
            tuple(w if are_constant(w) else id(w) for w in factor.wires): factor
            for factor in factors
        }
        rotations = [Factor(f.wires, matrix=bases[id(f)][1]) for f in distinct.values()]
        setting = self._setting_for(
            [(factor.wires, factor.letter or id(factor)) for factor in factors],
            [rotation for rotation in rotations if rotation.matrix is not None],
        )

        def value(term: Term) -> Array:
            product = jnp.full(self._shots, jnp.real(term.coefficient), self._dtype)
            for factor in term.factors:
                places = observables.bits_at(setting.numbers, factor.wires, self._qubits)
                product *= jnp.asarray(bases[id(factor)][0], product.dtype)[places]
            return product

        return lambda: sum(map(value, terms))

    def _setting_for(
        self, needs: Sequence[tuple[Sequence[Wire], object]], rotations: Sequence[Factor]
    ) -> _Setting:
        """`needs` pairs wires with the basis that they must be in."""
        if are_constant([wires for wires, _ in needs]):
            claims = {wire: claim for wires, claim in needs for wire in wires}
        else:
            claims = dict.fromkeys(range(self._qubits), object() if rotations else "Z")
        for setting in self._settings:
            if setting.join(claims, rotations):
                return setting
        self._settings.append(_Setting(claims, list(rotations)))
        return self._settings[-1]

    def _draw(self, setting: _Setting, key: Array) -> Array:
        state = self._state
        for rotation in setting.rotations:
            state = state.rotated(rotation)
        return self._drawn(state, key)

    def _drawn(self, state: FinalState, key: Array) -> Array:
        # Rounding can leave a density matrix with a weight just below zero.
        return _descend(jnp.maximum(jax.lax.stop_gradient(state.weights()), 0), key, self._shots)


def _grouped(words: Sequence[Term], qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Greedy groups of words that agree wire by wire. For each group, its letter on each wire as a
    place in "ZXY", and the numbers of its words, padded with -1."""
    groups: list[tuple[dict[int, str], list[int]]] = []
    for number, word in enumerate(words):
        own = {int(factor.wires[0]): factor.letter for factor in word.factors}
        fitting = (x for x in groups if all(x[0].get(wire, y) == y for wire, y in own.items()))
        if (group := next(fitting, None)) is None:
            groups.append(group := ({}, []))
        group[0].update(own)
        group[1].append(number)
    largest = max(len(numbers) for _, numbers in groups)
    bases = [
        ["ZXY".index(letters.get(wire, "Z")) for wire in range(qubits)] for letters, _ in groups
    ]
    members = [[*numbers, *[-1] * (largest - len(numbers))] for _, numbers in groups]
    return np.array(bases, np.int32), np.array(members, np.int32)


def _descend(weights: Array, key: Array, shots: Any) -> Array:
    """Draws by blocks and then within them. One running sum would lose the small weights."""
    blocks = weights.reshape(1 << (observables.qubits_of(weights) // 2), -1)
    within = jnp.cumsum(blocks, axis=1)
    across = jnp.cumsum(within[:, -1])
    first, second = jax.random.uniform(key, (2, shots), weights.dtype)
    block = _search(lambda k: across[k], across.size, first)
    return block * blocks.shape[1] + _search(lambda k: within[block, k], blocks.shape[1], second)


def _search(running_sum: Callable[[Array | int], Array], size: int, uniform: Array) -> Array:
    """The first place whose running sum passes that share of the total. `size` is a power of 2."""

    def halve(k: Array, found: Array) -> Array:
        half = (size // 2) >> k
        return jnp.where(running_sum(found + half - 1) < target, found + half, found)

    target = (1 - uniform) * running_sum(size - 1)
    steps = np.int32(0), np.int32(size.bit_length() - 1)
    return jax.lax.fori_loop(*steps, halve, jnp.zeros(uniform.shape, np.int32))
