"""Small filters become short scalar code, which still gives IEEE's answers."""

import jax.numpy as jnp
import numpy as np
import pytest
from embedded import chips, kalman

RANDOM = np.random.default_rng(0)


def test_a_kalman_step(tmp_path):
    given = kalman.arguments(0)
    with chips.running("cortex-m4", tmp_path, {"step": (kalman.step, *given)}) as chip:
        for place, odd in ((0, 1), np.inf), ((1, 3), np.nan), ((0, 2), 1e9), ((2, 0), np.inf):
            spoilt = kalman.arguments(1)
            spoilt[place[0]].flat[place[1]] = odd
            chips.check(chip, "step", kalman.step, *spoilt, tolerance=1e-3)
        like = [np.zeros(4, "f4"), np.zeros((4, 4), "f4")]
        chips.check(chip, "step", kalman.step, *given, tolerance=1e-3)
        # This counts the test's own calls too.
        assert chips.instructions(chip, lambda: chip.call("step", (), given, like)) < 680


SPARSE = np.float32(np.eye(5) + np.diag([2, 0, -1, 0.5], 1)) * np.float32([1, 1, 0, -1, 1])[:, None]


def sparse_product(x):
    return SPARSE @ x @ SPARSE.T


def angles(x):
    y = SPARSE @ x
    return np.arctan2(y, np.float32(-1)), np.copysign(np.float32(1), -y), x * SPARSE


def test_zeros_times_infinity_and_the_signs_of_zeros(tmp_path):
    """The oracle adds its terms to zero, one by one."""

    def times(a, b):
        return sum((np.outer(column, row) for column, row in zip(a.T, b)), np.float32(0))

    x = np.zeros((5, 5), np.float32)
    programs = {"sparse": (sparse_product, x), "angles": (angles, x)}
    values = np.float32([0, -0.0, -0.0, 1, -2, 3, np.inf, np.nan])
    with chips.running("cortex-m4", tmp_path, programs) as chip, np.errstate(all="ignore"):
        for trial in range(40):
            x = RANDOM.choice(values[:6], (5, 5))
            x.flat[trial % 25] = RANDOM.choice(values[5:])
            y = times(SPARSE, x)
            expected = {
                "sparse": [times(y, SPARSE.T)],
                "angles": [
                    np.arctan2(y, np.float32(-1)),
                    np.copysign(np.float32(1), -y),
                    x * SPARSE,
                ],
            }
            for name, wanted in expected.items():
                for got, want in zip(chip.call(name, (), [x], wanted).results, wanted):
                    is_number = ~np.isnan(y if name == "angles" else want) & ~np.isnan(want)
                    assert (np.isnan(got) == np.isnan(want)).all()
                    np.testing.assert_allclose(got[is_number], want[is_number], 1e-6)
                    assert (np.signbit(got) == np.signbit(want))[is_number].all()


def pivoted(a, b, k):
    row = a[k] + b[::-1]
    return jnp.linalg.inv(a) @ row, (a @ a).at[k, 1].set(7).T, jnp.linalg.cholesky(a @ a.T)


@pytest.mark.parametrize("size", [3, pytest.param(6, marks=pytest.mark.sweep)])
def test_indices_from_the_data(size, tmp_path):
    a = RANDOM.standard_normal((size, size), np.float32) + 3 * np.eye(size, dtype="f4")[::-1]
    with chips.running("cortex-m4", tmp_path, {"f": (pivoted, a, a[0], np.int32(0))}) as chip:
        for k in np.int32([0, 2, -1, 9]):
            chips.check(chip, "f", pivoted, a, a[0], k)


def test_sine_and_cosine_together(tmp_path):
    x = np.float32([0, -0.0, 1e-30, *np.linspace(-7, 7, 200), 1e4, -3e7, 2e38])
    with chips.running("cortex-m4", tmp_path, {"f": (lambda x: (np.sin(x), np.cos(x)), x)}) as chip:
        results = chip.call("f", (), [x], [x, x]).results
    for got, function in zip(results, (np.sin, np.cos)):
        np.testing.assert_array_max_ulp(got, function(x.astype(float)).astype("f4"), 2)
    assert np.signbit(results[0][1])


def test_what_would_take_much_code_stays_a_loop(tmp_path):
    def pooled(x):
        return jnp.clip(x, -1, 1).max(1), (x.astype(int) // 7) @ x.astype(int)

    x = 20 * RANDOM.standard_normal((8, 8), np.float32)
    assert chips.check_all("cortex-m4", tmp_path, {"f": (pooled, x)})["f"].code_bytes < 2500
