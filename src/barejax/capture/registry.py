"""How calls from converted code are redirected, and what is known about libraries.

An overload gets the call's arguments as variables hold them, and `reading.read_all` gives their
values. It returns `NotImplemented` to let the call go ahead as usual.
"""

import enum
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
    "numbers operator re statistics string textwrap types typing "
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
_ADAPTERS = {"pennylane": "barejax.quantum.frontend.adapter"}

_marked: set[str] = set()
_by_callable: dict[int, tuple[Any, Callable[..., Any]]] = {}
_by_type: dict[type, Callable[..., Any]] = {}
_by_package: dict[str, Callable[..., Any]] = {}


@contextmanager
def adapters() -> Iterator[None]:
    """Enters the adapter of each library that the program has imported."""
    with ExitStack() as stack:
        for library, adapter in _ADAPTERS.items():
            if sys.modules.get(library) is not None:
                stack.enter_context(importlib.import_module(adapter).tracing())
        yield


def overload(*targets: Any) -> Callable[[Handler], Handler]:
    """Decorates `handler(*args, **kwargs)`, to be called in place of each of `targets`."""

    def register(handler: Handler) -> Handler:
        _by_callable.update({id(target): (target, handler) for target in targets})
        return handler

    return register


def overload_type(cls: type) -> Callable[[Handler], Handler]:
    """Decorates `handler(callee, *args, **kwargs)`, for callees that are instances of `cls`.

    With a metaclass for `cls`, that covers the construction of all of its classes.
    """

    def register(handler: Handler) -> Handler:
        _by_type[cls] = handler
        return handler

    return register


def overload_package(name: str) -> Callable[[Handler], Handler]:
    """Decorates `handler(callee, *args, **kwargs)`, for all that a top-level package defines."""

    def register(handler: Handler) -> Handler:
        _by_package[name] = handler
        return handler

    return register


def mark_library(name: str, effects: Effects = Effects.NONE) -> None:
    """The package or module `name` is never converted, wherever it is installed."""
    _libraries[name] = effects
    _marked.add(name)


def is_marked_library(module: str) -> bool:
    return any(name in _marked for name in _prefixes(module))


def call_overload(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if id(callee) in _by_callable:
        result = _by_callable[id(callee)][1](*args, **kwargs)
        if result is not NotImplemented:
            return result
    for cls in type(callee).__mro__:
        if cls in _by_type:
            return _by_type[cls](callee, *args, **kwargs)
    return NotImplemented


def is_known_library(module: str) -> bool:
    return module.partition(".")[0] in _libraries


def package_overload(module: str) -> Callable[..., Any] | None:
    return _by_package.get(module.partition(".")[0])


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
