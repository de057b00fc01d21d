"""docs/coverage.md is current, and accounts for every primitive of the installed JAX."""

import subprocess
import sys
from pathlib import Path

TOOL = Path(__file__).parents[2] / "tools" / "coverage.py"


def test_the_page_is_current():
    # In a new process, where no test or library has registered primitives of its own.
    result = subprocess.run([sys.executable, TOOL, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
