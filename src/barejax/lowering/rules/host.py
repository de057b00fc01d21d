"""Raising and printing at run time: calls out of the compiled code."""

from collections.abc import Sequence

from barejax.core.jax_internals import Aval
from barejax.core.sites import Failure, HostCall, Print, Site
from barejax.emit import conventions, ops, tensors, types
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.walker import Context, array_aval, stored
from barejax.mlir import ir


def host_call(
    ctx: Context,
    site: Site,
    operands: ops.Values,
    avals: Sequence[Aval],
    results: Sequence[Aval] = (),
) -> list[ir.Value]:
    number = len(ctx.walker.host_calls)
    ctx.walker.host_calls.append(HostCall(site, tuple(avals), tuple(results)))
    name, results = f"host_call_{number}", list(map(stored, results))
    # The host fills arrays that are made here, where their sizes are known.
    blanks = [ctx.empty(array_aval(aval.shape or (1,), aval.dtype)) for aval in results]
    result_types = [blank.type for blank in blanks]
    declaration = ctx.declare(name, [x.type for x in (*operands, *blanks)], result_types)
    declaration.attributes[conventions.HOST_CALL] = ops.integer_attribute(number, 32)
    conventions.mark_updates(declaration, range(len(operands), len(operands) + len(blanks)))
    filled = zip(ops.call(name, [*operands, *blanks], result_types), results)
    return [x if aval.shape else tensors.extract(x, [0]) for x, aval in filled]


def fail_if(
    ctx: Context, condition: ir.Value, site: Failure, values: ops.Values, avals: Sequence[Aval]
) -> None:
    ops.branch(condition, lambda: fail(ctx, site, values, avals))


def fail(ctx: Context, site: Failure, values: ops.Values, avals: Sequence[Aval]) -> None:
    """The host call raises in Python. Exported code passes over it, and stops at the assertion."""
    if ctx.walker.updated:
        # The message may show an array that has been swapped into the buffer of another.
        values = [arrays.copy(ctx, x, stored(a)) if a.shape else x for x, a in zip(values, avals)]
        _write_back(ctx)
    host_call(ctx, site, values, avals)
    never = ops.constant(0, types.integer(1))
    ops.create("cf.assert", [never], attributes={"msg": ir.StringAttr.get(site.summary())})


def _write_back(ctx: Context) -> None:
    """The caller is to see the stores so far, and no later one. This use keeps both true."""
    versions = list(ctx.walker.updated.values())
    if not ctx.walker.writes_back:
        ctx.declare(conventions.WRITE_BACK, [x.type for x in versions], [])
        ctx.walker.writes_back = True
    ops.call(conventions.WRITE_BACK, versions)


@rule("barejax_raise_if")
def _raise_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Failure) -> ops.Values:
    fail_if(ctx, condition, site, values, ctx.avals_in[1:])
    return []


@rule("barejax_print_if")
def _print_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Print) -> ops.Values:
    return ops.branch(condition, lambda: host_call(ctx, site, values, ctx.avals_in[1:]))
