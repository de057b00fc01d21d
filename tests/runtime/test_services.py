"""The caller's side of `core.abi`, against programs written by hand."""

import os
import platform
import signal
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import barejax
from barejax.backend.codegen import LlvmModule
from barejax.backend.host import host_target
from barejax.core import abi
from barejax.jitted.specializer import _Search
from barejax.runtime.native import dsl
from barejax.runtime.native.dsl import Variable, Word, c, counting, function, leave_if, looping


@pytest.fixture
def by_hand(monkeypatch):
    """Makes a compiled function with the types of `like`, whose code is `entry`."""

    def make(like, entry, workspace_bytes=0, facts=None, **options):
        @function
        def workspace(sizes: Word, workers: Word):
            return workspace_bytes

        target = host_target()
        code = LlvmModule(target, dsl.module_text(target.triple, (entry, workspace))).object_code()
        compiled = types.SimpleNamespace(objects=[code], metadata=facts or abi.Metadata())

        def lower(_, captured):
            return types.SimpleNamespace(
                captured=captured,
                semantics=captured.semantics,
                constants=(),
                host_calls=(),
                takes_strides=False,
                fingerprint=lambda: None,
                compile=lambda: compiled,
            )

        monkeypatch.setattr(_Search, "_lower", lower)
        return barejax.jit(like, capture="trace", x64=True, **options)

    return make


def returning(status):
    @function
    def entry(context: Word, sizes: Word, buffers: Word, workspace: Word):
        return status

    return entry


@function
def tally(closure: Word, index: Word, worker: Word):
    """Adds one to `counts[index]`, or far more if two tasks have the same worker at once."""
    counts, busy, workers = closure[0], closure[1] + worker * 64, closure[2]
    clash = busy.atomic_add(1) | (worker >= workers)
    with counting(closure[3]):
        dsl.spin_hint()
    counts[index] += clash * 1_000_000 + 1
    busy.atomic_add(-1)


def tallying(by_hand, threads):
    """`f(x, loops, work)` runs that many parallel loops, and counts how often each task ran."""

    @function
    def entry(context: Word, sizes: Word, buffers: Word, workspace: Word):
        closure = dsl.stack(4)
        closure[1] = workspace
        closure[2], closure[3] = threads, buffers[2][0]
        c.memset(workspace, 0, 4096)
        shape = dsl.stack(1)
        shape[0] = sizes[0]
        closure[0] = c.barejax_result(context, 0, shape)
        c.memset(closure[0], 0, sizes[0] * 8)
        with counting(buffers[1][0]):
            status = c.barejax_parallel(context, tally, closure, sizes[0]).low()
            leave_if(status, status)

    return by_hand(lambda x, *_: x, entry, 4096, threads=threads, shapes=("n",))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_task_runs_once_and_has_its_worker_to_itself(by_hand, threads):
    f = tallying(by_hand, threads)
    for count in (0, 1, 2, 3, 7, 64, 1001):
        np.testing.assert_array_equal(f(np.zeros(count, int), 50, 20), np.full(count, 50))
        time.sleep(0.002)  # Lets the helpers fall asleep.


def test_concurrent_callers_share_the_pool(by_hand):
    f = tallying(by_hand, 3)
    with ThreadPoolExecutor(4) as callers:
        for counts in callers.map(lambda _: f(np.zeros(33, int), 20, 10), range(100)):
            assert (counts == 20).all()


def test_an_idle_pool_sleeps(by_hand):
    tallying(by_hand, 4)(np.zeros(64, int), 5, 100)
    time.sleep(0.05)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.05


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_survives_fork(by_hand):
    f = tallying(by_hand, 3)
    f(np.zeros(16, int), 2, 10)
    child = os.fork()
    if child == 0:
        signal.alarm(30)
        right = (f(np.zeros(16, int), 9, 10) == 9).all()
        threads = len(os.listdir("/proc/self/task")) if os.path.exists("/proc") else 3
        os._exit(0 if right and threads == 3 else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_signal_stops_a_parallel_loop(by_hand):
    f = tallying(by_hand, 2)
    f(np.zeros(8, int), 1, 1)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        f(np.zeros(100_000, int), 2**60, 10_000)
    assert (f(np.zeros(8, int), 3, 1) == 3).all()


def test_grown_blocks_are_aligned_and_keep_their_contents(by_hand):
    @function
    def entry(context: Word, sizes: Word, buffers: Word, workspace: Word):
        block, size, misaligned = Variable(0), Variable(0), Variable(workspace % abi.ALIGNMENT)
        with looping(lambda: size < 900_000):
            c.barejax_grow(context, 0, 0, size)  # Left for the caller to free.
            block.set(c.barejax_grow(context, block, size * 8, (size * 2 + 1) * 8))
            misaligned.set(misaligned | block % abi.ALIGNMENT)
            with counting(size + 1) as i:
                block[size + i] = size + i
            size.set(size * 2 + 1)
        c.memcpy(buffers[1], block, 900_000 * 8)
        return misaligned

    f = by_hand(lambda x: x, entry, 100)
    for _ in range(2):  # The second call finds the blocks of the first.
        np.testing.assert_array_equal(f(np.zeros(900_000, int)), np.arange(900_000))


def test_a_failure_status_becomes_an_error(by_hand):
    facts = abi.Metadata(failures=("first", "second"))
    with pytest.raises(barejax.Error, match="second"):
        by_hand(lambda x: x, returning(abi.FIRST_FAILURE + 1), facts=facts)(1)


def test_a_failure_may_name_a_built_in_exception(by_hand):
    facts = abi.Metadata(failures=("OverflowError: too much", "SystemExit: 1", "print: no"))
    with pytest.raises(OverflowError, match=r"^too much$"):
        by_hand(lambda x: x, returning(abi.FIRST_FAILURE), facts=facts)(1)
    for number in (1, 2):
        with pytest.raises(barejax.Error, match=facts.failures[number]):
            by_hand(lambda x: x, returning(abi.FIRST_FAILURE + number), facts=facts)(1)


def test_helpers_round_as_their_caller_does(by_hand):
    @function
    def note_rounding(modes: Word, index: Word, worker: Word):
        modes[index] = c.fegetround().low()
        c.usleep(1000)  # Leaves tasks for the helpers.

    @function
    def entry(context: Word, sizes: Word, buffers: Word, workspace: Word):
        c.fesetround(buffers[1][0])
        c.barejax_parallel(context, note_rounding, buffers[2], 30)
        c.fesetround(0)

    f = by_hand(lambda x, mode: x, entry, threads=3)
    towards_zero = 0xC00 if platform.machine() == "x86_64" else 0xC00000
    for mode in (0, towards_zero, 0):
        assert (f(np.zeros(30, int), mode) == mode).all()


@pytest.mark.parametrize(
    ("status", "workspace_bytes"),
    [(abi.Status.OUT_OF_MEMORY, 0), (0, -1), (0, 2**55), (0, 2**63 - 1)],
)
def test_running_out_of_memory_raises(by_hand, status, workspace_bytes):
    with pytest.raises(MemoryError):
        by_hand(lambda x: x, returning(status), workspace_bytes)(1)


@pytest.mark.parametrize("brief", [False, True])
def test_the_gil_is_released_unless_the_program_is_brief(by_hand, brief):
    @function
    def entry(context: Word, sizes: Word, buffers: Word, workspace: Word):
        buffers[1][0] = c.PyGILState_Check().low()

    assert by_hand(lambda x: x, entry, facts=abi.Metadata(brief=brief))(1) == brief
