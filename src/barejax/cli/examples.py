"""Reads the text of an `--arg`."""

import ast
import contextlib
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from barejax.core.errors import ArgumentError

_DTYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(jnp.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "c64": np.dtype(np.complex64),
    "c128": np.dtype(np.complex128),
}


def parse_example(text: str, scope: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError, SyntaxError):
        return ast.literal_eval(text)
    found = re.fullmatch(r"\s*(\w+)\s*(?:\[([^\[\]]*)\])?\s*", text)
    dtypes = _DTYPES | {dtype.name: dtype for dtype in _DTYPES.values()}
    if not found or found[1] not in (*dtypes, "key"):
        raise ArgumentError(
            f"cannot read --arg {text!r}",
            remedy=f"Write a dtype and a shape, as in 'f32[n,8]'. "
            f"The dtypes are {', '.join(_DTYPES)} and key.",
        )
    try:
        shape = jax.export.symbolic_shape(found[2] or "", scope=scope)
    except Exception as error:  # JAX's parser lets the tokenizer's errors through.
        raise ArgumentError(
            f"cannot read the shape in --arg {text!r}: {error}",
            remedy="Write a number for a fixed size and a name for any other, as in 'f32[n,8]'.",
        ) from None
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ArgumentError(f"--arg {text!r} has a negative size")
    dtype = jax.eval_shape(jax.random.key, 0).dtype if found[1] == "key" else dtypes[found[1]]
    return jax.ShapeDtypeStruct(shape, dtype)
