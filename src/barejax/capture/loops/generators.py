"""Generators. Python runs one while its control flow is static, and else it is a `Stream`.

The converter writes each generator twice: to be *pulled*, as Python does, and to *push* its items
into a callback. The second form is an ordinary function, with branches and loops of any kind.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import FunctionType
from typing import TypeAlias

from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists
from barejax.capture.loops.reductions import Sink
from barejax.capture.state import allocation, meaning
from barejax.capture.state.allocation import RunTime, Site
from barejax.capture.state.iterators import new_generator, new_iterator
from barejax.capture.state.restart import Feature, has_feature, mendable, prefer
from barejax.capture.state.session import State, current
from barejax.capture.state.values import Flag, Stream, is_growing
from barejax.core.errors import CompileError
from barejax.core.limits import TooLarge

_Generator: TypeAlias = Generator[object, object, object]
_Consumer: TypeAlias = Callable[[object], Flag]


@dataclass
class _Streams(State):
    sites: set[Site] = field(default_factory=set)  # Those so far that have needed a stream.


def generator(
    pulled: Callable[..., _Generator], pushing: FunctionType | None, *args: object
) -> Iterator[object]:
    """What a call of a generator function gives. `pushing` takes the callback first."""
    is_polyfill = pushing is not None and dispatch.is_polyfill(pushing)

    def produce(consume: _Consumer) -> object:
        return dispatch.call(pushing, consume, *args)

    is_needed = is_polyfill and any(map(_is_uncounted, args))
    return _in_form(lambda: pulled(*args), pushing and produce, is_needed)


def generator_expression(
    pulled: Callable[[object], _Generator],
    feeding: Callable[[Sink, object], object] | None,
    iterable: object,
) -> Iterator[object]:
    """`iterable` is that of the first clause, which Python evaluates at once."""

    def produce(consume: _Consumer) -> object:
        assert feeding
        return feeding(Sink(False, lambda _, item: consume(item), lambda stop: stop), iterable)

    return _in_form(lambda: pulled(iterable), feeding and produce, _is_uncounted(iterable))


def _is_uncounted(argument: object) -> bool:
    parts = argument if type(argument) is tuple else (argument,)
    return any(is_growing(part) or lists.has_traced_length(part) for part in parts)


def _in_form(
    start: Callable[[], _Generator], produce: Callable[[_Consumer], object] | None, is_needed: bool
) -> Iterator[object]:
    if current().plain or produce is None:
        return new_iterator(start())
    site, semantics = allocation.here(), current().semantics
    if has_feature(RunTime(site)):
        (needed := _Streams.current().sites).add(site)
        if len(needed) > 1:
            prefer(Feature.STREAMS)  # Or each further one would cost another capture.
    elif not is_needed and not has_feature(Feature.STREAMS):
        with _mending(site):
            return new_generator(_pulled(start(), site), site)

    def produce_as_made(consume: _Consumer) -> object:
        consumers = current().semantics

        def consume_as_written(item: object) -> Flag:
            with meaning.switched(consumers):
                return consume(item)

        is_other = semantics != consumers
        with meaning.switched(semantics) if is_other else nullcontext():
            return produce(consume_as_written if is_other else consume)

    return new_iterator(Stream(produce_as_made))


@contextmanager
def _mending(site: Site) -> Iterator[None]:
    """A context in which a refusal may be for want of a stream at `site`."""
    try:
        yield
    except CompileError as error:
        mendable(error, [] if isinstance(error, TooLarge) else [RunTime(site)])
        raise


def _pulled(items: _Generator, site: Site) -> _Generator:
    with _mending(site):
        return (yield from items)
