"""JAX's ways to call Python and to print."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from barejax.core.jax_internals import PyTreeDef, aval_of, debugging, x64_enabled
from barejax.core.sites import Callback, Field, Message, Print
from barejax.emit import ops
from barejax.lowering.registry import rule
from barejax.lowering.rules.host import host_call
from barejax.lowering.walker import Context
from barejax.mlir import ir


def _call_python(
    ctx: Context, fn: Callable[..., Sequence[Array]], operands: Sequence[ir.Value]
) -> ops.Values:
    """As in JAX, `fn` gets `jax.Array`s."""
    x64, has_results = x64_enabled(), bool(ctx.avals_out)

    def run(*values: object) -> Sequence[Array]:
        with jax.enable_x64(x64):
            results = fn(*jax.device_put(values))
        return results if has_results else []

    operand_avals = list(map(aval_of, ctx.equation.invars))
    result_avals = list(map(aval_of, ctx.equation.outvars))
    return host_call(ctx, Callback(run, ctx.location), operands, operand_avals, result_avals)


@rule("pure_callback", "io_callback", "debug_callback")
def _callback(
    ctx: Context, *operands: ir.Value, callback: Callable[..., Sequence[Array]], **_: object
) -> ops.Values:
    return _call_python(ctx, callback, operands)


@rule("debug_print")
def _debug_print(ctx: Context, *operands: ir.Value, **params: Any) -> ops.Values:
    message = _as_message(len(operands), **params)
    if message is None:
        return _call_python(ctx, functools.partial(ctx.primitive.impl, **params), operands)
    return host_call(ctx, Print(message, ctx.location), operands, ctx.avals_in)


_GAP = "\0"


class _Blank:
    """Stands for a traced value, and notes how it is formatted. Any other use raises."""

    __slots__ = ("_fields", "_index")

    def __init__(self, index: int, fields: list[Field]) -> None:
        self._index, self._fields = index, fields

    def __format__(self, spec: str) -> str:
        self._fields.append(Field(self._index, spec=spec))
        return _GAP

    def __str__(self) -> str:
        self._fields.append(Field(self._index, conversion="s"))
        return _GAP

    def __repr__(self) -> str:
        raise TypeError("only Python can give an array's repr")


def _as_message(count: int, *, fmt: str, in_tree: PyTreeDef, **params: Any) -> Message | None:
    """The format as a message, which exported code can print too. None if it needs Python."""
    if params["logging_record"] or dict(params["np_printoptions"]) != np.get_printoptions():
        return None
    fields: list[Field] = []
    blanks = [_Blank(index, fields) for index in range(count)]
    try:
        args, kwargs = debugging.merge_callback_args(in_tree, blanks, params["static_args"])
        if params["has_placeholders"]:
            text = fmt.format(*args, **kwargs)
        else:
            text = " ".join([fmt, *map(str, args)])
    except Exception:  # Should the format be at fault, the callback raises this again.
        return None
    pieces = f"{text}\n".split(_GAP)
    # Padding a converted value, as in `{!s:>9}`, would have padded the gap.
    if len(pieces) != len(fields) + 1 or "!s:" in fmt:
        return None
    parts: list[str | Field] = [pieces[0]]
    for field, piece in zip(fields, pieces[1:]):
        parts += field, piece
    return tuple(part for part in parts if part)
