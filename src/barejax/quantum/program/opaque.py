"""Opaque functions: JAX sees each as one operation, with derivatives that we supply."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.api.jit import jit
from barejax.autodiff import differentiable
from barejax.core.errors import CompileError, Location
from barejax.core.jax_internals import (
    Aval,
    Effect,
    Primitive,
    ad,
    batching,
    core,
    current_trace,
    x64_enabled,
)
from barejax.quantum.primitives import opaque_function_p

Arrays = Sequence[Array]


class Derivative(Protocol):
    """The derivative rules of an opaque function.

    `active` says which arguments have tangents, or want cotangents. Lists have only theirs.
    """

    @property
    def plain(self) -> "Derivative":
        """The same, by rules that JAX can differentiate in turn."""

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays: ...

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays: ...


@dataclass(frozen=True)
class Automatic:
    """The derivatives of a JAX function."""

    function: Callable[..., Arrays]

    @property
    def plain(self) -> "Automatic":
        return self

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays:
        function = self._of_active(arguments, active)
        return jax.jvp(function, list(compress(arguments, active)), list(tangents))[1]

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays:
        pull = jax.vjp(self._of_active(arguments, active), *compress(arguments, active))[1]
        return pull(list(cotangents))

    def _of_active(self, arguments: Arrays, active: Sequence[bool]) -> Callable[..., list[Array]]:
        def of_active(*varying: Array) -> list[Array]:
            rest = iter(varying)
            return [
                *self.function(*(next(rest) if flag else x for x, flag in zip(arguments, active)))
            ]

        return differentiable(of_active)


@dataclass(frozen=True)
class NoDerivative:
    """Why a function cannot be differentiated."""

    cause: str
    remedy: str
    location: Location | None


@dataclass(frozen=True, eq=False)
class OpaqueFunction:
    """A function that JAX sees as one operation.

    `function` is traced only when the program is lowered, and only if it is still needed.
    """

    name: str
    function: Callable[..., Arrays]
    results: Sequence[Aval]
    derivative: Derivative | NoDerivative
    effects: frozenset[Effect] = frozenset()
    transpose: Callable[[Arrays, Arrays], Sequence[Array | None]] | None = None
    x64: bool = field(default_factory=lambda: x64_enabled())

    def __call__(self, *arguments: ArrayLike) -> list[Array]:
        return opaque_function_p.bind(*arguments, call=self)

    def __repr__(self) -> str:
        return self.name

    def run(self, *arguments: Array) -> Arrays:
        with jax.enable_x64(self.x64):
            return self.function(*arguments)

    @functools.cached_property
    def compiled(self) -> Callable[..., Arrays]:
        return jit(self.run, capture="trace", shapes="static", x64=self.x64)


def _is_real(value: object) -> bool:
    return jnp.issubdtype(getattr(value, "dtype", None) or type(value), jnp.inexact)


def _jvp(
    arguments: Arrays, tangents: Arrays, *, call: OpaqueFunction
) -> tuple[Arrays, Sequence[Array | ad.Zero]]:
    active = [_is_real(x) and not isinstance(t, ad.Zero) for x, t in zip(arguments, tangents)]
    results = call(*arguments)
    if not any(active) or not any(map(_is_real, results)):
        return results, [ad.Zero(aval.to_tangent_aval()) for aval in call.results]
    derivative, count = call.derivative, len(arguments)
    if isinstance(derivative, NoDerivative):
        raise CompileError(derivative.cause, derivative.location, derivative.remedy)
    given = [tangent for tangent, flag in zip(tangents, active) if flag]
    known = count + len(results)

    def of_rule(name: str, types: Sequence[Aval]) -> OpaqueFunction:
        def apply(rules: Derivative, *xs: Array) -> Arrays:
            return getattr(rules, name)(xs[:count], xs[count:known], active, xs[known:])

        rule, plain = (functools.partial(apply, x) for x in (derivative, derivative.plain))
        return OpaqueFunction(f"{call.name}_{name}", rule, types, Automatic(plain), x64=call.x64)

    backward = of_rule("pull", list(map(jax.typeof, given)))

    def transpose(operands: Arrays, cotangents: Arrays) -> Sequence[Array | None]:
        pulled = backward(*operands[:known], *map(ad.instantiate_zeros, cotangents))
        wanted = map(ad.is_undefined_primal, operands[known:])
        return [*[None] * known, *(x if flag else None for x, flag in zip(pulled, wanted))]

    forward = replace(of_rule("push", call.results), transpose=transpose)
    return results, forward(*arguments, *results, *given)


def _transpose(
    cotangents: Arrays, *operands: Array, call: OpaqueFunction
) -> Sequence[Array | None]:
    assert call.transpose is not None
    return call.transpose(operands, cotangents)


def one_at_a_time(
    primitive: Primitive, operands: Arrays, axes: Sequence[int | None], **params: object
) -> tuple[Array | Arrays, int | list[int]]:
    rows = [None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]

    def example(row: Arrays) -> Array | Arrays:
        return primitive.bind(*(x if r is None else r for x, r in zip(operands, row)), **params)

    if current_trace() is core.eval_trace:  # XLA would be asked to compile the loop.
        each = [
            example(list(row)) for row in zip(*(repeat(None) if x is None else x for x in rows))
        ]
        results = jax.tree.map(lambda *xs: jnp.stack(xs), *each)
    else:
        results = lax.map(example, rows)
    return results, [0] * len(results) if primitive.multiple_results else 0


def _run_now(*arguments: Array, call: OpaqueFunction) -> list[Array]:
    with core.eval_context():
        return [jnp.asarray(result) for result in call.compiled(*arguments)]


opaque_function_p.def_impl(_run_now)
ad.primitive_jvps[opaque_function_p] = _jvp
ad.primitive_transposes[opaque_function_p] = _transpose
batching.primitive_batchers[opaque_function_p] = functools.partial(one_at_a_time, opaque_function_p)
