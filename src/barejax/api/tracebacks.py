"""What users see of the traceback of a `barejax.Error`."""

from types import TracebackType

from barejax.core.errors import Error, debugging, is_user_file


def hide_our_frames(error: Error) -> None:
    if debugging():
        return
    kept, entry = [], error.__traceback__
    while entry is not None:
        if is_user_file(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    rebuilt = None
    for entry in reversed(kept):
        rebuilt = TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = rebuilt
