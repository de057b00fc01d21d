"""Turns a function's control flow into regions."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import jax

from barejax.core import jax_internals
from barejax.core.jax_internals import Aval, ClosedJaxpr, Equation, core
from barejax.transforms.differentiable.pruning import REPORTS
from barejax.transforms.differentiable.reading import Frame, rebind
from barejax.transforms.differentiable.region import Function
from barejax.transforms.differentiable.reverse import all_equations

_CONTROL = ("while", "scan", "cond", "barejax_bind_size")

_differentiating = ContextVar("differentiating", default=False)


def differentiable(fn: Callable[..., Any], checkpoints: int | None = None) -> Callable[..., Any]:
    """`fn`, such that JAX can differentiate it in any mode, whatever loops it holds.

    With `checkpoints`, the backward sweep of each loop keeps at most that many of its states.
    """

    def sealed(*args: Any, **kwargs: Any) -> Any:
        returned: list[Any] = []

        def arrays() -> list[Any]:
            returned[:] = jax.tree.flatten(fn(*args, **kwargs))
            return [leaf for leaf in returned[0] if isinstance(leaf, core.Tracer)]

        # The arguments are closed over, so those that are not arrays stay as they are.
        token = _differentiating.set(True)
        try:
            closed = jax.make_jaxpr(arrays)()
        finally:
            _differentiating.reset(token)
        results = iter(run_sealed(opened(closed), closed.consts, checkpoints))
        leaves, tree = returned
        return tree.unflatten([next(results) if isinstance(x, core.Tracer) else x for x in leaves])

    for name in ("__name__", "__qualname__", "__doc__"):
        if hasattr(fn, name):
            setattr(sealed, name, getattr(fn, name))
    return sealed


def mappable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` for `vmap`. Under a derivative, no example then runs a trip that is not its own."""
    return differentiable(fn) if _differentiating.get() else fn


def opened(closed: ClosedJaxpr) -> ClosedJaxpr:
    """`closed` with its constants as its first arguments."""
    return jax_internals.close(jax_internals.partial_eval.convert_constvars_jaxpr(closed.jaxpr))


def run_sealed(closed: ClosedJaxpr, arguments: Sequence[Any], checkpoints: int | None) -> list[Any]:
    """Runs `closed` as one region if it can be one, and else makes regions of its parts."""
    if not any(map(has_control, all_equations(closed))):
        return core.jaxpr_as_fun(closed)(*arguments)
    if can_be_region(closed):
        return Function(closed, checkpoints)(*arguments)
    frame = Frame(closed, arguments)
    for equation in closed.jaxpr.eqns:
        frame.set(equation, _run_equation(equation, frame.get(equation.invars), checkpoints))
    return frame.get(closed.jaxpr.outvars)


def _run_equation(equation: Equation, operands: list[Any], checkpoints: int | None) -> Any:
    if equation.primitive.name == "jit":
        return run_sealed(equation.params["jaxpr"], operands, checkpoints)
    if any(True for _ in core.jaxprs_in_params(equation.params)) and _is_repeatable(equation):
        avals = [atom.aval for atom in equation.invars]
        alone = jax_internals.trace_flat(lambda *xs: rebind(equation, *xs), avals)
        if can_be_region(alone):
            return run_sealed(alone, operands, checkpoints)
    return rebind(equation, *operands)


def can_be_region(closed: ClosedJaxpr) -> bool:
    """A region can be run twice, and no size that it binds is in the type of a result."""
    repeatable = all(map(_is_repeatable, all_equations(closed)))
    return repeatable and not result_sizes_depend_on_data(closed)


def result_sizes_depend_on_data(closed: ClosedJaxpr) -> bool:
    new = _symbols(closed.out_avals) - _symbols(closed.in_avals)
    for equation in all_equations(closed) if new else ():
        if equation.primitive.name in ("barejax_bind_size", "barejax_retype"):
            dims = equation.params.get("shape") or [equation.params.get("dim")]
            if any(new & jax_internals.dim_variables(dim) for dim in dims):
                return True
    return False


def _symbols(avals: Sequence[Aval]) -> set[str]:
    dims = [dim for aval in avals for dim in getattr(aval, "shape", ())]
    return {name for dim in dims for name in jax_internals.dim_variables(dim)}


def _is_repeatable(equation: Equation) -> bool:
    arrays = all(
        isinstance(x.aval, core.ShapedArray) for x in [*equation.invars, *equation.outvars]
    )
    return arrays and all(isinstance(e, (*REPORTS, core.NamedAxisEffect)) for e in equation.effects)


def has_control(equation: Equation) -> bool:
    if equation.primitive.name == "custom_jvp_call":
        return _rule_has_while(equation)
    return equation.primitive.name in _CONTROL and not equation.params.get("branches_platforms")


def _rule_has_while(equation: Equation) -> bool:
    operands = len(equation.invars) - equation.params["num_consts"]
    try:
        rule = equation.params["jvp_jaxpr_fun"].call_wrapped(*[False] * operands)[0]
    except Exception:  # The rule may never be needed. If it is, JAX raises this again.
        return False
    return any(inner.primitive.name == "while" for inner in all_equations(rule))
