"""Chooses where the loops of a kernel poll: as far out as will still stop them soon."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from barejax.pipeline.kernel import cost_model, expression
from barejax.pipeline.kernel.expression import Axis, Index, Load
from barejax.pipeline.kernel.kernel import Kernel


class Pace(NamedTuple):
    """How the loop over one axis counts its work."""

    work: Index  # Of one step.
    in_chunks: bool = False  # A step is so short that it would feel the counting.


def may_run_long(kernel: Kernel) -> bool:
    """Whether the flat `kernel` needs to poll as it runs."""
    return not _is_brief(kernel, kernel.axes)


def paces(kernel: Kernel, order: Sequence[Axis]) -> dict[Axis, Pace]:
    """The loops that count, of those over `order`, which starts with the outermost."""
    if not may_run_long(kernel):
        return {}
    long = next(k for k in reversed(range(len(order))) if not _is_brief(kernel, order[k:]))
    work = expression.product(axis.extent for axis in order[long + 1 :]) * _step_work(kernel)
    is_short = work.constant is not None and work.constant < cost_model.WORTH_COUNTING
    found = {order[long]: Pace(work, is_short)}
    # A loop that has no whole step counts nothing, however often it is entered.
    for outer, inner in itertools.pairwise(order[: long + 1]):
        if inner is order[long] and is_short:
            found[outer] = Pace(work)
        elif inner.extent.constant is None:
            found[outer] = Pace(Index.of(1))
    return found


def _step_work(kernel: Kernel) -> int:
    return max(kernel.step_work(), 1)


def _is_brief(kernel: Kernel, axes: Sequence[Axis]) -> bool:
    """Whether loops over `axes` are known to be short, or are one light pass over an array."""
    work = expression.product(axis.extent for axis in axes) * _step_work(kernel)
    if work.constant is not None:
        return work.constant <= cost_model.LONGEST_STRETCH
    accesses = (*kernel.targets, *expression.loads_in(kernel.values))
    return any(
        (repeats := _visits(access, axes)) is not None
        and repeats * _step_work(kernel) <= cost_model.LIGHT_PASS
        for access in accesses
    )


def _visits(access: Load, axes: Sequence[Axis]) -> int | None:
    """At most how often loops over `axes` come to one element, or None if sizes decide that."""
    repeats, strides = 1, set()
    for axis in sorted(axes, key=lambda axis: axis.extent.constant is not None):
        slope = access.indices[0].slope(axis)
        # As in `x[2 * i + j]`, two axes whose strides differ by a mere factor may overlap.
        stride = frozenset(slope.terms) if slope != 0 and access.guard is None else None
        if stride is not None and stride not in strides:
            strides.add(stride)
        elif axis.extent.constant is None:
            return None
        else:
            repeats *= axis.extent.constant
    return repeats
