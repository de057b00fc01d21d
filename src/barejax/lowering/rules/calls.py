"""Primitives that only wrap a jaxpr or pass their operands on, and those that we do not know."""

from collections.abc import Sequence

import numpy as np
from jax import Array

from barejax.core.errors import CompileError, Error
from barejax.core.jax_internals import ClosedJaxpr, core
from barejax.decompositions.from_jax_rules import from_jax_rule
from barejax.emit import ops
from barejax.lowering.arrays import map_elements
from barejax.lowering.registry import rule
from barejax.lowering.rules.bits import unfused
from barejax.lowering.walker import ANY_OTHER, Context
from barejax.mlir import ir


@rule(
    *("jit", "call", "closed_call", "eval_jaxpr", "composite", "remat2"),
    *("custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "custom_partitioning"),
    *("program_order", "xla_metadata_call"),
)
def _call(ctx: Context, *operands: ir.Value, **params: ClosedJaxpr) -> ops.Values:
    (jaxpr,) = (params[name] for name in ("jaxpr", "call_jaxpr", "call") if name in params)
    return ctx.inline_or_call(jaxpr, operands)


@rule(
    *("copy", "stop_gradient", "name", "stage", "device_put"),
    *("sharding_constraint", "layout_constraint", "reshard", "pvary", "random_clone"),
    *("relayout", "pin", "unpin", "xla_metadata_value"),
)
def _identity(ctx: Context, *operands: ir.Value, **_: object) -> ops.Values:
    return operands


@rule("optimization_barrier")
def _barrier(ctx: Context, *operands: ir.Value) -> ops.Values:
    return [
        map_elements(ctx, unfused, [operand], [aval], [aval])[0]
        if aval.dtype in (np.float32, np.float64)
        else operand
        for operand, aval in zip(operands, ctx.avals_in)
    ]


@rule("create_token", "after_all", "dce_sink")
def _nothing(ctx: Context, *_: ir.Value, **__: object) -> ops.Values:
    """Effects run in program order, so a token carries nothing."""
    return [ctx.empty(aval) for aval in ctx.avals_out]


_OWN_RULE = (
    "Write this step with other JAX operations, or give the primitive a rule with "
    "`barejax.register_lowering`."
)
REMEDIES = {
    "call_exported": "An exported function is StableHLO already. Call the original function.",
    "check": "Wrap the function in `checkify.checkify`, or use `assert` or `raise`.",
    "custom_lin": "A `custom_vjp` function cannot be differentiated in forward mode.",
    "dot_general_ext": "Apply the scales or the sparsity first, and use `jax.lax.dot_general`.",
    "ffi_call": "A foreign call needs XLA's runtime. Use `jax.pure_callback`.",
    "rng_uniform": "It draws from a hidden state in XLA. Use `jax.random.uniform`.",
    "shard_map": "Compiled code runs on one device. Use a mesh of one device, or `jax.vmap`.",
}


@rule(ANY_OTHER)
def _from_jax_rule(ctx: Context, *operands: ir.Value, **params: object) -> ops.Values:
    name = ctx.primitive.name
    refusal = CompileError(
        f"barejax cannot compile the JAX primitive `{name}`", remedy=REMEDIES.get(name, _OWN_RULE)
    )
    fn = from_jax_rule(ctx.primitive, ctx.avals_out)
    if fn is None:
        raise refusal

    def traced(*arrays: Array, **params: object) -> Sequence[Array]:
        try:
            return fn(*arrays, **params)
        except (Error, core.InconclusiveDimensionOperation):
            raise
        except Exception as error:
            raise refusal from error

    return ctx.expand(traced, operands, params)
