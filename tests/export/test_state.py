"""Exported functions keep state from call to call, as the Python that they come from does."""

import collections
import copy
import dataclasses
import functools
import random
import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export.c_programs import declared, fields, shown

import barejax

F32 = np.float32
STEPS = 60
SIGNAL = [F32(k * 37 % 23 - 11) / 8 for k in range(STEPS)]
MEANINGS = ["numpy", "jax"]


class Pid:
    def __init__(self):
        self.kp, self.integral, self.last, self.calls, self.is_warm = 2.0, 0, 0.5, 0, False

    def step(self, error):
        self.integral = min(max(self.integral + error, -1), 1)
        slope = error - self.last if self.is_warm else 0.0
        self.calls += 1
        if self.calls % 7 == 0:  # With the example's count, this branch is not taken.
            self.kp *= 0.5
        self.last, self.is_warm = error, True
        return self.kp * error + self.integral + slope


class Ring:
    def __init__(self, items):
        self.items, self.count = items, 0

    def step(self, x):
        self.items[self.count % len(self.items)] = x
        self.count += 1
        return sum(self.items)


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass(frozen=True)
class Frozen:
    level: float
    name: str = "tank"


class Nested:
    def __init__(self):
        self.at, self.tank, self.table = Point(1.0, 2.0), Frozen(0.5), {"a": [0.0, 1.0]}
        self.recent = collections.deque([0.0] * 3, maxlen=3)

    def step(self, x):
        self.at = Point(self.at.y, self.at.x / 2 + x)
        self.tank = dataclasses.replace(self.tank, level=self.tank.level + x)
        self.table = {"a": [self.table["a"][1], x]}
        self.recent.append(x)
        return self.at.x + self.tank.level + self.table["a"][0] + self.recent[0]


class Swapping:
    def __init__(self):
        self.front, self.back = np.arange(40, dtype=F32), np.ones(40, F32)

    def step(self, x):
        self.back[1:] = self.front[:-1] / 2 + self.back[1:] / 4
        self.back[0] = x
        self.front, self.back = self.back, self.front
        assert x < 100
        return self.front.sum() + 2 * self.back.sum()


class WithoutAxes:
    def __init__(self):
        self.steps, self.total = np.zeros((), np.int32), np.array(1, F32)

    def step(self, x):
        assert x < 100
        total, before = self.total, self.steps[()]
        for _ in range(self.steps % 3):
            total[...] = total / 2 + x
        if x > 0:
            self.steps += 1
        assert self.total < 100
        return self.total + self.steps - 2 * before


class Immutable:
    def __init__(self):
        self.mean = self.square = jnp.zeros(3)
        self.key = jax.random.key(5)

    def step(self, x):
        self.key, own = jax.random.split(self.key)
        self.mean = 0.9 * self.mean + x * jax.random.uniform(own, (3,))
        self.square += x * x
        return jnp.sum(self.mean + self.square)


class Noisy:
    def __init__(self):
        self.rng, self.other, self.level = np.random.default_rng(3), random.Random(4), 0.0
        self.other.gauss()  # A value is left over.

    def step(self, x):
        self.level = 0.5 * self.level + self.rng.normal() + self.other.gauss() + float(x)
        return self.level


def closure():
    count, history = 0, np.zeros(3, F32)

    def step(x):
        nonlocal count
        count += 2
        history[1:] = history[:-1]
        history[0] = x
        return count * history[2]

    return types.SimpleNamespace(step=step)


def module():
    names = {"TOTAL": np.ones(2, F32), "calls": 0, "CONFIG": {"gain": 1.0}}
    source = """def step(x):
        global calls
        calls += 1
        TOTAL[1:][0] += x
        CONFIG["gain"] *= 0.5
        return TOTAL.sum() * calls + CONFIG["gain"]"""
    exec(source, names)
    return types.SimpleNamespace(step=names["step"])


MAKERS = {
    "pid": Pid,
    "ring": lambda: Ring(np.ones(5, F32)),
    "without_axes": WithoutAxes,
    "module": module,
}
MORE_MAKERS = {
    "short_list": lambda: Ring([0.5] * 3),
    "long_list": lambda: Ring([0.5] * 40),
    "nested": Nested,
    "swapping": Swapping,
    "closure": closure,
}


def compare_steps(folder, makers, **options):
    lines, expected = [], []
    for name, make in makers.items():
        step = make().step
        barejax.export(step, F32(0), name=name, out=folder, **options)
        result = declared(folder, name, f"{name}_step").split()[-2]
        lines.append(f"""{{
            {name}_state state; {result} y; {name}_init(&state);
            for (int k = 0; k < {STEPS}; k++) {{
                float x = (k * 37 % 23 - 11) / 8.0f;
                OK((k % 2 ? {name}_step : {name}_step_unchecked)(&state, x, &y, ROOM));
                SHOW(y);
            }}
        }}""")
        expected.append([step(x) for x in SIGNAL])  # So the export must have changed nothing.
    for name, got, want in zip(makers, shown(folder, "".join(lines)).reshape(-1, STEPS), expected):
        np.testing.assert_allclose(got, want, 2e-5, 2e-5, err_msg=name)


@pytest.mark.parametrize("semantics", MEANINGS)
@pytest.mark.usefixtures("either_kind")
def test_steps_match_python(tmp_path, semantics):
    compare_steps(tmp_path, MAKERS, semantics=semantics)
    assert fields(tmp_path, "ring")[1] == "float items[5]"
    assert "float integral" in fields(tmp_path, "pid")  # It starts as an `int`.


@pytest.mark.sweep
@pytest.mark.parametrize("semantics", MEANINGS)
@pytest.mark.parametrize("name", MORE_MAKERS)
@pytest.mark.usefixtures("either_kind")
def test_more_kinds_of_state_match_python(tmp_path, name, semantics):
    compare_steps(tmp_path, {name: MORE_MAKERS[name]}, semantics=semantics)


@pytest.mark.sweep
@pytest.mark.parametrize("make", [Immutable, Noisy])
@pytest.mark.usefixtures("either_kind")
def test_random_numbers_go_on_from_the_export(tmp_path, make):
    compare_steps(tmp_path, {"noise": make})


@dataclasses.dataclass
class Filter:
    gain: float
    level: np.ndarray
    steps: int = 3


@pytest.mark.parametrize("semantics", MEANINGS)
@pytest.mark.usefixtures("either_kind")
def test_arguments_hold_state(tmp_path, semantics):
    def smooth(block, filter, state):
        filter.level = filter.level + filter.gain * (block - filter.level)
        filter.steps += 1
        state["sum"] += state["weight"] * block[0]
        block[:] = filter.level * state["sum"]

    given = np.ones(2, F32), Filter(0.25, np.array([1, 2], F32)), {"sum": 1.0, "weight": F32(2)}
    barejax.export(smooth, *given, name="smooth", out=tmp_path, semantics=semantics)
    assert declared(tmp_path, "smooth").endswith("float *state_sum, float state_weight")
    assert declared(tmp_path, "smooth", "smooth_step") == "smooth_state *state, float *block"
    got = shown(
        tmp_path,
        """smooth_state s; smooth_init(&s); s.state_weight = 3;
        for (int k = 0; k < 9; k++) {
            float block[2] = {1, -1};
            OK(smooth_step(&s, block, ROOM));
            SHOW(block[1]);
        }
        SHOW(s.filter_steps);
        SHOW(smooth_step(&s, s.filter_level, ROOM) == SMOOTH_BAD_POINTER);
        SHOW(smooth_step(NULL, (float *)room, NULL, 0) == SMOOTH_BAD_POINTER);""",
    )
    given[2]["weight"], expected = F32(3), []
    for _ in range(9):
        smooth(block := np.array([1, -1], F32), *given[1:])
        expected.append(block[1])
    np.testing.assert_allclose(got, [*expected, 12, 1, 1], 1e-5)


def test_a_returned_container_is_no_state(tmp_path):
    def advance(state, x):
        state["sum"] = state["sum"] + x
        return state

    barejax.export(advance, {"sum": F32(0)}, F32(0), name="f", out=tmp_path, kind="mlir")
    assert declared(tmp_path, "f") == "float state_sum, float x, float *sum"
    assert "f_state" not in (tmp_path / "f.h").read_text()


def test_zeros_take_no_flash_and_any_key_names_a_field(tmp_path):
    def mark(state, k):
        state["int"][k] = state["*/ ??/"][k] = 1

    state = {"int": np.zeros(5000, F32), "*/ ??/": jax.ShapeDtypeStruct((50, 2), F32)}
    state |= {"MARK_STACK_SIZE": np.complex64(2 - 3j), "θ": True, "empty": np.zeros((2, 0))}
    state |= {"mark_state": np.float16(1), "a b": np.int8(-4), "a_b": 2.5}
    assert barejax.export(mark, state, 0, name="mark", out=tmp_path).weight_bytes < 200
    got = shown(
        tmp_path,
        """static mark_state s; s.int_[7] = s.state[49][1] = 9; mark_init(&s);
        OK(mark_step(&s, 2, ROOM));
        SHOW(s.int_[7] + s.state[49][1]); SHOW(s.int_[2] + s.state[2][1]);
        SHOW(s.MARK_STACK_SIZE_2[1]); SHOW(s.theta); SHOW(s.a_b); SHOW(s.a_b_2);""",
    )
    assert got.tolist() == [0, 2, -3, 1, -4, 2.5]


def test_results_carry_their_names(tmp_path):
    @dataclasses.dataclass
    class Report:
        worst: float
        at: Point

    def control(x):
        parts = {"x": x, "int": x[x > 0], "int_capacity": x[0], "": x[1], "out0": x[2]}
        return x.sum(), parts, Report(x.max(), Point(x[0], x[1]))

    barejax.export(control, np.zeros(3, F32), name="f", out=tmp_path, kind="mlir")
    assert declared(tmp_path, "f").replace("float *", "") == (
        "const x, out0, out1, int_, int64_t int__capacity, int64_t *int__size, int_capacity, "
        "out0_out, x_out, worst, at_x, at_y"
    )


def changing(change, **attributes):
    holder = types.SimpleNamespace(**attributes)
    return lambda x: change(holder, x)


def grows(s, x):
    s.items.append(x)


def appears(s, x):
    s.new = x


def replaces(s, x):
    s.a = s.b + x


def joins(s, x):
    s.a[0] += x
    s.b = s.a


def stores(s, x):
    s.a[0] = s.b[0] + x


def views(s, x):
    s.a.reshape(1)[0] += x


SHARED = np.zeros(3)


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (changing(grows, items=[1.0]), "the length of"),
        (changing(appears), "new exists"),
        (changing(replaces, a=None, b=1.0), "is None before the call"),
        (changing(replaces, a=0.0, b=np.ones(2)), r"from float64\[\] to float64\[2\]"),
        (changing(joins, a=np.ones(2), b=np.ones(2)), "as one array"),
        (changing(stores, a=SHARED, b=SHARED[1:]), "shares memory with"),
        (changing(views, a=np.zeros(())), "view of another"),
        (functools.partial(replaces, types.SimpleNamespace(a=0.0, b=1.0)), "a constant"),
    ],
)
def test_what_c_cannot_keep_is_refused(tmp_path, fn, words):
    with pytest.raises(barejax.Error, match=words):
        barejax.export(fn, 1.0, name="f", out=tmp_path)


def test_a_plain_trace_loses_no_update(tmp_path):
    step = changing(replaces, a=0.0, b=1.0)
    with pytest.raises(barejax.Error, match='capture="trace"'):
        barejax.export(step, 1.0, name="f", out=tmp_path, capture="trace")


class Kalman:
    def __init__(self):
        self.x, self.P = np.array([1, 0], F32), np.eye(2, dtype=F32)
        self.F, self.updates = np.array([[1, 0.1], [0, 1]], F32), 0

    def predict(self, u):
        assert u < 50, "too hard"
        self.x = self.F @ self.x + u
        self.P = self.F @ self.P @ self.F.T + F32(0.01) * np.eye(2, dtype=F32)

    def update(self, z):
        assert z < 50, "too far"
        gain = self.P[:, 0] / (self.P[0, 0] + F32(0.5))
        self.x += gain * (z - self.x[0])
        self.P -= np.outer(gain, self.P[0])
        self.updates += 1

    def report(self):
        return {"position": self.x[0], "spread": F32(1 / self.updates) * self.P[0, 0]}

    def reset(self):
        self.updates = 0


@pytest.mark.usefixtures("either_kind")
def test_functions_share_the_state_of_their_object(tmp_path):
    kf = Kalman()
    # The readers come first, and with the example's count `report` would raise.
    functions = {"report": kf.report, "reset": kf.reset}
    functions |= {"predict": (kf.predict, F32(0)), "update": (kf.update, F32(0))}
    barejax.export(functions, name="kf", out=tmp_path)
    assert sorted(fields(tmp_path, "kf")) == ["float P[2][2]", "float x[2]", "int64_t updates"]
    got = shown(
        tmp_path,
        f"""kf_state s; float position, spread; char w[KF_WORKSPACE_SIZE + 1]; kf_init(&s);
        for (int k = 0; k < {STEPS}; k++) {{
            if (k == 20) OK(kf_reset(&s, w, sizeof w));
            OK(kf_predict_unchecked(&s, 0.125f, w, sizeof w));
            OK(kf_update(&s, (k * 37 % 23 - 11) / 8.0f, w, sizeof w));
            OK(kf_report(&s, &position, &spread, w, sizeof w));
            SHOW(position); SHOW(spread);
        }}
        SHOW(kf_error(kf_predict(&s, 99, ROOM))[20]); SHOW(kf_error(kf_update(&s, 99, ROOM))[20]);
        """,
    )
    expected = []
    for k, z in enumerate(SIGNAL):
        if k == 20:
            kf.reset()
        kf.predict(F32(0.125))
        kf.update(z)
        expected += kf.report().values()
    np.testing.assert_allclose(got, [*expected, ord("h"), ord("f")], 1e-4, 1e-5)


@pytest.mark.usefixtures("either_kind")
def test_an_example_is_shared_with_functions_that_close_over_it(tmp_path):
    state = {"gain": 2.0, "pair": (0.0, np.zeros(2))}
    bins, twin = state["pair"][1], copy.deepcopy(state)

    def add(s, x):
        s["pair"][1][0] += x
        s["pair"] = s["pair"][0] + s["gain"] * x, s["pair"][1]
        print(x)

    def peek():
        return state["gain"] * state["pair"][0]

    functions = {"peek": peek, "first": lambda: bins[0], "add": (add, state, 0.0)}
    functions["other"] = (
        barejax.jit(lambda s, v: s["gain"] * v.sum(), shapes=(None, "n")),
        twin,
        bins,
    )
    barejax.export(functions, name="lib", out=tmp_path)
    assert "int64_t n, double s_gain" in declared(tmp_path, "lib", "lib_other")
    got = shown(
        tmp_path,
        """lib_state s; double y; lib_init(&s); s.gain = 3; lib_set_print(NULL, NULL);
        OK(lib_add(&s, 5, ROOM) || lib_peek(&s, &y, ROOM));
        SHOW(y);
        OK(lib_first(&s, &y, ROOM));
        SHOW(y);""",
    )
    assert got.tolist() == [45, 5]


def test_state_that_a_reader_holds_as_a_constant_is_refused(tmp_path):
    counts = np.zeros(2)

    def count():
        counts[0] += 1

    with pytest.raises(barejax.Error, match="changes from call to call"):
        barejax.export({"get": lambda x=counts: x[0], "count": count}, name="f", out=tmp_path)


@pytest.mark.usefixtures("either_kind")
def test_a_call_that_may_be_made_again_changes_no_state(tmp_path):
    s = types.SimpleNamespace(calls=0, sums=np.zeros(2))

    def positive(x):
        s.calls += 1
        s.sums[1] += x.sum()
        return x[x > 0]

    barejax.export(positive, np.ones(4), name="f", out=tmp_path, shapes=("n",))
    body = """f_state s; double x[3] = {1, 2, 3}, y[3]; int64_t size; f_init(&s);
        for (int room_for = 2; room_for < 4; room_for++) {
            SHOW(f_step(&s, 3, x, y, room_for, &size, ROOM) == F_RESULT_TOO_LARGE);
            SHOW(s.calls); SHOW(s.sums[1]);
        }"""
    assert shown(tmp_path, body).tolist() == [1, 0, 0, 0, 1, 6]


def test_a_field_has_one_type(tmp_path):
    pid = Pid()
    functions = {"step": (pid.step, F32(0)), "count": lambda: jnp.sin(pid.calls)}
    with pytest.raises(barejax.Error, match=r"(?s)i64 in f_step and i32 in f_count.*semantics="):
        barejax.export(functions, name="f", out=tmp_path)


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ([], {}, "at least one"),
        (["init"], {}, "second meaning of f_init"),
        (["a", "a_unchecked"], {}, "second meaning of f_a_unchecked"),
        *(([key], {}, "cannot name a function") for key in ("", "a b", "t", 3)),
        *((["a"], {"kind": x}, "holds one function") for x in ("wasm", "executable", "mlir")),
        (["a"], {"shapes": ("n",)}, "barejax.jit"),
    ],
)
def test_bad_libraries_are_refused(tmp_path, keys, options, words):
    with pytest.raises(barejax.Error, match=words):
        barejax.export(dict.fromkeys(keys, lambda: 1), name="f", out=tmp_path, **options)
