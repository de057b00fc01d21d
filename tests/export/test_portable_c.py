"""What is particular to the kind "c". The other tests of export run it as one more machine."""

import re
import runpy
from contextlib import closing

import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from export import machines, tools
from export.c_programs import shown
from export.programs import iterative_layer, normal
from hardware import controllers

import barejax
from barejax.emit import ops

F32 = np.float32


def source(folder, fn, *examples, **options):
    return barejax.export(fn, *examples, name="f", out=folder, kind="c", **options).files[0]


@pytest.mark.parametrize("standard", ["c99", "gnu99"])
def test_a_policy_and_a_controller_on_an_avr(tmp_path, standard):
    chip, pid = machines.Avr("avr", tmp_path, standard), controllers.Pid()
    chip.add("policy", controllers.policy, controllers.OBSERVATIONS[0])
    chip.add("pid", controllers.Pid().step, F32(0)).link()
    for x in controllers.OBSERVATIONS:
        expected = controllers.policy(x)
        np.testing.assert_array_equal(chip.call("policy", [], x, expected).results[0], expected)
    state = [pid.integral, pid.last]
    for error in controllers.ERRORS:
        outcome = chip.call("pid", [], [error, *state], F32(0))
        assert outcome.results[0] == pid.step(error)
        state = outcome.inputs[1:]
    data = tools.run(tools.program("avr-nm"), tmp_path / "all.elf")
    assert bool(re.search(r" [dD] policy_WEIGHTS_1", data)) == (standard == "c99")


def test_math_functions_and_symbolic_sizes_on_an_avr(tmp_path):
    def waves(x):
        return jnp.sin(x) * jnp.exp(-abs(x) / 1e4), jnp.sqrt(x * x).sum(), x[x > 0]

    x = np.array([0.5, -3, 7000.25, 11], F32)
    chip = machines.Avr("avr", tmp_path).add("f", waves, x, shapes=("n",)).link()
    for actual, wanted in zip(chip.call("f", [4], x, waves(x)).results, waves(x), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5)
    assert "size" in chip.call("f", [2**14], x, waves(x), workspace=64).message


def _doubles(x):
    return x.astype(np.float64).sum().astype(F32)


@pytest.mark.parametrize(
    ("fn", "size", "command", "words"),
    [
        (_doubles, 9, "avr-gcc -mmcu=atmega328p", r"test_portable_c.py:\d+ needs a double of 64"),
        (lambda x: x + 1, 10_000, "avr-gcc -mmcu=atmega328p", "40000 bytes"),
        (lambda x: x + 1, 9, "gcc -ffast-math", "Leave out -ffast-math"),
        (lambda x: x + 1, 9, "gcc -funsafe-math-optimizations", "Leave out -ffast-math"),
        (_doubles, 9, "gcc -fsingle-precision-constant", "single_precision_constants"),
        (lambda x: x + 1, 9, "gcc -mfpmath=387", "round to its own type"),
    ],
)
def test_a_machine_that_lacks_something_gets_an_error(tmp_path, fn, size, command, words):
    compiler, *flags = command.split()
    file = source(tmp_path, fn, np.zeros(size, F32))
    done = tools.attempt(tools.program(compiler), *flags, "-std=c99", "-fsyntax-only", file)
    assert done.returncode and re.search(words, done.stderr)


GAINS = np.array([3, -1, 4, 1, -5, 9, 2, 6, 5], F32)


def _drain(levels, rate):
    spilled = F32(0)
    for tank in range(len(levels)):
        flow = levels[tank] * rate
        if flow > 1:
            spilled += flow * GAINS[tank % 9]
    return spilled


def test_it_has_the_users_names_loops_and_lines(tmp_path):
    text = source(tmp_path, _drain, np.zeros(5000, F32), F32(0)).read_text()
    assert re.search(r"for \(\w+ tank = 0; tank < 5000; tank\+\+\)", text)
    assert "float flow = levels[tank] * rate;" in text and "float spilled = 0.0f;" in text
    assert re.search(r"/\* test_portable_c.py:\d+: if flow > 1: \*/", text)
    assert "const float f_GAINS[9] = {" in text
    assert "goto" not in text and str(tmp_path) not in text and len(text.splitlines()) < 200


def test_it_needs_no_heap_and_no_math_library(tmp_path):
    def slope(w, x):
        return barejax.grad(lambda w: iterative_layer(w, x, 0.1).sum())(w), jnp.exp(x) ** x

    file = source(tmp_path, slope, normal(4, 4), normal(4))
    first = file.read_bytes()
    tools.run(tools.program("cc"), *machines.STRICT_C, "-Os", "-c", file, cwd=tmp_path)
    assert tools.undefined_symbols(tmp_path / "f.o") <= {"memcpy", "memmove", "memset"}
    assert source(tmp_path, slope, normal(4, 4), normal(4)).read_bytes() == first


def test_the_users_text_stays_text(tmp_path):
    path = tmp_path / 'a "b" *?? é.py'
    path.write_text(
        "def f(MIN, sqrt, status, memory, heap, spans, i):\n"
        "    float = MIN + sqrt ** 0.5  # */ ??/ \\\n"
        "    for int32_t in range(i):\n"
        "        float = max(float * status, memory) + heap + spans\n"
        "    assert float > 0, '*/ \"??/ %s é \\\\'\n"
        "    return float\n",
        encoding="utf-8",
    )
    fn, arguments = runpy.run_path(str(path))["f"], (*np.arange(1.0, 7), np.int64(20))
    with closing(machines.Source("gcc", tmp_path).add("f", fn, *arguments).link()) as machine:
        assert machine.call("f", [], arguments, arguments[0]).results[0] == fn(*arguments)
        failed = machine.call("f", [], (-np.float64(9), *arguments[1:6], np.int64(0)), arguments[0])
    assert failed.message == 'AssertionError: */ "??/ %s é \\ (a "b" *?? é.py:5)'


@pytest.mark.parametrize("name", ["aligned", "reserve"])
def test_no_name_clashes_with_those_of_the_file(tmp_path, name):
    def roots(heap, ROM, CHAR_BIT, barejax_clash):
        return {
            "sqrt": np.sqrt(np.sort(heap[heap > ROM])),
            "fabs": abs(CHAR_BIT * GAINS) + barejax_clash,
        }

    file = barejax.export(
        roots, np.ones(9), 0.5, 2.0, 3.0, name=name, out=tmp_path, kind="c"
    ).files[0]
    tools.run(tools.program("cc"), *machines.STRICT_C, "-c", file, cwd=tmp_path)


def test_clang_has_no_warning(tmp_path):
    for fn in (lambda x: x + x, lambda x: jnp.log(x[x > 0]).sum()):
        tools.run(
            *tools.zig(), *machines.STRICT_C, "-c", source(tmp_path, fn, normal(3)), cwd=tmp_path
        )


def test_a_long_sum_keeps_its_accuracy(tmp_path):
    def total(step):
        return jnp.sum(jnp.arange(30_000_000) % 2 * step + step)

    source(tmp_path, total, F32(0), target="cortex-m0")
    (got,) = shown(tmp_path, "float y; OK(f(1, &y, ROOM)); SHOW(y);")
    assert got == pytest.approx(45e6, rel=1e-3)


@pytest.mark.parametrize("compiler", ["gcc", "tcc"])
def test_printing(tmp_path, compiler):
    def talk(x, count):
        for i in range(count):
            print(f"step {i}: {x[i]:.2f}", x[i] > 0, x[:i])

    source(tmp_path, talk, np.zeros(3, F32), 0)
    (tmp_path / "main.c").write_text("""#include "f.h"
        int main(void) {
            static float room[1024], x[3] = {0, 0.5f, 2};
            f_set_print(f_print_stdio, 0);
            return f(x, 2, room, sizeof room);
        }
    """)
    command = [tools.program(compiler), *machines.C_FLAGS[compiler], "-o", "main"]
    tools.run(*command, *tmp_path.glob("*.c"), "-lm", cwd=tmp_path)
    assert tools.run(tmp_path / "main") == "step 0: 0.00 False []\nstep 1: 0.50 True [0.0]\n"


def test_the_users_c_functions_are_declared(tmp_path):
    gain = jax.extend.core.Primitive("gain")
    gain.def_abstract_eval(lambda x: x)

    @barejax.register_lowering(gain)
    def call_gain(ctx, x):
        ctx.declare("gain", [x.type], [x.type])
        return ops.call("gain", [x], [x.type])

    source(tmp_path, lambda x: gain.bind(x) + 1, F32(0))
    (tmp_path / "gain.c").write_text("float gain(float x) { return 3 * x; }\n")
    assert shown(tmp_path, "float y; OK(f(2, &y, ROOM)); SHOW(y);") == [7]


def test_a_circuit(tmp_path):
    qml = tools.module("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(angle):
        qml.RX(angle, 0)
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(1))

    @qml.set_shots(4000)
    @qml.qnode(qml.device("default.qubit", wires=1))
    def sampled(angle):
        qml.RY(angle, 0)
        return qml.expval(qml.Z(0))

    def both(angle):
        return *barejax.value_and_grad(circuit)(angle), sampled(angle)

    with closing(
        machines.Source("gcc", tmp_path).add("f", both, F32(0), x64=False).link()
    ) as machine:
        first, second = (machine.call("f", [], F32(1), [F32(0)] * 3).results for _ in range(2))
    np.testing.assert_allclose(first[:2], [np.cos(1), -np.sin(1)], rtol=1e-5)
    assert abs(first[2] - np.cos(1)) < 0.1 and abs(second[2] - np.cos(1)) < 0.1


def test_a_pass_on_loops_serves_the_jit_and_c(tmp_path):
    seen = set()

    def subtract(module):
        seen.update(re.findall(r"\b([a-z]+)\.[a-z_]+ ", str(module)))
        return str(module).replace("arith.addf", "arith.subf")

    x, passes = np.arange(40, dtype=F32), [barejax.Pass(subtract, before="source")]
    np.testing.assert_array_equal(barejax.jit(lambda x: x + 3, passes=passes)(x), x - 3)
    source(tmp_path, lambda x: x + 3, x, passes=passes)
    assert shown(tmp_path, "float x[40] = {9}, y[40]; OK(f(x, y, ROOM)); SHOW(y[0]);") == [6]
    assert "scf" in seen and not seen & {"linalg", "llvm", "vector", "tensor"}


def test_the_stage_can_be_shown():
    text = barejax.jit(iterative_layer).lower(normal(9, 9), normal(9), 0.1).as_text("loops")
    assert "scf.for" in text and "linalg." not in text and "llvm." not in text


def test_a_pass_on_the_llvm_dialect_is_refused(tmp_path):
    with pytest.raises(barejax.Error, match=r"(?s)LLVM dialect.*before='source'"):
        source(tmp_path, lambda x: x + 1, 1.0, passes=[barejax.Pass("cse", before="asm")])
    assert not list(tmp_path.iterdir())
