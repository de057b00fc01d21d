"""Packs arrays of known sizes and lifetimes into one stretch of memory."""

from collections.abc import Iterable, Mapping

from barejax.pipeline.bufferize.lifetimes import Lifetime

_MOST_SORTED = 400  # Arrays, since placing them by size takes quadratic time.


def offsets(sizes: Mapping[Lifetime, int], base: int) -> dict[Lifetime, int]:
    """`sizes` are in program order. Neither way to place them is always the tighter."""
    plans = [_in_program_order(sizes, base)]
    if len(sizes) <= _MOST_SORTED:
        plans.append(_largest_first(sizes, base))
    return min(plans, key=lambda plan: max((plan[x] + sizes[x] for x in plan), default=0))


def _in_program_order(sizes: Mapping[Lifetime, int], base: int) -> dict[Lifetime, int]:
    placed: dict[Lifetime, int] = {}
    alive: list[Lifetime] = []
    for array, size in sizes.items():
        alive = [x for x in alive if x.last >= array.first]
        placed[array] = _first_fit(size, base, ((placed[x], sizes[x]) for x in alive))
        alive.append(array)
    return placed


def _largest_first(sizes: Mapping[Lifetime, int], base: int) -> dict[Lifetime, int]:
    placed: dict[Lifetime, int] = {}
    for array in sorted(sizes, key=sizes.__getitem__, reverse=True):
        meeting = [x for x in placed if x.first <= array.last and array.first <= x.last]
        placed[array] = _first_fit(sizes[array], base, ((placed[x], sizes[x]) for x in meeting))
    return {array: placed[array] for array in sizes}


def _first_fit(size: int, start: int, taken: Iterable[tuple[int, int]]) -> int:
    for offset, length in sorted(taken):
        if start + size <= offset:
            break
        start = max(start, offset + length)
    return start
