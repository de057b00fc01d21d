"""Threads on which the compiler can run."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

_T = TypeVar("_T")
_Item = TypeVar("_Item")
_STACK_BYTES = 64 << 20
_stack_size_lock = threading.Lock()  # The size is a setting of the whole process.


def started(work: Callable[[], _T]) -> Future[_T]:
    """Runs `work` on a new thread, whose stack has room for JAX, MLIR and LLVM."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    with _stack_size_lock:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            threading.Thread(target=run, name="barejax compiler").start()
        finally:
            threading.stack_size(usual)
    return outcome


def in_parallel(work: Callable[[_Item], _T], items: Sequence[_Item]) -> list[_T]:
    """`map`, with a thread for each item but the first. None outlives the call."""
    others = [started(functools.partial(work, item)) for item in items[1:]]
    try:
        first = work(items[0])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]
