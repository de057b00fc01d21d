"""The reductions in a nest of loops."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Accumulator, Axis, Node
from barejax.pipeline.kernel.reader import require


class Carried(NamedTuple):
    """A number that a loop carries from one iteration to the next."""

    accumulator: Accumulator
    start: Node
    step: Node  # The accumulator's next value.
    result: Accumulator


@dataclass(frozen=True)
class Reduction:
    """A reduction. Later formulas name its outcome by `results`."""

    parallel: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    accumulators: tuple[Accumulator, ...]
    initial: tuple[Node, ...]
    values: tuple[Node, ...]
    results: tuple[Accumulator, ...]
    ends_early: bool = False


def held_once_ended(carried: list[Carried], wanted: set[Node]) -> list[Carried]:
    """The `wanted` results stop changing at the end. Others run on, if anything reads them."""
    *numbers, flag = carried
    held = [
        x._replace(step=expression.select(flag.accumulator, x.step, x.accumulator))
        if x.result in wanted
        else x
        for x in numbers
    ]
    read: set[Node] = set()
    while True:
        kept = [x for x in (*held, flag) if x.result in wanted or x.accumulator in read]
        before, read = read, set(expression.postorder(x.step for x in kept))
        if read == before:
            return kept


def merged(outer: Reduction, inside: list[Reduction]) -> Reduction:
    """A summing loop may hold another only if that just goes on with the same accumulators."""
    if not inside:
        return outer
    inner = inside[0]
    require(
        len(inside) == 1
        and not inner.ends_early
        and len(inner.accumulators) == len(outer.accumulators)
    )
    require(set(zip(inner.initial, inner.results)) == set(zip(outer.accumulators, outer.values)))
    require(set(outer.accumulators).isdisjoint(expression.postorder(inner.values)))
    order = [inner.initial.index(accumulator) for accumulator in outer.accumulators]
    return replace(
        outer,
        reduced=(*outer.reduced, *inner.reduced),
        accumulators=tuple(inner.accumulators[k] for k in order),
        values=tuple(inner.values[k] for k in order),
    )
