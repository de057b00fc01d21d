"""Tracks arrays whose size changes between iterations, which their types do not describe."""

import itertools
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from barejax.autodiff.graph import Block, Op, Value, walk
from barejax.autodiff.reading import all_equations
from barejax.autodiff.running import index_aval
from barejax.core import jax_internals, sizes
from barejax.core.jax_internals import Aval, ClosedJaxpr, Dim, Dimension, Equation, aval_of

_serial = itertools.count()


def new_symbol(scope: jax.export.SymbolicScope) -> Dim:
    return jax.export.symbolic_shape(f"_size{next(_serial)}", scope=scope)[0]


def data_sized_results(closed: ClosedJaxpr) -> list[Dimension]:
    """The sizes in the types of the results that only running `closed` finds."""
    dims = [dim for aval in closed.out_avals for dim in getattr(aval, "shape", ())]
    new = _symbols(dims) - _symbols(
        d for aval in closed.in_avals for d in getattr(aval, "shape", ())
    )
    inside = _symbols(d for e in all_equations(closed) for d in _dims_set_by(e)) if new else set()
    return [dim for dim in dims if _symbols([dim]) & new & inside]


class Sizes:
    """Knows which symbolic sizes of one program vary, and makes new ones."""

    def __init__(self, program: Block) -> None:
        nodes = list(walk(program.nodes))
        values = [*program.params, *(value for node in nodes for value in node.outputs)]
        dims = [dim for value in values for dim in getattr(value.array_type, "shape", ())]
        symbolic = filter(jax.export.is_symbolic_dim, dims)
        self._scope = next((dim.scope for dim in symbolic), jax.export.SymbolicScope())
        self._varying: set[str] = set()
        outermost = set(program.nodes)
        for node in nodes:
            if node.equation and node not in outermost:
                self._varying |= _symbols(_dims_set_by(node.equation))

    def varies(self, shape: Iterable[Dim]) -> bool:
        return not self._varying.isdisjoint(_symbols(shape))

    def symbol(self) -> Dim:
        return new_symbol(self._scope)

    def fresh(self, size: Array, least: int = 0) -> Dim:
        """A new symbolic size that equals `size`, which is not below `least`."""
        dim = self.symbol() - 1 + least  # JAX takes every symbol to be positive.
        sizes.bind_size(size, dim)
        return dim

    def measure(self, value: Value) -> tuple[Op, list[Value]]:
        """An op that finds the run-time sizes of the axes of `value` that vary."""
        axes = [axis for axis, dim in enumerate(value.aval.shape) if self.varies([dim])]
        extents = [Value(index_aval()) for _ in axes]
        return Op(
            lambda x: [sizes.actual_size(x, axis) for axis in axes], [value], extents
        ), extents

    def zeros(self, aval: Aval, extents: Sequence[Array]) -> Array:
        return sizes.retype(jnp.zeros(self.shape(aval.shape, extents), aval.dtype), aval.shape)

    def shape(self, declared: Sequence[Dim], extents: Sequence[Array]) -> tuple[Dim, ...]:
        """A shape that is true of an array of the `declared` shape and these measured sizes."""
        remaining = iter(extents)
        return tuple(self.fresh(next(remaining)) if self.varies([d]) else d for d in declared)


def _dims_set_by(equation: Equation) -> Sequence[Dim]:
    if equation.primitive is sizes.bind_size_p:
        return [equation.params["dim"]]
    if equation.primitive is not sizes.retype_p:
        return []
    shapes = equation.params["shape"], aval_of(equation.invars[0]).shape
    return [new for new, old in zip(*shapes) if new != old]


def _symbols(dims: Iterable[Dim]) -> set[str]:
    return {name for dim in dims for name in jax_internals.dim_variables(dim)}
