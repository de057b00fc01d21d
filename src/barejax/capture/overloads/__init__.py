"""What calls of builtins, `math`, NumPy and JAX mean in converted code.

Importing a module registers its overloads.
"""

from barejax.capture.overloads import (  # noqa: F401
    builtin_calls,
    jax_calls,
    math_calls,
    models,
    numpy_calls,
    selecting,
    shaping,
    sized_calls,
)

# Of two overloads of one function, the later is tried first.
from barejax.capture.overloads import list_calls  # noqa: F401  # isort: skip
