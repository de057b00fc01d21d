"""The stream of random numbers that a device stands for."""

import functools
from collections.abc import Callable, Sequence
from typing import NoReturn

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from barejax.api.jit import jit
from barejax.core.errors import CompileError, caller_location
from barejax.core.jax_internals import ad, batching, core, mlir
from barejax.quantum.primitives import entropy_p, restart_p
from barejax.quantum.program.opaque import one_at_a_time


class SeedStream:
    """Every compiled function that draws from it moves it on. Compiling one does not."""

    def __init__(self, key: np.ndarray, is_seeded: Callable[[], bool]) -> None:
        """`key` is two words. `is_seeded` says whether its user has asked for this very stream."""
        self.words = np.array([0, 0, *key], np.uint32)  # As `compiler.entropy` lays them out.
        self.is_seeded = functools.cache(is_seeded)

    def __repr__(self) -> str:
        return "SeedStream"

    def from_the_start(self) -> np.ndarray:
        return np.array([0, 0, *self.words[2:]], np.uint32)

    def draw(self, arguments: Sequence[ArrayLike]) -> Array:
        """A new seed, for a run with these arguments."""
        return entropy_p.bind(*(x for x in arguments if isinstance(x, core.Tracer)), stream=self)

    def restart(self, key: ArrayLike) -> None:
        restart_p.bind(key, stream=self)

    @functools.cached_property
    def compiled_draw(self) -> Callable[[], Array]:
        return jit(lambda: self.draw(()), capture="trace")


def _draw_now(*_: object, stream: SeedStream) -> Array:
    with core.eval_context():
        return jnp.asarray(stream.compiled_draw())


def _restart_now(key: ArrayLike, *, stream: SeedStream) -> list[Array]:
    stream.words[:] = 0, 0, *np.asarray(key)
    return []


def _refuse_xla(*_: object, **__: object) -> NoReturn:
    raise CompileError(
        "`jax.jit` cannot compile a circuit that draws random numbers from the seed of its device",
        caller_location(),
        "Use `barejax.jit` around it, or give the device a JAX key as its seed.",
    )


def _refuse_batch(*_: object, **__: object) -> NoReturn:
    raise CompileError(
        "the integer that seeds this device would differ between the examples of a `vmap`",
        caller_location(),
        "Give it a JAX key as its seed.",
    )


entropy_p.def_impl(_draw_now)
restart_p.def_impl(_restart_now)
mlir.register_lowering(entropy_p, _refuse_xla)
mlir.register_lowering(restart_p, lambda *_, **__: [])  # Nothing that XLA compiles can draw.
ad.defjvp_zero(entropy_p)
batching.primitive_batchers[entropy_p] = functools.partial(one_at_a_time, entropy_p)
batching.primitive_batchers[restart_p] = _refuse_batch
