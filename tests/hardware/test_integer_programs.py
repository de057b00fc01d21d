"""Random integer programs give NumPy's bits under Icarus, and as C where `int` has 16 bits."""

import re
import runpy

import numpy as np
import pytest
from export import machines
from hardware import integer_programs
from hardware.simulation import Module


def _seeds(quick, long):
    later = (pytest.param(k, marks=pytest.mark.sweep) for k in range(quick, long))
    return [*range(quick), *later]


def _program(seed, folder):
    source, calls = integer_programs.generate(seed)
    (path := folder / "program.py").write_text(source)
    function = runpy.run_path(str(path))["program"]
    return function, calls, [integer_programs.in_numpy(function, x) for x in calls]


@pytest.mark.parametrize("seed", _seeds(16, 600))
def test_as_verilog(seed, tmp_path):
    function, calls, outcomes = _program(seed, tmp_path)
    module = Module(tmp_path, function, *calls[0], lanes=(1, 2, 4, 3, 8)[seed % 5])
    codes = dict(re.findall(r"^//   (\d+): (.*)", module.exported.files[0].read_text(), re.M))
    stall = 30 * (seed % 2)
    for call, expected in zip(module.run(calls, stall), outcomes, strict=True):
        if isinstance(expected, str):
            assert f"AssertionError: {expected} " in codes[str(call.error)]
            assert not call.beats.any()
            continue
        assert call.error == 0
        for actual, wanted in zip(call.results(expected), expected):
            np.testing.assert_array_equal(actual, wanted)
        assert stall or module.exported.cycles in (None, call.cycles)


@pytest.mark.parametrize("seed", _seeds(4, 200))
@pytest.mark.parametrize("compiler", ["avr", "gcc"])
def test_as_c(compiler, seed, tmp_path):
    function, calls, outcomes = _program(1000 + seed, tmp_path)
    machine = machines.machine_for(compiler, tmp_path).add("f", function, *calls[0]).link()
    for arguments, expected in zip(calls, outcomes):
        outcome = machine.call("f", [], arguments, (*arguments[:2], *arguments[3:]))
        if isinstance(expected, str):
            assert f"AssertionError: {expected} " in outcome.message
            continue
        assert outcome.message == "success"
        for actual, wanted in zip(outcome.results, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)
    machine.close()
