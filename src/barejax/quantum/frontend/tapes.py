"""Runs a QNode by way of a tape of PennyLane's own, for what only PennyLane can do to one.

The function then runs as plain Python, so its loops unroll.
"""

import copy
import os
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array, lax
from jax.typing import ArrayLike
from pennylane.tape import QuantumScript
from pennylane.transforms.core import BoundTransform
from pennylane.workflow.qnode import _to_qfunc_output_type

from barejax.capture import adapters
from barejax.core.errors import Error
from barejax.core.jax_internals import trace_of
from barejax.quantum.frontend import gradients, running, tracing
from barejax.quantum.frontend.recorder import unrecorded
from barejax.quantum.primitives import are_constant, real_dtype

_WORTH_A_LOOP = 3  # In tapes.


class _Preprocessing:
    """Tells a transform, such as the metric tensor, how the tapes' parameters follow from the
    arguments. PennyLane's own `CotransformCache` needs an older JAX."""

    def __init__(
        self,
        pipeline: qml.CompilePipeline,
        taped: Callable[..., QuantumScript],
        trained: Sequence[object],
    ) -> None:
        self._transforms, self._taped, self._trained = list(pipeline), taped, trained
        self._jacobians: list[tuple[Array, ...]] = []

    def get_argnums(self, transform: BoundTransform) -> list[list[int]] | None:
        """For each tape that comes to the transform, its trainable parameters."""
        if not transform.classical_cotransform:
            return None
        earlier = qml.CompilePipeline(*self._transforms[: self._transforms.index(transform)])
        trainable: list[list[int]] = []

        def parameters(*trained: Array) -> list[Array]:
            tapes = earlier([self._taped(*trained)])[0]
            each = [tape.get_parameters(trainable_only=False) for tape in tapes]
            own = trace_of(trained[0])
            trainable.extend([k for k, x in enumerate(xs) if trace_of(x) is own] for xs in each)
            return [
                jnp.array([xs[k] for k in places], float) for xs, places in zip(each, trainable)
            ]

        self._jacobians = jax.jacfwd(parameters, range(len(self._trained)))(*self._trained)
        return trainable

    def get_classical_jacobian(self, transform: BoundTransform, number: int) -> object:
        if not transform.classical_cotransform or not transform.kwargs.get("hybrid", True):
            return None
        found = self._jacobians[number]
        return found if len(found) > 1 else found[0]


def call(
    qnode: qml.QNode,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    shots: qml.measurements.Shots,
) -> object:
    """Applies the transforms of the QNode, and runs the tapes that they give."""
    pipeline = copy.copy(qnode.compile_pipeline)
    names = ", ".join(f"`{getattr(x.tape_transform, '__name__', x.pass_name)}`" for x in pipeline)
    differences = (
        x for x in pipeline if x.tape_transform is qml.gradients.finite_diff.tape_transform
    )
    if real_dtype().itemsize < 8 and any("h" not in x.kwargs for x in differences):
        raise adapters.unsupported(
            "the default step of `finite_diff` is lost in 32 bits",
            "Give it `h=1e-3`, or pass `x64=True`.",
        )
    if pipeline.is_informative:
        raise adapters.unsupported(
            f"the transform {names} cannot be compiled", "Apply it outside the compiled function."
        )

    def taped(*given: object) -> tuple[QuantumScript, object]:
        with qml.queuing.AnnotatedQueue() as queue:
            returned = qnode.func(*given, **kwargs)
        return QuantumScript.from_queue(queue, shots), returned

    if pipeline.has_classical_cotransform():
        places = gradients.chosen(pipeline[-1].kwargs.get("argnums"), args)
        args = tuple(jnp.asarray(x) if k in places else x for k, x in enumerate(args))
        of_trained = gradients.of_some(lambda *given: taped(*given)[0], args, places)
        pipeline.cotransform_cache = _Preprocessing(pipeline, of_trained, [args[k] for k in places])
    try:
        with unrecorded():
            tape, returned = taped(*args)
            tapes, combine = pipeline([tape])
    except Error:
        raise
    except Exception as error:
        what = f"apply the transform {names} to" if names else "list the wires of"
        instead = "remove it" if names else "name the wires of the device"
        raise adapters.unsupported(
            f"PennyLane cannot {what} this circuit: "
            f"{type(error).__name__}: {str(error).partition(os.linesep)[0]}",
            "That needs a fixed list of gates: no wire, branch or loop that is decided at run "
            f"time. Make those values static, or {instead}.",
        ) from error
    results = _run_all(qnode, tapes)
    with unrecorded():
        (combined,) = combine(results)
    if pipeline.has_final_transform:
        return combined
    return _to_qfunc_output_type(combined, returned, shots.has_partitioned_shots)


def _run_all(qnode: qml.QNode, tapes: Sequence[QuantumScript]) -> tuple[object, ...]:
    """Tapes that differ only in their numbers, as shifted ones do, share a loop and so its code."""
    flat = [jax.tree.flatten((tape.operations, tape.measurements)) for tape in tapes]
    groups: dict[object, list[int]] = {}
    for k, (tape, (leaves, tree)) in enumerate(zip(tapes, flat)):
        is_plain = (
            len(tapes) > 1
            and all(map(adapters.is_numeric, leaves))
            and are_constant(list(tape.wires))
        )
        measures = any(isinstance(x, qml.ops.MidMeasure) for x in tape.operations)
        form = (tree, tape.shots, *map(np.shape, leaves)) if is_plain and not measures else k
        groups.setdefault(form, []).append(k)
    results: dict[int, object] = {}
    for numbers in groups.values():
        if len(numbers) < _WORTH_A_LOOP or _takes_snapshots(qnode):
            results |= {k: _run(qnode, tapes[k], k) for k in numbers}
            continue
        stacked = _run_alike(qnode, tapes[numbers[0]], numbers, [flat[k][0] for k in numbers])
        results |= {k: jax.tree.map(itemgetter(row), stacked) for row, k in enumerate(numbers)}
    return tuple(results[k] for k in range(len(tapes)))


def _run_alike(
    qnode: qml.QNode,
    model: QuantumScript,
    numbers: Sequence[int],
    rows: Sequence[Sequence[ArrayLike]],
) -> object:
    def is_fixed(column: Sequence[ArrayLike]) -> bool:
        is_one = all(x is column[0] for x in column)
        return is_one or (
            are_constant(column) and all(np.array_equal(x, column[0]) for x in column)
        )

    def run(given: tuple[Array, dict[int, Array]]) -> object:
        leaves = [given[1].get(k, leaf) for k, leaf in enumerate(rows[0])]
        with unrecorded():
            tape = QuantumScript(*jax.tree.unflatten(tree, leaves), shots=model.shots)
        return _run(qnode, tape, given[0])

    tree = jax.tree.structure((model.operations, model.measurements))
    columns = {k: jnp.array(x) for k, x in enumerate(zip(*rows)) if not is_fixed(x)}
    return lax.map(run, (np.array(numbers, np.int32), columns))


def _run(qnode: qml.QNode, tape: QuantumScript, number: ArrayLike) -> object:
    labels = qnode.device.wires
    if labels is None and (
        any(map(tracing.measures_all, tape.measurements)) or _takes_snapshots(qnode)
    ):
        labels = _wires_of(qnode, tape)
        # An operator may name more wires than its decomposition uses.
        with unrecorded():
            (tape,), _ = qml.transforms.decompose(
                tape, stopping_condition=lambda x: set(x.wires) <= set(labels)
            )
    if _takes_snapshots(qnode):
        _take_snapshots(qnode, tape, labels)
    return _run_on(qnode, tape, labels, number)


def _run_on(
    qnode: qml.QNode, tape: QuantumScript, labels: Sequence[object] | None, number: ArrayLike
) -> object:
    found = running.traced(qnode, partial(_replay, tape), tape.shots, labels)
    return running.run(qnode, found, tape.shots, number)


def _replay(tape: QuantumScript) -> object:
    for operator in tape.operations:
        qml.apply(operator)
    return tape.measurements[0] if len(tape.measurements) == 1 else tuple(tape.measurements)


def _wires_of(qnode: qml.QNode, tape: QuantumScript) -> list[object]:
    """Those that a device which names none gives the tape, once it has decomposed it."""
    operations = [
        getattr(x, "base", x) if isinstance(x, qml.ops.Conditional) else x for x in tape.operations
    ]
    operations = [
        qml.Identity(x.wires) if isinstance(x, qml.ops.MidMeasure) else x for x in operations
    ]
    with unrecorded():
        measured = [qml.probs(x.wires) for x in tape.measurements if x.wires and x.mv is None]
        plain = QuantumScript(operations, measured or [qml.probs(tape.wires[:1])], shots=1)
        decomposed = qnode.device.preprocess_transforms()([plain])[0][0]
    if qnode.device.name == "reference.qubit":
        return list(decomposed.wires)
    return list(decomposed._get_standard_wire_map() or range(len(decomposed.wires)))


def _takes_snapshots(qnode: qml.QNode) -> bool:
    return bool(getattr(getattr(qnode.device, "_debugger", None), "active", False))


def _take_snapshots(qnode: qml.QNode, tape: QuantumScript, labels: list[object]) -> None:
    """Each is a run of its own, as far as there. Those that share a tag make a list."""
    taken: dict[object, list[object]] = {}
    for k, snapshot in enumerate(tape.operations):
        if isinstance(snapshot, qml.Snapshot):
            measurement, shots = (snapshot.hyperparameters[x] for x in ("measurement", "shots"))
            shots = tape.shots if isinstance(shots, str) else shots
            part = QuantumScript(tape.operations[:k], [measurement], shots=shots)
            taken.setdefault(snapshot.tag, []).append(_run_on(qnode, part, labels, 1 + k))
    qnode.device._debugger.snapshots |= {tag: x if x[1:] else x[0] for tag, x in taken.items()}
