"""Wraps functions in opaque calls, so that JAX can transform their control flow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
from jax import Array

from barejax.autodiff.one_way import one_way
from barejax.autodiff.opaque_call import JaxprCallee
from barejax.autodiff.pruning import REPORTS
from barejax.autodiff.reading import (
    Frame,
    all_equations,
    in_precision_of,
    is_wider_than_set,
    rebind,
)
from barejax.autodiff.substitutions import substitution
from barejax.autodiff.varying_sizes import data_sized_results, new_symbol
from barejax.core import jax_internals, limits
from barejax.core.jax_internals import ClosedJaxpr, Equation, aval_of, core, current_trace, trace_of
from barejax.core.sizes import actual_size, bind_size, retype, retype_p

_T = TypeVar("_T")

_CONTROL = ("while", "scan", "cond", "barejax_bind_size")

_differentiating = ContextVar("differentiating", default=False)


def is_differentiating() -> bool:
    """Whether what is being traced may be differentiated."""
    return _differentiating.get()


@contextmanager
def differentiating() -> Iterator[None]:
    token = _differentiating.set(True)
    try:
        yield
    finally:
        _differentiating.reset(token)


def differentiable(
    fn: Callable[..., _T],
    checkpoints: int | None = None,
    hides: Callable[[ClosedJaxpr], bool] = lambda _: True,
) -> Callable[..., _T]:
    """`fn`, such that JAX can differentiate it in any mode, whatever loops it holds.

    With `checkpoints`, the backward sweep of each loop keeps at most that many of its states.
    A trace of `fn` for which `hides` is false is left to JAX as it is.
    """
    return opaque(fn, checkpoints, hides, differentiating)


def opaque(
    fn: Callable[..., _T],
    checkpoints: int | None = None,
    hides: Callable[[ClosedJaxpr], bool] = lambda _: True,
    tracing: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Callable[..., _T]:
    """`fn` as an opaque call, which our own rules transform. It is traced within `tracing`."""

    def call(*args: object, **kwargs: object) -> _T:
        # What the transformation traces is passed in, so that `fn` may assign to its items.
        # The rest is closed over, and stays as it is.
        trace = current_trace()
        own = {id(x): x for x in jax.tree.leaves((args, kwargs)) if trace_of(x) is trace}
        returned: list[Any] = []

        def arrays(*inputs: Array) -> list[Array]:
            limits.bound_trace()
            inner = dict(zip(own, inputs))
            named = {name: _replaced(value, inner) for name, value in kwargs.items()}
            returned[:] = jax.tree.flatten(fn(*(_replaced(x, inner) for x in args), **named))
            return [leaf for leaf in returned[0] if isinstance(leaf, core.Tracer)]

        with tracing():
            closed = jax.make_jaxpr(arrays)(*own.values())
        jaxpr = opened(closed)
        arguments = [*closed.consts, *own.values()]
        if not hides(jaxpr):
            results = iter(core.jaxpr_as_fun(jaxpr)(*arguments))
        elif data_sized_results(jaxpr) and all(map(_is_repeatable, all_equations(jaxpr))):
            results = iter(_run_with_new_sizes(jaxpr, arguments, checkpoints))
        else:
            results = iter(run_opaque(jaxpr, arguments, checkpoints))
        leaves, tree = returned
        return tree.unflatten([next(results) if isinstance(x, core.Tracer) else x for x in leaves])

    for name in ("__name__", "__qualname__", "__doc__"):
        if hasattr(fn, name):
            setattr(call, name, getattr(fn, name))
    return call


def _replaced(tree: _T, by_id: dict[int, Array]) -> _T:
    if by_id.keys().isdisjoint(map(id, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map(lambda leaf: by_id.get(id(leaf), leaf), tree)


def forward_differentiable(fn: Callable[..., _T]) -> Callable[..., _T]:
    """`fn` for forward mode, in which JAX needs help only with sizes."""

    def has_open_sizes(jaxpr: ClosedJaxpr) -> bool:
        return any(e.primitive is retype_p or substitution(e) for e in all_equations(jaxpr))

    return differentiable(fn, hides=has_open_sizes)


def opened(closed: ClosedJaxpr) -> ClosedJaxpr:
    """`closed` with its constants as its first arguments."""
    return jax_internals.close(jax_internals.partial_eval.convert_constvars_jaxpr(closed.jaxpr))


def run_opaque(
    closed: ClosedJaxpr, arguments: Sequence[object], checkpoints: int | None
) -> list[Array]:
    """Runs `closed` as one opaque call if it can be one, and else makes such calls of its parts."""
    if not any(map(needs_opaque_call, all_equations(closed))) and not is_wider_than_set(closed):
        return core.jaxpr_as_fun(closed)(*arguments)
    if can_be_opaque(closed):
        with in_precision_of(closed):
            return JaxprCallee(closed, checkpoints)(*arguments)
    frame = Frame(closed, arguments)
    for equation in closed.jaxpr.eqns:
        frame.set(equation, _run_equation(equation, frame.get(equation.invars), checkpoints))
    return frame.get(closed.jaxpr.outvars)


def _run_equation(
    equation: Equation, operands: list[Array], checkpoints: int | None
) -> Sequence[Array]:
    if equation.primitive.name == "jit":
        return run_opaque(equation.params["jaxpr"], operands, checkpoints)
    if any(True for _ in core.jaxprs_in_params(equation.params)) and _is_repeatable(equation):
        avals = list(map(aval_of, equation.invars))
        alone = jax_internals.trace_flat(lambda *xs: rebind(equation, *xs), avals)
        if can_be_opaque(alone):
            return run_opaque(alone, operands, checkpoints)
    results = rebind(equation, *operands)
    if equation.primitive.name == "while" and not _is_repeatable(equation):
        return [one_way(result, equation) for result in results]
    return results


def can_be_opaque(closed: ClosedJaxpr) -> bool:
    """Whether `closed` can be run twice, and binds no size that is in the type of a result."""
    return all(map(_is_repeatable, all_equations(closed))) and not data_sized_results(closed)


def _run_with_new_sizes(
    closed: ClosedJaxpr, arguments: Sequence[object], checkpoints: int | None
) -> list[Array]:
    """The sizes that an opaque call binds end with it, so its results get symbols of their own."""
    names = {dim: new_symbol(dim.scope) - 1 for dim in data_sized_results(closed)}

    def renamed(*arguments: object) -> list[Array]:
        results = core.jaxpr_as_fun(closed)(*arguments)
        return [
            retype(x, [names.get(dim, dim) for dim in x.shape]) if names.keys() & x.shape else x
            for x in results
        ]

    results = JaxprCallee(jax_internals.trace_flat(renamed, closed.in_avals), checkpoints)(
        *arguments
    )
    for result, aval in zip(results, closed.out_avals):
        for axis, dim in enumerate(aval.shape):
            if dim in names:
                bind_size(actual_size(result, axis), names.pop(dim))
    return results


def _is_repeatable(equation: Equation) -> bool:
    arrays = all(
        isinstance(x.aval, core.ShapedArray) for x in [*equation.invars, *equation.outvars]
    )
    return arrays and all(isinstance(e, (*REPORTS, core.NamedAxisEffect)) for e in equation.effects)


def needs_opaque_call(equation: Equation) -> bool:
    """Whether JAX cannot be left to differentiate `equation`."""
    if substitution(equation):
        return True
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
