"""List comprehensions, whose length may be known only at run time."""

from collections import deque
from collections.abc import Callable
from typing import Any

import jax

from barejax.capture.calls import dispatch
from barejax.capture.join.slots import Variables
from barejax.capture.loops import loops
from barejax.capture.loops.carries import Loop
from barejax.capture.python import iteration, sources
from barejax.capture.python.polyfills import Deque
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current
from barejax.capture.state.symbols import SHORT_LOOP
from barejax.capture.state.unrolling import FEW_ITERATIONS
from barejax.capture.state.values import PYTHON_NUMBERS, Tracer, is_growing, is_traced
from barejax.core import limits

_SAMPLE = 4  # The items that show what a long comprehension makes.


class _Collector:
    """The sink of a comprehension, which appends each item to a list."""

    def __init__(self, items: Any) -> None:
        self.items = items

    def __call__(self, item: object) -> None:
        if type(item) in PYTHON_NUMBERS and type(self.items) is list and not is_growing(self.items):
            will_mutate(self.items)  # A table of constants has many items, and a call is slow.
            self.items.append(item)
        else:
            dispatch.call(self.items.append, item)

    def feed(self, iterable: object, body: Callable[[object], object]) -> None:
        """Python makes the items, unless there are many or the data decide their number."""
        loop, iterable = Loop(body, Variables({}, {})), iteration.own_iterator(iterable)
        source = None if current().plain else iteration.as_indexable(iterable)
        if source and is_traced(source.length):
            return loops.run_for(loop, source)
        before = len(self.items) if type(self.items) is list else None
        steps = limits.steps_left()
        for done, item in enumerate(iteration.iterate(iterable), 1):
            limits.take_steps()
            body(item)
            if source and self._should_roll(source.length - done, done, before, steps):
                return loops.run_for(loop, sources.Rest(source, done))
        return None

    def _should_roll(self, left: int, done: int, before: int | None, steps: int) -> bool:
        """`before` and `steps` are the length and the steps that were left, at the start."""
        if is_growing(self.items):
            return left > SHORT_LOOP
        if before is None or done != _SAMPLE or left <= FEW_ITERATIONS:
            return False
        # A filter or a static item is better left to Python, which keeps sizes static.
        leaves, now = jax.tree.leaves(self.items[before:]), limits.steps_left()
        is_too_long = (steps - now) / done * left > now
        is_computed = all(isinstance(leaf, Tracer) for leaf in leaves)
        is_table = is_too_long and all(type(leaf) in PYTHON_NUMBERS for leaf in leaves)
        return bool(leaves) and (is_computed or is_table) and len(self.items) - before == done


def collect(produce: Callable[[_Collector], object], onto: object = None) -> object:
    """The items that `produce` hands to its sink, appended to `onto` or to a new list."""
    produce(collector := _Collector([] if onto is None else onto))
    return collector.items


def collect_for(
    function: object, produce: Callable[[_Collector], object], /, *args: object, **kwargs: object
) -> object:
    """`function(generator expression, ...)`, for a function that takes all of the items."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, list | deque | Deque):
        # The expression may look at what it has added so far.
        collect(produce, owner)
        return None
    return dispatch.call(function, collect(produce), *args, **kwargs)
