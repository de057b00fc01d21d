"""The array accesses of a loop nest, and tests that two of them never meet."""

from typing import NamedTuple

from barejax.pipeline.kernel.expression import ZERO, Axis, Dimension, Index
from barejax.pipeline.kernel.shapes import Shape


class Access(NamedTuple):
    """An element of one of the arrays that the nest carries, or a flag that the loops must run."""

    array: int | None
    indices: Shape

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis for index in self.indices for axis in index.axes)


def is_within(indices: Shape, shape: Shape) -> bool:
    """Whether the element exists in every iteration, so that no condition need guard its load."""

    def is_never_negative(index: Index) -> bool:
        for axis in index.axes:
            slope = index.slope(axis).constant
            if slope is None:
                return False
            index = index + ((ZERO if slope > 0 else axis.extent - 1) - axis) * slope
        are_sizes = all(isinstance(atom, Dimension) for atom in index.operands)
        return are_sizes and all(factor > 0 for factor in index.terms.values())

    return all(
        is_never_negative(i) and is_never_negative(n - 1 - i) for i, n in zip(indices, shape)
    )


def is_distinct_in_each_iteration(access: Access) -> bool:
    """Whether each index is a fixed place, or that plus a counter of its own."""
    return len(set(access.axes)) == len(access.axes) > 0 and all(
        len(index.axes) < 2 and not sum((x * -1 for x in map(Index.of, index.axes)), index).axes
        for index in access.indices
    )


def are_apart(first: Access, second: Access) -> bool:
    """Whether they differ on an axis on which neither moves."""
    pairs = zip(first.indices, second.indices)
    return any(not a.axes and not b.axes and (a - b).constant for a, b in pairs)
