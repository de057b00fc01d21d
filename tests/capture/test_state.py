"""Containers, objects and closures that branches and loops change."""

import array
import collections
import copy
import dataclasses
import enum
import functools
import typing
import weakref

import jax
import numpy as np
import pytest
from against_python import assert_like_python, like_python, rand, refused

import barejax


@like_python((2.0, 3), (-2.0, 0))
def test_dict_entries_and_list_slots(x, n):
    state = {"gain": 1, "history": [0.0, 0.0], "name": "a"}
    alias = state["history"]
    if x > 0:
        state["gain"] = 2.5
        state.update(name="a")
    for i in range(n):
        state["history"][0] += state["gain"]
        alias[1] = i
        scratch = [x]
        scratch.append(i)
        x = sum(scratch)
    return state["gain"], alias, x


@like_python(4, 0)
def test_nonlocal_in_called_functions(n):
    calls = total = 0

    def add(value):
        nonlocal calls, total
        calls += 1
        if value % 2:
            total += value / 2

    for i in range(n):
        add(i)
    return calls, total


class Base:
    def step(self, x):
        return x if x > 0 else 0.0


class Filter(Base):
    def __init__(self, x):
        self.__level = 0
        self.sign = 1 if x > 0 else -1

    @property
    def level(self):
        return self.__level if self.__level < 2 else 2

    def step(self, x):
        if x > self.__level:
            self.__level += super().step(x)

    def __call__(self, x):
        self.step(x)
        return self.level

    def __getitem__(self, k):
        return self.sign if k else 0

    def __add__(self, other):
        return max(self.level, other)


@like_python(rand(6), -rand(6))
def test_methods_and_attributes(x):
    smooth, total = Filter(x[0]), 0.0
    for v in x:
        total += smooth(v)
    return total, smooth[x[1] > 0], smooth + x[2]


@dataclasses.dataclass(slots=True)
class Particle:
    position: float
    bounces: int = 0


class Pair(typing.NamedTuple):
    low: float
    high: float

    def widened(self, v):
        return Pair(min(self.low, v), max(self.high, v))


@like_python(rand(6))
def test_objects_made_in_branches_and_loops(x):
    particle, pair = Particle(0.0), Pair(0, 0)
    for v in x:
        pair = pair.widened(v)
        if v > 0:
            particle = Particle(v, particle.bounces)
        particle.bounces += 1
    chosen = {"b": 1, "a": x[0]} if x[0] > 0 else {"a": 0, "b": 2}
    return particle.position, particle.bounces, pair, chosen


@like_python((rand(4), 3))
def test_a_window_of_fixed_length(x, n):
    recent = collections.deque([0.0, 0.0], maxlen=2)
    queue = [1.0, 2.0]
    for i in range(n):
        recent.append(x[i])
        queue.append(queue.pop(0) + x[i])
    return list(recent), queue


def scaled(fn):
    @functools.wraps(fn)
    def wrapper(x, *, by=2):
        return by * fn(x)

    return wrapper


@scaled
def ramp(x):
    return x if x > 0 else 0


@like_python(rand(3), -rand(3))
def test_decorators_partials_and_lambdas(x):
    half, double = (lambda v: v / 2 if v > 0 else v), (lambda v: v * 2 if v > 0 else v)
    return (
        functools.partial(ramp, by=3)(x[0]),
        list(map(half, x)),
        functools.reduce(lambda a, b: a if a > b else double(b), x),
        sorted(x, key=abs),
    )


class Grid:
    def __init__(self):
        self.cells = np.zeros(4)

    def mark(self, k):
        self.cells[k] += 1


@like_python(6)
def test_arrays_in_objects(n):
    grid = Grid()
    for i in range(n):
        grid.mark(i % 4)
    return grid.cells


class Phase(enum.Enum):
    REST = 0
    RISE = 2
    FALL = -1


@like_python(rand(7), rand(7, seed=1), -abs(rand(7)))
def test_enums_strings_and_functions_chosen_at_run_time(x):
    phase, word, total, counts = Phase.REST, "none", 0.0, {"none": 0, "up": 0, "down": 0}
    for v in x:
        match phase:
            case Phase.REST | Phase.FALL if v > 0:
                phase, word = Phase.RISE, "up"
            case Phase.RISE if v < 0:
                phase, word = Phase.FALL, "down"
        total += phase.value * (np.sin if v > 0 else ramp)(v) + len(word.upper())
        counts[word] += 1
    print(word, f"{phase.name:>6} {phase}", "odd" if counts["up"] % 2 else "even")
    if phase is Phase.REST:
        raise ValueError(f"still {word}")
    return total, counts


@like_python(rand(3))
def test_a_deep_copy_has_the_latest_writes(x):
    grid = Grid()
    grid.cells[0] = x[0]
    other = copy.deepcopy(grid)
    other.mark(1)
    ordered = x.copy()
    ordered.sort()
    return grid.cells, other.cells, ordered


@like_python(0, 3, 4)
def test_two_lists_that_swap(n):
    previous, row = [1, 0, 0], [0, 0, 0]
    for _ in range(n):
        row[0] = 1
        for j in range(1, 3):
            row[j] = previous[j - 1] + previous[j]
        previous, row = row, previous
    return previous


class Tally:
    def __init__(self):
        self.items = [0.0]

    def add(self, value):
        self.items[0] += value


def add_to(tally, value):
    tally.add(value)


ROUTES = {
    "method": lambda tally: tally.add,
    "partial": lambda tally: functools.partial(add_to, tally),
    "pytree partial": lambda tally: jax.tree_util.Partial(add_to, tally),
    "default": lambda tally: lambda v, tally=tally: tally.add(v),
    "weak reference": lambda tally: lambda v, ref=weakref.ref(tally): ref().add(v),  # noqa: B008
    "weak proxy": lambda tally: lambda v, ref=weakref.proxy(tally): ref.add(v),  # noqa: B008
    "view": lambda tally: lambda v, ts={0: tally}.values(): [t.add(v) for t in ts],  # noqa: B008
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_state_behind_another_object(route):
    def program(x):
        tally = Tally()
        add = route(tally)
        for v in x:
            if v > 0:
                add(v)
        return tally.items

    assert_like_python(program, [np.array([1.0, -2.0, 4.0])])


@pytest.mark.parametrize(
    "make",
    [lambda: array.array("d", [0]), lambda: np.zeros(1, object), lambda: collections.UserList([0])],
)
def test_container_that_cannot_be_followed(make):
    def program(x):
        container = make()
        if x > 0:
            container[0] = 1
        return container[0]

    with pytest.raises(barejax.Error, match="cannot be changed in a run-time branch"):
        barejax.jit(program)(-1.0)


@refused(1.0, match="the keys of a dict")
def test_order_of_a_dict(x):
    table = {"a": 1, "b": 2}
    if x > 0:
        table["a"] = table.pop("a")  # here
    return list(table.values())
