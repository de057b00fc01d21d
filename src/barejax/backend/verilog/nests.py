"""Finds the nests of loops that can run as one pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from barejax.backend.scalar.program import (
    ArrayValue,
    Block,
    Carry,
    Exit,
    For,
    Operation,
    Read,
    Statement,
    Value,
    While,
    Write,
    has_loops,
    walk,
)
from barejax.pipeline.kernel.expression import Index


@dataclass
class PerfectNest:
    """Loops of which each holds only the next, and hands it its variables.

    `body` starts with what stood between the loops, which may as well be done in each iteration.
    """

    loops: list[For]
    body: Block

    @property
    def carries(self) -> list[Carry]:
        """The innermost variables, with the outermost initial values."""
        found = self.loops[0].carries
        for outer, inner in zip(self.loops, self.loops[1:]):
            initial = {own.variable: x.initial for own, x in zip(outer.carries, found)}
            found = [Carry(x.variable, initial[x.initial], x.following) for x in inner.carries]
        return found


def arrays(block: Iterable[Statement], kind: type[Read] | type[Write]) -> set[ArrayValue]:
    return {x.array for x in walk(block) if isinstance(x, kind)}


def has_effects(block: Iterable[Statement]) -> bool:
    return any(isinstance(x, Write | Exit) for x in walk(block))


def split_at_loop(body: Block) -> tuple[Block, For, Block] | None:
    """What comes before and after the one loop in `body`, if the first may be done repeatedly."""
    places = [k for k, x in enumerate(body) if has_loops([x])]
    if len(places) != 1 or not isinstance(inner := body[places[0]], For) or not inner.trips:
        return None
    before, after = body[: places[0]], body[places[0] + 1 :]
    if has_effects(before) or arrays(before, Read) & arrays([inner], Write):
        return None
    return before, inner, after


def _hands_over(outer: For, inner: For, before: Block) -> bool:
    pairs = {(x.variable, x.following) for x in outer.carries}
    if len(outer.carries) != len(inner.carries) or pairs != {
        (x.initial, x.variable) for x in inner.carries
    }:
        return False
    read = {x for each in walk([*before, *inner.body]) for x in each.inputs()}
    read |= {x.following for x in inner.carries}
    return read.isdisjoint(x.variable for x in outer.carries)


def nest_of(loop: For) -> PerfectNest:
    nest, between = PerfectNest([loop], loop.body), list[Statement]()
    while parts := split_at_loop(nest.body):
        before, inner, after = parts
        if after or not _hands_over(nest.loops[-1], inner, before):
            break
        between += before
        nest = PerfectNest([*nest.loops, inner], inner.body)
    return PerfectNest(nest.loops, [*between, *nest.body])


def has_product(block: Block) -> bool:
    return any(isinstance(x, Operation) and x.name in ("muli", "mulf") for x in walk(block))


def is_one_to_one(address: Index, counters: Sequence[Value], varying: set[Value]) -> bool:
    """Whether each combination of `counters` has an address of its own. Only `varying` change."""
    if not varying.difference(counters).isdisjoint(address.operands):
        return False
    slopes = [(abs(address.slope(x).constant or 0), x.range[1] - x.range[0]) for x in counters]
    reach = 0
    for slope, span in sorted(slopes):
        if slope <= reach:
            return False
        reach += slope * span
    return True


def is_independent(nest: PerfectNest) -> bool:
    """Whether no iteration touches what another writes, but by a lone store, kept in order."""
    if all(loop.is_independent for loop in nest.loops):
        return True
    statements = list(walk(nest.body))
    varying = {x for each in statements for x in each.outputs()}
    varying |= {x.variable for x in nest.carries}
    counters = [loop.counter for loop in nest.loops]
    for array in arrays(nest.body, Write):
        accesses = [x for x in statements if isinstance(x, Read | Write) and x.array is array]
        address, *others = {x.address for x in accesses}
        if len(accesses) > 1 and (others or not is_one_to_one(address, counters, varying)):
            return False
    return True


def is_innermost(loop: For | While) -> bool:
    return not any(map(has_loops, loop.blocks()))
