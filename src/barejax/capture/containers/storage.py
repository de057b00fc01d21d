"""What the polyfills of containers do with their lists, beyond Python's own operations."""

from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

import jax

from barejax.capture.arrays import gathering, windows
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.dynamic import lists
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join_lists
from barejax.capture.state import allocation, numbers, symbols
from barejax.capture.state.values import Emulated, Integer, is_growing, is_plain_sequence
from barejax.core import limits

_Container = TypeVar("_Container", bound=Emulated)


def converted_only(cls: type[_Container]) -> type[_Container]:
    """Decorates a polyfill. A library would run its methods unconverted, and get wrong answers."""
    for name in {"__len__", "__iter__", "__contains__", "__getitem__"} & vars(cls).keys():

        def refuse(container: Emulated, *_: object) -> NoReturn:
            container._refuse()

        dispatch.mark_wrapper(refuse, vars(cls)[name])
        setattr(cls, name, refuse)
    return cls


def own_list(items: Iterable[object]) -> list[Any]:
    """A copy that stays an ordinary list whatever the features, though its arrays may be pooled."""
    made = allocation.note(lists.as_list(items), frozenset([allocation.here()]))
    lists.keep_arrays_as_needed(made)
    return made


def in_rows(items: list[Any]) -> list[Any]:
    """A list with the same items, which takes one more at constant cost."""
    return lists.joined(items, []) if items else []


def push(items: list[Any], item: object) -> None:
    """`items.append(item)`, after which the list has the form that `in_rows` gives."""
    push_all(items, [lists.as_stored(item)])


def push_all(items: list[Any], more: list[Any]) -> None:
    if more:
        lists.assign(items, lists.joined(items, more))


def cell(counts: list[int], position: Integer) -> Any:
    """`counts[position]`, for a list of sizes and a position that is sure to be in it."""
    (column,) = lists.rows_of(lists.growing(counts)).value
    count = numbers.as_python(fresh(windows.row(read(column), position)))
    most = min(limits.LONGEST_AXIS, int(jax.numpy.iinfo(count.dtype).max))
    return numbers.amend(count, bounds=(0, most))


def run(items: list[Any], start: Integer, count: Integer) -> list[Any]:
    """`items[start : start + count]`, which are sure to be there."""
    if not items:
        return []
    size = symbols.count_of(count)

    def part(column: jax.Array) -> jax.Array:
        rest = (windows.Span(0, n) for n in column.shape[1:])
        return windows.read(column, [windows.Span(start, size), *rest])

    return lists.mapped(lists.growing(items), part)


def taken(items: list[Any], positions: jax.Array) -> list[Any]:
    if not items:
        return []
    return lists.mapped(lists.growing(items), lambda column: gathering.taken(column, positions))


def compressed(items: list[Any], flags: list[bool]) -> list[Any]:
    """The items whose flags are set."""
    mask = read(lists.rows_of(lists.growing(flags)).value[0])
    return taken(items, *gathering.positions(mask))


def for_one_loop(items: Iterable[Any]) -> Iterable[Any]:
    """`items` in a form over which a loop has one copy of its body, if they are alike."""
    if not is_plain_sequence(own := force(items)) or len(own) < 2 or is_growing(own):
        return items
    kind = join_lists(describe(list(own)), describe([]))
    is_plain = kind is not None and all(len(x.shape) == 1 for x in kind.children)  # type: ignore[attr-defined]
    return lists.joined(list(own), []) if is_plain and not _holds_mutable(own) else items


def _holds_mutable(item: object) -> bool:
    if isinstance(item, tuple) or (type(item) is list and not is_growing(item)):
        return any(isinstance(part, list | dict) or _holds_mutable(part) for part in item)
    return False
