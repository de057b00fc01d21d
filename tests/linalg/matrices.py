"""Seeded test matrices, and checks whose tolerance follows the precision and the size."""

import numpy as np

import barejax

F32, F64, C64, C128 = np.float32, np.float64, np.complex64, np.complex128


def compiled(fn, *shapes):
    return barejax.jit(fn, shapes=shapes or "static", x64=True)


def random(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.standard_normal(shape)
    return x.astype(dtype)


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def wide(a):
    """In double precision, so that a check adds little error of its own."""
    return np.asarray(a, np.result_type(a, F64))


def awkward(m, n, dtype):
    """A stack of one ordinary matrix and many that are hard in different ways."""
    info, k = np.finfo(dtype), min(m, n)
    a = wide(random((m, n), dtype))
    left, _, right = np.linalg.svd(a, full_matrices=False)
    down, across = np.logspace(0, -12, m)[:, None], np.logspace(0, -12, n)
    return np.stack(
        [
            a,
            a * float(info.max) ** 0.9,
            a * float(info.tiny) ** 0.7,
            a * down * across,
            a * down[::-1] * across[::-1],
            a * down / across,
            a[:, : (k + 1) // 2] @ a[: (k + 1) // 2],
            left * (1 + np.arange(k) % 2) @ right,
            left * np.logspace(0, -18, k) @ right,
            np.ones((m, n)),
            np.zeros((m, n)),
            np.eye(m, n),
            np.eye(m, n, 1),
            np.eye(m, n) + np.eye(m, n, -1),
            np.roll(np.eye(m, n), 1, axis=0),
            np.eye(m, n, 1) - np.eye(m, n, -1),
            np.round(a * 0.6),
        ]
    ).astype(dtype)


def assert_small(error, scale, dtype, factor=10):
    """Each matrix of `error` is within rounding of the largest entry of that of `scale`."""
    size = np.abs(wide(scale)).max(axis=(-2, -1), initial=0)
    bound = factor * max(1, *error.shape[-2:]) * float(np.finfo(dtype).eps) * size
    worst = np.abs(error).max(axis=(-2, -1), initial=0)
    assert np.all(worst <= bound), f"matrices {np.flatnonzero(~(worst <= bound))}: {worst}"


def assert_near(got, want, dtype, factor=10):
    assert got.shape == want.shape
    assert_small(wide(got) - wide(want), want, dtype, factor)


def assert_orthonormal_columns(q):
    product = adjoint(wide(q)) @ wide(q)
    assert_near(product, np.broadcast_to(np.eye(q.shape[-1]), product.shape), q.dtype)
