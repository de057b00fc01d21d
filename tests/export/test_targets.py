"""Runs each target's code, and compares it with the JIT."""

import copy
import functools
import platform
import re
from contextlib import closing

import jax
import numpy as np
import pytest
from export import machines, tools
from export.programs import CASES, normal

import barejax

LINUX = ["host", "x86_64-linux", "aarch64-linux"]
WIDE = [*LINUX, *machines.C_FLAGS]
TARGETS = [*LINUX, "cortex-m4", "cortex-m0", "riscv32", "wasm32", *machines.C_FLAGS]
# Every program runs on every target in a sweep. These targets otherwise take only a few.
_FEW = {"x86_64-linux", "aarch64-linux", "cortex-m0", "cc"}
_COMMON = {"rows", "above", "histogram", "masked", "dtypes"}


def _is_usual(target, name):
    return target not in _FEW or name in _COMMON


@functools.cache
def _expected(name):
    """For each call: the JIT's results, and the arguments as it leaves them."""
    case, outcomes = CASES[name], []
    jitted = barejax.jit(case.fn, **case.options)
    for _, arguments in case.calls:
        copied = copy.deepcopy(arguments)
        outcomes.append(
            [[*map(machines.plain, jax.tree.leaves(x))] for x in (jitted(*copied), copied)]
        )
    return outcomes


def _build(target, names, folder):
    if target == "x86_64-linux" and platform.machine() != "x86_64":
        pytest.skip("this machine cannot run x86-64 code")
    machine = machines.machine_for(target, folder)
    for name in names:
        machine.add(name, CASES[name].fn, *CASES[name].calls[0][1], **CASES[name].options)
    return machine.link()


@pytest.fixture(scope="module", params=TARGETS)
def machine(request, tmp_path_factory):
    """All of the programs, linked into one."""
    names = [name for name in CASES if _is_usual(request.param, name)]
    with closing(_build(request.param, names, tmp_path_factory.mktemp(request.param))) as built:
        yield built


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        tolerance = {2: 1e-2, 8: 1e-10}.get(expected.real.dtype.itemsize, 3e-5)
        wide = (x.astype(complex) for x in (actual, expected))
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)


def _compare(machine, name):
    for (sizes, arguments), (results, after) in zip(CASES[name].calls, _expected(name)):
        outcome = machine.call(name, sizes, arguments, results)
        if CASES[name].outgrows and outcome.message == "the workspace is too small":
            outcome = machine.call(name, sizes, arguments, results, workspace=1 << 15)
        assert (outcome.code, outcome.message) == (0, "success"), name
        for actual, expected in zip(outcome.results + outcome.inputs, results + after, strict=True):
            assert_close(actual, expected)
        # The figure leaves out the test's frame and the compiler runtime's: on a Cortex-M0,
        # 96 bytes and, for a 64-bit division, 200.
        assert machine.stack <= (machine.exported[name].stack_bytes or 0) + 320, name


def test_results_match_the_jit(machine):
    for name in machine.exported:
        _compare(machine, name)


@pytest.mark.sweep
@pytest.mark.parametrize("target", sorted(_FEW))
def test_the_remaining_programs_match_the_jit(target, tmp_path):
    names = [name for name in CASES if not _is_usual(target, name)]
    with closing(_build(target, names, tmp_path)) as machine:
        test_results_match_the_jit(machine)
        test_nothing_calls_libc_or_libm(machine)


def test_nothing_calls_libc_or_libm(machine):
    if machine.kind != "static":
        return  # Linking has shown that WebAssembly has no imports. C is in test_portable_c.py.
    for exported in machine.exported.values():
        called = tools.undefined_symbols(exported.files[0]) - {"memcpy", "memmove", "memset"}
        if machine.target in LINUX:
            assert not called, exported.files[0]
        arithmetic = r"__aeabi_(?!unwind)\w+|__[a-z]+[sdt][fi][23]?|__gnu_thumb1_\w+"
        assert not [symbol for symbol in called if not re.fullmatch(arithmetic, symbol)]


def test_a_failed_assertion_gives_a_code_and_its_message(machine):
    outcome = machine.call("above", (5,), (normal(5), 200.0), (normal(5), 0.0))
    assert outcome.code >= 16
    assert re.fullmatch(
        r"AssertionError: the limit is too high \(programs.py:\d+\)", outcome.message
    )
    assert {machine.message("above", code) for code in (-1, 9, 10**6)} == {"unknown error code"}


def test_an_assignment_out_of_range_gives_a_code(machine):
    arguments = np.zeros(5, np.int32), np.array([1, 200], np.uint8)
    assert machine.call("histogram", (2,), arguments, 0).message.startswith("IndexError")


def test_a_result_that_does_not_fit_reports_its_size(machine):
    x = normal(30)
    kept = x[x > 0]
    for capacity in (0, kept.size - 1):
        outcome = machine.call("above", (30,), (x, 0.0), (x, 0.0), capacity=capacity)
        assert "capacity" in outcome.message and outcome.results[0] == kept.shape
    outcome = machine.call("above", (30,), (x, 0.0), (x, 0.0), capacity=100)
    assert_close(outcome.results[0], np.cumsum(kept))


def test_every_workspace_either_serves_or_gives_a_code(machine):
    x = abs(normal(50))
    sizes = [*range(0, 3000, 97), 1 << 19]
    outcomes = [machine.call("above", (50,), (x, -1.0), (x, 0.0), workspace=size) for size in sizes]
    assert {outcome.message for outcome in outcomes} == {"success", "the workspace is too small"}
    for outcome in outcomes:
        if outcome.code == 0:
            assert_close(outcome.results[0], np.cumsum(x))


@pytest.mark.parametrize("size", [-1, -(2**63), 2**61 + 4, 2**63 - 1])
def test_a_size_out_of_range_gives_a_code(machine, size):
    (_, arguments), (results, _) = CASES["rows"].calls[0], _expected("rows")[0]
    sizes = [size] + [2**32 + 4, 2**30] * (machine.target not in WIDE)
    for size in sizes:
        outcome = machine.call("rows", (size,), arguments, results, workspace=4096)
        assert outcome.message.startswith("a size is negative")
        assert machine.invoke("rows", "_workspace_size", [np.int64(size)]) in (2**32 - 1, 2**64 - 1)


@pytest.mark.parametrize(
    "edit",
    [
        lambda a: [*a[:4], a[1] + 4, *a[5:]],  # A result on an input.
        lambda a: [*a[:5], a[4] + 8, *a[6:]],  # One result in another.
        lambda a: [*a[:6], a[2], *a[7:]],  # The workspace on an input.
        lambda a: [a[0], 0, *a[2:]],
        lambda a: [*a[:5], 0, *a[6:]],
    ],
)
def test_null_and_overlapping_pointers_give_a_code(machine, edit):
    (sizes, arguments), (results, _) = CASES["rows"].calls[0], _expected("rows")[0]
    outcome = machine.call("rows", sizes, arguments, results, workspace=1 << 19, edit=edit)
    assert outcome.message.startswith("a pointer is null")


def test_the_policy_takes_fewer_instructions_than_plain_c(tmp_path):
    plain_c = 37_449  # From benchmarks/firmware.py, with GCC 12.2 and newlib.
    chip, executed = _build("cortex-m4", ["policy"], tmp_path), []
    chip.on_instruction(lambda *_: executed.append(None))
    assert chip.call("policy", [], normal(8), normal(2)).code == 0
    assert 4736 < len(executed) <= 0.8 * plain_c  # There are 4736 products.
