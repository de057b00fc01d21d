"""Calls of JAX and its kin: the user's functions that they are given are converted too."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any, TypeAlias

import jax

from barejax.autodiff import closing, differentiable, forward_differentiable
from barejax.capture.arrays.reading import force, read_all
from barejax.capture.calls import dispatch, registry
from barejax.capture.calls.callbacks import as_callback
from barejax.capture.calls.mapping import mappable
from barejax.capture.overloads import models
from barejax.capture.python import array_methods, formatting
from barejax.capture.state import diagnosis, symbols
from barejax.capture.state.restart import log_retry
from barejax.capture.state.values import is_plain_sequence

_PACKAGES = ("jax", "jaxlib", "equinox", "diffrax", "optax", "optimistix")
# Their first argument is a function to differentiate, perhaps in reverse.
_DIFFERENTIATE = frozenset(
    "grad value_and_grad vjp jacrev jacobian hessian linearize fwd_and_bwd "  # noqa: SIM905
    "filter_grad filter_value_and_grad filter_vjp filter_jacrev filter_hessian".split()
)
_ADAPTERS = {
    **dict.fromkeys(_DIFFERENTIATE, differentiable),
    **dict.fromkeys(("jvp", "jacfwd"), forward_differentiable),
    **dict.fromkeys(("vmap", "filter_vmap"), mappable),
    "checkify": differentiable,
}
# Any callable among their arguments is there to be called. Elsewhere it may be data, a model.
_TRANSFORM = _DIFFERENTIATE | frozenset(
    "vmap jvp jacfwd jit checkpoint remat scan map cond switch while_loop fori_loop "  # noqa: SIM905
    "associative_scan eval_shape vectorize filter_vmap filter_jit filter_checkpoint".split()
)
_RUN_ON_HOST = frozenset(
    ("callback", "pure_callback", "io_callback", "debug_callback", "filter_pure_callback")
)
# Where the results of transformations keep the function that they were given.
_ADAPTED_IN = {
    ("value_and_grad.<locals>", "jacrev.<locals>", "_ValueAndGradWrapper"): differentiable,
    ("jacfwd.<locals>",): forward_differentiable,
    ("vmap.<locals>", "_VmapWrapper"): mappable,
    ("checkify.<locals>",): differentiable,
}
_FUNCTION_FIELDS = frozenset(
    ("fun", "f", "fwd", "bwd", "jvp", "_fun", "_fun_value_and_grad", "pyfunc")
)
_DEEPEST_WRAPPING = 24

_Adapter: TypeAlias = Callable[[Callable[..., Any]], Callable[..., object]]
_adaptations: weakref.WeakKeyDictionary[Callable[..., object], _Adapter] = (
    weakref.WeakKeyDictionary()
)


def _is_users(callee: object) -> bool:
    if isinstance(callee, functools.partial):
        return type(callee) is functools.partial and _is_users(callee.func)
    return dispatch.is_users(callee.__func__ if isinstance(callee, MethodType) else callee)


def _adapted(adapt: _Adapter, function: Callable[..., object]) -> Callable[..., object]:
    """`adapt(function)`, unless that is what `function` is."""
    if isinstance(function, FunctionType) and _adaptations.get(function) is adapt:
        return function
    inner = adapt(function)

    def adapted(*args: object, **kwargs: object) -> object:
        return inner(*args, **kwargs)

    _adaptations[adapted] = adapt
    return functools.update_wrapper(adapted, function, updated=())


def _converting(callee: object, is_function: bool, depth: int = 0) -> Any:
    """`callee`, or a copy of it in which the user's functions run converted."""
    if not callable(callee) or isinstance(callee, type) or depth > _DEEPEST_WRAPPING:
        return callee
    is_wrapper = isinstance(callee, functools.partial) and type(callee) is functools.partial
    runs_users = is_wrapper or dispatch.runs_users_code(callee) or models.is_container(callee)
    if _is_users(callee) or (is_function and runs_users):
        return as_callback(callee)
    if registry.module_of(callee).partition(".")[0] not in _PACKAGES:
        return callee
    if isinstance(callee, FunctionType):
        return _converting_closure(callee, depth)
    inner = jitted_function(callee) if type(callee).__name__ == "PjitFunction" else None
    if is_function and inner is not _converting(inner, True, depth + 1):
        return as_callback(callee)
    fields = {n: v for n, v in getattr(callee, "__dict__", {}).items() if n in _FUNCTION_FIELDS}
    changed = _converting_fields(fields, type(callee).__name__, depth)
    if changed:
        original, callee = callee, object.__new__(type(callee))
        vars(callee).update(vars(original), **changed)
    return callee


def _converting_fields(fields: dict[str, object], owner: str, depth: int) -> dict[str, object]:
    changed = {}
    for name, value in fields.items():
        new = _converting(value, name in _FUNCTION_FIELDS, depth + 1)
        for owners, adapt in _ADAPTED_IN.items():
            if name in ("f", "fun", "_fun") and owner.startswith(owners):
                new = _adapted(adapt, new)
        if new is not value:
            changed[name] = new
    return changed


def _converting_closure(function: FunctionType, depth: int) -> object:
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    fields = {}
    for name, cell in cells.items():
        try:
            if name in _FUNCTION_FIELDS or name.endswith(("_f", "fun")):
                fields[name] = cell.cell_contents
        except ValueError:
            continue
    changed = _converting_fields(fields, code.co_qualname, depth)
    if not changed:
        return function
    closure = tuple(CellType(changed[n]) if n in changed else cell for n, cell in cells.items())
    twin = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(twin, function)


def jitted_function(callee: Any) -> object:
    """What `jax.jit` or `eqx.filter_jit` was given. Pickling loses `__wrapped__`."""
    if type(callee).__name__ not in ("PjitFunction", "_JitWrapper"):
        return None
    return getattr(callee, "__wrapped__", None) or callee.__getstate__()["fun"]


def jits_users_code(callee: object) -> bool:
    """Whether `callee` is `jax.jit` or `eqx.filter_jit` of a function of the user's."""
    inner = jitted_function(callee)
    return inner is not None and (dispatch.is_users(inner) or dispatch.is_compiled(inner))


def _argument(value: object, is_transform: bool) -> object:
    if is_transform and is_plain_sequence(value) and any(map(_is_users, value)):
        return [as_callback(function) for function in value]
    is_function = isinstance(value, FunctionType | MethodType | functools.partial)
    return _converting(value, is_transform) if is_transform or is_function else value


@registry.overload_package("equinox", "diffrax", "optax", "optimistix")
def call(callee: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Calls a function of one of these libraries. Those of JAX come through `sized_calls`."""
    name = getattr(callee, "__name__", "")
    if type(callee).__name__ == "PjitFunction" or jits_users_code(callee):
        return _call_jitted(callee, name, args, kwargs)
    if (result := models.call_container(callee, args, kwargs)) is not NotImplemented:
        return result
    is_tree = "tree" in registry.module_of(callee) or "tree" in getattr(callee, "__module__", "")
    is_data_class = isinstance(callee, type) and not name.endswith("Term")
    if name not in _RUN_ON_HOST and not is_data_class:
        is_transform = name in _TRANSFORM and not is_tree
        # Only the first argument of most transformations is a function: the others may be models.
        takes_several = name in ("cond", "switch", "while_loop", "fori_loop")
        functions = 3 if takes_several else 1
        args = tuple(
            _argument(force(arg), is_transform and position < functions) if position < 3 else arg
            for position, arg in enumerate(args)
        )
        kwargs = {
            key: _argument(value, False) if key.endswith(("f", "fun", "fn")) else value
            for key, value in kwargs.items()
        }
        if name in _ADAPTERS and args and callable(args[0]):
            args = (_adapted(_ADAPTERS[name], args[0]), *args[1:])
    callee = closing(_converting(callee, False))
    if is_tree:
        return callee(*read_all(args), **read_all(kwargs))
    return array_methods.apply(name, callee, args, kwargs)


def _call_jitted(
    callee: Callable[..., object], name: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    """What `jax.jit` can trace keeps its meaning and its cache. The rest is inlined."""
    inner, is_users = jitted_function(callee), jits_users_code(callee)
    try:
        with symbols.inside_jit() if is_users else contextlib.nullcontext():
            return array_methods.apply(name, callee, args, kwargs)
    except symbols.SizeInJit:
        if not is_users:
            raise
        log_retry(f"with `{name}` inlined, since each call of it needs its own size from the data")
    except Exception as error:
        is_converted = dispatch.unwrapped(inner) is not inner
        if not diagnosis.is_refusal(error) or is_converted or _converting(inner, True) is inner:
            raise
        log_retry(f"with `{name}` inlined, since `jax.jit` refused it: {error}")
    return dispatch.call(inner, *args, **kwargs)


@registry.overload(jax.debug.print)
def _debug_print(template: str | None = None, /, *args: object, **kwargs: object) -> object:
    """Prints in order with `print`, and under `vmap` only for the lanes that get here."""
    if template is None:
        return NotImplemented
    for option in ("ordered", "partitioned", "skip_format_check"):
        kwargs.pop(option, None)
    formatting.print_formatted(template, *args, **kwargs)
    return None
