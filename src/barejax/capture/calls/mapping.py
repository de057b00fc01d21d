"""Chooses whether the examples of a `vmap` run in step, as in JAX, or may run in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from barejax.autodiff import differentiable, is_differentiating, opaque
from barejax.autodiff.reading import all_equations
from barejax.capture.state import restart
from barejax.core import jax_internals
from barejax.core.errors import Location, caller_location
from barejax.core.jax_internals import Equation, aval_of, batching
from barejax.core.stores import is_small_store

_T = TypeVar("_T")


@dataclass(frozen=True)
class _InTurn:
    """The feature that lets the examples of the `vmap` at this place each take their own way."""

    place: Location | None

    def __str__(self) -> str:
        return "the examples of a `vmap` run in turn, since in step each store would copy an array"


def mappable(fn: Callable[..., _T]) -> Callable[..., _T]:
    """`fn` for `vmap`. As an opaque call, it lets each example run only its own iterations."""
    if is_differentiating():
        return differentiable(fn)

    def mapped(*args: object, **kwargs: object) -> _T:
        trace, feature = jax_internals.current_trace(), _InTurn(caller_location())
        if not isinstance(trace, batching.BatchTrace):
            return fn(*args, **kwargs)
        if restart.has_feature(feature):
            return opaque(fn)(*args, **kwargs)
        with jax_internals.below_transformations():
            start = len(jax_internals.traced_equations())
        result = fn(*args, **kwargs)
        with jax_internals.below_transformations():
            made = jax_internals.equations_since(start)
        examples = trace.axis_data.size if isinstance(trace.axis_data.size, int) else 1
        if any(_copies_for_store(equation, examples) for equation in all_equations(made)):
            restart.prefer(feature)
        return result

    return mapped


def _copies_for_store(loop: Equation, examples: int) -> bool:
    """Whether a loop chooses, for each example, between an array and the same after a store."""
    if loop.primitive.name not in ("scan", "while"):
        return False
    inner = [*all_equations(loop.params.get("body_jaxpr") or loop.params["jaxpr"])]
    stores = [x for x in inner if is_small_store(x, examples)]
    if loop.primitive.name == "while" and loop.params["cond_jaxpr"].out_avals[0].shape:
        return bool(stores)
    return bool(stores) and _reach_select(stores, inner)


def _reach_select(stores: Sequence[Equation], equations: Sequence[Equation]) -> bool:
    """JAX's rule for a branch selects between all that its arms give, by an integer."""
    shapes = {aval_of(store.outvars[0]).shape for store in stores}
    choices = (aval_of(x.invars[0]) for x in equations if x.primitive.name == "select_n")
    return any(which.dtype != bool and which.shape in shapes for which in choices)
