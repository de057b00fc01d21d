"""Traces a quantum function and runs it, with the device and the settings of a QNode."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import lax
from jax.typing import ArrayLike

from barejax.capture import adapters
from barejax.core import effects
from barejax.core.errors import caller_location
from barejax.core.jax_internals import Dim, core
from barejax.quantum import primitives
from barejax.quantum.frontend import seeds, tracing
from barejax.quantum.frontend.recorder import Bench, Rewrite
from barejax.quantum.program import execution, measurements
from barejax.quantum.program.circuit import failure
from barejax.quantum.program.opaque import NoDerivative
from barejax.quantum.simulator.library import name_for
from barejax.runtime import libraries

_AVERAGES = {"deferred": True, "tree-traversal": True, "single-branch-statistics": False}
# Without shots, parameter shifts give what the adjoint method gives faster.
_EXACT_METHODS = ("best", "adjoint", "backprop", "device", "parameter-shift")

# Stands in for the simulator.
hardware: ContextVar[Callable[[tracing.Traced], object] | None] = ContextVar(
    "hardware", default=None
)


def traced(
    qnode: qml.QNode,
    function: Callable[[], object],
    shots: qml.measurements.Shots,
    labels: Sequence[object] | None,
    rewrite: Rewrite | None = None,
) -> tracing.Traced:
    if hardware.get():
        return tracing.trace(function, Bench(labels, None, qnode.device.name, rewrite))
    libraries.prepare(name_for(primitives.real_dtype()))
    bench = Bench(labels, bool(shots), qnode.device.name, rewrite)
    return tracing.trace(function, bench)


def run(
    qnode: qml.QNode, found: tracing.Traced, shots: qml.measurements.Shots, number: ArrayLike = 0
) -> object:
    """`number` tells apart the tapes of one call."""
    if on_hardware := hardware.get():
        return on_hardware(found)
    _require_all_shots(qnode, found.call)
    averages = _AVERAGES.get(qnode.execute_kwargs["mcm_method"])
    method, counts = _method(qnode, bool(shots)), tuple(map(_as_size, shots)) if shots else ()

    def of_item(item: Any) -> execution.Results:
        draw = seeds.source_of(qnode.device, number, item)
        settings = execution.Settings(counts, method, averages, draw)
        return execution.execute(found.call, settings, [*found.arguments, item])

    if found.batch_size is None:
        measured, values = of_item(np.int32(0))
    else:
        measured, values = lax.map(of_item, jnp.arange(found.batch_size, dtype=np.int32))
    results = tuple(found.assemble(entry, values) for entry in measured)
    return results if len(counts) > 1 else results[0]


def _as_size(shots: Any) -> Dim:
    if not isinstance(shots, core.Tracer):
        return shots
    if shots.dtype.kind not in "iu":
        raise adapters.unsupported("the number of shots is no integer", "Convert it with `int`.")
    effects.raise_if(
        shots < 1, failure(("the number of shots is not positive",), None, "Take at least one.")
    )
    return adapters.size_bound_to(jnp.maximum(shots, 1), least=1)


def _require_all_shots(qnode: qml.QNode, call: execution.CircuitCall) -> None:
    drops = qnode.execute_kwargs["postselect_mode"] == "hw-like" and call.circuit.postselects
    if drops and set(call.kinds) & set(measurements.OF_SHOTS):
        raise adapters.unsupported(
            'barejax cannot drop the shots that fail a postselection, as "hw-like" asks',
            'Use `postselect_mode="fill-shots"`, or sample the outcome too and filter by it.',
        )


def _method(qnode: qml.QNode, has_shots: bool) -> execution.Method:
    known = {qml.gradients.param_shift: "parameter-shift", qml.gradients.finite_diff: "finite-diff"}
    method = known.get(qnode.diff_method, qnode.diff_method)
    if method in _EXACT_METHODS and not has_shots:
        return execution.ADJOINT
    if method in ("best", "parameter-shift"):
        return execution.SHIFT
    if method == "finite-diff":
        return _differences(qnode.gradient_kwargs)
    return NoDerivative(
        f"a QNode with {'shots and ' * has_shots}diff_method={method!r} has no derivative here",
        'Use "parameter-shift", "finite-diff" or, without shots, "adjoint".',
        caller_location(),
    )


def _differences(options: dict[str, Any]) -> Sequence[tuple[float, float]]:
    step = options.get("h", 1e-7 if primitives.real_dtype().itemsize == 8 else 1e-3)
    order, strategy = options.get("approx_order", 1), options.get("strategy", "forward")
    weights, shifts = qml.gradients.finite_diff_coeffs(1, order, strategy)
    return [(float(weight / step), float(shift * step)) for weight, shift in zip(weights, shifts)]
