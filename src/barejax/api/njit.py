"""`barejax.njit`, `barejax.vectorize` and `barejax.guvectorize`: Numba's decorators."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, overload

from barejax.api.numba_options import jit_options
from barejax.capture.numba import parsing, types
from barejax.capture.numba.gufuncs import Generalized, parse_layout
from barejax.capture.numba.signatures import Typed
from barejax.capture.numba.ufuncs import Elementwise
from barejax.core.errors import ArgumentError
from barejax.jitted.numba_functions import GeneralizedUfunc, NumbaFunction, Ufunc
from barejax.jitted.options import JitOptions

_P = ParamSpec("_P")
_R = TypeVar("_R")
Signatures = str | tuple[object, ...] | types.Signature | list[Any]


def are_signatures(thing: object) -> bool:
    return isinstance(thing, list) or parsing.is_signature(thing)


def _decorator(
    first: object, make: Callable[[Callable[..., Any], tuple[types.Signature, ...]], object]
) -> Any:
    """Serves a decorator whose `first` argument is its function, its signatures or None."""
    signatures = parsing.as_signatures(first) if are_signatures(first) else ()

    def decorate(function: object) -> object:
        if not callable(function) or isinstance(function, types.Type):
            raise ArgumentError(f"this takes a function or a signature, not {function!r}")
        return make(function, signatures)

    return decorate if first is None or are_signatures(first) else decorate(first)


@overload
def njit(
    fn: Callable[_P, _R], locals: Mapping[str, object] | None = ..., **options: Any
) -> NumbaFunction[_P, _R]: ...
@overload
def njit(
    fn: Signatures | None = ..., locals: Mapping[str, object] | None = ..., **options: Any
) -> Callable[[Callable[_P, _R]], NumbaFunction[_P, _R]]: ...
def njit(fn: object = None, locals: Mapping[str, object] | None = None, **options: Any) -> Any:
    """Compiles a function with NumPy's meaning. Also a decorator, with or without arguments.

    Args:
        fn: The function. Or a signature such as "f8(f8[:])", or a list of them: a call then takes
            the one that fits best, and its arguments and result are cast.
        locals: The types of some variables, to which each assignment casts.
        options: Those of `barejax.jit`, and Numba's. `boundscheck=False` clamps a read out of
            range. `cache`, `fastmath`, `nogil`, `parallel` and the like change nothing.
    """
    chosen = jit_options(options)
    if not isinstance(locals, Mapping | None):
        raise ArgumentError(f"locals must be a dict of types, not {locals!r}")
    declared = {name: parsing.as_type(kind) for name, kind in (locals or {}).items()}

    def make(function: Callable[..., Any], signatures: tuple[types.Signature, ...]) -> object:
        is_typed = signatures or declared
        return NumbaFunction(
            Typed(function, signatures, declared) if is_typed else function, chosen
        )

    return _decorator(fn, make)


def _with_static(options: JitOptions, *names: str) -> JitOptions:
    return replace(options, static_argnames=(*options.static_argnames, *names))


def vectorize(fn: object = None, identity: int | str | None = None, **options: Any) -> Any:
    """Makes a ufunc of a function of numbers. Also a decorator, with or without arguments.

    Args:
        fn: The function. Or signatures, of which a call takes the first that it can be cast to.
        identity: What `reduce` starts from: 0 or 1. "reorderable" only allows it several axes.
        options: Those of `barejax.njit`.
    """
    chosen = _with_static(jit_options({"error_model": "numpy", **options}), "dtype")
    return _decorator(fn, lambda kernel, given: Ufunc(Elementwise(kernel, given, identity), chosen))


def guvectorize(
    signatures: Signatures, layout: str | None = None, identity: object = None, **options: Any
) -> Callable[[Callable[..., object]], GeneralizedUfunc]:
    """A decorator that makes a generalized ufunc of a function that writes to its last arguments.

    Args:
        signatures: As for `barejax.vectorize`. They may be left out, if each call passes outputs.
        layout: The last axes of each input and output, which the function sees: "(m,n),(n)->(m)".
        identity: Has no effect, as in Numba.
        options: Those of `barejax.njit`.
    """
    given, text = ([], str(signatures)) if layout is None else (signatures, layout)
    if not are_signatures(given):
        raise ArgumentError(f"guvectorize takes signatures and a layout, not {given!r}")
    parse_layout(text)
    chosen = _with_static(jit_options(options), "axis", "axes")
    return _decorator(
        given, lambda kernel, parsed: GeneralizedUfunc(Generalized(kernel, parsed, text), chosen)
    )
