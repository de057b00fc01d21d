import copy
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import barejax
from barejax.api import pickling


def run(script, *arguments):
    command = [sys.executable, "-W", "ignore", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_function_unpickles_to_itself_where_it_lives():
    f = barejax.jit(np.square)
    assert pickle.loads(pickle.dumps(f)) is copy.deepcopy(f) is f


def test_cloudpickle_sends_a_closure_with_its_options():
    cloudpickle = pytest.importorskip("cloudpickle")
    offset = np.arange(3.0)
    f = barejax.jit(lambda x, power: x**power + offset, static_argnums=1, x64=True)
    data = cloudpickle.dumps(f)
    pickling._by_token.clear()  # As in another process.
    restored = pickle.loads(data)
    assert restored is not f and restored is pickle.loads(data)
    np.testing.assert_array_equal(restored(0.1, 1), 0.1 + offset)


def test_cloudpickle_sends_a_bound_method():
    cloudpickle = pytest.importorskip("cloudpickle")

    class Scaler:
        factor = 3

        @barejax.jit
        def apply(self, x):
            return self.factor * x

    data = cloudpickle.dumps(Scaler().apply)
    pickling._by_token.clear()
    assert pickle.loads(data)(2) == 6


def test_multiprocessing_by_fork_and_spawn(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import multiprocessing, barejax

        @barejax.jit(capture="trace")
        def square(x):
            return x * x

        if __name__ == "__main__":
            square(1)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.map(square, [2, 3, 1.5], chunksize=1))
        """)
    )
    assert run(script) == "4 9 2.25\n" * 2


def test_the_dask_example():
    pytest.importorskip("distributed")
    example = Path(__file__).parents[2] / "examples" / "dask_sweep.py"
    assert "agrees with plain Python" in run(example)
