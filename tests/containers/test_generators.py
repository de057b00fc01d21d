"""Generators whose control flow depends on the data give Python's items, in Python's order."""

import functools
import itertools

import numpy as np
import pytest
from against_python import as_python, rand, refused

import barejax

X, Y = rand(40), rand(40, seed=1)
INPUTS = (X, 7), (Y, 0), (-abs(X), 3)


def crossings(signal):
    for i in range(1, len(signal)):
        if signal[i - 1] < 0 <= signal[i]:
            yield i


def collatz(n):
    while n > 1:
        yield n
        n = 3 * n + 1 if n % 2 else n // 2
    yield 1


def primes():
    n = 2
    while True:
        if all(n % k for k in range(2, n)):
            yield n
        n += 1


def noisy(n):
    for i in range(n):
        print("making", i)
        yield i
    print("done")


@as_python(*INPUTS)
def test_a_loop_takes_each_item(x, n):
    last, count = -1, 0
    for i in crossings(x):
        last, count = i, count + 1
    return last, count


@as_python(*INPUTS)
def test_break_continue_and_else(x, n):
    total = 0
    for value in collatz(n + 20):
        if value % 3 == 0:
            continue
        if value == 2 * n + 20:
            break
        total += value
    else:
        total = -total
    return total


@as_python(*INPUTS)
def test_a_return_from_an_endless_one(x, n):
    for p in primes():
        if p > 10 * n:
            return p
    return 0


@as_python(*INPUTS)
def test_builtins_take_one(x, n):
    return (
        sum(collatz(n + 1)),
        list(crossings(x)),
        max(crossings(x), default=-1),
        any(i > 30 for i in crossings(x)),
        next(crossings(x), -1),
        16 in collatz(n + 1),
        np.fromiter(crossings(x), int),
        sorted(collatz(n + 1)),
    )


@as_python(*INPUTS)
def test_generators_in_a_row(x, n):
    def doubled(items):
        for item in items:
            yield item
            yield 2 * item

    def both():
        yield from doubled(crossings(x))
        yield from range(n)

    odd = (item for item in both() if item % 2)
    return [k * item for k, item in enumerate(map(lambda v: v + 1, odd), 1)]


@as_python(*INPUTS)
def test_itertools(x, n):
    return (
        list(itertools.islice(primes(), 1, n, 2)),
        list(itertools.takewhile(lambda p: p < 3 * n, primes())),
        list(itertools.dropwhile(lambda v: v < 0, x)),
        list(filter(lambda v: v > 1, x)),
        list(itertools.chain(crossings(x), [5], range(n))),
        [b - a for a, b in itertools.pairwise(crossings(x))],
        list(itertools.accumulate(collatz(n + 1))),
        functools.reduce(lambda a, b: a ^ b, collatz(n + 1)),
    )


@as_python((2,), (0,), (5,))
def test_no_item_is_made_that_python_would_not_make(n):
    total = 0
    for a, b in zip(range(3), noisy(n)):
        total += a * b
    for a, b in zip(noisy(n), [4, 5, 6]):
        total += a * b
    for a in itertools.islice(noisy(n), 2):
        total += a
    return total


@as_python(*INPUTS)
def test_both_sides_see_each_others_stores(x, n):
    def peaks():
        for i in range(len(x) - 1):
            if x[i] > 0:
                yield i
                x[i] -= 1

    for i in peaks():
        x[i + 1] += 0.3 * x[i]


@as_python(*INPUTS)
def test_views_come_through(x, n):
    def windows(width):
        start = 0
        while start + width <= len(x):
            yield x[start : start + width]
            start += width

    for window in windows(n + 1):
        window -= window.mean()


@as_python((4,), (0,))
def test_finally_runs_at_a_break(n):
    def counted():
        try:
            yield from range(n)
        finally:
            print("closed")

    for i in counted():
        if i == 2:
            break
    print("after")


@as_python((3,))
def test_a_spent_one_gives_nothing(n):
    items = collatz(n)
    return sum(items), sum(items)


@refused(5, match="only one loop")
def test_it_cannot_be_resumed(n):
    items = collatz(n)
    first = next(items)
    return first + next(items)  # here


@refused(5, match="`zip` can join")
def test_two_cannot_run_in_step(n):
    return [a * b for a, b in zip(collatz(n), primes())]  # here


@as_python((X,))
def test_a_static_one_is_still_pythons(x):
    def scaled():
        factor = 1.0
        while True:
            factor = (yield x * factor) or factor

    items = scaled()
    return next(items), items.send(2.0), next(items), tuple(v for v in x[:3])


def test_a_long_one_stays_a_loop():
    def total(x):
        result = 0.0
        for value in (x[i % 40] * i for i in range(100_000)):
            result += value
        return result

    compiled = barejax.jit(total)
    assert compiled(X) == pytest.approx(total(X))
    assert len(compiled.lower(X).as_text("jaxpr").splitlines()) < 200


def test_a_gradient_goes_through_one():
    def energy(x):
        return sum(x[i] ** 2 for i in crossings(x))

    expected = np.zeros(40)
    expected[list(crossings(X))] = 2 * X[list(crossings(X))]
    np.testing.assert_allclose(barejax.grad(energy)(X), expected)
