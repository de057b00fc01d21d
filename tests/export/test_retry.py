"""A call that runs out of room leaves its updated arguments as they were, to be made again."""

import copy
import re
from contextlib import closing

import numpy as np
import pytest
from export import machines, tools

import barejax

TOO_SMALL, TOO_LARGE = 1, 2


def trail(totals, n):
    steps = [0]
    for i in range(n):
        totals[i % len(totals)] += 1
        steps.append(i)
    return steps[n // 2]


def shift(state, x):
    state += 1
    return x[x > state[0]]


def draw(n, rng):
    first = rng.integers(100)
    return first + np.sort(rng.integers(100, size=n))[n // 2]


def select_then_store(total, x):
    middle = np.sort(x[x > 0]).cumsum().sum()
    total[0] += middle


def halves(state):
    state *= 0.5
    return state[::2]


@pytest.fixture(scope="module", params=["host", "cortex-m4", "gcc"])
def machine(request, tmp_path_factory):
    machine = machines.machine_for(request.param, tmp_path_factory.mktemp("retry"))
    machine.add("trail", trail, np.zeros(5, np.int32), np.int32(0), shapes=("n", None))
    machine.add("shift", shift, np.zeros(300, np.int32), np.zeros(6, np.int32))
    with closing(machine.link()):
        yield machine


def test_every_workspace_gives_the_update_once_or_not_at_all(machine):
    before = np.arange(7, dtype=np.int32)
    after = before.copy()
    middle, codes = trail(after, 300), set()
    for size in (0, 27, 28, 100, 500, 1500, 3000, 20_000):
        outcome = machine.call("trail", [7], (before, np.int32(300)), np.int64(0), workspace=size)
        codes.add(outcome.code)
        np.testing.assert_array_equal(outcome.inputs[0], before if outcome.code else after)
        assert outcome.code or outcome.results == [middle]
    assert codes == {0, TOO_SMALL}


def test_a_result_that_does_not_fit_leaves_the_state_alone(machine):
    state, x = np.arange(300, dtype=np.int32), np.arange(6, dtype=np.int32)
    cramped = machine.call("shift", [], (state, x), x, capacity=3)
    assert cramped.code == TOO_LARGE
    np.testing.assert_array_equal(cramped.inputs[0], state)
    roomy = machine.call("shift", [], (state, x), x, capacity=4)
    assert roomy.results[0].tolist() == [2, 3, 4, 5]
    np.testing.assert_array_equal(roomy.inputs[0], state + 1)


def test_a_generator_is_put_back(tmp_path):
    rng = np.random.default_rng(5)
    machine = machines.Host("host", tmp_path).add("draw", draw, np.int32(1), rng).link()
    (words,), advanced = barejax.random_state(rng), copy.deepcopy(rng)
    expected = draw(1001, advanced)
    failed = machine.call("draw", [], (np.int32(1001), words), expected, workspace=2000)
    assert failed.code == TOO_SMALL
    again = machine.call("draw", [], failed.inputs, expected)
    assert again.results == [expected]
    np.testing.assert_array_equal(again.inputs[1], barejax.random_state(advanced)[0])


@pytest.mark.parametrize(
    ("fn", "others", "shapes", "copies"),
    [
        (shift, [np.zeros(6, np.float32)], None, True),
        (select_then_store, [np.zeros(6, np.float32)], None, False),
        (halves, [], ("n",), False),
    ],
)
def test_only_a_store_that_can_come_before_the_failure_costs_a_copy(
    fn, others, shapes, copies, tmp_path
):
    state = np.zeros(12345, np.float32)
    barejax.export(fn, state, *others, name="f", out=tmp_path, kind="llvm", shapes=shapes)
    into_workspace = r"memcpy[\w.]*\(ptr [^%]*%workspace,"
    assert bool(re.search(into_workspace, (tmp_path / "f.ll").read_text())) == copies


def test_an_executable_updates_and_prints_once(tmp_path):
    def noisy(totals, n):
        print("start", totals[0])
        return trail(totals, n)

    totals, n = np.zeros(3, np.int32), 1_000_000
    tools.program("cc")
    barejax.export(noisy, totals, np.int32(0), name="noisy", out=tmp_path, kind="executable")
    np.save(tmp_path / "totals.npy", totals)
    printed = tools.run(tmp_path / "noisy", tmp_path / "totals.npy", n, "-o", tmp_path)
    assert printed == "start 0\n"
    assert np.load(tmp_path / "totals.updated.npy").tolist() == [333_334, 333_333, 333_333]
