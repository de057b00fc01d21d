import sys
from pathlib import Path

import pytest
from export import tools


@pytest.mark.parametrize("scale", [1, pytest.param(15, marks=pytest.mark.sweep)])
def test_deep_and_wide_programs_on_a_small_stack(scale):
    """In a process of its own, since a failure is a crash."""
    assert tools.run(sys.executable, Path(__file__).with_name("small_stack.py"), scale) == "done\n"
