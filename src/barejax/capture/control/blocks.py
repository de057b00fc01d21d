"""Runs a block of the program inside a run-time branch or loop."""

from collections.abc import Callable
from typing import Any

from barejax.capture.diagnosis import diagnose, raised_at
from barejax.capture.state import failures
from barejax.capture.state.session import Unreachable
from barejax.core.errors import Error


def run_block(block: Callable[[], Any]) -> tuple[bool, Any]:
    """Whether the block can reach its end, and its result."""
    try:
        return True, block()
    except Unreachable:
        return False, None
    except (Exception, SystemExit) as error:
        if failures.is_programs(error):
            failures.defer(error, raised_at(error))
            return False, None
        if isinstance(error, Error):
            raise
        fault = diagnose(error)
    raise fault
