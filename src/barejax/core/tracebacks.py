"""Hides the compiler's own frames from the tracebacks that users see."""

from types import TracebackType

from barejax.core.errors import debugging
from barejax.core.user_code import is_user_file


def entries(error: BaseException) -> list[TracebackType]:
    """The traceback of `error`, outermost frame first."""
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found


def hide_our_frames(error: BaseException) -> BaseException:
    """Leaves only the user's frames in the traceback of `error`, unless `BAREJAX_DEBUG` is set."""
    if debugging():
        return error
    kept = None
    for entry in reversed(entries(error)):
        if is_user_file(entry.tb_frame.f_code.co_filename):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)
