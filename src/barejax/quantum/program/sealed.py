"""Functions that JAX sees as one operation, with derivatives of our own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

import jax
import jax.numpy as jnp
from jax import lax

from barejax.api.jit import jit
from barejax.core.errors import CompileError, Location, caller_location
from barejax.core.jax_internals import Aval, ad, batching, core, mlir
from barejax.quantum.primitives import entropy_p, sealed_p

Arrays = Sequence[Any]


class Derivative(Protocol):
    """`varies` says which arguments have tangents, or want cotangents. Lists have only theirs."""

    def check(self, varies: Sequence[bool]) -> None: ...

    def push(
        self, arguments: Arrays, results: Arrays, varies: Sequence[bool], tangents: Arrays
    ) -> Arrays: ...

    def pull(
        self, arguments: Arrays, results: Arrays, varies: Sequence[bool], cotangents: Arrays
    ) -> Arrays: ...


@dataclass(frozen=True)
class Refusal:
    """In place of a derivative. Without a location, it points at whoever asks for one."""

    cause: str
    remedy: str
    location: Location | None

    def check(self, *_: Any) -> NoReturn:
        raise CompileError(self.cause, self.location or caller_location(), self.remedy)

    push = pull = check


_NO_SECOND_DERIVATIVE = Refusal(
    "a circuit has only first derivatives",
    'Take differences of the gradient, as `qml.jacobian(qml.grad(f), method="fd")` does.',
    None,
)


@dataclass(frozen=True, eq=False)
class Call:
    """`function` is traced only when the program is lowered, and only if it is still needed."""

    name: str
    function: Callable[..., Arrays]
    results: Sequence[Aval]
    derivative: Derivative = _NO_SECOND_DERIVATIVE
    effects: frozenset[Any] = frozenset()
    transpose: Callable[[Arrays, Arrays], Arrays] | None = None
    x64: bool = field(default_factory=lambda: jax.config.jax_enable_x64)

    def __call__(self, *arguments: Any) -> list[Any]:
        return sealed_p.bind(*arguments, call=self)

    def __repr__(self) -> str:
        return self.name

    def run(self, *arguments: Any) -> Arrays:
        with jax.enable_x64(self.x64):
            return self.function(*arguments)

    @functools.cached_property
    def compiled(self) -> Callable[..., Arrays]:
        return jit(self.run, capture="trace", shapes="static", x64=self.x64)


def _is_real(value: Any) -> bool:
    return jnp.issubdtype(getattr(value, "dtype", None) or type(value), jnp.inexact)


def _jvp(arguments: Arrays, tangents: Arrays, *, call: Call) -> tuple[Arrays, Arrays]:
    varies = [_is_real(x) and not isinstance(t, ad.Zero) for x, t in zip(arguments, tangents)]
    results = call(*arguments)
    if not any(varies) or not any(map(_is_real, results)):
        return results, [ad.Zero(aval.to_tangent_aval()) for aval in call.results]
    derivative, count = call.derivative, len(arguments)
    derivative.check(varies)
    given = [tangent for tangent, flag in zip(tangents, varies) if flag]
    known = count + len(results)

    def push(*xs: Any) -> Arrays:
        return derivative.push(xs[:count], xs[count:known], varies, xs[known:])

    def pull(*xs: Any) -> Arrays:
        return derivative.pull(xs[:count], xs[count:known], varies, xs[known:])

    backward = Call(f"{call.name}_pull", pull, list(map(jax.typeof, given)), x64=call.x64)

    def transpose(operands: Arrays, cotangents: Arrays) -> Arrays:
        pulled = backward(*operands[:known], *map(ad.instantiate_zeros, cotangents))
        wanted = map(ad.is_undefined_primal, operands[known:])
        return [None] * known + [x if flag else None for x, flag in zip(pulled, wanted)]

    forward = Call(f"{call.name}_push", push, call.results, transpose=transpose, x64=call.x64)
    return results, forward(*arguments, *results, *given)


def _transpose(cotangents: Arrays, *operands: Any, call: Call) -> Arrays:
    assert call.transpose is not None
    return call.transpose(operands, cotangents)


def _one_at_a_time(primitive: Any, operands: Arrays, axes: Arrays, **params: Any) -> Any:
    rows = [None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes)]

    def example(row: Arrays) -> Any:
        return primitive.bind(*(x if r is None else r for x, r in zip(operands, row)), **params)

    results = lax.map(example, rows)
    return results, [0] * len(results) if primitive.multiple_results else 0


def _run_now(*arguments: Any, call: Call) -> list[Any]:
    with core.eval_context():
        return [jnp.asarray(result) for result in call.compiled(*arguments)]


@functools.lru_cache(maxsize=64)
def _stream(seed: int, varies: bool) -> Callable[[], Any]:
    return jit(lambda: entropy_p.bind(seed=seed, varies=varies), capture="trace")


def _draw_now(*_: Any, seed: int, varies: bool) -> Any:
    with core.eval_context():
        return jnp.asarray(_stream(seed, varies)())


def _refuse_xla(*_: Any, **__: Any) -> NoReturn:
    raise CompileError(
        "`jax.jit` cannot compile a circuit that draws random numbers from the seed of its device",
        caller_location(),
        "Use `barejax.jit` around it, or give the device a JAX key as its seed.",
    )


mlir.register_lowering(entropy_p, _refuse_xla)
sealed_p.def_impl(_run_now)
entropy_p.def_impl(_draw_now)
ad.primitive_jvps[sealed_p] = _jvp
ad.primitive_transposes[sealed_p] = _transpose
ad.defjvp_zero(entropy_p)
for _primitive in (sealed_p, entropy_p):
    batching.primitive_batchers[_primitive] = functools.partial(_one_at_a_time, _primitive)
