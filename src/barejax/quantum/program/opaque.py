"""Opaque functions: JAX sees each as one operation, with a first derivative that we supply."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.api.jit import jit
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import (
    Aval,
    Effect,
    Primitive,
    ad,
    batching,
    core,
    mlir,
    x64_enabled,
)
from barejax.quantum.primitives import entropy_p, opaque_function_p

Arrays = Sequence[Array]


class Derivative(Protocol):
    """The derivative rules of an opaque function.

    `active` says which arguments have tangents, or want cotangents. Lists have only theirs.
    """

    def check(self, active: Sequence[bool]) -> None: ...

    def push(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], tangents: Arrays
    ) -> Arrays: ...

    def pull(
        self, arguments: Arrays, results: Arrays, active: Sequence[bool], cotangents: Arrays
    ) -> Arrays: ...


@dataclass(frozen=True)
class NoDerivative:
    """Raises in place of a derivative. Without a location, it points at whoever asks for one."""

    cause: str
    remedy: str
    location: Location | None

    def check(self, *_: object) -> NoReturn:
        raise CompileError(self.cause, self.location or caller_location(), self.remedy)

    push = pull = check


_NO_SECOND_DERIVATIVE = NoDerivative(
    "a circuit has only first derivatives",
    'Take differences of the gradient, as `qml.jacobian(qml.grad(f), method="fd")` does.',
    None,
)


@dataclass(frozen=True, eq=False)
class OpaqueFunction:
    """A function that JAX sees as one operation.

    `function` is traced only when the program is lowered, and only if it is still needed.
    """

    name: str
    function: Callable[..., Arrays]
    results: Sequence[Aval]
    derivative: Derivative = _NO_SECOND_DERIVATIVE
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
    derivative.check(active)
    given = [tangent for tangent, flag in zip(tangents, active) if flag]
    known = count + len(results)

    def push(*xs: Array) -> Arrays:
        return derivative.push(xs[:count], xs[count:known], active, xs[known:])

    def pull(*xs: Array) -> Arrays:
        return derivative.pull(xs[:count], xs[count:known], active, xs[known:])

    backward = OpaqueFunction(f"{call.name}_pull", pull, list(map(jax.typeof, given)), x64=call.x64)

    def transpose(operands: Arrays, cotangents: Arrays) -> Sequence[Array | None]:
        pulled = backward(*operands[:known], *map(ad.instantiate_zeros, cotangents))
        wanted = map(ad.is_undefined_primal, operands[known:])
        return [*[None] * known, *(x if flag else None for x, flag in zip(pulled, wanted))]

    forward = OpaqueFunction(
        f"{call.name}_push", push, call.results, transpose=transpose, x64=call.x64
    )
    return results, forward(*arguments, *results, *given)


def _transpose(
    cotangents: Arrays, *operands: Array, call: OpaqueFunction
) -> Sequence[Array | None]:
    assert call.transpose is not None
    return call.transpose(operands, cotangents)


def _one_at_a_time(
    primitive: Primitive, operands: Arrays, axes: Sequence[int | None], **params: object
) -> tuple[Array | Arrays, int | list[int]]:
    rows = [None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]

    def example(row: Arrays) -> Array | Arrays:
        return primitive.bind(*(x if r is None else r for x, r in zip(operands, row)), **params)

    results = lax.map(example, rows)
    return results, [0] * len(results) if primitive.multiple_results else 0


def _run_now(*arguments: Array, call: OpaqueFunction) -> list[Array]:
    with core.eval_context():
        return [jnp.asarray(result) for result in call.compiled(*arguments)]


@functools.lru_cache(maxsize=64)
def _stream(seed: int, varies: bool) -> Callable[[], Array]:
    return jit(lambda: entropy_p.bind(seed=seed, varies=varies), capture="trace")


def _draw_now(*_: object, seed: int, varies: bool) -> Array:
    with core.eval_context():
        return jnp.asarray(_stream(seed, varies)())


def _refuse_xla(*_: object, **__: object) -> NoReturn:
    raise CompileError(
        "`jax.jit` cannot compile a circuit that draws random numbers from the seed of its device",
        caller_location(),
        "Use `barejax.jit` around it, or give the device a JAX key as its seed.",
    )


mlir.register_lowering(entropy_p, _refuse_xla)
opaque_function_p.def_impl(_run_now)
entropy_p.def_impl(_draw_now)
ad.primitive_jvps[opaque_function_p] = _jvp
ad.primitive_transposes[opaque_function_p] = _transpose
ad.defjvp_zero(entropy_p)
for _primitive in (opaque_function_p, entropy_p):
    batching.primitive_batchers[_primitive] = functools.partial(_one_at_a_time, _primitive)
