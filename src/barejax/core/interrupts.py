"""Carries what a signal handler raises, such as Ctrl-C, out of a compilation as it is.

Python raises it in whatever code happens to run. A finaliser would swallow it, a callback from MLIR
would turn it into another exception, and a context manager would stay half entered.
"""

import _thread
import ctypes
import functools
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

_RETRY_SECONDS = 0.005
_SIGNALS: tuple[int, ...] = tuple(signal.valid_signals())
_FRAGILE_FUNCTIONS = frozenset(("__del__", "__enter__", "__exit__"))
_fragile_modules = ["llvmlite", "importlib._bootstrap", "weakref", "_weakrefset"]
# `signal.getsignal` takes ten times as long, to look for each handler in an enum.
_handler_of: Callable[[int], Any] = vars(signal)["_signal"].getsignal
_sigaction = ctypes.CDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_SIGACTION_WORDS = 32  # Room for any system's struct.


def _set_handler(number: int, handler: Callable[[int, FrameType | None], object]) -> None:
    """Unlike `signal.signal`, keeps the flags or the C handler that a library may have set."""
    action = (ctypes.c_int64 * _SIGACTION_WORDS)()
    _sigaction(number, None, action)
    signal.signal(number, handler)
    _sigaction(number, action, None)


def wait_for_module(name: str) -> None:
    """From now on, an interrupt waits until no function of that module is running."""
    _fragile_modules.append(name)


def _is_fragile(frame: FrameType | None) -> bool:
    """Whether an exception in `frame` might be lost, or leave something broken."""
    if frame is not None and frame.f_code.co_filename == __file__:
        return True
    of_collector = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    while frame is not None and frame.f_code is not _Guard.run.__code__:
        code = frame.f_code
        if code.co_name in _FRAGILE_FUNCTIONS or code in of_collector:
            return True
        if str(frame.f_globals.get("__name__")).startswith(tuple(_fragile_modules)):
            return True
        frame = frame.f_back
    return False


class _Guard:
    """Stands in for Python's signal handlers, and raises their exception until it has come out."""

    def __init__(self) -> None:
        self.caught: BaseException | None = None
        self._handlers = {x: own for x in _SIGNALS if callable(own := _handler_of(x))}
        self._is_over, self._turn = False, threading.Lock()

    def run(self, work: Callable[[], _T]) -> _T:
        handle = self._handle
        try:
            for number in self._handlers:
                _set_handler(number, handle)
            return work()
        finally:
            with self._turn:
                self._is_over = True
            for number, own in self._handlers.items():
                if _handler_of(number) is handle:  # The function may have set another.
                    _set_handler(number, own)
            if self.caught is not None and self.caught is not sys.exception():
                raise self.caught from None

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.caught is None:
            try:
                self._handlers[number](number, frame)
                return
            except BaseException as error:
                self.caught = error.with_traceback(None)  # Which would keep `frame` alive.
            _thread.start_new_thread(self._remind, (number,))
        is_on_its_way = sys.exception() is self.caught
        if not (self._is_over or is_on_its_way or _is_fragile(frame)):
            raise self.caught

    def _remind(self, number: int) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._turn:
                if self._is_over:
                    return
                _thread.interrupt_main(number)  # type: ignore[arg-type]


_running: list[_Guard] = []


def interruptible(work: Callable[_P, _T]) -> Callable[_P, _T]:
    """`work`, such that the exception of a signal's handler ends it soon, and is what it raises."""

    @functools.wraps(work)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if _running or threading.current_thread() is not threading.main_thread():
            return work(*args, **kwargs)
        try:
            _running.append(guard := _Guard())
            return guard.run(functools.partial(work, *args, **kwargs))
        finally:
            _running.clear()

    return guarded


def raise_if_interrupted() -> None:
    """For a place between two long steps, neither of which can be interrupted."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and _running and _running[0].caught is not None:
        raise _running[0].caught
