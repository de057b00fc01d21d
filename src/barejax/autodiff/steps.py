"""The backward sweep of one op: a step for each kind of op, which pulls cotangents back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from barejax.autodiff import indexing
from barejax.autodiff.cotangents import Cotangent, Cotangents, accumulate, either, unused
from barejax.autodiff.graph import Constant, Op, Value
from barejax.autodiff.linearizing import Linearized
from barejax.autodiff.running import Scope, with_weakness
from barejax.autodiff.tapes import Playback
from barejax.core.jax_internals import ClosedJaxpr, ad

Maybe = Sequence[Cotangent | None]
# Runs a jaxpr again and back: takes the jaxpr, its arguments, which of them vary, the
# cotangents of its results and those of its arguments so far. Gives the latter anew.
Rerun = Callable[[ClosedJaxpr, Sequence[Array], Sequence[bool], Maybe, Maybe], Maybe]
# Transposes a linear jaxpr: takes it, its arguments and the cotangents of its results.
Transpose = Callable[
    [ClosedJaxpr, list[Array | ad.UndefinedPrimal], list[Array | ad.Zero]],
    Sequence[Array | ad.Zero],
]


@dataclass
class Sweep:
    """The state of the backward sweep in one block."""

    scope: Scope
    sums: Cotangents
    playback: Playback

    def take(self, values: Sequence[Value]) -> list[Cotangent | None]:
        return [self.sums.pop(value, None) for value in values]

    def add(self, values: Sequence[Value], terms: Maybe) -> None:
        for value, term in zip(values, terms, strict=True):
            if term is not None:
                accumulate(self.sums, value, term)


@dataclass(eq=False)
class BackwardStep:
    """Pulls cotangents back through one node: takes those of `outputs`, and adds to those of
    `inputs`.

    Both lists hold only useful values.
    """

    inputs: list[Value]
    outputs: list[Value]
    needs: list[Value] = field(default_factory=list, kw_only=True)  # From the forward sweep.

    def is_due(self, sweep: Sweep) -> bool:
        return any(value in sweep.sums for value in self.outputs)

    def pull(self, sweep: Sweep) -> None:
        raise NotImplementedError

    def mark_used(self, used: set[Value]) -> None:
        """Adds the inputs that the result is sure to read, given the values that it is sure to."""
        if not used.isdisjoint(self.outputs):
            used.update(self.inputs)


@dataclass(eq=False)
class Transposed(BackwardStep):
    """Pulls back through an op by transposing JAX's linearization. It needs the residuals."""

    rules: Linearized
    transpose: Transpose
    final: bool
    has_marks: bool  # A flag may then be false just because the cotangent happens to be zero.

    def pull(self, sweep: Sweep) -> None:
        terms = sweep.take(self.outputs)
        used = either(term.used for term in terms if term)
        tangent, start = self.rules.tangent, self.rules.tangents_start
        end = start + len(self.inputs)
        residuals: list[Array | ad.UndefinedPrimal] = []
        residuals += map(_as_jax, sweep.scope.get(self.needs), self.needs)
        residuals[start:start] = map(ad.UndefinedPrimal, tangent.in_avals[start:end])
        seeds = [t.array if t else ad.Zero(aval) for t, aval in zip(terms, tangent.out_avals)]

        def transposed() -> list[Array | None]:
            results = self.transpose(tangent, residuals, seeds)[start:end]
            return [
                None if isinstance(x, ad.Zero) else jnp.asarray(x, value.aval.dtype)
                for x, value in zip(results, self.inputs)
            ]

        if used is None or all(isinstance(value, Constant) for value in self.needs):
            arrays = transposed()
        else:
            # Such a zero has a derivative of its own, which must not be lost.
            is_safe = self.has_marks and not self.final and _are_finite(sweep.scope.get(self.needs))
            arrays = self._only_if(used if is_safe is False else is_safe | used, transposed)
        sweep.add(self.inputs, [None if x is None else Cotangent(x, used) for x in arrays])

    def _only_if(
        self, used: ArrayLike, compute: Callable[[], list[Array | None]]
    ) -> list[Array | None]:
        if self.final:
            return jax.tree.map(lambda x: lax.select(used, x, jnp.zeros_like(x)), compute())
        # A selection would bring the NaN back in the next derivative.
        zeros = [unused(value.aval).array for value in self.inputs]
        return lax.cond(
            used, lambda: [z if x is None else x for x, z in zip(compute(), zeros)], lambda: zeros
        )


def _are_finite(arrays: Sequence[Array]) -> Array:
    floats = [x for x in arrays if jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact)]
    return jnp.array([jnp.isfinite(x).all() for x in floats], bool).all()


@dataclass(eq=False)
class Taped(BackwardStep):
    """Pulls back through `taped`: the value counts as read only if its cotangent is not zero."""

    def pull(self, sweep: Sweep) -> None:
        array = sweep.sums.pop(self.outputs[0]).array
        sweep.add(self.inputs, [Cotangent(array, jnp.any(array != 0))])

    def mark_used(self, used: set[Value]) -> None:
        """It is sure of nothing."""


def _as_jax(array: Any, value: Value) -> Array:
    """A custom rule may index a residual with a tracer, which a NumPy constant does not take."""
    if isinstance(array, jax.Array) or value.aval.dtype == jax.dtypes.float0:
        return array
    return with_weakness(jnp.asarray(array, value.aval.dtype), value.aval.weak_type)


@dataclass(eq=False)
class ReadOfPart(BackwardStep):
    """Pulls back through a slice or gather, at the cost of the part. It needs the indices."""

    op: Op
    rule: indexing.Read
    views: list[Op]  # What made the array of others with the same elements, the last op first.

    def pull(self, sweep: Sweep) -> None:
        part = sweep.sums.pop(self.outputs[0])
        # Adding to a sum that is there saves making a whole array for one part.
        arrays = [*self.inputs, *(view.inputs[0] for view in self.views)]
        depth = next((k for k, value in enumerate(arrays) if value in sweep.sums), 0)
        whole, views = arrays[depth], self.views[:depth]
        total = sweep.sums.get(whole) or Cotangent(unused(whole.aval).array, part.used)
        array, indices = total.array, sweep.scope.get(self.needs)
        for view in reversed(views):
            (array,) = view.apply(array)
        array = self.rule(array, part.array, indices, **self.op.params)
        for view in views:
            array = indexing.undo_view(view, array)
        used = part.used if total.used is part.used else either([total.used, part.used])
        sweep.sums[whole] = Cotangent(array, used)


@dataclass(eq=False)
class WriteOfPart(BackwardStep):
    """Pulls back through an update or scatter, at the cost of the part. It needs the indices."""

    op: Op
    rule: indexing.Write

    def pull(self, sweep: Sweep) -> None:
        total, used = sweep.sums.pop(self.outputs[0])
        operands = self.op.inputs[0], self.op.inputs[indexing.written_part(self.op)]
        indices = sweep.scope.get(self.needs)
        arrays = self.rule(total, operands[1].aval, indices, **self.op.params)
        for value, array in zip(operands, arrays):
            if value in self.inputs:
                accumulate(sweep.sums, value, Cotangent(array, used))


@dataclass(eq=False)
class Recomputed(BackwardStep):
    """Pulls back through a `jax.checkpoint`, by running it again. It needs only the operands."""

    op: Op
    rerun: Rerun

    def pull(self, sweep: Sweep) -> None:
        op = self.op
        active = [value in self.inputs for value in op.inputs]
        seeds = sweep.take(op.outputs)
        arguments = sweep.scope.get(op.inputs)
        jaxpr = op.params["jaxpr"]
        totals = self.rerun(jaxpr, arguments, active, seeds, sweep.take(op.inputs))
        sweep.add(list(compress(op.inputs, active)), list(compress(totals, active)))
