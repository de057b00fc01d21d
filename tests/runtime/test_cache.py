import dataclasses
import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

import barejax
from barejax.runtime import cache, loader


@pytest.fixture
def folder(tmp_path, monkeypatch):
    loader.runtime()  # Or its own code would be an entry.
    monkeypatch.setenv("BAREJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def call_afresh(factor=2.0):
    """The result of a new compiled function, and whether its code came from the disk."""
    f = barejax.jit(lambda x: (x * factor).sum())
    result = f(np.float32(3))
    assert f.cache_info().compiles + f.cache_info().disk_hits == 1
    return result, f.cache_info().disk_hits == 1


def test_the_key_is_the_program(folder):
    assert [call_afresh(f) for f in (2.0, 2.0, 4.0)] == [(6, False), (6, True), (12, False)]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    (folder / "notes.txt").write_text("the user's own")
    assert cache.info()[:2] == (folder, 2)
    assert cache.clear() == 2
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_large_constants_are_never_stale(folder):
    assert call_afresh(np.ones(999, np.float32))[0] == 3 * 999
    assert call_afresh(np.full(999, 2, np.float32))[0] == 6 * 999


def test_another_processor_misses(folder, monkeypatch):
    call_afresh()
    other = dataclasses.replace(cache.host_target(), cpu="another")
    monkeypatch.setattr(cache, "host_target", lambda: other)
    monkeypatch.setattr(cache, "_toolchain", cache._toolchain.__wrapped__)
    assert call_afresh() == (6, False)


def test_an_upgrade_under_a_running_process_turns_the_cache_off(folder, monkeypatch):
    monkeypatch.setattr(cache, "_IMPORTED_AT", 0)
    monkeypatch.setattr(cache, "_toolchain", cache._toolchain.__wrapped__)
    assert call_afresh() == call_afresh() == (6, False)


def test_damage_is_a_miss(folder):
    call_afresh()
    (entry,) = folder.iterdir()
    good = entry.read_bytes()
    for damaged in (b"", good[:-1], good[:-40] + bytes([good[-40] ^ 1]) + good[-39:]):
        entry.write_bytes(damaged)
        assert call_afresh() == (6, False)
    assert call_afresh() == (6, True)
    entry.chmod(0o666)
    assert call_afresh() == (6, False)


def test_an_unusable_folder_is_a_miss(folder):
    folder.write_text("a file is in the way")
    assert call_afresh() == call_afresh() == (6, False)
    assert cache.info().entries == cache.clear() == 0


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 4500)
    for key in (b"a", b"b", b"c", b"d", b"e", b"f"):
        cache.write(key, bytes(1000))
        time.sleep(0.01)
        assert cache.read(b"a")
    assert [bool(cache.read(key)) for key in (b"b", b"c", b"d", b"e", b"f")] == [0, 0, 1, 1, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_writers_may_race_and_be_killed(folder):
    payloads = [bytes([number]) * 500_000 for number in range(3)]
    writers = []
    for payload in payloads:
        writers.append(os.fork())
        while writers[-1] == 0:
            cache.write(b"key", payload)
    try:
        while cache.read(b"key") is None:
            time.sleep(0.01)
        assert all(cache.read(b"key") in payloads for _ in range(50))
    finally:
        for writer in writers:
            os.kill(writer, signal.SIGKILL)
            os.waitpid(writer, 0)
    assert cache.read(b"key") in payloads
    cache.clear()
    assert not list(folder.iterdir())


def test_a_second_process_runs_no_llvm(folder):
    program = (
        "import sys, barejax, numpy as np, llvmlite.binding as llvm\n"
        "if sys.argv[1:]: del llvm.TargetMachine.emit_object\n"
        "f = barejax.jit(lambda x: (x * x).sum(1), capture='trace', threads=2)\n"
        "print(f(np.ones((2000, 2000)))[0], *f.cache_info())"
    )
    outputs = [
        subprocess.check_output([sys.executable, "-c", program, *flags], text=True, timeout=200)
        for flags in ([], ["again"])
    ]
    assert outputs == ["2000.0 1 0 0\n", "2000.0 0 0 1\n"]
