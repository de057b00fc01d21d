"""Eigenvalues, singular values and the Schur form."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from linalg.matrices import (
    C64,
    C128,
    F32,
    F64,
    adjoint,
    assert_near,
    assert_orthonormal_columns,
    assert_small,
    awkward,
    compiled,
    random,
    wide,
)

import barejax


def check_eigh(a, vectors, values):
    assert_near(wide(vectors) * values[..., None, :] @ adjoint(vectors), a, a.dtype)
    assert_orthonormal_columns(vectors)
    assert np.all(np.diff(values) >= 0)


@pytest.mark.parametrize(
    ("n", "dtype", "lower"), [(2, F64, True), (12, C64, False), (70, F32, True)]
)
def test_eigh_reads_one_triangle(n, dtype, lower):
    a = awkward(n, n, dtype)
    a = np.concatenate([a + adjoint(a), a[6:] @ adjoint(a[6:])])
    a = (a + adjoint(a)) / 2
    read = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    eigh = compiled(lambda a: lax.linalg.eigh(a, lower=lower, symmetrize_input=False))
    check_eigh(a, *eigh(np.where(read, a, np.nan)))


def test_eigh_of_any_size():
    eigh = compiled(lax.linalg.eigh, "n, n")
    for n in [5, 0, 1, 2, 41]:
        a = random((n, n), F64)
        check_eigh(a + a.T, *eigh(a + a.T))
    wilkinson = np.diag(np.abs(np.arange(-10.0, 11))) + np.eye(21, k=1) + np.eye(21, k=-1)
    check_eigh(wilkinson, *eigh(wilkinson))


def test_subsets_by_index():
    def subsets(a):
        return (
            lax.linalg.eigh(a, subset_by_index=(1, 3)),
            lax.linalg.svd(a, full_matrices=False, subset_by_index=(1, 3)),
        )

    a = random((5, 5), F64)
    a += a.T
    (vectors, values), (u, s, vh) = compiled(subsets)(a)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(a)[1:3])
    np.testing.assert_allclose(s, np.linalg.svdvals(a)[1:3])
    assert_near(a @ vectors, vectors * values, F64)
    assert_near(a @ vh.T, u * s, F64)


def check_svd(a, u, s, vh):
    k = s.shape[-1]
    assert_near(wide(u[..., :k]) * s[..., None, :] @ vh[..., :k, :], a, a.dtype)
    assert_orthonormal_columns(u)
    assert_orthonormal_columns(adjoint(vh))
    assert np.all(np.diff(s) <= 0)
    assert not np.signbit(s).any()


@pytest.mark.parametrize(
    ("m", "n", "dtype", "full"),
    [(2, 2, F64, True), (11, 7, C64, True), (6, 13, C128, False), (80, 67, F32, False)],
)
def test_svd(m, n, dtype, full):
    a = awkward(m, n, dtype)
    check_svd(a, *compiled(lambda a: lax.linalg.svd(a, full_matrices=full))(a))


def test_svd_of_any_size():
    svd = compiled(lax.linalg.svd, "m, n")
    for shape in [(5, 3), (3, 5), (0, 2), (2, 0), (1, 1), (1, 4), (37, 37)]:
        a = random(shape, F64)
        check_svd(a, *svd(a))


def test_singular_values_alone():
    a = awkward(9, 12, F64)
    assert_near(compiled(jnp.linalg.svdvals)(a)[:, None], np.linalg.svdvals(a)[:, None], F64)


@pytest.mark.parametrize(("n", "dtype"), [(3, F32), (17, F64), (10, C64)])
def test_schur(n, dtype):
    a = awkward(n, n, dtype)
    t, z = compiled(lax.linalg.schur)(a)
    assert_near(wide(z) @ t @ adjoint(z), a, dtype)
    assert_orthonormal_columns(z)
    assert not np.tril(t, -1 if np.iscomplexobj(a) else -2).any()
    which, k = np.nonzero(np.diagonal(t, -1, 1, 2))
    assert np.all(t[which, k, k] == t[which, k + 1, k + 1])
    assert np.all(np.sign(t[which, k, k + 1]) == -np.sign(t[which, k + 1, k]))


def test_schur_refuses_to_sort():
    with pytest.raises(barejax.Error, match="cannot sort"):
        compiled(lambda a: lax.linalg.schur(a, sort_eig_vals=True))(np.eye(2))


def check_eig(a, values, left, right):
    values = wide(values)[..., None, :]
    assert_small(wide(a) @ right - right * values, a, a.dtype, 50)
    assert_small(adjoint(wide(a)) @ left - left * values.conj(), a, a.dtype, 50)
    np.testing.assert_allclose(np.linalg.norm([left, right], axis=-2), 1, rtol=1e-5)


@pytest.mark.parametrize(("n", "dtype"), [(14, F64), (7, C128)])
def test_eig(n, dtype):
    a = awkward(n, n, dtype)
    values, left, right = compiled(lax.linalg.eig)(a)
    check_eig(a, values, left, right)
    np.testing.assert_allclose(values[0], np.linalg.eigvals(a[0]), rtol=1e-4)  # In order.
    np.testing.assert_array_equal(values[13], np.ones(n))  # A Jordan block, transposed.
    if not np.iscomplexobj(a):
        which, k = np.nonzero(values.imag > 0)
        np.testing.assert_array_equal(values[which, k], values[which, k + 1].conj())
        np.testing.assert_array_equal(right[which, :, k], right[which, :, k + 1].conj())
        assert not right.mT[values.imag == 0].imag.any()


@pytest.mark.sweep
def test_eig_of_any_size():
    eig = compiled(lax.linalg.eig, "n, n")
    for n in [5, 0, 1, 2, 35]:
        a = random((n, n), F64)
        check_eig(a, *eig(a))


def test_eigenvalues_survive_bad_scaling():
    a, scales = random((8, 8), F64), np.logspace(-20, 20, 8)
    values = compiled(jnp.linalg.eigvals)(a * scales / scales[:, None])
    np.testing.assert_allclose(np.sort(values), np.sort(np.linalg.eigvals(a)))


@pytest.mark.parametrize("fn", [lax.linalg.eigh, lax.linalg.svd, lax.linalg.schur])
def test_input_that_is_not_finite_gives_nan(fn):
    a = random((3, 4, 4), F32)
    a[0, 2, 1], a[1, 3, 0] = np.nan, np.inf
    for result in compiled(fn)(a):
        assert np.isnan(result[:2]).all()
        assert np.isfinite(result[2]).all()
