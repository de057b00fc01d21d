"""`try` around code that raises at run time takes the paths that Python takes."""

import math

import numpy as np
import pytest
from against_python import as_python, rand, refused

import barejax

X = rand(8)


@as_python((X, 3), (X, 8), (X, -9))
def test_an_index_out_of_range(x, i):
    try:
        value = x[i] + x[i + 1]
    except IndexError:
        value = x[0]
    return value


@as_python((X, 2), (X, 6), (X, 20))
def test_what_was_done_before_stays_done(x, i):
    stage = 0
    try:
        x[0], stage = 5.0, 1
        x[i] = 7.0
        stage = 2
        x[i + 2] = 9.0
    except IndexError:
        stage += 10
    else:
        stage += 100
    finally:
        print("stage", stage)
    return stage


@as_python((X,), (abs(X),))
def test_in_a_loop(x):
    total, failures = 0.0, 0
    for value in x:
        try:
            total += math.sqrt(value) + 1 / int(value)
        except ValueError:
            failures += 1
            continue
        except ZeroDivisionError:
            failures += 10
        total += 1
    return total, failures


@as_python((X, 3), (X, 30), (X, 0))
def test_out_of_nested_loops_and_helpers(x, n):
    def add(totals, i):
        shifted = x[i] * 2
        totals[i % 2] += shifted
        return shifted

    totals, count = np.zeros(2), 0
    try:
        for i in range(n):
            for j in range(i):
                count += int(add(totals, i + j) > 0)
        else:
            count = -count
    except LookupError:
        count += 1000
    return totals, count


class TooLargeError(Exception):
    pass


def checked(value):
    if value > 5:
        raise TooLargeError(value)
    if value < 0:
        raise AssertionError(f"{value} is negative")
    return value


@as_python((3,), (9,), (-2,))
def test_the_exception_has_its_values(n):
    try:
        return checked(n)
    except TooLargeError as error:
        return -error.args[0]
    except AssertionError as error:
        print("caught:", error)
        raise


@as_python((3, 1), (9, 1), (3, 0), (9, 0), (-1, 1))
def test_nested_ones(n, divisor):
    result = 0
    try:
        try:
            result = checked(n) // divisor
        except ZeroDivisionError:
            result = checked(2 * n)
        finally:
            result += 100
    except TooLargeError:
        result = -result
    return result


@as_python((np.array([4, 7, 4, 4, 9]),))
def test_a_missing_key(ids):
    counts = {}
    for key in ids:
        try:
            counts[key] += 1
        except KeyError:
            counts[key] = 1
    return counts


@as_python((np.eye(2),), (np.ones((2, 2)),))
def test_a_singular_matrix(a):
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return np.linalg.inv(a + np.eye(2))


@as_python((X, 5), (X, 12))
def test_a_generator_does_not_catch_its_consumers_exception(x, n):
    def roots():
        for value in x:
            try:
                root = math.sqrt(value)
            except (ValueError, IndexError):
                root = 0.0
            yield root

    total = 0.0
    try:
        for k, root in enumerate(roots()):
            total += root * x[k + n - 5]
    except IndexError:
        total = -total
    return total


def test_a_limit_of_ours_is_not_caught():
    def power(n):
        try:
            return 3**n
        except OverflowError:
            return 0

    with pytest.raises(OverflowError, match="64 bits"):
        barejax.jit(power)(50)


def test_a_gradient_follows_the_path_taken():
    def total(x):
        result = 0.0
        for value in x:
            try:
                result += math.log(value)
            except ValueError:
                result += value * value
        return result

    np.testing.assert_allclose(barejax.grad(total)(X), np.where(X > 0, 1 / X, 2 * X))


class Noting:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        print("left")


@refused(X, 3, match="from inside a `with`")
def test_a_with_in_between(x, i):
    try:
        with Noting():
            return x[i]  # here
    except IndexError:
        return x[0]


@refused(0.5, match="a JAX transformation")
def test_a_transformation_in_between(x):
    def root(v):
        if v > 0:
            return math.sqrt(v - 2)  # here
        return v

    try:
        return barejax.grad(root)(x)
    except ValueError:
        return -1.0
