"""Flat code compiles whatever its length: `match`, `elif`, early returns, `or`."""

import enum

import numpy as np
import pytest
from random_programs import oracles

import barejax
from barejax.capture.convert.names import Liveness

Op = enum.IntEnum("Op", [f"N{k}" for k in range(1000)], start=0)
FORMS = {
    "match": ("    match op:\n", "        case {k}: x = x * {k} + 1\n"),
    "alternatives": ("    match op:\n", "        case {k} | -{k}: return x + {k}\n"),
    "names": ("    if op == -1: x = 0\n", "    elif op == Op.N{k}: x += {k}\n"),
    "thresholds": ("    if op < 0: x = 0\n", "    elif op < {k} + x: x -= {k}\n"),
    "returns": ("", "    if op == {k}: return x - {k}\n"),
    "or": ("    x += (op == -1\n", "        or op == 3 * {k}\n"),
}
LONG = pytest.param(1000, marks=pytest.mark.sweep)


@pytest.mark.parametrize("count", [70, LONG])
@pytest.mark.parametrize("capture", ["ast", "bytecode"])
@pytest.mark.parametrize("form", FORMS)
def test_each_case_is_reached(form, capture, count, tmp_path):
    head, case = FORMS[form]
    cases = "".join(case.format(k=k) for k in range(count)) + "    )\n" * (form == "or")
    source, path = f"def program(op, x):\n{head}{cases}    return x\n", tmp_path / "chain.py"
    path.write_text(source)
    program = oracles.define(source, str(path), Op=Op)
    compiled = barejax.jit(program, capture=capture)
    for op in range(-3, count + 6):
        assert compiled(op, 3) == program(op, 3)


def test_a_test_runs_only_if_no_earlier_one_holds():
    cases = "".join(f"    elif x[{k}] > 0: return {k}\n" for k in range(1, 40))
    program = oracles.define(f"def program(x):\n    if x[0] > 0: return 0\n{cases}")
    compiled = barejax.jit(program, shapes=("n",))
    assert compiled(np.arange(-20, 2)) == 21
    with pytest.raises(IndexError):
        compiled(np.arange(-20, 1))


def test_liveness_visits_a_nest_of_loops_a_few_times(monkeypatch):
    depth, visits, visit = 18, [], Liveness._loop
    loops = "".join(f"{' ' * k} for i{k} in range(n):\n" for k in range(depth))
    program = oracles.define(f"def program(a, n):\n{loops}{' ' * depth} a += 1\n return a\n")
    monkeypatch.setattr(Liveness, "_loop", lambda *args: visits.append(0) or visit(*args))
    assert barejax.jit(program)(1, 1) == 2
    assert depth <= len(visits) <= depth**2


def test_a_float32_meets_each_constant_as_a_float32():
    cases = "".join(f"    elif x == {k / 10}: return {k}\n" for k in range(1, 40))
    program = oracles.define(f"def program(x):\n    if x == 0.0: return 0\n{cases}    return -1\n")
    compiled = barejax.jit(program)
    for x in np.float32([0.1, 0.4, 2.3, 9]):
        assert compiled(x) == program(x)
