"""Tables of roots of unity, worked out in double precision while compiling."""

import math

import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

_LARGEST_TABLE = 4096


def exact_roots(n: int, powers: np.ndarray) -> np.ndarray:
    """`exp(-2j * pi * powers / n)`, with the angle reduced in integers."""
    quarter, rest = np.divmod(4 * (powers % n) + n // 2, n)
    return np.array([1, -1j, -1, 1j])[quarter % 4] * np.exp(-0.5j * np.pi * (rest - n // 2) / n)


def roots(
    n: int, count: int, dtype: DTypeLike, step: int | np.ndarray = 1, times: complex = 1
) -> Array:
    """`times * exact_roots(n, step * arange(count))`, for a scalar or a column of steps.

    A long table is the product of two short ones, to keep it out of the program's constants.
    """
    if count * np.size(step) <= _LARGEST_TABLE:
        return (times * exact_roots(n, step * np.arange(count))).astype(dtype)
    width = math.isqrt(count)
    coarse = (times * exact_roots(n, step * np.arange(0, count, width))).astype(dtype)
    fine = exact_roots(n, step * np.arange(width)).astype(dtype)
    table = lax.mul(coarse[..., :, None], fine[..., None, :])
    return lax.slice_in_dim(
        lax.reshape(table, (*fine.shape[:-1], coarse.shape[-1] * width)), 0, count, axis=-1
    )
