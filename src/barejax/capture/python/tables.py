"""Python lists, tuples and dicts that are indexed by a traced value."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays.reading import read
from barejax.capture.dynamic import lists
from barejax.capture.join import stacks
from barejax.capture.join.abstract import Array
from barejax.capture.join.branches import EXPRESSION, can_select
from barejax.capture.join.describing import describe
from barejax.capture.join.joining import join
from barejax.capture.python import operators, truth
from barejax.capture.state import deferral, meaning, numbers, widths
from barejax.capture.state.failures import check, raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import unsupported
from barejax.capture.state.unrolling import FEW_ITERATIONS, MOST_UNROLLED, unroll_if_within
from barejax.capture.state.values import (
    PYTHON_NUMBERS,
    Choice,
    Poison,
    Tagged,
    cast,
    default_dtype,
    holds_traced,
    is_array,
    is_kind,
    is_numeric,
    is_traced,
    traceable,
)
from barejax.core.errors import CompileError

TABLES = (list, tuple, range, dict)
_SHORT_LIST = 8


def require_constant_key(key: object) -> None:
    # A symbolic size can be hashed and compared, but equals no number.
    if holds_traced(key):
        raise _key_refusal()


def _key_refusal() -> CompileError:
    return unsupported(
        "a run-time value cannot be a key that a dict or set does not have yet",
        "Index an array instead, or keep the values in a list and search it with `in`.",
    )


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
    held = table.values() if isinstance(table, dict) else table
    items: list[Any] = [
        x if isinstance(x, Tagged) and len(table) <= _SHORT_LIST else read(x) for x in held
    ]
    loop = numbers.facts(index).loop
    unroll_if_within(loop, FEW_ITERATIONS if _are_scalars(items) else MOST_UNROLLED)
    if numbers.facts(index).is_deferred and any(map(deferral.is_wide_array, items)):
        deferral.prefer_own_types(loop)
    if isinstance(table, dict):
        matches = [operators.compare("eq", index, key) for key in table]
        is_found = functools.reduce(jnp.logical_or, [False, *matches])
        check(truth.not_(is_found), lambda: KeyError(*[index] * is_traced(index)))
        position = jnp.argmax(jnp.asarray(matches))
    else:
        position = _position(table, index)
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
    is_long = len(table) > _SHORT_LIST and _are_scalars([*table, value])
    unroll_if_within(numbers.facts(index).loop, FEW_ITERATIONS if is_long else MOST_UNROLLED)
    if is_long and type(table) is list:
        # As an array it takes the item at constant cost.
        lists.set_item(lists.stored_as_rows(table), index, value)
        return
    position = _position(table, index)
    will_mutate(table)
    for place, old in enumerate(table):
        table[place] = truth.choose(position == place, lambda: value, lambda: old)  # noqa: B023


def assign_to_key(table: dict[object, object], key: jax.Array, value: object) -> None:
    if numbers.facts(key).loop:  # Unrolled, the loop can add keys too.
        raise _key_refusal()
    check(operators.compare("not_in", key, table), _key_refusal)
    will_mutate(table)
    for known, old in list(table.items()):
        is_it = operators.compare("eq", key, known)
        table[known] = truth.choose(is_it, lambda: value, lambda: old)  # noqa: B023
