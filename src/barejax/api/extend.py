"""The points at which users extend the compiler."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import core
from barejax.lowering.registry import add_user_rule
from barejax.pipeline.user_passes.passes import (
    Pass,
    as_pass,
    as_tuple,
    checked_dialects,
    checked_links,
)

__all__ = ["Pass", "register_lowering"]

_Rule = TypeVar("_Rule", bound=Callable[..., object])


def register_lowering(
    primitive: core.Primitive,
    passes: Sequence[object] = (),
    dialects: Sequence[object] = (),
    link: Sequence[object] = (),
) -> Callable[[_Rule], _Rule]:
    """Decorates `rule(ctx, *operands, **params)`, which emits MLIR for a JAX primitive.

    The operands are `ir.Value`s: tensors, or plain scalars where the rank is 0. The rule creates
    operations at the current insertion point, and returns a value for each result. It may use

    - `ctx.avals_in`, `ctx.avals_out`: the JAX types of the operands and the results;
    - `ctx.result_types`: the MLIR types of the results;
    - `ctx.size(dim)`: an int for a static size, and an `index` value for a symbolic one;
    - `ctx.empty(aval)`: a tensor with undefined contents, to serve as an output;
    - `ctx.call(fn, operands)`: the results of a JAX function, lowered in place;
    - `ctx.declare(name, argument_types, result_types)`: declares a C function, for `func.call`;
    - `ctx.location`: the user's line.

    Args:
        primitive: A `jax.extend.core.Primitive`.
        passes: They run on every program that holds the primitive, after that program's own.
        dialects: The dialects defined in Python that the rule uses.
        link: Where the JIT finds the C functions that the rule calls, as for `Pass`.
    """
    if not isinstance(primitive, core.Primitive):
        raise ArgumentError(f"barejax.register_lowering takes a JAX primitive, not {primitive!r}")
    own = tuple(map(as_pass, as_tuple(passes)))
    dialects, link = checked_dialects(dialects), checked_links(link)

    def register(rule: _Rule) -> _Rule:
        add_user_rule(primitive, rule, own, dialects, link)
        return rule

    return register
