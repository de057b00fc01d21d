"""Polyphase decomposition: a convolution of a dilated image as plain ones, which skip its zeros.

Transposed convolutions and the gradients of strided ones have this form. With a dilation of `s`,
every `s`-th result uses the same taps: that is one phase.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from barejax.core.jax_internals import Aval
from barejax.decompositions.registry import decomposition

_MOST_PHASES = 16
_WORTH_THE_CODE = 200_000  # Multiply-adds. Each phase is a kernel of its own.


def has_phases(image: Aval, kernel: Aval, params: Mapping[str, Any]) -> bool:
    image_spec, kernel_spec, _ = params["dimension_numbers"]
    dilation = params["lhs_dilation"]
    numbers = [*dilation, *kernel.shape, *(image.shape[axis] for axis in image_spec[2:])]
    numbers += [edge for edges in params["padding"] for edge in edges]
    if not all(isinstance(number, int) for number in numbers):
        return False
    pixels = math.prod(image.shape[axis] for axis in image_spec[2:]) * math.prod(dilation)
    steps = zip(dilation, params["window_strides"], params["rhs_dilation"], kernel_spec[2:])
    return (
        1 < math.prod(dilation) <= _MOST_PHASES
        and pixels * kernel.size >= _WORTH_THE_CODE
        and all(s == 1 or (a == b == 1 and kernel.shape[axis] >= s) for s, a, b, axis in steps)
    )


@decomposition("conv_general_dilated")
def _by_phases(image: Array, kernel: Array, **params: Any) -> Array:
    """Splits the first dilated axis."""
    k, step = next((k, step) for k, step in enumerate(params["lhs_dilation"]) if step > 1)
    image_axis, kernel_axis, axis = (spec[2 + k] for spec in params["dimension_numbers"])
    (low, high), size = params["padding"][k], image.shape[image_axis]
    length = (size - 1) * step + low + high - kernel.shape[kernel_axis] + 2
    count = -(-length // step)

    def with_entry(name: str, entry: object) -> dict[str, Sequence[object]]:
        return {name: (*params[name][:k], entry, *params[name][k + 1 :])}

    def phase(number: int) -> Array:
        first_tap = (low - number) % step
        taps = lax.slice_in_dim(kernel, first_tap, None, step, kernel_axis)
        before = (low - number - first_tap) // step
        after = count + taps.shape[kernel_axis] - 1 - size - before
        changes = with_entry("lhs_dilation", 1) | with_entry("padding", (before, after))
        return lax.conv_general_dilated_p.bind(image, taps, **params | changes)

    interleaved = jnp.stack([phase(number) for number in range(step)], axis + 1)
    return lax.slice_in_dim(lax.collapse(interleaved, axis, axis + 2), 0, length, axis=axis)
