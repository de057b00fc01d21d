"""Each way to cut, pack and block a product, at sizes that leave ragged ends."""

import numpy as np
import pytest
from against_python import rand

import barejax


def whole_numbers(*shape, dtype=np.float64):
    return np.round(2 * rand(*shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "terms", "columns"), [(3, 301, 2500), (70, 403, 901), (401, 130, 203)]
)
def test_a_layer(rows, terms, columns, dtype):
    def layer(x, w, v):
        return np.maximum(x @ w + 1, 0), x @ v.T

    shapes = (rows, terms), (terms, columns), (columns, terms)
    given = [whole_numbers(*shape, dtype=dtype) for shape in shapes]
    for got, want in zip(barejax.jit(layer)(*given), layer(*given)):
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_gram_matrix_is_half_the_work():
    def grams(x, y):
        return x.T @ x, y @ y.T, x.T @ y.T

    x, y = whole_numbers(70, 211), whole_numbers(211, 70)
    compiled = barejax.jit(grams)
    for got, want in zip(compiled(x, y), grams(x, y)):
        np.testing.assert_array_equal(got, want)
    assert compiled.lower(x, y).as_text("mlir").count("linalg.matmul") > 3


@pytest.mark.parametrize("shapes", ["static", ("n, m",)])
def test_a_stencil_on_padding_has_its_border_right(shapes):
    def blur(x):
        wide = np.pad(x, ((2, 1), (3, 2)), constant_values=7)
        return wide[:-3, :-5] + wide[3:, 5:] * wide[1:-2, 4:-1]

    compiled = barejax.jit(blur, shapes=shapes)
    for shape in ((67, 45), (2, 3000), (900, 4), (1, 1)):
        np.testing.assert_array_equal(compiled(x := whole_numbers(*shape)), blur(x))
