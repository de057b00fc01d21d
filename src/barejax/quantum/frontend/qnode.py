"""Traces a call of a QNode, with its device, its settings and its transforms."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array, lax
from jax.typing import ArrayLike
from pennylane.workflow.qnode import _to_qfunc_output_type

from barejax.capture import adapters
from barejax.core.errors import Error, caller_location
from barejax.core.jax_internals import core
from barejax.quantum import gates, primitives
from barejax.quantum.frontend import tracing
from barejax.quantum.frontend.recorder import unrecorded
from barejax.quantum.program import execution, measurements
from barejax.quantum.program.opaque import NoDerivative

# By class, since a subclass, such as a transformed device, may do anything.
_DEVICES = ("DefaultQubit", "LightningQubit", "ReferenceQubit")
# Our own passes do what these do, and in loops as well.
_ALWAYS_APPLIED = (qml.transforms.cancel_inverses, qml.transforms.merge_rotations)
_AVERAGES = {"deferred": True, "tree-traversal": True, "single-branch-statistics": False}
_EXACT_METHODS = ("adjoint", "backprop", "device")
_COPIES_OF_STATE = 3  # Two for the steps, and one for what is measured.

# Stands in for the simulator: takes the traced function and the shots.
hardware: ContextVar[Callable[[tracing.Traced], object] | None] = ContextVar(
    "hardware", default=None
)


def call_qnode(qnode: qml.QNode, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    kind = type(qnode.device)
    if kind.__name__ not in _DEVICES or not kind.__module__.startswith("pennylane"):
        raise adapters.unsupported(
            f"barejax cannot stand in for the device {qnode.device.name}, a {kind.__name__}",
            'It simulates pure states, in place of a plain "default.qubit" or "lightning.qubit". '
            'For hardware, export with `kind="qir"`.',
        )
    kwargs = dict(kwargs)
    shots = qnode._get_shots(kwargs)
    transforms = [x for x in qnode.compile_pipeline if not _is_always_applied(x)]
    if transforms:
        return _call_transformed(qnode, args, kwargs, shots)
    with converting():
        return _run(qnode, lambda: adapters.call_back(qnode.func, args, kwargs), shots)


def _is_always_applied(bound: qml.transforms.core.BoundTransform) -> bool:
    is_plain = not bound.args and not bound.kwargs
    return is_plain and any(bound.tape_transform is x.tape_transform for x in _ALWAYS_APPLIED)


@contextmanager
def converting() -> Iterator[None]:
    """A QNode is converted even where the rest is only traced, as `qml.for_loop` needs that."""
    session = adapters.current()
    outer, session.mode = session.mode, "auto" if session.mode == "trace" else session.mode
    try:
        yield
    finally:
        session.mode = outer


def _call_transformed(
    qnode: qml.QNode,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    shots: qml.measurements.Shots,
) -> object:
    """A transform works on a tape, so the function runs as plain Python, and its loops unroll."""
    pipeline = qnode.compile_pipeline
    names = ", ".join(f"`{getattr(x.tape_transform, '__name__', x.pass_name)}`" for x in pipeline)
    if pipeline.is_informative or pipeline.has_classical_cotransform():
        raise adapters.unsupported(
            f"the transform {names} cannot be compiled",
            "For a gradient, set `diff_method` and use `barejax.grad`. Apply others outside.",
        )
    try:
        with unrecorded():
            with qml.queuing.AnnotatedQueue() as queue:
                returned = qnode.func(*args, **kwargs)
            tape = qml.tape.QuantumScript.from_queue(queue, shots)
            tapes, combine = pipeline([tape])
    except Error:
        raise
    except Exception as error:
        raise adapters.unsupported(
            f"the transform {names} cannot be applied to this circuit: "
            f"{type(error).__name__}: {str(error).partition(os.linesep)[0]}",
            "A transform needs a fixed list of gates: no wire, branch or loop that is decided at "
            "run time. Remove it, or make those values static.",
        ) from error

    def replay(tape: qml.tape.QuantumScript) -> object:
        for operator in tape.operations:
            qml.apply(operator)
        return tape.measurements[0] if len(tape.measurements) == 1 else tuple(tape.measurements)

    results = tuple(_run(qnode, partial(replay, x), x.shots) for x in tapes)
    with unrecorded():
        (combined,) = combine(results)
    return _to_qfunc_output_type(combined, returned, shots.has_partitioned_shots)


def _run(qnode: qml.QNode, function: Callable[[], object], shots: qml.measurements.Shots) -> object:
    counts, on_hardware = tuple(shots) if shots else (), hardware.get()
    if not all(isinstance(count, int | np.integer) for count in counts):
        raise adapters.unsupported(
            "the number of shots is known only at run time", "Make it a static argument."
        )
    if on_hardware:
        return on_hardware(tracing.trace(function, qnode.device.wires, None, lambda _: False))
    traced = tracing.trace(function, qnode.device.wires, bool(counts), _require_room)
    _require_all_shots(qnode, traced.call)
    averages = _AVERAGES.get(qnode.execute_kwargs["mcm_method"])
    draw = _source_of_seeds(qnode.device)
    settings = execution.Settings(counts, _method(qnode, bool(counts)), averages, draw)

    def run(item: Any) -> execution.Results:
        return execution.execute(traced.call, settings, [*traced.arguments, item])

    if traced.batch_size is None:
        measured, values = run(np.int32(0))
    else:
        measured, values = lax.map(run, jnp.arange(traced.batch_size, dtype=np.int32))
    results = tuple(traced.assemble(entry, values) for entry in measured)
    return results if shots.has_partitioned_shots else results[0]


def _require_all_shots(qnode: qml.QNode, call: execution.CircuitCall) -> None:
    drops = qnode.execute_kwargs["postselect_mode"] == "hw-like" and call.circuit.postselects
    if drops and set(call.kinds) & set(measurements.OF_SHOTS):
        raise adapters.unsupported(
            'barejax cannot drop the shots that fail a postselection, as "hw-like" asks',
            'Use `postselect_mode="fill-shots"`, or sample the outcome too and filter by it.',
        )


def _require_room(qubits: int) -> bool:
    needed = _COPIES_OF_STATE * 2 * primitives.real_dtype().itemsize << qubits
    memory = _memory()
    if qubits > gates.MOST_QUBITS or needed > memory:
        raise adapters.unsupported(
            f"simulating {qubits} qubits takes {needed >> 30} GiB of memory. This machine has "
            f"{memory / 2**30:.0f} GiB, and the simulator takes at most {gates.MOST_QUBITS} qubits",
            'Use fewer wires, or export with `kind="qir"` for another simulator or for hardware.',
        )
    return True


def _memory() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):  # The allocation will then fail, or not.
        return float("inf")


def _method(qnode: qml.QNode, has_shots: bool) -> execution.Method:
    known = {qml.gradients.param_shift: "parameter-shift", qml.gradients.finite_diff: "finite-diff"}
    method = known.get(qnode.diff_method, qnode.diff_method)
    if method == "best":
        method = "parameter-shift" if has_shots else "adjoint"
    if method in _EXACT_METHODS and not has_shots:
        return execution.ADJOINT
    if method == "parameter-shift":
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


def _source_of_seeds(device: qml.devices.Device) -> Callable[[Sequence[ArrayLike]], Array]:
    """As in PennyLane, a JAX key gives the same numbers on every call, and a seed a stream."""
    if (key := getattr(device, "_prng_seed", None)) is not None:
        return lambda _: jax.random.bits(key, (2,), np.uint32)
    generator = getattr(device, "_rng", None) or np.random.default_rng()
    # NumPy takes 128 bits from the system where it is given no seed.
    entropy = getattr(generator.bit_generator.seed_seq, "entropy", 0)
    varies = isinstance(entropy, int) and entropy >= 1 << 64

    def draw(arguments: Sequence[ArrayLike]) -> Array:
        ties = [x for x in arguments if isinstance(x, core.Tracer)]
        return primitives.entropy_p.bind(
            *ties, seed=int(generator.integers(1 << 63)), varies=varies
        )

    return draw
