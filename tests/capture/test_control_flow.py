"""Branches, loops and jumps on run-time values mean what they mean in Python."""

import itertools

import jax.numpy as jnp
import numpy as np
from against_python import like_python, rand


@like_python(-3.0, 0.4, 2.0, 7.0)
def test_elif_and_early_return(x):
    if x < 0:
        return -x, 0
    elif x < 1:
        y = x * x
    else:
        if x > 5:
            return 5.0, 2
        y = 1
    return y + (1 if 0.2 < x <= 2 else -1), 1


@like_python((3, 5), (0, 5), (3, 0), (0, 0))
def test_boolean_operators_return_operands(a, b):
    return a or b, a and b, not a, (a and b) or 7, b != 0 and a // b > 0, (not a) + (not b)


@like_python((0, 10, 3), (10, 0, -3), (5, 5, 1), (2, 1, 1), (-4, 5, 4), (1, 5, 0))
def test_range_with_any_bounds(start, stop, step):
    total, i = 0, -99
    for i in range(start, stop, step):
        total = 3 * total + i
    return total, i, len(range(start, stop, step))


@like_python(1, 2, 13, 35, 49)
def test_break_continue_and_else(n):
    found = skipped = 0
    for d in range(2, n):
        if d % 2 == 0:
            skipped += 1
            continue
        if n % d == 0:
            found = d
            break
    else:
        found = -1
    while n > 3:
        n -= 4
        if n == 9:
            break
    else:
        skipped += 100
    return found, skipped, n


@like_python((rand(4, 5), 1.0), (rand(4, 5), 9.0))
def test_return_from_nested_loops(a, limit):
    for i, row in enumerate(a, start=1):
        for j in reversed(range(len(row))):
            if row[j] > limit:
                return i, j
    return -1, -1


@like_python(6, 27, 1)
def test_while_true_and_walrus(n):
    steps = 0
    while True:
        half = n // 2
        if n == 1:
            break
        n = 3 * n + 1 if n % 2 else half
        steps += 1
    while (rest := steps % 7) > 2:
        steps += 1
    if steps > 3 and (extra := steps * 2) > 20:
        rest += extra
    return steps, half, rest


@like_python((rand(5), rand(4, 2)))
def test_zip_enumerate_and_reversed(x, pairs):
    total = 0
    for k, (v, (p, q)) in enumerate(zip(reversed(x), pairs)):
        total = 0.5 * total + k * v + p - q
    for v, scale in zip(x, [1, 2.5]):
        total += v * scale
    return total, k


@like_python(0.3, 40.0)
def test_counting_without_end(x):
    for k in itertools.count(1):
        if k * k > x:
            return k


@like_python((0, 1), (1, 1), (2, 0), (3, 0), (9, 4))
def test_match(a, b):
    match a:
        case 0:
            y = 10
        case 1 | 2 if b:
            y = 20
        case other:
            y = other
    match a, b:
        case (2, 0):
            return -y
        case (_, k) if k > 3:
            return y * k
    return y


@like_python((rand(6), 4), (rand(6), 1), (rand(6), 0))
def test_reductions_over_comprehensions(x, n):
    return (
        sum(x[i] * x[j] for i in range(n) for j in range(i) if x[j] > 0),
        any(x[i] > 0.5 for i in range(n)),
        all([v > -1 for v in x]),
        max((abs(x[i]) for i in range(n)), default=-1.0),
        min(range(6), key=lambda i: x[i]),
        jnp.array([v if v > 0 else 0.0 for v in x]),
    )


@like_python(0, 3)
def test_empty_reduction_raises(n):
    return max(i * i for i in range(n))


@like_python((rand(5, 3), 5), (rand(5, 3), 1))
def test_variables_widen(rows, n):
    total, count, z = 0, False, 1
    for i in range(n):
        total = total + rows[i]
        count += rows[i, 0] > 0 and 2
        z = z * 1j
    return total, count, z


@like_python((rand(5), 5), (rand(5), 1))
def test_none_until_first_found(x, n):
    best = None
    for i in range(n):
        if best is None or x[i] < best:
            best = x[i]
        if i > 0:
            best = best + 0.01 * previous  # noqa: F821
        previous = x[i]  # noqa: F841
    return best


@like_python(1.0, -1.0)
def test_unbound_variable_raises(x):
    if x > 0:
        y = x
    return y + 1


@like_python(2.0, -2.0)
def test_temporaries_may_differ_in_shape(x):
    if x > 0:
        t = np.ones(3) * x
        y = t.sum()
    else:
        t = np.ones((2, 2))
        y = t[0, 0]
    return y


@like_python(0.1, 1.5, 30.0)
def test_break_from_a_loop_over_a_list(x):
    for position, limit in enumerate([1.0, 2.0, 4.0]):
        if x < limit:
            break
    else:
        position = -1
    return position


@like_python(0, 2, -1, 3)
def test_tables_with_a_run_time_index(k):
    slots = [1.0, 2.0, 3.0]
    slots[k] += 10
    return slots, ((1, 2), (3, 4), (5, 6))[k], {0: 1.5, 2: 2.5, -1: 0}[k], k in (2, 5)


@like_python(1.0, -1.0)
def test_try_around_constants(x):
    try:
        scale = {"a": 2}["b"]
    except KeyError:
        scale = 3
    finally:
        x = x + 0.5
    if x > 0:
        try:
            raise ValueError
        except ValueError:
            return x * scale
    return x


@like_python(2.0, -2.0)
def test_generators_and_constant_recursion(x):
    def halves(value, n):
        for _ in range(n):
            value = value / 2 if value > 0 else value
            yield value

    def power(base, n):
        if n == 0:
            return 1.0
        if base < 0:
            return -power(-base, n - 1)
        return base * power(base, n - 1)

    return list(halves(x, 3)), power(x, 3)


@like_python(rand(1, 3), rand(2, 3), rand(7, 3), shapes=("n, 3",))
def test_symbolic_sizes(x):
    total = np.zeros(3)
    for row in x:
        total += row
    for i in range(1, len(x)):
        total[i % 3] += x[i - 1, 0] / x.shape[0]
    if len(x) == 2:
        total = -total
    total += x[len(x) // 2] * {7: 2.0}.get(len(x), 1)
    return total, len(x) * 2 if x.shape[0] > 3 else 0, np.zeros(len(x)) + x[:, 0]
