"""The table from primitive to lowering rule."""

from collections.abc import Callable
from typing import Any, TypeVar

# `rule(ctx, *operands, **params)` returns the result, a list of them, or `NotImplemented`.
Rule = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

# JAX's primitives go by name, since many are private or exist in only some versions.
RULES: dict[str, Rule] = {}
# Users' primitives go by identity, and win over the names.
USER_RULES: dict[Any, Rule] = {}


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(fn: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, fn))
        return fn

    return register
