"""Vector code skips a costly side that no lane takes, and gives what Python gives."""

import re

import numpy as np
import pytest
from against_python import rand

import barejax


def piecewise(x, cut):
    y = np.empty(len(x))
    for i in range(len(x)):
        if abs(x[i]) < cut:
            y[i] = x[i] * x[i]
        elif x[i] > 0:
            y[i] = np.sinh(x[i]) ** 0.3
        else:
            y[i] = np.arctan(x[i]) * np.log(-x[i])
    return y


def within_a_cutoff(x, cut):
    """Two sums share the costly work."""
    y = np.zeros((2, 40))
    for i in range(40):
        for j in range(len(x)):
            if (d := abs(x[i] - x[j])) > cut:
                pull = np.exp(-d) * np.cos(d)
                y[0, i] += pull
                y[1, i] += pull * d
    return y


def masked(x, cut):
    x[x > cut] = np.sin(x[x > cut]) * np.exp(x[x > cut])
    return x


def used_by_both_sides(x, cut):
    wave, mask = np.sin(x), x > cut
    first = np.where(mask, np.exp(wave), wave)
    return first, np.where(mask, np.cos(first), 0), np.where(mask, np.exp(1j * x), 0)


def iterated(x, cut):
    y = np.zeros(len(x))
    for i in range(len(x)):
        v = abs(x[i])
        while v > 0.1:
            v = v * 0.5 if v < cut else np.log1p(v) * 0.5
            y[i] += v
    return y


@pytest.mark.parametrize("shapes", ["static", ("n", None)])
@pytest.mark.parametrize("fn", [piecewise, within_a_cutoff, masked, used_by_both_sides, iterated])
def test_every_share_of_lanes(fn, shapes):
    compiled, x = barejax.jit(fn, shapes=shapes), rand(2051)
    for cut in (0.0, 1.0, 2.5, 9.0):
        np.testing.assert_allclose(compiled(x.copy(), cut), fn(x.copy(), cut), 1e-11, 1e-13)


def test_a_vector_is_tested_only_before_costly_work():
    def tests(fn):
        text = barejax.jit(fn).lower(rand(5000)).as_text("llvm")
        return re.findall(r"bitcast <\d+ x i1> \S+ to i\d+|vector.reduce.or", text)

    assert tests(lambda x: np.where(x > 3, np.tanh(x), x))
    assert not tests(lambda x: np.where(x > 3, x * x, x))
