"""Turns a function's control flow into regions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from barejax.core import jax_internals
from barejax.core.jax_internals import ClosedJaxpr, Equation, core
from barejax.transforms.differentiable.pruning import REPORTS
from barejax.transforms.differentiable.reading import rebind
from barejax.transforms.differentiable.region import Function
from barejax.transforms.differentiable.reverse import all_equations
from barejax.transforms.differentiable.running import unflatten

_CONTROL = ("while", "scan", "cond", "barejax_bind_size")


def differentiable(fn: Callable[..., Any], checkpoints: int | None = None) -> Callable[..., Any]:
    """`fn`, such that JAX can differentiate it in any mode, whatever loops it holds.

    With `checkpoints`, the backward sweep of each loop keeps at most that many of its states.
    """

    def sealed(*args: Any, **kwargs: Any) -> Any:
        results: list[Any] = []

        def arrays() -> list[Any]:
            leaves, tree = jax.tree.flatten(fn(*args, **kwargs))
            traced = [isinstance(leaf, core.Tracer) for leaf in leaves]
            results[:] = (
                [None if flag else leaf for leaf, flag in zip(leaves, traced)],
                traced,
                tree,
            )
            return [leaf for leaf, flag in zip(leaves, traced) if flag]

        # The arguments are closed over, so those that are not arrays stay as they are.
        closed = jax.make_jaxpr(arrays)()
        opened = jax_internals.close(
            jax_internals.partial_eval.convert_constvars_jaxpr(closed.jaxpr)
        )
        others, traced, tree = results
        found = unflatten(run_sealed(opened, closed.consts, checkpoints), traced)
        return tree.unflatten([x if flag else y for x, y, flag in zip(found, others, traced)])

    for name in ("__name__", "__qualname__", "__doc__"):
        if hasattr(fn, name):
            setattr(sealed, name, getattr(fn, name))
    return sealed


def run_sealed(closed: ClosedJaxpr, arguments: Sequence[Any], checkpoints: int | None) -> list[Any]:
    """Runs `closed` as one region if it can be one, and else makes regions of its parts."""
    equations = closed.jaxpr.eqns
    if not any(map(_has_control, all_equations(closed))):
        return core.jaxpr_as_fun(closed)(*arguments)
    if can_be_region(closed):
        inner = (getattr(e.params.get("program"), "checkpoints", None) for e in equations)
        return Function(closed, checkpoints or next(filter(None, inner), None))(*arguments)
    values = dict(
        zip([*closed.jaxpr.constvars, *closed.jaxpr.invars], [*closed.consts, *arguments])
    )

    def get(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in equations:
        results = _run_equation(equation, get(equation.invars), checkpoints)
        values.update(zip(equation.outvars, results))
    return get(closed.jaxpr.outvars)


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
    escaping = {name for aval in closed.out_avals for name in _symbols(aval)} - {
        name for aval in closed.in_avals for name in _symbols(aval)
    }
    equations = list(all_equations(closed))
    for equation in equations:
        if equation.primitive.name in ("barejax_bind_size", "barejax_retype"):
            dims = equation.params.get("shape") or [equation.params.get("dim")]
            if any(escaping & jax_internals.dim_variables(dim) for dim in dims):
                return False
    return all(map(_is_repeatable, equations))


def _symbols(aval: Any) -> set[str]:
    return {name for dim in getattr(aval, "shape", ()) for name in jax_internals.dim_variables(dim)}


def _is_repeatable(equation: Equation) -> bool:
    arrays = all(
        isinstance(x.aval, core.ShapedArray) for x in [*equation.invars, *equation.outvars]
    )
    return arrays and all(isinstance(e, (*REPORTS, core.NamedAxisEffect)) for e in equation.effects)


def _has_control(equation: Equation) -> bool:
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
