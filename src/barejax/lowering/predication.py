"""Computes on whole arrays what the program computes on the items that a mask selects.

`z[mask] = f(z[mask])` becomes a select, and `x[mask].sum()` a sum in which the other items count as
zero. Both fuse and vectorise, and the compaction is then dead code unless something else needs it.
This comes after differentiation, to which an item that is not selected must not give a NaN.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.autodiff.reading import Frame, all_equations, at, called_jaxpr, rebind, with_bodies
from barejax.core import jax_internals, masks, stores
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Dimension, Equation, aval_of, core
from barejax.lowering.rules.elementwise import ELEMENTWISE
from barejax.lowering.rules.reductions import COMBINERS, is_ordered

_LONGEST_ROW = 8  # Items. Finding a longer row costs little beside the work on it.
# The work for each item of the whole array that is worth spending to save one compaction.
_BUDGET, _MATH_FUNCTION, _REDUCTION = 96, 12, 6
_LIGHT = frozenset(
    "add sub mul neg abs max min and or not xor eq ne lt le gt ge select_n real imag complex "  # noqa: SIM905
    "conj square integer_pow convert_element_type is_finite sign floor ceil clamp".split()
)
_COPIES = frozenset(("copy", "stop_gradient", stores.copy_p.name))
_CALLS = frozenset(("jit", "custom_jvp_call"))


def predicated(closed: ClosedJaxpr) -> ClosedJaxpr:
    if not any(x.primitive in (masks.compress_p, masks.place_p) for x in all_equations(closed)):
        return closed

    def run(*arguments: Array) -> list[Array]:
        return _Predicator().run(closed, arguments)

    return jax_internals.trace_flat(run, closed.in_avals)


@dataclass(frozen=True)
class _Whole:
    """What an array would hold if its mask selected every item, with the axes of the mask.

    Without a mask, it is the one row that the array repeats.
    """

    items: Array
    mask: Array | None = None
    count: Dim = 0

    def goes_with(self, mask: Array, count: Dim) -> bool:
        return self.mask is None or (self.count == count and self.mask.shape == mask.shape)


class _Predicator:
    """Evaluates a jaxpr again, and each compacted array also as a `_Whole` if it can."""

    def __init__(self) -> None:
        self._wholes: dict[int, tuple[Array, _Whole]] = {}  # By id, which the array keeps its own.
        self._spent: Counter[Dim] = Counter()

    def run(self, closed: ClosedJaxpr, arguments: Sequence[Array]) -> list[Array]:
        frame = Frame(closed, arguments)
        for equation in closed.jaxpr.eqns:
            with at(equation):
                frame.set(equation, self._results(equation, frame.get(equation.invars)))
        return frame.get(closed.jaxpr.outvars)

    def _results(self, equation: Equation, operands: list[Array]) -> Sequence[Array]:
        wholes = [self._wholes.get(id(x), (x, None))[1] for x in operands]
        if equation.primitive.name in _CALLS and any(x and x.mask is not None for x in wholes):
            return self.run(jax_internals.close(called_jaxpr(equation)), operands)
        if any(wholes) and (result := self._expanded(equation, operands, wholes)) is not None:
            return [result]
        results = rebind(equation, *operands, **with_bodies(equation, predicated))
        is_rows = len(results) == 1 and _may_be_compacted(aval_of(equation.outvars[0]))
        if is_rows and (whole := self._whole(equation, operands, wholes)):
            self._wholes[id(results[0])] = results[0], whole
        return results

    def _affords(self, whole: _Whole, work: int) -> bool:
        self._spent[whole.count] += work
        return self._spent[whole.count] <= _BUDGET

    def _expanded(
        self, equation: Equation, operands: list[Array], wholes: list[_Whole | None]
    ) -> Array | None:
        """The result of an equation that takes a compacted array and gives none."""
        if equation.primitive is masks.place_p:
            (array, compacted, mask), values = operands, wholes[1]
            if not values or not values.goes_with(mask, compacted.shape[0]):
                return None
            return _where(mask, jnp.broadcast_to(values.items, array.shape), array)
        first, last, params = wholes[0], wholes[-1], equation.params
        if not first or not last or first.mask is None or is_ordered(params):
            return None
        changes: dict[str, object]
        if (name := _reduction(equation)) and 0 in params["axes"]:
            terms = _where(first.mask, first.items, _identities(name, first.items))
            operands, changes = [terms], {"axes": _moved(params["axes"], first.mask)}
        elif (
            _is_inner_product(equation)
            and last.mask is not None
            and last.goes_with(first.mask, first.count)
        ):
            axes = tuple(range(first.mask.ndim))
            operands = [_where(first.mask, x.items, jnp.zeros_like(x.items)) for x in (first, last)]
            changes = {"dimension_numbers": ((axes, axes), ((), ()))}
        else:
            return None
        return (
            rebind(equation, *operands, **changes)[0] if self._affords(first, _REDUCTION) else None
        )

    def _whole(
        self, equation: Equation, operands: list[Array], wholes: list[_Whole | None]
    ) -> _Whole | None:
        name, params, aval = equation.primitive.name, equation.params, aval_of(equation.outvars[0])
        if equation.primitive is masks.compress_p:
            # The program may store to either before the last use. If not, fusion drops the copies.
            return _Whole(stores.copy(operands[0]), stores.copy(operands[1]), params["count"])
        if name == "broadcast_in_dim":
            return _broadcast(operands[0], wholes[0], params["broadcast_dimensions"], aval)
        if name in _COPIES or _only_promises_items(equation):
            return wholes[0]
        source = next((x for x in wholes if x and x.mask is not None), None)
        if not source or source.mask is None:
            return None
        if _reduction(equation) and 0 not in params["axes"]:
            items = rebind(equation, source.items, axes=_moved(params["axes"], source.mask))[0]
            return replace(source, items=items)
        if source is wholes[0] and (rows := _within_rows(equation, source, operands)) is not None:
            return replace(source, items=rows)
        fits = all(
            whole.goes_with(source.mask, source.count) if whole else jnp.shape(x)[:1] in ((), (1,))
            for x, whole in zip(operands, wholes)
        )
        work = 1 if name in _LIGHT else _MATH_FUNCTION
        if name not in ELEMENTWISE or not fits or not self._affords(source, work):
            return None
        shape = (*source.mask.shape, *aval.shape[1:])
        parts = [
            jnp.broadcast_to(whole.items if whole else x, shape) if jnp.ndim(x) else x
            for x, whole in zip(operands, wholes)
        ]
        return replace(source, items=rebind(equation, *parts)[0])


def _within_rows(equation: Equation, whole: _Whole, operands: Sequence[Array]) -> Array | None:
    """For an equation that slices or reshapes each row alike."""
    name, params, (count, *row) = (
        equation.primitive.name,
        equation.params,
        aval_of(equation.outvars[0]).shape,
    )
    if (
        name not in ("slice", "dynamic_slice", "reshape", "squeeze")
        or count != operands[0].shape[0]
    ):
        return None
    assert whole.mask is not None
    shape, zeros = (*whole.mask.shape, *row), [0] * whole.mask.ndim
    if name == "dynamic_slice":
        starts = [*(jnp.zeros_like(operands[1]) for _ in zeros), *operands[2:]]
        return lax.dynamic_slice(whole.items, starts, shape, allow_negative_indices=False)
    if name == "slice" and not params["strides"]:
        limits = (*whole.mask.shape, *params["limit_indices"][1:])
        return lax.slice(whole.items, (*zeros, *params["start_indices"][1:]), limits)
    is_view = name == "squeeze" or (name == "reshape" and params["dimensions"] is None)
    return lax.reshape(whole.items, shape) if is_view else None


def _reduction(equation: Equation) -> str | None:
    kind, _, name = equation.primitive.name.partition("_")
    return name if kind == "reduce" and name in COMBINERS else None


def _identities(reduction: str, like: Array) -> Array:
    identity = np.array(COMBINERS[reduction][1](like.dtype)).astype(like.dtype)
    return lax.full_like(like, identity)


def _is_inner_product(equation: Equation) -> bool:
    is_product = equation.primitive.name == "dot_general" and not aval_of(equation.outvars[0]).shape
    return is_product and aval_of(equation.invars[0]).ndim == 1


def _only_promises_items(equation: Equation) -> bool:
    """Whether it is the cast that tells JAX, after a check, that there are some."""
    if equation.primitive.name != "barejax_checked_cast":
        return False
    count, *row = aval_of(equation.invars[0]).shape
    return aval_of(equation.outvars[0]).shape == (core.max_dim(count, 1), *row)


def _may_be_compacted(aval: Aval) -> bool:
    count, *row = getattr(aval, "shape", ()) or (0,)
    is_short = all(isinstance(size, int) for size in row) and math.prod(row) <= _LONGEST_ROW
    return isinstance(count, Dimension) and is_short


def _broadcast(x: Array, whole: _Whole | None, axes: Sequence[int], aval: Aval) -> _Whole | None:
    row = aval.shape[1:]
    if 0 not in axes or jnp.shape(x)[axes.index(0)] == 1:
        return _Whole(lax.broadcast_in_dim(x, (1, *row), axes))
    if not whole or whole.mask is None or axes[0] != 0:
        return None
    items = lax.broadcast_in_dim(whole.items, (*whole.mask.shape, *row), _moved(axes, whole.mask))
    return _Whole(items, whole.mask, whole.count)


def _moved(axes: Sequence[int], mask: Array) -> tuple[int, ...]:
    """Axes of a compacted array, as those of the whole one."""
    return tuple(k for axis in axes for k in ([axis + mask.ndim - 1] if axis else range(mask.ndim)))


def _where(mask: Array, selected: Array, others: Array) -> Array:
    return lax.select(lax.broadcast_in_dim(mask, others.shape, range(mask.ndim)), selected, others)
