"""What PennyLane asks of a compiler: the entry point `barejax.ops`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from jax import Array
from jax.typing import ArrayLike
from pennylane.ops.op_math.adjoint import create_adjoint_op
from pennylane.ops.op_math.controlled import create_controlled_op

from barejax.capture import adapters
from barejax.core.jax_internals import ClosedJaxpr
from barejax.quantum.frontend import control
from barejax.quantum.frontend.gradients import grad, jacobian, jvp, value_and_grad, vjp
from barejax.quantum.frontend.qnode import converting
from barejax.quantum.frontend.recorder import Recorder, active_recorder, is_tracing
from barejax.quantum.primitives import Owner, are_constant
from barejax.quantum.program import walking

__all__ = [
    "adjoint",
    "cond",
    "ctrl",
    "for_loop",
    "grad",
    "jacobian",
    "jvp",
    "measure",
    "value_and_grad",
    "vjp",
    "while_loop",
]

Function = Callable[..., object]
_Carried = tuple[object, ...]


def _structured(statement: Any, *arguments: object) -> Any:
    with converting():
        return adapters.read_all(adapters.converted(statement)(*arguments))


def _as_carried(count: int, returned: Any) -> _Carried:
    if count > 1 and not (isinstance(returned, tuple | list) and len(returned) == count):
        raise adapters.unsupported(
            f"the body of this loop takes {count} values, and must return as many",
            "Return the next value of each.",
        )
    return tuple(returned) if count > 1 else (returned,) * count


def _as_returned(carried: _Carried) -> object:
    return tuple(carried) if len(carried) > 1 else carried[0] if carried else None


def for_loop(
    start: object, stop: object, step: object, **_: object
) -> Callable[[Function], Function]:
    def decorate(body: Function) -> Function:
        def iteration(i: object, carried: _Carried) -> _Carried:
            return _as_carried(len(carried), adapters.call(body, i, *carried))

        def run(*first: object) -> object:
            if not first:
                return _structured(control.repeat, start, stop, step, body)
            return _as_returned(_structured(control.for_loop, start, stop, step, iteration, first))

        return run

    return decorate


def while_loop(test: Function, **_: object) -> Callable[[Function], Function]:
    def goes_on(carried: _Carried) -> object:
        return adapters.call(test, *carried)

    def decorate(body: Function) -> Function:
        def iteration(carried: _Carried) -> _Carried:
            return _as_carried(len(carried), adapters.call(body, *carried))

        return lambda *first: _as_returned(
            _structured(control.while_loop, goes_on, iteration, first)
        )

    return decorate


class _Conditional:
    """What `qml.cond` returns: an `if` that gathers its arms, and runs them when called."""

    def __init__(self, test: object, function: Function) -> None:
        self._arms = [(test, function)]
        self._otherwise: Function | None = None

    def else_if(self, test: object) -> Callable[[Function], "_Conditional"]:
        def decorate(function: Function) -> _Conditional:
            self._arms.append((test, function))
            return self

        return decorate

    def otherwise(self, function: Function) -> "_Conditional":
        self._otherwise = function
        return self

    def __call__(self, *args: object, **kwargs: object) -> object:
        _withdraw(args, kwargs)

        def run(function: Function | None) -> object:
            result = adapters.call(function, *args, **kwargs) if function else None
            return None if isinstance(result, qml.operation.Operator) else result

        def choose(arms: Sequence[tuple[object, Function]]) -> object:
            if not arms:
                return run(self._otherwise)
            (test, function), *rest = arms
            return _structured(control.cond, test, lambda: run(function), lambda: choose(rest))

        return choose(self._arms)


def cond(test: object) -> Callable[[Function], _Conditional]:
    return functools.partial(_Conditional, test)


def _withdraw(*arguments: object) -> None:
    """Operators that are passed to a function are its to apply."""
    for leaf in jax.tree.leaves(arguments, is_leaf=lambda x: isinstance(x, qml.operation.Operator)):
        if isinstance(leaf, qml.operation.Operator):
            qml.QueuingManager.remove(leaf)


def _recorder(name: str) -> Recorder:
    recorder = active_recorder()
    if recorder is None:
        raise adapters.unsupported(
            f"`qml.{name}` needs qubits to act on", "Call it inside a QNode."
        )
    return recorder


def measure(wires: object, reset: bool = False, postselect: int | None = None) -> Array:
    labels = qml.wires.Wires(wires)
    if len(labels) != 1:
        raise adapters.unsupported("`qml.measure` takes one wire", "Measure the wires one by one.")
    if not are_constant((reset, postselect)) or postselect not in (None, 0, 1):
        raise adapters.unsupported(
            "`reset` must be a constant, and `postselect` one of None, 0 and 1",
            "Choose between two measurements with an `if`.",
        )
    wanted = None if postselect is None else int(postselect)
    return _recorder("measure").measure(labels[0], bool(reset), wanted)


def _traced(function: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> ClosedJaxpr:
    def run() -> None:
        adapters.call_back(function, args, kwargs)

    _withdraw(args, kwargs)
    return jax.make_jaxpr(run)()


def _is_function(target: Any) -> bool:
    return callable(target) and not isinstance(target, qml.operation.Operator)


def _makes_one_operator(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, qml.operation.Operator)


def adjoint(target: Any, lazy: bool = True) -> object:
    if not _is_function(target):
        return create_adjoint_op(target, lazy)

    def inverse(*args: object, **kwargs: object) -> object:
        if _makes_one_operator(target):
            return create_adjoint_op(
                target(*adapters.read_all(args), **adapters.read_all(kwargs)), lazy
            )
        if not (is_tracing() and active_recorder() is not None):
            return create_adjoint_op(target, lazy)(*args, **kwargs)
        recorder = _recorder("adjoint")
        recorder.is_inverted ^= True
        try:
            jaxpr = _traced(target, args, kwargs)
        finally:
            recorder.is_inverted ^= True
        walking.run_adjoint(jaxpr)
        return None

    return inverse


def ctrl(target: Any, control: object, control_values: object = None, **options: object) -> object:
    is_fixed = are_constant(control_values)
    if is_fixed and not _is_function(target):
        return create_controlled_op(target, control, control_values, **options)

    def controlled(function: Function, /, *args: object, **kwargs: object) -> object:
        if is_fixed and _makes_one_operator(function):
            return ctrl(
                function(*adapters.read_all(args), **adapters.read_all(kwargs)),
                control,
                control_values,
                **options,
            )
        if not (is_tracing() and active_recorder() is not None):
            return create_controlled_op(function, control, control_values, **options)(
                *args, **kwargs
            )
        recorder, labels = _recorder("ctrl"), tuple(qml.wires.Wires(adapters.read(control)))
        values = _control_values(control_values, len(labels))
        wires = recorder.positions(labels)
        recorder.used.append((Owner(), labels))
        outer = recorder.controls
        if recorder.bench.rewrite and is_fixed:  # The recorder then adds them itself.
            recorder.controls, wires, values = [*outer, *zip(labels, values)], (), []
        try:
            jaxpr = _traced(function, args, kwargs)
        finally:
            recorder.controls = outer
        walking.run_controlled(jaxpr, wires, values)
        return None

    if _is_function(target):
        return functools.partial(controlled, target)
    return controlled(qml.apply, target)


def _control_values(given: Any, count: int) -> list[ArrayLike]:
    if given is None:
        return [1] * count
    values = list(given) if isinstance(given, list | tuple) or jnp.ndim(given) else [given]
    if len(values) != count:
        raise adapters.unsupported(
            f"there are {count} control wires and {len(values)} control values",
            "Give one value for each wire.",
        )
    return [value != 0 for value in values]
