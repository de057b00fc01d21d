"""Finds the user's frames in a traceback, and hides the compiler's own."""

from types import TracebackType

from barejax.core.errors import Location, debugging
from barejax.core.user_code import innermost_user_frame, is_user_file


def entries(error: BaseException) -> list[TracebackType]:
    """The traceback of `error`, outermost frame first."""
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found


def users_line(error: BaseException) -> Location | None:
    """The innermost line of the user's in the traceback of `error`."""
    frames = [(entry.tb_frame.f_code, entry.tb_lineno) for entry in reversed(entries(error))]
    found = innermost_user_frame(frames)
    return Location(found[0].co_filename, found[1]) if found else None


def hide_our_frames(error: BaseException) -> BaseException:
    """Leaves only the user's frames in the traceback of `error`, unless `BAREJAX_DEBUG` is set."""
    if debugging():
        return error
    kept = None
    for entry in reversed(entries(error)):
        if is_user_file(entry.tb_frame.f_code.co_filename):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)
