"""List comprehensions of run-time length, against plain Python."""

import numpy as np
from against_python import like_python, rand

X = rand(40)


@like_python((X, 5), (-abs(X), 0))
def test_lengths_and_filters_from_the_data(x, n):
    squares = [x[i] ** 2 for i in range(n)]
    pairs = [(i, j) for i in range(n) for j in range(i) if x[i] > x[j]]
    return np.array(squares), [v for v in x if v > 0], pairs, [2 * v for v in squares]


@like_python((X,))
def test_constant_ones_stay_lists(x):
    shifts = [lambda v: v + i for i in range(3)]
    return [[x[i] * j for j in range(i)] for i in range(4) if i != 2], [f(x[0]) for f in shifts]
