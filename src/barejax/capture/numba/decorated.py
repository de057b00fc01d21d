"""Stand-ins for Numba's own objects: what it has decorated is compiled from the Python source.

Nothing here imports Numba. Its objects are told by the names of their classes.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import BuiltinMethodType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from barejax.capture.calls import dispatch, registry
from barejax.capture.numba import boxing, casts, helpers, parsing, stubs, types
from barejax.capture.numba.dialect import NumbaDialect
from barejax.capture.numba.gufuncs import Generalized
from barejax.capture.numba.signatures import Typed
from barejax.capture.numba.ufuncs import Elementwise, UfuncMethod
from barejax.capture.state import iterators, meaning, tagging
from barejax.capture.state.session import current, unsupported
from barejax.capture.state.values import Stream
from barejax.core.semantics import Semantics

_EQUIVALENTS: dict[str, Callable[..., object]] = {
    "prange": range,
    "pndindex": np.ndindex,
    "literal_unroll": helpers.literal_unroll,
    "literally": helpers.literal_unroll,
    "get_thread_id": helpers.get_thread_id,
    "typeof": casts.typeof,
    "from_dtype": types.from_dtype,
    "List": list,
    "List.empty_list": helpers.List.empty_list,
    "Dict": dict,
    "Dict.empty": helpers.Dict.empty,
}
# They have no Python body, or one that means something only to Numba.
_NOT_PYTHON = {
    "_Intrinsic": "an intrinsic",
    "JitClassType": "a jitclass",
    "Box": "an instance of a jitclass",
    "CFunc": "a C callback",
    "StencilFunc": "a stencil",
    "WithContext": "a context",
}

registry.mark_library("numba", registry.Effects.UNKNOWN)
registry.overload(helpers.List)(lambda *items: dispatch.call(list, *items))


@dataclass(eq=False)
class _Decorated:
    """Calls `func` in Numba's dialect. `boxes` if Numba would hand Python its own numbers."""

    func: Callable[..., object]
    error_model: str | None
    boxes: bool = False

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        outer, given = current().semantics, (*args, *kwargs.values())
        # An error model is inherited from Numba's own functions alone.
        inherited = outer.division_raises or not outer.dialect
        own = replace(
            outer,
            name="numpy",
            is_guess=False,
            is_by_arguments=False,
            division_raises=self.error_model == "python" if self.error_model else inherited,
            integers_wrap=True,
            dialect=NumbaDialect(),
        )
        tagging.require_types(*given)
        is_boundary = self.boxes and not outer.dialect
        with meaning.switched(own):
            result = self.func(*args, **kwargs)
        if isinstance(result, GeneratorType):
            return iterators.new_iterator(_resumed(result, own, is_boundary))
        if isinstance(result, Stream) and is_boundary:
            return dispatch.call(map, lambda item: _boxed(item, own), result)
        return _boxed(result, own, given) if is_boundary else result


def _boxed(result: object, own: Semantics, given: tuple[object, ...] = ()) -> object:
    with meaning.switched(replace(own, dialect=None)):
        return boxing.boxed(result, given)


def _resumed(items: Iterator[object], own: Semantics, boxes: bool) -> Iterator[object]:
    """A generator's body runs after the call that made it, between parts of the caller."""
    while True:
        with meaning.switched(own):
            found = list(itertools.islice(items, 1))
        if not found:
            return
        yield _boxed(found[0], own) if boxes else found[0]


def stand_in(thing: Any) -> object:
    """What compiled code calls in place of `thing`, which is itself unless it is Numba's."""
    if isinstance(thing, BuiltinMethodType | MethodType):
        if "DUFunc" in parsing.numba_classes(thing.__self__):
            return _Decorated(UfuncMethod(_elementwise(thing.__self__), thing.__name__), "numpy")
    elif classes := parsing.numba_classes(thing):
        return _for_instance(thing, classes)
    if registry.module_of(thing).partition(".")[0] == "numba":
        return _EQUIVALENTS.get(getattr(thing, "__qualname__", ""), thing)
    if isinstance(thing, FunctionType) and stubs.is_overloaded(thing) and stubs.is_stub(thing):
        raise stubs.refusal(thing)
    return thing


def _for_instance(thing: Any, classes: set[str]) -> object:
    if "Dispatcher" in classes:
        signatures = [] if thing._can_compile else list(thing.nopython_signatures)
        declared = {name: parsing.as_type(kind) for name, kind in thing.locals.items()}
        typed = Typed(thing.py_func, parsing.as_signatures(signatures), declared)
        return _Decorated(typed, thing.targetoptions.get("error_model"), boxes=True)
    if "DUFunc" in classes:
        return _Decorated(_elementwise(thing), "numpy")
    if "GUFunc" in classes:
        builder = thing.gufunc_builder
        stated = parsing.as_signatures(list(builder._sigs) if thing._frozen else [])
        return _Decorated(Generalized(builder.py_func, stated, builder.signature), "numpy")
    for name in classes & _NOT_PYTHON.keys():
        raise unsupported(
            f"this is {_NOT_PYTHON[name]} of Numba's, which only Numba can compile",
            "Write it as a plain Python function or class.",
        )
    return as_argument(thing)


def _elementwise(ufunc: Any) -> Elementwise:
    inner = ufunc._dispatcher
    signatures = [each.signature for each in inner.overloads.values()] if ufunc._frozen else []
    identity = "reorderable" if ufunc.reorderable and ufunc.identity is None else ufunc.identity
    return Elementwise(inner.py_func, parsing.as_signatures(signatures), identity)


def as_argument(thing: object) -> object:
    """Our type in place of one of Numba's, since only ours serves NumPy as a dtype."""
    return parsing.as_type(thing) if "Type" in parsing.numba_classes(thing) else thing


registry.register_stand_ins("numba", stand_in, as_argument)
