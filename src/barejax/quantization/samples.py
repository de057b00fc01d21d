"""The stacks of samples that a function is calibrated on."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.core.errors import ArgumentError
from barejax.core.jax_internals import PyTreeDef
from barejax.jitted.arguments import Parameters, Structure
from barejax.jitted.options import JitOptions
from barejax.runtime.values import is_key

_STACKS = (
    "Give each argument as an array whose first axis counts the samples, as `np.stack` makes. "
    "Close over weights and settings: `lambda x: model(weights, x)`."
)


class Samples:
    """A stack for each leaf of the arguments, checked."""

    def __init__(self, fn: Callable[..., object], stacks: Sequence[object]) -> None:
        self.tree: PyTreeDef
        leaves, self.tree = jax.tree.flatten((tuple(stacks), {}))
        self.structure = Structure(Parameters(fn, JitOptions()), self.tree, {})
        self.names = list(map(self.structure.name, range(len(leaves))))
        if not leaves:
            raise ArgumentError("barejax.quantize needs samples to calibrate on", remedy=_STACKS)
        _check_count(fn, len(stacks))
        self.stacks = list(map(_stack, leaves, self.names))
        self.numbers = list(range(len(self.stacks[0])))  # Of the samples in use.
        for name, stack in zip(self.names, self.stacks):
            if len(stack) != len(self.numbers):
                counts = f"{len(self.numbers)} samples, but {name} has {len(stack)}"
                raise ArgumentError(f"{self.names[0]} has {counts}", remedy=_STACKS)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[list[Any]]:
        return ([stack[number, ...] for stack in self.stacks] for number in self.numbers)

    def unchanging(self) -> list[str]:
        """The names of the float arrays that are the same in every sample, as weights would be."""
        return [
            name
            for name, stack in zip(self.names, self.stacks)
            if jnp.issubdtype(stack.dtype, jnp.floating) and len(stack) > 1 and stack.ndim > 1
            if (stack == stack[0]).all()
        ]


def _check_count(fn: Callable[..., object], count: int) -> None:
    try:
        inspect.signature(fn).bind(*range(count))
    except ValueError:  # Some builtins have no signature.
        pass
    except TypeError as error:
        cause = f"the function does not take {count} stack{'s' * (count != 1)} of samples: {error}"
        raise ArgumentError(cause, remedy=_STACKS) from None


def _stack(leaf: object, name: str) -> np.ndarray | jax.Array:
    if isinstance(leaf, jax.core.Tracer):
        raise ArgumentError(
            f"the samples of {name} are traced values",
            remedy="Call barejax.quantize first, and compile or transform what it returns.",
        )
    stack = leaf if isinstance(leaf, jax.Array) and is_key(leaf.dtype) else np.asarray(leaf)
    is_numeric = jnp.issubdtype(stack.dtype, jnp.number) or stack.dtype == bool
    if not stack.ndim or not (is_numeric or is_key(stack.dtype)):
        found = f"have dtype {stack.dtype}" if stack.ndim else f"are a single {type(leaf).__name__}"
        raise ArgumentError(f"the samples of {name} {found}", remedy=_STACKS)
    if not len(stack):
        raise ArgumentError(
            f"there are no samples of {name}", remedy="Give a few hundred typical ones."
        )
    if jnp.issubdtype(stack.dtype, jnp.inexact) and not (finite := np.isfinite(stack)).all():
        raise ArgumentError(
            f"sample {np.argwhere(~finite)[0, 0]} of {name} holds NaN or infinity",
            remedy="int8 has neither. Leave that sample out.",
        )
    return stack
