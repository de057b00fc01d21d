"""The compiled function that `barejax.jit` returns."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Set
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from barejax.core.errors import Error
from barejax.core.jax_internals import core
from barejax.core.tracebacks import hide_our_frames
from barejax.jitted.arguments import Args, Kwargs, Parameters, Statics, Structure, flatten
from barejax.jitted.calls import CacheInfo, FunctionState, SignatureCache
from barejax.jitted.lowered import LoweredFunction
from barejax.jitted.options import JitOptions
from barejax.jitted.pinning import Pinned
from barejax.jitted.transformed import inline_in_capture, is_capturing
from barejax.runtime.loader import prepare_runtime
from barejax.runtime.tables import Binding, Dispatcher

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_Instance = TypeVar("_Instance")

_current_trace = core.trace_state_strong_ref


class Jitted(Generic[_P, _R]):
    """A function that is compiled for the types of its arguments when it is called."""

    # With `__call__` as a slot, each instance holds what a call of it runs, and no bytecode lies
    # between the caller and the native dispatcher. `functools.wraps` does not copy slots either.
    __slots__ = (
        "__call__",
        "__dict__",
        "__weakref__",
        "_caches",
        "_flat",
        "_parameters",
        "_state",
    )

    def __init__(self, fn: Callable[_P, _R], options: JitOptions) -> None:
        prepare_runtime()
        self._state = FunctionState(fn, options)
        self._parameters = Parameters(fn, options)
        self._caches: dict[Hashable, SignatureCache] = {}
        self._flat: Dispatcher | None = None
        self.__call__ = self._call  # type: ignore[assignment]
        functools.update_wrapper(self, fn, updated=("__dict__",) * inspect.isfunction(fn))

    if TYPE_CHECKING:

        def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...

    def cache_info(self) -> CacheInfo:
        """How often this function has been compiled, found in memory and found on disk."""
        return self._state.info()

    def lower(self, /, *args: object, **kwargs: object) -> LoweredFunction:
        """The executable for such arguments, whose `as_text(stage)` shows each stage.

        A `jax.ShapeDtypeStruct` may stand for an array.
        """
        try:
            cache, leaves = self._cache_for(args, kwargs)
            return cache.lower(leaves)
        except Error as error:
            hide_our_frames(error)
            raise

    def explain_shapes(self) -> str:
        """The versions compiled so far, why any that should serve many sizes does not, and which
        strided arguments are used in place."""
        return "\n".join(line for cache in list(self._caches.values()) for line in cache.explain())

    def _call(self, /, *args: object, **kwargs: object) -> object:
        """Takes every call but those on flat arguments of types that have been seen before."""
        try:
            if _current_trace.value is not core.eval_trace:
                return self._call_in_trace(args, kwargs)
            found = self._pinned(args, kwargs) if self._state.pins.names else None
            cache, leaves = found or self._cache_for(args, kwargs)
            return cache.call(*leaves)
        except Error as error:
            hide_our_frames(error)
            raise
        except Pinned:
            pass
        return self._call(*args, **kwargs)

    def _pinned(self, args: Args, kwargs: Kwargs) -> tuple[SignatureCache, list[object]] | None:
        """As `_cache_for`, if these values of the pinned integers get a version."""
        pins, name = self._state.pins, self._parameters.name
        given: Statics = dict([*enumerate(args), *kwargs.items()])
        values = {k: x for k, x in given.items() if type(x) is int and name(k) in pins.names}
        if not values or not pins.admits(key := tuple(values.items())):
            return None
        cache, leaves = self._cache_for(args, kwargs, values.keys())
        try:
            cache.compile(leaves)
        except Error:  # Values that do not fit are to raise what Python would, when it would.
            pins.decline(key)
            return None
        return cache, leaves

    def _call_in_trace(self, args: Args, kwargs: Kwargs) -> object:
        """Under a JAX transformation, or in another compiled function, the function inlines."""
        fn, options = self._state.fn, self._state.options
        if is_capturing():
            return inline_in_capture(fn, args, kwargs, options, self._parameters)
        cache, leaves = self._cache_for(args, kwargs)
        return cache.transformed.call(leaves)

    def _cache_for(
        self, args: Args, kwargs: Kwargs, pinned: Set[int | str] = frozenset()
    ) -> tuple[SignatureCache, list[object]]:
        """The cache for such a call, and its values."""
        parameters = self._parameters
        statics: Statics = {}
        key: Hashable = None
        if parameters.static or pinned:
            args, kwargs, statics = parameters.split(args, kwargs, pinned)
            key = parameters.static_key(statics)
        leaves, tree = flatten(args, kwargs)
        cache = self._caches.get(key := (tree, key))
        if cache is None:
            cache = SignatureCache(self._state, Structure(parameters, tree, statics), self._prefer)
            cache = self._caches.setdefault(key, cache)
        if not cache.is_flat:
            leaves.append((args, kwargs))
        return cache, leaves

    def _prefer(self, binding: Binding) -> None:
        with self._state.lock():
            if self._flat is None:
                self._flat = Dispatcher(self._call)
                self.__call__ = self._flat.call  # type: ignore[assignment]
        self._flat.prefer(binding)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Jitted[Concatenate[_Instance, _Rest], _R]",
        instance: _Instance,
        owner: type | None = None,
    ) -> "Jitted[_Rest, _R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        self._parameters.is_method = True
        return types.MethodType(self, instance)

    def __set_name__(self, owner: type, name: str) -> None:
        self._parameters.is_method = True

    def __repr__(self) -> str:
        return f"barejax.jit({self._state.fn!r})"


def definition(compiled: Jitted[..., _R]) -> tuple[Callable[..., object], JitOptions]:
    """The Python function and the options from which `compiled` was made."""
    return compiled._state.fn, compiled._state.options
