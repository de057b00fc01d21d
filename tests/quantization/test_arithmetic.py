"""The 32-bit rescaling, against exact arithmetic."""

import jax
import numpy as np
import pytest

import barejax
from barejax.quantization.grids import rescaled


@pytest.mark.every_jax
def test_rescaling_rounds_to_nearest_and_never_wraps():
    rng = np.random.default_rng(0)
    ratio = np.append(rng.choice([-1, 1], 250) * 2 ** rng.uniform(-45, 12, 250), [0, 1, 0.25, 0.5])
    near = np.clip(rng.uniform(-300, 300, (100, 254)) / (ratio + 1e-30), 1 - 2**31, 2**31 - 1)
    edges = np.broadcast_to([[0], [1], [-1], [2**31 - 1], [1 - 2**31]], (5, 254))
    total = np.concatenate([near, edges]).astype(np.int32)

    def rescale(total):
        return rescaled(total, ratio[None], 2**31 - 1)

    result = np.asarray(jax.jit(rescale)(total))
    np.testing.assert_array_equal(barejax.jit(rescale)(total), result)
    assert np.abs(result.clip(-255, 255) - (total * ratio).clip(-255, 255)).max() < 0.5 + 1e-6
    assert np.abs(result.astype(int)).max() < 2**31 - 256  # The zero point is yet to be added.
