"""`lax.associative_scan` along an axis of symbolic size."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Dim
from barejax.decompositions.linalg.arrays import Index, as_index, block, loop, put_block, resize

_Tree = TypeVar("_Tree")


def prefix_scan(
    fn: Callable[[_Tree, _Tree], _Tree], elems: _Tree, reverse: bool = False, axis: int = 0
) -> _Tree:
    """Combines the same pairs as JAX does, so that ties have the same subgradients.

    One sweep sums up ever longer runs of items, and a second hands the sums down.
    """
    arrays, tree = jax.tree.flatten(elems)
    arrays = [jnp.flip(x, axis) if reverse else jnp.asarray(x) for x in arrays]
    count = as_index(arrays[0].shape[axis])

    def sized(x: Array, size: Dim) -> list[Dim]:
        return [size if k == axis % x.ndim else dim for k, dim in enumerate(x.shape)]

    def start(x: Array, position: Index) -> list[Index]:
        return [position if k == axis % x.ndim else 0 for k in range(x.ndim)]

    def sweep(first: Index, gap: Index, state: list[Array]) -> list[Array]:
        def combine(step: Index, state: list[Array]) -> list[Array]:
            last = first + 2 * gap * step
            pair = (
                jax.tree.unflatten(tree, [block(x, start(x, at), sized(x, 1)) for x in state])
                for at in (last - gap, last)
            )
            items = jax.tree.leaves(fn(*pair))
            return [put_block(x, start(x, last), y.astype(x.dtype)) for x, y in zip(state, items)]

        return loop(0, (count - first + 2 * gap - 1) // (2 * gap), combine, state)

    def up(level: Index, state: list[Array]) -> list[Array]:
        return sweep((2 << level) - 1, 1 << level, state)

    def down(step: Index, state: list[Array]) -> list[Array]:
        gap = 1 << (levels - 1 - step)
        return sweep(3 * gap - 1, gap, state)

    levels = np.int32(31) - lax.clz(jnp.maximum(count, 1))
    # With a spare item, JAX knows that the axis can be indexed.
    state = [resize(x, sized(x, x.shape[axis] + 1)) for x in arrays]
    state = loop(0, levels, down, loop(0, levels, up, state))
    results = [resize(x, original.shape) for x, original in zip(state, arrays)]
    return jax.tree.unflatten(tree, [jnp.flip(x, axis) if reverse else x for x in results])
