import importlib.util

import jax
import pytest

if not importlib.util.find_spec("pennylane"):
    REASON = "PennyLane is not installed"
elif not hasattr(jax.core, "is_concrete"):
    REASON = f"PennyLane does not work with JAX {jax.__version__}"
else:
    REASON = None


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip(REASON, allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if REASON else None


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64():
        yield
