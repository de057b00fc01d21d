"""Compile JAX and NumPy functions with ordinary Python control flow to native code."""

from barejax import debug
from barejax.api.export import export
from barejax.api.grad import grad, value_and_grad
from barejax.api.jit import jit
from barejax.core.errors import Error

__version__ = "0.1.0"
__all__ = ["Error", "debug", "export", "grad", "jit", "value_and_grad"]
