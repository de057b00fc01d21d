"""Looking at values while compiled code runs."""

from typing import Any

from barejax.capture.python import formatting
from barejax.capture.state.session import Session, active, opened

__all__ = ["print"]


def print(template: str, /, *args: Any, **kwargs: Any) -> None:
    """Prints `template.format(*args, **kwargs)` when the compiled function gets here.

    Unlike Python's `print`, it also does so in code that is only traced: with `capture="trace"`,
    in a library, or under `jax.jit`.
    """
    with opened(active() or Session()):
        formatting.print_formatted(template, *args, **kwargs)
