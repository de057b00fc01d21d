"""PennyLane's operators as lists of our gates, on the wires' own labels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from pennylane.operation import Operator

from barejax.capture import adapters
from barejax.core.errors import CompileError
from barejax.quantum import gates, steps
from barejax.quantum.frontend import channels
from barejax.quantum.frontend.exponential import exponent_of, exponential
from barejax.quantum.frontend.matrices import two_level_gates
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import are_constant

_GATES = {
    qml.PauliX: "X",
    qml.PauliY: "Y",
    qml.PauliZ: "Z",
    qml.Hadamard: "H",
    qml.S: "S",
    qml.T: "T",
    qml.SX: "SX",
    qml.SWAP: gates.SWAP,
    qml.RX: "RX",
    qml.RY: "RY",
    qml.RZ: "RZ",
    qml.IsingXX: "RXX",
    qml.IsingYY: "RYY",
    qml.IsingZZ: "RZZ",
    qml.PhaseShift: gates.PHASE,
    qml.SingleExcitation: gates.EXCITATION,
    qml.DoubleExcitation: gates.EXCITATION,
    qml.Identity: gates.CHECK,
    qml.Barrier: gates.CHECK,
    qml.WireCut: gates.CHECK,
    qml.Snapshot: gates.CHECK,
}
_OBSERVABLES = (qml.ops.Sum, qml.Hermitian, qml.Projector, qml.SparseHamiltonian)
_NOT_UNITARY = (*channels.CHANNELS, qml.ops.MidMeasure, qml.ops.Conditional, *_OBSERVABLES)
_DEEPEST = 64
# On hardware, a matrix on k wires is some 4**k / 2 gates.
_MOST_HARDWARE_WIRES = 7
_MOST_RUN_TIME_HARDWARE_WIRES = 4
_TOLERANCE = 1e-4

_NOT_UNITARY_CAUSE = "the matrix of {} is not unitary"
_UNITARY_REMEDY = "Only unitary operators can be applied. An observable goes into a measurement."


def is_observable(operator: Operator) -> bool:
    return isinstance(operator, _OBSERVABLES)


def unsupported(operator: Operator) -> CompileError:
    if isinstance(operator, channels.CHANNELS):
        return adapters.unsupported(
            f"{operator.name} is a noise channel, and here only a unitary operator can stand",
            'Simulate it on "default.mixed", outside `qml.ctrl`, `qml.adjoint` and products.',
        )
    if is_observable(operator):
        return adapters.unsupported(
            f"{operator.name} is an observable, not a gate", _UNITARY_REMEDY
        )
    return adapters.unsupported(
        f"the operator {operator.name} has neither a decomposition nor a matrix",
        "Give it a `compute_decomposition`, or write it with other gates.",
    )


@dataclass(frozen=True)
class Expansion:
    """Decomposes operators into our gates."""

    pick: Callable[[Array], Array]  # Takes this run's item of a batch of parameters.
    refuse_if: Callable[[Array, str, str], None]  # Takes a traced condition, a cause and a remedy.
    takes_matrices: bool  # On several wires, as the simulator does.

    def _require(self, is_bad: Any, cause: str, remedy: str = _UNITARY_REMEDY) -> None:
        if not are_constant(is_bad):
            self.refuse_if(is_bad, cause, remedy)
        elif is_bad:
            raise adapters.unsupported(cause, remedy)

    def of_channel(self, channel: Operator) -> list[Gate]:
        _require_few(channel, len(channel.wires), steps.MOST_DENSE_WIRES // 2)
        matrix = channels.superoperator(
            channel, partial(self._require, remedy="Check its parameters.")
        )
        return [Gate(gates.CHANNEL, tuple(channel.wires), (_as_parameter(matrix),))]

    def gates_of(self, operator: Operator, depth: int = 0) -> list[Gate]:
        if depth > _DEEPEST or isinstance(operator, _NOT_UNITARY):
            raise unsupported(operator)
        kind, wires = type(operator), tuple(operator.wires)
        if kind in _GATES:
            return [Gate(_GATES[kind], wires, tuple(map(self._angle, operator.data)))]
        check = Gate(gates.CHECK, wires)
        if kind is qml.GlobalPhase:
            return [check, Gate("R", (), (2 * self._angle(operator.data[0]),))]
        if kind in (qml.PauliRot, qml.MultiRZ):
            word = operator.hyperparameters.get("pauli_word", "Z" * len(wires))
            used = tuple(wire for wire, letter in zip(wires, word) if letter != "I")
            return [
                check,
                Gate("R" + word.replace("I", ""), used, (self._angle(operator.data[0]),)),
            ]
        if isinstance(operator, qml.ops.Controlled):
            controls = tuple(operator.control_wires), operator.control_values
            return [gate.controlled(*controls) for gate in self.gates_of(operator.base, depth + 1)]
        if isinstance(operator, qml.ops.Adjoint):
            return inverse(self.gates_of(operator.base, depth + 1))
        is_repeated = isinstance(operator, qml.ops.Pow) and isinstance(operator.z, int | np.integer)
        if is_repeated and (operator.z < 0 or not operator.has_decomposition):
            once = self.gates_of(operator.base, depth + 1)
            return (once if operator.z > 0 else inverse(once)) * abs(operator.z)
        if isinstance(operator, qml.ops.SProd) and not are_constant(operator.scalar):
            raise adapters.unsupported(
                f"{operator.name} is an observable, not a gate", _UNITARY_REMEDY
            )
        if kind is qml.BasisRotation and not are_constant(operator.data):
            # For a real matrix, its decomposition takes a traced determinant to be 1.
            operator = qml.BasisRotation(wires, operator.data[0].astype(complex))
        if (exponent := _exponent(operator)) is not None:
            return [check, *self._of_exponent(operator, *exponent)]
        if not _is_best_as_matrix(operator) and operator.has_decomposition:
            parts = operator.decomposition()
            return [check, *(gate for part in parts for gate in self.gates_of(part, depth + 1))]
        if not operator.has_matrix and not operator.has_sparse_matrix:
            raise unsupported(operator)
        return [check, *self._of_matrix(operator)]

    def _angle(self, angle: Any) -> Any:
        if np.iscomplexobj(angle) and (not are_constant(angle) or np.any(np.imag(angle))):
            raise adapters.unsupported(
                "the angle of this rotation is complex", "Take its real part."
            )
        angle = np.real(angle) if are_constant(angle) else angle
        if np.ndim(angle) > 1:
            raise adapters.unsupported(
                f"an angle has the shape {np.shape(angle)}", "Give a number, or a vector of them."
            )
        return self.pick(angle) if np.ndim(angle) else angle

    def _of_exponent(self, operator: Operator, angle: Any, generator: Operator) -> Iterator[Gate]:
        """`exp(i angle generator)`, whose angle then has a derivative."""
        if np.iscomplexobj(angle):
            angle = np.asarray(angle) if are_constant(angle) else angle
            self._require((angle.imag != 0).any(), _NOT_UNITARY_CAUSE.format(operator.name))
        angle = self._angle(angle.real)
        sentence = generator.pauli_rep
        if sentence and all(a.commutes_with(b) for a, b in itertools.combinations(sentence, 2)):
            for word, weight in sentence.items():
                turn = -2 * np.real(weight) * angle
                yield Gate("R" + "".join(word.values()), tuple(word), (turn,))
            return
        wires = tuple(generator.wires)
        _require_few(operator, len(wires), _MOST_HARDWARE_WIRES)
        values, vectors = np.linalg.eigh(qml.matrix(generator, wire_order=wires).astype(complex))
        to_eigenbasis = self._matrix_gates(vectors.conj().T, wires)
        yield from to_eigenbasis
        for bits, value in zip(itertools.product((0, 1), repeat=len(wires)), values):
            if value:
                yield Gate("R", (), (-2 * value * angle,), wires, bits)
        yield from inverse(to_eigenbasis)

    def _of_matrix(self, operator: Operator) -> list[Gate]:
        wires, is_constant = tuple(operator.wires), are_constant(operator.data)
        limit = _MOST_HARDWARE_WIRES if is_constant else _MOST_RUN_TIME_HARDWARE_WIRES
        _require_few(operator, len(wires), steps.MOST_DENSE_WIRES if self.takes_matrices else limit)
        if not is_constant and (exponent := exponent_of(operator)) is not None:
            exponent = self._one_matrix(exponent)
            self._require_small(
                operator, (exponent + exponent.conj().T) / (1 + abs(exponent).max())
            )
            return self._matrix_gates(exponential(exponent), wires)
        matrix = operator.matrix() if operator.has_matrix else operator.sparse_matrix().toarray()
        matrix = self._one_matrix(matrix)
        self._require_small(operator, matrix @ matrix.conj().T - np.eye(len(matrix)))
        return self._matrix_gates(matrix, wires)

    def _one_matrix(self, matrix: Any) -> Any:
        matrix = self.pick(matrix) if np.ndim(matrix) == 3 else matrix
        return (np if are_constant(matrix) else jnp).asarray(matrix).astype(complex)

    def _require_small(self, operator: Operator, error: Any) -> None:
        self._require(abs(error).max() > _TOLERANCE, _NOT_UNITARY_CAUSE.format(operator.name))

    def _matrix_gates(self, matrix: Any, wires: tuple[object, ...]) -> list[Gate]:
        if self.takes_matrices and (len(wires) > 1 or not are_constant(matrix)):
            return [Gate(gates.DENSE, wires, (_as_parameter(matrix),))]
        return list(two_level_gates(matrix, wires))


def _as_parameter(matrix: Any) -> Any:
    return (np if are_constant(matrix) else jnp).stack([matrix.real, matrix.imag], axis=-1).ravel()


def _require_few(operator: Operator, count: int, limit: int) -> None:
    if count > limit:
        raise adapters.unsupported(
            f"{operator.name} is a matrix on {count} wires, and the most is {limit}",
            "Write it with smaller gates.",
        )


def _exponent(operator: Operator) -> tuple[Any, Operator] | None:
    """An angle and a constant Hermitian generator, if they are the best way to apply `operator`."""
    if isinstance(operator, qml.ops.Exp):
        is_evolution = isinstance(operator, qml.ops.Evolution)
        angle, generator = -operator.param if is_evolution else -1j * operator.coeff, operator.base
        while isinstance(generator, qml.ops.SProd):
            angle, generator = angle * generator.scalar, generator.base
    elif not operator.has_decomposition and operator.has_generator and len(operator.data) == 1:
        angle, generator = operator.data[0], operator.generator()
    else:
        return None
    if not are_constant(generator.data):
        return None
    if generator.pauli_rep is not None:
        is_hermitian = not np.any(np.imag(list(generator.pauli_rep.values())))
    else:
        is_hermitian = are_constant(tuple(generator.wires)) and qml.is_hermitian(generator)
    return (angle, generator) if is_hermitian else None


def _is_best_as_matrix(operator: Operator) -> bool:
    """PennyLane's decompositions of a matrix are only as exact as they are well conditioned."""
    if isinstance(operator, qml.QubitUnitary | qml.SpecialUnitary | qml.ops.Exp):
        return True
    is_small = len(operator.wires) == 1 and are_constant(operator.data)
    return is_small and operator.has_matrix and not isinstance(operator, qml.ops.Prod)


def inverse(applied: Sequence[Gate]) -> list[Gate]:
    return [gate.inverse() for gate in reversed(applied)]
