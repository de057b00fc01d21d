"""Reading and assigning attributes."""

from types import ModuleType
from typing import Any

import numpy as np

from barejax.capture import dispatch, indexing
from barejax.capture.control import cases
from barejax.capture.library import arrays
from barejax.capture.state import owners
from barejax.capture.state.buffers import buffer_of
from barejax.capture.state.reading import force
from barejax.capture.state.region import touch
from barejax.capture.state.session import current, refusal
from barejax.capture.state.values import Choice, Dimension, Tracer, is_array, is_numeric, traceable


def _users_property(owner: Any, name: str, role: str) -> Any:
    if type(owner).__module__ == "builtins" or isinstance(owner, type):
        return None
    found = next((vars(cls)[name] for cls in type(owner).__mro__ if name in vars(cls)), None)
    function = getattr(found, role) if isinstance(found, property) else None
    return function if dispatch.is_users(function) else None


def attribute(owner: Any, name: str) -> Any:
    if cases.has_choice(owner):
        if callable(getattr(owner.options[0], name, None)):
            return Choice(
                tuple(getattr(o, name) for o in owner.options), owner.index, owner.conflict
            )
        return cases.by_case(attribute, owner, name)
    owner = force(owner)
    if current().plain:
        return getattr(owner, name)
    if isinstance(owner, Dimension) and not hasattr(owner, name):
        owner = traceable(owner)
    if is_array(owner) or (
        isinstance(owner, Tracer | np.ndarray | np.generic) and is_numeric(owner)
    ):
        return arrays.attribute(owner, name)
    if getter := _users_property(owner, name, "fget"):
        return dispatch.call(getter, owner)
    value = getattr(owner, name)
    if owners.is_static(owner) and not callable(value) and not isinstance(value, ModuleType):
        current().memory.statics[id(value)] = value
    return value


def discarded_method(owner: Any, name: str) -> Any:
    """The method of a call whose result is not used, and which is thus meant to work in place."""
    if is_array(owner := force(owner)) and not current().plain:
        buffer_of(owner).root.is_numpy = True
    return attribute(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    owner = force(owner)
    if is_array(owner) and not current().plain:
        if name == "flat":
            return indexing.set_item(arrays.attribute(owner, name), ..., value)
        raise refusal(
            f"the `{name}` of an array cannot be assigned to",
            "Make a new array, with `.reshape` or arithmetic, or assign to the items.",
        )
    if method := dispatch.users_method(owner, "__setattr__"):
        touch(owner)
        dispatch.call(method, owner, name, value)
    elif setter := _users_property(owner, name, "fset"):
        dispatch.call(setter, owner, value)
    else:
        touch(owner)
        setattr(owner, name, value)
    return None


def delete_attribute(owner: Any, name: str) -> None:
    owner = force(owner)
    touch(owner)
    delattr(owner, name)
