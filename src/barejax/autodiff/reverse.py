"""Reverse-mode differentiation of a jaxpr that may hold any control flow."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax.numpy as jnp
from jax import Array

from barejax.autodiff.conditional_stores import with_conditional_stores
from barejax.autodiff.cotangents import Cotangent
from barejax.autodiff.graph import Block, Value, is_while, walk
from barejax.autodiff.linearizing import Activity
from barejax.autodiff.planning import Planner
from barejax.autodiff.pruning import pruned, steering
from barejax.autodiff.reading import all_equations, read
from barejax.autodiff.recording import recording
from barejax.autodiff.running import Scope, run
from barejax.autodiff.simplifying import simplify
from barejax.autodiff.steps import Maybe, Sweep
from barejax.autodiff.tapes import Playback, Tape
from barejax.autodiff.varying_sizes import Sizes
from barejax.autodiff.weights import hoist_invariants
from barejax.core import jax_internals
from barejax.core.errors import CompileError
from barejax.core.jax_internals import ClosedJaxpr, ad


class Sweeps:
    """The two sweeps of one vector-Jacobian product, to be run in turn in one scope of a trace.

    `final` says that the code will be compiled as it is, and not differentiated again.
    """

    def __init__(
        self,
        jaxpr: ClosedJaxpr,
        active: Sequence[bool],
        seeded: Sequence[bool],
        checkpoints: int | None,
        final: bool,
    ) -> None:
        block = read(with_conditional_stores(jaxpr, is_final=False))
        simplify(block)
        activity = Activity(jaxpr, active, block)
        sizes = Sizes(block)
        hoist_invariants(block, activity.active, sizes)
        planner = Planner(
            activity,
            activity.useful(compress(block.results, seeded)),
            sizes,
            checkpoints,
            final,
            partial(rerun, checkpoints=checkpoints, final=final),
            partial(transpose, checkpoints=checkpoints, final=final),
        )
        self._reversal = planner.outermost(block)
        self._forward = Block(block.params, [], block.results)
        self._tapes: dict[Tape, Value] = {}
        for node in block.nodes:
            nodes, tapes = recording(node, planner.tapes)
            self._forward.nodes += nodes
            self._tapes |= tapes

    def forward(
        self, arguments: Sequence[Array], wanted: Iterable[bool] = (), reporting: bool = False
    ) -> tuple[list[Array], Scope]:
        """The `wanted` results, and what `backward` needs."""
        results = list(compress(self._forward.results, wanted))
        kept = [*results, *self._reversal.outer_needs, *self._tapes.values()]
        scope = Scope()
        scope.set(self._forward.params, arguments)
        run(pruned(self._forward, kept, reporting).nodes, scope)
        return scope.get(results), scope

    def backward(self, scope: Scope, seeds: Maybe, totals: Maybe = ()) -> Maybe:
        """The arguments' cotangents, added to `totals`. None stands for zero."""
        tapes = {tape: scope[state] for tape, state in self._tapes.items()}
        playback = Playback(
            {tape: arrays for tape, (arrays, _) in tapes.items()},
            {tape: cursor for tape, (_, cursor) in tapes.items()},
        )
        params = self._forward.params
        sweep = Sweep(scope, {v: total for v, total in zip(params, totals) if total}, playback)
        self._reversal.pull(sweep, self._forward.results, seeds)
        return sweep.take(params)


def rerun(
    jaxpr: ClosedJaxpr,
    arguments: Sequence[Array],
    active: Sequence[bool],
    seeds: Maybe,
    totals: Maybe = (),
    *,
    checkpoints: int | None,
    final: bool,
) -> Maybe:
    sweeps = Sweeps(jaxpr, active, [seed is not None for seed in seeds], checkpoints, final)
    return sweeps.backward(sweeps.forward(arguments)[1], seeds, totals)


def transpose(
    jaxpr: ClosedJaxpr,
    arguments: list[Array | ad.UndefinedPrimal],
    seeds: list[Array | ad.Zero],
    **options: Any,
) -> Sequence[Array | ad.Zero]:
    """As JAX's `backward_pass`, and also through a `while`, which a custom rule may hold."""
    if not any(equation.primitive.name == "while" for equation in all_equations(jaxpr)):
        return ad.backward_pass(jaxpr.jaxpr, False, jaxpr.consts, arguments, seeds)
    linear = [ad.is_undefined_primal(x) for x in arguments]
    check_transposable(jaxpr, linear)
    terms = [None if isinstance(seed, ad.Zero) else Cotangent(seed) for seed in seeds]
    totals = rerun(jaxpr, at_origin(arguments), linear, terms, **options)
    return [t.array if t else ad.Zero(aval) for t, aval in zip(totals, jaxpr.in_avals)]


def at_origin(arguments: Sequence[Array | ad.UndefinedPrimal]) -> list[Array]:
    """The transpose of a linear function is its vector-Jacobian product at any point."""
    return [
        jnp.zeros(x.aval.shape, x.aval.dtype) if isinstance(x, ad.UndefinedPrimal) else x
        for x in arguments
    ]


def check_transposable(jaxpr: ClosedJaxpr, linear: Sequence[bool]) -> None:
    block = read(jaxpr)
    for loop in filter(is_while, walk(block.nodes)):
        if any(compress(steering(block, [loop]), linear)):
            raise CompileError(
                "this loop cannot be transposed, because its condition depends on a tangent",
                jax_internals.equation_location(loop.equation),
                "Give the derivative with `jax.custom_vjp` or `jax.lax.custom_linear_solve`.",
            )
