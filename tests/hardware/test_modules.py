"""Exported modules under Icarus: their answers, their cycles and their ports."""

import copy
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from export.programs import iterative_layer, normal
from hardware import controllers
from hardware.simulation import Module, beats_of

import barejax
from barejax.cli import main

F32, I32 = np.float32, np.int32


def check(module, fn, calls, stall=30, rtol=0.0):
    """Returns the cycles of the last call."""
    for call, arguments in zip(module.run(calls, stall), calls, strict=True):
        expected = fn(*copy.deepcopy(arguments))
        assert call.error == 0
        for actual, wanted in zip(call.results(expected), jax.tree.leaves(expected), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol, rtol * np.max(np.abs(wanted)))
    return call.cycles


def test_an_int8_policy_takes_a_cycle_for_each_weight_and_lane(tmp_path):
    calls, cycles = [(x,) for x in controllers.OBSERVATIONS], {}
    for lanes in (1, 8):
        module = Module(tmp_path, controllers.policy, *calls[0], lanes=lanes)
        check(module, controllers.policy, calls[1:])
        cycles[lanes] = check(module, controllers.policy, calls[:1], stall=0)
        assert cycles[lanes] == module.exported.cycles
        assert 8 * 4736 < module.exported.memory_bits < 10 * 4736
    assert 5 * cycles[8] <= cycles[1] < 1.1 * 4736


def test_a_while_loop_with_a_sine(tmp_path):
    arguments = abs(normal(8, 8)) / 8, abs(normal(8)), 0.2
    module = Module(tmp_path, iterative_layer, *arguments)
    check(module, iterative_layer, [arguments, (*arguments[:2], 9.0)], rtol=1e-5)
    assert module.exported.cycles is None and "depend on the data" in str(module.exported)


def _by_hand(w, x):
    out = np.zeros(len(w), x.dtype)
    for i in range(len(w)):
        for k in range(len(x)):
            out[i] += w[i, k] * x[k]
    return out


def _by_columns(w, x):
    out = np.zeros(len(w), x.dtype)
    for k in range(len(x)):
        out -= w[:, k] * x[k]
    return out


@pytest.mark.parametrize(("dtype", "lanes"), [(I32, 4), (F32, 1), (F32, 3)])
@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (lambda w, x: w @ x, [(21, 36), (36,)]),
        (lambda w, x: x @ w, [(36, 21), (36,)]),
        (lambda x: x @ x.T, [(7, 24)]),
        (lambda x, y: x @ y, [(900,), (900,)]),
        (_by_hand, [(21, 36), (36,)]),
        (_by_columns, [(21, 36), (36,)]),
    ],
)
def test_products_do_a_multiply_add_in_each_lane_and_cycle(tmp_path, fn, shapes, dtype, lanes):
    arguments = [np.round(9 * normal(*shape)).astype(dtype) for shape in shapes]
    module = Module(tmp_path, fn, *arguments, lanes=lanes)
    results = np.size(fn(*arguments))
    terms, beats = results * shapes[-1][-1], sum(x.size for x in arguments) + results
    assert check(module, fn, [arguments], stall=0) == module.exported.cycles
    assert module.exported.cycles < beats + terms / lanes + 2 * results + 70


def test_a_sum_of_python_integers_has_lanes(tmp_path):
    def dot(x, y):
        total = 0
        for k in range(len(x)):
            total += int(x[k]) * int(y[k])
        return total

    x, y = controllers.WEIGHTS[0].reshape(2, -1)
    assert check(Module(tmp_path, dot, x, y, lanes=8), dot, [(x, y)], stall=0) < 2.25 * len(x)


def test_state_stays_inside(tmp_path):
    module = Module(tmp_path, controllers.Pid().step, F32(0))
    check(module, controllers.Pid().step, [(x,) for x in controllers.ERRORS])


def test_updated_arguments_follow_the_results(tmp_path):
    def count(counts, values, key):
        for value in values:
            counts[value] += 1
        return jax.random.split(key)[1], counts.max() > 2

    arguments = np.ones(12, I32), np.array([3, 3, 3, 11, 0, 3], np.uint8), jax.random.key(5)
    (call,) = Module(tmp_path, count, *arguments).run([arguments])
    np.testing.assert_array_equal(call.beats, beats_of((count(*arguments), arguments[0])))


def _steps(n, table):
    assert n > 0, "it must be positive"
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps**5, table[steps]


def test_a_failure_gives_a_code_and_the_next_call_goes_on(tmp_path):
    table = np.arange(100, dtype=np.int8)
    module = Module(tmp_path, _steps, 1, table)
    codes = dict(re.findall(r"^//   (\d+): (\w+)", module.exported.files[0].read_text(), re.M))
    calls = module.run([(n, table) for n in (-4, 6, 27, 7)], stall=20)
    kinds = [codes.get(str(call.error)) for call in calls]
    assert kinds == ["AssertionError", None, "IndexError", None]
    assert [call.beats.tolist() for call in calls[:2]] == [[0, 0], [8**5, 8]]


def test_a_long_result_that_does_not_fit_gives_a_code(tmp_path):
    calls = [(np.full(3, x, I32),) for x in (-7, 2**30)]
    module = Module(tmp_path, lambda x: x.sum(), *calls[0])
    fits, overflows = module.run(calls)
    assert (fits.error, fits.beats.view(I32)[0]) == (0, -21)
    assert f"{overflows.error}: OverflowError" in module.exported.files[0].read_text()


def test_an_array_of_bounded_size(tmp_path):
    def positives(x):
        return np.cumsum(x[x > 0]).sum()

    calls = [(np.round(9 * normal(11)).astype(F32),) for _ in range(2)]
    check(Module(tmp_path, positives, *calls[0]), positives, calls)


def _prints(x):
    print(x)
    return x


def _selects(x):
    return x[x > 0]


def _recurs(n):
    return n if n < 2 else _recurs(n - 1) + _recurs(n - 2)


@pytest.mark.parametrize(
    ("fn", "example", "options", "words"),
    [
        (_prints, F32(0), {}, r"py:\d+: hardware cannot print\n    print\(x\)"),
        (_selects, normal(4), {}, r"py:\d+: .*depends on the data"),
        (_recurs, 3, {}, r"py:\d+: .*depends on the data"),
        (_selects, normal(4), {"shapes": ("n",)}, r"py:\d+: x has the type f32\[n\]"),
        (_recurs, 0.5, {}, r"py:\d+: n has the type f64"),
        (_recurs, np.int64(1), {}, r"py:\d+: n has the type i64"),
        (_recurs, 2**31, {}, r"py:\d+: the example for n, 2147483648, does not fit"),
        (lambda x: None, normal(0), {}, "nothing goes into"),
        (lambda x: x + 1, jax.ShapeDtypeStruct((2**24,), F32), {}, "limit for hardware"),
        (_selects, normal(4), {"lanes": 0}, "lanes is a whole number"),
        (_selects, normal(4), {"lanes": 2, "kind": "c"}, "for the kind 'verilog'"),
        (_selects, normal(4), {"name": "wire"}, "keyword of Verilog"),
    ],
)
def test_what_cannot_be_hardware_is_refused(tmp_path, fn, example, options, words):
    with pytest.raises(barejax.Error, match=words):
        barejax.export(fn, example, **{"name": "f", "out": tmp_path, "kind": "verilog"} | options)
    assert not list(tmp_path.iterdir())


def test_the_shipped_bench_and_the_command_line(tmp_path):
    (tmp_path / "model.py").write_text("def f(x, k):\n    return x * 1.5, k - 9\n")
    options = ["--arg", "f32[2]", "--arg", "i8", "--kind", "verilog", "--lanes", "2"]
    assert main(["build", f"{tmp_path}/model.py:f", *options, "-o", str(tmp_path)]) == 0
    tools.run(tools.program("iverilog"), "-g2005", "-o", "sim", "f_tb.v", "f.v", cwd=tmp_path)

    def shown(expected):
        inputs = [(F32([1, -3]), np.int8(2))] * len(expected)
        for name, values in (("in", inputs), ("out", expected)):
            (tmp_path / name).write_text("".join(f"{x:x}\r\n" for x in beats_of(values)))
        return tools.run("vvp", "sim", "+inputs=in", "+expected=out", "+stall=50", cwd=tmp_path)

    right = F32([1.5, -4.5]), np.int8(-7)
    text = shown([right, right])
    assert "out0[1] = -4.5" in text and "out1[0] = -7" in text and "call 2: error 0" in text
    assert text.endswith("PASS\n") and shown([right, right[::-1]]).endswith("FAIL\n")


def test_every_unit_passes_the_lint(tmp_path):
    def everything(x, k):
        whole = (k * k // (k | 1)).astype(F32)
        return jnp.sqrt(x / whole + x * x).astype(jnp.float64).sum().astype(F32) + (x @ x)

    Module(tmp_path, everything, normal(40), np.ones(40, I32), lanes=4, x64=True)
    tools.run(tools.program("verilator"), "--lint-only", "f.v", cwd=tmp_path)


def test_the_synthesised_netlist_gives_the_same_and_has_block_ram(tmp_path):
    weights = controllers.WEIGHTS[1][:, :16]

    def layer(x):
        return jnp.dot(x, weights, preferred_element_type=jnp.int32)

    calls = [(np.resize(x, 64),) for x in controllers.OBSERVATIONS[:2]]
    module = Module(tmp_path, layer, *calls[0], lanes=2)
    script = "synth_ice40 -top f; write_verilog -noattr f.v; stat"
    report = tools.run(tools.program("yosys"), "-p", script, "f.v", cwd=tmp_path)
    assert int(re.findall(r"SB_RAM40_4K +(\d+)", report)[-1]) >= 4  # Two banks each of x and ROM.
    cells = tools.run("yosys", "-q", "-p", "write_file /dev/stdout +/ice40/cells_sim.v")
    text = (tmp_path / "f.v").read_text()
    (tmp_path / "f.v").write_text(f"`define NO_ICE40_DEFAULT_ASSIGNMENTS\n{cells}\n{text}")
    check(module, layer, calls[:1])
