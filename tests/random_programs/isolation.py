"""Runs checks in a child process, since LLVM ends its own over a fault and wrong code may crash."""

import faulthandler
import multiprocessing
import os
import re
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from random_programs.checking import Failure, Unchecked, check

_SECONDS = 120
_MOST_BYTES = 8 << 30  # XLA takes memory by the square of an axis for some cumulative operations.
_CALLS_PER_CHILD = 300  # JAX keeps some memory for everything that it has traced.


def _guarded(log, function, *args, **kwargs):
    with open(log, "w") as file:
        os.dup2(file.fileno(), 2)
    resource.setrlimit(
        resource.RLIMIT_DATA, (_MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1])
    )
    faulthandler.enable()
    faulthandler.dump_traceback_later(_SECONDS, exit=True)
    try:
        return function(*args, **kwargs)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Child:
    """One process at a time, for one thread. It is replaced when it dies."""

    def __init__(self):
        self._log, self._pool = tempfile.NamedTemporaryFile(), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()
        self._log.close()

    def call(self, function, *args, **kwargs):
        spawn = multiprocessing.get_context("spawn")
        self._pool = self._pool or ProcessPoolExecutor(
            1, spawn, max_tasks_per_child=_CALLS_PER_CHILD
        )
        try:
            return self._pool.submit(_guarded, self._log.name, function, *args, **kwargs).result()
        except BrokenProcessPool:
            self._pool = None
            raise

    def check(self, program, setting, checker=check):
        try:
            return self.call(checker, program, setting)
        except BrokenProcessPool:
            said = Path(self._log.name).read_text(errors="replace")
            if re.search(r" in (oracle|eager_jax)$", said, re.MULTILINE):
                raise Unchecked(f"XLA has died: {said.splitlines()[0]}") from None
            return Failure("hang" if said.startswith("Timeout") else "abort", said[:3000])
