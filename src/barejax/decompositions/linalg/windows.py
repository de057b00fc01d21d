"""Products over a part of a matrix whose bounds are traced.

Each is one kernel, which keeps its sums in registers. No size comes from the data, as it would
with slices, so the memory that they need still follows from the shapes alone.
"""

from collections.abc import Sequence

import numpy as np
from jax import Array, lax

from barejax.core.jax_internals import Aval, core
from barejax.decompositions.linalg.arrays import Index, as_index, is_tiled

_ALIGNMENT = 8  # Items. A window starts at a multiple, so that its vectors are those of the rows.

# The operands after the arrays are the first row, the end of the rows, and the first column.
combine_rows_p = core.Primitive("barejax_combine_rows")
subtract_outer_p = core.Primitive("barejax_subtract_outer")


@combine_rows_p.def_abstract_eval
def _combined_rows(a: Aval, weights: Aval, *_: Aval) -> Aval:
    return core.ShapedArray((*weights.shape[:-1], a.shape[1]), a.dtype)


subtract_outer_p.def_abstract_eval(lambda a, *_: a)


def _bounds(a: Array, start: Index, stop: Index, left: Index) -> list[Index]:
    """A narrow matrix is quicker to take in whole rows, whose length is fixed."""
    rows: list[Index] = [np.int32(i) if isinstance(i, int) else i for i in (start, stop)]
    if isinstance(left, int) or not is_tiled(a.shape[1]):
        return rows
    return [*rows, lax.min(left & np.int32(-_ALIGNMENT), np.int32(0) + as_index(a.shape[1]))]


def combine_rows(a: Array, start: Index, stop: Index, weights: Array, left: Index = 0) -> Array:
    """`weights[..., start:stop] @ a[start:stop]`. Its columns before `left` may be zeros."""
    return combine_rows_p.bind(a, weights, *_bounds(a, start, stop, left))


def subtract_outer(
    a: Array, start: Index, stop: Index, pairs: Sequence[tuple[Array, Array]], left: Index = 0
) -> Array:
    """`a - outer(x, y)` for each pair, in the rows from `start` up to `stop`. The columns before
    `left` may be left as they are."""
    vectors = [vector for pair in pairs for vector in pair]
    return subtract_outer_p.bind(a, *vectors, *_bounds(a, start, stop, left))
