"""Compile JAX and NumPy functions with ordinary Python control flow to native code."""

import numpy as _np

from barejax import debug, extending, mlir, quantum, typed, types  # noqa: F401  (`quantum` registers its adapter.)
from barejax.api.export import export
from barejax.api.extend import Pass, register_lowering
from barejax.api.grad import grad, value_and_grad
from barejax.api.jit import jit
from barejax.api.njit import guvectorize, njit, vectorize
from barejax.api.quantize import quantize
from barejax.api.random import random_state
from barejax.api.threads import get_num_threads, set_num_threads
from barejax.capture.numba.casts import typeof
from barejax.capture.numba.helpers import get_thread_id, literal_unroll
from barejax.capture.numba.types import from_dtype
from barejax.core.errors import Error
from barejax.pickles import current, format1
from barejax.pickles.current import unpickle
from barejax.types import *  # noqa: F403

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Pass",
    "debug",
    "export",
    "from_dtype",
    "get_num_threads",
    "get_thread_id",
    "grad",
    "guvectorize",
    "jit",
    "literal_unroll",
    "mlir",
    "njit",
    "pndindex",
    "prange",
    "quantize",
    "random_state",
    "register_lowering",
    "set_num_threads",
    "typeof",
    "unpickle",
    "value_and_grad",
    "vectorize",
]
__all__ += [name for name in vars(types) if name[0].islower()]

prange = range  # The compiler finds for itself which loops can run on several threads.
pndindex = _np.ndindex

# Pickle stores a function or a class as its module and name, so the module must be a public one.
for _public in map(globals().__getitem__, __all__):
    if hasattr(_public, "__qualname__") and _public.__module__.startswith(f"{__name__}."):
        _public.__module__ = __name__
current.install()
format1.install()
del _np, _public, current, format1
