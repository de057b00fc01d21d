"""`qml.grad` and its kin, in compiled code. Each QNode follows its own `diff_method`."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import jax
import jax.numpy as jnp
import pennylane as qml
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


def chosen(argnums: Argnums, args: Sequence[object]) -> list[int]:
    """The arguments to differentiate by. By default PennyLane takes those with `requires_grad`,
    which is lost on the way into compiled code, and its compilers take the first."""
    if argnums is None and any(map(_has_floats, args[1:])):
        refusal = adapters.unsupported(
            "PennyLane would choose the arguments to differentiate by from `requires_grad`, which "
            "compiled code does not see",
            "Name them with `argnums`.",
        )
        trained = (
            x
            for x in adapters.outer_objects()
            if type(x) is qml.numpy.tensor and qml.math.requires_grad(x)
        )
        if any(isinstance(x, qml.numpy.tensor) for x in (*jax.tree.leaves(args), *trained)):
            raise refusal
        adapters.refuse_arguments(qml.numpy.tensor, refusal)
    return _listed(argnums)


def _has_floats(argument: object) -> bool:
    numbers = filter(adapters.is_numeric, jax.tree.leaves(argument))
    return any(jnp.issubdtype(jnp.result_type(x), jnp.inexact) for x in numbers)


def of_some(function: Function, args: Sequence[object], places: Sequence[int]) -> Function:
    def of_these(*these: object) -> object:
        given = dict(zip(places, these))
        return function(*(given.get(k, argument) for k, argument in enumerate(args)))

    return of_these


def _by_differences(function: Function, h: float | None, places: Sequence[int]) -> Function:
    """`function`, with central differences for its first derivative."""

    def linearised(*args: object, **kwargs: object) -> object:
        flat, unravel = ravel_pytree([args[k] for k in places])
        at, step = lax.stop_gradient(flat), h or float(jnp.finfo(flat.dtype).eps) ** (1 / 3)
        function_of_some = of_some(lambda *xs: function(*xs, **kwargs), args, places)
        unit = jnp.eye(flat.size, dtype=flat.dtype)
        points = jnp.concatenate([at[None], at + step * unit, at - step * unit])
        values = lax.map(lambda point: function_of_some(*unravel(point)), points)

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
        transformed = transform(_prepared(function, method, h, argnums), argnums=places)

        def call(*args: object, **kwargs: object) -> object:
            chosen(argnums, args)
            return transformed(*args, **kwargs)

        return call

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
    places = chosen(argnums, params)
    of_these = of_some(_prepared(function, method, h, argnums), params, places)
    return jax.jvp(of_these, [params[k] for k in places], list(tangents))


def vjp(
    function: Function,
    params: Sequence[object],
    cotangents: object,
    method: str | None = None,
    h: float | None = None,
    argnums: Argnums = None,
) -> tuple[object, object]:
    places = chosen(argnums, params)
    of_these = of_some(_prepared(function, method, h, argnums), params, places)
    results, pull = jax.vjp(of_these, *(params[k] for k in places))
    pulled = pull(jax.tree.unflatten(jax.tree.structure(results), jax.tree.leaves(cotangents)))
    return results, pulled[0] if isinstance(argnums, int) else pulled
