"""The function that `barejax.quantize` returns."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from barejax.core.errors import ArgumentError, caller_location
from barejax.core.jax_internals import Aval, PyTreeDef
from barejax.quantization.grids import Coded, Grid
from barejax.quantization.report import Report


@dataclass(frozen=True)
class End:
    """The arguments or the result: each leaf's type, and its grid if it has become int8."""

    tree: PyTreeDef
    names: Sequence[str]
    avals: Sequence[Aval]
    grids: Sequence[Grid | None]

    def each(self, part: Callable[[Grid], object]) -> Any:
        return self.tree.unflatten([grid and part(grid) for grid in self.grids])

    def leaves(self, values: object) -> list[Any]:
        leaves, tree = jax.tree.flatten(values)
        if tree != self.tree:
            cause = f"the quantised function has the structure {self.tree} here, not {tree}"
            raise ArgumentError(cause, caller_location())
        return leaves


class Quantized:
    """A JAX function that computes in int8. It runs through barejax, unless JAX is tracing it."""

    def __init__(
        self,
        fn: Callable[..., object],
        run: Callable[..., list[Any]],
        arguments: End,
        result: End,
        report: Report,
    ) -> None:
        # It keeps nothing of `fn` that could lead to the float weights.
        self.__name__ = getattr(fn, "__name__", "quantized")
        self.__signature__ = _signature(fn, len(arguments.tree.children()))
        self._run, self._arguments, self._result = run, arguments, result
        self.report = report
        self.input_scales = arguments.each(lambda grid: float(grid.scale))
        self.input_zero_points = arguments.each(lambda grid: grid.zero_point)
        self.output_scales = result.each(lambda grid: float(grid.scale))
        self.output_zero_points = result.each(lambda grid: grid.zero_point)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        try:
            args = self.__signature__.bind(*args, **kwargs).args
        except TypeError as error:
            remedy = "It takes the arguments that it had samples of."
            raise ArgumentError(f"{self!r}: {error}", caller_location(), remedy) from None
        end = self._arguments
        leaves = end.leaves(args)
        for each in zip(leaves, end.names, end.avals, end.grids):
            _check(*each)
        return self._result.tree.unflatten(self._run(*leaves))

    def quantize_inputs(self, *args: object) -> tuple[Any, ...]:
        """The int8 arguments that stand for these floats, or for stacks of them."""
        end = self._arguments
        leaves = zip(end.leaves(args), end.grids)
        return end.tree.unflatten([_to_int8(x, grid) if grid else x for x, grid in leaves])

    def dequantize_outputs(self, result: object) -> Any:
        """The floats that an int8 result stands for, or a stack of results."""
        end = self._result
        leaves = zip(end.leaves(result), end.grids)
        return end.tree.unflatten(
            [Coded(x, grid).as_float(np.float32) if grid else x for x, grid in leaves]
        )

    def __repr__(self) -> str:
        return f"barejax.quantize({self.__name__})"


def _to_int8(x: np.ndarray | Array, grid: Grid) -> np.ndarray | Array:
    if isinstance(x, jax.Array):
        return grid.quantize(x).array
    return grid.nearest(np.asarray(x))


def _signature(fn: Callable[..., object], count: int) -> inspect.Signature:
    """That of the first `count` parameters of `fn`, which also name those of exported code."""
    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        own = inspect.signature(fn).parameters.values()
        names = [x.name for x in own if x.kind <= either][:count]
    except (TypeError, ValueError):  # Some builtins have no signature.
        names = []
    names = names if len(names) == count else [f"arg{k}" for k in range(count)]
    return inspect.Signature([inspect.Parameter(name, either) for name in names])


def _check(leaf: object, name: str, aval: Aval, grid: Grid | None) -> None:
    if (shape := getattr(leaf, "shape", ())) != aval.shape:
        raise ArgumentError(
            f"{name} has the shape {shape}, but each of its samples had {aval.shape}",
            caller_location(),
            "Use `jax.vmap` for a batch, or quantise again with samples of this shape.",
        )
    dtype = leaf.dtype if hasattr(leaf, "dtype") else np.asarray(leaf).dtype
    if grid and dtype != np.int8:
        remedy = "Convert it with the function's `quantize_inputs`."
        raise ArgumentError(f"{name} must be int8, not {dtype}", caller_location(), remedy)
    if _rank(dtype) > _rank(aval.dtype):
        cause = f"{name} is {dtype}, but its samples were {aval.dtype}"
        raise ArgumentError(cause, caller_location(), "Quantise with samples of this type.")


def _rank(dtype: np.dtype) -> int:
    kinds = jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating
    return next((k for k, kind in enumerate(kinds) if jnp.issubdtype(dtype, kind)), len(kinds))
