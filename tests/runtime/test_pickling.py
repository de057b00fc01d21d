import copy
import importlib
import io
import pickle
import pickletools
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import barejax
from barejax.pickles import current

FOLDER = Path(__file__).parent / "pickles"
STORED = sorted(FOLDER.glob("format*/[cp]*.pickle"))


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
    current._by_token.clear()  # As in another process.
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
    current._by_token.clear()
    assert pickle.loads(data)(2) == 6


@pytest.fixture
def stored(monkeypatch):
    pytest.importorskip("cloudpickle")
    monkeypatch.syspath_prepend(FOLDER)
    current._by_token.clear()
    return importlib.import_module("stored")


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_pickle_opens_and_runs(stored, path):
    if path.stem.startswith("cloudpickle") and path.stem != stored.CLOUDPICKLE:
        pytest.skip("it holds another Python's bytecode")
    found = pickle.loads(path.read_bytes())
    stored.check(found)
    if path.stem == "protocol5":  # What was migrated can be stored again.
        data = pickle.dumps(found)
        assert names_in(data) <= set(barejax.__all__)
        current._by_token.clear()
        stored.check(pickle.loads(data))


def test_the_current_format_is_among_those_stored():
    assert any(path.parent.name == f"format{current.FORMAT}" for path in STORED)


def test_format_1_opens_before_barejax_is_imported(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import pickle, sys

        sys.path.insert(0, sys.argv[1])
        with open(sys.argv[1] + "/format1/halving.pickle", "rb") as file:
            print(pickle.load(file)(10.0, limit=1))
        """)
    )
    assert run(script, FOLDER) == "0.625\n"


def names_in(data):
    """What a pickle names of barejax's, less the leading `barejax.`."""
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] == "barejax":
                found.add(f"{module}.{name}".removeprefix("barejax."))
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return found


def test_new_pickles_name_only_public_names(stored):
    for data in stored.pickles().values():
        assert {"unpickle"} <= names_in(data) <= set(barejax.__all__)
        strings = [text for _, text, _ in pickletools.genops(data) if isinstance(text, str)]
        assert [
            text for text in strings if re.match(r"barejax\.\w|.*\b_s(hared|tate)\b", text)
        ] == []


def test_a_later_format_is_refused():
    with pytest.raises(barejax.Error, match="in format 99, which a later barejax wrote"):
        barejax.unpickle(99, "jit", {})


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
