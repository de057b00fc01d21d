"""Iterators, whose state is hidden and so cannot be undone or carried."""

from typing import Any

from barejax.capture.state.session import current, refusal


def new_iterator(iterator: Any) -> Any:
    session = current()
    session.iterators[id(iterator)] = iterator, session.control()
    return iterator


def require_own(iterator: Any) -> None:
    """Taking an item cannot be undone, so only the branch or loop that made an iterator may."""
    session = current()
    if session.iterators.get(id(iterator), (None, None))[1] is not session.control():
        raise refusal(
            "this takes items from an iterator or generator in a run-time branch or loop",
            "Put the items in an array beforehand, and index that.",
        )
