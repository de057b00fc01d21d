"""Chooses what an iteration saves for the backward sweep, and what is computed again from that.

The cheapest choice is a minimum cut between the values that cannot be had again and those that
the derivative needs.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping

import jax.numpy as jnp

from barejax.autodiff.graph import Loop, Op, Value
from barejax.core.jax_internals import Dim

_TYPICAL_SYMBOLIC_SIZE = 256
_TYPICAL_TRIP_COUNT = 16

# Cheaper to compute than to write to memory and read back.
_CHEAP = frozenset(
    """
    abs add add_any and broadcast_in_dim clamp complex concatenate conj convert_element_type copy
    copy_p dim_as_value div dynamic_slice eq expand_dims ge gt imag integer_pow iota is_finite le
    lt max min mul name ne neg not or pad real reduce_and reduce_max reduce_min reduce_or
    reduce_sum reshape rev select_n sign slice split sqrt square squeeze stack stop_gradient sub
    transpose unstack xor gather
    """.split()  # noqa: SIM905
)


def is_cheap(op: Op) -> bool:
    return op.name in _CHEAP


def is_integer(value: Value) -> bool:
    return bool(jnp.issubdtype(value.aval.dtype, jnp.integer))


def trip_count(loop: Loop) -> int:
    """An estimate."""
    return _TYPICAL_TRIP_COUNT if loop.length is None else max(1, estimate(loop.length))


def estimate(dim: Dim) -> int:
    return _TYPICAL_SYMBOLIC_SIZE if not isinstance(dim, int) else dim


def size_in_bytes(value: Value) -> int:
    return max(1, value.aval.dtype.itemsize * math.prod(map(estimate, value.aval.shape)))


def cheapest_cut(
    needed: Iterable[Value], recipes: Mapping[Value, Op], price: Callable[[Value], float]
) -> tuple[list[Value], set[Op]]:
    """The values to keep, and the ops among `recipes` that make the `needed` values from them."""
    needed = list(needed)
    # Flow runs from what is needed towards what it is made of, and each value limits it by its
    # price. The cut nearest the start leaves the least to compute again.
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)

    def connect(start: Hashable, end: Hashable, capacity: float) -> None:
        room[start][end] = capacity
        room[end].setdefault(start, 0)

    pending = list(needed)
    for value in needed:
        connect("start", value, math.inf)
    while pending:
        value = pending.pop()
        made = ("made", value)
        if made not in room:
            connect(value, made, price(value))
            sources = recipes[value].inputs if value in recipes else None
            for source in ["end"] if sources is None else sources:
                connect(made, source, math.inf)
            pending += sources or ()

    while "end" in (reached := _reach(room)):
        path: list[tuple[Hashable, Hashable]] = [(reached["end"], "end")]
        while path[-1][0] != "start":
            path.append((reached[path[-1][0]], path[-1][0]))
        flow = min(room[start][end] for start, end in path)
        for start, end in path:
            room[start][end] -= flow
            room[end][start] += flow

    kept: dict[Value, None] = {}
    ops: set[Op] = set()
    pending = needed[::-1]
    while pending:
        value = pending.pop()
        if ("made", value) not in reached:
            kept[value] = None
        elif recipes[value] not in ops:
            ops.add(recipes[value])
            pending += recipes[value].inputs
    return list(kept), ops


def _reach(room: Mapping[Hashable, Mapping[Hashable, float]]) -> dict[Hashable, Hashable]:
    """Where more flow can get to, with the step before each place on a shortest way."""
    before: dict[Hashable, Hashable] = {"start": None}
    queue: deque[Hashable] = deque(["start"])
    while queue and "end" not in before:
        here = queue.popleft()
        for there, capacity in room[here].items():
            if capacity > 0 and there not in before:
                before[there] = here
                queue.append(there)
    return before
