"""Makes a choice between an array and the same after a store cost only what is stored.

`jnp.where(c, x.at[i].set(v), x)` is how JAX code stores under a condition, and what `vmap` makes of
a `cond`. In a loop it would cost the whole array for each item. It becomes
`x.at[i].set(jnp.where(c, v, x[i]))`, and the first store is then dead code.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from barejax.autodiff import indexing
from barejax.autodiff.reading import Frame, all_equations, at, called_jaxpr, rebind, with_bodies
from barejax.core import jax_internals, stores
from barejax.core.jax_internals import ClosedJaxpr, Equation, aval_of

_MOST_STORES = 16  # On one side of a choice.
# For each kind of store, the update that changes nothing. None stands for the old item.
_NEUTRAL: dict[str, float | None] = {
    **dict.fromkeys(("dynamic_update_slice", "scatter", "scatter-min", "scatter-max")),
    "scatter-add": -0.0,
    "scatter-sub": 0.0,
}


def with_conditional_stores(closed: ClosedJaxpr, is_final: bool) -> ClosedJaxpr:
    """`is_final` says that nothing will differentiate the result."""
    equations = list(all_equations(closed))
    shapes = {aval_of(x.outvars[0]).shape for x in equations if _is_store(x)}
    if not any(_is_choice(x) and aval_of(x.outvars[0]).shape in shapes for x in equations):
        return closed
    rewriter = _Rewriter(is_final)
    return jax_internals.trace_flat(lambda *xs: rewriter.run(closed, xs), closed.in_avals)


def _is_store(equation: Equation) -> bool:
    """A scatter with a function of its own may have no update that changes nothing."""
    name = equation.primitive.name
    if name not in _NEUTRAL or not stores.is_small_store(equation):
        return False
    is_plain = name != "scatter" or equation.params["update_jaxpr"] is None
    return is_plain and not jnp.issubdtype(aval_of(equation.outvars[0]).dtype, jax.dtypes.extended)


def _is_choice(equation: Equation) -> bool:
    return equation.primitive.name == "select_n" and len(equation.invars) == 3


@dataclass(frozen=True, eq=False)
class _Store:
    equation: Equation
    operands: Sequence[Array]

    def only_where(self, array: Array, mask: Array) -> Array:
        """`array` after this store, but for the items at which `mask` is false."""
        name, params = self.equation.primitive.name, self.equation.params
        operands, which = [array, *self.operands[1:]], 1 + name.startswith("scatter")
        part = operands[which]

        def read(whole: Array) -> Array:
            if not name.startswith("scatter"):
                return lax.dynamic_slice_p.bind(whole, *operands[2:], slice_sizes=part.shape)
            return indexing.scattered_to(whole, operands[1], part.shape, params)

        neutral = _NEUTRAL[name]
        kept = read(array) if neutral is None else lax.full_like(part, neutral)
        operands[which] = lax.select(read(mask), part, kept)
        return rebind(self.equation, *operands)[0]


class _Rewriter:
    """Evaluates a jaxpr again, and notes which arrays are versions of which."""

    def __init__(self, is_final: bool) -> None:
        self._is_final = is_final
        self._stores: dict[int, tuple[Array, _Store]] = {}  # By id, which the array keeps its own.

    def run(self, closed: ClosedJaxpr, arguments: Sequence[Array]) -> list[Array]:
        frame = Frame(closed, arguments)
        for equation in closed.jaxpr.eqns:
            with at(equation):
                frame.set(equation, self._results(equation, frame.get(equation.invars)))
        return frame.get(closed.jaxpr.outvars)

    def _results(self, equation: Equation, operands: list[Array]) -> Sequence[Array]:
        name = equation.primitive.name
        if name == "jit" and any(id(x) in self._stores for x in operands):
            return self.run(jax_internals.close(called_jaxpr(equation)), operands)
        if name == "stop_gradient" and self._is_final:
            return operands
        if _is_choice(equation) and (chosen := self._chosen(*operands)) is not None:
            return [chosen]
        bodies = with_bodies(equation, lambda x: with_conditional_stores(x, self._is_final))
        results = rebind(equation, *operands, **bodies)
        if _is_store(equation):
            self._stores[id(results[0])] = results[0], _Store(equation, operands)
        return results

    def _history(self, array: Array) -> list[Array]:
        """`array` and the versions before it."""
        versions = [array]
        while id(versions[-1]) in self._stores and len(versions) <= _MOST_STORES:
            versions.append(self._stores[id(versions[-1])][1].operands[0])
        return versions

    def _chosen(self, which: Array, *sides: Array) -> Array | None:
        histories = list(map(self._history, sides))
        shared = {id(x) for x in histories[1]}
        result = next((x for x in histories[0] if id(x) in shared), None)
        if result is None:
            return None
        lengths = [list(map(id, history)).index(id(result)) for history in histories]
        for history, length, compare in zip(histories, lengths, (lax.le, lax.gt)):
            for version in reversed(history[:length]):
                mask = jnp.broadcast_to(compare(which, lax.full_like(which, 0)), result.shape)
                result = self._stores[id(version)][1].only_where(result, mask)
        return result
