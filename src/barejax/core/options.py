"""The choices that shape generated code."""

from dataclasses import dataclass, field
from typing import Any

from barejax.core.target import Target

STAGES = ("python", "jaxpr", "mlir", "optimized", "bufferized", "loops", "llvm", "asm")

# An array's stride on each axis, in elements: 1 or -1, or None for one that is given at run time.
Strides = tuple[int | None, ...]


@dataclass(frozen=True)
class Options:
    target: Target
    passes: tuple[Any, ...] = ()
    threaded: bool = False  # Hand large loops to `barejax_parallel`.
    interruptible: bool = False  # Call `barejax_poll` from long loops.
    # Arrays that the function closes over become extra inputs above this many bytes, so that
    # they do not pass through LLVM. None builds them all into the code.
    embed_limit: int | None = None
    # For each input, the strides that it should be taken with, or None if it is contiguous. They
    # are not shown, because stored edits hold a digest of what is.
    strides: tuple[Strides | None, ...] = field(default=(), repr=False)

    @property
    def is_exported(self) -> bool:
        """Whether the code must hold all that it needs, with no help from this process."""
        return self.embed_limit is None
