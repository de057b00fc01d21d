"""LU, Cholesky, and triangular and tridiagonal systems."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from jax import lax
from linalg.matrices import (
    C64,
    C128,
    F32,
    F64,
    adjoint,
    assert_near,
    assert_small,
    awkward,
    compiled,
    random,
    wide,
)


def check_lu(a, results):
    factors, pivots, order = results
    m, n = a.shape[-2:]
    k = min(m, n)
    lower = np.tril(wide(factors), -1)[..., :k] + np.eye(m, k)
    upper = np.triu(wide(factors))[..., :k, :]
    assert_near(lower @ upper, np.take_along_axis(a, order[..., None], -2), a.dtype)
    assert np.all(np.abs(lower) <= 1.5)
    if k:
        np.testing.assert_array_equal(pivots[0], scipy.linalg.lu_factor(a[0])[1])


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [(1, 1, F32), (4, 4, F64), (2, 3, C64), (4, 2, F32), (13, 9, C128), (70, 101, F64)],
)
def test_lu(m, n, dtype):
    a = awkward(m, n, dtype)
    check_lu(a, compiled(lax.linalg.lu)(a))


def test_lu_of_any_size():
    lu = compiled(lax.linalg.lu, "b, m, n")
    for shape in [(2, 5, 5), (1, 1, 1), (1, 0, 3), (2, 3, 0), (1, 70, 33), (1, 32, 65)]:
        a = random(shape, F64)
        check_lu(a, lu(a))


def definite(shape, dtype):
    a = random(shape, dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def lower_cholesky(a):
    return lax.linalg.cholesky(a, symmetrize_input=False)


@pytest.mark.parametrize(("n", "dtype"), [(1, F64), (3, C64), (17, F32), (70, C128)])
def test_cholesky_reads_one_triangle_and_marks_failure(n, dtype):
    a = definite((4, n, n), dtype)
    want = np.linalg.cholesky(wide(a))
    a[2, n // 2, n // 2] = -1
    a[3] = 0
    got = compiled(lower_cholesky)(np.where(np.tri(n, dtype=bool), a, np.nan))
    assert_near(got[:2], want[:2], dtype)
    assert np.isnan(got[2:, np.tri(n, dtype=bool)]).all()


def test_cholesky_of_any_size():
    cholesky = compiled(lower_cholesky, "n, n")
    for n in [5, 0, 1, 32, 75]:
        a = definite((n, n), F64)
        assert_near(cholesky(a), np.linalg.cholesky(a), F64)


def test_cholesky_update():
    update = compiled(lax.linalg.cholesky_update, "n, n", "n")
    for n in [6, 0, 1]:
        a, w = definite((n, n), F64), random((n,), F64, 1)
        want = np.linalg.cholesky(a + np.outer(w, w)).T
        assert_near(update(np.linalg.cholesky(a).T, w), want, F64)


def check_triangular(solve, n, width, dtype, options):
    a = random((2, n, n), dtype) / max(n, 1) + 2 * np.eye(n, dtype=dtype)
    b = random((2, n, width) if options["left_side"] else (2, width, n), dtype, 1)
    read = np.tri(n, k=-options["unit_diagonal"], dtype=bool)
    read = read if options["lower"] else read.T
    x = solve(np.where(read, a, np.nan), b)
    a = wide(np.where(read, a, np.eye(n)))
    a = a.conj() if options["conjugate_a"] else a
    a = a.mT if options["transpose_a"] else a
    assert_near(a @ x if options["left_side"] else x @ a, b, dtype)


FLAGS = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")
VARIANTS = [dict(zip(FLAGS, flags)) for flags in itertools.product([False, True], repeat=5)]
SIZES = [(3, 2, C64), (9, 1, C128), (9, 5, F32), (70, 3, F64), (4, 1, F64)]


@pytest.mark.parametrize(
    "number", [pytest.param(i, marks=[pytest.mark.sweep] * (i % 6 != 1)) for i in range(32)]
)
def test_triangular_solve(number):
    options = VARIANTS[number]
    solve = compiled(lambda a, b: lax.linalg.triangular_solve(a, b, **options))
    check_triangular(solve, *SIZES[number % len(SIZES)], options)


@pytest.mark.parametrize(
    "options", [VARIANTS[16], pytest.param(VARIANTS[25], marks=pytest.mark.sweep)]
)
def test_triangular_solve_of_any_size(options):
    solve = compiled(
        lambda a, b: lax.linalg.triangular_solve(a, b, **options), "2, n, n", "2, n, k"
    )
    for n, width in [(5, 2), (0, 2), (3, 0), (1, 1), (67, 9)]:
        check_triangular(solve, n, width, F64, options)


@pytest.mark.parametrize("dtype", [F32, C128])
def test_tridiagonal_solve_pivots(dtype):
    solve = compiled(lax.linalg.tridiagonal_solve, "n", "n", "n", "n, 2")
    for n in [8, 0, 1, 2, 41]:
        (below, middle, above), b = random((3, n), dtype), random((n, 2), dtype, 1)
        middle[: n - 1 : 3] = 0
        a = np.diag(middle) + np.eye(n, k=-1) * below[:, None] + np.eye(n, k=1) * above[:, None]
        below[:1] = above[-1:] = np.nan
        x = solve(below, middle, above, b)
        assert_small(a @ x - b, np.abs(a) @ np.abs(x), dtype)


def test_singular_tridiagonal_system():
    def solve(d, b):
        return [
            lax.linalg.tridiagonal_solve(d, d, d, b, perturb_singular=perturb)
            for perturb in (False, True)
        ]

    plain, perturbed = compiled(solve)(np.ones(2), np.array([[1.0], [2.0]]))
    assert np.isnan(plain).all()
    assert np.abs(perturbed).min() > 1e12
    np.testing.assert_allclose(perturbed[0], -perturbed[1])
