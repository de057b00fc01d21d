"""`barejax.jit`, and the compiled function that it returns."""

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import jax

from barejax.api import pickling
from barejax.api.arguments import Parameters, Structure
from barejax.api.calls import CacheInfo, Route, Shared
from barejax.api.lowered import LoweredFunction
from barejax.api.options import JitOptions
from barejax.api.static_keys import Same, snapshot
from barejax.api.transformed import inline_in_capture, is_capturing
from barejax.core.errors import ArgumentError, Error
from barejax.core.jax_internals import core
from barejax.core.tracebacks import hide_our_frames
from barejax.runtime.tables import Binding, Dispatcher

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_Instance = TypeVar("_Instance")

_flatten = jax.tree_util.default_registry.flatten
_current_trace = core.trace_state_strong_ref


class Jitted(Generic[_P, _R]):
    """A function that is compiled for the types of its arguments when it is called."""

    # With `__call__` as a slot, each instance holds what a call of it runs, and no bytecode lies
    # between the caller and the native dispatcher. `functools.wraps` does not copy slots either.
    __slots__ = (
        "__call__",
        "__dict__",
        "__weakref__",
        "_flat",
        "_is_method",
        "_parameters",
        "_routes",
        "_shared",
        "_token",
    )

    def __init__(self, fn: Callable[_P, _R], options: JitOptions) -> None:
        self._shared = Shared(fn, options)
        self._parameters = Parameters(fn, options)
        self._routes: dict[Hashable, Route] = {}
        self._flat: Dispatcher | None = None
        self._token: str | None = None
        # `property` and `classmethod` call it directly, and so may a bound method once unpickled.
        self._is_method = self._parameters.positional[:1] in (["self"], ["cls"])
        self.__call__ = self._call  # type: ignore[method-assign]
        functools.update_wrapper(self, fn, updated=("__dict__",) * inspect.isfunction(fn))

    if TYPE_CHECKING:

        def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...

    def cache_info(self) -> CacheInfo:
        """How often this function has been compiled, found in memory and found on disk."""
        return self._shared.info()

    def lower(self, /, *args: Any, **kwargs: Any) -> LoweredFunction:
        """The program for such arguments, whose `as_text(stage)` shows each stage.

        A `jax.ShapeDtypeStruct` may stand for an array.
        """
        try:
            route, leaves = self._route(args, kwargs)
            return route.lower(leaves)
        except Error as error:
            hide_our_frames(error)
            raise

    def explain_shapes(self) -> str:
        """The versions compiled so far, and why any that should serve many sizes does not."""
        return "\n".join(line for route in list(self._routes.values()) for line in route.explain())

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes every call but those on flat arguments of types that have been seen before."""
        try:
            if _current_trace.value is not core.eval_trace:
                return self._call_in_trace(args, kwargs)
            route, leaves = self._route(args, kwargs)
            return route.call(*leaves)
        except Error as error:
            hide_our_frames(error)
            raise

    def _call_in_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Under a JAX transformation, or in another compiled function, the function inlines."""
        fn, options = self._shared.fn, self._shared.options
        with options.precision():
            if is_capturing():
                return inline_in_capture(fn, args, kwargs, options, self._parameters)
            route, leaves = self._route(args, kwargs)
            return route.transformed.call(leaves)

    def _route(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Route, list[Any]]:
        parameters = self._parameters
        statics: dict[int | str, Any] = {}
        key: Hashable = None
        if parameters.static:
            args, kwargs, statics = parameters.split(args, kwargs)
            key = parameters.static_key(statics)
        instance = None
        if self._is_method and args and _is_plain_object(args[0]):
            instance = statics[0] = Same(args[0])
            key, args = (key, snapshot(args[0])), (None, *args[1:])
        leaves, tree = _flatten((args, kwargs))
        route = self._routes.get(key := (tree, key))
        if route is None:
            route = Route(self._shared, Structure(parameters, tree, statics), self._prefer)
            route = self._routes.setdefault(key, route)
            if instance and instance.is_weak:
                weakref.finalize(instance.get(), self._routes.pop, key, None).atexit = False
        return route, leaves

    def _prefer(self, binding: Binding) -> None:
        with self._shared.lock():
            if self._flat is None:
                self._flat = Dispatcher(self._call)
                self.__call__ = self._flat.call  # type: ignore[method-assign]
        self._flat.prefer(binding)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Jitted[Concatenate[_Instance, _Rest], _R]",
        instance: _Instance,
        owner: type | None = None,
    ) -> "Jitted[_Rest, _R]": ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        self._is_method = True
        return types.MethodType(self, instance)

    def __set_name__(self, owner: type, name: str) -> None:
        self._is_method = True

    def __repr__(self) -> str:
        return f"barejax.jit({self._shared.fn!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        fn = self._shared.fn
        self._token = self._token or pickling.new_token(self)
        if pickling.name_is_taken(fn, self):
            fn = self._shared.alias
        return pickling.restore, (self._token, type(self), fn, self._shared.options)


def _is_plain_object(value: Any) -> bool:
    is_data = isinstance(value, int | float | complex) or hasattr(type(value), "dtype")
    return not is_data and jax.tree_util.all_leaves([value])


@overload
def jit(
    fn: Callable[_P, _R],
    *,
    capture: str = ...,
    shapes: str | Sequence[Any] = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    x64: bool | None = ...,
    checks: bool = ...,
    passes: Sequence[Any] = ...,
    threads: int | None = ...,
) -> Jitted[_P, _R]: ...
@overload
def jit(
    *,
    capture: str = ...,
    shapes: str | Sequence[Any] = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    x64: bool | None = ...,
    checks: bool = ...,
    passes: Sequence[Any] = ...,
    threads: int | None = ...,
) -> Callable[[Callable[_P, _R]], Jitted[_P, _R]]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    capture: str = "auto",
    shapes: str | Sequence[Any] = "auto",
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    x64: bool | None = None,
    checks: bool = False,
    passes: Sequence[Any] = (),
    threads: int | None = None,
) -> Any:
    """Compiles `fn` to native code. Also a decorator, with or without options.

    Args:
        fn: A function of pytrees of NumPy arrays, JAX arrays and Python numbers.
        capture: "ast" reads its source, "bytecode" needs none, and "trace" only runs it, as
            `jax.jit` does. "auto" takes the source where there is one, else the bytecode.
        shapes: A spec for each positional argument, such as `("n, 3", None)`, to compile once
            for every `n`. "static" compiles each shape apart. "auto" makes an axis symbolic
            once its size keeps changing.
        static_argnums: The positions of arguments that are compiled in. They must be hashable.
        static_argnames: The same, by name.
        x64: Whether to compute in 64 bits. By default, what `jax_enable_x64` says at each call.
        checks: Makes an index out of range raise `IndexError`, where JAX would clamp it.
        passes: MLIR passes of your own.
        threads: The most threads for a large loop. By default `BAREJAX_THREADS`, or else the
            processors that this process may use.
    """
    options = JitOptions(
        capture, shapes, static_argnums, static_argnames, x64, checks, passes, threads
    )

    def decorate(function: Callable[..., Any]) -> Jitted[..., Any]:
        if not callable(function):
            raise ArgumentError(f"barejax.jit takes a function, not {function!r}")
        return Jitted(function, options)

    return decorate if fn is None else decorate(fn)
