"""Library code that calls the user's functions or applies operators, which must run converted."""

import contextlib
import dataclasses
import functools
import itertools
import operator
from types import FunctionType
from typing import Any

import jax

from barejax.capture.arrays.reading import force, read_all
from barejax.capture.arrays.references import derived_from, reference_of
from barejax.capture.calls import dispatch
from barejax.capture.calls.registry import overload, overload_package, overload_type
from barejax.capture.convert.expressions import OPERATORS
from barejax.capture.python import attributes, augmenting, indexing, polyfills
from barejax.capture.state import meaning
from barejax.capture.state.scopes import will_mutate
from barejax.capture.state.session import State
from barejax.capture.state.values import holds_traced, is_array, is_kind, is_traced_array

_CONTEXT_MANAGER = contextlib.contextmanager(lambda: iter(())).__code__
_SINGLE_DISPATCH: Any = functools.singledispatch(lambda _: None)

overload(operator.call)(dispatch.call)
for _name in OPERATORS.values():
    if _in_place := getattr(operator, f"__i{_name}__", None):
        overload(_in_place)(functools.partial(augmenting.augment, _name))


def _one_or_all(results: list[object]) -> object:
    return results[0] if len(results) == 1 else tuple(results)


@overload_type(operator.itemgetter)
def _get_items(getter: Any, container: object) -> object:
    return _one_or_all([indexing.get_item(container, key) for key in getter.__reduce__()[1]])


@overload_type(operator.attrgetter)
def _get_attributes(getter: Any, owner: object) -> object:
    paths = [path.split(".") for path in getter.__reduce__()[1]]
    return _one_or_all([functools.reduce(attributes.attribute, path, owner) for path in paths])


@overload_type(operator.methodcaller)
def _call_method(caller: Any, owner: object) -> object:
    make, args = caller.__reduce__()
    name, *args = itertools.chain(getattr(make, "args", []), args)
    return dispatch.call(attributes.attribute(owner, name), *args, **getattr(make, "keywords", {}))


@overload_type(FunctionType)
def _function(function: Any, /, *args: object, **kwargs: object) -> object:
    """Looks through the wrappers that the standard library puts around the user's functions."""
    if function.__globals__.get("__name__") == "colorsys":
        return dispatch.call_converted(function, args, kwargs)
    kind: Any = type(args[0]) if args else object
    if function is kind.__init__ and dispatch.is_plain_dataclass(kind):
        _initialize(*args, **kwargs)
        return None
    if not dispatch.is_users(inner := vars(function).get("__wrapped__")):
        return NotImplemented
    if function.__code__ is _CONTEXT_MANAGER:
        return contextlib.contextmanager(functools.partial(dispatch.call, inner))(*args, **kwargs)
    if function.__code__ is _SINGLE_DISPATCH.__code__ and args:
        kinds = [kind for kind in function.registry if dispatch.call(isinstance, args[0], kind)]
        own = dispatch.call(type, args[0])
        if not all(issubclass(own, kind) for kind in kinds):  # It is the class of a tracer.
            own = max(kinds, key=lambda kind: len(kind.__mro__))
        return dispatch.call(function.dispatch(own), *args, **kwargs)
    return NotImplemented


@dataclasses.dataclass
class _Memories(State):
    """By id, the dict of each function under `lru_cache` that is running."""

    running: dict[int, object] = dataclasses.field(default_factory=dict)


@overload_type(type(functools.cache(len)))
def _cached(cached: Any, /, *args: object, **kwargs: object) -> object:
    """With traced arguments, the cache is a dict that lasts as long as the outermost call."""
    running, function = _Memories.current().running, cached.__wrapped__
    if kwargs or not (id(cached) in running or holds_traced(args)):
        return NotImplemented
    if id(cached) in running:
        return dispatch.call(polyfills.remembered, running[id(cached)], function, args)

    def run(known: object) -> object:
        running[id(cached)] = known
        try:
            return dispatch.call(function, *args)
        finally:
            del running[id(cached)]

    return dispatch.call(polyfills.with_new_memory, run)


class _Fields:
    """Takes the place of `self` in the `__init__` of a dataclass, and notes what that does."""

    __slots__ = ("__dict__", "_barejax_passed_on")

    def __post_init__(self, *values: object) -> None:
        self._barejax_passed_on = values


def _initialize(made: Any, /, *args: object, **kwargs: object) -> None:
    """The fields get the very arrays that are passed, and `__post_init__` runs converted."""
    type(made).__init__(fields := _Fields(), *args, **kwargs)
    will_mutate(made)
    for name, value in vars(fields).items():
        object.__setattr__(made, name, value)
    if hasattr(fields, "_barejax_passed_on"):
        dispatch.call(made.__post_init__, *fields._barejax_passed_on)


@overload(dataclasses.replace)
def _replace(record: Any, /, **changes: object) -> object:
    record = force(record)
    if not dispatch.is_plain_dataclass(type(record)):
        return NotImplemented
    kept = {x.name: getattr(record, x.name) for x in dataclasses.fields(record) if x.init}
    return dispatch.call(type(record), **{**kept, **changes})


@overload_package("einops")
def _einops(callee: Any, /, *args: object, **kwargs: object) -> object:
    """It takes tracers for JAX's arrays. That is as good as NumPy's, unless it promotes a type."""
    arrays = [x for x in jax.tree.leaves(read_all(args)) if is_array(x)]
    if not meaning.is_numpy() or not any(map(is_traced_array, arrays)):
        return NotImplemented
    only_moves = getattr(callee, "__name__", "") in ("rearrange", "repeat")
    if len({x.dtype for x in arrays}) > 1 or not (only_moves or is_kind(arrays[0], "fc")):
        return NotImplemented
    result = callee(*read_all(args), **read_all(kwargs))
    if only_moves and is_array(first := force(args[0])):  # NumPy may give a view.
        return derived_from(result, reference_of(first), None)
    return result
