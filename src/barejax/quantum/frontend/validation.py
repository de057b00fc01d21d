"""The checks that PennyLane's constructors leave out if their numbers are traced."""

import inspect
from typing import Any

import jax.numpy as jnp
import pennylane as qml

from barejax.core import effects
from barejax.quantum.primitives import are_constant
from barejax.quantum.program.circuit import failure

_CHECKED = (qml.BasisState, qml.StatePrep, qml.MottonenStatePreparation, qml.DiagonalQubitUnitary)


def check_construction(kind: type, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    """Has the compiled code raise where this constructor would, given the values."""
    if not issubclass(kind, _CHECKED) or are_constant((args, kwargs)):
        return
    try:
        given = inspect.signature(kind.__init__).bind(None, *args, **kwargs)  # type: ignore[misc]
    except TypeError:  # The constructor will say so.
        return
    given.apply_defaults()
    options: dict[str, Any] = given.arguments
    state = options["args"][0] if options.get("args") else list(options.values())[1]
    if are_constant(state):
        return
    state = jnp.asarray(state)
    if issubclass(kind, qml.BasisState) and state.ndim:
        _require(
            (state == 0) | (state == 1), "a basis state must have only 0s and 1s", "Give it bits."
        )
    elif issubclass(kind, qml.BasisState):
        count = len(qml.wires.Wires(options["wires"]))
        _require(
            state >> count <= 0,
            f"this basis state must be below {1 << count}",
            "Give it more wires.",
        )
    elif issubclass(kind, qml.DiagonalQubitUnitary):
        _require(jnp.isclose(abs(state), 1), "this diagonal is not unitary", "Give it phases.")
    elif issubclass(kind, qml.MottonenStatePreparation):
        _require(abs(_norm(state) - 1) <= 1e-3, "this state must have norm 1", "Divide by that.")
    elif options.get("validate_norm") and not options["normalize"] and options["pad_with"] is None:
        is_unit = jnp.isclose(_norm(state), 1)
        _require(is_unit, "this state must have norm 1", "Pass `normalize=True`.")


def _norm(state: Any) -> Any:
    return jnp.linalg.norm(state, axis=-1)


def _require(holds: Any, cause: str, remedy: str) -> None:
    effects.raise_if(~holds.all(), failure((cause,), None, remedy))
