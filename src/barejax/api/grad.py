"""`barejax.grad` and `barejax.value_and_grad`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax

from barejax.api.jit import Jitted, jit
from barejax.api.options import is_integer
from barejax.autodiff import differentiable
from barejax.capture import inline
from barejax.capture.arrays.buffers import buffer_of, fresh
from barejax.capture.arrays.reading import read
from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import core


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
        self._argnums, self._has_aux = argnums, has_aux
        self._capture = options.get("capture", "auto"), options.get("checks", False)
        prefix = "value_and_grad" if with_value else "grad"
        self.__name__ = self.__qualname__ = f"{prefix}_{getattr(fn, '__name__', 'function')}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.func)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer = self._constant_arrays(args, kwargs)

        def converted(*args: Any, **kwargs: Any) -> Any:
            """Assignments to constant arguments leave the derivative beside the `aux` result."""
            copies = {key: fresh(array) for key, array in outer.items()}
            args, kwargs = jax.tree.map(lambda x: copies.get(id(x), x), (args, kwargs))
            result = inline(self.func, args, kwargs, *self._capture)
            written = {key: read(x) for key, x in copies.items() if buffer_of(x).value is not x}
            if not self._has_aux:
                return result, (None, written)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    "with has_aux, the function must return a scalar and one more value"
                )
            return result[0], (result[1], written)

        function = differentiable(converted, self._checkpoints)
        both = jax.value_and_grad(function, self._argnums, has_aux=True)
        (value, (aux, written)), gradient = both(*args, **kwargs)
        for key, array in written.items():
            buffer_of(outer[key]).write(array)
        if self._with_value:
            return (value, aux) if self._has_aux else value, gradient
        return (gradient, aux) if self._has_aux else gradient

    def _constant_arrays(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[int, Any]:
        """By identity, the arrays that are not differentiated and that have items to assign to."""
        positions = self._argnums if isinstance(self._argnums, Sequence) else [self._argnums]
        others = [x for k, x in enumerate(args) if not {k, k - len(args)} & set(positions)]
        leaves = jax.tree.leaves((others, kwargs))
        return {id(x): x for x in leaves if isinstance(x, core.Tracer) and x.ndim}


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
