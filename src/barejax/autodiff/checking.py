"""Lets `checkify` see into an opaque call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from barejax.autodiff.entry import differentiable
from barejax.autodiff.opaque_call import Callee, Derivative, InStep, in_its_precision, opaque_call_p
from barejax.autodiff.reading import SIZE_READERS, Frame, all_equations, rebind, with_bodies
from barejax.core import jax_internals, settings
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import ClosedJaxpr, checkify


def _with_stated_widths(closed: ClosedJaxpr) -> ClosedJaxpr:
    """JAX will bind the equations again, perhaps in another width, which no size may take on."""
    if not any(equation.primitive.name in SIZE_READERS for equation in all_equations(closed)):
        return closed

    def again(*arguments: Array) -> list[Array]:
        frame = Frame(closed, arguments)
        for equation in closed.jaxpr.eqns:
            changes = with_bodies(equation, _with_stated_widths)
            frame.set(equation, rebind(equation, *frame.get(equation.invars), **changes))
        return frame.get(closed.jaxpr.outvars)

    return jax_internals.trace_flat(again, closed.in_avals)


@in_its_precision
def _code_that_runs(*, callee: Callee) -> ClosedJaxpr:
    """Under `vmap` this is a form in which no example takes a way that is not its own."""
    return _with_stated_widths(callee.in_turn if isinstance(callee, InStep) else callee.jaxpr)


def _checked(
    check: Callable[..., Any], enabled: frozenset[object], *arguments: Array, callee: Callee
) -> tuple[object, Sequence[Array]]:
    is_derivative = isinstance(callee, Derivative)
    # The call of the function itself checks the indices that its derivative uses.
    kinds = enabled & checkify.float_checks if is_derivative else enabled
    if not kinds:
        return checkify.init_error, callee(*arguments)
    # The checked code is an opaque call in turn, so that it can still be transformed.
    whole = functools.partial(check, _code_that_runs(callee=callee), kinds)
    try:
        with settings.own_code():
            errors, results = differentiable(whole, callee.checkpoints)(*arguments)
    except TypeError as error:
        if kinds & checkify.index_checks and "barejax_bind_size" in callee.primitives:
            raise CompileError(
                "`checkify` cannot check the indices of an array whose size depends on the data",
                caller_location(),
                "Leave `index_checks` out of its `errors`.",
            ) from error
        raise
    if not is_derivative:
        return errors, results
    # A derivative also computes values that it then masks, so only one that is not finite shows
    # that something has gone wrong.
    inexact = (x for x in results if jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact))
    is_wrong = ~jnp.array([jnp.isfinite(x).all() for x in inexact], bool).all()
    return jax_internals.errors_where(is_wrong, errors), results


jax_internals.on_checkify(opaque_call_p, _checked)
