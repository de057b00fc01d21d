"""On which thread the compiler may run, and the lock that it holds."""

import contextlib
import contextvars
import ctypes
import gc
import os
import threading
from _thread import RLock
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from barejax.core.interrupts import interruptible
from barejax.core.jax_internals import local_settings
from barejax.core.threads import started

_T = TypeVar("_T")
_ENOUGH_STACK_BYTES = 4 << 20
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
_this_thread = threading.local()

compiler_lock = threading.RLock()  # Held while MLIR or LLVM runs.


def held_over_forks(lock: RLock) -> None:
    """Has a fork wait for `lock`, or the child would inherit the locks of MLIR and LLVM.

    It is taken before any that was registered earlier.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire,
            after_in_parent=lock.release,
            after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
        )


held_over_forks(compiler_lock)


def _stack_bytes() -> int:
    """The size of this thread's stack, or 0 where the system does not tell."""
    if os.name != "posix":
        return 0
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    attributes, size = (ctypes.c_int64 * 16)(), ctypes.c_size_t()
    if hasattr(libc, "pthread_getattr_np") and not libc.pthread_getattr_np(thread, attributes):
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    elif hasattr(libc, "pthread_get_stacksize_np"):
        return libc.pthread_get_stacksize_np(thread)
    return size.value


@interruptible
def on_large_stack(work: Callable[[], _T]) -> _T:
    """Runs `work`, on another thread if this one's stack is too small for JAX, MLIR and LLVM."""
    if not hasattr(_this_thread, "has_room"):
        size, is_main = _stack_bytes(), threading.current_thread() is threading.main_thread()
        _this_thread.has_room = size >= _ENOUGH_STACK_BYTES if size else is_main
    settings, context = (
        [] if _this_thread.has_room else local_settings(),
        contextvars.copy_context(),
    )

    def run() -> _T:
        _this_thread.has_room = True
        for setting, value in settings:
            setting.set_local(value)
        return context.run(work)

    with _seldom_collecting():
        return work() if _this_thread.has_room else in_background(run).result()


def in_background(work: Callable[[], _T]) -> Future[_T]:
    with compiler_lock:  # Or a fork might copy a lock that `started` holds.
        return started(work)


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """The compiler makes many objects and few cycles, so Python's search for those is wasted."""
    usual = gc.get_threshold()
    is_changed = 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS
    try:
        if is_changed:
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
        yield
    finally:
        if is_changed and gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
            gc.set_threshold(*usual)
