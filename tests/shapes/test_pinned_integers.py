"""Integers that reshape a large array are compiled in, until they have had three values."""

import numpy as np
import pytest
from against_python import rand

import barejax


def column_sums(x, width, shift):
    return x.reshape(-1, width).sum(0) + shift


def test_two_versions_and_then_one_for_all():
    compiled, x = barejax.jit(column_sums), rand(6000)
    counts = []
    for shift, width in enumerate((10, 10, 20, 10, 30, 40, 50, 10)):
        np.testing.assert_allclose(compiled(x, width, shift), column_sums(x, width, shift))
        counts.append(sum(compiled.cache_info()[::2]))
    assert counts == [1, 1, 2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize(("size", "shapes"), [(600, "auto"), (6000, "static")])
def test_otherwise_one_version_serves_from_the_start(size, shapes):
    compiled = barejax.jit(column_sums, shapes=shapes)
    for width in (10, 20, 30):
        compiled(rand(size), width, 0)
    assert sum(compiled.cache_info()[::2]) == 1


def test_a_value_that_does_not_fit_raises_where_python_would():
    def marked(x, width):
        x[0] = 5
        return x.reshape(-1, width)

    x = np.zeros(6000)
    with pytest.raises(ValueError, match="cannot reshape") as caught:
        barejax.jit(marked)(x, width=7)
    assert x[0] == 5 and not isinstance(caught.value, barejax.Error)
