"""List comprehensions, whose length may be known only at run time."""

from collections import deque
from collections.abc import Callable
from typing import Any

from barejax.capture import dispatch
from barejax.capture.control import loops, steps
from barejax.capture.control.rolling import Loop
from barejax.capture.library.recipes import Deque
from barejax.capture.sized.symbols import SHORT_LOOP
from barejax.capture.state.session import current
from barejax.capture.state.slots import Variables
from barejax.capture.state.values import is_growing, is_run_time


class _Collector:
    def __init__(self, items: Any) -> None:
        self.items = items

    def __call__(self, item: Any) -> None:
        dispatch.call(self.items.append, item)

    def feed(self, iterable: Any, trip: Callable[[Any], Any]) -> None:
        """Python makes the trips, unless the data decide how many items there will be."""
        loop, iterable = Loop(trip, Variables({}, {})), steps.own_iterator(iterable)
        source = None if current().plain else steps.as_steps(iterable)
        if source and is_run_time(source.length):
            return loops.run_for(loop, source)
        for done, item in enumerate(steps.iterate(iterable), 1):
            trip(item)
            if source and is_growing(self.items) and source.length - done > SHORT_LOOP:
                return loops.run_for(loop, steps.Rest(source, done))
        return None


def collect(produce: Callable[[Any], Any], onto: Any = None) -> Any:
    """The items that `produce` hands to its sink, appended to `onto` or to a new list."""
    produce(collector := _Collector([] if onto is None else onto))
    return collector.items


def collect_for(function: Any, produce: Callable[[Any], Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(generator expression, ...)`, for a function that takes all of the items."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, list | deque | Deque):
        # The expression may look at what it has added so far.
        collect(produce, owner)
        return None
    return dispatch.call(function, collect(produce), *args, **kwargs)
