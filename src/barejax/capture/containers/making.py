"""Gives each new container the form that its allocation site needs."""

from collections.abc import Iterable
from typing import Any, TypeVar

from barejax.capture.arrays.reading import force, read_all
from barejax.capture.calls import dispatch
from barejax.capture.containers import dicts, sets
from barejax.capture.containers.deques import Deque
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.dynamic import lists, pools
from barejax.capture.state import allocation
from barejax.capture.state.allocation import Pooled, RunTime
from barejax.capture.state.restart import has_feature, mendable
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import holds_traced, is_growing
from barejax.core.errors import CompileError

_T = TypeVar("_T")

_FORMS: dict[type, Any] = {
    x.emulates: x
    for x in (
        *(dicts.Dict, dicts.DefaultDict, dicts.OrderedDict, dicts.Counter),
        *(sets.Set, sets.FrozenSet, Deque),
    )
}
KINDS = frozenset((list, *_FORMS))


def made(container: object) -> Any:
    """What the program gets for `container`, which has just been made and has no name yet."""
    if type(container) not in KINDS or current().plain:
        return container
    site = allocation.here()
    allocation.note(container, sites := frozenset([site]))
    if type(container) is not list:
        return emulated(container) if has_feature(RunTime(site)) else container
    lists.keep_arrays_as_needed(container)
    if group := allocation.group_of(sites, Pooled):
        return dispatch.call(PooledList.of, pools.pool_for(pools.ListPool, group), container)
    return container


def emulated(container: Any) -> Any:
    """The run-time form of a dict, set or deque of Python's."""
    form = _FORMS[type(container)]
    if form is Deque:
        return dispatch.call(form, container, container.maxlen)
    twin = dispatch.call(form, container)
    if form is dicts.DefaultDict:
        twin.default_factory = container.default_factory
    return twin


def needs_form(iterable: object, are_pairs: bool = False) -> bool:
    """Whether Python could not take the items of `iterable` as keys, or as pairs with keys."""
    items = force(iterable)
    if lists.has_traced_length(items):
        return True
    if isinstance(items, dict) or not are_pairs:
        return not isinstance(items, dict) and holds_traced(read_all(items))
    pairs = items if isinstance(items, list | tuple) else [items]
    firsts = (x[0] if isinstance(x, list | tuple) and x and not is_growing(x) else x for x in pairs)
    return any(holds_traced(read_all(first)) for first in firsts)


def key_refusal(containers: Iterable[object]) -> CompileError:
    """For Python's own dicts or sets, which a run-time key cannot go into."""
    error = unsupported(
        "a run-time value cannot be a new key of a dict or set that has other keys than numbers, "
        "or that the compiled function has not made",
        "Make it in the function, as with `dict(given)`, and number its keys.",
    )
    return mendable(error, allocation.mends_for(containers))
