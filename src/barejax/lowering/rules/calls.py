"""Primitives that only wrap a jaxpr or pass their operands on."""

from typing import Any

from barejax.core.errors import CompileError
from barejax.emit import ops
from barejax.lowering.registry import rule
from barejax.lowering.walker import ANY_OTHER, Context
from barejax.mlir import ir


@rule(
    *("jit", "call", "closed_call", "eval_jaxpr", "composite", "remat2"),
    *("custom_jvp_call", "custom_vjp_call", "custom_vmap_call"),
)
def _call(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    (jaxpr,) = (params[name] for name in ("jaxpr", "call_jaxpr", "call") if name in params)
    return ctx.inline(jaxpr, operands)


@rule(
    *("copy", "stop_gradient", "name", "stage", "optimization_barrier", "device_put"),
    *("sharding_constraint", "layout_constraint", "reshard", "pvary", "random_clone"),
)
def _identity(ctx: Context, *operands: ir.Value, **_: Any) -> ops.Values:
    return operands


@rule(ANY_OTHER)
def _unknown(ctx: Context, *_: ir.Value, **__: Any) -> ops.Values:
    raise CompileError(
        f"barejax cannot compile the JAX primitive `{ctx.primitive.name}`",
        remedy="Write this step with other JAX operations, or give the primitive a rule with "
        "`barejax.register_lowering`.",
    )
