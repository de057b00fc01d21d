"""Raising and printing at run time: calls out of the compiled code."""

from collections.abc import Sequence

from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import Aval
from barejax.core.sites import Failure, HostCall, Print, Site
from barejax.emit import conventions, ops, types
from barejax.lowering.registry import rule
from barejax.lowering.walker import Context, stored
from barejax.mlir import ir


def host_call(
    ctx: Context,
    site: Site,
    operands: ops.Values,
    avals: Sequence[Aval],
    results: Sequence[Aval] = (),
) -> list[ir.Value]:
    if any(jax_internals.dim_variables(dim) for aval in results for dim in aval.shape):
        raise CompileError(
            "the result of a callback cannot have a symbolic size",
            remedy="Give that axis a fixed size in `shapes`.",
        )
    number = len(ctx.walker.host_calls)
    ctx.walker.host_calls.append(HostCall(site, tuple(avals), tuple(results)))
    name, result_types = f"host_call_{number}", [types.of_aval(stored(aval)) for aval in results]
    declaration = ctx.declare(name, [operand.type for operand in operands], result_types)
    declaration.attributes[conventions.HOST_CALL] = ops.integer_attribute(number, 32)
    return ops.call(name, operands, result_types)


def fail_if(
    ctx: Context, condition: ir.Value, site: Failure, values: ops.Values, avals: Sequence[Aval]
) -> None:
    ops.branch(condition, lambda: fail(ctx, site, values, avals))


def fail(ctx: Context, site: Failure, values: ops.Values, avals: Sequence[Aval]) -> None:
    """The host call raises in Python. Exported code passes over it, and stops at the assertion."""
    host_call(ctx, site, values, avals)
    never = ops.constant(0, types.integer(1))
    ops.create("cf.assert", [never], attributes={"msg": ir.StringAttr.get(site.summary())})


@rule("barejax_raise_if")
def _raise_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Failure) -> ops.Values:
    fail_if(ctx, condition, site, values, ctx.avals_in[1:])
    return []


@rule("barejax_print_if")
def _print_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Print) -> ops.Values:
    return ops.branch(condition, lambda: host_call(ctx, site, values, ctx.avals_in[1:]))
