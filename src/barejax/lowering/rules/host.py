"""Raising and printing at run time: calls out of the compiled code."""

from collections.abc import Sequence

from barejax.core.abi import Status
from barejax.core.jax_internals import Aval
from barejax.core.sites import Failure, HostCall, Print, Site
from barejax.emit import conventions, ops, tensors, types
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.walker import Context, Walker, array_aval, stored
from barejax.mlir import ir


def host_call(
    ctx: Context,
    site: Site,
    operands: ops.Values,
    avals: Sequence[Aval],
    results: Sequence[Aval] = (),
) -> list[ir.Value]:
    call, results = HostCall(site, tuple(avals), tuple(results)), list(map(stored, results))
    # The host fills arrays that are made here, where their sizes are known.
    blanks = [ctx.empty(array_aval(aval.shape or (1,), aval.dtype)) for aval in results]
    filled = zip(_call(ctx.walker, call, operands, blanks), results)
    return [x if aval.shape else tensors.extract(x, [0]) for x, aval in filled]


def _call(
    walker: Walker, call: HostCall, operands: ops.Values, blanks: ops.Values = ()
) -> list[ir.Value]:
    number = len(walker.program.host_calls)
    walker.program.host_calls.append(call)
    walker.may_fail = True
    name, result_types = f"host_call_{number}", [blank.type for blank in blanks]
    declaration = walker.declare(name, [x.type for x in (*operands, *blanks)], result_types)
    declaration.attributes[conventions.HOST_CALL] = ops.integer_attribute(number, 32)
    conventions.mark_updates(declaration, range(len(operands), len(operands) + len(blanks)))
    return ops.call(name, [*operands, *blanks], result_types)


def fail_if(
    ctx: Context, condition: ir.Value, site: Failure, values: ops.Values, avals: Sequence[Aval]
) -> None:
    ops.branch(condition, lambda: fail(ctx, site, values, avals))


def fail(ctx: Context, site: Failure, values: ops.Values, avals: Sequence[Aval]) -> None:
    if ctx.walker.updated:
        # The message may show an array that has been swapped into the buffer of another.
        values = [arrays.copy(ctx, x, stored(a)) if a.shape else x for x, a in zip(values, avals)]
    stop(ctx.walker, site, values, avals)


def stop(
    walker: Walker,
    site: Failure,
    values: ops.Values,
    avals: Sequence[Aval],
    status: Status | None = None,
) -> None:
    """The host call raises in Python. Exported code passes over it, and stops at the assertion.

    There it returns `status`, or else a code of its own.
    """
    if walker.updated:
        walker.write_back()
    _call(walker, HostCall(site, tuple(avals)), values)
    attributes: dict[str, ir.Attribute] = {"msg": ir.StringAttr.get(site.summary())}
    if status is not None:
        attributes[conventions.STATUS] = ops.integer_attribute(status, 32)
    ops.create("cf.assert", [ops.constant(0, types.integer(1))], attributes=attributes)


@rule("barejax_raise_if")
def _raise_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Failure) -> ops.Values:
    fail_if(ctx, condition, site, values, ctx.avals_in[1:])
    return []


@rule("barejax_print_if")
def _print_if(ctx: Context, condition: ir.Value, *values: ir.Value, site: Print) -> ops.Values:
    return ops.branch(condition, lambda: host_call(ctx, site, values, ctx.avals_in[1:]))
