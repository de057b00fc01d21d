"""How much workspace a function needs, and for what."""

import math

from barejax.core import abi
from barejax.core.abi import Metadata
from barejax.core.target import Target
from barejax.exporter.interface import Array, Interface

_SCALAR_ALIGNMENT = 8
# Where memory depends on the data, the suggested workspace has room for this many copies of the
# inputs, and `spare_bytes` more.
SPARE_COPIES = 4


def spare_bytes(is_small_machine: bool) -> int:
    return 1 << (10 if is_small_machine else 20)


def alignment(target: Target) -> int:
    """Of the arrays in the workspace and on the stack. Only vectors gain from a cache line's."""
    return abi.ALIGNMENT if target.vector_bits and not target.language else _SCALAR_ALIGNMENT


def saved_inputs(interface: Interface, facts: Metadata) -> list[Array]:
    """Those that a call may have changed when it runs out of room, and must then put back.

    Their copies are at the start of the workspace.
    """
    changed = set(facts.stored_before_growth)
    if any(array.has_capacity for array in interface.outputs):
        changed.update(facts.stored_before_result)
    return [array for k, array in enumerate(interface.inputs) if array.is_written and k in changed]


def fixed_bytes(interface: Interface, facts: Metadata, target: Target) -> int | None:
    """The bytes of workspace that a call needs, unless they depend on its sizes or its data."""
    saved, planned = saved_inputs(interface, facts), facts.workspace_bytes
    if planned is None or facts.grows or any(array.is_dynamic for array in saved):
        return None
    counts = [math.prod(n for n in array.shape if isinstance(n, int)) for array in saved]
    copies = sum(count * array.dtype.itemsize for count, array in zip(counts, saved))
    # The caller's memory may start anywhere, so there must be room to align it.
    return copies + (planned + alignment(target) - 1 if planned else 0)
