"""A wide range of operations on the targets that are least like the host."""

import functools
from contextlib import closing

import jax
import jax.numpy as jnp
import jax.scipy.special as special
import numpy as np
import pytest
from export import machines, test_targets
from export.programs import normal
from jax import lax

import barejax

_ELEMENTARY = (
    "sin cos tan exp expm1 exp2 sinh cosh tanh arctan arcsinh cbrt floor ceil rint trunc sign"
)
_POSITIVE = "log log1p log2 log10 sqrt"
_BINARY = "arctan2 hypot fmod mod floor_divide maximum minimum logaddexp nextafter copysign"


def floats(x, y):
    return jnp.stack(
        [getattr(jnp, name)(x) for name in _ELEMENTARY.split()]
        + [getattr(jnp, name)(abs(x)) for name in _POSITIVE.split()]
        + [getattr(jnp, name)(x, y) for name in _BINARY.split()]
        + [
            abs(x) ** y,
            x**-3,
            2**x,
            lax.rsqrt(abs(x)),
            lax.round(x),
            special.erf(x),
            jnp.ldexp(x, 3),
        ]
    ), (x.max(), x.min(), x.argmax(), x.prod(), jnp.cumsum(x), x @ y)


def specials(x):
    y = abs(x) + 0.5
    return (
        special.gammaln(y),
        special.digamma(y),
        special.erfinv(jnp.tanh(x)),
        special.gammainc(y, y),
    )


def integers(x, y):
    bits = lax.population_count(x), lax.clz(x), x << (y & 7), x >> (y & 7)
    return x // y, x % y, x * y, x**2, *bits, x.astype(np.float32), (x % 9 * 1.5).astype(x.dtype)


def moves(x, index):
    ordered = jnp.sort(x, 0), jnp.argsort(x[:, 0]), lax.top_k(x, 2)
    picked = x[index], x.at[index].add(1), lax.dynamic_slice_in_dim(x, index[0], 1)
    return ordered, picked, jnp.pad(x.T[::-1], 2), jnp.roll(x, index[1], 0), jnp.tril(x), x.any(0)


def network(image, kernel, w):
    def loss(kernel, w):
        features = jax.nn.gelu(lax.conv(image, kernel, (1, 1), "SAME"))
        pooled = lax.reduce_window(features, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        return jax.nn.log_softmax(pooled.reshape(2, -1) @ w)[:, 0].sum()

    return jax.value_and_grad(loss, (0, 1))(kernel, w)


def spectra(a):
    z = jnp.fft.fft(a)
    square = a @ a.T + jnp.eye(a.shape[0])
    return jnp.exp(z / 4) / (z + 9), jnp.linalg.svdvals(a), jnp.linalg.cholesky(square), a.T @ a


def _whole(dtype):
    return [np.random.default_rng(k).integers(1, np.iinfo(dtype).max, 19, dtype) for k in (0, 1)]


CASES = {
    **{
        f"floats{k}": (floats, [normal(19, dtype=dtype), normal(19, dtype=dtype)], ("n", "n"))
        for k, dtype in enumerate((np.float32, np.float64, np.float16, jnp.bfloat16))
    },
    **{
        f"integers_{name}": (integers, _whole(name), ("n", "n"))
        for name in ("i1", "u2", "i4", "i8", "u8")
    },
    "specials": (specials, [normal(19, dtype=float)], ("n",)),
    "moves": (moves, [normal(19, 5), np.array([3, -2, 2**32 + 1, -(2**40)])], ("n, 5", None)),
    "network": (network, [normal(2, 3, 8, 8), normal(4, 3, 3, 3) / 5, normal(64, 10) / 8], None),
    "spectra": (spectra, [normal(19, 14, dtype=float)], ("n, 14",)),
}


@functools.cache
def _jit_results(name):
    fn, arguments, shapes = CASES[name]
    return barejax.jit(fn, shapes=shapes or "static", x64=True)(*arguments)


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("target", test_targets.TARGETS[1:])
def test_operations_match_the_jit(target, name, tmp_path):
    fn, arguments, shapes = CASES[name]
    expected = jax.tree.leaves(_jit_results(name))
    machine = machines.machine_for(target, tmp_path)
    with closing(machine.add(name, fn, *arguments, shapes=shapes, x64=True).link()):
        outcome = machine.call(name, [19] if shapes else [], arguments, expected)
        test_targets.test_nothing_calls_libc_or_libm(machine)
    assert outcome.message == "success"
    for actual, wanted in zip(outcome.results, expected, strict=True):
        test_targets.assert_close(actual, machines.plain(wanted))
