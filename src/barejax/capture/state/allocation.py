"""Allocation sites: where each container or generator was made, and in which form.

They are Python's own objects for as long as that works. A refusal names the sites of those that
were in the way, and in the next capture these sites make their objects in a run-time form. So no
object changes its form while it has names.
"""

import functools
import itertools
import sys
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TypeAlias, TypeVar

from barejax.capture.convert.syntax import RUNTIME
from barejax.capture.state.restart import Restarts
from barejax.capture.state.session import LastingState

_T = TypeVar("_T")

# The position in each converted function that is running, so that a helper has one for each caller.
Site: TypeAlias = frozenset[Hashable]
Sites: TypeAlias = frozenset[Site]


@dataclass(frozen=True)
class RunTime:
    """The feature of a capture in which a site makes its dict, set, deque or generator so."""

    site: Site

    def __str__(self) -> str:
        return "a container or a generator is made in its run-time form"


@dataclass(frozen=True)
class Pooled:
    """The feature in which these sites keep their lists' items in one pool."""

    sites: Sites

    def __str__(self) -> str:
        return "some lists are made in a pool, so that run-time values can refer to them"


@dataclass(frozen=True)
class Ragged:
    """The feature in which the lists of these sites keep the items of their arrays in one pool."""

    sites: Sites

    def __str__(self) -> str:
        return "a list keeps its arrays in a pool, so that they can differ in shape and be changed"


@dataclass
class _Allocations(LastingState):
    sites: dict[int, tuple[object, Sites]] = field(default_factory=dict)  # Each keeps its key.


@functools.lru_cache(maxsize=4096)
def _position(code: CodeType, file: str, offset: int) -> Hashable:
    return file, next(itertools.islice(code.co_positions(), offset // 2, None))


def here(frame: FrameType | None = None) -> Site:
    """The site of the running code, or of that in `frame`."""
    positions = []
    frame = frame or sys._getframe(1)
    while frame is not None:
        if RUNTIME in (code := frame.f_code).co_freevars:
            positions.append(_position(code, code.co_filename, frame.f_lasti))
        frame = frame.f_back
    return frozenset(positions)


def note(made: _T, sites: Sites) -> _T:
    """Notes that the new object `made` comes from one of `sites`."""
    if sites:
        _Allocations.current().sites[id(made)] = made, sites
    return made


def sites_of(value: object) -> Sites:
    """None, unless converted code has made `value`."""
    return _Allocations.current().sites.get(id(value), (None, frozenset()))[1]


def has_names(keys: Iterable[object]) -> bool:
    """Whether some of `keys` is a string, which no run-time form can hold."""
    return any(isinstance(key, str | bytes) for key in keys)


def mends_for(containers: Iterable[object]) -> set[Hashable]:
    """The features that give `containers` their run-time forms, in which any can be any other."""
    containers = [x for x in containers if not (isinstance(x, dict | set) and has_names(x))]
    lists = frozenset(x for each in containers if type(each) is list for x in sites_of(each))
    others = (RunTime(x) for each in containers if type(each) is not list for x in sites_of(each))
    return {*others, *[Pooled(lists)] * bool(lists)}


def group_of(sites: Sites, kind: type[Pooled | Ragged]) -> Sites:
    """The sites that share a pool with `sites`. None if this capture gives them no pool."""
    groups = [x.sites for x in Restarts.current().features if isinstance(x, kind)]
    found: Sites = frozenset()
    while met := [group for group in groups if not group.isdisjoint(sites | found)]:
        found, groups = found.union(*met), [group for group in groups if group not in met]
    return found
