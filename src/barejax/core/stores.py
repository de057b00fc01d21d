"""The JAX primitives behind assignment to an array's items.

Capture emits them so that each store consumes the last version of its array, and the compiler
checks that it then happens in place. A JAX transformation turns them into JAX's own operations,
which promise nothing: a derivative may need the old version.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from barejax.core import limits
from barejax.core.effects import effect_primitive
from barejax.core.jax_internals import Equation, Primitive, ad, aval_of, batching, core, mlir

_LARGEST_PART = 1 / 8  # Of an array.

store_p = core.Primitive("barejax_store")
copy_p = core.Primitive("barejax_copy")
hold_p = effect_primitive("barejax_hold")


def store(
    array: ArrayLike, block: ArrayLike, *starts: ArrayLike, strides: Sequence[int]
) -> jax.Array:
    """`array` with `block` at `starts`, which are clamped. Nothing may read `array` afterwards."""
    return store_p.bind(array, block, *starts, strides=tuple(strides))


def copy(array: ArrayLike) -> jax.Array:
    """A copy that the program asked for. No optimiser takes it for `array` itself."""
    return copy_p.bind(array)


def hold(argument: int, version: ArrayLike) -> None:
    """From here on, the caller is to find `version` in this input if the program raises."""
    hold_p.bind(version, argument=argument)


def updated(
    array: jax.Array, block: jax.Array, *starts: ArrayLike, strides: Sequence[int]
) -> jax.Array:
    """What `store` gives, in JAX's own operations."""
    if any(stride != 1 for stride in strides):
        gaps = [(0, 0, stride - 1) for stride in strides]
        is_stored = lax.pad(jnp.ones(block.shape, bool), False, gaps)
        spread = lax.pad(block, jnp.zeros_like(block, shape=()), gaps)
        old = lax.dynamic_slice(array, starts, spread.shape, allow_negative_indices=False)
        block = lax.select(is_stored, spread, old)
    return lax.dynamic_update_slice(array, block, starts, allow_negative_indices=False)


def is_small_store(equation: Equation, examples: int = 1) -> bool:
    """Whether it is one of JAX's own stores, and costs much less than a pass over its array."""
    name = equation.primitive.name
    if name != "dynamic_update_slice" and not name.startswith("scatter"):
        return False
    whole, part = map(aval_of, (equation.invars[0], equation.invars[1 + (name[0] == "s")]))
    if not isinstance(whole.size, int) or not isinstance(part.size, int):
        return isinstance(part.size, int) or part.shape != whole.shape
    is_large = whole.size * whole.dtype.itemsize > examples * limits.SMALL_BYTES
    return is_large and part.size <= _LARGEST_PART * whole.size


# For each primitive: how many of its first operands are arrays, and the same in JAX's operations.
_PLAIN: dict[Primitive, tuple[int, Callable[..., jax.Array]]] = {
    store_p: (2, updated),
    copy_p: (1, jnp.copy),
}


def plain_form(equation: core.JaxprEqn) -> Callable[..., jax.Array] | None:
    """The function of its operands that `equation` computes, if its primitive is one of these."""
    if equation.primitive not in _PLAIN:
        return None
    return functools.partial(_PLAIN[equation.primitive][1], **equation.params)


def _define(primitive: Primitive, count: int, plain: Callable[..., jax.Array]) -> None:
    def on_arrays(operands: Sequence[object], params: dict[str, object]) -> Callable[..., object]:
        return lambda *arrays: plain(*arrays, *operands[count:], **params)

    def jvp(primals: Sequence[object], tangents: Sequence[object], **params: object) -> object:
        dense = [ad.instantiate_zeros(tangent) for tangent in tangents[:count]]
        return jax.jvp(on_arrays(primals, params), list(primals[:count]), dense)

    def transpose(cotangent: object, *operands: object, **params: object) -> list[object]:
        types = [
            x.aval if isinstance(x, ad.UndefinedPrimal) else jax.typeof(x) for x in operands[:count]
        ]
        backward = jax.linear_transpose(on_arrays(operands, params), *types)
        results = backward(ad.instantiate_zeros(cotangent))
        wanted = [x if ad.is_undefined_primal(y) else None for x, y in zip(results, operands)]
        return [*wanted, *[None] * (len(operands) - count)]

    def batch(operands: Sequence[object], axes: Sequence[int | None], **params: object) -> object:
        return jax.vmap(functools.partial(plain, **params), tuple(axes))(*operands), 0

    primitive.def_abstract_eval(lambda array, *_, **__: array)
    primitive.def_impl(plain)
    mlir.register_lowering(primitive, mlir.lower_fun(plain, multiple_results=False))
    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = batch


for _primitive, (_count, _plain) in _PLAIN.items():
    _define(_primitive, _count, _plain)
