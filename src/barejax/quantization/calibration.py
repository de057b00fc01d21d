"""Chooses a grid for each int8 array of a block, from what the samples have shown."""

from collections.abc import Callable, Mapping

import numpy as np

from barejax.autodiff.graph import Block, Op, Value
from barejax.core.jax_internals import core
from barejax.quantization.blocks import compiled
from barejax.quantization.grids import STEPS, Grid
from barejax.quantization.layers import Calibration, Layer, Lookup, Move
from barejax.quantization.planning import Plan
from barejax.quantization.products import Weighted
from barejax.quantization.watching import Seen

_ENOUGH = 32  # Samples, to tell the range or the mean of a single channel.
_HEADROOM = 4  # How far a channel with a scale of its own may outgrow its samples.
# Samples are outliers if they are at most this share, and so many times as large as the rest.
_OUTLIERS = (0.01, 8), (0.05, 32)


def outliers(seen: Seen) -> list[int]:
    """The few samples for which a grid would take three bits or more from all the others."""
    peaks = np.array(seen.peaks)
    if len(peaks) < _ENOUGH:
        return []
    falling = np.sort(peaks)[::-1]
    limits = (times * falling[max(1, int(share * len(peaks)))] for share, times in _OUTLIERS)
    return np.flatnonzero(peaks > min(filter(None, limits), default=np.inf)).tolist()


def calibrate(plan: Plan, seen: Mapping[Value, Seen]) -> Calibration:
    ranges = {x: (float(seen[x].low.min()), float(seen[x].high.max())) for x in plan.values}
    grids = {x: _equalised(x, plan, seen[x]) or Grid.covering(*ranges[x]) for x in plan.values}
    lookups = [layer for layer in plan.layers if isinstance(layer, Lookup)]
    tabulate = _tabulator(lookups)
    for lookup, entries in zip(lookups, tabulate(_shared(grids, plan))):
        source, tolerance = lookup.inputs[0], float(grids[lookup.outputs[0]].scale) / 4
        if _chooses_grid(lookup, source, plan):
            grids[source] = _trimmed(grids[source], entries, tolerance)
    grids = _shared(grids, plan)
    tables = {lookup.outputs[0]: entries for lookup, entries in zip(lookups, tabulate(grids))}
    means = {x: y.total / y.times for x, y in seen.items() if len(y.peaks) >= _ENOUGH}
    trimmed = {x for layer in plan.layers for x in layer.inputs if _chooses_grid(layer, x, plan)}
    return Calibration(grids, means, tables, trimmed)


def _chooses_grid(reader: Layer, value: Value, plan: Plan) -> bool:
    """Whether `reader` has a grid that suits it best, and nothing else reads that of `value`."""
    if not isinstance(reader, Lookup | Move) or (isinstance(reader, Move) and reader.keeps_grid):
        return False
    # Float code reads a layer's sums, but a move or a table has only its int8 to give.
    has_only_int8 = isinstance(plan.maker(value), Move | Lookup)
    return plan.readers(value) == [reader] and value not in plan.ends and not has_only_int8


def _shared(grids: Mapping[Value, Grid], plan: Plan) -> dict[Value, Grid]:
    """With one grid on both sides of each move, where that spares it any arithmetic."""
    grids = dict(grids)
    moves = [layer for layer in plan.layers if isinstance(layer, Move)]
    for move in reversed(moves):
        grids |= {x: grids[move.outputs[0]] for x in move.inputs if _chooses_grid(move, x, plan)}
    for move in moves:
        if move.keeps_grid:
            grids |= dict.fromkeys(move.outputs, grids[move.inputs[0]])
    return grids


def _tabulator(lookups: list[Lookup]) -> Callable[[Mapping[Value, Grid]], list[np.ndarray]]:
    """A function that works out each table's floats at the points of its input's grid."""
    if not lookups:
        return lambda _: []
    points = [Value(core.ShapedArray((STEPS + 1,), np.dtype(np.float32))) for _ in lookups]
    entries = [Value() for _ in lookups]
    op = Op(lambda *arrays: list(map(Lookup.evaluate, lookups, arrays)), points, entries)
    run = compiled(Block(points, [op], entries))

    def tabulate(grids: Mapping[Value, Grid]) -> list[np.ndarray]:
        arrays = run(*(grids[x.inputs[0]].points().astype(np.float32) for x in lookups))
        return [np.asarray(array, np.float64) for array in arrays]

    return tabulate


def _trimmed(grid: Grid, entries: np.ndarray, tolerance: float) -> Grid:
    """`grid` without the ends over which a table is flat, as `tanh` is."""
    if not np.isfinite(entries).all():
        return grid
    left, right = (np.flatnonzero(np.abs(entries - entries[k]) > tolerance) for k in (0, -1))
    if not left.size or not right.size:
        return grid
    low, high = grid.points()[[left[0] - 1, right[-1] + 1]]
    return Grid.covering(low, high)


def _equalised(value: Value, plan: Plan, seen: Seen) -> Grid | None:
    """A grid with finer steps for the channels of small range, if that halves the noise.

    It costs nothing between products: one's multipliers take up the steps, and the next's weights.
    """
    readers = [x for x in plan.readers(value) if isinstance(x, Weighted)]
    if len(seen.peaks) < _ENOUGH or value in plan.ends or readers != plan.readers(value):
        return None
    maker, features = plan.maker(value), set(readers[0].features)
    if any(set(reader.features) != features for reader in readers):
        return None
    if maker is not None:
        if not isinstance(maker, Weighted) or maker.epilogue.reshapes:
            return None
        if not features.issubset(maker.channels.values()):
            return None
    others = tuple(axis for axis in range(value.aval.ndim) if axis not in features)
    low, high = np.min(seen.low, others, keepdims=True), np.max(seen.high, others, keepdims=True)
    sizes = np.maximum(-low, high)
    if not sizes.any():
        return None
    factors = np.minimum(1, _HEADROOM * sizes / sizes.max())
    factors = np.where(sizes > 0, factors, np.median(factors[sizes > 0]))
    before, after = (sum(_noise(x, sizes, y) for x in readers) for y in (np.ones(()), factors))
    if not after < before / 2:
        return None
    # Each channel needs its headroom on both sides of the zero point.
    reach = (np.clip(_HEADROOM * x, min(low.min(), 0), max(high.max(), 0)) for x in (low, high))
    lowest, highest = (x / factors for x in reach)
    return Grid.covering(lowest.min(), highest.max(), factors)


def _noise(layer: Weighted, sizes: np.ndarray, factors: np.ndarray) -> float:
    """In proportion to the variance that rounding its input and its weights adds to `layer`."""
    weights = np.abs(layer.folded_weights() * layer.beside_weights(factors))
    # A weight's step is twice an input's, and a typical input is a third of the largest.
    inputs = layer.beside_weights(sizes / factors) * 2 / 3
    largest = np.max(weights, layer.summed, keepdims=True)
    return float(np.sum((weights * sizes.max()) ** 2 + (largest * inputs) ** 2))
