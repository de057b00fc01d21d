"""Runs the opaque call that a compiled function becomes under JAX's transformations.

Where JAX runs it at once, we compile it. Under `jax.jit` it is part of XLA's program, and what XLA
cannot run, such as a tape of unknown length, is a callback into our code.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from barejax.autodiff.opaque_call import Callee, in_its_precision, opaque_call_p
from barejax.core.jax_internals import Aval, callback, core, mlir
from barejax.jitted.function import Jitted
from barejax.jitted.options import JitOptions
from barejax.jitted.transformed import is_beyond_xla
from barejax.runtime.values import is_key, physical


def _compile(callee: Callee) -> Callable[..., Sequence[jax.Array]]:
    def opaque_call(*arguments: ArrayLike) -> Sequence[jax.Array]:
        return callee(*arguments)

    return Jitted(opaque_call, JitOptions(capture="trace", shapes="static", x64=callee.x64))


def _run(*arguments: ArrayLike, callee: Callee) -> list[jax.Array]:
    with core.eval_context():
        # A Python number takes the type that it was traced with.
        typed = [
            x if isinstance(x, jax.Array) else np.asarray(x, aval.dtype)
            for x, aval in zip(arguments, callee.in_avals)
        ]
        results = callee.derived(_compile)(*typed)
    return [jnp.asarray(result) for result in results]


def _lower_to_xla(
    ctx: mlir.LoweringRuleContext, *operands: mlir.ir.Value, callee: Callee
) -> object:
    if not callee.derived(is_beyond_xla) and not callee.effects:
        return mlir.lower_fun(core.jaxpr_as_fun(callee.jaxpr))(ctx, *operands)
    compiled = callee.derived(_compile)

    def call(*arrays: ArrayLike) -> tuple[np.ndarray, ...]:
        with core.eval_context(), jax.enable_x64(callee.x64):
            arguments = map(_from_words, map(np.asarray, arrays), callee.in_avals)
            return tuple(map(_as_bytes, compiled(*arguments)))

    # The callback's thread may not be in 64-bit mode, where JAX would narrow the results.
    stored = list(map(physical, ctx.avals_out))
    raw = [core.ShapedArray((*aval.shape, aval.dtype.itemsize), np.uint8) for aval in stored]
    results, _, _ = callback.emit_python_callback(
        ctx.replace(avals_out=raw),
        call,
        None,
        list(operands),
        list(map(physical, callee.in_avals)),
        raw,
        has_side_effect=bool(callee.effects),
        returns_token=False,
    )
    decode = mlir.lower_fun(lambda *arrays: list(map(_from_bytes, arrays, ctx.avals_out)))
    return decode(ctx.replace(avals_in=raw), *results)


def _from_words(array: np.ndarray | jax.Array, aval: Aval) -> np.ndarray | jax.Array:
    return (
        jax.random.wrap_key_data(jnp.asarray(array), impl=aval.dtype._impl)
        if is_key(aval.dtype)
        else array
    )


def _as_bytes(array: jax.Array) -> np.ndarray:
    data = np.asarray(jax.random.key_data(array) if is_key(array.dtype) else array)
    return np.ascontiguousarray(data[..., None]).view(np.uint8)


def _from_bytes(array: jax.Array, aval: Aval) -> np.ndarray | jax.Array:
    dtype = physical(aval).dtype
    if jnp.issubdtype(dtype, jnp.complexfloating):
        parts = array.view(jnp.finfo(dtype).dtype)
        return lax.complex(parts[..., 0], parts[..., 1])
    return _from_words(array.view(dtype)[..., 0], aval)


opaque_call_p.def_impl(in_its_precision(_run))
mlir.register_lowering(opaque_call_p, in_its_precision(_lower_to_xla), cacheable=False)
