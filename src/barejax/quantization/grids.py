"""The integer arithmetic: int8 on a grid, int32 sums, and the ways between those and floats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from barejax.quantization.blocks import compact

LOWEST, HIGHEST = -128, 127
STEPS = HIGHEST - LOWEST
LARGEST_SUM = 2**30  # Half of int32's range, which leaves room for rounding.
_FINEST = 1e-30  # A scale whose reciprocal is still a float32.


def table(array: np.ndarray | float, dtype: DTypeLike = np.int32) -> np.ndarray:
    """`array` as a constant of the program: a scalar if its items are all the same."""
    array = compact(np.asarray(array).astype(dtype))
    return array.reshape(()) if array.size == 1 else array


@dataclass(frozen=True, eq=False)
class Grid:
    """The numbers `scale * (q - zero_point)` for each int8 `q`. `scale` may vary by channel."""

    scale: np.ndarray
    zero_point: int

    @staticmethod
    def covering(low: float, high: float, factors: np.ndarray | float = 1.0) -> "Grid":
        """The finest grid that reaches from `low` to `high`, and has 0 as a point."""
        low, high = min(low, 0.0), max(high, 0.0)
        step = max((high - low or 1.0) / STEPS, _FINEST)
        scale = np.maximum(step * factors, _FINEST).astype(np.float32)
        return Grid(np.asarray(scale, np.float64), round(LOWEST - low / step))

    def points(self) -> np.ndarray:
        return self.scale * (np.arange(LOWEST, HIGHEST + 1) - self.zero_point)

    def nearest(self, numbers: np.ndarray | float) -> np.ndarray:
        """As `quantize`, in NumPy."""
        with np.errstate(over="ignore"):
            steps = np.asarray(numbers, np.float32) * table(1 / self.scale, np.float32)
        steps = np.rint(np.nan_to_num(steps, posinf=STEPS, neginf=-STEPS))
        return np.asarray(np.clip(steps + self.zero_point, LOWEST, HIGHEST), np.int8)

    def quantize(self, x: Array) -> "Coded":
        # It rounds before it adds, so that no compiler can fuse a multiply-add and round otherwise.
        steps = jnp.rint(
            lax.convert_element_type(x, np.float32) * table(1 / self.scale, np.float32)
        )
        steps = jnp.clip(steps, LOWEST - self.zero_point, HIGHEST - self.zero_point)
        return Coded((steps.astype(np.int32) + self.zero_point).astype(np.int8), self)


class Coded(NamedTuple):
    """An int8 array, and what its items stand for."""

    array: Array
    grid: Grid

    def centred(self) -> Array:
        return self.array.astype(np.int32) - self.grid.zero_point

    def sums(self) -> "Sums":
        return Sums(self.centred(), self.grid.scale, STEPS)

    def as_int8(self, grid: Grid) -> "Coded":
        return self if grid is self.grid else self.sums().as_int8(grid)

    def as_float(self, dtype: DTypeLike) -> Array:
        return self.sums().as_float(dtype)


@dataclass(frozen=True)
class Sums:
    """The numbers `arrange(clip(scale * total, low, high))`, where `abs(total) <= bound`."""

    total: Array
    scale: np.ndarray
    bound: float
    low: float = -np.inf
    high: float = np.inf
    arrange: Callable[[Array], Array] = lambda x: x

    def as_int8(self, grid: Grid) -> Coded:
        steps = rescaled(self.total, self.scale / grid.scale, self.bound) + grid.zero_point
        low, high = (table(grid.nearest(limit)) for limit in (self.low, self.high))
        return Coded(self.arrange(jnp.clip(steps, low, high).astype(np.int8)), grid)

    def as_float(self, dtype: DTypeLike) -> Array:
        x = self.total.astype(np.float32) * table(self.scale, np.float32)
        x = jnp.maximum(x, np.float32(self.low)) if self.low > -np.inf else x
        x = jnp.minimum(x, np.float32(self.high)) if self.high < np.inf else x
        return self.arrange(x.astype(dtype))


def rescaled(total: Array, ratio: np.ndarray, bound: float) -> Array:
    """`total * ratio` to the nearest integer, in 32 bits. One that is far beyond int8 stays so."""
    ratio = np.clip(ratio, -2 * STEPS, 2 * STEPS)  # With more, any total but 0 saturates anyway.
    exponent = np.where(ratio == 0, -2, np.frexp(ratio)[1])
    # `mulhi` rounds down. That does not show after a rounding shift by one place or more.
    right = np.clip(-1 - exponent, 1, 30)
    left = np.maximum(exponent + 2, 0)
    multiplier = np.clip(np.rint(np.ldexp(ratio, 32 + right - left)), 1 - 2**31, 2**31 - 1)

    def spread(array: np.ndarray) -> Array:
        return jnp.broadcast_to(table(array), total.shape)

    if left.any():
        if bound * 2.0 ** left.max() >= 2**31:
            limit = (2**31 - 1) >> left.astype(np.int64)
            total = jnp.clip(total, table(-limit), table(limit))
        total = lax.shift_left(total, spread(left))
    high = lax.mulhi(total, spread(multiplier))
    return lax.shift_right_arithmetic(high + table(1 << (right - 1)), spread(right))


def added(terms: Sequence[Sums], gain: np.ndarray, offset: np.ndarray) -> Sums:
    """`gain * sum(terms) + offset`, in the finest unit that cannot overflow."""
    scales = [term.scale * gain for term in terms]
    if len(terms) == 1 and not offset.any():
        return Sums(terms[0].total, scales[0], terms[0].bound)
    reach = sum(np.abs(scale) * term.bound for scale, term in zip(scales, terms))
    unit = np.maximum((reach + np.abs(offset).max()) / LARGEST_SUM, _FINEST)
    # The first term may be a long sum, with a factor too small to be rounded.
    whole = np.floor(np.abs(scales[0]) / unit)
    unit = np.where(whole > 0, np.abs(scales[0]) / np.maximum(whole, 1), unit)
    first, *others = (x.total * table(np.rint(scale / unit)) for scale, x in zip(scales, terms))
    total = sum(others, first)
    return Sums(total + table(np.rint(offset / unit)) if offset.any() else total, unit, 2**31 - 1)
