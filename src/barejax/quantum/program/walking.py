"""An interpreter for a circuit's jaxpr, which rewrites its gates and keeps its control flow."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff.reading import Frame, at, called_jaxpr, equations_of, in_precision_of, rebind
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr, Equation, Jaxpr, core, x64_enabled
from barejax.quantum import gates, primitives
from barejax.quantum.gates import Gate
from barejax.quantum.primitives import Wire, gate_p, measure_p, quantum_effect

Carry = TypeVar("Carry")
_State = TypeVar("_State")
_Rows = TypeVar("_Rows")
_Results = TypeVar("_Results")

# The results of an equation and the next carry, or None to leave the equation as it is.
Visited = tuple[Sequence[Array], Carry] | None
# Takes an equation that holds no others, its operands and the carry.
Visit = Callable[[Equation, list[Array], Carry], Visited[Carry]]

_CONTROL = ("scan", "while", "cond")
CALLS = ("jit", "closed_call", "call", "eval_jaxpr", "checkpoint", "remat2")
_REPORTS = ("barejax_raise_if", "barejax_print_if", "debug_print", "debug_callback")


def fold(
    jaxpr: Jaxpr | ClosedJaxpr, arguments: Sequence[object], visit: Visit[Carry], carry: Carry
) -> tuple[list[Array], Carry]:
    """The results of `jaxpr`, and `carry` after it has been through each visit in turn."""
    jaxpr, is_wide = jax_internals.close(jaxpr), x64_enabled()

    def visit_as_set(equation: Equation, operands: list[Array], carry: Carry) -> Visited[Carry]:
        with jax.enable_x64(is_wide):
            return visit(equation, operands, carry)

    # A program of 32 bits has Python's and NumPy's own numbers in 64.
    with in_precision_of(jaxpr):
        own, frame = visit if x64_enabled() == is_wide else visit_as_set, Frame(jaxpr, arguments)
        for equation in jaxpr.jaxpr.eqns:
            with at(equation):
                results, carry = _fold_equation(equation, frame.get(equation.invars), own, carry)
            frame.set(equation, results)
        return frame.get(jaxpr.jaxpr.outvars), carry


def rewritten(jaxpr: ClosedJaxpr, visit: Visit[None]) -> ClosedJaxpr:
    return jax_internals.trace_flat(lambda *xs: fold(jaxpr, xs, visit, None)[0], jaxpr.in_avals)


def _fold_equation(
    equation: Equation, operands: list[Array], visit: Visit[Carry], carry: Carry
) -> tuple[Sequence[Array], Carry]:
    name, params = equation.primitive.name, equation.params
    if name in CALLS and equation.effects:
        return fold(called_jaxpr(equation), operands, visit, carry)
    if name not in _CONTROL or params.get("branches_platforms"):
        if is_quantum(equation) and any(True for _ in core.jaxprs_in_params(params)):
            raise _misplaced(equation, f"inside `{name}`")
        return visit(equation, operands, carry) or (rebind(equation, *operands), carry)
    if name == "cond":
        arms = [functools.partial(fold, x, operands[1:], visit) for x in params["branches"]]
        return lax.switch(operands[0], arms, carry)
    if name == "while":
        goes_on, consts, initial = _parts_of_while(equation, operands)

        def iteration(state: tuple[list[Array], Carry]) -> tuple[list[Array], Carry]:
            return fold(params["body_jaxpr"], [*consts, *state[0]], visit, state[1])

        return lax.while_loop(lambda state: goes_on(state[0]), iteration, (initial, carry))
    consts, initial, rows = parts_of_scan(equation, operands)

    def step(
        state: tuple[list[Array], Carry], row: Sequence[Array]
    ) -> tuple[tuple[list[Array], Carry], list[Array]]:
        results, carry = fold(params["jaxpr"], [*consts, *state[0], *row], visit, state[1])
        return (results[: len(initial)], carry), results[len(initial) :]

    (final, carry), stacked = _scan_like(equation, step, (initial, carry), rows)
    return [*final, *stacked], carry


def _parts_of_while(
    equation: Equation, operands: list[Array]
) -> tuple[Callable[[Sequence[Array]], Array], list[Array], list[Array]]:
    test, tested = equation.params["cond_jaxpr"], equation.params["cond_nconsts"]
    if quantum_effect in test.effects:
        raise _misplaced(equation, "in the condition of `lax.while_loop`")
    consts = tested + equation.params["body_nconsts"]

    def goes_on(state: Sequence[Array]) -> Array:
        return core.jaxpr_as_fun(test)(*operands[:tested], *state)[0]

    return goes_on, operands[tested:consts], operands[consts:]


def parts_of_scan(equation: Equation, operands: list[_Rows]) -> tuple[list[_Rows], ...]:
    consts, carries = jax_internals.scan_arity(equation.params)
    return operands[:consts], operands[consts : consts + carries], operands[consts + carries :]


def _scan_like(
    equation: Equation,
    step: Callable[[_State, _Rows], tuple[_State, _Results]],
    initial: _State,
    rows: _Rows,
    back: bool = False,
) -> tuple[_State, _Results]:
    length, reverse = equation.params["length"], equation.params["reverse"] != back
    known = length if isinstance(length, int) else None
    return lax.scan(step, initial, rows, length=known, reverse=reverse)


def _misplaced(equation: Equation, where: str) -> CompileError:
    return CompileError(
        f"a gate or a measurement cannot stand {where}",
        jax_internals.equation_location(equation),
        "Use Python's `for`, `while` and `if`, or `qml.for_loop`, `qml.while_loop` and `qml.cond`.",
    )


def is_quantum(equation: Equation) -> bool:
    return quantum_effect in equation.effects


def gate_of(equation: Equation, operands: Sequence[object]) -> Gate | None:
    return primitives.read_gate(operands, equation.params) if equation.primitive is gate_p else None


def is_report(equation: Equation) -> bool:
    return equation.primitive.name in _REPORTS


def without_reports(equation: Equation, _: list[Array], carry: Carry) -> Visited[Carry]:
    """For a second run: nothing is printed or raised."""
    return ([], carry) if is_report(equation) else None


def without_gates(equation: Equation, operands: list[Array], carry: Carry) -> Visited[Carry]:
    """Leaves the classical code, for a second run. It is right up to the first measurement."""
    if equation.primitive is measure_p:
        return [jnp.asarray(False)], carry
    return ([], carry) if is_quantum(equation) else without_reports(equation, operands, carry)


def most(jaxpr: Jaxpr | ClosedJaxpr, counts: Callable[[Equation], int]) -> int | None:
    """The most that the equations of one run count for, or None if a loop leaves that open."""
    total = 0
    for equation in equations_of(jaxpr):
        bounds = [most(inner, counts) for inner in core.jaxprs_in_params(equation.params)]
        if None in bounds:
            return None
        inside = max(filter(None, bounds), default=0)
        trip_count: Any = (
            None if equation.primitive.name == "while" else equation.params.get("length", 1)
        )
        if inside and not isinstance(trip_count, int):
            return None
        total += inside * trip_count if inside else counts(equation)
    return total


def run_controlled(
    jaxpr: ClosedJaxpr, controls: Sequence[Wire], values: Sequence[ArrayLike]
) -> Sequence[Array]:
    def visit(equation: Equation, operands: list[Array], carry: None) -> Visited[None]:
        _require_unitary(equation, "qml.ctrl")
        if (gate := gate_of(equation, operands)) is None:
            return None
        primitives.bind_gate(gate.controlled(controls, values), equation.params["owner"])
        return [], carry

    return fold(jaxpr, [], visit, None)[0]


def _require_unitary(equation: Equation, inside: str) -> None:
    is_channel = equation.params.get("gate") == gates.CHANNEL
    if is_channel or equation.primitive is measure_p:
        raise CompileError(
            f"a {'channel' if is_channel else 'measurement'} is not unitary, so `{inside}` cannot "
            "be applied to it",
            jax_internals.equation_location(equation),
            f"Put it outside the function that `{inside}` is given.",
        )


def run_adjoint(jaxpr: ClosedJaxpr) -> None:
    """The classical code runs forward, with its checks and prints, and then the gates backward."""

    def classical(equation: Equation, _: list[Array], carry: None) -> Visited[None]:
        _require_unitary(equation, "qml.adjoint")
        return ([], carry) if equation.primitive is gate_p else None

    fold(jaxpr, [], classical, None)
    _backward(jaxpr, [])


def _backward(jaxpr: Jaxpr | ClosedJaxpr, arguments: Sequence[object]) -> None:
    jaxpr = jax_internals.close(jaxpr)
    frame = Frame(jaxpr, arguments)
    for equation in jaxpr.jaxpr.eqns:
        with at(equation):
            operands = frame.get(equation.invars)
            frame.set(equation, _fold_equation(equation, operands, without_gates, None)[0])
    for equation in filter(is_quantum, reversed(jaxpr.jaxpr.eqns)):
        with at(equation):
            _equation_backward(equation, frame.get(equation.invars))


def _equation_backward(equation: Equation, operands: list[Array]) -> None:
    name, params = equation.primitive.name, equation.params
    if (gate := gate_of(equation, operands)) is not None:
        primitives.bind_gate(gate.inverse(), params["owner"])
    elif name in CALLS:
        _backward(called_jaxpr(equation), operands)
    elif name == "cond":
        arms = [functools.partial(_backward, arm, operands[1:]) for arm in params["branches"]]
        lax.switch(operands[0], arms)
    elif name == "scan":
        _scan_backward(equation, operands)
    elif name == "while":
        _while_backward(equation, operands)


def _scan_backward(equation: Equation, operands: list[Array]) -> None:
    body, (consts, initial, rows) = equation.params["jaxpr"], parts_of_scan(equation, operands)

    def forward(state: list[Array], row: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        return fold(body, [*consts, *state, *row], without_gates, None)[0][: len(initial)], state

    def backward(_: None, saved: tuple[list[Array], list[Array]]) -> tuple[None, None]:
        _backward(body, [*consts, *saved[0], *saved[1]])
        return None, None

    states = _scan_like(equation, forward, initial, rows)[1]
    _scan_like(equation, backward, None, (states, rows), back=True)


def _while_backward(equation: Equation, operands: list[Array]) -> None:
    """No memory can be set aside for its states, so each is computed anew from the first. Where
    the state is a counter, LLVM finds it without the loop."""
    body = equation.params["body_jaxpr"]
    goes_on, consts, initial = _parts_of_while(equation, operands)

    def counted(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        return state[0] + 1, fold(body, [*consts, *state[1]], without_gates, None)[0]

    def undo(trip_count: Array) -> Array:
        state = lax.while_loop(lambda state: state[0] < trip_count - 1, counted, start)[1]
        _backward(body, [*consts, *state])
        return trip_count - 1

    start = jnp.int32(0), initial
    trip_count = lax.while_loop(lambda state: goes_on(state[1]), counted, start)[0]
    lax.while_loop(lambda left: left > 0, undo, trip_count)
