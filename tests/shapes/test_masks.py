"""Work through a mask is done on whole arrays where it can be, and gives NumPy's values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_like_python, like_python, rand

import barejax

HOLES = np.where(rand(70) > 1, np.nan, rand(70, seed=1))


def escape(start, steps):
    z = np.zeros_like(start)
    for _ in range(steps):
        inside = abs(z) < 2.0
        z[inside] = z[inside] ** 2 + start[inside]
    return z


def repeated_mask(x):
    x[x > 0] = np.log(x[x > 0]) * 2


def statistics(x, y):
    chosen = x[y > 0]
    return chosen.mean(), chosen.max(), chosen.std(), np.where(chosen > 1, chosen, 0) @ chosen


def rows(points, weights):
    near = weights > 0
    points[near] -= points[near] / np.sqrt((points[near] ** 2).sum(1))[:, None]
    return points[near].sum(0)


@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (escape, (rand(9, 11) + 1j * rand(9, 11, seed=1), 6)),
        (repeated_mask, (HOLES,)),
        (statistics, (HOLES, np.nan_to_num(HOLES))),
        (rows, (rand(40, 3), rand(40))),
    ],
)
def test_nothing_is_compacted(fn, given):
    text = assert_like_python(fn, [given]).lower(*given).as_text("bufferized")
    assert "barejax.reserve" not in text and "xi32>" not in text


def test_an_empty_selection_has_no_maximum():
    assert_like_python(lambda x: x[x > 9].max(), [rand(70), rand(70) + 9])


@like_python((rand(70),), (-abs(rand(70)),))
def test_a_selection_is_a_copy(x):
    mask = x > 0
    before = x[mask]
    for i in range(5):
        x[i] += 10
        mask[i + 5] = ~mask[i + 5]
    return before.sum(), x[mask].sum(), x[x > 0].sum()


@like_python((rand(70), rand(70, seed=1)), (rand(70), rand(70)[::-1].copy()))
def test_two_masks_pair_items_by_their_order(x, y):
    x[x > 0] = y[y > 0] * 2


@like_python((np.arange(-40, 40),))
def test_items_that_are_left_out_do_no_harm(k):
    k[k != 0] = 100 // k[k != 0]
    return (k[k > 0] ** k[k > 0].min()).prod(), (k[k > 0] > 0).all()


@like_python((rand(3, 200),), (rand(3, 200) - 2.5,), (rand(3, 200) - 9,))
def test_sparse_masks_and_whole_blocks(x):
    x[x > 1] = np.cumsum(x[x > 1])
    return np.nonzero(x > 0), x[x[:, 0] > 0]


def test_the_gradient_sees_no_item_that_is_left_out():
    def loss(x):
        y = x.copy()
        y[x > 0] = np.sqrt(x[x > 0])
        return y.sum() + np.log(x[x > 0]).sum()

    x = rand(70)
    want = np.where(x > 0, 0.5 / np.sqrt(abs(x)) + 1 / x, 1)
    np.testing.assert_allclose(barejax.grad(loss)(x), want)


def test_examples_share_a_mask():
    def mapped(xs, y):
        return jax.vmap(lambda x: jnp.cumsum(x[y > 0]).sum())(xs)

    xs, y = rand(4, 20).astype(np.float32), rand(20).astype(np.float32)
    np.testing.assert_allclose(barejax.jit(mapped)(xs, y), xs[:, y > 0].cumsum(1).sum(1), 1e-5)
