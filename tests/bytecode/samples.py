"""Hand-written functions. Each takes two small integers."""

# ruff: noqa: I001, RUF021, UP031

import contextlib
import functools
import math

import numpy as np

counter = 0
shadow = "global"


def nested_loops_with_else(a, b):
    found = []
    for i in range(a):
        for j in range(b):
            if i * j == 2:
                break
            if j == i:
                continue
            found.append((i, j))
        else:
            continue
        break
    else:
        found.append("exhausted")
    return found


def while_with_compound_test(a, b):
    while 0 < a < 9 and (b := b + 1) < 6 or a == -1:
        if b % 2:
            a += 2
            continue
        a += 3
    else:
        b = -b
    return a, b


def endless_loop_left_by_return(a, b):
    while True:
        a += 1
        for i in range(3):
            if a + i > 5 + b:
                return a, i


def loops_with_one_header(a, b):
    while True:
        while a < b:
            a += 2
        b += 1
        if b > 4:
            break
    return a, b


def operands_of_and_or(a, b):
    return a and b or -1, (a or b) and "x", a or b and a, not (a and b), not not a, not not a < b


def chained_comparisons(a, b):
    return a < b <= 2, 0 <= a + 1 < b + 1 < 4 != a, max(a, b < a < 3)


def conditionals_in_calls(a, b):
    return math.hypot(a if a > b else b, b or 7), "-".join([str(a) if b else "none", "z"])


def augmented_targets(a, b):
    x, box = np.arange(12).reshape(3, 4), contextlib.ExitStack()
    box.total = 1
    x[a % 3, 1:] += b if a else 2
    x[::2] *= a or 3
    x[1][b % 4] -= 1
    x[a:b] //= 2
    box.total <<= abs(a)
    return x.tolist(), box.total


def unpacking(a, b):
    (p, q), *rest, last = (a, b), 1, 2, 3
    x = [0, 0]
    a, b = b, a + b
    x[0], x[1], p = p, q, x[0]
    x[a % 2] = y = z = [*rest, *x, last]
    return a, b, p, y is z, (*rest, a), {*rest}, {"k": a, "j": b}


def star_calls(a, b):
    def show(*args, **kwargs):
        return args, kwargs

    pair, extra = (a, b), {"k": a}
    return show(*pair), show(1, *pair, 2, j=b, **extra), show(**extra, **{"not a name": 1})


def repeated_keyword(a, b):
    return dict(k=a, **{"k" if b else "j": b})


def comprehensions(a, b):
    i = "kept"
    grid = [[i * j for j in range(b) if j != 1] for i in range(a)]
    pairs = {i: j for i, row in enumerate(grid) for j in row if j or i if i < 3}
    once = {p + q for i in range(a) for p, q in [(i, b)]}
    total = sum((last := i) * b for i in range(abs(a) + 1))
    return i, grid, pairs, once, total, last, [f() for f in [lambda: i for i in range(b)]]


def generator_expressions_are_lazy(a, b):
    seen = []
    return any(seen.append(i) or i > a for i in range(9)), seen


def strings(a, b):
    return f"{a}", f"{a!r:>{abs(b) + 2}}|{b / 3:.2f}|{'é'!a}{{}}", f"{a=}", "%s %r" % (a, b)


def constants(a, b):
    return (-2) ** abs(a), -0.0, (1, (2.0, True)), [1, 2, 3], a in {1, 2}, b"x", ..., -1j, +a, ~b


def definitions(a, b):
    total = 0

    @functools.cache
    def add(x: int, /, y=a, *rest, scale: float = b or 2, **more) -> int:
        """Adds."""
        nonlocal total
        total += (x + y) * scale
        return total

    twice = lambda f, n=2: lambda x: f(x) * n if x else None
    return add(1), add(1), twice(add)(b), add.__annotations__, add.__doc__, total


def global_names(a, b):
    global counter
    shadow = "local"

    def inner():
        global shadow
        return shadow

    counter = a
    return counter, shadow, inner()


def unreachable_code_still_decides_scope(a, b):
    def empty():
        return
        yield

    if False:
        counter = 1
        shadow = 1
    return [shadow for shadow in empty()] if a else counter if b else shadow


def deletion(a, b):
    x = list(range(6))
    del x[a], x[:b]
    if b:
        del a
    return x, a


def imports(a, b):
    import os.path
    import os.path as path
    import math as m
    from math import floor, pi as half_turn

    return os.sep, path.sep, m.e, floor(half_turn * a)


def assertions(a, b):
    assert a != 1
    assert a < b or b, f"{a} and {b}"
    if a == 3:
        raise ValueError(a) from KeyError(b)
    return a


def match_values(a, b):
    match a:
        case 0 | 1:
            return "small"
        case math.inf | None:
            return "odd"
        case n if n > b:
            b = n
        case _:
            b = -1
    return b


def match_structures(a, b):
    match [(a, b), {"k": a, "j": b}, complex(a, b), [a, b, 7], "text"][a % 5]:
        case (0, y):
            return "pair", y
        case {"k": 1, **rest}:
            return rest
        case complex(imag=2.0, real=r) | float(r):
            return r
        case [first, *_, 7] if b:
            return first
        case str(text):
            return text


def managers(a, b):
    with contextlib.nullcontext((a, b)) as (x, y), contextlib.suppress(ZeroDivisionError):
        if x > 2:
            return "early"
        x //= y
    return x


def handlers(a, b):
    steps = []
    for i in range(3):
        try:
            steps.append([j for j in range(a // (b - i)) if j])
            if i == a:
                break
            [0][i]
        except ZeroDivisionError as error:
            steps.append(str(error))
            continue
        except LookupError:
            if a == 3:
                raise
        else:
            steps.append("fine")
        finally:
            steps.append(i)
    return steps


def loop_that_never_repeats(a, b):
    while True:
        for i in range(a):
            try:
                b //= i + b
            except ZeroDivisionError as error:
                b = str(error)
            except TypeError:
                pass
            return b
        a += 1


def generator(a, b):
    def inner():
        yield a
        return b

    for i in range(a):
        if (yield i) is None and i == b:
            return
    yield (yield from inner())


def make_closure():
    state = 0

    def closure(a, b):
        nonlocal state
        state = a
        return state + b

    return closure


class Base:
    def scale(self, a):
        return 2 * a


class Derived(Base):
    def __init__(self):
        self.__offset = 5

    def scale(self, a):
        return super().scale(a) + self.__offset
