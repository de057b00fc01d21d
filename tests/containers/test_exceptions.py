"""What a caught exception holds, and what it cancels or leaves behind."""

import numpy as np
from against_python import as_python, refused

X = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
CALLS = (X, 4), (X, 1)


class Found(Exception):
    def __init__(self, where):
        super().__init__("found")
        self.where = where


class Stop(BaseException):
    pass


@as_python(*CALLS)
def test_exceptions_that_differ_only_in_an_attribute(x, n):
    try:
        for k, nm in enumerate("abc"):
            if x[k] == n:
                raise Found(k)
    except Found as f:
        return f.where
    return -1


@as_python(*CALLS)
def test_finally_cancels_a_return(x, n):
    try:
        try:
            return 1
        finally:
            x[n * 9]
    except IndexError:
        pass
    return 2


@as_python(*CALLS)
def test_finally_cancels_a_break(x, n):
    t = 0
    for i in range(n):
        try:
            try:
                break
            finally:
                x[n * 9]
        except IndexError:
            t += 1
    return t


@as_python(*CALLS)
def test_a_closure_that_outlives_its_call(x, n):
    fs = []

    def h():
        c = 2
        fs.append(lambda: c)
        x[n * 9]
        c = 3

    try:
        h()
    except IndexError:
        pass
    return fs[0]()


@as_python(*CALLS)
def test_a_base_exception(x, n):
    try:
        raise Stop
    except Stop:
        return n


@as_python(*CALLS)
def test_finally_for_a_base_exception(x, n):
    try:
        try:
            raise KeyboardInterrupt
        finally:
            x[0] = 9
    except BaseException:
        return n


@as_python(*CALLS)
def test_an_unbound_variable(x, n):
    try:
        y += 1  # noqa: F821
    except UnboundLocalError:
        y = n
    return y


@as_python(*CALLS)
def test_deleting_the_exception(x, n):
    e = 5
    try:
        {}[1]
    except KeyError as e:  # noqa: F811
        del e
    return n


@as_python(*CALLS)
def test_raising_an_exception_that_was_kept(x, n):
    err = None
    try:
        x[n * 9]
    except IndexError as e:
        err = e
    if err is not None:
        raise err


@as_python(*CALLS)
def test_a_search_inside_try(x, n):
    t = [[1, 2, 1] for _ in range(n)]
    t[0][1] = 5
    try:
        return t[n - 1].index(1, 1)
    except Exception:
        return -1


@as_python(*CALLS)
def test_a_union_inside_try(x, n):
    d = {n: 1}
    try:
        return len({1: 2} | d)
    except Exception:
        return -1


@as_python(*CALLS)
def test_a_loop_over_a_slice_inside_try(x, n):
    total = 0
    try:
        for value in x[:n]:
            total += x[value * 3]
    except IndexError:
        total = -total
    return total


@as_python(*CALLS)
def test_the_cause_is_kept(x, n):
    try:
        try:
            if n > 2:
                raise Found(n)
        except Found as found:
            raise ValueError("too many") from found
    except ValueError as error:
        return error.__cause__.where
    return 0


@refused(X, 4, match="of an exception, so it cannot be changed")
def test_a_list_in_an_exception_is_a_copy(x, n):
    path = [1]
    try:
        if n > 2:
            raise Found(path)
    except Found as found:
        found.where[0] = 5  # here
    return path
