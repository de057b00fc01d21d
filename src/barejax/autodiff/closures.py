"""Closure conversion for `custom_jvp` and `custom_vjp` rules.

`jax.grad` applies a rule where its function is called. In an opaque call that happens after the
trace has ended, when the variables may hold other values, or tracers that mean nothing any more. So
the rule is traced at the call, and the tracers that it uses become operands.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jax.dtypes import float0

from barejax.autodiff.entry import differentiating, is_differentiating, opened
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import Tracer, core

_T = TypeVar("_T")
_CustomFunction = jax.custom_jvp | jax.custom_vjp
_Floats = dict[int, Array]  # The arguments that may be differentiated, by their place as leaves.

# A rule often calls its own function, and each such call serves one more order of derivative.
_orders = ContextVar("orders", default=3)


def closing(callee: _T) -> _T | Callable[..., object]:
    """`callee`, and if it has a custom rule, with what that closes over fixed at each call."""
    if (
        isinstance(callee, _CustomFunction)
        and is_differentiating()
        and _orders.get()
        and _may_close_over(callee)
    ):
        return partial(_call, callee)
    return callee


def _may_close_over(callee: _CustomFunction) -> bool:
    if (getattr(callee.fun, "__module__", None) or "").startswith("jax."):
        return False
    parts = filter(None, (getattr(callee, name, None) for name in ("fun", "jvp", "fwd", "bwd")))
    is_global = all("<locals>" not in getattr(part, "__qualname__", "<locals>") for part in parts)
    return bool(callee.nondiff_argnums) or not is_global


class _Traced:
    """A traced function of pytrees, in which the tracers that it closes over can be replaced."""

    def __init__(self, fn: Callable[..., object], *examples: object) -> None:
        anew = jax.make_jaxpr(lambda *xs: fn(*xs), return_shape=True)  # JAX caches by function.
        self._jaxpr, self.types = anew(*examples)
        self.tracers = {id(x): x for x in self._jaxpr.consts if isinstance(x, core.Tracer)}

    def __call__(self, replacements: Mapping[int, object], *arguments: object) -> Any:
        consts = [replacements.get(id(x), x) for x in self._jaxpr.consts]
        results = core.jaxpr_as_fun(opened(self._jaxpr))(*consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.types), results)


@contextmanager
def _serving(orders: int) -> Iterator[None]:
    token = _orders.set(orders)
    try:
        yield
    finally:
        _orders.reset(token)


def _call(callee: _CustomFunction, /, *args: object, **kwargs: object) -> object:
    leaves, tree = jax.tree.flatten((args, kwargs))
    floats: _Floats = {
        k: x for k, x in enumerate(leaves) if isinstance(x, core.Tracer) and _is_inexact(x)
    }

    def function(floats: _Floats) -> object:
        args, kwargs = jax.tree.unflatten(
            tree, [floats.get(k, leaf) for k, leaf in enumerate(leaves)]
        )
        return callee(*args, **kwargs)

    kind = _JvpRule if isinstance(callee, jax.custom_jvp) else _VjpRule
    with _serving(0):
        primal = _Traced(function, floats)
    try:
        with _serving(0):
            rule = kind(function, primal, floats)
        if not rule.tracers.keys() <= set(map(id, leaves)):
            with _serving(_orders.get() - 1):
                rule = kind(function, primal, floats)
    except Exception:  # The rule may never be needed. If it is, JAX raises this again.
        return primal({}, floats)
    return rule.attached()(list(rule.tracers.values()), floats)


class _Rule:
    """A custom rule with its closure made explicit.

    Its function takes a list for the `tracers`, and the arguments that may be differentiated.
    """

    def __init__(self, primal: _Traced, *rules: _Traced) -> None:
        self.tracers = {key: x for part in (primal, *rules) for key, x in part.tracers.items()}
        self._primal, self._location = primal, caller_location()

    def _by_id(self, values: Sequence[_T]) -> dict[int, _T]:
        return dict(zip(self.tracers, values, strict=True))

    def _function(self, closed: Sequence[object], floats: _Floats) -> object:
        return self._primal(self._by_id(closed), floats)

    def _check(self, active: Sequence[bool]) -> None:
        if any(map(self._by_id(active).get, self._primal.tracers)):
            raise CompileError(
                "this function has a custom derivative, which leaves out a differentiated value "
                "that the function closes over",
                self._location,
                "Pass that value as an argument, or apply `jax.lax.stop_gradient` to it first.",
            )


class _JvpRule(_Rule):
    """A `custom_jvp` rule, traced at its call."""

    def __init__(
        self, function: Callable[[_Floats], object], primal: _Traced, floats: _Floats
    ) -> None:
        self._both = _Traced(lambda xs, dxs: jax.jvp(function, (xs,), (dxs,)), floats, floats)
        super().__init__(primal, self._both)

    def attached(self) -> Callable[[list[Tracer], _Floats], object]:
        function = jax.custom_jvp(self._function)
        function.defjvp(self._jvp, symbolic_zeros=True)
        return function

    def _jvp(
        self, primals: tuple[list[Array], _Floats], tangents: tuple[list[Array], _Floats]
    ) -> tuple[object, object]:
        self._check([_is_inexact(t) and not isinstance(t, SymbolicZero) for t in tangents[0]])
        return self._both(self._by_id(primals[0]), primals[1], _instantiated(tangents[1]))


class _VjpRule(_Rule):
    """A `custom_vjp` rule, traced at its call."""

    def __init__(
        self, function: Callable[[_Floats], object], primal: _Traced, floats: _Floats
    ) -> None:
        self._forward = _Traced(lambda xs: jax.vjp(function, xs), floats)
        self._results, pullback = self._forward.types
        seeds = [x for x in jax.tree.leaves(self._results) if _is_inexact(x)]
        super().__init__(primal, self._forward, _Traced(self._pull, pullback, seeds))
        self._orders = _orders.get()

    def attached(self) -> Callable[[list[Tracer], _Floats], object]:
        function = jax.custom_vjp(self._function)
        function.defvjp(self._fwd, self._bwd, symbolic_zeros=True)
        return function

    def _fwd(
        self, closed: Sequence[jax.custom_derivatives.CustomVJPPrimal], floats: object
    ) -> tuple[object, object]:
        self._check([x.perturbed and _is_inexact(x.value) for x in closed])
        closed, floats = custom_vjp_primal_tree_values((closed, floats))
        results, pullback = self._forward(self._by_id(closed), floats)
        return results, (closed, pullback)

    def _bwd(
        self, residuals: tuple[list[Array], object], cotangents: object
    ) -> tuple[None, object]:
        """As in JAX, the backward rule sees its variables as the function has left them."""
        closed, pullback = residuals
        seeds = _instantiated(list(filter(_is_inexact, jax.tree.leaves(cotangents))))
        with _serving(self._orders), differentiating():
            backward = _Traced(self._pull, pullback, seeds)
        return None, backward(self._by_id(closed), pullback, seeds)

    def _pull(
        self, pullback: Callable[[object], tuple[_Floats]], seeds: Sequence[object]
    ) -> object:
        remaining = iter(seeds)

        def seed(result: Array | jax.ShapeDtypeStruct) -> object:
            return next(remaining) if _is_inexact(result) else np.zeros(result.shape, float0)

        return pullback(jax.tree.map(seed, self._results))[0]


def _is_inexact(value: Array | jax.ShapeDtypeStruct) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _instantiated(tangents: _T) -> _T:
    return jax.tree.map(
        lambda t: jnp.zeros(t.shape, t.dtype) if isinstance(t, SymbolicZero) else t, tangents
    )
