"""The queue that PennyLane's operators join while a QNode is traced. It binds them as gates."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array, lax
from jax.typing import ArrayLike
from pennylane.devices.default_qubit import stopping_condition
from pennylane.operation import Operator
from pennylane.queuing import AnnotatedQueue, QueuingManager

from barejax.capture import adapters
from barejax.core.errors import Error, Location, caller_location
from barejax.core.jax_internals import current_trace
from barejax.core.sites import Failure
from barejax.quantum import gates, primitives
from barejax.quantum.frontend import channels, operators
from barejax.quantum.frontend.wires import Wires, label_key
from barejax.quantum.primitives import Owner, Wire, are_constant
from barejax.quantum.program.circuit import failure


class _Local(threading.local):
    """How deeply this thread is nested in captures, and in code that PennyLane runs plainly."""

    captures = 0
    hidden = 0  # PennyLane is building or decomposing an operator, in its own plain way.


local = _Local()


def active_recorder() -> "Recorder | None":
    queue = QueuingManager.active_context()
    return queue if isinstance(queue, Recorder) and local.captures else None


def is_tracing() -> bool:
    """Whether PennyLane should leave control flow, measurements and gradients to us."""
    in_other_queue = QueuingManager.recording() and active_recorder() is None
    return local.captures > 0 and not local.hidden and not in_other_queue


@contextmanager
def hidden() -> Iterator[None]:
    local.hidden += 1
    try:
        yield
    finally:
        local.hidden -= 1


@contextmanager
def unrecorded() -> Iterator[None]:
    with hidden(), QueuingManager.stop_recording():
        yield


@dataclass(frozen=True)
class Preparation:
    """The state that a circuit starts from, where it begins with `qml.StatePrep`."""

    owner: Owner
    amplitudes: ArrayLike
    wires: tuple[Wire, ...]


Rewrite = Callable[[Operator], Sequence[Operator]]


@dataclass(frozen=True)
class Bench:
    """What a circuit is traced for."""

    labels: Sequence[object] | None  # Of the device's wires, if it names them.
    has_shots: bool | None  # None on hardware, where whoever runs the program chooses them.
    device: str  # Its name.
    rewrite: Rewrite | None  # Gives the operators to apply in place of each.

    @property
    def is_mixed(self) -> bool:
        return self.is_simulator and self.device == "default.mixed"

    @property
    def is_simulator(self) -> bool:
        return self.has_shots is not None


class Recorder(AnnotatedQueue):
    """Binds each operator that PennyLane queues as gate primitives."""

    def __init__(self, bench: Bench, item: Array) -> None:
        """`item` is this run's place in a batch of parameters."""
        super().__init__()
        self.bench, self.wires, self._item = bench, Wires(bench.labels), item
        # What `qml.ctrl` and `qml.adjoint` will do to the operators that are now being made.
        self.controls: list[tuple[object, object]] = []
        self.is_inverted = False
        self.batch_size: int | None = None
        self.preparation: Preparation | None = None
        # Of the measurements that came as operators.
        self.outcomes: dict[qml.ops.MidMeasure, Array] = {}
        # The labels of each operator's wires.
        self.used: list[tuple[Owner, tuple[object, ...]]] = []
        # Those of them that every run applies, in this order, and that no device decomposes.
        self.kept: list[tuple[Owner, tuple[object, ...]]] = []
        self.locations: dict[int, Location | None] = {}  # Of terminal measurements, by their ids.
        self.control = adapters.control()
        self._trace = current_trace()
        # Each operator, which keeps its id, with its owner and the branch or loop that made it.
        self._owners: dict[int, tuple[object, Owner | None, adapters.TraceScope | None]] = {}
        self._pending: list[object] = []

    def append(self, obj: object, **_: object) -> None:
        self._pending.append(obj)
        self.settle()

    def remove(self, obj: object) -> None:
        self._pending = [other for other in self._pending if other is not obj]
        if id(obj) not in self._owners:
            return
        _, owner, control = self._owners[id(obj)]
        if owner is None or control is not adapters.control():
            raise adapters.unsupported(
                "this takes an operator off the circuit, and whether it has been applied would "
                "depend on a run-time branch or loop",
                "Make the operator here, where it is used, or outside the QNode.",
            )
        owner.withdrawn = True
        del self._owners[id(obj)]

    def note_copy(self, operator: Operator) -> None:
        """A copy that a join has made may stand for several, so none of them can be withdrawn."""
        self._owners[id(operator)] = operator, None, None

    def settle(self) -> None:
        """An operator queues itself before it is complete, so this waits for its constructor."""
        while self._pending and not local.hidden:
            self._record(self._pending.pop(0))

    def discard_pending(self) -> None:
        self._pending.clear()

    def positions(self, labels: Iterable[object], owner: Owner | None = None) -> tuple[Wire, ...]:
        def require(is_bad: Array, site: Failure, label: Array) -> None:
            primitives.refuse_p.bind(is_bad, label, error=site, owner=owner)

        return tuple(self.wires.position(label, require) for label in labels)

    def measure(self, label: object, reset: bool, postselect: int | None) -> Array:
        wire = primitives.as_scalar(self.positions([label])[0], np.int32)
        self.used.append((Owner(), (label,)))
        self.kept += self.used[-1:] * (current_trace() is self._trace)
        outcome = primitives.measure_p.bind(wire, reset=reset, postselect=postselect)
        return adapters.as_python(outcome)

    def value_of(self, value: object) -> Any:
        """PennyLane's own stand-in for an outcome comes from a tape."""
        if not isinstance(value, qml.ops.MeasurementValue):
            return value
        return value.concretize({op: self.outcomes[op].astype(int) for op in value.measurements})

    def _record(self, obj: object) -> None:
        if id(obj) in self._owners and self._owners[id(obj)][1]:
            return  # As in PennyLane, queuing the same object again does nothing.
        owner = Owner()
        self._owners[id(obj)] = obj, owner, adapters.control()
        if isinstance(obj, qml.measurements.MeasurementProcess):
            self.locations[id(obj)] = caller_location()
            primitives.end_p.bind(owner=owner)
        elif isinstance(obj, qml.ops.MidMeasure):
            self.outcomes[obj] = self.measure(obj.wires[0], obj.reset, obj.postselect)
        elif isinstance(obj, qml.ops.Conditional):
            is_met = jnp.asarray(self.value_of(obj.meas_val)) != 0
            lax.cond(is_met, lambda: self._apply(obj.base, owner), lambda: None)
        elif not isinstance(obj, qml.operation.Operator):
            cause = f"a {type(obj).__name__} cannot be part of a circuit"
            primitives.refuse_p.bind(
                error=adapters.unsupported(cause, "Apply its operators."), owner=owner
            )
        elif operators.is_observable(obj):
            primitives.refuse_p.bind(error=operators.unsupported(obj), owner=owner)
        else:
            self._apply(obj, owner)

    def _apply(self, operator: Operator, owner: Owner) -> None:
        def refuse_if(is_bad: Array, cause: str, remedy: str) -> None:
            primitives.refuse_p.bind(is_bad, error=failure((cause,), None, remedy), owner=owner)

        labels = tuple(operator.wires)
        positions = dict(zip(map(label_key, labels), self.positions(labels, owner)))
        is_first = current_trace() is self._trace and all(x.withdrawn for x, _ in self.used)
        self.used.append((owner, labels))
        if self.wires.is_open and current_trace() is self._trace and _is_kept(operator):
            self.kept.append(self.used[-1])
        if is_first and self.bench.is_simulator and isinstance(operator, qml.StatePrep):
            self._prepare(operator, owner, tuple(positions.values()))
            return
        try:
            with unrecorded():
                found = self._gates_of(
                    operator, operators.Expansion(self._pick, refuse_if, self.bench.is_simulator)
                )
        except Exception as error:
            if not are_constant(labels) and not isinstance(error, Error):
                adapters.unroll_any_within(adapters.MOST_UNROLLED)
            # It is no fault if the operator is then withdrawn.
            fault = adapters.diagnose(error)
            fault.location = caller_location()
            primitives.refuse_p.bind(error=fault, owner=owner)
            return

        def place(label: object) -> Wire:
            if label_key(label) not in positions:  # Such as a work wire.
                self.used.append((owner, (label,)))
                positions[label_key(label)] = self.positions([label], owner)[0]
            return positions[label_key(label)]

        for gate in found:
            wires, controls = tuple(map(place, gate.wires)), tuple(map(place, gate.controls))
            primitives.bind_gate(replace(gate, wires=wires, controls=controls), owner)

    def _gates_of(self, operator: Operator, expansion: operators.Expansion) -> list[gates.Gate]:
        if self.bench.is_mixed and isinstance(operator, channels.CHANNELS):
            return expansion.of_channel(operator)
        if not self.bench.rewrite:
            return expansion.gates_of(operator)
        # The rewrite must see the operator as it will be in the end.
        if self.controls:
            operator = qml.ctrl(operator, *map(list, zip(*self.controls)))
        parts = self.bench.rewrite(qml.adjoint(operator) if self.is_inverted else operator)
        found = [gate for part in parts for gate in expansion.gates_of(part)]
        return operators.inverse(found) if self.is_inverted else found

    def _prepare(self, operator: Operator, owner: Owner, wires: tuple[Wire, ...]) -> None:
        amplitudes = operator.data[0]
        amplitudes = amplitudes.toarray()[0] if hasattr(amplitudes, "toarray") else amplitudes
        amplitudes = self._pick(amplitudes) if np.ndim(amplitudes) == 2 else amplitudes
        self.preparation = Preparation(owner, amplitudes, wires)
        primitives.bind_gate(gates.Gate(gates.CHECK, wires), owner)

    def _pick(self, batch: ArrayLike) -> Array:
        size = np.shape(batch)[0]
        if self.batch_size is not None and size != self.batch_size:
            raise adapters.unsupported(
                f"one parameter is a batch of {self.batch_size}, and another of {size}",
                "Give every batch the same size.",
            )
        self.batch_size = size
        return lax.dynamic_index_in_dim(jnp.asarray(batch), self._item, keepdims=False)


def _is_kept(operator: Operator) -> bool:
    return stopping_condition(operator) and not isinstance(operator, qml.ops.CompositeOp)
