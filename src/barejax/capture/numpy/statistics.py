"""Quantiles, histograms and covariances."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from barejax.capture.arrays import gathering
from barejax.capture.arrays.gathering import flattened, taken
from barejax.capture.numpy import creation, evaluation, indices, operands, reductions, sized
from barejax.capture.numpy.table import Array, Axes, Promoted, Raw, Value, implements
from barejax.capture.state import symbols
from barejax.capture.state.checked_casts import checked_cast
from barejax.capture.state.failures import check
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import is_integer, is_kind, traceable
from barejax.core.jax_internals import core
from barejax.core.partitions import partition

# Hyndman and Fan's continuous estimators, by their two constants.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
# For a count of items and a fraction, the place in the sorted items.
_PLACES: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "linear": lambda n, q: (n - 1) * q,
    "lower": lambda n, q: jnp.floor((n - 1) * q),
    "higher": lambda n, q: jnp.ceil((n - 1) * q),
    "nearest": lambda n, q: jnp.round((n - 1) * q),
    "midpoint": lambda n, q: (jnp.floor((n - 1) * q) + jnp.ceil((n - 1) * q)) / 2,
    "inverted_cdf": lambda n, q: jnp.ceil(n * q) - 1,
    "averaged_inverted_cdf": lambda n, q: (jnp.floor(n * q) + jnp.ceil(n * q) - 1) / 2,
    "closest_observation": lambda n, q: jnp.round(n * q) - 1,
}
_PICKING = frozenset(("lower", "higher", "nearest", "inverted_cdf", "closest_observation"))


def _place(method: str, count: jax.Array, q: jax.Array) -> jax.Array:
    if method in _PLACES:
        return _PLACES[method](count, q)
    alpha, beta = _PLOTTING_POSITIONS[method]
    return count * q + (alpha + q * (1 - alpha - beta)) - 1


def _order_statistics(
    a: jax.Array, q: jax.Array, axis: Axes, method: str, keepdims: bool, skips_nan: bool
) -> jax.Array:
    axes = operands.axes_of(axis, a.ndim)
    rows = reductions.merged(a, axes)
    if (skips_nan or method == "median") and core.definitely_equal(rows.shape[-1], 0):
        rows = jnp.full((*rows.shape[:-1], 1), jnp.nan, np.result_type(rows.dtype, np.float16))
    indices.require_items(rows.shape[-1])
    skips_nan = skips_nan and is_kind(a, "fc")
    count = jnp.sum(rows == rows, -1, keepdims=True) if skips_nan else traceable(rows.shape[-1])
    last = jnp.maximum(count - 1, 0)
    place = _place(
        "linear" if method == "median" else method, jnp.asarray(count, q.dtype), flattened(q)
    )
    place = jnp.clip(place, 0, last)
    below = jnp.floor(place).astype(int)
    above, has_nan = jnp.minimum(below + 1, last), jnp.any(rows != rows, -1, keepdims=True)
    if skips_nan:  # Each row has places of its own.
        rows = jnp.sort(rows, stable=False)
    else:
        rows = partition(rows, below if method in _PICKING else jnp.concatenate([below, above]))[0]

    def items(at: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, at, -1, "clip") if skips_nan else taken(rows, at, -1)

    result = low = items(below)
    if method not in _PICKING:
        share, high = place - below, items(above)
        if method == "median":
            result = jnp.where(share == 0, low, (low + high) / 2)
        elif is_kind(a, "f"):
            share = share.astype(a.dtype)
            result = jnp.where(
                share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share)
            )
    if is_kind(a, "fc") and not skips_nan:
        result = jnp.where(has_nan, rows[..., -1:] if is_kind(a, "c") else jnp.nan, result)
    result = gathering.reshaped(jnp.moveaxis(result, -1, 0), (*q.shape, *rows.shape[:-1]))
    return lax.expand_dims(result, [q.ndim + k for k in axes]) if keepdims else result


def _median(
    skips_nan: bool, /, a: Promoted, axis: Axes = None, keepdims: bool = False
) -> jax.Array:
    return _order_statistics(a, operands.as_array(0.5), axis, "median", keepdims, skips_nan)


def _quantile(
    whole: int,
    skips_nan: bool,
    /,
    a: Promoted,
    q: Array,
    axis: Axes = None,
    method: str = "linear",
    keepdims: bool = False,
) -> jax.Array:
    word = "Percentiles" if whole == 100 else "Quantiles"
    error = ValueError(f"{word} must be in the range [0, {whole}]")
    fraction = operands.converted(q, float) / whole
    check(~jnp.all((fraction >= 0) & (fraction <= 1)), lambda: error)
    return _order_statistics(a, fraction, axis, method, keepdims, skips_nan)


for _prefix in ("", "nan"):
    _skips = bool(_prefix)
    implements(f"{_prefix}median", needs_items=True)(functools.partial(_median, _skips))
    implements(f"{_prefix}quantile", needs_items=True)(functools.partial(_quantile, 1, _skips))
    implements(f"{_prefix}percentile", needs_items=True)(functools.partial(_quantile, 100, _skips))


def _outer_edges(values: jax.Array, limits: Sequence[object] | None) -> Sequence[jax.Array]:
    if limits is None:
        values = values if is_kind(values, "f") else operands.converted(values, float)
        first, last = jnp.min(values, initial=jnp.inf), jnp.max(values, initial=-jnp.inf)
        is_empty = symbols.as_integer(values.shape[0]) == 0
        first, last = jnp.where(is_empty, 0, first), jnp.where(is_empty, 1, last)
    else:
        first, last = (operands.as_array(end, float) for end in limits)
        check(first > last, lambda: ValueError("max must be larger than min in range parameter."))
    is_finite = jnp.isfinite(first) & jnp.isfinite(last)
    check(~is_finite, lambda: ValueError("the range of the histogram is not finite"))
    margin = jnp.where(first == last, 0.5, 0).astype(first.dtype)
    return first - margin, last + margin


def _edges(
    values: jax.Array, bins: Any, limits: Sequence[object] | None, dtype: np.dtype
) -> jax.Array:
    if isinstance(bins, str):
        raise unsupported(f'the rule "{bins}" for the bins is not compiled', "Pass their number.")
    if not is_integer(bins):
        edges = operands.as_array(bins)
        error = ValueError("`bins` must increase monotonically, when an array")
        check(jnp.any(edges[:-1] > edges[1:]), lambda: error)
        return edges
    check(traceable(bins) < 1, lambda: ValueError("`bins` must be positive, when an integer"))
    count = core.max_dim(evaluation.as_sizes(bins), 1)
    first, last = _outer_edges(values, limits)
    return operands.converted(creation.spaced(first, last, count + 1)[0], dtype)


def _bin_of(values: jax.Array, edges: jax.Array, is_even: bool) -> jax.Array:
    """The number of each value's bin. For a value that has none, that is the number of bins."""
    common = np.result_type(values.dtype, edges.dtype)
    values, edges = operands.converted(values, common), operands.converted(edges, common)
    count = symbols.as_integer(edges.shape[0] - 1)
    if is_even:
        rough = (values - edges[0]) * (count.astype(edges.dtype) / (edges[-1] - edges[0]))
        # Vectors convert floats to 32 bits at once, and to 64 bits lane by lane.
        is_few = isinstance(edges.shape[0], int) and edges.shape[0] < 2**31
        count = count.astype(np.int32) if is_few else count
        place = jnp.clip(rough.astype(count.dtype), 0, count - 1)
        low, high = (gathering.items_at(edges, place + k) for k in range(2))
        place = place - (values < low) + (values >= high)
    else:
        place = sized.searchsorted(edges, values, "right") - 1
    is_inside = (values >= edges[0]) & (values <= edges[-1])
    return jnp.where(is_inside, jnp.minimum(place, count - 1), count)


def _tally(
    columns: Sequence[jax.Array],
    edges: Sequence[jax.Array],
    bins: Sequence[object],
    weights: jax.Array | None,
    density: bool | None,
) -> jax.Array:
    places = tuple(map(_bin_of, columns, edges, map(is_integer, bins)))
    amounts = (
        operands.as_array(1)
        if weights is None
        else checked_cast(flattened(weights), columns[0].shape)
    )
    amounts = amounts if is_kind(amounts, "fc") else symbols.as_integer(amounts)
    counts = jnp.zeros([x.shape[0] for x in edges], amounts.dtype)
    counts = counts.at[places].add(amounts, mode="clip", wrap_negative_indices=False)
    counts = counts[(slice(-1),) * len(edges)]
    if not density:
        return counts
    widths = [operands.converted(jnp.diff(x), float) for x in edges]
    return counts / functools.reduce(jnp.multiply, jnp.ix_(*widths)) / counts.sum()


@implements("histogram_bin_edges")
def _bin_edges(
    a: Array, bins: Raw = 10, range: Raw = None, weights: Array | None = None, *, result: np.dtype
) -> jax.Array:
    return _edges(flattened(a), bins, range, result)


@implements("histogram")
def _histogram(
    a: Array,
    bins: Raw = 10,
    range: Raw = None,
    density: bool | None = None,
    weights: Array | None = None,
    *,
    rehearsed: Sequence[np.ndarray],
) -> tuple[jax.Array, jax.Array]:
    edges = _edges(values := flattened(a), bins, range, rehearsed[1].dtype)
    return _tally([values], [edges], [bins], weights, density), edges


def _joint_histogram(
    columns: Sequence[jax.Array],
    bins: Any,
    limits: Any,
    density: bool | None,
    weights: jax.Array | None,
    models: Sequence[np.ndarray],
) -> tuple[jax.Array, list[jax.Array]]:
    bins = [bins] * len(columns) if is_integer(bins) else list(bins)
    limits = [None] * len(columns) if limits is None else limits
    edges = list(map(_edges, columns, bins, limits, (model.dtype for model in models)))
    return _tally(columns, edges, bins, weights, density), edges


@implements("histogramdd")
def _histogram_of_points(
    sample: Raw,
    bins: Raw = 10,
    range: Raw = None,
    density: bool | None = None,
    weights: Array | None = None,
    *,
    rehearsed: tuple[np.ndarray, Sequence[np.ndarray]],
) -> tuple[jax.Array, list[jax.Array]]:
    points = operands.as_array(sample)
    columns = jnp.atleast_2d(points if isinstance(sample, list | tuple) else points.T)
    return _joint_histogram(list(columns), bins, range, density, weights, rehearsed[1])


@implements("histogram2d")
def _histogram_of_pairs(
    x: Array,
    y: Array,
    bins: Raw = 10,
    range: Raw = None,
    density: bool | None = None,
    weights: Array | None = None,
    *,
    rehearsed: Sequence[np.ndarray],
) -> tuple[jax.Array, ...]:
    bins = bins if is_integer(bins) or len(bins) == 2 else [bins, bins]
    columns = list(operands.as_array([x, y]))
    counts, edges = _joint_histogram(columns, bins, range, density, weights, rehearsed[1:])
    return counts, *edges


@implements("cov", needs_items=True, is_arithmetic=True)
def _covariance(
    m: Promoted,
    y: Promoted | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Value | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
) -> jax.Array:
    def rows(x: jax.Array) -> jax.Array:
        return jnp.atleast_2d(x) if rowvar or x.ndim < 2 else x.T

    samples = rows(m)
    if y is not None:
        is_row = y.ndim == 2 and core.definitely_equal(y.shape[0], 1)
        samples = jnp.concatenate([samples, y if is_row else rows(y)])
    real = jnp.finfo(samples.dtype).dtype
    lost = operands.as_array(int(not bias) if ddof is None else ddof, real)
    if fweights is not None:
        check(
            jnp.any(fweights != jnp.round(fweights)), lambda: TypeError("fweights must be integer")
        )
    factors = [
        checked_cast(x.astype(real), samples.shape[1:])
        for x in (fweights, aweights)
        if x is not None
    ]
    for factor in factors:
        check(jnp.any(factor < 0), lambda: ValueError("weights cannot be negative"))
    if factors:
        weights = functools.reduce(lax.mul, factors)
        count = weights.sum()
        check(count == 0, lambda: ZeroDivisionError("Weights sum to zero, can't be normalized"))
        lost = lost if aweights is None else lost * (weights * factors[-1]).sum() / count
        centered = samples - (samples * weights).sum(1, keepdims=True) / count
        weighted = centered * weights
    else:
        count = operands.as_array(samples.shape[1], real)
        weighted = centered = samples - samples.sum(1, keepdims=True) / count
    result = centered @ weighted.T.conj() * (1 / jnp.maximum(count - lost, 0))
    return result if result.shape[0] >= 2 or result.shape[0] < 1 else result[0, 0]


@implements("corrcoef", needs_items=True, is_arithmetic=True)
def _correlation(x: Promoted, y: Promoted | None = None, rowvar: bool = True) -> jax.Array:
    covariance = _covariance(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = jnp.sqrt(jnp.diagonal(covariance).real)
    result = covariance / spread[:, None] / spread
    real = jnp.clip(result.real, -1, 1)
    return lax.complex(real, jnp.clip(result.imag, -1, 1)) if is_kind(result, "c") else real
