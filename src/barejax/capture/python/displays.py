"""The expressions that make a new container: each notes its allocation site."""

import copy
from collections.abc import Sequence
from types import BuiltinMethodType, MethodType
from typing import Any

from barejax.capture.arrays.reading import force
from barejax.capture.calls import dispatch
from barejax.capture.containers.making import KINDS, made, needs_form
from barejax.capture.python import array_methods, indexing, operators
from barejax.capture.state.failures import raised
from barejax.capture.state.values import Emulated, GrowingList, is_integer

_FUNCTIONS = frozenset(map(id, (*KINDS, sorted, copy.copy, copy.deepcopy)))
_METHODS = frozenset(
    "copy tolist fromkeys union intersection difference symmetric_difference".split()  # noqa: SIM905
)


def call(callee: Any, /, *args: object, **kwargs: object) -> Any:
    result = dispatch.call(callee, *args, **kwargs)
    return made(result) if type(result) in KINDS and makes_container(callee) else result


def makes_container(callee: object) -> bool:
    """Whether a container that `callee` gives is sure to be a new one."""
    if isinstance(callee, array_methods.Method):
        return True
    if isinstance(callee, BuiltinMethodType | MethodType) and callee.__name__ in _METHODS:
        return _is_container(callee.__self__) or id(callee.__self__) in _FUNCTIONS
    return id(callee) in _FUNCTIONS


def _is_container(value: object) -> bool:
    return type(value) in KINDS or isinstance(value, Emulated | GrowingList)


def binary(name: str, left: object, right: object) -> Any:
    result = operators.binary(name, left, right)
    if type(result) not in KINDS:
        return result
    are_plain = all(_is_container(x) or is_integer(x) for x in (force(left), force(right)))
    return made(result) if are_plain else result


def subscript(container: object, index: object) -> object:
    result = indexing.get_item(container, index)
    is_part = type(index) is slice and type(result) is list and _is_container(force(container))
    return made(result) if is_part else result


def new_list(*parts: object, starred: Sequence[int]) -> object:
    """A list display, in which the parts at the positions `starred` are iterables."""
    items: list[object] = []
    for position, part in enumerate(parts):
        dispatch.call(items.extend, part if position in starred else [part])
    return made(items)


def new_dict(*pairs: Any) -> object:
    """A dict display. A part with no key is a mapping after `**`."""
    if any(len(pair) == 1 for pair in pairs):
        table = made({})
        for pair in pairs:
            if len(pair) == 1 and not dispatch.call(hasattr, *pair, "keys"):
                raise raised(TypeError("only a mapping can follow `**`"))
            dispatch.call(table.update, pair[0] if len(pair) == 1 else [pair])
        return table
    if needs_form(pairs, are_pairs=True):
        return dispatch.call(dict, pairs)
    return made(dict(pairs))


def new_set(*items: object) -> object:
    return dispatch.call(set, items) if needs_form(items) else made(set(items))
