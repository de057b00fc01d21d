"""The two ways in: trace a function on its own, or run it inside another trace."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from barejax.core.captured import Captured
from barejax.core.errors import Location
from barejax.core.jax_internals import Aval, trace_flat

MODES = ("auto", "ast", "bytecode", "trace")

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def capture(
    fn: Callable[..., Any],
    avals: Sequence[Aval],
    unflatten: Callable[[Sequence[Any]], Arguments],
    mode: str = "auto",
    checks: bool = False,
) -> Captured:
    """Traces `fn`. `unflatten` builds its arguments, static ones too, from one leaf per aval."""
    trees = []

    def flat(*leaves: Any) -> list[Any]:
        args, kwargs = unflatten(leaves)
        results, tree = jax.tree.flatten(inline(fn, args, kwargs, mode, checks))
        trees.append(tree)
        return results

    jaxpr = trace_flat(flat, avals)
    code = getattr(fn, "__code__", None)
    location = Location(code.co_filename, code.co_firstlineno) if code else None
    return Captured(jaxpr, trees[0], (), getattr(fn, "__name__", "function"), location, str)


def inline(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    mode: str = "auto",
    checks: bool = False,
) -> Any:
    """Runs `fn` on arguments among which are the tracers of some JAX transformation."""
    return fn(*args, **kwargs)
