"""On which thread the compiler may run, and the lock that it holds."""

import contextvars
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from barejax.core.interrupts import interruptible
from barejax.core.jax_internals import local_settings

_T = TypeVar("_T")
_ENOUGH_STACK_BYTES = 4 << 20
_COMPILER_STACK_BYTES = 64 << 20
_this_thread = threading.local()

# Held while MLIR or LLVM runs. A fork waits for it, or the child would inherit their locks.
compiler_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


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
    if _this_thread.has_room:
        return work()
    outcome: Future[_T] = Future()
    settings, context = local_settings(), contextvars.copy_context()

    def run() -> None:
        _this_thread.has_room = True
        for setting, value in settings:
            setting.set_local(value)
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:
            outcome.set_exception(error)

    with compiler_lock:  # The size is a setting of the whole process.
        usual = threading.stack_size(_COMPILER_STACK_BYTES)
        try:
            threading.Thread(target=run, name="barejax compiler").start()
        finally:
            threading.stack_size(usual)
    return outcome.result()
