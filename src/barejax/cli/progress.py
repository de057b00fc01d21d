"""Tells on standard error of a step that takes long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 15.0
_HINTS = {"linking": " (the first link for a target also builds its C library)"}


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    """A terminal gets one line that counts up and is then wiped; a log gets a line now and then."""
    done, start, live = threading.Event(), time.monotonic(), sys.stderr.isatty()

    def report() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            text = f"{name}... {time.monotonic() - start:.0f} s{_HINTS.get(name, '')}"
            print(
                f"\r{text}" if live else text, end="" if live else "\n", file=sys.stderr, flush=True
            )
            done.wait(1.0 if live else _LOG_SECONDS)
        if live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
