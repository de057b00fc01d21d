"""The tables of overloads, and what is known about the effects of libraries.

An overload gets the call's arguments as variables hold them, and `reading.read_all` gives their
values. It returns `NotImplemented` to pass the call on, in the order given in `overloads`.
"""

import enum
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import TypeVar

from barejax.core.user_code import is_installed

_Function = TypeVar("_Function", bound=Callable[..., object])
_StandIn = Callable[[object], object]


class Effects(enum.Enum):
    """What a call of a library may do besides giving its result."""

    NONE = "changes nothing but the containers that it is given"
    UNKNOWN = "may keep state, so a loop that calls it is unrolled if it can be"
    HIDDEN = "changes state or reads the outside world, so run-time control cannot call it"
    RANDOM = "draws random numbers or reads their state, so only an overload may stand for it"


_PURE = (
    "_bisect _collections _functools _heapq _operator abc bisect builtins cmath collections "
    "contextlib copy dataclasses decimal enum fractions functools heapq inspect itertools math "
    "numbers operator re reprlib statistics string textwrap types typing weakref "
    "_hashlib _struct _weakref array base64 binascii calendar colorsys hashlib json keyword struct "
    "unicodedata zlib "
    "barejax jax jaxlib ml_dtypes numpy opt_einsum scipy "
    "chex diffrax einops equinox jaxtyping lineax optax optimistix"
)
_libraries: dict[str, Effects] = dict.fromkeys(_PURE.split(), Effects.NONE)
_libraries |= dict.fromkeys(("numpy.lib._npyio_impl", "scipy.io"), Effects.HIDDEN)
_libraries |= dict.fromkeys(("numpy.random", "random", "_random", "secrets"), Effects.RANDOM)
# These have no use for run-time values, and are too large to convert for nothing.
_UNCONVERTED = (
    "IPython PIL _pytest absl attr attrs beartype dask h5py llvmlite loguru matplotlib mpmath "
    "pandas polars pyarrow pydantic rich sklearn sympy tensorflow torch tqdm typeguard "
    "typing_extensions xarray yaml"
)
_libraries |= dict.fromkeys(("flax", "haiku", *_UNCONVERTED.split()), Effects.UNKNOWN)
# To call one of these is to use JAX. So it is to call an installed module that imports one.
_JAX_LIBRARIES = frozenset(
    "chex diffrax equinox flax haiku jax jaxlib jaxtyping lineax optax optimistix "  # noqa: SIM905
    "pennylane".split()
)
_OF_THE_WORLD = frozenset(
    "abspath expanduser expandvars islink lexists now realpath relpath today utcnow".split()  # noqa: SIM905
)
_HIDDEN_NAMES = frozenset(
    "breakpoint input load loadtxt open save savetxt savez tofile".split()  # noqa: SIM905
)

# A callable object from one of these names its true module. `scipy.fft` uses uarray's wrappers.
_OF_WRAPPERS = ("builtins", "uarray")

# For a library that must be intercepted to be traced: the module whose `tracing()` does that.
_adapters: dict[str, str] = {}

_marked: set[str] = set()
# By a package's name or an id, since a callee need not be hashable. An entry keeps that alive.
_overloads: dict[tuple[str, int | str], tuple[object, Callable[..., object]]] = {}
# For a library: what gives the stand-in for a callee, and what gives that for an argument.
_stand_ins: dict[str, tuple[_StandIn, _StandIn]] = {}


def register_stand_ins(library: str, for_callee: _StandIn, for_argument: _StandIn) -> None:
    """Once `library` has been imported, converted code passes what it calls through these."""
    _stand_ins[library] = for_callee, for_argument


def stand_in(thing: object, is_argument: bool = False) -> object:
    """What takes the place of `thing` in a call. Most things are their own stand-ins."""
    for library, functions in _stand_ins.items():
        if library in sys.modules:
            thing = functions[is_argument](thing)
    return thing


def register_adapter(library: str, adapter: str) -> None:
    """Once `library` has been imported, captures run inside `tracing()` of the module `adapter`.

    The module also has a `changeable_attributes`.
    """
    _adapters[library] = adapter


@contextmanager
def adapters() -> Iterator[None]:
    """Enters the adapter of each library that the program has imported."""
    with ExitStack() as stack:
        for library, adapter in _adapters.items():
            if sys.modules.get(library) is not None:
                stack.enter_context(importlib.import_module(adapter).tracing())
        yield


def has_adapter(module: str) -> bool:
    return module.partition(".")[0] in _adapters


def changeable_attributes(thing: object) -> Sequence[str] | None:
    """For an object of a library whose adapter knows: the only ones through which it can change."""
    adapter = _adapters.get(type(thing).__module__.partition(".")[0])
    return importlib.import_module(adapter).changeable_attributes(thing) if adapter else None


def _key(kind: str, target: object) -> tuple[str, int | str]:
    return kind, target if isinstance(target, str) else id(target)


def _registering(kind: str, targets: Sequence[object]) -> Callable[[_Function], _Function]:
    def register(handler: _Function) -> _Function:
        for target in targets:
            if _key(kind, target) in _overloads:
                raise ValueError(f"the {kind} {target!r} has an overload already")
            _overloads[_key(kind, target)] = target, handler
        return handler

    return register


def overload(*callees: object) -> Callable[[_Function], _Function]:
    """Decorates `handler(*args, **kwargs)`, to be called in place of each of `callees`."""
    return _registering("callee", callees)


def overload_type(cls: type) -> Callable[[_Function], _Function]:
    """Decorates `handler(callee, *args, **kwargs)`, for callees that are instances of `cls`.

    With a metaclass for `cls`, that covers the construction of all of its classes.
    """
    return _registering("type", [cls])


def overload_methods(*classes: type) -> Callable[[_Function], _Function]:
    """Decorates `handler(callee, *args, **kwargs)`, for the bound methods of their instances."""
    return _registering("owner", classes)


def overload_package(*names: str) -> Callable[[_Function], _Function]:
    """Decorates `handler(callee, *args, **kwargs)`, for all that top-level packages define."""
    return _registering("package", names)


def intercept(handler: _Function) -> _Function:
    """Decorates `handler(run, callee, args, kwargs)`, which is called for every library call."""
    return _registering("all", ["libraries"])(handler)


def call_library(
    run: Callable[..., object], callee: object, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    return _overloads["all", "libraries"][1](run, callee, args, kwargs)


def mark_library(name: str, effects: Effects = Effects.NONE) -> None:
    """The package or module `name` is never converted, wherever it is installed."""
    _libraries[name] = effects
    _marked.add(name)


def is_marked_library(module: str) -> bool:
    return any(name in _marked for name in _prefixes(module))


def call_overload(callee: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """The result of the overload of `callee`, its owner or its type, or else `NotImplemented`."""
    entry = _overloads.get(("callee", id(callee)))
    if entry and (result := entry[1](*args, **kwargs)) is not NotImplemented:
        return result
    if isinstance(callee, MethodType | BuiltinMethodType):
        for cls in type(callee.__self__).__mro__:
            entry = _overloads.get(("owner", id(cls)))
            if entry and (result := entry[1](callee, *args, **kwargs)) is not NotImplemented:
                return result
    for cls in type(callee).__mro__:
        if entry := _overloads.get(("type", id(cls))):
            return entry[1](callee, *args, **kwargs)
    return NotImplemented


def is_known_library(module: str) -> bool:
    return module.partition(".")[0] in _libraries


def _is_unknown(module: str) -> bool:
    """Whether `module` is installed, and of no library that we know."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    return is_installed(file) and package not in _libraries and package not in _JAX_LIBRARIES


def is_helper_module(module: str) -> bool:
    """Whether `module` is installed, and to be converted like the user's own code all the same."""
    return _is_unknown(module) and not _imports_jax(module)


def is_jax_helper_module(module: str) -> bool:
    """Whether it is installed and written in JAX, and converted only where tracing will not do."""
    return _is_unknown(module) and _imports_jax(module)


def is_jax_library(module: str) -> bool:
    """Whether `module` is a part of JAX, or is installed and written in it."""
    return module.partition(".")[0] in _JAX_LIBRARIES or is_jax_helper_module(module)


def _imports_jax(module: str) -> bool:
    imported = (x.__name__ for x in vars(sys.modules[module]).values() if type(x) is ModuleType)
    return any(name.partition(".")[0] in _JAX_LIBRARIES for name in imported)


def package_overload(module: str) -> Callable[..., object] | None:
    entry = _overloads.get(("package", module.partition(".")[0]))
    return entry[1] if entry else None


def module_of(callee: object) -> str:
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
    elif not isinstance(callee, type) and type(callee).__module__ not in _OF_WRAPPERS:
        return type(callee).__module__
    return getattr(callee, "__module__", None) or type(callee).__module__


def effects_of(callee: object, module: str) -> Effects:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    known = next((_libraries[name] for name in _prefixes(module) if name in _libraries), None)
    name = getattr(callee, "__name__", "")
    if name in ("rvs", "urandom", "getrandom", "uuid4"):
        return Effects.RANDOM
    if known is None:
        is_pure = module in ("datetime", "posixpath", "ntpath") and name not in _OF_THE_WORLD
        return Effects.NONE if is_pure else Effects.HIDDEN if is_standard else Effects.UNKNOWN
    if name in _HIDDEN_NAMES and not module.startswith("jax"):
        return Effects.HIDDEN
    # `Module.apply` is the functional face of these libraries.
    return Effects.NONE if known is Effects.UNKNOWN and name == "apply" else known


def _prefixes(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]
