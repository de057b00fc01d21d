"""Traces a function that calls one QNode into one shot, which records what the QNode returns."""

import itertools
from collections.abc import Callable, Sequence
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from barejax.capture import adapters
from barejax.core import effects, jax_internals
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import Equation
from barejax.quantum import primitives
from barejax.quantum.compiler import dialect
from barejax.quantum.frontend import qnode, running
from barejax.quantum.frontend.tracing import Traced
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import Wire, are_constant
from barejax.quantum.program import measurements, walking
from barejax.quantum.program.circuit import NO_SEED, Circuit, failure
from barejax.quantum.program.measurements import Measurement
from barejax.quantum.qir import outputs
from barejax.quantum.qir.native_gates import TO_Z, Translator

_ONE_CALL = "Export the QNode, or a function that calls it once and returns what it gives."


class _Recorded:
    """What the QNode returns. Its statistics take many shots, so one shot cannot use them."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise adapters.unsupported(
            "a QIR program cannot compute with the results of its QNode", _ONE_CALL
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __pow__ = __neg__ = __lt__ = __gt__ = __bool__ = __iter__ = __getitem__ = __float__ = _refuse


def one_shot(fn: Callable[..., object], examples: Sequence[object]) -> Callable[[], None]:
    """A QIR entry point takes no arguments, so the examples are compiled in."""
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(examples)):
        raise ArgumentError(
            "a QIR program takes no arguments, so each example must be a value, not a type",
            remedy="Pass the values to compile in to `barejax.export`.",
        )

    def shot() -> None:
        calls: list[_Recorded] = []

        def run(traced: Traced) -> _Recorded:
            if calls or adapters.control():
                raise adapters.unsupported("a QIR program is one run of one QNode", _ONE_CALL)
            calls.append(_Recorded())
            _bind(traced)
            return calls[0]

        token = running.hardware.set(run)
        try:
            with qnode.converting():
                returned = adapters.call(fn, *examples)
        finally:
            running.hardware.reset(token)
        if not calls or returned is not calls[0]:
            raise adapters.unsupported(
                "the kind 'qir' is for a function that returns a QNode's result", _ONE_CALL
            )

    return shot


def _bind(traced: Traced) -> None:
    if traced.batch_size is not None:
        raise adapters.unsupported(
            "a QIR program cannot run a batch of parameters", "Export each on its own."
        )
    circuit = traced.call.circuit
    translator = Translator(circuit.qubits)

    def visit(equation: Equation, operands: list[Array], carry: None) -> walking.Visited[None]:
        if (gate := walking.gate_of(equation, operands)) is not None:
            translator.apply(gate)
            return [], carry
        if equation.primitive is primitives.measure_p and equation.params["postselect"] is not None:
            outcome = primitives.measure_p.bind(*operands, **equation.params | {"postselect": None})
            site = failure(("the postselection has failed",), None, "Discard this shot.")
            effects.raise_if(outcome != equation.params["postselect"], site)
            return [outcome], carry
        return None

    def run(*arguments: Array) -> list[Array]:
        results = walking.fold(circuit.jaxpr, arguments, visit, None)[0]
        _record(traced, *traced.call.unpack(results))
        return []

    jaxpr = jax_internals.trace_flat(run, circuit.jaxpr.in_avals)
    on_hardware = Circuit(jaxpr, translator.qubits, circuit.dtype)
    on_hardware.bind(jaxpr, dialect.HARDWARE, NO_SEED, *traced.arguments, np.int32(0))


def _bases(measurement: Measurement) -> list[tuple[Wire, str]]:
    """Each wire that the measurement looks at, with the Pauli operator to measure on it."""
    factors = [factor for term in measurement.terms or () for factor in term.factors]
    is_possible = measurement.kind not in measurements.OF_STATE and not measurement.basis
    if not is_possible or not all(factor.letter for factor in factors):
        raise adapters.unsupported(
            f"hardware cannot make this `qml.{measurement.kind}` measurement",
            "Measure wires, or use `qml.sample` or `qml.expval` on Pauli words.",
        )
    bases = [(wire, "Z") for wire in measurement.wires or ()]
    bases += [(factor.wires[0], factor.letter) for factor in factors]
    if not are_constant(bases):
        raise adapters.unsupported(
            "a terminal measurement in QIR needs constant wires", "Use `qml.measure`."
        )
    return list(dict.fromkeys(bases))


def _record(traced: Traced, wanted: Sequence[Measurement], values: Sequence[Array]) -> None:
    counter = itertools.count()

    def record(kind: str, value: ArrayLike, *path: str) -> None:
        primitives.record_p.bind(value, kind=outputs.describe(kind, next(counter), path))

    def record_number(value: ArrayLike, *path: str) -> None:
        kind = {"b": "bool", "i": "int", "u": "int", "f": "double"}.get(jnp.result_type(value).kind)
        if kind is None:
            raise adapters.unsupported(
                "QIR has no complex numbers to record", "Return the two parts."
            )
        record(kind, jnp.asarray(value, {"bool": bool, "int": int, "double": float}[kind]), *path)

    each, letters = [_bases(measurement) for measurement in wanted], dict[Wire, str]()
    for wire, letter in (basis for bases in each for basis in bases):
        if letters.setdefault(wire, letter) != letter:
            raise adapters.unsupported(
                f"one shot cannot measure a wire in both {letters[wire]} and {letter}",
                "Export a program for each group of observables that commute wire by wire.",
            )
    for wire, letter in letters.items():
        for name in TO_Z[letter]:
            primitives.bind_gate(Gate(name, (wire,)))
    slots = {wire: np.int32(slot) for slot, wire in enumerate(letters)}
    for wire, slot in slots.items():
        primitives.record_p.bind(np.int32(wire), slot, kind="qubit")
    measured, numbers = iter(zip(wanted, each)), iter(values)
    if len(traced.are_measurements) > 1:
        record("tuple", np.int32(len(traced.are_measurements)))
    returned = traced.assemble([0] * len(wanted), [0] * len(values))
    leaves = jax.tree.leaves_with_path(returned)
    for is_measurement, (keys, _) in zip(traced.are_measurements, leaves, strict=True):
        path = [jax.tree_util.keystr((key,), simple=True) for key in keys]
        measurement, bases = next(measured) if is_measurement else (None, [])
        value = next(numbers) if measurement is None else measurement.values
        if value is None:
            record("array", np.int32(len(bases)), *path)
            for index, (wire, _) in enumerate(bases):
                record("result", slots[wire], *path, str(index))
        elif isinstance(value, list) or np.ndim(value):
            items = value if isinstance(value, list) else list(value.ravel())
            record("array", np.int32(len(items)), *path)
            for index, item in enumerate(items):
                record_number(item, *path, str(index))
        else:
            record_number(value, *path)
