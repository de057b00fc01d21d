import contextlib
import ctypes
import gc
import itertools
import mmap
import re
import resource
import sys
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import barejax
from barejax.runtime import loader
from barejax.runtime.native import layout, memory

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def shelf():
    words = (ctypes.c_int64 * len(memory.Shelf.FIELDS)).from_address(loader.runtime().shelf)
    return words, memory.Shelf.FIELDS.index


@barejax.jit(shapes=("n", None))
def checked(x, limit):
    if x.sum() > limit:
        raise ValueError("over the limit")
    return x + 1, x.sum()


def growth(call, count):
    for _ in range(count // 10):
        call()
    before = resident_bytes()
    for _ in range(count):
        call()
    return resident_bytes() - before


@needs_proc
@pytest.mark.parametrize("scale", [1, pytest.param(25, marks=pytest.mark.sweep)])
def test_memory_is_flat(scale):
    x, strided, on_device = np.ones(8), np.ones(16)[::2], jax.device_put(np.ones(8, np.float32))

    def raising():
        with contextlib.suppress(ValueError):
            checked(x, 0.0)

    references = sys.getrefcount(x), sys.getrefcount(strided), sys.getrefcount(on_device)
    assert growth(lambda: checked(x, 9.0), 1_000_000) < 1 << 20
    assert growth(lambda: checked(strided, limit=9.0), 20_000 * scale) < 1 << 20
    assert growth(lambda: checked(on_device, 9.0), 8_000 * scale) < 1 << 20
    assert growth(raising, 8_000 * scale) < 1 << 20
    assert references == (sys.getrefcount(x), sys.getrefcount(strided), sys.getrefcount(on_device))


@pytest.fixture
def libraries(monkeypatch):
    """Weak references to the code that gets loaded."""
    loaded, load = [], loader.Runtime.load

    def watch(*arguments):
        library = load(*arguments)
        loaded.append(weakref.ref(library))
        return library

    monkeypatch.setattr(loader.Runtime, "load", watch)
    return loaded


def test_a_method_keeps_no_object_alive(libraries):
    class Scaler:
        def __init__(self, factor):
            self.factor, self.family = factor, [self]

        @barejax.jit
        def apply(self, x):
            return self.factor * x

    scalers = [Scaler(k + 0.5) for k in range(6)]
    assert [scaler.apply(2) for scaler in scalers] == [1, 3, 5, 7, 9, 11]
    references = list(map(weakref.ref, scalers))
    del scalers
    gc.collect()
    assert [reference() for reference in references] == [None] * 6
    assert len(libraries) == 2


def test_code_is_freed_with_its_function(libraries):
    f = barejax.jit(lambda x: x + 1)
    result = f(np.ones(100_000, np.float32))
    assert libraries[0]() is not None
    del f
    gc.collect()
    assert libraries[0]() is None
    assert (result == 2).all()


def test_large_results_are_recycled_but_never_shared():
    f, x = barejax.jit(lambda x, a: x * a), np.ones(10_000_000, np.float32)
    kept = f(x, 2.0)
    f(x, 3.0)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        assert f(x, 4.0).ctypes.data % 64 == 0
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 100
    kept.resize(10_000_001, refcheck=False)
    assert kept.flags.owndata and (kept[:-1] == 2).all() and kept[-1] == 0
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_the_shelf_is_bounded():
    f, x = barejax.jit(lambda x: x + 1), np.ones(memory.LARGE_BYTES, np.uint8)
    results = [f(x) for _ in range(2 * memory.SHELF_BLOCKS)]
    del results
    words, index = shelf()
    assert words[index("count")] == memory.SHELF_BLOCKS
    assert words[index("bytes")] <= memory.SHELF_BYTES


@contextlib.contextmanager
def failing_allocation(number):
    process, slot = loader.runtime().process, layout.Process.FIELDS.index("allocate")
    prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    realloc, counter = process[slot], itertools.count()
    hook = prototype(lambda *args: None if next(counter) == number else prototype(realloc)(*args))
    words, index = shelf()
    process[slot], words[index("locked")] = ctypes.cast(hook, ctypes.c_void_p).value, 1
    try:
        yield
    finally:
        process[slot], words[index("locked")] = realloc, 0


def test_each_allocation_may_fail():
    """Here: room to narrow `small`, a result of fixed size, the workspace and a dynamic result."""

    def f(x, small):
        return jnp.sort(x)[::-1] + small[0], jnp.arange(30_000)

    compiled = barejax.jit(f, shapes=("n", None))
    arguments = np.arange(20_000, dtype=np.float32), np.arange(1, 5)
    want = np.arange(20_000, 0, -1), np.arange(30_000)
    compiled(*arguments)
    for number in itertools.count():
        with failing_allocation(number), contextlib.suppress(MemoryError):
            got = compiled(*arguments)
            break
    assert number >= 4
    for pair in zip(got, want):
        assert_array_equal(*pair)


def test_each_growth_of_a_tape_may_fail():
    def decay(x, steps):
        while steps > 0:
            x, steps = jnp.sin(x), steps - 1
        return x.sum()

    gradient, x = barejax.grad(decay), np.linspace(0.1, 1, 500, dtype=np.float32)
    value, want = x.astype(np.float64), np.ones(500)
    for _ in range(3000):
        value, want = np.sin(value), want * np.cos(value)
    gradient(x, 1)
    for number in itertools.count():
        with failing_allocation(number), contextlib.suppress(MemoryError):
            got = gradient(x, 3000)
            break
    assert number >= 3
    assert_allclose(got, want, rtol=1e-2)

    def fail_late():
        with failing_allocation(number - 1), pytest.raises(MemoryError):
            gradient(x, 3000)

    if sys.platform == "linux":
        assert growth(fail_late, 30) < 16 << 20  # Leaked tapes would make it 90 MB.


@needs_proc
def test_a_growing_tape_is_never_in_memory_twice():
    def decay(x, steps):
        while steps > 0:
            x, steps = jnp.sin(x), steps - 1
        return x.sum()

    gradient, x = barejax.grad(decay), np.zeros(1024, np.float32)
    gradient(x, 1)
    steps = 2**15 + 500  # Just past a doubling, where a copy would cost the most.
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    except OSError:
        pytest.skip("the peak of memory cannot be reset here")
    before = resident_bytes()
    assert (gradient(x, steps) == 1).all()
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    assert peak - before < 1.5 * steps * x.nbytes


def test_an_impossible_result_is_a_memory_error():
    f = barejax.jit(lambda x: x[:, None, None] * x[:, None] * x, shapes=("n",))
    for n in (2**18, 2**22):
        with pytest.raises(MemoryError):
            f(np.zeros(n, np.float32))
    assert f(np.ones(2, np.float32)).sum() == 8


def sorted_square(x):
    return np.sort(np.ones((int(x[0]), int(x[0]))) * x[1])[3, 4]


@pytest.mark.parametrize(
    ("fn", "x", "amount"),
    [
        (lambda x: jnp.zeros((2**22, 2**22)) + x[0], np.ones(2), "70,368,744,177,664 bytes"),
        (
            lambda x: jnp.sort(jnp.ones((2**22, 2**22)) * x[0])[5, 5],
            np.ones(2),
            r"[\d,]{18,} bytes",
        ),
        (sorted_square, np.array([2.0**21, 1]), r"35,184,372,088,832 bytes \(32 TiB\)"),
        (sorted_square, np.array([2.0**28, 1]), "at least 281,474,976,710,656 bytes"),
    ],
    ids=["result", "workspace", "growth", "overflow"],
)
def test_a_memory_error_says_how_much_was_asked_for(fn, x, amount):
    with pytest.raises(MemoryError, match=f"could not allocate {amount}"):
        barejax.jit(fn)(x)


def test_an_argument_that_cannot_be_copied():
    with pytest.raises(MemoryError, match=r"64\.0 TiB"):
        barejax.jit(lambda x: jnp.negative(x[0, 0]))(np.broadcast_to(1, (2**22, 2**22)))
