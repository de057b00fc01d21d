"""The tags of the arrays that a loop carries."""

import contextlib
from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from barejax.capture.arrays.buffers import Buffer, in_order, lost
from barejax.capture.join.packing import Packed
from barejax.capture.state import owners
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import TraceScope, is_pending
from barejax.capture.state.values import Poison, Tracer, cast


def outer_sources(scope: TraceScope, first: Packed, last: Packed) -> list[Buffer]:
    """The tagged arrays from before the loop that it may carry."""
    known = {source for position in first.tags for source in first.sources[position + 1]}
    met = [source for position in last.tags for source in last.sources[position + 1]]
    known.update(s for s in met if isinstance(s.origin, Tracer) and not scope.made(s.origin))
    found = scope.outer_among([s for s in met if not isinstance(s.origin, Tracer)])
    known.update(source for source in met if id(source) in found)
    return in_order(source for source in known if source.tag is not None and not source.is_gone())


def renumber(last: Packed, outer: Sequence[Buffer]) -> None:
    """Each trip gives its new arrays the same tags, so those that it hands on need others."""
    old = [last.arrays[position] for position in last.tags]
    spare = [next(Heap.current().serials) for _ in old]
    for count, (position, tag) in enumerate(zip(last.tags, old)):
        new = spare[count]
        for earlier in reversed(range(count)):
            new = jnp.where(tag == old[earlier], spare[earlier], new)
        for buffer in outer:
            new = jnp.where(tag == buffer.tag, tag, new)
        last.arrays[position] = cast(new, tag.dtype)


def out_of_reach(scope: TraceScope, first: Packed) -> set[Buffer]:
    """The arrays that the body knows only as what the loop carries, like swapped buffers."""
    tagged = {position + 1 for position in first.tags}
    untagged = {s for i, sources in enumerate(first.sources) if i not in tagged for s in sources}
    found: set[Buffer] = set()
    for position in tagged:
        group = _with_aliases(first.sources[position], scope)
        is_plain = all(
            b.tag is not None and not isinstance(b.value, Poison) and not is_pending(b)
            for b in group
        )
        if is_plain and group.isdisjoint(untagged) and not owners.reachable(scope.roots, group):
            found |= group
    return found


def _with_aliases(buffers: set[Buffer], scope: TraceScope) -> set[Buffer]:
    group: set[Buffer] = set()
    while new := {b for b in buffers - group if not b.is_gone() and not scope.made(b.origin)}:
        group |= new
        buffers = {alias for buffer in new for alias in buffer.aliases}
    return group


@contextlib.contextmanager
def set_aside(buffers: set[Buffer]) -> Iterator[None]:
    """No write is repeated on `buffers`. They catch up once, after the loop."""
    values = {buffer: buffer.value for buffer in buffers}
    for buffer in buffers:
        buffer.value = lost()
    try:
        yield
    finally:
        for buffer, value in values.items():
            buffer.value = value


def catch_up(buffers: set[Buffer], carried: Sequence[Buffer | None]) -> None:
    for buffer in in_order(buffers):
        for holder in carried:
            if holder in buffer.aliases and not isinstance(buffer.value, Poison):
                buffer.follow(holder)
