"""A function that raises leaves in its arguments what it had stored by then."""

import numpy as np
import pytest
from against_python import rand

import barejax

LINE = rand(300)


def raises_and_leaves(fn, *args, **options):
    """Checks that `fn` raises as in Python, and leaves the same in its arguments."""
    outcomes = []
    for function in (fn, barejax.jit(fn, x64=True, **options)):
        own = [np.copy(x) if np.ndim(x) else x for x in args]
        with pytest.raises((ValueError, IndexError)) as caught:
            function(*own)
        outcomes.append((caught.type, own))
    np.testing.assert_equal(*outcomes)


def before_a_raise(status, x):
    status[0] = 7
    if x < 0:
        raise ValueError("negative")
    status[0] = 8


def only_on_the_path_that_raises(status, x):
    if x < 0:
        status[1] = 7
        raise ValueError("negative")


def always_raises(status, x):
    status[0] = x
    raise ValueError("always")


def later_stores_stay_out(status, x):
    later = np.sin(np.arange(len(status)) * x)
    if later.sum() * x * x > -1e9:
        raise ValueError("early")
    status[:] = later


def whole_stores(status, x):
    status[:] = status * 2
    if x < 0:
        raise ValueError("negative")
    status[:] = status + 1


def runs_off_the_end(status, x):
    for i in range(len(status) - int(x)):
        status[i] = status[0] % 3 + i


def stencil_in_two_buffers(status, x):
    for t in range(100):
        status[1:] = status[:-1] * 0.5 + 1
        if t + x > 1:
            raise ValueError(f"stop at {t}")


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("shapes", ["static", ("n", None)])
@pytest.mark.parametrize(
    "fn",
    [
        before_a_raise,
        only_on_the_path_that_raises,
        always_raises,
        later_stores_stay_out,
        whole_stores,
        stencil_in_two_buffers,
    ],
)
def test_a_raise_keeps_the_stores_before_it(fn, size, shapes):
    raises_and_leaves(fn, np.arange(float(size)), -1.0, shapes=shapes)


def test_an_index_error_keeps_the_stores_before_it():
    raises_and_leaves(runs_off_the_end, np.zeros(300), -1.0)


def test_a_raise_keeps_the_stores_to_swapped_arguments():
    def relax(a, b, n):
        for t in range(n):
            b[t] = a[t] + 1
            a, b = b, a
            assert_is_early(t)

    def assert_is_early(t):
        if t > 2:
            raise ValueError("late")

    raises_and_leaves(relax, LINE, -LINE, 9)
