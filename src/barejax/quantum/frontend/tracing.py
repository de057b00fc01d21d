"""Traces a quantum function into a `CircuitCall`."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from pennylane.measurements import MeasurementProcess

from barejax.autodiff.entry import opened
from barejax.autodiff.pruning import REPORTS
from barejax.capture import adapters
from barejax.core import effects, jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr, Equation, core
from barejax.quantum import gates, primitives
from barejax.quantum.frontend import devices, outcomes, terminals
from barejax.quantum.frontend.recorder import Bench, Recorder, unrecorded
from barejax.quantum.frontend.wires import Wires
from barejax.quantum.primitives import Wire
from barejax.quantum.program import observables, rolling, walking
from barejax.quantum.program.circuit import Circuit, require_distinct
from barejax.quantum.program.execution import CircuitCall
from barejax.quantum.program.measurements import Measurement
from barejax.quantum.steps import Register

_ITEM = core.ShapedArray((), np.dtype(np.int32))


@dataclass(frozen=True)
class Traced:
    """A traced QNode, with the arguments of this call and the structure of what it returns."""

    call: CircuitCall
    arguments: Sequence[Array]  # The circuit takes these, and then its place in the batch.
    batch_size: int | None
    are_measurements: Sequence[bool]  # For each leaf that the function returns.
    # From the results of the measurements and the classical values: what the function returns.
    assemble: Callable[[Sequence[object], Sequence[object]], object]
    measures_all: bool  # A terminal measurement names no wires.
    has_sure_order: bool  # If the device names no wires: whether PennyLane's are sure to be ours.


def _is_process(leaf: object) -> bool:
    return isinstance(leaf, qml.measurements.MeasurementProcess)


def trace(function: Callable[[], object], bench: Bench) -> Traced:
    found: dict[str, Any] = {}

    def admit(qubits: int) -> None:
        if bench.is_simulator:
            devices.require_room(Register(qubits, bench.is_mixed))

    def run(item: Array) -> list[Array]:
        admit(len(bench.labels or ()))
        with Recorder(bench, item) as recorder:
            try:
                returned = function()
            except Exception as error:  # On its way through JAX it would lose its frames.
                found["error"] = error
                return []
        leaves, tree = jax.tree.flatten(returned, is_leaf=_is_process)
        _check_returned(leaves)
        processes = list(filter(_is_process, leaves))
        found["measures_all"] = any(map(measures_all, processes))
        found["order"] = _settle_wires(recorder, processes)
        admit(len(recorder.wires))
        with unrecorded():
            wanted = [terminals.translate(process, recorder) for process in processes]
        values = [jnp.asarray(leaf) for leaf in leaves if not _is_process(leaf)]
        start = _start(recorder, found["order"])
        found.update(recorder=recorder, tree=tree, marks=list(map(_is_process, leaves)))
        found.update(wanted=wanted, values=values, starts=len(start))
        found["leaves"], found["inner"] = jax.tree.flatten((wanted, values))
        return [*start, *(x for x in found["leaves"] if isinstance(x, core.Tracer))]

    closed = jax_internals.trace_flat(run, [_ITEM])
    if "error" in found:
        raise found.pop("error")
    kinds, starts = tuple(measurement.kind for measurement in found["wanted"]), found["starts"]
    flow = outcomes.Flow(jaxpr := opened(closed))
    is_one_run = flow.steers_a_loop or bool(found["values"])
    is_one_run = is_one_run or ("state" in kinds and not bench.is_mixed)
    if flow.ambiguity and not is_one_run:  # Or else PennyLane has no answer to differ from.
        raise flow.ambiguity
    jaxpr = _cleaned(jaxpr, found["order"], flow.negations)
    _check_effects(jaxpr)
    if bench.is_simulator:
        jaxpr = rolling.rolled(jaxpr, with_measurements=bench.has_shots or is_one_run)

    def unpack(results: Sequence[Array]) -> tuple[list[Measurement], list[Array]]:
        rest = iter(results)
        leaves = [next(rest) if isinstance(x, core.Tracer) else x for x in found["leaves"]]
        return found["inner"].unflatten(leaves)

    def assemble(measured: Sequence[object], values: Sequence[object]) -> object:
        sources = iter(values), iter(measured)
        return found["tree"].unflatten([next(sources[mark]) for mark in found["marks"]])

    def giving(part: slice) -> Circuit:
        narrowed = jax_internals.close(
            jaxpr.jaxpr.replace(outvars=jaxpr.jaxpr.outvars[part]), jaxpr.consts
        )
        qubits = max(len(found["recorder"].wires), 1)
        return Circuit(narrowed, qubits, primitives.real_dtype(), bench.is_mixed)

    preparation = giving(slice(starts)) if starts else None
    circuit = giving(slice(starts, None))
    call, recorder = CircuitCall(circuit, preparation, unpack, kinds, is_one_run), found["recorder"]
    wiring = found["measures_all"], _has_sure_order(recorder)
    return Traced(call, closed.consts, recorder.batch_size, found["marks"], assemble, *wiring)


def _has_sure_order(recorder: Recorder) -> bool:
    """PennyLane goes by the operators that are left once it has unrolled and decomposed them."""
    if recorder.bench.labels is not None:
        return True
    used, kept = (
        [*dict.fromkeys(x for owner, labels in each if not owner.withdrawn for x in labels)]
        for each in (recorder.used, recorder.kept)
    )
    if set(used) == set(kept) == set(range(len(used))):
        return True
    return recorder.bench.device == "default.qubit" and len(recorder.used) == len(recorder.kept)


def measures_all(process: MeasurementProcess) -> bool:
    return process.mv is None and process.obs is None and not process.wires


def _check_returned(leaves: Sequence[object]) -> None:
    strange = [
        type(x).__name__ for x in leaves if not _is_process(x) and not adapters.is_numeric(x)
    ]
    if strange or not leaves:
        raise adapters.unsupported(
            f"the QNode returns {f'a {strange[0]}' if strange else 'nothing'}",
            "Return measurements, such as `qml.expval(...)`, and numbers or arrays.",
        )


def _settle_wires(
    recorder: Recorder, processes: Sequence[MeasurementProcess]
) -> dict[int, int] | None:
    """Orders the wires of a device that names none as `default.qubit` does, and gives where each
    position so far has gone."""
    wires = recorder.wires
    if not wires.is_open:
        return None
    used = (label for owner, labels in recorder.used if not owner.withdrawn for label in labels)
    by_gates = dict.fromkeys(used)
    measured = [label for process in processes for label in terminals.labels_of(process)]
    recorder.positions(measured)
    labels = list(by_gates | dict.fromkeys(measured))
    if set(by_gates) == set(range(len(by_gates))) and set(labels) == set(range(len(labels))):
        labels.sort()
    before, recorder.wires = wires.positions, Wires(labels)
    return {before[label]: position for position, label in enumerate(labels)}


def _start(recorder: Recorder, order: dict[int, int] | None) -> list[Array]:
    prepared = recorder.preparation
    if prepared is None or prepared.owner.withdrawn:
        return []
    wires = [order[int(wire)] for wire in prepared.wires] if order else prepared.wires
    column = jnp.asarray(prepared.amplitudes).astype(complex)[:, None]
    others = (1 << (len(recorder.wires) - len(wires))) - 1
    state = observables.from_wires(jnp.pad(column, ((0, 0), (0, others))), wires)
    if recorder.bench.is_mixed:
        state = jnp.outer(state, state.conj()).ravel()
    return [state.real, state.imag]


def _cleaned(jaxpr: ClosedJaxpr, order: dict[int, int] | None, negations: Set[int]) -> ClosedJaxpr:
    """Without what has been withdrawn, and with the checks and refusals of the rest made."""
    ended = []

    def moved(wires: Sequence[Wire]) -> tuple[Wire, ...]:
        return tuple(order[int(wire)] for wire in wires) if order else tuple(wires)

    def visit(equation: Equation, operands: list[Array], carry: None) -> walking.Visited[None]:
        primitive, params = equation.primitive, equation.params
        if id(equation) in negations:
            return [
                jnp.where(operands[0] == 0, jnp.ones_like(operands[0]), jnp.zeros_like(operands[0]))
            ], carry
        if not walking.is_quantum(equation):
            return None
        if params.get("owner") and params["owner"].withdrawn:
            return [], carry
        if primitive is primitives.end_p:
            ended.append(equation)
        elif primitive is primitives.refuse_p:
            if not operands:
                raise params["error"]
            effects.raise_if(operands[0], params["error"], *operands[1:])
        elif ended:
            raise CompileError(
                "this acts on the qubits after a terminal measurement",
                jax_internals.equation_location(equation),
                "Make terminal measurements last. Within a circuit, use `qml.measure`.",
            )
        elif (gate := walking.gate_of(equation, operands)) is not None:
            gate = replace(gate, wires=moved(gate.wires), controls=moved(gate.controls))
            wires = [*gate.wires, *gate.controls]
            require_distinct(wires, jax_internals.equation_location(equation))
            if gate.name != gates.CHECK:
                primitives.bind_gate(gate)
        else:
            wire = primitives.as_scalar(moved(operands)[0], np.int32)
            return [primitive.bind(wire, **params)], carry
        return [], carry

    return walking.rewritten(jaxpr, visit)


def _check_effects(jaxpr: ClosedJaxpr) -> None:
    if not all(isinstance(x, (primitives.QuantumEffect, *REPORTS)) for x in jaxpr.effects):
        raise adapters.unsupported(
            "this QNode samples another, or has an effect such as `io_callback`",
            "Do that outside the QNode, and pass the result as an argument.",
        )
