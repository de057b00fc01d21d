"""Traces a call of a QNode, and chooses how each of its transforms is applied."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import pennylane as qml
from jax import Array
from pennylane.operation import Operator
from pennylane.transforms.core import BoundTransform, Transform

from barejax.capture import adapters
from barejax.quantum.frontend import devices, gradients, running, tapes
from barejax.quantum.frontend.recorder import Rewrite

# Our own passes do what these do, and in loops as well.
_ALWAYS_APPLIED = (qml.transforms.cancel_inverses, qml.transforms.merge_rotations)


def call_qnode(qnode: qml.QNode, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    devices.require_supported(qnode.device)
    kwargs = dict(kwargs)
    shots, pipeline = qml.measurements.Shots(qnode._get_shots(kwargs)), list(qnode.compile_pipeline)
    if not shots and _is_whole_metric(pipeline) and qnode.device.name != "default.mixed":
        return _metric_tensor(qnode, args, kwargs, pipeline[-1].kwargs.get("argnums"))
    transforms = [x for x in pipeline if x.args or x.kwargs or not _is_one_of(x, *_ALWAYS_APPLIED)]
    if not all(_is_one_of(x, qml.transforms.decompose) for x in transforms):
        return tapes.call(qnode, args, kwargs, shots)
    with converting():
        found = running.traced(
            qnode,
            lambda: adapters.call_back(qnode.func, args, kwargs),
            shots,
            qnode.device.wires,
            _one_by_one(transforms) if transforms else None,
        )
    is_unusual = pipeline or qnode.device.name == "reference.qubit" or not found.has_sure_order
    if qnode.device.wires is None and found.measures_all and is_unusual:
        return tapes.call(qnode, args, kwargs, shots)
    return running.run(qnode, found, shots)


@contextmanager
def converting() -> Iterator[None]:
    """A QNode is converted even where the rest is only traced, as `qml.for_loop` needs that."""
    session = adapters.current()
    outer, session.mode = session.mode, "auto" if session.mode == "trace" else session.mode
    try:
        yield
    finally:
        session.mode = outer


def _is_one_of(bound: BoundTransform, *transforms: Transform) -> bool:
    return any(bound.tape_transform is x.tape_transform for x in transforms)


def _one_by_one(transforms: Sequence[BoundTransform]) -> Rewrite:
    """For transforms that treat each operator alike, whatever stands around it."""
    pipeline = qml.CompilePipeline(*transforms)

    def rewrite(operator: Operator) -> list[Operator]:
        return pipeline([qml.tape.QuantumScript([operator])])[0][0].operations

    return rewrite


def _is_whole_metric(pipeline: Sequence[BoundTransform]) -> bool:
    """Whether it is the metric tensor without approximation, after its own expansion alone."""
    if not 0 < len(pipeline) <= 2 or pipeline[-1].args:
        return False
    options = pipeline[-1].kwargs
    is_whole = options.get("approx") is None and options.get("argnum") is None
    is_metric = _is_one_of(pipeline[-1], qml.metric_tensor, qml.adjoint_metric_tensor)
    return is_metric and is_whole and options.get("hybrid", True)


def _metric_tensor(
    qnode: qml.QNode,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    argnums: gradients.Argnums,
) -> object:
    """From the derivatives of the state, where PennyLane runs a circuit for each pair of angles."""

    def to_state(*given: object) -> object:
        measured = adapters.call(qnode.func, *given, **kwargs)
        for process in jax.tree.leaves(
            measured, lambda x: isinstance(x, qml.measurements.MeasurementProcess)
        ):
            qml.QueuingManager.remove(process)
        return qml.state()

    plain = qml.QNode(to_state, qnode.device)

    def state(*given: object) -> object:
        with converting():
            found = running.traced(
                plain,
                lambda: adapters.call_back(to_state, given, {}),
                plain.shots,
                plain.device.wires,
            )
        return running.run(plain, found, plain.shots)

    def by(place: int) -> Array:
        of_one, at = gradients.of_some(state, args, [place]), jnp.asarray(args[place])
        slopes, vector = jax.jacfwd(lambda x: (of_one(x),) * 2, has_aux=True)(at)
        slopes = slopes.reshape(vector.size, -1)
        along = vector.conj() @ slopes
        return (slopes.conj().T @ slopes - jnp.outer(along.conj(), along)).real.reshape(
            at.shape * 2
        )

    metrics = tuple(map(by, gradients.chosen(argnums, args)))
    return metrics if len(metrics) > 1 else metrics[0]
