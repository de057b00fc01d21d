"""List comprehensions, whose length may be known only at run time."""

from collections.abc import Callable
from typing import Any

from barejax.capture import dispatch
from barejax.capture.control import loops, steps
from barejax.capture.control.rolling import Loop
from barejax.capture.sized.symbols import SHORT_LOOP
from barejax.capture.state.reading import force
from barejax.capture.state.session import current
from barejax.capture.state.slots import Variables
from barejax.capture.state.values import is_growing, is_run_time


class _Collector:
    def __init__(self) -> None:
        self.items: list[Any] = []

    def __call__(self, item: Any) -> None:
        dispatch.call(self.items.append, item)

    def feed(self, iterable: Any, trip: Callable[[Any], Any]) -> None:
        """Python makes the trips, unless the data decide how many items there will be."""
        loop, iterable = Loop(trip, Variables({}, {})), force(iterable)
        source = None if current().plain else steps.as_steps(iterable)
        if source and is_run_time(source.length):
            return loops.run_for(loop, source)
        for done, item in enumerate(steps.iterate(iterable), 1):
            trip(item)
            if source and is_growing(self.items) and source.length - done > SHORT_LOOP:
                return loops.run_for(loop, steps.Rest(source, done))
        return None


def collect(produce: Callable[[Any], Any]) -> list[Any]:
    """The list of the items that `produce` hands to its sink."""
    produce(collector := _Collector())
    return collector.items
