"""Subscripts: reading, assigning and deleting the items of any container."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.capture.arrays import axisless
from barejax.capture.arrays.boxes import box_of
from barejax.capture.arrays.copies import fresh
from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.arrays.references import (
    reference_of,
)
from barejax.capture.calls import dispatch
from barejax.capture.containers import making
from barejax.capture.containers.dicts import Dict
from barejax.capture.containers.pooled_lists import PooledList
from barejax.capture.dynamic import lists
from barejax.capture.join import cases
from barejax.capture.python import array_items, augmenting, flat, operators, polyfills, tables
from barejax.capture.state import hidden_stores, meaning, numbers, outer, tagging
from barejax.capture.state.encoding import Encoded, decoded, encoded
from barejax.capture.state.failures import raised
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.text import require_constant_text
from barejax.capture.state.unrolling import (
    MOST_UNROLLED,
    unroll_if_within,
)
from barejax.capture.state.values import (
    ARRAYS,
    GrowingList,
    Progression,
    Tagged,
    Tracer,
    Wrapping,
    holds_traced,
    is_array,
    is_integer,
    is_numeric,
    is_traced,
    traceable,
)


def _as_integer(number: object) -> object:
    if not is_integer(number):
        raise raised(IndexError("only integers, slices and arrays of them are valid indices"))
    return dispatch.call(int, number)


def _as_integers(index: object) -> object:
    """`index`, with the integer of each number in it that is an integer on some paths only."""
    tagging.require_integers(index)
    if type(index) is slice:
        return slice(*map(_as_integers, (index.start, index.stop, index.step)))
    if isinstance(index, PooledList):
        return dispatch.call(index.copy)
    if type(index) is tuple:
        return tuple(map(_as_integers, index))
    return cases.by_case(_as_integer, index) if isinstance(index, Tagged) else index


def _as_index_of(container: object, index: object) -> object:
    is_keyed = isinstance(container, dict | Dict | Wrapping) and not isinstance(container, Sequence)
    return index if is_keyed else _as_integers(index)


def get_item(container: Any, index: Any) -> Any:
    index = _as_index_of(container, index)
    if cases.has_choice(container, index):
        return cases.by_case(get_item, container, index)
    container = force(container)
    if is_array(container) and not current().plain:
        items = array_items.load(reference_of(container), parts := array_items.as_index(index))
        if meaning.is_numpy() and any(x is Ellipsis for x in parts):
            axisless.may_show(items, container)
        # An array without axes selects a copy, where an integer gives a view.
        is_copy = flat.is_flat(container) or any(map(axisless.is_axisless, parts))
        return dispatch.call(np.copy, items) if is_copy and is_array(items) else items
    if isinstance(container, jax.Array) and axisless.is_axisless(container):
        items = read(container)[read_all(index)]
        parts = array_items.as_index(index)
        is_view = bool(parts) and all(x is None or x is Ellipsis for x in parts)
        return axisless.shown(items, container) if is_view else fresh(items)
    if isinstance(container, GrowingList):
        return lists.get_item(container, index)
    if isinstance(container, Progression) and container.length is not math.inf:
        parts = container.start, container.step, container.length
        return dispatch.call(polyfills.range_item, *parts, index)
    if not is_numeric(container) and holds_traced(_bounds(index := force(index))):
        container = _encoded(container)
    if container is os.environ:
        return dispatch.call(container.__getitem__, index)
    if method := dispatch.users_method(container, "__getitem__"):
        return dispatch.call(method, container, index)
    index = read_all(index)
    if _resizes_at_run_time(container, index, None):
        unroll_if_within(numbers.common_loop(index.start, index.stop), MOST_UNROLLED)
        return lists.get_item(lists.growing(lists.joined(container, [])), index)
    if isinstance(container, dict) and tables.is_traced_key(index):
        return tables.look_up_key(container, index)
    if is_traced(index) and isinstance(container, tables.TABLES):
        position = numbers.amend(traceable(index), **numbers.origin(index))
        return tables.look_up(container, position)
    if type(container) is dict and isinstance(index, Encoded) and not index.is_static():
        return tables.look_up_key(container, index)
    if isinstance(container, dict):
        index = decoded(index, "use as a key")
        tables.require_constant_key(index)
    if isinstance(container, dict) and hasattr(container, "__missing__"):
        will_mutate(container)
    return container[index]


def _bounds(index: object) -> object:
    return (index.start, index.stop, index.step) if type(index) is slice else index


def _encoded(container: object) -> object:
    """A string, or an array of records or times that outlives the call, for a traced index."""
    if (made := encoded(container)) is not container:
        require_constant_text(container)
        outer.forbid_stores(jax.tree.leaves(made))
    return made


def _set_scalar(array: object, index: object, value: object) -> None:
    is_whole = index is Ellipsis or (type(index) is tuple and not index)
    if not is_whole or not is_numeric(value) or not (box := box_of(array, is_store=True)):
        raise unsupported("an array with no axes cannot be assigned to", "Assign to the variable.")
    if shape := getattr(value, "shape", ()):
        raise raised(
            ValueError(f"could not broadcast input array from shape {shape} into shape ()")
        )
    tagging.require_value_in(value, box.handle.dtype)
    box.assign(value)


def set_item(container: Any, index: Any, value: Any, is_present: bool = False) -> None:
    """`is_present` says that the item has just been read."""
    index = _as_index_of(container, index)
    if isinstance(value, Tagged) and is_array(container):
        cases.by_case(lambda item: set_item(container, index, item), value)
        return
    if cases.has_choice(index):
        cases.by_case(lambda key: set_item(container, key, value), index)
        return
    container = force(container)
    if isinstance(index, slice) and isinstance(container, list | GrowingList):
        value = operators.collected(value)
    is_plain = current().plain and not isinstance(container, jax.Array)
    if is_array(container) and not is_plain:
        if flat.assign_through_copy(container, index, value):
            return
        value = operators.as_listed(value)
        tagging.require_value_in(value, container.dtype)
        if dialect := meaning.dialect():
            value = dialect.stored(value, container.dtype)
        array_items.assign(reference_of(container), array_items.as_index(index), read_all(value))
    elif isinstance(container, GrowingList):
        lists.set_item(container, index, value)
    elif method := dispatch.users_method(container, "__setitem__"):
        dispatch.call(method, container, index, value)
    elif isinstance(container, ARRAYS) and is_numeric(container) and not is_plain:
        _set_scalar(container, index, read_all(value))
    elif is_traced(index := read_all(index)) and isinstance(container, list):
        tables.assign(container, traceable(index), value)
    elif isinstance(container, dict) and tables.is_traced_key(index):
        tables.assign_to_key(container, index, value, is_present)
    elif _resizes_at_run_time(container, index, value):
        unroll_if_within(numbers.common_loop(index.start, index.stop), MOST_UNROLLED)
        lists.set_item(lists.stored_as_rows(container), index, value)
    else:
        if isinstance(container, dict):
            tables.require_constant_key(index)
        if isinstance(container, np.ndarray) and container.dtype != object and holds_traced(value):
            raise unsupported(
                f"an array of {container.dtype} cannot take a run-time value",
                "Keep it in an array of numbers.",
            )
        is_reference = isinstance(container, Tracer | jax.Ref)
        if not is_reference:
            hidden_stores.refuse(container)
            will_mutate(container)
        container[index] = read_all(value) if is_reference else value


def _resizes_at_run_time(container: Any, index: Any, value: Any) -> bool:
    if type(container) is not list or not container or not isinstance(index, slice):
        return False
    return array_items.holds((index,), is_traced) or lists.has_run_time_length(force(value))


def delete_item(container: Any, index: Any) -> None:
    container = force(container)
    if method := dispatch.users_method(container, "__delitem__"):
        dispatch.call(method, container, index)
    elif isinstance(container, GrowingList):
        lists.delete_item(container, index)
    elif (
        type(container) is list
        and container
        and array_items.holds(array_items.as_index(index), is_traced)
    ):
        lists.delete_item(lists.stored_as_rows(container), index)
    elif isinstance(container, dict) and holds_traced(read_all(index)):
        raise making.key_refusal([container])
    else:
        hidden_stores.refuse(container)
        will_mutate(container)
        del container[read_all(index)]


def update_item(container: Any, index: Any) -> Callable[[str, Any], None]:
    """Starts `container[index] += operand`. The result takes the operator and the operand."""
    container = force(container)
    index = _as_index_of(container, index)
    is_numeric_array = is_array(container) and not current().plain
    # What a mask selects is read only if the operand turns out to need it.
    is_masked = is_numeric_array and not cases.has_choice(index)
    is_masked = is_masked and any(map(array_items.is_mask, array_items.as_index(index)))
    early = None if is_masked else get_item(container, index)

    def finish(name: str, operand: Any) -> None:
        if is_masked and array_items.suits_masking(
            reference_of(container), array_items.as_index(index), read(operand)
        ):
            return array_items.update_masked(
                reference_of(container),
                array_items.as_index(index),
                lambda x: operators.binary(name, x, operand),
            )
        item: Any = get_item(container, index) if is_masked else early
        combine: Any = operators.binary if is_numeric_array else augmenting.augment
        result = combine(name, item, operand)
        if (
            is_numeric_array
            and is_array(item)
            and not jnp.can_cast(result.dtype, item.dtype, "same_kind")
        ):
            raise unsupported(
                f"a result of {result.dtype} cannot be stored in an array of {item.dtype}",
                "Make the array with that type, or convert the result with `.astype`.",
            )
        return set_item(container, index, result, is_present=True)

    return finish
