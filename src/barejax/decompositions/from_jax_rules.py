"""Makes a decomposition from a primitive's own JAX lowering rule, where that is a JAX function.

Many rules only hand a function to `mlir.lower_fun`, or return their operands. A copy of such a
rule, in which `lower_fun` simply calls the function, can be traced like any other. Nothing in JAX
is changed, and XLA plays no part. A rule that builds StableHLO fails on tracers.
"""

import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from barejax.core import jax_internals
from barejax.core.jax_internals import Aval, Primitive, mlir

_LOWER_FUN_CODE = mlir.lower_fun(lambda: None).__code__


@dataclasses.dataclass
class _RuleContext:
    """As much of JAX's `LoweringRuleContext` as makes sense with no module being built."""

    primitive: Primitive
    avals_in: Sequence[Aval]
    avals_out: Sequence[Aval]
    tokens_out: None = None
    replace = dataclasses.replace

    def set_tokens_out(self, _: object) -> None:
        """Effects stay in program order without tokens."""

    def is_forward_compat(self) -> bool:
        return False


def from_jax_rule(
    primitive: Primitive, avals_out: Sequence[Aval]
) -> Callable[..., Sequence[Array]] | None:
    """`fn(*operands, **params)` from the primitive's rules for the CPU, if it has any."""
    rules = jax_internals.cpu_lowerings(primitive)

    def fn(*operands: Array, **params: object) -> list[Array]:
        def read(rule: Callable[..., object]) -> list[Array]:
            ctx = _RuleContext(primitive, [jax.typeof(x) for x in operands], avals_out)
            return _stored_as(_rebound(rule)(ctx, *operands, **params), avals_out)

        for rule in rules[:-1]:
            with contextlib.suppress(Exception):  # It may call a library, and the next not.
                return read(rule)
        return read(rules[-1])

    return fn if rules else None


def _stored_as(values: Sequence[Array], avals: Sequence[Aval]) -> list[Array]:
    """To a JAX rule a key and its words are the same value."""

    def is_key(x: Aval) -> bool:
        return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)

    def recast(x: Array, aval: Aval) -> Array:
        if is_key(jax.typeof(x)) == is_key(aval):
            return x
        if is_key(aval):
            return jax_internals.prng.random_wrap(x, impl=jax_internals.key_impl(aval.dtype))
        return jax.random.key_data(x)

    return [recast(x, aval) for x, aval in zip(values, avals, strict=True)]


def _lower_fun(
    fun: Callable[..., Any], multiple_results: bool = True
) -> Callable[..., Sequence[Array]]:
    def rule(ctx: _RuleContext, *operands: Array, **params: object) -> Sequence[Array]:
        results = fun(*_stored_as(operands, ctx.avals_in), **params)
        return results if multiple_results else [results]

    return rule


class _Module:
    """A proxy for a module on the way to `lower_fun`, as in `jax.interpreters.mlir.lower_fun`."""

    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return _rebound(getattr(self._module, name), is_rule=False)


def _rebound(value: object, is_rule: bool = True) -> Any:
    """`value` with our `lower_fun` in place of JAX's. Helpers that take `ctx` count as rules."""
    if value is mlir.lower_fun:
        return _lower_fun
    if isinstance(value, types.ModuleType):
        leads_there = value.__name__.rpartition(".")[2] in ("jax", "interpreters", "mlir")
        return _Module(value) if leads_there else value
    if type(value) is functools.partial:
        return functools.partial(_rebound(value.func, is_rule), *value.args, **value.keywords)
    if not isinstance(value, types.FunctionType):
        return value
    code = value.__code__
    if code is _LOWER_FUN_CODE:
        given = inspect.getclosurevars(value).nonlocals
        return _lower_fun(given["fun"], given["multiple_results"])
    if not is_rule and "ctx" not in code.co_varnames[: code.co_argcount]:
        return value
    return lambda *args, **kwargs: _copy(value)(*args, **kwargs)


def _copy(fn: types.FunctionType) -> types.FunctionType:
    names = dict(fn.__globals__)
    names |= {name: _rebound(names[name], False) for name in fn.__code__.co_names if name in names}
    cells = [types.CellType(_rebound(cell.cell_contents, False)) for cell in fn.__closure__ or ()]
    copy = types.FunctionType(fn.__code__, names, fn.__name__, fn.__defaults__, tuple(cells))
    copy.__kwdefaults__ = fn.__kwdefaults__
    return copy
