"""Python lists, tuples and dicts that are indexed by a traced value."""

import collections
import enum
import functools
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read
from barejax.capture.containers import hashing, making
from barejax.capture.dynamic import lists
from barejax.capture.join import cases, stacks
from barejax.capture.join.abstract import Array
from barejax.capture.join.arms import EXPRESSION, can_select
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join, join_lists
from barejax.capture.python import operators, truth
from barejax.capture.state import allocation, deferral, meaning, numbers, tagging, widths
from barejax.capture.state.failures import check, raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.restart import prefer, prefer_for_speed
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import unsupported
from barejax.capture.state.symbols import SHORT_LOOP
from barejax.capture.state.unrolling import FEW_ITERATIONS, MOST_UNROLLED, unroll_if_within
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Choice,
    Flag,
    GrowingList,
    InPool,
    Maybe,
    Poison,
    Tagged,
    cast,
    default_dtype,
    holds_traced,
    is_array,
    is_growing,
    is_integer,
    is_kind,
    is_numeric,
    is_traced,
    traceable,
)

TABLES = (list, tuple, range)
_SHORT_LIST = 8


def require_constant_key(key: object) -> None:
    # A symbolic size can be hashed and compared, but equals no number.
    if holds_traced(key):
        raise making.key_refusal([])


def is_traced_key(key: object) -> bool:
    return is_traced(key) or (isinstance(key, tuple) and holds_traced(key))


def _are_scalars(items: Sequence[object]) -> bool:
    return all(isinstance(x, Tagged) or (is_numeric(x) and not is_array(x)) for x in items)


def _position(table: Sequence[object], index: jax.Array) -> jax.Array:
    name = type(table).__name__
    if index.shape or not is_kind(index, "biu"):
        raise unsupported(
            f"a {name} needs an integer index, and this is {index.aval.str_short()}",
            "Convert the index with `int(...)`, or the items with `jnp.array(...)`.",
        )
    if not table:
        raise raised(IndexError(f"{name} index out of range"))
    if numbers.within(index, 0, len(table) - 1):
        return index
    place = cast(index, default_dtype(int), weak=True)
    if widths.may_not_fit(index, place.dtype):
        widths.require_fit(index, place.dtype, lambda: IndexError(f"{name} index out of range"))
    outside = (place < -len(table)) | (place >= len(table))
    check(outside, lambda: IndexError(f"{name} index out of range"))
    return jnp.where(place < 0, place + len(table), place)


def look_up(table: Any, index: jax.Array) -> object:
    items = _items_for(list(table), index)
    return _item_at(items, _position(table, index), index)


def look_up_key(table: dict[object, object], key: Any) -> object:
    items = _items_for(list(table.values()), key)
    if type(table) is not collections.Counter and hasattr(table, "__missing__"):
        _require_present(table, key)
    if (entry := hashing.entry_among(table, key)) is not None:
        is_found = operators.compare("ge", entry, 0)
    else:
        matches = [truth.truth(operators.compare("eq", key, known)) for known in table]
        is_found = functools.reduce(functools.partial(operators.binary, "or"), matches, False)
        entry = jnp.argmax(jnp.asarray([*matches, True]))
    found = functools.partial(_item_at, items, entry, key)
    if type(table) is collections.Counter:
        return truth.choose(is_found, found, lambda: 0)
    check(truth.not_(is_found), lambda: KeyError(*[key] * is_traced_key(key)))
    return found()


def _items_for(held: list[object], index: object) -> list[Any]:
    """The items, of which `index` is to choose one, unless a loop had better be unrolled."""
    items = [x if isinstance(x, Tagged) and len(held) <= _SHORT_LIST else read(x) for x in held]
    loop = numbers.common_loop(*jax.tree.leaves(index))
    is_long = len(items) > _SHORT_LIST and not (loop and loop.fits(SHORT_LOOP))
    if is_long and all(map(_is_row, items)) and (meaning.is_numpy() or not loop):
        prefer_for_speed(*allocation.mends_for(held))
    is_cheap = _are_scalars(items) or all(isinstance(item, InPool) for item in items)
    unroll_if_within(loop, FEW_ITERATIONS if is_cheap else MOST_UNROLLED)
    if numbers.facts(index).is_deferred and any(map(deferral.is_wide_array, items)):
        deferral.prefer_own_types(loop)
    return items


def _is_row(item: object) -> bool:
    """Whether `item` is a list of numbers, or of such lists."""
    if isinstance(item, GrowingList) or is_growing(item):
        return True
    return type(item) is list and (_are_scalars(item) or all(map(_is_row, item)))


def _are_cells(items: list[object]) -> bool:
    """Whether a list of `items` can be kept in columns of numbers, and loses nothing by that."""
    if _are_scalars(items):
        return True
    leaves = jax.tree.leaves(items, is_leaf=lambda x: not isinstance(x, tuple) and x is not items)
    plain = [x for x in leaves if x is not None and not isinstance(x, InPool | Maybe)]
    if not _are_scalars(plain) or len({_types_in(x) for x in items if x is not None}) > 1:
        return False
    return join_lists(describe(items), describe([])) is not None


def _types_in(item: object) -> object:
    if isinstance(item, tuple):
        return tuple(map(_types_in, item))
    if isinstance(item, Maybe):
        return _types_in(item.value)
    if not is_numeric(item):
        return type(item)
    own = tagging.own_type(item)
    return own.dtype.kind if own.is_python else own.dtype


def _item_at(items: list[Any], position: jax.Array, index: object) -> object:
    loop = numbers.facts(index).loop
    is_pooled = all(isinstance(item, InPool) for item in items)
    if (is_pooled or len(items) > FEW_ITERATIONS) and not _are_scalars(items) and _are_cells(items):
        return lists.get_item(lists.growing(lists.joined(items, [])), position)
    if any(isinstance(item, FunctionType) for item in items) and all(map(callable, items)):
        Heap.current().indirect = True
        cause = "which function this is depends on a run-time index"
        return Choice(
            tuple(items), cast(position, np.dtype(np.int32)), Poison(cause, "Call it here.")
        )
    is_short = len(items) <= _SHORT_LIST and _are_scalars(items)
    is_tagged = any(isinstance(item, Tagged) for item in items)
    if (
        is_tagged
        or not _are_scalars(items)
        or (is_short and not can_select(*filter(is_traced, items)))
    ):
        return _choose(items, position, 0)
    is_alike = all(type(item) is type(items[0]) in PYTHON_NUMBERS for item in items)
    if meaning.is_numpy() and not is_alike:
        kind = functools.reduce(lambda a, b: join(a, b, EXPRESSION), map(describe, items))
        if not isinstance(kind, Array):
            return _choose(items, position, 0)
        column = stacks.stacked(items, replace(kind, shape=(len(items),)))
        return kind.held(cast(column[position], kind.dtype, kind.weak))
    if not all(type(item) in PYTHON_NUMBERS for item in items):
        if all(map(widths.is_exact, items)):
            with widths.wide():
                found = jnp.stack([traceable(widths.exact(item)) for item in items])[position]
            is_python = all(numbers.facts(item).is_python for item in items)
            origin = numbers.origin(index, *items)
            return numbers.amend(widths.paired(found), is_python=is_python, **origin)
        return jnp.stack([traceable(item) for item in items])[position]
    known = np.array(items)
    if known.dtype.kind not in "bifc":
        unroll_if_within(loop, MOST_UNROLLED)
        raise unsupported("this has an integer that does not fit in 64 bits", "Use `np.uint64`.")
    with widths.wide():
        found = jnp.asarray(known)[position]
    # Where only JAX's width is wanted, the program needs only the narrow table.
    narrow = cast(
        jnp.asarray(known.astype(default_dtype(known.dtype)))[position],
        default_dtype(known.dtype),
        known.dtype != bool,
    )
    value = widths.paired(cast(found, known.dtype, known.dtype != bool), narrow)
    bounds = (int(known.min()), int(known.max())) if is_kind(known, "bi") else None
    return numbers.amend(numbers.as_python(value, index), bounds=bounds)


def _choose(items: Sequence[object], position: jax.Array, first: int) -> object:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return truth.choose(
        position < first + half,
        lambda: _choose(items[:half], position, first),
        lambda: _choose(items[half:], position, first + half),
    )


def assign(table: list[object], index: jax.Array, value: object) -> None:
    is_long = len(table) > _SHORT_LIST and _are_cells([*table, lists.as_stored(value)])
    unroll_if_within(numbers.facts(index).loop, FEW_ITERATIONS if is_long else MOST_UNROLLED)
    if is_long and type(table) is list:
        # As an array it takes the item at constant cost.
        lists.set_item(lists.stored_as_rows(table), index, value)
        return
    position = _position(table, index)
    will_mutate(table)
    for place, old in enumerate(table):
        table[place] = truth.choose(position == place, lambda: value, lambda: old)  # noqa: B023


def _require_present(table: dict[object, object], key: object) -> None:
    """For a key that Python would add, if it were missing. Only a run-time form can do that."""
    if not table or numbers.common_loop(*jax.tree.leaves(key)):  # Unrolled, a loop can add it.
        raise making.key_refusal([table])
    if len({(type(x), getattr(x, "dtype", None)) for x in table.values() if x is not None}) < 2:
        prefer(*allocation.mends_for([table]))  # Values of several types would be promoted.
    check(operators.compare("not_in", key, table), lambda: making.key_refusal([]))


def assign_to_key(
    table: dict[object, object], key: object, value: object, is_present: bool
) -> None:
    if not is_present or hasattr(table, "__missing__"):
        _require_present(table, key)
    elif len(table) > _SHORT_LIST:
        prefer_for_speed(*allocation.mends_for([table]))
    will_mutate(table)
    for known, old in list(table.items()):
        is_it = operators.compare("eq", key, known)
        table[known] = truth.choose(is_it, lambda: value, lambda: old)  # noqa: B023


def case_of(subject: object, values: tuple[object, ...], numbers: tuple[int, ...]) -> object:
    """The one of `numbers` at the first of `values` that `subject` equals, or else the last."""
    if cases.has_choice(subject):
        return cases.by_case(functools.partial(case_of, numbers=numbers), subject, values)
    subject, position = read(subject), None
    are_whole = all(isinstance(x, enum.IntEnum) or type(x) is int for x in values)
    if is_traced(subject) and is_integer(subject) and are_whole:
        by_value = dict(zip(map(int, values[::-1]), numbers[-2::-1]))  # type: ignore[arg-type]
        values, numbers = tuple(by_value), (*by_value.values(), numbers[-1])
        position = hashing.entry_among(values, subject)
    if position is None:
        matches: list[Flag] = []
        for value in values:
            matches.append(truth.truth(operators.compare("eq", subject, value)))
            if matches[-1] is True:
                break
        if not any(map(is_traced, matches)):
            return numbers[[*matches, True].index(True)]
        position = jnp.argmax(jnp.asarray([*matches, True]))
    return look_up(numbers, traceable(position))
