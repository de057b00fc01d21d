"""Refuses a function whose fixed sizes need more memory than its target can address."""

import math

from barejax.core.abi import Metadata
from barejax.core.capacity import CAPACITIES
from barejax.core.errors import CompileError, Location
from barejax.core.target import Target
from barejax.exporter import workspace
from barejax.exporter.interface import Interface


def check_memory(
    interface: Interface, facts: Metadata, target: Target, location: Location | None
) -> None:
    """`location` is that of the function."""
    most = CAPACITIES[target.pointer_bits].most_bytes

    def check(what: str, size: int) -> None:
        if size >= most:
            raise CompileError(
                f"{what} takes {size:,} bytes, and the limit for {target.triple} is {most:,}",
                location,
                "Work on a part at a time, in a loop"
                + (", or choose a 64-bit target." if target.pointer_bits == 32 else "."),
            )

    for array in (*interface.inputs, *interface.outputs):
        fixed = (axis for axis in array.shape if isinstance(axis, int))
        check(f"{array.label}, of type {array.type_text},", math.prod(fixed) * array.dtype.itemsize)
    for buffer in facts.buffers:
        origin = f", from line {buffer.line}," if buffer.line else ""
        check(f"an array of type {buffer.type}{origin}", buffer.bytes or 0)
    check("the workspace", workspace.fixed_bytes(interface, facts, target) or 0)
