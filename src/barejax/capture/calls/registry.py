"""How calls from converted code are redirected, and what is known about libraries.

An overload gets the call's arguments as variables hold them, and `reading.read_all` gives their
values. It returns `NotImplemented` to pass the call on: to an overload that was registered before
it, or to the callee.
"""

import enum
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Effects(enum.Enum):
    NONE = "changes nothing but the containers that it is given"
    UNKNOWN = "may keep state, so a loop that calls it is unrolled if it can be"
    HIDDEN = "changes state or reads the outside world, so run-time control cannot call it"


_PURE = (
    "_bisect _collections _functools _heapq _operator abc bisect builtins cmath collections "
    "contextlib copy dataclasses decimal enum fractions functools heapq inspect itertools math "
    "numbers operator re statistics string textwrap types typing weakref "
    "barejax jax jaxlib ml_dtypes numpy opt_einsum scipy "
    "chex diffrax einops equinox jaxtyping lineax optax optimistix"
)
_libraries: dict[str, Effects] = dict.fromkeys(_PURE.split(), Effects.NONE)
_libraries |= dict.fromkeys(("numpy.random", "numpy.lib._npyio_impl", "scipy.io"), Effects.HIDDEN)
_libraries |= dict.fromkeys(("flax", "haiku"), Effects.UNKNOWN)
_HIDDEN_NAMES = frozenset(
    "breakpoint input load loadtxt open rvs save savetxt savez tofile".split()  # noqa: SIM905
)

# For a library that must be intercepted to be traced: the module whose `tracing()` does that.
_adapters: dict[str, str] = {}

_marked: set[str] = set()
_by_callable: dict[int, list[tuple[Any, Callable[..., Any]]]] = {}
_by_type: dict[type, list[Callable[..., Any]]] = {}
_by_package: dict[str, Callable[..., Any]] = {}
_around_package: dict[str, Callable[..., Any]] = {}


def register_adapter(library: str, adapter: str) -> None:
    """Once `library` has been imported, captures run inside `tracing()` of the module `adapter`."""
    _adapters[library] = adapter


@contextmanager
def adapters() -> Iterator[None]:
    """Enters the adapter of each library that the program has imported."""
    with ExitStack() as stack:
        for library, adapter in _adapters.items():
            if sys.modules.get(library) is not None:
                stack.enter_context(importlib.import_module(adapter).tracing())
        yield


def overload(*targets: Any) -> Callable[[Handler], Handler]:
    """Decorates `handler(*args, **kwargs)`, to be called in place of each of `targets`."""

    def register(handler: Handler) -> Handler:
        for target in targets:
            _by_callable.setdefault(id(target), []).insert(0, (target, handler))
        return handler

    return register


def overload_type(cls: type) -> Callable[[Handler], Handler]:
    """Decorates `handler(callee, *args, **kwargs)`, for callees that are instances of `cls`.

    With a metaclass for `cls`, that covers the construction of all of its classes.
    """

    def register(handler: Handler) -> Handler:
        _by_type.setdefault(cls, []).insert(0, handler)
        return handler

    return register


def overload_package(name: str) -> Callable[[Handler], Handler]:
    """Decorates `handler(callee, *args, **kwargs)`, for all that a top-level package defines."""

    def register(handler: Handler) -> Handler:
        _by_package[name] = handler
        return handler

    return register


def around_package(*names: str) -> Callable[[Handler], Handler]:
    """Decorates `handler(proceed, callee, *args, **kwargs)`. `proceed` is their overload."""

    def register(handler: Handler) -> Handler:
        _around_package.update(dict.fromkeys(names, handler))
        return handler

    return register


def mark_library(name: str, effects: Effects = Effects.NONE) -> None:
    """The package or module `name` is never converted, wherever it is installed."""
    _libraries[name] = effects
    _marked.add(name)


def is_marked_library(module: str) -> bool:
    return any(name in _marked for name in _prefixes(module))


def call_overload(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for _, handler in _by_callable.get(id(callee), ()):
        if (result := handler(*args, **kwargs)) is not NotImplemented:
            return result
    for handler in next((_by_type[cls] for cls in type(callee).__mro__ if cls in _by_type), ()):
        if (result := handler(callee, *args, **kwargs)) is not NotImplemented:
            return result
    return NotImplemented


def is_known_library(module: str) -> bool:
    return module.partition(".")[0] in _libraries


def package_overload(module: str) -> Callable[..., Any] | None:
    package = module.partition(".")[0]
    handler, around = _by_package.get(package), _around_package.get(package)
    return functools.partial(around, handler) if handler and around else handler


def module_of(callee: Any) -> str:
    """The module whose code runs when `callee` is called."""
    if isinstance(callee, MethodType):
        return module_of(callee.__func__)
    if isinstance(callee, FunctionType):
        return callee.__globals__.get("__name__") or ""
    if isinstance(callee, BuiltinMethodType | MethodWrapperType):
        owner = callee.__self__
        if owner is not None and not isinstance(owner, ModuleType):
            classes = (owner if isinstance(owner, type) else type(owner)).__mro__
            return next((c for c in classes if callee.__name__ in vars(c)), classes[0]).__module__
    elif not isinstance(callee, type) and type(callee).__module__ != "builtins":
        return type(callee).__module__
    return getattr(callee, "__module__", None) or type(callee).__module__


def effects_of(callee: Any, module: str) -> Effects:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    known = next((_libraries[name] for name in _prefixes(module) if name in _libraries), None)
    if known is None:
        return Effects.HIDDEN if is_standard else Effects.UNKNOWN
    name = getattr(callee, "__name__", "")
    if name in _HIDDEN_NAMES and not module.startswith("jax"):
        return Effects.HIDDEN
    # `Module.apply` is the functional face of these libraries.
    return Effects.NONE if known is Effects.UNKNOWN and name == "apply" else known


def _prefixes(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]
