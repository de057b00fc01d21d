"""What a differentiated function changes outside itself, changes as it does in Python."""

import copy
import dataclasses

import jax
import numpy as np
import pytest
from against_python import assert_identical

import barejax

X = np.array([0.5, -1.5, 2.0])
SCRATCH = np.zeros(3)


@dataclasses.dataclass
class Tank:
    level: float
    flows: np.ndarray
    counts: np.ndarray
    log: list


def tank():
    return Tank(0.5, X * 2, np.arange(2), [])


def count(x, state):
    state["n"] += 1
    state["last"] = x @ x
    return x @ x * state["n"]


def fill(x, tank):
    tank.level += x[0]
    tank.flows += x
    tank.log.append(x * 2)
    return tank.flows @ tank.flows * tank.level


def replace(x, tank):
    tank.flows = np.sin(x)
    tank.log = [tank.flows[1:], "done"]
    tank.flows[1] = 3
    return tank.flows @ x


def converge(x, log):
    while x @ x > 0.1:
        x = x * 0.5
        log.append(x @ x)
    return x @ x


def scale(x, numbers):
    numbers[3] = 2.5
    return sum(number * x[0] ** 2 for number in numbers)


@pytest.mark.parametrize(
    ("function", "state"),
    [
        (count, {"n": 1}),
        (fill, tank()),
        (replace, tank()),
        (converge, []),
        (scale, np.arange(40.0).tolist()),
    ],
)
def test_a_constant_argument_is_changed(function, state):
    compiled, own, pythons = barejax.value_and_grad(function), *map(copy.deepcopy, [state] * 2)
    for _ in range(3):
        ahead, behind = (function(X + h, copy.deepcopy(pythons)) for h in (1e-6, -1e-6))
        value, slope = compiled(X, own)
        np.testing.assert_allclose(value, function(X, pythons))
        np.testing.assert_allclose(slope.sum(), (ahead - behind) / 2e-6, rtol=1e-6)
        assert_identical(own, pythons)


@pytest.mark.every_jax
def test_globals_and_closures_are_changed():
    history, calls = [], 0

    def loss(x):
        nonlocal calls
        calls += 1
        SCRATCH[:] = x * 2
        history.append(x @ x)
        return SCRATCH @ SCRATCH

    slope = barejax.grad(loss)
    for k in range(1, 5):
        assert slope(k * X).tolist() == (8 * k * X).tolist()
        assert SCRATCH.tolist() == (2 * k * X).tolist()
    assert calls == 4 and history == [k * k * (X @ X) for k in range(1, 5)]


def test_changes_in_a_loop_and_a_second_derivative():
    def cube(a, state):
        state["n"] += 1
        state["seen"][0] = a
        return a**3

    curvature = barejax.grad(barejax.grad(cube))

    @barejax.jit
    def total(n, state):
        return sum(curvature(float(k), state) for k in range(n))

    state = {"n": 0, "seen": np.zeros(1)}
    assert total(4, state) == 36 and state["n"] == 4 and state["seen"] == [3]


def test_an_argument_is_differentiated_as_it_is_at_the_call():
    slope = barejax.grad(lambda x: x @ x)

    def program(x):
        x[0] = 7
        return slope(x)

    assert barejax.jit(program)(X.copy()).tolist() == [14, -3, 4]


def test_a_differentiated_argument_is_a_copy():
    def drain(tank):
        tank.counts[0] += 2
        tank.flows *= tank.counts[0]
        return tank.flows.sum()

    own = tank()
    assert barejax.grad(drain)(own).flows.tolist() == [2, 2, 2]
    assert_identical(own, tank())


def test_a_change_that_a_differentiated_argument_would_show_is_refused():
    def twice(a, b):
        b *= 2  # here
        return (a * a).sum()

    def in_dict(a, b):
        b["k"] = 2.0  # here
        return a["k"] ** 2

    y, table = X.copy(), {"k": 1.0}
    for function, a, b in (twice, y, y), (twice, y[:2], y[1:]), (in_dict, table, table):
        with pytest.raises(barejax.Error, match="shares memory with a differentiated") as caught:
            barejax.value_and_grad(function)(a, b)
        assert caught.value.location.excerpt().endswith("# here")
    with pytest.raises(barejax.Error, match="argument b, which shares memory with argument a"):
        jax.grad(barejax.njit(twice))(y, y)
    assert y.tolist() == X.tolist() and table == {"k": 1.0}


def squares(numbers):
    return sum(number * number for number in numbers)


@pytest.mark.parametrize("semantics", ["numpy", "jax"])
@pytest.mark.parametrize("length", [32, 33])
def test_a_long_list(length, semantics):
    numbers = np.arange(float(length)).tolist()
    slope = barejax.grad(squares, semantics=semantics)(numbers)
    assert type(slope) is list and slope == [2 * number for number in numbers]
    assert jax.grad(barejax.jit(squares, semantics=semantics))(numbers) == slope
    fit = barejax.jit(lambda p, data: squares([p - x for x in data]), semantics=semantics)
    want = -2 * sum(numbers)
    assert barejax.grad(fit)(0.0, numbers) == jax.grad(fit)(0.0, numbers) == want


def test_a_long_list_in_an_object_and_beside_the_result():
    own = dataclasses.replace(tank(), log=[1.5] * 40)
    slope, log = barejax.grad(lambda x: (squares(x.log) * x.level, x.log), has_aux=True)(own)
    assert (slope.level, slope.log, log) == (90, [1.5] * 40, own.log)


def test_a_long_list_of_integers_has_no_derivative():
    with pytest.raises(barejax.Error, match="real- or complex-valued inputs"):
        barejax.grad(lambda numbers: squares(numbers) * 0.5)([1] * 40)


def test_export_makes_a_change_an_in_out_parameter(tmp_path):
    def integrate(error, tank):
        tank.level += error
        return tank.level

    def in_array(error, tank):
        tank.flows[0] += error
        return tank.flows[0]

    for function in integrate, barejax.grad(integrate):
        barejax.export(function, 1.0, tank(), name="step", out=tmp_path)
        assert "double *tank_level" in (tmp_path / "step.h").read_text()
    assert barejax.export(in_array, 1.0, tank(), name="step", out=tmp_path).code_bytes > 0
