"""`barejax.quantize`."""

import warnings
from collections.abc import Callable

from barejax.core.errors import ArgumentError, Error, caller_location
from barejax.core.jax_internals import core, current_trace
from barejax.core.tracebacks import hide_our_frames
from barejax.quantization.conversion import convert
from barejax.quantization.function import Quantized
from barejax.runtime.compiler_thread import on_large_stack

_LARGE_ERROR = 0.25


def quantize(fn: Callable[..., object], *samples: object, io: str = "float") -> Quantized:
    """Makes a JAX function that takes and returns what `fn` does, and computes in int8 inside.

    Its `report` has the error of each layer, and what has stayed float and why.

    Args:
        fn: A function that `barejax.jit` accepts, or a compiled one. It closes over its weights.
        *samples: For each argument, typical values stacked along a new first axis. A pytree has
            a stack for each leaf.
        io: "int8" makes the float arguments and results int8 too.
    """
    if not callable(fn):
        raise ArgumentError(f"barejax.quantize takes a function, not {fn!r}")
    if not isinstance(io, str) or io not in ("float", "int8"):
        raise ArgumentError(f'io must be "float" or "int8", not {io!r}')
    if current_trace() is not core.eval_trace:
        raise ArgumentError(
            "barejax.quantize runs the function, so it cannot be traced",
            caller_location(),
            "Call it first, and compile or transform what it returns.",
        )
    try:
        quantized = on_large_stack(lambda: convert(fn, samples, io == "int8"))
    except Error as error:
        hide_our_frames(error)
        raise
    if not (error_share := quantized.report.error) <= _LARGE_ERROR:
        message = f"{quantized!r} is off by {error_share:.0%} on its samples: print its `report`"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return quantized
