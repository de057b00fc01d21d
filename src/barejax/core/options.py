"""The choices that shape generated code."""

from dataclasses import dataclass
from typing import Any

from barejax.core.target import Target

STAGES = ("python", "jaxpr", "mlir", "optimized", "bufferized", "llvm", "asm")


@dataclass(frozen=True)
class Options:
    target: Target
    passes: tuple[Any, ...] = ()
    threaded: bool = False  # Hand large loops to `barejax_parallel`.
    interruptible: bool = False  # Call `barejax_poll` from long loops.
    # Arrays that the function closes over become extra inputs above this many bytes, so that
    # they do not pass through LLVM. None builds them all into the code.
    embed_limit: int | None = None
