"""`barejax.grad` and `barejax.value_and_grad`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax

from barejax.api.jit import Jitted, jit
from barejax.api.options import is_integer
from barejax.capture import inline
from barejax.core.errors import ArgumentError
from barejax.transforms.differentiable import differentiable


class _Gradient:
    """The function that is compiled. It is no closure, so that it can be pickled."""

    def __init__(
        self,
        fn: Callable[..., Any],
        with_value: bool,
        argnums: int | Sequence[int],
        has_aux: bool,
        checkpoints: int | None,
        options: dict[str, Any],
    ) -> None:
        self.func, self._with_value, self._checkpoints = fn, with_value, checkpoints
        self._choices = {"argnums": argnums, "has_aux": has_aux}
        self._capture = options.get("capture", "auto"), options.get("checks", False)
        prefix = "value_and_grad" if with_value else "grad"
        self.__name__ = self.__qualname__ = f"{prefix}_{getattr(fn, '__name__', 'function')}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.func)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        transform = jax.value_and_grad if self._with_value else jax.grad
        function = differentiable(self._converted, self._checkpoints)
        return transform(function, **self._choices)(*args, **kwargs)

    def _converted(self, /, *args: Any, **kwargs: Any) -> Any:
        return inline(self.func, args, kwargs, *self._capture)


def _compiled(
    fn: Callable[..., Any],
    with_value: bool,
    argnums: int | Sequence[int],
    has_aux: bool,
    checkpoints: int | None,
    options: dict[str, Any],
) -> Jitted[..., Any]:
    if not callable(fn):
        raise ArgumentError(f"only a function has a gradient, not {fn!r}")
    positions = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(map(is_integer, positions)):
        raise ArgumentError(f"argnums must be an integer or integers, not {argnums!r}")
    if checkpoints is not None and not (is_integer(checkpoints) and checkpoints > 0):
        raise ArgumentError(f"checkpoints must be a positive integer or None, not {checkpoints!r}")
    if isinstance(fn, Jitted):
        options = vars(fn._shared.options) | options
    states = None if checkpoints is None else int(checkpoints)
    return jit(_Gradient(fn, with_value, argnums, has_aux, states, options), **options)


def grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Any,
) -> Jitted[..., Any]:
    """Compiles the gradient of `fn`, which may hold any control flow.

    Args:
        fn: A function that returns a real scalar.
        argnums: The position of the argument to differentiate by, or several positions.
        has_aux: `fn` returns a pair: the scalar, and something more to return with the gradient.
        checkpoints: The most states of a loop to keep. The others are computed again. By
            default, memory grows with the number of trips.
        options: Those of `barejax.jit`. If `fn` is compiled, its own are the defaults.
    """
    return _compiled(fn, False, argnums, has_aux, checkpoints, options)


def value_and_grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    checkpoints: int | None = None,
    **options: Any,
) -> Jitted[..., Any]:
    """As `barejax.grad`, but the compiled function returns the result of `fn` and its gradient."""
    return _compiled(fn, True, argnums, has_aux, checkpoints, options)
