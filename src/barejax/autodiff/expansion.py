"""Replaces opaque calls by ordinary equations, once every transformation has been applied."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax import Array

from barejax.autodiff.opaque_call import (
    Callee,
    Derivative,
    Forward,
    Pullback,
    Pushforward,
    opaque_call_p,
)
from barejax.autodiff.reading import Frame, all_equations, at, live_equations, rebind, with_bodies
from barejax.autodiff.running import unflatten
from barejax.core import jax_internals
from barejax.core.jax_internals import Atom, ClosedJaxpr, Equation, aval_of, core
from barejax.decompositions.registry import decomposition


def expand_opaque_calls(closed: ClosedJaxpr) -> ClosedJaxpr:
    """`closed` with no opaque calls. A function and its derivative share one forward sweep."""
    if not any(equation.primitive is opaque_call_p for equation in all_equations(closed)):
        return closed
    expanded = jax_internals.trace_flat(lambda *xs: _expand(closed, xs), closed.in_avals)
    return jax_internals.of_plain_arrays(expanded)


@decomposition(opaque_call_p.name)
def _expand_alone(*arguments: Array, callee: Callee) -> Sequence[Array]:
    alone = jax_internals.trace_flat(callee, callee.in_avals)
    return core.jaxpr_as_fun(expand_opaque_calls(alone))(*arguments)


def _expand(closed: ClosedJaxpr, arguments: Sequence[Array]) -> list[Array]:
    jaxpr = closed.jaxpr
    frame = Frame(closed, arguments)
    equations, live = live_equations(jaxpr.eqns, jaxpr.outvars)
    started: dict[int, Any] = {}  # By position: for a derivative, what its function has left it.

    def opaque_call(position: int, equation: Equation) -> Sequence[Array | None]:
        callee, operands = equation.params["callee"], frame.get(equation.invars)
        if position in started:
            left = started.pop(position)
            return left(operands) if isinstance(callee, Pullback) else left
        for later in range(position + 1, len(equations)):
            other = equations[later]
            if later in started or not _is_derivative(other, equation):
                continue
            derivative = other.params["callee"]
            if isinstance(derivative, Pullback):
                sweeps, wanted = derivative.sweeps(), [v in live for v in equation.outvars]
                results, scope = sweeps.forward(operands, wanted, reporting=True)
                started[later] = partial(derivative.finish, sweeps, scope)
                return unflatten(results, wanted)
            if isinstance(derivative, Pushforward) and all(map(frame.has, other.invars)):
                results = _expand(derivative.with_primal, frame.get(other.invars))
                started[later] = results[len(equation.outvars) :]
                return results[: len(equation.outvars)]
        if isinstance(callee, Pullback):
            return callee.inline(*operands)
        return _expand(callee.jaxpr, operands)

    for position, equation in enumerate(equations):
        if equation.primitive is opaque_call_p:
            with at(equation), jax.enable_x64(equation.params["callee"].x64):
                results = opaque_call(position, equation)
        else:
            # Opaque calls in any other place stay, and are lowered one by one.
            changes = with_bodies(equation, expand_opaque_calls)
            results = rebind(equation, *frame.get(equation.invars), **changes)
        frame.set(equation, results)
    return frame.get(jaxpr.outvars)


def _is_derivative(equation: Equation, primal: Equation) -> bool:
    callee = equation.params.get("callee") if equation.primitive is opaque_call_p else None
    function = primal.params["callee"]
    function = function.primal if isinstance(function, Forward) else function
    if not isinstance(callee, Derivative) or callee.primal is not function:
        return False
    return all(map(_same, equation.invars, primal.invars))


def _same(first: Atom, second: Atom) -> bool:
    if isinstance(first, core.Literal) and isinstance(second, core.Literal):
        return repr(first.val) == repr(second.val) and not aval_of(first).shape
    return first is second
