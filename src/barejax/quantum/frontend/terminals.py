"""Translates PennyLane's terminal measurements and observables into ours."""

import itertools
import math

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator

from barejax.capture import adapters
from barejax.core.errors import Error, caller_location
from barejax.quantum.frontend.recorder import Recorder
from barejax.quantum.primitives import are_constant
from barejax.quantum.program import measurements, sampling
from barejax.quantum.program.circuit import require_distinct
from barejax.quantum.program.measurements import Entropy, Measurement, Outcomes
from barejax.quantum.program.observables import Factor, Term

_KINDS = {
    qml.measurements.ExpectationMP: "expval",
    qml.measurements.VarianceMP: "var",
    qml.measurements.ProbabilityMP: "probs",
    qml.measurements.SampleMP: "sample",
    qml.measurements.CountsMP: "counts",
    qml.measurements.StateMP: "state",
    qml.measurements.DensityMatrixMP: "density_matrix",
    qml.measurements.PurityMP: "purity",
    qml.measurements.VnEntropyMP: "vn_entropy",
    qml.measurements.MutualInfoMP: "mutual_info",
}
_LETTERS = {qml.PauliX: "X", qml.PauliY: "Y", qml.PauliZ: "Z"}
_MOST_MATRIX_WIRES = 12


def labels_of(process: MeasurementProcess) -> tuple[object, ...]:
    return () if process.mv is not None else tuple(process.wires)


def translate(process: MeasurementProcess, recorder: Recorder) -> Measurement:
    try:
        return _translate(process, recorder, recorder.bench.has_shots)
    except Error as error:  # The QNode has returned, so no frame shows the measurement's line.
        error.location = recorder.locations.get(id(process), error.location)
        raise


def _translate(
    process: MeasurementProcess, recorder: Recorder, has_shots: bool | None
) -> Measurement:
    kind = _KINDS.get(type(process))
    if kind is None or (process.obs is None and process.mv is None and kind in ("expval", "var")):
        raise adapters.unsupported(
            f"the measurement {type(process).__name__} is not supported",
            f"Use one of {', '.join(_KINDS.values())}.",
        )
    if has_shots is not None and kind in (
        measurements.OF_STATE if has_shots else measurements.OF_SHOTS
    ):
        raise adapters.unsupported(
            f"`qml.{kind}` needs a QNode {'without' if has_shots else 'with'} shots",
            "Set them with `qml.set_shots`.",
        )
    if process.mv is not None:
        return _of_outcomes(kind, process, recorder)
    observable = process.obs
    if observable is None or kind == "probs":
        wires = recorder.positions(process.wires) or tuple(range(len(recorder.wires)))
        require_distinct(wires, caller_location())
        rotations = observable.diagonalizing_gates() if observable is not None else ()
        basis = tuple(_as_matrix(rotation, recorder) for rotation in rotations)
        return Measurement(kind, wires=wires, basis=basis, setting=_setting(process, len(wires)))
    terms = _terms(observable, recorder)
    if has_shots:
        terms = _for_sampling(kind, terms, observable, recorder)
    numbers: tuple[float, ...] = ()
    if kind == "counts":
        if not are_constant(observable.data):
            raise adapters.unsupported(
                "the keys of these counts are known only at run time", "Use `qml.sample`."
            )
        numbers = tuple(np.unique(np.round(np.real(observable.eigvals()), 12)).tolist())
    return Measurement(kind, tuple(terms), setting=_setting(process, 0, numbers))


def _setting(
    process: MeasurementProcess, width: int, numbers: tuple[float, ...] = ()
) -> Outcomes | Entropy | np.dtype | None:
    match _KINDS[type(process)]:
        case "counts":
            return Outcomes(width, numbers, process.all_outcomes)
        case "vn_entropy":
            return Entropy(process.log_base, width)
        case "mutual_info":
            return Entropy(process.log_base, len(process.raw_wires[0]))
        case "sample" if process._dtype is not None and process.mv is None:
            return np.dtype(process._dtype)
    return None


def _of_outcomes(kind: str, process: MeasurementProcess, recorder: Recorder) -> Measurement:
    is_list = isinstance(process.mv, list)
    given = process.mv if is_list else [process.mv]
    values = [recorder.value_of(value) for value in given]
    are_bits = all(
        getattr(value, "dtype", None) == np.bool_ or not getattr(value, "has_processing", True)
        for value in given
    )
    if any(map(np.shape, values)) or (is_list and kind in ("expval", "var")):
        raise adapters.unsupported(
            f"`qml.{kind}` cannot take an array of outcomes", "Measure each on its own."
        )
    if not are_bits and (is_list or kind in ("probs", "counts")):
        raise adapters.unsupported(
            f"`qml.{kind}` takes outcomes of measurements here, not numbers made from them",
            "Give it a list of outcomes, or use `qml.sample` on one number.",
        )
    setting = _setting(process, len(values), () if is_list else (0, 1))
    return Measurement(kind, values=values if is_list else values[0], setting=setting)


def _terms(observable: Operator, recorder: Recorder) -> list[Term]:
    if type(observable) in _LETTERS:
        factor = Factor(recorder.positions(observable.wires), _LETTERS[type(observable)])
        return [Term(1.0, (factor,))]
    if isinstance(observable, qml.Identity):
        recorder.positions(observable.wires)
        return [Term(1.0, ())]
    if isinstance(observable, qml.ops.SProd) and not np.shape(observable.scalar):
        terms = _terms(observable.base, recorder)
        return [Term(observable.scalar * term.coefficient, term.factors) for term in terms]
    if isinstance(observable, qml.ops.Sum):
        return [term for part in observable.operands for term in _terms(part, recorder)]
    if isinstance(observable, qml.ops.Prod):
        choices = itertools.product(*(_terms(part, recorder) for part in observable.operands))
        return [
            Term(math.prod(x.coefficient for x in choice), sum((x.factors for x in choice), ()))
            for choice in choices
        ]
    return [Term(1.0, (_as_matrix(observable, recorder),))]


def _as_matrix(operator: Operator, recorder: Recorder) -> Factor:
    count = len(operator.wires)
    if count > _MOST_MATRIX_WIRES or not (operator.has_matrix or operator.has_sparse_matrix):
        raise adapters.unsupported(
            f"to be measured, {operator.name} needs a matrix on at most {_MOST_MATRIX_WIRES} wires",
            "Write it as a sum of Pauli words, and take its `qml.expval`.",
        )
    matrix = operator.matrix() if operator.has_matrix else operator.sparse_matrix().toarray()
    if np.shape(matrix) != (1 << count, 1 << count):
        raise adapters.unsupported(
            f"the observable {operator.name} is a batch", "Map over it with `jax.vmap`."
        )
    wires = recorder.positions(operator.wires)
    require_distinct(wires, caller_location())
    return Factor(wires, matrix=np.asarray(matrix) if are_constant(matrix) else matrix)


def _for_sampling(
    kind: str, terms: list[Term], observable: Operator, recorder: Recorder
) -> list[Term]:
    """What cannot be sampled factor by factor is diagonalised as a whole."""
    groups = [[term] for term in terms] if kind == "expval" else [terms]
    if not all(map(sampling.can_share_shots, groups)) or (
        kind != "expval" and not are_constant([term.wires for term in terms]) and len(terms) > 1
    ):
        return [Term(1.0, (_as_matrix(observable, recorder),))]
    for term in terms:
        if not are_constant(term.wires):
            require_distinct(term.wires, caller_location())
    return terms
