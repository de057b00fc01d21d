"""Reading and assigning attributes."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType

import jax
import numpy as np

from barejax.capture.arrays.reading import force
from barejax.capture.arrays.references import reference_of
from barejax.capture.calls import callbacks, dispatch, randomness, unconverted
from barejax.capture.join import cases
from barejax.capture.python import array_methods, indexing, scalars
from barejax.capture.state import (
    attribute_reads,
    diagnosis,
    hidden_stores,
    meaning,
    numbers,
    outer,
    owners,
    reachability,
    widths,
)
from barejax.capture.state.encoding import Encoded
from barejax.capture.state.failures import raised
from barejax.capture.state.owners import Heap
from barejax.capture.state.scopes import control, will_mutate
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import (
    Choice,
    Dimension,
    Emulated,
    Tracer,
    holds_traced,
    is_array,
    is_numeric,
    is_traced,
    traceable,
)
from barejax.core.sources import Step
from barejax.core.user_code import is_user_file

_NAMESPACES = ModuleType, FunctionType  # A trace has a shadow of their `__dict__`.
_AS_TEXT: dict[str, Callable[..., str]] = {"__str__": str, "__repr__": repr, "__format__": format}


def _of_class(owner: object, name: str) -> object:
    if type(owner).__module__ == "builtins" or isinstance(owner, type):
        return None
    return next((vars(cls)[name] for cls in type(owner).__mro__ if name in vars(cls)), None)


def _users_property(owner: object, name: str, role: str) -> FunctionType | None:
    found = _of_class(owner, name)
    function = getattr(found, role) if isinstance(found, property) else None
    return function if dispatch.is_users(function) else None


def _is_field(owner: object, name: str) -> bool:
    """Whether it is a field of a `recarray`. In a polyfill, that name is the encoding's own."""
    is_field = isinstance(owner, Encoded) and owner.has_field(name)
    return is_field and is_user_file(current().calls[-1].code.co_filename)


def attribute(owner: object, name: str) -> object:
    if type(owner) is Choice:
        if callable(getattr(owner.options[0], name, None)):
            return Choice(tuple(getattr(o, name) for o in owner.options), owner.index, owner.poison)
        return cases.by_case(attribute, owner, name)
    owner = force(owner)
    if current().plain:
        return getattr(owner, name)
    if name == "__class__" and (isinstance(owner, Emulated) or is_traced(owner) or is_array(owner)):
        return dispatch.call(type, owner)
    if is_traced(owner) and name in _AS_TEXT:
        return functools.partial(_AS_TEXT[name], owner)
    if is_traced(owner) and not is_array(owner) and meaning.is_numpy():
        _require_attribute(owner, name)
    if isinstance(owner, Dimension) and not hasattr(owner, name):
        owner = traceable(owner)
    if is_array(owner) or (
        isinstance(owner, Tracer | np.ndarray | np.generic) and is_numeric(owner)
    ):
        return array_methods.attribute(owner, name)
    randomness.require_no_state(owner, name)
    if _is_field(owner, name):
        return indexing.get_item(owner, name)
    if getter := _users_property(owner, name, "fget"):
        return dispatch.call(getter, owner)
    attribute_reads.note(owner, name)
    if isinstance(owner, _NAMESPACES) and name in (names := outer.shadow_of(vars(owner))):
        value = names[name]
    else:
        attribute_reads.note_value(owner, name, value := _looked_up(owner, name))
    if reachability.is_static(owner) and not callable(value) and not isinstance(value, ModuleType):
        Heap.current().statics[id(value)] = value
    return value


def _require_attribute(number: object, name: str) -> None:
    """A tracer has the attributes of an array, which Python's numbers lack."""
    kind, calls = scalars.type_of(number), current().calls
    is_users = bool(calls) and is_user_file(calls[-1].code.co_filename)
    if is_users and numbers.facts(number).is_python and not hasattr(kind, name):
        if name in array_methods.OF_JAX:
            meaning.note_jax(f"uses `.{name}`")
        raise raised(AttributeError(f"'{kind.__name__}' object has no attribute '{name}'"))


def _looked_up(owner: object, name: str) -> object:
    """`getattr`, with the user's descriptors and `__getattr__` converted."""
    found = _of_class(owner, name)
    is_hidden = found is not None and name in getattr(owner, "__dict__", ())
    if method := dispatch.users_method(found, "__get__"):
        if not is_hidden or hasattr(found, "__set__"):
            return dispatch.call(method, found, owner, type(owner))
    elif type(found) is functools.cached_property and not is_hidden:
        return _cached(found.func, owner, name)
    if dispatch.users_method(owner, "__getattribute__"):
        attribute_reads.exposing([owner])
    elif fallback := dispatch.users_method(owner, "__getattr__"):
        try:
            return unconverted.run(type(owner).__getattribute__, (owner, name), {}, name)
        except AttributeError:
            return dispatch.call(fallback, owner, name)
    return unconverted.attribute(owner, name)


def _cached(getter: Callable[..., object], owner: object, name: str) -> object:
    """The first read of a `cached_property`."""
    state, value = outer.Outer.current(), dispatch.call(getter, owner)
    is_constant = not holds_traced(value)
    # Where a constant cannot be kept, working it out again gives the same.
    can_keep = not (control() and is_constant)
    if state.caller is outer.Caller.JAX:
        can_keep = False
    elif state.caller is outer.Caller.C and outer.is_known(owner) and not is_constant:
        _refuse_cached_state(getter, owner, name)
        can_keep = False
    elif state.caller is outer.Caller.C and control():
        can_keep = False
    if can_keep:
        will_mutate(owner)
        vars(owner)[name] = value
    elif state.caller is outer.Caller.C:
        outer.forbid_stores(filter(is_array, jax.tree.leaves(value)))
    return value


def _refuse_cached_state(getter: Callable[..., object], owner: object, name: str) -> None:
    """Exported code works it out on each call, which is wrong if it follows from state."""
    state = outer.Outer.current()
    is_argument = state.known[id(owner)].source.root.step is Step.VALUE
    if is_argument and not state.kept.is_changed(outer.original_of(owner)):
        return

    def leaves() -> list[object]:
        return list(filter(is_traced, jax.tree.leaves(callbacks.call_back(getter, (owner,), {}))))

    if holds_traced(jax.make_jaxpr(leaves)().consts):
        raise unsupported(
            f"the cached property `{name}` follows from state, and C has no place to keep it",
            "Read it once before the export, or make it a `property`.",
        )


def has_attribute(owner: object, name: str) -> bool:
    owner = force(owner)
    if is_traced(owner) and (is_numpys(owner) or numbers.facts(owner).is_python):
        return hasattr(numpys_type(owner), name)
    try:
        attribute(owner, name)
    except AttributeError as error:
        if diagnosis.is_internal(error) and not is_traced(owner):
            raise
        return False
    return True


def is_numpys(value: Tracer | Dimension) -> bool:
    """Whether the oracle has NumPy's or Python's types here. Under JAX's meaning, a twin's."""
    is_plain = isinstance(value, Dimension) or isinstance(value.dtype, np.dtype)
    return widths.has_twin(value) or (meaning.is_numpy() and is_plain)


def numpys_type(value: Tracer | Dimension) -> type:
    """The type that Python or NumPy has for a traced value."""
    if is_array(value) or numbers.facts(value).is_mutable:
        return np.ndarray
    is_numpys = isinstance(value, Tracer) and not numbers.facts(value).is_python
    return traceable(widths.exact(value)).dtype.type if is_numpys else scalars.type_of(value)


def discarded_method(owner: object, name: str) -> object:
    """The method of a call whose result is not used, and which is thus meant to work in place."""
    if is_array(owner := force(owner)) and not current().plain:
        for root in reference_of(owner).roots():
            root.is_numpy = True
    return attribute(owner, name)


def set_attribute(owner: object, name: str, value: object) -> None:
    owner = force(owner)
    if is_array(owner) and not current().plain:
        if name == "flat":
            return indexing.set_item(array_methods.attribute(owner, name), ..., value)
        raise unsupported(
            f"the `{name}` of this array cannot be assigned to",
            "Make a new array, with `.reshape` or arithmetic, or assign to the items.",
        )
    if name in ("__class__", "__dict__") and outer.is_known(owner) and meaning.is_numpy():
        raise unsupported(
            f"this replaces the `{name}` of an object that outlives the call",
            "Keep the state in ordinary attributes.",
        )
    if not current().plain:
        randomness.require_no_state(owner, name)
    if _is_field(owner, name):
        indexing.set_item(owner, name, value)
    elif isinstance(owner, Encoded):
        owner.refuse(f"an assignment to `{name}`")
    elif method := dispatch.users_method(owner, "__setattr__"):
        will_mutate(owner)
        dispatch.call(method, owner, name, value)
    elif setter := _users_property(owner, name, "fset"):
        dispatch.call(setter, owner, value)
    elif method := dispatch.users_method(found := _of_class(owner, name), "__set__"):
        dispatch.call(method, found, owner, value)
    elif type(owner) in _NAMESPACES and not name.startswith("__"):
        will_mutate(names := outer.shadow_of(vars(owner)), is_outer=True)
        names[name] = value
    else:
        if not owners.hides_items(owner):  # Its attributes are not among those.
            hidden_stores.refuse(owner)
        will_mutate(owner)
        setattr(owner, name, value)
    return None


def delete_attribute(owner: object, name: str) -> None:
    owner = force(owner)
    will_mutate(owner)
    delattr(owner, name)
