"""What calls of builtins, `math`, NumPy and JAX mean in converted code.

`calls.dispatch.call` tries these in order, and an overload passes a call on to the next by
returning `NotImplemented`:

1. the overload of the exact callee, such as `len` or `np.copyto`;
2. the overload of its type, such as that of every builtin method;
3. the user's code, which is converted;
4. for a library's callee, the overload of its package, such as `numpy`;
5. the library itself, on the current values of the arguments.

Importing a module registers its overloads. A callee, a type or a package has at most one, so the
order of these imports means nothing. Those of `sum`, `any`, `all`, `min` and `max` are loops, and
are in `loops.reductions`.
"""

from barejax.capture import encoded  # noqa: F401
from barejax.capture.numba import decorated  # noqa: F401
from barejax.capture.overloads import (  # noqa: F401
    container_calls,
    iterator_calls,
    jax_calls,
    library_calls,
    math_calls,
    method_calls,
    models,
    number_calls,
    numpy_callbacks,
    object_calls,
    outside_calls,
    sequence_calls,
    shaping,
    sized_calls,
)
