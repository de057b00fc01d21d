"""Each family of primitives, compiled once with a symbolic size, against XLA at each size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_same, compiled, reference
from jax import lax

FAMILIES = {}


def family(least=0):
    """Registers `fn(x, i)` of `x: f32[n, 5]` and `i: i32[n]`, which JAX takes from size `least`."""

    def register(fn):
        FAMILIES[fn.__name__] = fn, least
        return fn

    return register


@family()
def elementwise(x, i):
    z = lax.complex(x, x * 0.5)
    return (
        jnp.where(x > 0, jnp.tanh(x), x**3) + i[:, None],
        (i // 3, i % 4, i << 2, lax.population_count(i)),
        (jnp.sqrt(z) / (z + 9), jnp.abs(z), x.astype(jnp.bfloat16) * 2),
        (lax.nextafter(x, -x), lax.bitcast_convert_type(x, jnp.uint8)),
    )


@family()
def rearranging(x, i):
    return (
        (x.T, x.reshape(-1), jnp.flip(x, 0), jnp.tile(x, (2, 2)), jnp.arange(i.shape[0])),
        (jnp.concatenate([x, x * 2]), jnp.stack([i, -i], 1), x[:, 1:4:2]),
        (jnp.broadcast_to(i, (3, *i.shape)), lax.pad(x, 7.0, [(1, 2, 1), (-1, 1, 0)])),
    )


@family(least=1)
def slicing(x, i):
    return x[1:], x[-1], x[i[0]], lax.dynamic_update_slice(x, x[:1, :2] + 1, (i[0], i[0]))


@family()
def reductions(x, i):
    pair = lax.reduce((x, x), (0.0, -np.inf), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), [0])
    return x.sum(), x.sum(0), x.max(1), x.argmin(1), (x > 0).all(0), i.prod(), pair


@family(least=1)
def extremes(x, i):
    return x.argmax(0), i.argmin(), x.min(), jax.nn.softmax(x, 0), lax.top_k(i, 1)


@family()
def products(x, i):
    return x.T @ x, x @ x.T, x @ np.float32([1, 2, 3, 4, 5]), i @ i, jnp.einsum("ij,ik->ijk", x, x)


@family()
def gathers_from_a_fixed_axis(x, i):
    table = jnp.arange(12.0).reshape(4, 3)
    return table[i], table.at[i, 1].get(mode="fill")


@family(least=1)
def gathers(x, i):
    return (
        (x[i], x.at[i, i].get(mode="fill", fill_value=-1), jnp.take_along_axis(x, i[:, None], 1)),
        jax.grad(lambda x: x[i].sum())(x),
    )


@family()
def scatters(x, i):
    rows = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    everywhere = np.int32([[0], [2], [-1]]), np.ones((3, 5), np.float32)
    return (
        jax.ops.segment_sum(x, i, 4),
        jnp.zeros(6).at[i].max(x[:, 0]),
        jax.vmap(lambda row, k: row.at[k].set(0))(x, i),
        lax.scatter_add(x, i[:, None], x, rows, mode="clip"),
        lax.scatter_add(x, *everywhere, rows),
    )


@family()
def sorting(x, i):
    return jnp.sort(x, 0), jnp.argsort(i), jnp.sort(x), lax.sort((i, x[:, 0]), num_keys=2)


@family()
def cumulative(x, i):
    return jnp.cumsum(i), lax.cummax(x, 0, True), lax.cumlogsumexp(x, 0), jnp.cumprod(x, 1)


@family()
def pooling(x, i):
    def largest(x):
        return lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), ((1, 1), (0, 0)))

    total = lax.reduce_window(x, 0.0, lax.add, (2, 1), (1, 2), ((2, 1), (0, 0)), (2, 1), (2, 1))
    offset = lax.reduce_window(x, 1.0, lax.add, (2, 2), (1, 1), ((1, 1), (0, 1)), (1, 2))
    return offset, largest(x), jax.grad(lambda x: (largest(x) ** 2).sum())(x), total


@family()
def convolution(x, i):
    kernel = np.linspace(-1, 1, 60, dtype=np.float32).reshape(3, 5, 4)
    layout = "NWC", "WIO", "NWC"
    along = lax.conv_general_dilated(x[None], kernel, (2,), [(2, 1)], None, None, layout)
    batched = lax.conv_general_dilated(
        x[..., None], kernel[:, :1], (1,), "SAME", None, None, layout
    )
    return along, batched


@family()
def random(x, i):
    key = jax.random.key(i.sum())
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, i)
    return jax.random.uniform(key, x.shape), jax.vmap(jax.random.bits)(keys), keys


@family()
def control_flow(x, i):
    def step(state, row):
        state = lax.cond(row[0] > 0, lambda: state + row, lambda: state * 0.5)
        return state, state.sum()

    halved = lax.while_loop(lambda y: jnp.abs(y).sum() > 1, lambda y: y / 2, x)
    return lax.scan(step, jnp.ones(5), x, reverse=True), halved


def run(name, sizes):
    fn, least = FAMILIES[name]
    ours, theirs, rng = compiled(fn, shapes=("n, 5", "n")), reference(fn), np.random.default_rng(0)
    for n in sizes:
        if n >= least:
            x = rng.standard_normal((n, 5), np.float32)
            i = rng.integers(-3, n + 3, n, np.int32)
            assert_same(ours(x, i), theirs(x, i), 1e-4, f"at size {n}")
    assert ours.cache_info().compiles == 1


@pytest.mark.parametrize("name", FAMILIES)
def test_family(name):
    run(name, (19, 1, 0))


@pytest.mark.sweep
@pytest.mark.parametrize("name", FAMILIES)
def test_family_at_many_sizes(name):
    run(name, (*range(10), 15, 16, 17, 31, 33, 63, 65, 257, 1031))
