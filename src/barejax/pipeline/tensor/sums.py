"""The reductions in a nest of loops."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Axis, Node, Total
from barejax.pipeline.kernel.reader import require


class Carried(NamedTuple):
    total: Total
    start: Node
    step: Node  # The total's next value.
    result: Total


@dataclass(frozen=True)
class Sum:
    """A reduction. Later formulas name its outcome by `results`."""

    parallel: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    totals: tuple[Total, ...]
    initial: tuple[Node, ...]
    values: tuple[Node, ...]
    results: tuple[Total, ...]
    ends_early: bool = False


def held_once_ended(carried: list[Carried], wanted: set[Node]) -> list[Carried]:
    """The `wanted` results stop changing at the end. Others run on, if anything reads them."""
    *numbers, flag = carried
    held = [
        x._replace(step=expression.select(flag.total, x.step, x.total)) if x.result in wanted else x
        for x in numbers
    ]
    read: set[Node] = set()
    while True:
        kept = [x for x in (*held, flag) if x.result in wanted or x.total in read]
        before, read = read, set(expression.postorder(x.step for x in kept))
        if read == before:
            return kept


def merged(outer: Sum, inside: list[Sum]) -> Sum:
    """A summing loop may hold another only if that just goes on with the same totals."""
    if not inside:
        return outer
    inner = inside[0]
    require(len(inside) == 1 and not inner.ends_early and len(inner.totals) == len(outer.totals))
    require(set(zip(inner.initial, inner.results)) == set(zip(outer.totals, outer.values)))
    require(set(outer.totals).isdisjoint(expression.postorder(inner.values)))
    order = [inner.initial.index(total) for total in outer.totals]
    return replace(
        outer,
        reduced=(*outer.reduced, *inner.reduced),
        totals=tuple(inner.totals[k] for k in order),
        values=tuple(inner.values[k] for k in order),
    )
