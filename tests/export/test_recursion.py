"""Exported recursion takes its stack from the workspace, and the header says how much."""

import re
from contextlib import closing

import numpy as np
import pytest
from export import machines

TOO_SMALL = 1


def horner(x, n):
    return x if n == 0 else horner(x / 2, n - 1) * x + np.float32(n % 7)


@pytest.mark.parametrize("target", ["host", "cortex-m4", "gcc"])
def test_the_stated_size_is_enough_and_less_gives_a_code(target, tmp_path):
    machine, x = machines.machine_for(target, tmp_path), np.float32(0.9)
    machine.add("horner", horner, x, np.int32(0))
    formula = re.search(r"HORNER_RECURSION_SIZE\(depth\) (.*)", (tmp_path / "horner.h").read_text())
    with closing(machine.link()):
        start = machine.invoke("horner", "_workspace_size", [])
        for depth in (0, 1, 17, 513):
            size = eval(formula[1].replace("(size_t)", ""), {"depth": depth})
            outcome = machine.call("horner", [], (x, np.int32(depth)), x, workspace=size)
            assert outcome.code == 0
            np.testing.assert_allclose(outcome.results, [horner(x, depth)], 1e-6)
        endless = machine.call("horner", [], (x, np.int32(-1)), x, workspace=start)
        assert endless.code == TOO_SMALL
