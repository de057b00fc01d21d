"""`qml.grad` and its kin, in compiled code. Each QNode follows its own `diff_method`."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from barejax.autodiff import differentiable
from barejax.capture import adapters

Function = Callable[..., object]
Argnums = int | Sequence[int] | None


def _prepared(
    function: Function, method: str | None, h: float | None, argnums: Argnums
) -> Function:
    if method in (None, "auto"):
        return differentiable(adapters.as_callback(function))
    if method != "fd":
        raise adapters.unsupported(f"there is no method {method!r}", 'Use "auto" or "fd".')
    return _by_differences(adapters.as_callback(function), h, _listed(argnums))


def _listed(argnums: Argnums) -> list[int]:
    return [argnums or 0] if argnums is None or isinstance(argnums, int) else list(argnums)


def _of_some(function: Function, args: Sequence[object], places: Sequence[int]) -> Function:
    def of_some(*chosen: object) -> object:
        given = dict(zip(places, chosen))
        return function(*(given.get(k, argument) for k, argument in enumerate(args)))

    return of_some


def _by_differences(function: Function, h: float | None, places: Sequence[int]) -> Function:
    """`function`, with central differences for its first derivative."""

    def linearised(*args: object, **kwargs: object) -> object:
        flat, unravel = ravel_pytree([args[k] for k in places])
        at, step = lax.stop_gradient(flat), h or float(jnp.finfo(flat.dtype).eps) ** (1 / 3)
        of_some = _of_some(lambda *xs: function(*xs, **kwargs), args, places)
        unit = jnp.eye(flat.size, dtype=flat.dtype)
        points = jnp.concatenate([at[None], at + step * unit, at - step * unit])
        values = lax.map(lambda point: of_some(*unravel(point)), points)

        def extended(value: Array) -> Array:
            slopes = (value[1 : flat.size + 1] - value[flat.size + 1 :]) / (2 * step)
            return value[0] + jnp.tensordot(_only_once(flat - at), slopes, 1)

        return jax.tree.map(extended, values)

    return linearised


@jax.custom_jvp
def _only_once(offset: Array) -> Array:
    return offset


@jax.custom_jvp
def _one(offset: Array) -> Array:
    return jnp.ones_like(offset)


_only_once.defjvp(lambda x, change: (_only_once(x[0]), _one(x[0]) * change[0]))


@_one.defjvp
def _refuse_again(*_: object) -> NoReturn:
    raise adapters.unsupported(
        'what method="fd" gives has no derivative of its own', 'Use "fd" for both.'
    )


def _transformation(transform: Callable[..., Function]) -> Function:
    def apply(
        function: Function,
        method: str | None = None,
        h: float | None = None,
        argnums: Argnums = None,
    ) -> Function:
        places = argnums if isinstance(argnums, int) else tuple(argnums) if argnums else 0
        return transform(_prepared(function, method, h, argnums), argnums=places)

    return apply


grad = _transformation(jax.grad)
jacobian = _transformation(jax.jacrev)
value_and_grad = _transformation(jax.value_and_grad)


def jvp(
    function: Function,
    params: Sequence[object],
    tangents: Sequence[object],
    method: str | None = None,
    h: float | None = None,
    argnums: Argnums = None,
) -> tuple[object, object]:
    places = _listed(argnums)
    of_some = _of_some(_prepared(function, method, h, argnums), params, places)
    return jax.jvp(of_some, [params[k] for k in places], list(tangents))


def vjp(
    function: Function,
    params: Sequence[object],
    cotangents: object,
    method: str | None = None,
    h: float | None = None,
    argnums: Argnums = None,
) -> tuple[object, object]:
    places = _listed(argnums)
    of_some = _of_some(_prepared(function, method, h, argnums), params, places)
    results, pull = jax.vjp(of_some, *(params[k] for k in places))
    pulled = pull(jax.tree.unflatten(jax.tree.structure(results), jax.tree.leaves(cotangents)))
    return results, pulled[0] if isinstance(argnums, int) else pulled
