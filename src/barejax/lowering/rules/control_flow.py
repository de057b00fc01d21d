"""`cond`, `while` and `scan`, as structured control flow."""

import itertools
from collections.abc import Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr, Dim, core
from barejax.emit import ops
from barejax.emit.number import Number
from barejax.lowering import arrays
from barejax.lowering.registry import rule
from barejax.lowering.symbols import position
from barejax.lowering.walker import Context, spread
from barejax.mlir import ir

_T = TypeVar("_T")


def _cpu_choice(platforms: Sequence[Sequence[str] | None]) -> int:
    for number, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return number
    raise CompileError("`lax.platform_dependent` has no branch for the CPU", remedy="Add one.")


@rule("platform_index")
def _platform_index(ctx: Context, *, platforms: Sequence[Sequence[str] | None]) -> ir.Value:
    return Number.constant(_cpu_choice(platforms), ctx.aval_out.dtype).value


@rule("cond")
def _cond(
    ctx: Context,
    index: ir.Value,
    *operands: ir.Value,
    branches: Sequence[ClosedJaxpr],
    branches_platforms: Sequence[Sequence[str] | None] | None = None,
) -> ops.Values:
    if branches_platforms is not None:
        return ctx.inline(branches[_cpu_choice(branches_platforms)], operands)
    which = Number(index, ctx.avals_in[0].dtype)

    def choose(first: int, stop: int) -> ops.Values:
        if stop - first == 1:
            return ctx.inline_in_region(branches[first], operands, is_branch=True)
        middle = (first + stop) // 2
        later = which != 0 if len(branches) == 2 else which >= middle
        sides = (lambda: choose(middle, stop)), (lambda: choose(first, middle))
        return ops.branch(later.value, *sides, ctx.result_types)

    return choose(0, len(branches))


@rule("while")
def _while(
    ctx: Context,
    *operands: ir.Value,
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> ops.Values:
    def split(values: Sequence[_T]) -> tuple[Sequence[_T], ...]:
        consts = cond_nconsts + body_nconsts
        return values[:cond_nconsts], values[cond_nconsts:consts], values[consts:]

    if cond_jaxpr.out_avals[0].shape:
        return ctx.call(lambda *xs: _batched_while(cond_jaxpr, body_jaxpr, *split(xs)), operands)
    cond_consts, body_consts, initial = split(operands)
    kept = ctx.used
    if not all(kept):  # JAX removes dead results from every kind of loop but this one.
        kept = _needed_state(cond_jaxpr, body_jaxpr, kept)
        cond_jaxpr = jax_internals.without_dead_code(cond_jaxpr)
        body_jaxpr = jax_internals.without_dead_code(body_jaxpr, kept)
    results = ops.while_loop(
        list(itertools.compress(initial, kept)),
        lambda state: ctx.inline_in_region(cond_jaxpr, [*cond_consts, *spread(state, kept)])[0],
        lambda state: ctx.inline_in_region(body_jaxpr, [*body_consts, *spread(state, kept)]),
    )
    return spread(results, kept)


def _needed_state(cond: ClosedJaxpr, body: ClosedJaxpr, used: list[bool]) -> list[bool]:
    def with_inputs(jaxpr: ClosedJaxpr, results: list[bool], state: list[bool]) -> list[bool]:
        inputs = jax_internals.inputs_needed(jaxpr, results)[-len(state) :]
        return [a or b for a, b in zip(state, inputs)]

    needed = with_inputs(cond, [True], used)
    while (more := with_inputs(body, needed, needed)) != needed:
        needed = more
    return needed


def _batched_while(
    cond: ClosedJaxpr,
    body: ClosedJaxpr,
    cond_consts: Sequence[Array],
    body_consts: Sequence[Array],
    initial: Sequence[Array],
) -> Sequence[Array]:
    """Under `vmap` the loop runs until every lane is done, and a finished lane keeps its state."""

    def running(state: Sequence[Array]) -> Array:
        return core.jaxpr_as_fun(cond)(*cond_consts, *state)[0]

    def step(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        active, state = carry
        state = [
            lax.select(lax.broadcast_in_dim(active, old.shape, range(active.ndim)), new, old)
            for new, old in zip(core.jaxpr_as_fun(body)(*body_consts, *state), state)
        ]
        return running(state), state

    start = running(initial), list(initial)
    return lax.while_loop(lambda carry: jnp.any(carry[0]), step, start)[1]


def _repeat(
    ctx: Context, jaxpr: ClosedJaxpr, consts: ops.Values, initial: ops.Values, count: int
) -> ops.Values:
    """A loop of more iterations than the machine's word can count."""

    def left(state: list[ir.Value]) -> Number:
        return Number(state[0], np.dtype(np.int64))

    return ops.while_loop(
        [Number.constant(count, np.int64).value, *initial],
        lambda state: (left(state) != 0).value,
        lambda state: [
            (left(state) - 1).value,
            *ctx.inline_in_region(jaxpr, [*consts, *state[1:]]),
        ],
    )[1:]


@rule("scan")
def _scan(
    ctx: Context,
    *operands: ir.Value,
    jaxpr: ClosedJaxpr,
    length: Dim,
    reverse: bool,
    **params: object,
) -> ops.Values:
    const_count, carry_count = jax_internals.scan_arity(params)
    first_input = const_count + carry_count
    consts, initial = operands[:const_count], operands[const_count:first_input]
    outputs = [ctx.empty(aval) for aval in ctx.avals_out[carry_count:]]
    if isinstance(length, int) and length > ctx.walker.capacity.most_elements:
        return _repeat(ctx, jaxpr, consts, initial, length)  # No array is that long.
    trip_count = ctx.size(length)
    if isinstance(trip_count, int) and trip_count == 0:
        return [*initial, *outputs]

    def body(counter: ir.Value, state: list[ir.Value]) -> ops.Values:
        row = position(trip_count) - 1 - position(counter) if reverse else position(counter)
        inputs = zip(operands[first_input:], ctx.avals_in[first_input:])
        rows = [arrays.row_of(ctx, array, aval, [row]) for array, aval in inputs]
        results = ctx.inline_in_region(jaxpr, [*consts, *state[:carry_count], *rows])
        for k in range(carry_count, len(results)):
            results[k] = arrays.with_row(ctx, state[k], ctx.avals_out[k], [row], results[k])
        return results

    carried_dims = [dim for aval in ctx.avals_out[:carry_count] for dim in aval.shape]
    if all(map(ctx.walker.symbols.is_bound, carried_dims)):
        return ops.for_loop(0, trip_count, 1, [*initial, *outputs], body)
    # A carried array changes size, and MLIR's folders assume that `scf.for` keeps shapes.
    return ops.while_loop(
        [ops.index(0), *initial, *outputs],
        lambda state: (position(state[0]) < position(trip_count)).value,
        lambda state: [(position(state[0]) + 1).value, *body(state[0], state[1:])],
    )[1:]
