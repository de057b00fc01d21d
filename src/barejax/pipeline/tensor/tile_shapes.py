"""The cost model of tiling: which axis of a kernel to cut, and into tiles of what height."""

import math
from collections.abc import Sequence

from barejax.core.target import Target
from barejax.emit import types
from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import ZERO, Apply, Axis, Index, Previous
from barejax.pipeline.kernel.kernel import Kernel
from barejax.pipeline.kernel.shapes import Shapes

# Work is counted in sixteenths of a vector instruction.
_TASK = 16 * 60_000
_WORTH_TILING = 2 * _TASK  # About 20 microseconds, against a few for handing work to a thread.
_ACCESS_COST = 3  # A vector that comes from beyond the first-level cache.
_FEW_RESULTS = 64
_FEW_TILES = 8
_THREAD_COUNTS = (2, 4, 8)  # Tiles may not depend on the actual one.
_PARTIAL_STEPS = 32  # The fewest terms that are worth a partial result.
_ORDERED_RESULTS = 32  # Sums whose terms must stay in order are vectorised across results.
# A tile of a matrix product reads all of the other operand, so it needs this many rows to pay.
_PRODUCT_ROWS = 48
_WIDE_ROWS = 256  # Up to so many, what a tile of columns reads of the rows stays in the cache.
_PACKED_RUN = 512  # Bytes of each row that a tile copies: longer runs crowd the cache.
_MOST_LANES = 16
_ALIGNED = 64  # A multiple of every vector width, and of the widest register tile.

Cut = tuple[Kernel, Axis]


def tiling_axes(kernel: Kernel, shapes: Shapes, target: Target) -> list[Axis]:
    """The best first. The others will do if that keeps the kernel with the one that feeds it."""
    if (summed := _summed_axis_to_cut(kernel, shapes)) is not None:
        return [summed]
    if not kernel.parallel:
        return []
    *leading, last = kernel.parallel
    if is_cut_by_columns(kernel, shapes, target):
        return [last]
    axes = leading if kernel.is_product() and leading else kernel.parallel

    def is_too_coarse(axis: Axis) -> bool:
        is_heavy = _row_work([(kernel, axis)], target).estimate() > 4 * _TASK
        return is_heavy and axis.extent.estimate() < _FEW_TILES

    has_long_rows = any(axis.extent.estimate() >= _PRODUCT_ROWS // 2 for axis in leading)
    return [axis for axis in axes if not (has_long_rows and is_too_coarse(axis))]


def is_cut_by_columns(kernel: Kernel, shapes: Shapes, target: Target) -> bool:
    """Whether this is a product whose rows are too few to pay for reading the other operand more
    than once, or for a copy of all of it."""
    if (
        not kernel.parallel
        or not kernel.is_product()
        or _summed_axis_to_cut(kernel, shapes) is not None
    ):
        return False
    *leading, last = kernel.parallel
    rows, columns = expression.volume(axis.extent for axis in leading), last.extent.constant or 0
    is_wide = _column_bytes(kernel) * columns > 2 * target.l2_bytes and columns >= 2 * rows
    return columns >= 8 * _ALIGNED and (rows < _PRODUCT_ROWS or (is_wide and rows <= _WIDE_ROWS))


def _item_bytes(kernel: Kernel) -> int:
    return types.byte_size(expression.mlir_type(kernel.targets[0]))


def _column_bytes(kernel: Kernel) -> float:
    return expression.volume(axis.extent for axis in kernel.reduced) * _item_bytes(kernel)


def _least_width(kernel: Kernel, axis: Axis, target: Target) -> int:
    """An operand that comes from memory, and is read where it lies, must be read in long runs."""
    if not kernel.is_product() or _column_bytes(kernel) * axis.extent.estimate() <= target.l2_bytes:
        return _ALIGNED
    rows = expression.volume(other.extent for other in kernel.parallel if other is not axis)
    is_packed = rows >= cost_model.REUSE_FOR_ALIGNMENT
    return max(_ALIGNED, (_PACKED_RUN if is_packed else cost_model.PAGE) // _item_bytes(kernel))


def _summed_axis_to_cut(kernel: Kernel, shapes: Shapes) -> Axis | None:
    """Where tiles should each give partial results: there are few results, or a tile of them
    would take a sliver from every row of a long array."""
    # Partial results are joined into a new array, which cannot start from what the old one held.
    has_own_start = any(x.axes or isinstance(x, Previous) for x in kernel.initial)
    if not kernel.accumulators or not kernel.combiners() or has_own_start:
        return None
    results = expression.volume(axis.extent for axis in kernel.parallel)
    limits = _limits(kernel, shapes)
    steps = math.prod(min(max(x.extent.estimate(), 1), limits[x]) for x in kernel.reduced)
    axis = max(kernel.reduced, key=lambda axis: min(axis.extent.estimate(), 2 * _FEW_TILES))
    if results <= _FEW_RESULTS:
        return axis if steps > results else None
    if kernel.is_product():
        return axis if steps > 4 * results else None
    loads = expression.loads_in(kernel.values)
    leads = any(len(x.axes) == len(kernel.axes) and axis in x.indices[0].axes for x in loads)
    return axis if leads and steps >= 8 * _PARTIAL_STEPS and results < 16 * steps else None


def tile_height(
    cuts: Sequence[Cut], row_bytes: float, shapes: Shapes, target: Target
) -> Index | None:
    """None where tiling would not pay. Each row has `row_bytes` of temporaries."""
    row_work, extent = _row_work(cuts, target), cuts[0][1].extent.constant
    is_aligned = any(_cuts_vectors(*cut) for cut in cuts)
    least = _ALIGNED if is_aligned else max(_least_height(*cut) for cut in cuts)
    if sum(_most_work(kernel, shapes, target) for kernel, _ in cuts) < _WORTH_TILING:
        return None
    if row_work.constant is None and extent is not None and extent <= least:
        return None
    if row_work.constant is None:
        divisor = shapes.shared("arith.maxsi", row_work, expression.ONE)
        return (shapes.shared("arith.divsi", Index.of(_TASK // least), divisor) + 1) * least
    wanted = _TASK / row_work.constant
    if row_bytes:
        wanted = min(wanted, target.l1_bytes / row_bytes)
    if is_aligned and (extent is None or extent > _ALIGNED):
        wanted = max(wanted, *(_least_width(*cut, target) for cut in cuts))
        blocks = _round_height(int(wanted) // _ALIGNED, extent and -(-extent // _ALIGNED))
        return Index.of(_ALIGNED * blocks)
    wanted = max(
        wanted,
        least if extent is None else min(least, max(extent // 4, cost_model.REGISTER_TILE_ROWS)),
    )
    if extent and least >= _PRODUCT_ROWS and extent >= _FEW_TILES * wanted:
        # Whole register tiles gain more than one ragged tile among so many loses.
        step = cost_model.REGISTER_TILE_ROWS
        heights = range(int(wanted) * 3 // 4 // step * step, int(wanted) * 3 // 2 + 1, step)
        return Index.of(min(reversed(heights), key=lambda height: _last_to_end(extent, height)))
    return Index.of(_round_height(int(wanted), extent))


def _last_to_end(extent: int, height: int) -> int:
    """The rows that the busiest thread gets, summed over machines of several sizes."""
    rounds = (divmod(extent, threads * height) for threads in _THREAD_COUNTS)
    return sum(whole * height + min(rest, height) for whole, rest in rounds)


def fewest_tiles_to_share(cuts: Sequence[Cut], height: Index, target: Target) -> int:
    tile_work = (height * _row_work(cuts, target)).constant or _TASK
    return max(2, math.ceil(_WORTH_TILING / tile_work))


def _row_work(cuts: Sequence[Cut], target: Target) -> Index:
    total = ZERO
    for kernel, axis in cuts:
        others = expression.product(kernel.likely_extent(x) for x in kernel.axes if x is not axis)
        total = total + others * _step_work(kernel, target)
    return total


def _step_work(kernel: Kernel, target: Target) -> int:
    lanes = min(max(target.vector_bits // (8 * _item_bytes(kernel)), 1), 16)
    # A register tile shares the loads of a product among its multiply-adds.
    step = 1 if kernel.is_product() else kernel.step_work(per_access=_ACCESS_COST)
    return math.ceil(16 * step / lanes)


def _limits(kernel: Kernel, shapes: Shapes) -> dict[Axis, float]:
    """An axis of run-time length is no longer than one of an array that it moves along."""
    limits = {axis: kernel.likely_extent(axis).constant or math.inf for axis in kernel.axes}
    for access in expression.loads_in(kernel.values):
        for index, size in zip(access.indices, shapes.of(access.source)):
            for axis in index.axes if size.constant and access.guard is None else ():
                if index.slope(axis).constant:
                    limits[axis] = min(limits[axis], size.offset)
    return limits


def _most_work(kernel: Kernel, shapes: Shapes, target: Target) -> float:
    return math.prod(_limits(kernel, shapes).values()) * _step_work(kernel, target)


def _cuts_vectors(kernel: Kernel, axis: Axis) -> bool:
    """Whether tiles run along the axis on which the kernel's rows or panels lie."""
    if len(kernel.parallel) > 1 and axis is kernel.parallel[-1]:
        return True
    nodes = expression.postorder(kernel.values)
    return any(type(x) is Apply and x.name == "arith.divui" and axis in x.axes for x in nodes)


def _least_height(kernel: Kernel, axis: Axis) -> int:
    if axis.reduced:
        others = (other.extent for other in kernel.reduced if other is not axis)
        return math.ceil(_PARTIAL_STEPS / expression.volume(others))
    if kernel.accumulators and not kernel.combiners():
        others = (other.extent for other in kernel.parallel if other is not axis)
        return math.ceil(_ORDERED_RESULTS / max(expression.volume(others), 1))
    for access in expression.loads_in(kernel.values) if kernel.is_product() else ():
        # Where one row leaves no other axis along which to share the load, several must.
        others = (x.extent for x in kernel.parallel if x is not axis and x not in access.axes)
        if axis not in access.axes and expression.volume(others) < cost_model.REGISTER_TILE_ROWS:
            return _PRODUCT_ROWS * min(
                max((axis.extent.constant or 0) // (10 * _PRODUCT_ROWS), 1), 4
            )
    # A sum over pairs may be best vectorised across its results.
    has_pairs = any(x.axes and axis not in x.axes for x in expression.loads_in(kernel.values))
    return _MOST_LANES if kernel.accumulators and kernel.parallel == [axis] and has_pairs else 1


def _round_height(wanted: int, extent: int | None) -> int:
    """Near `wanted`: whole vectors and register tiles, and if possible a divisor of the extent."""
    wanted = max(wanted, 1)
    step = _ALIGNED if wanted >= 4 * _ALIGNED else 4 if wanted >= 8 else 1
    if extent is not None:
        wanted = min(wanted, max(extent // 2, 1))
        step = step if wanted >= 2 * step else 1
        near = range(max(wanted * 2 // 3 // step, 1) * step, wanted * 3 // 2 + 1, step)
        divisors = [height for height in near if extent % height == 0]
        if divisors:
            return min(divisors, key=lambda height: abs(height - wanted))
    step = (
        cost_model.REGISTER_TILE_ROWS
        if step == 4 and wanted >= cost_model.REGISTER_TILE_ROWS
        else step
    )
    return max(wanted // step * step, 1)
