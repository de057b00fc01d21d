"""Writes through an array that a run-time branch or loop has chosen."""

import numpy as np
from against_python import like_python, rand

X = rand(6)
COUNTS = [(X, n) for n in range(5)]


@like_python(X, -X)
def test_alias_that_depends_on_a_branch(x):
    a, b = x * 1, x * 2
    chosen = a if x[0] > 0 else b
    chosen[0] = 0
    a[1] = 7
    return a, b, chosen, chosen is a


@like_python(X, -X)
def test_argument_that_may_have_been_replaced(x):
    y = x
    if x[0] > 0:
        y = x * 2
    y[0] = 0
    return y


@like_python(*COUNTS)
def test_buffers_in_a_list(x, n):
    buffers = [x, np.zeros(6)]
    for t in range(n):
        buffers[(t + 1) % 2][:] = buffers[t % 2][::-1] * 2
        buffers[t % 2][t] += 1
    return buffers[n % 2]


@like_python(*COUNTS, shapes=("n", None))
def test_swapped_buffers(now, n):
    following = np.zeros_like(now)
    for _ in range(n):
        for i in range(1, len(now)):
            following[i] = now[i] + now[i - 1]
        now, following = following, now
    return now


@like_python(*COUNTS)
def test_swap_that_a_break_skips(now, n):
    first, following = now, now.copy()
    for t in range(4):
        following[1:] = now[:-1] + first[t]
        if t == n:
            break
        now, following = following, now
    return now, following


@like_python(*COUNTS)
def test_arrays_made_on_different_trips_stay_apart(x, n):
    kept = x
    for t in range(n):
        made = np.ones(6)
        chosen = made if t % 2 else kept
        chosen[t] += 5
        kept = kept + made if t == 2 else made
    return kept


@like_python(X, -X)
def test_arrays_of_different_sizes(x):
    short = np.zeros(2)
    chosen = x if x[0] > 0 else short
    chosen[-1] = 3
    return short


@like_python(X, -X)
def test_view_that_depends_on_a_branch(x):
    chosen = x[:3] if x[0] > 0 else x[3:]
    chosen[0] = 0
    return x


@like_python((X, 3, 3), (X, 2, 3), (X, 0, 0))
def test_numpy_array_that_only_another_path_still_names(x, n, m):
    buffer = np.zeros(6, np.float32)
    if m > 2:
        for _ in range(6):
            if n == m:
                buffer[:] -= np.maximum(buffer, buffer[::-1]) + 1
            else:
                buffer = x + 1
    return buffer
