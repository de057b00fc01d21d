"""QR, and the reductions whose reflectors must be LAPACK's own."""

import jax
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from linalg.matrices import (
    C64,
    C128,
    F32,
    F64,
    assert_near,
    assert_orthonormal_columns,
    awkward,
    compiled,
    random,
    wide,
)


def check_qr(a, q, r):
    assert_near(wide(q) @ wide(r), a, a.dtype)
    assert_orthonormal_columns(q)
    assert not np.tril(r, -1).any()


@pytest.mark.parametrize(
    ("m", "n", "dtype", "full"),
    [(1, 1, C64, True), (9, 4, F32, True), (5, 8, C128, False), (99, 70, F64, False)],
)
def test_qr(m, n, dtype, full):
    a = awkward(m, n, dtype)
    q, r = compiled(lambda a: lax.linalg.qr(a, full_matrices=full))(a)
    check_qr(a, q, r)
    assert_near(r[0], np.linalg.qr(a[0], "complete" if full else "reduced").R, dtype)


def test_qr_of_any_size():
    qr = compiled(lax.linalg.qr, "m, n")
    for shape in [(6, 4), (0, 2), (2, 0), (1, 1), (33, 70), (70, 35)]:
        a = random(shape, C128)
        check_qr(a, *qr(a))


@pytest.mark.parametrize(("m", "n", "dtype"), [(9, 6, F32), (4, 7, C128)])
def test_pivoted_qr(m, n, dtype):
    a = awkward(m, n, dtype)
    q, r, order = compiled(lambda a: lax.linalg.qr(a, pivoting=True))(a)
    check_qr(np.take_along_axis(a, order[:, None], -1), q, r)
    sizes = np.abs(np.diagonal(r, axis1=1, axis2=2))
    assert np.all(sizes[:, 1:] <= 1.001 * sizes[:, :-1])
    np.testing.assert_array_equal(order[0], scipy.linalg.qr(a[0], pivoting=True)[2])


def assert_as_lapack(fn, *args, shapes=()):
    with jax.enable_x64():
        want = jax.tree.leaves(fn(*args))
    for ours, theirs in zip(jax.tree.leaves(compiled(fn, *shapes)(*args)), want, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_reflectors_are_stored_and_applied_as_in_lapack():
    def products(a, c):
        packed, taus = jax.numpy.linalg.qr(a, mode="raw")
        return [
            packed,
            taus,
            lax.linalg.householder_product(packed.mT, taus[..., :3]),
            *(
                lax.linalg.ormqr(packed.mT, taus, c if left else c.mT, left=left, transpose=flip)
                for left in (False, True)
                for flip in (False, True)
            ),
        ]

    assert_as_lapack(products, random((7, 5), C128), random((7, 3), C128, 1))


def test_blocked_reflectors_from_the_right():
    a, taus, c = random((80, 70), C128) / 9, random((70,), C128, 1) / 9, random((40, 80), C128, 2)
    assert_as_lapack(lambda *operands: lax.linalg.ormqr(*operands, left=False), a, taus, c)


@pytest.mark.parametrize(("n", "dtype"), [(1, F64), (6, C128)])
def test_hessenberg(n, dtype):
    assert_as_lapack(lax.linalg.hessenberg, random((2, n, n), dtype))


@pytest.mark.parametrize(("lower", "dtype"), [(True, F64), (False, C128)])
def test_tridiagonal(lower, dtype):
    a = random((7, 7), dtype)
    assert_as_lapack(lambda a: lax.linalg.tridiagonal(a, lower=lower), a, shapes=["n, n"])


def test_symmetric_product():
    a, c = random((2, 5, 3), F64), random((2, 5, 5), F64, 1)
    assert_as_lapack(lambda a, c: lax.linalg.symmetric_product(a, c, alpha=2.0, beta=0.5), a, c)
