"""Calls from converted code: the user's functions are converted in turn, and libraries are not."""

import builtins
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import (
    BuiltinMethodType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NoneType,
)
from typing import Any, TypeVar

import jax

from barejax.capture.arrays.reading import force, read, read_all
from barejax.capture.calls import (
    boundaries,
    costs,
    randomness,
    registry,
    text_arguments,
    unconverted,
)
from barejax.capture.calls.registry import Effects
from barejax.capture.convert import Conversion, NotConvertible, convert, is_converted
from barejax.capture.convert.declarations import Declarations
from barejax.capture.functions import calling
from barejax.capture.join import cases
from barejax.capture.state import (
    attribute_reads,
    hidden_stores,
    iterators,
    meaning,
    outer,
    owners,
    reachability,
    tagging,
    text,
)
from barejax.capture.state.restart import forbid_restart, log_retry
from barejax.capture.state.scopes import control, will_mutate
from barejax.capture.state.session import State, current, unsupported
from barejax.capture.state.unrolling import MOST_UNROLLED, unroll_any_within
from barejax.capture.state.values import ARRAYS, Wrapping
from barejax.core.jax_internals import equations_since, traced_equations
from barejax.core.user_code import is_installed, is_user_file, updates_parameter

_T = TypeVar("_T")

_ONLY_READ = frozenset(("get", "items", "keys", "values", "index", "count", "copy"))
# These hold on to their arguments or change them, and do no arithmetic.
_ONLY_HOLD = frozenset(("builtins", "collections", "heapq", "bisect", "itertools"))
_READ_ATTRIBUTES = frozenset(("vars", "dir", "str", "repr", "format", "format_map"))
_OF_ITEMS = frozenset(("bisect", "builtins", "heapq", "jax", "math", "numpy", "scipy"))
_WRAPPED = "__barejax_wrapped__"

# Code objects compare equal across files, so they are told apart by id.
_conversions: dict[tuple[int, str, Declarations], Conversion] = {}


@dataclass
class Conversions(State):
    """The functions that this capture has run converted, for the "python" stage."""

    used: dict[tuple[int, str, Declarations], Conversion] = field(default_factory=dict)


def call(callee: Any, /, *args: object, **kwargs: object) -> Any:
    """`callee(*args, **kwargs)` in converted code. `capture.overloads` gives the order of tries."""
    if cases.has_choice(callee) or (cases.has_choice(*args) and not _takes_choices(callee)):
        return cases.by_case(functools.partial(call, **kwargs), callee, *args)
    callee = force(callee)
    if current().plain:
        return callee(*args, **kwargs)
    costs.count_call(callee, args, kwargs)
    if not _takes_choices(callee):
        tagging.before_call(callee, *args, *kwargs.values())
    callee = registry.stand_in(callee)
    args = tuple(registry.stand_in(arg, is_argument=True) for arg in args)
    kwargs = {name: registry.stand_in(arg, is_argument=True) for name, arg in kwargs.items()}
    if any(isinstance(arg, Wrapping) for arg in args) and _takes_contents(callee):
        args = tuple(arg.contents if isinstance(arg, Wrapping) else arg for arg in args)
    if registry.is_jax_library(registry.module_of(callee)) and not _is_users_own(callee):
        meaning.note_jax(f"calls `{_name_of(callee)}`")
        costs.count_operands(args)
        return boundaries.call_jax(_call, callee, args, kwargs)
    if isinstance(callee, type) and registry.is_helper_module(callee.__module__):
        # Its instances can then be carried through loops, as those of the user's classes are.
        current().packages |= {callee.__module__}
    if dialect := meaning.dialect():
        return dialect.call(_call, callee, args, kwargs)
    return _call(callee, *args, **kwargs)


def _takes_contents(callee: object) -> bool:
    """Whether it works on a container's items. `append` and the like keep the container itself."""
    package = registry.module_of(callee).partition(".")[0].lstrip("_")
    if package == "builtins" and not isinstance(
        getattr(callee, "__self__", None), ModuleType | NoneType
    ):
        return _name_of(callee) in ("extend", "update")
    return package in _OF_ITEMS and _name_of(callee) not in ("isinstance", "setattr", "type")


def _is_users_own(callee: object) -> bool:
    """Whether `callee` is of the compiled function's own package, which is converted."""
    return registry.module_of(callee).partition(".")[0] in current().packages


def _name_of(callee: object) -> str:
    return getattr(callee, "__name__", type(callee).__name__)


def _call(callee: Any, /, *args: object, **kwargs: object) -> Any:
    if text.program_has_marks() and not _takes_choices(callee) and not is_compiled(callee):
        text_arguments.check(callee, args, kwargs)
    if registry.module_of(callee).startswith("numpy"):
        costs.count_operands(args)
        result = registry.call_library(_call_by_kind, callee, args, kwargs)
        costs.check_constant(result, args)
        return result
    return _call_by_kind(callee, args, kwargs)


def _call_by_kind(callee: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    result = registry.call_overload(callee, args, kwargs)
    if result is not NotImplemented:
        return result
    if isinstance(callee, FunctionType):
        if (inner := unwrapped(callee)) is not callee:
            return call(inner, *args, **kwargs)
        if is_users(callee):
            return call_converted(callee, args, kwargs)
        if registry.is_jax_helper_module(registry.module_of(callee)):
            return _call_jax_helper(callee, args, kwargs)
    elif type(callee) in (functools.partial, jax.tree_util.Partial):
        return call(callee.func, *callee.args, *args, **{**callee.keywords, **kwargs})
    elif (bound := _bound_function(callee)) is not None:
        return call(*bound, *args, **kwargs)
    elif isinstance(callee, type) and _is_plain_class(callee):
        made = callee.__new__(callee, *args, **kwargs)  # type: ignore[call-overload]
        if isinstance(made, callee):
            call(type(made).__init__, made, *args, **kwargs)
        return made
    if registry.module_of(callee).startswith(("numpy", "barejax")):
        return _call_library(callee, args, kwargs)
    return registry.call_library(_call_library, callee, args, kwargs)


def _call_jax_helper(
    function: FunctionType, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """It is traced as it is, unless that would lose an update or fails on its control flow."""
    if not updates_parameter(function.__code__):
        start = len(traced_equations())
        try:
            return _call_library(function, args, kwargs)
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError):
            if any(equation.effects for equation in equations_since(start)):
                raise
            log_retry(f"with `{function.__name__}` converted, since JAX cannot trace it as it is")
    return call_converted(function, args, kwargs)


def _takes_choices(callee: object) -> bool:
    is_converted = is_users(callee) or _bound_function(callee) is not None
    return callee is print or callee is range or is_converted or _is_exception(callee)


def _is_exception(callee: object) -> bool:
    return isinstance(callee, type) and issubclass(callee, BaseException)


def mark_wrapper(wrapper: object, callee: object) -> None:
    """Converted code calls `callee` in place of `wrapper`."""
    # `functools.wraps` copies attributes, so the mark also says whose it is.
    setattr(wrapper, _WRAPPED, (weakref.ref(wrapper), callee))


def unwrapped(callee: object) -> object:
    mark = vars(callee).get(_WRAPPED) if isinstance(callee, FunctionType) else None
    return mark[1] if mark and mark[0]() is callee else callee


def is_users(function: object) -> bool:
    if not isinstance(function, FunctionType):
        return False
    if unwrapped(function) is not function:
        return True
    code, module = function.__code__, registry.module_of(function)
    if is_polyfill(function):
        return True
    if (
        _is_generated(function)
        or code.co_filename.startswith("<attrs")
        or not is_user_file(code.co_filename)
    ):
        return False
    if is_installed(code.co_filename):
        return module.partition(".")[0] in current().packages or registry.is_helper_module(module)
    return not registry.is_marked_library(module)


def is_polyfill(function: FunctionType) -> bool:
    """Whether it is of a module of ours that is converted like the user's code."""
    return "__barejax_polyfills__" in function.__globals__


def _is_generated(function: object) -> bool:
    """Whether it is a method that `dataclass` or `namedtuple` has written."""
    if not isinstance(function, FunctionType):
        return False
    module = registry.module_of(function)
    return "__create_fn__" in function.__code__.co_qualname or module.startswith("namedtuple_")


def is_compiled(function: object) -> bool:
    return type(function).__module__.startswith("barejax.")


def users_method(instance: object, name: str) -> FunctionType | None:
    """The user's own function behind a special method, or None."""
    cls = type(instance)
    if cls.__module__ == "builtins" or isinstance(instance, ARRAYS) or current().plain:
        return None
    method = getattr(cls, name, None)
    return method if is_users(method) else None


def _bound_function(callee: Any) -> tuple[object, ...] | None:
    """The user's function that a method or a callable object runs, and its first argument."""
    if method := users_method(callee, "__call__"):
        return method, callee
    if isinstance(callee, MethodType) or type(callee).__name__ == "BoundMethod":
        function = callee.__func__
        return (function, callee.__self__) if is_users(function) or is_compiled(function) else None
    return None


def runs_users_code(callee: object) -> bool:
    return is_compiled(registry.stand_in(callee)) or _bound_function(callee) is not None


def _is_plain_class(cls: Any) -> bool:
    is_made_plainly = type(cls).__call__ is type.__call__
    return is_made_plainly and (is_users(cls.__init__) or is_plain_dataclass(cls))


def is_plain_dataclass(cls: Any) -> bool:
    """Whether it is a dataclass of the user's that has no say of its own in setting its fields."""
    sets_plainly = cls.__setattr__ is object.__setattr__ or _is_generated(cls.__setattr__)
    return _is_generated(cls.__init__) and sets_plainly and reachability.is_users_class(cls)


def converted(function: FunctionType, declarations: Declarations = ()) -> FunctionType:
    code, session = function.__code__, current()
    if is_converted(code):
        return function
    key = id(code), session.mode, declarations
    if key not in _conversions:
        _conversions[key] = convert(function, session.mode, declarations)
        weakref.finalize(code, _conversions.pop, key, None).atexit = False
    Conversions.current().used[key] = _conversions[key]
    return _conversions[key].bind(outer.running(function), session.intrinsics)


def call_converted(
    function: FunctionType,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    declarations: Declarations = (),
) -> object:
    session = current()
    try:
        twin = converted(function, declarations)
    except NotConvertible:
        # Run as it is, the function works on static values, but its effects would escape us.
        if control() or not session.calls:
            raise
        forbid_restart()
        outer.escaping([function])
        attribute_reads.exposing(arguments := (*args, *kwargs.values()))
        with randomness.forbidden(function.__name__, arguments):
            return unconverted.run(function, read_all(args), read_all(kwargs), function.__name__)
    return calling.call(function, twin, tuple(map(outer.shadow_of, args)), kwargs)


def _note_iterator(result: _T, callee: object) -> _T:
    makes_one = not isinstance(callee, FunctionType) or inspect.isgeneratorfunction(callee)
    if makes_one and isinstance(result, Iterator) and not iterators.is_known(result):
        iterators.new_iterator(result)
    return result


def require_no_hidden_effect(name: str) -> None:
    if meaning.is_numpy() and not current().plain:
        raise unsupported(
            f"`{name}` reads or changes something outside the function, "
            "which compiled code would not do on each call",
            'Call it outside, and pass its result in. With semantics="jax" it runs once, '
            "while the function is traced.",
        )
    require_one_run(name)


def require_one_run(name: str) -> None:
    """For a call with an effect that cannot be undone, nor left to run time."""
    if control():
        raise unsupported(
            f"`{name}` has an effect or a state that compiled code cannot reproduce "
            "in a run-time branch or loop",
            "Call it before the branch or loop, or through `jax.experimental.io_callback`.",
        )
    forbid_restart()


def _call_library(
    callee: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    module = registry.module_of(callee)
    if module.partition(".")[0] == "barejax":
        return callee(*args, **kwargs)
    if _is_exception(callee):
        return callee(*(a if cases.has_choice(a) else read_all(a) for a in args), **kwargs)
    name = _name_of(callee)
    is_record = isinstance(callee, type) and reachability.is_users_class(callee)
    effects = Effects.NONE if is_record else registry.effects_of(callee, module)
    is_seeded = name == "rvs" and type(kwargs.get("random_state")) is int
    if effects is Effects.RANDOM and not is_seeded:
        raise randomness.frozen(name)
    if effects is Effects.HIDDEN:
        require_no_hidden_effect(name)
    elif effects is Effects.UNKNOWN:
        unroll_any_within(MOST_UNROLLED)
    for argument in (*args, *kwargs.values()):
        if isinstance(argument, Iterator):
            iterators.require_own(argument)
    outer.escaping(arguments := (*args, *kwargs.values()))
    if name in _READ_ATTRIBUTES or module.lstrip("_") not in _ONLY_HOLD:
        attribute_reads.exposing(arguments)
    if module == "itertools" or name in ("iter", "defaultdict", "vectorize", "frompyfunc"):
        randomness.require_no_method(name, arguments)
    is_known = effects is Effects.NONE and not module.startswith(("scipy", "numpy.matlib"))
    if registry.is_jax_library(module) or (is_known and not any(map(callable, arguments))):
        return _run_library(callee, args, kwargs, module)
    with randomness.forbidden(name, arguments):
        return _run_library(callee, args, kwargs, module)


def _run_library(
    callee: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object], module: str
) -> object:
    name = _name_of(callee)
    if handler := registry.package_overload(module):
        run = functools.partial(handler, callee)
        is_numpys = module.partition(".")[0] in ("numpy", "scipy") and not meaning.is_numpy()
        result = (
            boundaries.call_numpy(run, name, args, kwargs) if is_numpys else run(*args, **kwargs)
        )
        if result is not NotImplemented:
            return result
    return _note_iterator(call_natively(callee, args, kwargs, module), callee)


def call_natively(
    callee: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    module: str = "",
) -> object:
    is_method = isinstance(callee, BuiltinMethodType | MethodWrapperType | MethodType)
    owner = getattr(callee, "__self__", None) if is_method else None
    if isinstance(owner, Iterator):
        iterators.require_own(owner)
    is_function = owner is None or isinstance(owner, ModuleType)
    if not is_function or not module.startswith(("jax", "numpy")):
        hidden_stores.refuse_call(_name_of(callee), args if is_function else [owner])
    if not module.startswith(("jax", "numpy")):
        containers = [item for item in (owner, *args) if owners.is_container(item)]
        for container in containers if _may_change(callee, module) else ():
            will_mutate(container)
        is_record = isinstance(callee, type) and issubclass(callee, tuple)
        if is_record or module.lstrip("_") in _ONLY_HOLD:
            return unconverted.run(callee, tuple(map(read, args)), kwargs, _name_of(callee))
        return unconverted.run(callee, read_all(args), read_all(kwargs), _name_of(callee))
    return callee(*read_all(args), **read_all(kwargs))


def _may_change(callee: object, module: str) -> bool:
    name = getattr(callee, "__name__", "")
    if module == "builtins" and hasattr(builtins, name) and not hasattr(callee, "__objclass__"):
        return False
    return name not in _ONLY_READ and module.partition(".")[0] not in ("math", "itertools", "copy")
