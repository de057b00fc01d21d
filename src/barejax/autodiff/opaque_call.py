"""The opaque call: a primitive that shows JAX a function as one operation, with our derivatives.

A derivative of an opaque call is another one that starts from the same arguments. No tape is ever a
value that JAX sees, so the call can stand under any transformation, and in code that XLA runs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from barejax.autodiff import reverse
from barejax.autodiff.cotangents import Cotangent
from barejax.autodiff.forward import with_tangents
from barejax.autodiff.graph import Branch, Loop, Node, binds_size, is_while, walk
from barejax.autodiff.linearizing import CUSTOM_RULES, active_results, forward_by_rules
from barejax.autodiff.pruning import REPORTS, reports, silent, steering
from barejax.autodiff.reading import OPAQUE_CALL, all_equations, read
from barejax.autodiff.running import Scope, scan, unflatten
from barejax.autodiff.unread import has_unread_values
from barejax.autodiff.varying_sizes import data_sized_results
from barejax.core import jax_internals, settings, sizes
from barejax.core.jax_internals import (
    Aval,
    AxisData,
    ClosedJaxpr,
    Effect,
    ad,
    batching,
    core,
    x64_enabled,
)

Mask = tuple[bool, ...]
_T = TypeVar("_T")


class Callee:
    """What an opaque call computes. Caches what is derived from it, such as compiled code."""

    in_avals: Sequence[Aval]
    out_avals: Sequence[Aval]

    def __init__(self, checkpoints: int | None) -> None:
        self.checkpoints = checkpoints
        self.x64 = x64_enabled()
        self._derived: dict[Hashable, Any] = {}

    @cached_property
    def jaxpr(self) -> ClosedJaxpr:
        raise NotImplementedError

    @cached_property
    def for_derivatives(self) -> ClosedJaxpr:
        """The form of `jaxpr` that is differentiated."""
        return self.jaxpr

    def __repr__(self) -> str:
        return type(self).__name__.lower()

    def __call__(self, *arguments: object) -> list[Array]:
        return opaque_call_p.bind(*arguments, callee=self)

    def derived(self, make: Callable[..., _T], *choices: Hashable) -> _T:
        key = (make, *choices)
        if key not in self._derived:
            self._derived[key] = make(self, *choices)
        return self._derived[key]

    @cached_property
    def primitives(self) -> set[str]:
        return {equation.primitive.name for equation in all_equations(self.jaxpr)}

    @cached_property
    def effects(self) -> frozenset[Effect]:
        """Sizes that are bound inside do not show outside."""
        loud = any(map(reports, walk(read(self.jaxpr).nodes)))
        return frozenset(e for e in self.jaxpr.effects if loud or not isinstance(e, REPORTS))


class JaxprCallee(Callee):
    """A callee that is given as a jaxpr."""

    def __init__(self, jaxpr: ClosedJaxpr, checkpoints: int | None = None) -> None:
        super().__init__(checkpoints)
        self.jaxpr, self.in_avals, self.out_avals = jaxpr, jaxpr.in_avals, jaxpr.out_avals


class InStep(JaxprCallee):
    """`example` for a whole batch at once. Its derivative may still take the examples in turn."""

    def __init__(self, example: Callee, axis: AxisData, mapped: Mask) -> None:
        jaxpr, self.batched = batching.batch_jaxpr(example.jaxpr, axis, mapped, False)
        super().__init__(jaxpr, example.checkpoints)
        self._example, self._axis, self._mapped = example, axis, mapped

    @cached_property
    def for_derivatives(self) -> ClosedJaxpr:
        example = self._example
        is_in_step = example.for_derivatives is example.jaxpr
        if is_in_step and not has_unread_values(read(example.jaxpr), self._mapped):
            return self.jaxpr
        return self.in_turn

    @cached_property
    def in_turn(self) -> ClosedJaxpr:
        """The same for one example after another, unless they depend on each other."""
        example = self._example
        if core.NamedAxisEffect(self._axis.name) in example.effects:
            return self.jaxpr

        def each(*arguments: Array) -> list[Array]:
            rows = example.derived(_one_by_one, self._axis.size, self._mapped)(*arguments)
            shared = silent(self.jaxpr, [not is_batched for is_batched in self.batched])
            others = iter(core.jaxpr_as_fun(shared)(*arguments))
            return [x if is_batched else next(others) for x, is_batched in zip(rows, self.batched)]

        with jax.enable_x64(self.x64):
            return jax_internals.trace_flat(each, self.in_avals)


class Forward(JaxprCallee):
    """`primal` as it runs when it is differentiated, which custom rules have a say in."""

    def __init__(self, primal: Callee, active: Mask) -> None:
        super().__init__(forward_by_rules(primal.for_derivatives, active), primal.checkpoints)
        self.primal, self.out_avals = primal, primal.out_avals


class Derivative(Callee):
    """A derivative of `primal`, which takes its arguments and then tangents or cotangents."""

    def __init__(self, primal: Callee, active: Mask, results: Mask) -> None:
        super().__init__(primal.checkpoints)
        self.primal, self.active, self.results = primal, active, results
        self._sides = _tangents(primal.in_avals, active), _tangents(primal.out_avals, results)

    @cached_property
    def effects(self) -> frozenset[Effect]:
        return frozenset(e for e in self.primal.effects if not isinstance(e, REPORTS))


class Pushforward(Derivative):
    """The Jacobian-vector product."""

    def __init__(self, primal: Callee, active: Mask) -> None:
        super().__init__(primal, active, tuple(active_results(primal.for_derivatives, active)))
        self.in_avals, self.out_avals = [*primal.in_avals, *self._sides[0]], self._sides[1]

    @cached_property
    def with_primal(self) -> ClosedJaxpr:
        """Gives the results of `primal`, and then those of this callee."""
        return with_tangents(self.primal.for_derivatives, self.active, self.results)

    @cached_property
    def jaxpr(self) -> ClosedJaxpr:
        return silent(self.with_primal, [False] * len(self.results) + [True] * sum(self.results))


class Pullback(Derivative):
    """The vector-Jacobian product."""

    def __init__(self, primal: Callee, active: Mask, results: Mask) -> None:
        super().__init__(primal, active, results)
        self.in_avals, self.out_avals = [*primal.in_avals, *self._sides[1]], self._sides[0]

    def sweeps(self, final: bool = True) -> reverse.Sweeps:
        return reverse.Sweeps(
            self.primal.for_derivatives, self.active, self.results, self.checkpoints, final
        )

    def finish(
        self, sweeps: reverse.Sweeps, scope: Scope, arguments: Sequence[Array]
    ) -> list[Array]:
        seeds = [Cotangent(x) for x in arguments[len(self.active) :]]
        totals = compress(sweeps.backward(scope, unflatten(seeds, self.results)), self.active)
        return [
            t.array if t else jnp.zeros(a.shape, a.dtype) for t, a in zip(totals, self.out_avals)
        ]

    def inline(self, *arguments: Array, final: bool = True) -> Sequence[Array]:
        sweeps = self.sweeps(final)
        return self.finish(sweeps, sweeps.forward(arguments[: len(self.active)])[1], arguments)

    @cached_property
    def jaxpr(self) -> ClosedJaxpr:
        return jax_internals.trace_flat(lambda *xs: self.inline(*xs, final=False), self.in_avals)

    @cached_property
    def effects(self) -> frozenset[Effect]:
        """A custom rule may print or raise, which only tracing it shows."""
        if "custom_vjp_call" in self.primal.primitives:
            return frozenset(self.jaxpr.effects)
        return frozenset(e for e in self.primal.effects if not isinstance(e, REPORTS))


def _tangents(avals: Sequence[Aval], mask: Mask) -> list[Aval]:
    return [aval.to_tangent_aval() for aval in compress(avals, mask)]


opaque_call_p = core.Primitive(OPAQUE_CALL)
opaque_call_p.multiple_results = True
opaque_call_p.def_effectful_abstract_eval(lambda *_, callee: (callee.out_avals, callee.effects))


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Array | ad.Zero], *, callee: Callee
) -> tuple[list[Array], list[Array | ad.Zero]]:
    active = tuple(
        not isinstance(t, ad.Zero) and jax.typeof(t).dtype != jax.dtypes.float0 for t in tangents
    )
    pushforward = callee.derived(Pushforward, active)
    plain = callee.primitives.isdisjoint(CUSTOM_RULES)
    results = (callee if plain else callee.derived(Forward, active))(*primals)
    found = pushforward(*primals, *compress(tangents, active)) if pushforward.out_avals else []
    return results, [
        ad.Zero(aval.to_tangent_aval()) if tangent is None else tangent
        for tangent, aval in zip(unflatten(found, pushforward.results), callee.out_avals)
    ]


def _transpose(
    cotangents: Sequence[Array | ad.Zero], *arguments: Array, callee: Callee
) -> Sequence[Array | None]:
    linear = tuple(map(ad.is_undefined_primal, arguments))
    seeded = tuple(not isinstance(cotangent, ad.Zero) for cotangent in cotangents)
    seeds = list(compress(cotangents, seeded))
    if not seeds:
        return [None] * len(arguments)
    if isinstance(callee, Pushforward) and not any(linear[: len(callee.active)]):
        count = len(callee.active)
        active = tuple(map(bool, unflatten(linear[count:], callee.active)))
        results = tuple(map(bool, unflatten(seeded, callee.results)))
        found = callee.primal.derived(Pullback, active, results)(*arguments[:count], *seeds)
    else:
        reverse.check_transposable(callee.jaxpr, linear)
        found = callee.derived(Pullback, linear, seeded)(*reverse.at_origin(arguments), *seeds)
    return unflatten(found, linear)


def _batch(
    axis: AxisData, arguments: Sequence[Array], dims: Sequence[int | None], *, callee: Callee
) -> tuple[list[Array], Sequence[int | None]]:
    mapped = tuple(dim is not None for dim in dims)
    collective = core.NamedAxisEffect(axis.name) in callee.effects
    if not any(mapped) and not collective:
        return callee(*arguments), [None] * len(callee.out_avals)
    arguments = [x if d is None else batching.moveaxis(x, d, 0) for x, d in zip(arguments, dims)]
    in_step = not any(compress(callee.derived(_steering), mapped))
    # JAX would broadcast an array that changes size by its type, which does not tell the size.
    resizes = sizes.retype_p.name in callee.primitives and not data_sized_results(callee.jaxpr)
    if collective or (in_step and not resizes):
        whole = callee.derived(InStep, axis, mapped)
        return whole(*arguments), [0 if is_batched else None for is_batched in whole.batched]
    if data_sized_results(callee.jaxpr):
        raise sizes.differing_sizes()
    looped = callee.derived(_one_by_one, axis.size, mapped)
    return looped(*arguments), [0] * len(callee.out_avals)


def _steering(callee: Callee) -> list[bool]:
    """The arguments that must be the same for all examples, if those are to run in step."""
    if isinstance(callee, Pushforward):
        return callee.primal.derived(_steering) + [False] * sum(callee.active)
    block = read(callee.jaxpr)
    return steering(block, filter(_cannot_run_in_step, walk(block.nodes)))


def _cannot_run_in_step(node: Node) -> bool:
    """Examples in step all take both ways, which must then be cheap and sure to end."""
    if not isinstance(node, Branch):
        return is_while(node) or binds_size(node)
    return any(
        isinstance(inner, Loop)
        or reports(inner)
        or getattr(inner, "name", "").startswith(("dynamic_update_slice", "scatter"))
        for inner in walk([node])
    )


def _one_by_one(callee: Callee, size: int, mapped: Mask) -> Callee:
    """Each example takes its own way: none waits for another, or sees NaN from a way not taken."""

    def each(*arguments: Array) -> list[Array]:
        def example(_: None, rows: Sequence[Array]) -> tuple[None, list[Array]]:
            own = unflatten(rows, mapped)
            return None, callee(*(x if row is None else row for x, row in zip(arguments, own)))

        return scan(example, None, list(compress(arguments, mapped)), size, False)[1]

    avals = [a.update(shape=(size, *a.shape)) if m else a for a, m in zip(callee.in_avals, mapped)]
    return JaxprCallee(jax_internals.trace_flat(each, avals), callee.checkpoints)


def in_its_precision(rule: Callable[..., object]) -> Callable[..., Any]:
    """A function with `x64=True` may be transformed after its own call has ended."""

    def apply(*operands: object, callee: Callee) -> object:
        with jax.enable_x64(callee.x64), settings.own_code():
            return rule(*operands, callee=callee)

    return apply


ad.primitive_jvps[opaque_call_p] = in_its_precision(_jvp)
ad.primitive_transposes[opaque_call_p] = in_its_precision(_transpose)
batching.fancy_primitive_batchers[opaque_call_p] = in_its_precision(_batch)
