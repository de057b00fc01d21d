"""How many threads compiled code may use."""

import contextlib
import math
import os
import sys
from pathlib import Path

from barejax.core.errors import ArgumentError
from barejax.runtime.native.pool import MAX_WORKERS


def _usable_processors() -> int:
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # A container's quota, unless it is "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def worker_count(requested: int | None) -> int:
    """The threads for a parallel loop, the calling one among them."""
    if requested is None and (text := os.environ.get("BAREJAX_THREADS", "").strip()):
        if not text.isdecimal() or int(text) < 1:
            raise ArgumentError(f"BAREJAX_THREADS must be a positive integer, not {text!r}")
        requested = int(text)
    return min(requested or _usable_processors(), MAX_WORKERS)
