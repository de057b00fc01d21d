"""The JAX primitives that raise and print at run time."""

import functools
import sys
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from barejax.core import jax_internals
from barejax.core.jax_internals import Primitive, ad, batching, core, mlir
from barejax.core.sites import Failure, Print, render


class RunTimeEffect(jax_internals.effects.Effect):
    """Keeps an equation that has no results from being dropped as dead."""

    def __str__(self) -> str:
        return "RunTime"


run_time_effect = RunTimeEffect()
jax_internals.allow_everywhere(RunTimeEffect)


def effect_primitive(name: str) -> Primitive:
    """A primitive that has no results and is bound for its effect."""
    primitive = core.Primitive(name)
    primitive.multiple_results = True
    primitive.def_effectful_abstract_eval(lambda *_, **__: ([], {run_time_effect}))
    return primitive


raise_if_p = effect_primitive("barejax_raise_if")
print_if_p = effect_primitive("barejax_print_if")


def raise_if(condition: ArrayLike, site: Failure, *values: ArrayLike) -> None:
    """Raises where the scalar `condition` holds; `values` fill the site's message."""
    raise_if_p.bind(condition, *values, site=site)


def print_if(condition: ArrayLike, site: Print, *values: ArrayLike) -> None:
    """Prints where the scalar `condition` holds; `values` fill the site's message."""
    print_if_p.bind(condition, *values, site=site)


def _raise(site: Failure, values: Sequence[object]) -> None:
    raise site.exception(values)


def _print(site: Print, values: Sequence[object]) -> None:
    sys.stdout.write(render(site.message, values))


def _on_host(
    action: Callable[..., None], site: Failure | Print, values: Sequence[ArrayLike]
) -> Callable[..., None]:
    are_weak = [jax.typeof(value).weak_type for value in values]

    def act(*arrays: ArrayLike) -> None:
        known = [np.asarray(array)[()] for array in arrays]
        action(site, [v.item() if w and not v.shape else v for v, w in zip(known, are_weak)])

    return act


def _run_now(
    action: Callable[..., None], condition: ArrayLike, *values: ArrayLike, site: Failure | Print
) -> list[Array]:
    if condition:
        _on_host(action, site, values)(*values)
    return []


def _run_in_xla(
    action: Callable[..., None], condition: ArrayLike, *values: ArrayLike, site: Failure | Print
) -> list[Array]:
    act = _on_host(action, site, values)
    jax.lax.cond(condition, lambda: jax.debug.callback(act, *values), lambda: None)
    return []


def _batch_first(arguments: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    size = next(a.shape[axis] for a, axis in zip(arguments, axes) if axis is not None)
    return [
        jax.lax.broadcast(a, (size,)) if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(arguments, axes)
    ]


def _batched_raise(
    arguments: Sequence[Array], axes: Sequence[int | None], site: Failure
) -> tuple[list[Array], list[int]]:
    """Raises for the first lane that fails, as a loop over the lanes would."""
    conditions, *values = _batch_first(arguments, axes)
    if not core.definitely_equal(conditions.shape[0], 0):
        lane = jnp.argmax(conditions) if values else 0
        raise_if(jnp.any(conditions), site, *(value[lane] for value in values))
    return [], []


def _batched_print(
    arguments: Sequence[Array], axes: Sequence[int | None], site: Print
) -> tuple[list[Array], list[int]]:
    jax.lax.map(lambda lane: print_if(lane[0], site, *lane[1:]), _batch_first(arguments, axes))
    return [], []


def _on_primals(
    primitive: Primitive, primals: Sequence[Array], _: object, site: Failure | Print
) -> tuple[list[Array], list[Array]]:
    return primitive.bind(*primals, site=site), []


def _transposed(_: object, *arguments: object, site: Failure | Print) -> list[None]:
    # The forward pass has had the effect.
    return [None] * len(arguments)


for _primitive, _action, _batched in (
    (raise_if_p, _raise, _batched_raise),
    (print_if_p, _print, _batched_print),
):
    _primitive.def_impl(functools.partial(_run_now, _action))
    _lowering = mlir.lower_fun(functools.partial(_run_in_xla, _action), multiple_results=True)
    mlir.register_lowering(_primitive, _lowering)
    batching.primitive_batchers[_primitive] = _batched
    ad.primitive_jvps[_primitive] = functools.partial(_on_primals, _primitive)
    ad.primitive_transposes[_primitive] = _transposed
