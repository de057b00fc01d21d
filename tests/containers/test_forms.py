"""A container or generator of Python's gets its run-time form wherever that is needed."""

from against_python import as_python, rand

X = rand(6)


@as_python((1.0,), (-1.0,))
def test_growing_set(x):
    parts = set()
    if x > 0:
        parts.add(1)
    return len(parts)


@as_python((X,))
def test_generator(x):
    def positive():
        for v in x:
            if v > 0:
                yield v

    return sum(positive())


@as_python((X,))
def test_filtered_comprehension(x):
    return {i: v for i, v in enumerate(x) if v > 0}


@as_python((1.0,), (-1.0,))
def test_try_around_a_run_time_raise(x):
    try:
        if x > 0:
            raise ValueError
    except Exception:
        x = 0.0
    return x


@as_python((1.0,), (-1.0,))
def test_list_that_depends_on_a_branch(x):
    a, b = [1.0], [2.0]
    chosen = a if x > 0 else b
    chosen[0] = 0.0
    return a


@as_python((3,), (1,))
def test_lists_that_become_one_on_a_later_trip(n):
    a, b, total = [1.0], [2.0], 0.0
    for _ in range(n):
        a[0] += 1
        total += b[0]
        b = a
    return total
