"""Python's builtins on any object: its type, its attributes, its text and its copy."""

import copy
import functools
import operator
import traceback
from typing import Any

import numpy as np

from barejax.capture.arrays.copies import copied
from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload
from barejax.capture.convert import is_converted
from barejax.capture.dynamic import lists
from barejax.capture.dynamic.pools import ListPool
from barejax.capture.join.structures import is_pooled
from barejax.capture.python import (
    array_methods,
    attributes,
    formatting,
    polyfills,
    truth,
)
from barejax.capture.state import deferral, diagnosis, numbers, reachability, widths
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import unsupported
from barejax.capture.state.text import Marked, guarded, require_constant_text
from barejax.capture.state.unrolling import MOST_UNROLLED
from barejax.capture.state.values import (
    Dimension,
    Emulated,
    Flag,
    GrowingList,
    InPool,
    Maybe,
    Tracer,
    is_array,
    is_growing,
    is_kind,
    is_numeric,
    is_traced,
)

overload(print)(formatting.print_)
overload(setattr)(attributes.set_attribute)
overload(hasattr)(attributes.has_attribute)
overload(delattr)(attributes.delete_attribute)


def _is_growing(value: object) -> bool:
    return isinstance(value, GrowingList) or is_growing(value)


def _python_type(value: object) -> type | None:
    """The type that Python would have here, where JAX would have no value at all."""
    if isinstance(value, Dimension):
        return int
    if isinstance(value, Emulated):
        return value.emulates
    if isinstance(value, Marked):
        return str
    if isinstance(value, Encoded):
        return value.python_type()
    if isinstance(value, Tracer) and attributes.is_numpys(value):
        return attributes.numpys_type(value)
    if not isinstance(value, Tracer) or is_array(value) or not numbers.facts(value).is_python:
        return None
    if is_kind(value, "fc"):  # Under JAX's meaning, nothing says whether a join has promoted it.
        deferral.prefer_constants("the type of a number is tested", MOST_UNROLLED, value)
    return {"b": bool, "i": int, "c": complex}.get(value.dtype.kind, float)


@overload(isinstance)
def _is_instance(value: object, kinds: Any) -> Flag:
    if isinstance(value, Emulated):
        return issubclass(value.emulates, kinds)
    if _is_growing(value):
        return issubclass(list, kinds)
    if isinstance(value, Maybe) and value.absent is None:
        held = value.value
        return truth.choose(
            value.present, lambda: _is_instance(held, kinds), lambda: isinstance(None, kinds)
        )
    value = force(value)
    if kind := _python_type(value):
        is_pythons = not isinstance(value, Encoded) and kind.__module__ == "builtins"
        is_twin = widths.has_twin(value)
        return issubclass(kind, kinds) or (not (is_pythons or is_twin) and isinstance(value, kinds))
    is_numpy = is_array(value) and array_methods.is_numpy(value)
    return isinstance(value, kinds) or (is_numpy and issubclass(np.ndarray, kinds))


@overload(type)
def _type(*args: object, **kwargs: object) -> object:
    if len(args) != 1:
        return NotImplemented
    return list if _is_growing(args[0]) else _python_type(force(args[0])) or NotImplemented


@overload(getattr)
def _get_attribute(owner: object, name: str, *default: object) -> object:
    if default and is_traced(force(owner)) and not attributes.has_attribute(owner, name):
        return default[0]
    try:
        return attributes.attribute(owner, name)
    except AttributeError as error:
        if not default or diagnosis.is_internal(error):
            raise
        return default[0]


@overload(globals)
def _globals() -> dict[str, object]:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return next(frame.f_globals for frame in frames if is_converted(frame.f_code))


@overload(object.__setattr__)
def _set_directly(owner: object, name: str, value: object) -> None:
    will_mutate(owner)
    object.__setattr__(owner, name, value)


def _as_text(conversion: str, /, *args: object, **kwargs: object) -> object:
    if len(args) != 1 or kwargs:
        require_constant_text(args, kwargs)
        return NotImplemented
    return guarded(formatting.as_text(args[0], conversion))


@overload(format)
def _format(value: object, spec: object = "", /) -> str:
    return guarded(format(formatting.shown(value), formatting.in_format(spec)))


def _in_base(spec: str, number: object, /) -> object:
    if not is_traced(number := read(number)):
        return NotImplemented
    return _format(dispatch.call(operator.index, number), spec)


for _builtin, _letter in ((str, "s"), (repr, "r"), (ascii, "a")):
    overload(_builtin)(functools.partial(_as_text, _letter))
for _writer, _letter in ((bin, "b"), (oct, "o"), (hex, "x")):
    overload(_writer)(functools.partial(_in_base, f"#{_letter}"))


@overload(copy.copy)
def _copy(value: object) -> object:
    is_own = isinstance(own := force(value), Emulated | GrowingList)
    return dispatch.call(attributes.attribute(own, "copy")) if is_own else NotImplemented


def _is_table(value: object) -> bool:
    """Whether `value` is a static list of lists of numbers, or of run-time lists."""

    def is_row(row: object) -> bool:
        is_flat = type(row) is list and all(is_numeric(x) and not is_array(x) for x in row)
        return is_flat or is_growing(row) or isinstance(row, InPool)

    return type(value) is list and bool(value) and all(map(is_row, value))


def _deep_copy_of_items(container: Any) -> object:
    if isinstance(container, InPool):
        container = force(_copy(container))
    layouts = [lists.rows_of(container).layout] if isinstance(container, GrowingList) else []
    if isinstance(container, Emulated):
        layouts = [x[0].layout for x in vars(container).values() if is_growing(x)]
    if not _is_table(container) and not any(map(is_pooled, layouts)):
        return dispatch.call(copy.copy, container)
    if isinstance(container, Emulated) or any(not isinstance(x.pool, ListPool) for x in layouts):
        raise unsupported("`deepcopy` cannot copy what this container holds", "Copy it in a loop.")
    return dispatch.call(polyfills.deep_copy, container, _identity)


def _identity(row: object) -> object:
    return row.parts[0] if isinstance(row, InPool) else id(lists.owner_of(row))


@overload(copy.deepcopy)
def _deep_copy(value: object) -> object:
    """An object may hold an array as it was before an assignment to its items."""
    if widths.has_twin(read(value)):
        return dispatch.call(np.copy, value)
    if isinstance(own := force(value), Emulated | GrowingList) or _is_table(own):
        return _deep_copy_of_items(own)
    handles = [handle for handle, _ in Heap.current().handles.values()]
    held = reachability.reachable([value], handles)
    copies = {id(handle): copied(read(handle)) for handle in handles if id(handle) in held}
    return copy.deepcopy(force(value), copies)
