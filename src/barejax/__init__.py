"""Compile JAX and NumPy functions with ordinary Python control flow to native code."""

from barejax import debug, mlir, quantum  # noqa: F401  (`quantum` registers its adapter.)
from barejax.api.export import export
from barejax.api.extend import Pass, register_lowering
from barejax.api.grad import grad, value_and_grad
from barejax.api.jit import jit
from barejax.core.errors import Error

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Pass",
    "debug",
    "export",
    "grad",
    "jit",
    "mlir",
    "register_lowering",
    "value_and_grad",
]
