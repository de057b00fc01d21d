"""Intercepts PennyLane during a capture. Outside `tracing`, nothing in it is changed."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import EntryPoint
from typing import Any

import pennylane as qml
from pennylane.capture.capture_meta import CaptureMeta
from pennylane.compiler.compiler import AvailableCompilers

from barejax.capture import adapters
from barejax.quantum import rules  # noqa: F401
from barejax.quantum.frontend import devices, recorder, validation
from barejax.quantum.frontend.qnode import call_qnode
from barejax.quantum.frontend.recorder import Recorder, local
from barejax.quantum.frontend.wires import label_key
from barejax.quantum.qir import kind  # noqa: F401

# They keep no state but the queue, so a loop that calls them can stay a loop.
_STATELESS = (
    "_grad capture compiler control_flow gradients math measurements numpy operation ops "
    "optimize.momentum_qng_qjit optimize.qng_qjit pauli queuing templates wires workflow"
)
# What a result may depend on. The rest are caches, or never change.
_CHANGEABLE = {
    qml.operation.Operator: "data _data scalar base operands _hyperparameters",
    qml.QNode: "func device diff_method _shots _compile_pipeline",
    qml.devices.Device: "",
    qml.CompilePipeline: "_compile_pipeline",
    qml.transforms.core.Transform: "_tape_transform",
}
# As in pyproject.toml, for a source tree that has not been installed.
_ENTRY_POINTS = {
    "context": "barejax.quantum.entry",
    "ops": "barejax.quantum.frontend.ops",
    "qjit": "barejax.quantum.entry:qjit",
}

_construct, _call_qnode = CaptureMeta.__call__, qml.QNode.__call__
_compare_wires = qml.wires.Wires.__eq__
_lock, _patches = threading.Lock(), ExitStack()
_captures = 0


def _intercepted_construction(cls: type, /, *args: object, **kwargs: object) -> object:
    if local.captures:
        validation.check_construction(cls, args, kwargs)
    queue = recorder.active_recorder()
    if queue is None:
        return _construct(cls, *args, **kwargs)
    if not local.hidden and _is_join():
        with recorder.unrecorded():
            copy = _construct(cls, *args, **kwargs)
        queue.note_copy(copy)
        return copy
    try:
        with recorder.hidden():
            made = _construct(cls, *args, **kwargs)
    except BaseException:
        if not local.hidden:
            queue.discard_pending()
        raise
    queue.settle()
    return made


def _is_join() -> bool:
    """Whether capture is rebuilding an operator that a variable holds, which applies no gate."""
    frame: Any = sys._getframe(2)
    is_rebuilt = False
    while frame.f_globals.get("__name__", "").startswith(("pennylane.", "jax.")):
        is_rebuilt, frame = is_rebuilt or "unflatten" in frame.f_code.co_name, frame.f_back
    return is_rebuilt and frame.f_globals.get("__name__", "").startswith("barejax.capture.")


def _intercepted_comparison(wires: qml.wires.Wires, other: object) -> bool:
    """To a join, operators on different traced wires are different, whatever their values."""
    is_join = sys._getframe(1).f_globals.get("__name__", "").startswith("barejax.capture.")
    if is_join and isinstance(other, qml.wires.Wires):
        # `==` on the labels would trace an operation on values whose loop or branch has ended.
        return list(map(label_key, wires)) == list(map(label_key, other))
    return _compare_wires(wires, other)


def _intercepted_call(qnode: qml.QNode, /, *args: object, **kwargs: object) -> object:
    session = adapters.active()
    if not local.captures or session is None or session.plain:
        return _call_qnode(qnode, *args, **kwargs)
    if qml.capture.enabled():
        raise adapters.unsupported(
            "PennyLane's own program capture is on", "Call `qml.capture.disable()`."
        )
    outer, local.hidden = local.hidden, 0
    try:
        return call_qnode(qnode, args, kwargs)
    finally:
        local.hidden = outer


@adapters.overload_package("pennylane")
def _guard_call(callee: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    owner = getattr(callee, "__self__", None)
    module = type(owner).__module__
    is_optimizer = any(x.__module__.startswith("pennylane.optimize.") for x in type(owner).__mro__)
    if is_optimizer and not module.endswith("_qjit"):
        raise adapters.unsupported(
            f"{type(owner).__name__} trains only arrays that have `requires_grad`, "
            "which run-time values do not",
            "Use Optax, or write the step with `jax.grad`.",
        )
    _guard_other_queues()
    return devices.made(callee, *args, **kwargs)


def _guard_other_queues() -> None:
    """A tape of PennyLane's own lists each operator once, however often the loop around it runs."""
    queues = qml.QueuingManager._active_contexts
    if queues and not isinstance(queues[-1], Recorder):
        adapters.unroll_any_within(adapters.MOST_UNROLLED)
        ours = next((x for x in reversed(queues) if isinstance(x, Recorder)), None)
        if adapters.control() is not (ours.control if ours is not None else None):
            raise adapters.unsupported(
                "a tape of PennyLane's own cannot record a run-time branch or loop",
                "Apply the gates directly in the QNode.",
            )


def changeable_attributes(thing: object) -> list[str] | None:
    """To guard all that a large Hamiltonian holds would take longer than to run a circuit."""
    names = next((x for base, x in _CHANGEABLE.items() if isinstance(thing, base)), None)
    if names is None:
        return None
    is_fixed = isinstance(thing, qml.operation.Operator) and not thing.num_params
    return [] if is_fixed else [name for name in names.split() if name in vars(thing)]


def _patch() -> None:
    for owner, name, new in (
        (CaptureMeta, "__call__", _intercepted_construction),
        (qml.QNode, "__call__", _intercepted_call),
        (qml.wires.Wires, "__eq__", _intercepted_comparison),
    ):
        _patches.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, new)
    compilers = AvailableCompilers.names_entrypoints
    if "barejax" not in compilers:
        group = "pennylane.compilers"
        compilers["barejax"] = {k: EntryPoint(k, v, group) for k, v in _ENTRY_POINTS.items()}
        _patches.callback(compilers.pop, "barejax", None)


@contextmanager
def tracing() -> Iterator[None]:
    global _captures
    with _lock:
        if not _captures:
            _patch()
        _captures += 1
    local.captures += 1
    try:
        yield
    finally:
        local.captures -= 1
        with _lock:
            _captures -= 1
            if not _captures:
                _patches.close()


adapters.mark_library("pennylane", adapters.Effects.UNKNOWN)
adapters.mark_library("autoray")  # It is behind `qml.math`.
for _name in _STATELESS.split():
    adapters.mark_library(f"pennylane.{_name}")
