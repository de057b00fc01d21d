"""Comprehensions, whose length may be known only at run time."""

from collections import deque
from collections.abc import Callable
from typing import Any

import jax

from barejax.capture.calls import dispatch
from barejax.capture.containers.dicts import Dict
from barejax.capture.containers.making import made
from barejax.capture.join.slots import Variables
from barejax.capture.loops import loops
from barejax.capture.loops.carries import Loop
from barejax.capture.python import displays, indexing, iteration, sources
from barejax.capture.state import allocation
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current
from barejax.capture.state.symbols import SHORT_LOOP
from barejax.capture.state.unrolling import FEW_ITERATIONS
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Emulated,
    InPool,
    Stream,
    Tracer,
    is_growing,
    is_traced,
)
from barejax.core import limits

_SAMPLE = 4  # The items that show what a long comprehension makes.
_STEPS_FOR_STATIC_PARTS = 10_000  # That are worth spending to keep the `i` of `(i, x[i])` static.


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
        if isinstance(iterable, Stream) or (source and is_traced(source.length)):
            return loops.run_for(loop, source or iterable)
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
        if is_growing(self.items) or isinstance(self.items, Emulated):
            return left > SHORT_LOOP
        if before is None or done != _SAMPLE or left <= FEW_ITERATIONS:
            return False
        # A filter or a static item is better left to Python, which keeps sizes static.
        leaves, now = jax.tree.leaves(self.items[before:]), limits.steps_left()
        static = [leaf for leaf in leaves if not isinstance(leaf, Tracer | InPool)]
        most_steps = now if len(static) == len(leaves) else min(now, _STEPS_FOR_STATIC_PARTS)
        is_too_long = (steps - now) / done * left > most_steps
        may_roll = not static or (is_too_long and all(type(x) in PYTHON_NUMBERS for x in static))
        return bool(leaves) and may_roll and len(self.items) - before == done


class _KeyCollector(_Collector):
    def __call__(self, item: Any) -> None:
        if isinstance(self.items, dict | Dict):
            indexing.set_item(self.items, *item)
        else:
            dispatch.call(self.items.add, item)


def collect(produce: Callable[[_Collector], object]) -> object:
    """A list of the items that `produce` hands to its sink."""
    produce(_Collector(items := allocation.note(list[object](), frozenset([allocation.here()]))))
    return made(items)


def collect_keys(produce: Callable[[_Collector], object], is_dict: bool = False) -> object:
    """A set of those items, or a dict of such pairs."""
    produce(_KeyCollector(table := made({} if is_dict else set())))
    return table


def collect_for(
    function: object, produce: Callable[[_Collector], object], /, *args: object, **kwargs: object
) -> object:
    """`function(generator expression, ...)`, for a function that takes all of the items."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, list | deque | Emulated):
        # The expression may look at what it has added so far.
        produce(_Collector(owner))
        return None
    produce(_Collector(items := list[object]()))
    return displays.call(function, items, *args, **kwargs)
