"""`jax.Ref`s that a function closes over: read when a call starts, and written when it ends."""

import jax
from jax import Array
from jax.experimental import io_callback

from barejax.core import jax_internals
from barejax.core.jax_internals import ClosedJaxpr, core


def with_outer_refs_on_host(closed: ClosedJaxpr) -> ClosedJaxpr:
    """A jaxpr of the same signature that reaches those `Ref`s through callbacks."""
    if not any(isinstance(constant, jax.Ref) for constant in closed.consts):
        return closed
    discharged, refs = jax_internals.discharge_outer_refs(closed)
    contents = [jax_internals.ref_contents(ref) for ref in refs]
    count = len(closed.out_avals)

    def write(*values: Array) -> None:
        for array, value in zip(contents, values):
            jax_internals.replace_buffer(array, value)

    def fn(*arguments: Array) -> list[Array]:
        shapes = [jax.ShapeDtypeStruct(ref.shape, ref.dtype) for ref in refs]
        values = io_callback(lambda: contents, shapes)
        results = core.jaxpr_as_fun(discharged)(*arguments, *values)
        io_callback(write, None, *results[count:])
        return results[:count]

    return jax_internals.trace_flat(fn, closed.in_avals)
