"""What `jax.numpy.linalg` and `jax.scipy.linalg` build from the primitives, and its gradients."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
import scipy.linalg
from jax.scipy.sparse.linalg import cg
from linalg.matrices import F64, compiled, random

B = random((6, 2), F64, 1)


def gram(a):
    return a @ a.T + np.eye(6)


CASES = {
    "solve": (lambda a: jnp.linalg.solve(a, B), lambda a: np.linalg.solve(a, B)),
    "small_solve": (
        lambda a: jnp.linalg.solve(a[:2, :2], a[:2, 2:]),
        lambda a: np.linalg.solve(a[:2, :2], a[:2, 2:]),
    ),
    "inv": (jnp.linalg.inv, np.linalg.inv),
    "det": (jnp.linalg.det, np.linalg.det),
    "lstsq": (
        lambda a: jnp.linalg.lstsq(a[:, :4], B)[0],
        lambda a: np.linalg.lstsq(a[:, :4], B)[0],
    ),
    "pinv": (lambda a: jnp.linalg.pinv(a[:3]), lambda a: np.linalg.pinv(a[:3])),
    "expm": (jsl.expm, scipy.linalg.expm),
    "cho_solve": (
        lambda a: jsl.cho_solve(jsl.cho_factor(gram(a)), B),
        lambda a: np.linalg.solve(gram(a), B),
    ),
    "qr": (lambda a: jnp.linalg.qr(a).Q, lambda a: np.linalg.qr(a).Q),
    "eigh": (
        lambda a: jnp.linalg.eigh(gram(a))[1] ** 2,
        lambda a: np.linalg.eigh(gram(a))[1] ** 2,
    ),
    "eigvals": (lambda a: jnp.abs(jnp.linalg.eigvals(a)), lambda a: np.abs(np.linalg.eigvals(a))),
    "cg": (
        lambda a: cg(gram(a), B[:, 0], tol=1e-13)[0],
        lambda a: np.linalg.solve(gram(a), B[:, 0]),
    ),
}
QUICK = {"solve", "small_solve", "det", "lstsq", "expm", "cho_solve", "cg"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sweep] * (name not in QUICK)) for name in CASES]
)
def test_value_and_gradient(name):
    ours, reference = CASES[name]
    a, direction = random((6, 6), F64), random((6, 6), F64, 2)
    want = reference(a)
    weights = random(np.shape(want), F64, 3)

    def value_and_gradient(a):
        value, pull_back = jax.vjp(ours, a)
        return value, pull_back(jnp.asarray(weights))[0]

    value, gradient = compiled(value_and_gradient)(a)
    np.testing.assert_allclose(value, want, rtol=1e-9, atol=1e-12)
    slope = (reference(a + 1e-6 * direction) - reference(a - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(np.sum(gradient * direction), np.sum(weights * slope), rtol=1e-5)


def test_sqrtm():
    a = random((6, 6), F64) + 4 * np.eye(6)
    np.testing.assert_allclose(compiled(jsl.sqrtm)(a), scipy.linalg.sqrtm(a), atol=1e-12)
