"""Arguments as people pass them, results as Python has them, and updates that are never lost."""

import collections
import dataclasses
import enum
import json
import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_python import assert_as_undecorated

import barejax


@dataclasses.dataclass
class Body:
    position: np.ndarray
    mass: float
    steps: int = 0
    name: str = "moon"


class Point(NamedTuple):
    x: float
    y: np.ndarray


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


def push(body, force):
    body.position += force / body.mass
    body.steps += 1
    return body.name, body.position.sum()


def test_a_dataclass_is_compiled_once_and_changed_in_place():
    calls = [(Body(np.full(3, k + 0.0), k + 1.0, k), np.ones(3)) for k in range(5)]
    assert assert_as_undecorated(push, calls).cache_info().compiles == 1


def test_a_dataclass_is_differentiated():
    def energy(body):
        return body.mass * (body.position**2).sum()

    slope = barejax.grad(energy)(Body(np.float64([1, 2]), 3.0))
    assert (slope.position.tolist(), slope.mass) == ([6, 12], 5)


def test_other_objects_as_arguments():
    def mixed(point, mode, text, function, nothing, space):
        scale = 2 if mode is Mode.FAST and nothing is None else 3
        return function(point.y) * point.x * scale + len(text) + space.shift, text.upper()

    calls = [
        (Point(2.0, np.ones(2)), mode, text, function, None, types.SimpleNamespace(shift=shift))
        for mode, text, function, shift in [
            (Mode.FAST, "ab", np.sqrt, 1.0),
            (Mode.EXACT, "ab", np.sqrt, 1.0),
            (Mode.EXACT, "abc", lambda y: y + 1, 2.0),
            (Mode.FAST, b"abc", abs, 3.0),
        ]
    ]
    assert_as_undecorated(mixed, calls)


def test_a_new_closure_on_each_call_is_compiled_once():
    calls = [(np.ones(2), (lambda k: lambda y: k * y)(k + 0.5)) for k in range(5)]
    assert assert_as_undecorated(lambda x, g: g(x), calls).cache_info().compiles == 1


def bubble_sort(items):
    for end in range(len(items) - 1, 0, -1):
        for i in range(end):
            if items[i] > items[i + 1]:
                items[i], items[i + 1] = items[i + 1], items[i]
    return items[0]


@pytest.mark.parametrize("kind", [int, float])
def test_a_list_is_sorted_in_place(kind):
    draw = np.random.default_rng(0).integers
    calls = [([kind(x) for x in draw(99, size=n)],) for n in (3, 12, 200, 201, 202, 203, 500)]
    assert assert_as_undecorated(bubble_sort, calls).cache_info().compiles == 5


def test_containers_change_as_in_python():
    def change(table, rows, n):
        table["new"] = table.pop("z") * 2
        table["a"] += 1
        rows[0][1] = list(table)[0]
        for k in range(n):
            rows[1].append(k * k)
        return table

    def arguments(*keys):
        return dict.fromkeys(keys, 1.5), [[1, 2], [3]], 4

    f = assert_as_undecorated(change, [arguments("z", "b", "a"), arguments("a", "z", "b")])
    given = arguments("z", "b", "a")
    assert f(*given) is given[0]


def test_one_container_passed_twice():
    def bump(a, b):
        a[0] += 1
        return b[0]

    same = [1]
    assert_as_undecorated(bump, [([1], [1]), (same, same), ([1], [1])])


def test_one_array_passed_twice():
    def shift(source, target):
        for i in range(1, len(source)):
            target[i] = source[i - 1]
        return source.sum()

    x = np.arange(5.0)
    assert_as_undecorated(shift, [(x, x.copy()), (x, x), (x, x.copy()), (x, x)])


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[1:], a[:-1]),
        lambda a: (a[:-1], a[1:]),
        lambda a: (a, a.T),
        lambda a: (a[::-1], a[:]),
    ],
)
def test_views_of_one_array_that_overlap(views):
    def add(source, target):
        for i in range(len(source)):
            target[i, 1] += source[i, i]
        target += source

    want, got = np.arange(16.0).reshape(4, 4), np.arange(16.0).reshape(4, 4)
    f = barejax.jit(add)
    for _ in range(2):
        add(*views(want))
        f(*views(got))
        np.testing.assert_array_equal(got, want)


def test_results_have_pythons_types():
    def results(x, n, flag):
        numbers = n + 1, n / 2, flag, x[0] > 0, n > 0, x.sum(), x[0] * 1j, complex(n), 2**70
        made = {"z": Body(x * 2, 1.0), "a": collections.deque([n]), "set": {1}}
        return numbers, made, "small" if n < 3 else "large", None if flag else float(x[0])

    calls = [(np.float32([1, 2]), 2, True), (np.float32([1, 2]), 5, False)]
    f = assert_as_undecorated(results, calls)
    assert json.dumps(f(*calls[0])[0][:3]) == "[3, 1.0, true]"


def test_a_result_keeps_its_identity():
    def same(x):
        x[0] = 1
        y = x * 2
        return x, y, y, x[1:]

    x = np.zeros(3)
    first, second, third, tail = barejax.jit(same)(x)
    assert first is x and second is third
    tail[0] = 7
    assert x.tolist() == [1, 7, 0]


def test_an_update_in_place_follows_numpy():
    def add(x, y):
        x += y

    ones = np.ones(2)
    assert_as_undecorated(add, [(np.float32([1, 2]), ones), (np.int64([1, 2]), ones)])
    assert_as_undecorated(add, [(ones, np.ones((3, 2))), (np.uint8([1]), 300), (ones, [1, 2])])


def test_an_argument_without_axes_is_updated_or_refused():
    def bump(x):
        x += 1

    with pytest.raises(barejax.Error, match="without axes"):
        barejax.jit(bump)(np.array(1.0))


def clear_first(x):
    x[0] = 0


@pytest.mark.parametrize("semantics", ["numpy", "jax"])
def test_an_assignment_to_a_read_only_array_raises(semantics):
    x = np.ones(3, np.float32)
    x.flags.writeable = False
    with pytest.raises(ValueError, match=r"read-only|would be lost"):
        barejax.jit(clear_first, semantics=semantics)(x)


def test_an_assignment_that_jax_would_lose_is_refused():
    with pytest.raises(barejax.Error, match="would be lost") as caught:
        barejax.jit(clear_first)(jnp.ones(3))
    assert caught.value.location.excerpt() == "x[0] = 0"
    with pytest.raises(barejax.Error, match="would be lost"):
        jax.vmap(barejax.jit(clear_first))(np.ones((2, 3)))


def test_a_jax_array_serves_as_scratch_space():
    def running(x):
        total = 0.0
        for i in range(1, len(x)):
            x[i] += x[i - 1]
            total += x[i]
        return total

    assert barejax.jit(running)(jnp.ones(99)) == running(np.ones(99))


def kick(velocity, force):
    velocity += jnp.abs(force)  # here
    return force.sum()


def kick_often(velocity, force):
    for _ in range(100):
        velocity += jnp.abs(force)  # here


def kick_rows(velocity, force):
    for row in velocity[None]:
        row *= jnp.abs(force)  # here


def kick_copies(velocity, force):
    copies = [velocity * k for k in range(2)]
    for copy in copies:
        copy += force  # here
    return jnp.array(copies)


@pytest.mark.parametrize("fn", [kick, kick_often, kick_rows, kick_copies])
def test_an_update_that_jax_would_lose_is_refused(fn):
    with pytest.raises(barejax.Error, match="would be lost") as caught:
        barejax.jit(fn)(np.ones(3), np.ones(3))
    assert caught.value.location.excerpt().endswith("# here")


def test_an_update_that_is_used_keeps_jaxs_meaning():
    def step(x, v, state):
        v += 1
        x += jnp.sin(v)
        unused = x * 2
        unused += 1
        state["t"] += 1
        return x, state

    args = np.zeros(2), np.zeros(2), {"t": 0}
    jax.tree.map(np.testing.assert_allclose, barejax.jit(step)(*args), jax.jit(step)(*args))
    assert not args[0].any() and not args[1].any() and args[2] == {"t": 0}


def test_a_change_to_a_container_that_jax_would_lose_is_carried_out():
    def record(state, x):
        state["last"] = jnp.sum(x)

    state = {"last": 0.0}
    barejax.jit(record)(state, np.ones(3))
    assert state == {"last": 3}


def test_an_assigned_argument_keeps_its_bits_under_jax():
    def reset(clocks):
        clocks[0] = jnp.float32(1.7e9)

    f, exact = barejax.jit(reset), np.zeros(2)
    f(exact)
    assert exact.tolist() == [1.7e9, 0]
    with pytest.raises(barejax.Error, match="would be rounded to float32"):
        f(np.full(2, 1.7e9 + 10))


def joined(a):
    """Whether this is a view depends on all of the strides."""
    return a.reshape(-1)


@pytest.mark.parametrize("layout", [np.transpose, np.asfortranarray, lambda a: a[:, ::2], np.copy])
@pytest.mark.parametrize("flatten", [np.ravel, np.ascontiguousarray, joined])
def test_a_strided_argument_is_copied_where_numpy_copies_it(layout, flatten):
    def write(a):
        flat = flatten(a)
        flat[0] = -1
        a[-1] = -2
        return flat.sum()

    want, got = (layout(np.arange(15.0).reshape(3, 5)) for _ in range(2))
    f = barejax.jit(write)
    f(np.ones(got.shape))
    if flatten is joined and not got.flags.c_contiguous:
        with pytest.raises(barejax.Error, match="may or may not change"):
            f(got)
        return
    assert f(got) == write(want)
    np.testing.assert_array_equal(got, want)


def test_the_class_of_an_array_is_its_type():
    assert barejax.jit(lambda x: (2 * x).__class__ is np.ndarray)(np.ones(2))


def test_types_and_attributes_are_pythons_and_numpys():
    def about(a):
        names = "shape", "__len__", "dtype", "at", "is_integer"
        kinds = float, np.floating, np.ndarray
        found = [hasattr(a, name) for name in names], [isinstance(a, kind) for kind in kinds]
        return found, getattr(a, "ndim", -1), type(a).__name__

    assert_as_undecorated(about, [(1.5,), (np.float32(1),), (np.float64(1),), (np.ones(2),)])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_array_with_operators_of_its_own_is_refused():
    square, matrix = barejax.jit(lambda a: a * a), np.matrix([[1.0, 2], [3, 4]])
    assert square(np.asarray(matrix))[0, 1] == 4
    with pytest.raises(barejax.Error, match="is a matrix"):
        square(matrix)
    with pytest.raises(barejax.Error, match="operators of a matrix"):
        barejax.jit(lambda a: matrix * a)(np.eye(2))


def test_a_long_list_can_be_repeated():
    assert_as_undecorated(lambda items: 2 * items, [([float(k) for k in range(40)],)])


@pytest.mark.parametrize("big", [np.array([3 * 10**9]), np.int64(3 * 10**9), 3 * 10**9])
def test_a_transformation_from_outside_refuses_an_integer_that_it_would_cut(big):
    def scaled(a, count):
        return a * np.sum(count)

    with pytest.raises(barejax.Error, match="count holds 3000000000, which does not fit in int32"):
        jax.grad(barejax.jit(scaled))(1.0, big)
    assert jax.grad(barejax.njit(scaled))(1.0, big) == 3e9


def test_a_transformation_from_outside_refuses_to_round_what_it_assigns_to():
    def tick(a, clock):
        clock[0] += 1
        return a * clock[0]

    clock = np.array([1700000001.5])
    with pytest.raises(barejax.Error, match="would be rounded to float32"):
        jax.grad(barejax.jit(tick))(1.0, clock)
    jax.grad(barejax.njit(tick))(1.0, clock)
    assert clock.tolist() == [1700000002.5]
