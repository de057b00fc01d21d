"""`barejax.grad` and `barejax.value_and_grad`."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from barejax.core.errors import ArgumentError
from barejax.jitted.function import Jitted, definition
from barejax.jitted.gradient import Gradient
from barejax.jitted.options import JitKeywords, JitOptions, is_integer


def _compiled(
    fn: Callable[..., object],
    with_value: bool,
    argnums: int | Sequence[int],
    has_aux: bool,
    checkpoints: int | None,
    options: JitKeywords,
) -> Jitted[..., Any]:
    if not callable(fn):
        raise ArgumentError(f"only a function has a gradient, not {fn!r}")
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(map(is_integer, positions)):
        raise ArgumentError(f"argnums must be an integer or integers, not {argnums!r}")
    if len(set(positions)) < len(positions):
        raise ArgumentError(f"argnums names an argument twice: {argnums!r}")
    if unknown := options.keys() - JitKeywords.__annotations__.keys():
        raise ArgumentError(f"there is no option {min(unknown)!r}")
    if checkpoints is not None and not (is_integer(checkpoints) and checkpoints > 0):
        raise ArgumentError(f"checkpoints must be a positive integer or None, not {checkpoints!r}")
    inherited = vars(definition(fn)[1]) if isinstance(fn, Jitted) else {}
    chosen = JitOptions(**{**inherited, **options})
    states = None if checkpoints is None else int(checkpoints)
    gradient = Gradient(fn, with_value, argnums, has_aux, states, chosen.capture)
    return Jitted(gradient, chosen)


def grad(
    fn: Callable[..., object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Unpack[JitKeywords],
) -> Jitted[..., Any]:
    """Compiles the gradient of `fn`, which may hold any control flow.

    Args:
        fn: A function that returns a real scalar.
        argnums: The position of the argument to differentiate by, or several positions.
        has_aux: `fn` returns a pair: the scalar, and something more to return with the gradient.
        checkpoints: The most states of a loop to keep. The others are computed again. By
            default, memory grows with the number of iterations.
        options: Those of `barejax.jit`. If `fn` is compiled, its own are the defaults.
    """
    return _compiled(fn, False, argnums, has_aux, checkpoints, options)


def value_and_grad(
    fn: Callable[..., object],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Unpack[JitKeywords],
) -> Jitted[..., Any]:
    """As `barejax.grad`, but the compiled function returns the result of `fn` and its gradient."""
    return _compiled(fn, True, argnums, has_aux, checkpoints, options)
