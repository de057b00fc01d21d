"""Finds the sums in nests of loops, and brings those that are kept in memory into variables."""

from barejax.backend.scalar.builder import like
from barejax.backend.scalar.program import (
    Block,
    Carry,
    Exit,
    For,
    If,
    Operation,
    Read,
    Statement,
    Value,
    Write,
    atoms,
    has_loops,
    walk,
)
from barejax.backend.scalar.rewriting import Copier
from barejax.backend.verilog import nests
from barejax.backend.verilog.nests import PerfectNest


def _adds_to(statement: Statement, totals: set[Value], any_order: bool) -> bool:
    """Whether each of its results that reads one of `totals` is that plus something else."""
    if isinstance(statement, If):
        sides = ([x in totals for x in pair] for pair in statement.results.values())
        return statement.condition not in totals and all(a == b for a, b in sides)
    if not isinstance(statement, Operation):
        return False
    found = [x in totals for x in statement.operands]
    if statement.name in ("addf", "subf") and not (any_order or statement.in_any_order):
        return False
    return {
        "add": sum(found) == 1,
        "sub": found == [True, False],
        "sel": found == [False, True, True],
    }.get(statement.name[:3], False)


def _versions(body: Block, total: Value, any_order: bool = False) -> set[Value] | None:
    """The values that are `total` plus something, if `body` does nothing else with it."""
    totals = {total}

    def visit(block: Block) -> bool:
        for statement in block:
            if not all(map(visit, statement.blocks())):
                return False
            if totals.isdisjoint(statement.inputs()):
                continue
            if not _adds_to(statement, totals, any_order):
                return False
            chosen = statement.results if isinstance(statement, If) else {}
            totals.update(
                x for x in statement.outputs() if x not in chosen or chosen[x][0] in totals
            )
        return True

    return totals if visit(body) else None


def is_sum(nest: PerfectNest) -> bool:
    """Whether it only adds terms to its variables, in an order that is free."""
    carries = nest.carries
    for carry in carries:
        totals = _versions(nest.body, carry.variable) or set()
        if [x for x in carries if x.following in totals] != [carry]:
            return False
    return bool(carries) and not nests.arrays(nest.body, Write)


class SumsInVariables(Copier):
    """Turns a nest that adds to items of an array into one that sums each item in turn.

    In `y[i] += w[i, j] * x[j]` the loop over `j` becomes the inner one, wherever it stood.
    """

    def counted_loop(self, old: For) -> None:
        super().counted_loop(_interchanged(nests.nest_of(old)) or old)


def _update_in(nest: PerfectNest) -> tuple[Read, Write] | None:
    """The load and the store of the item that it adds products to, if that is all that it does."""
    body = nest.body
    effects = [x for x in walk(body) if isinstance(x, Write | Exit)]
    if nest.carries or has_loops(body) or len(effects) != 1 or not nests.has_product(body):
        return None
    (write,) = effects
    if not isinstance(write, Write) or write not in body:
        return None
    reads = [x for x in walk(body) if isinstance(x, Read) and x.array is write.array]
    if (
        len(reads) != 1
        or reads[0] not in body[: body.index(write)]
        or reads[0].address != write.address
    ):
        return None
    totals = _versions([x for x in body if x is not write], reads[0].result, any_order=True)
    return (reads[0], write) if write.value in (totals or ()) else None


def _interchanged(nest: PerfectNest) -> For | None:
    if (update := _update_in(nest)) is None:
        return None
    read, write = update
    outer = [x for x in nest.loops if x.counter in atoms(write.address)]
    inner = [x for x in nest.loops if x not in outer]
    varying = {x for each in walk(nest.body) for x in each.outputs()}
    if not (
        outer and inner and nests.is_one_to_one(write.address, [x.counter for x in outer], varying)
    ):
        return None
    body = [x for x in nest.body if x not in update]
    for adding in (x.maker for x in _versions(body, read.result, True) or () if x.maker):
        adding.in_any_order = adding.name in ("addf", "subf")
    variable, following = read.result, write.value
    for loop in reversed(inner):
        carry = Carry(variable, like(variable, variable.range), following)
        body = [
            For(
                loop.counter,
                loop.start,
                loop.stop,
                loop.step,
                [carry],
                body,
                location=loop.location,
            )
        ]
        variable, following = carry.initial, variable
    place = write.array, write.address
    body = [
        Read(*place, variable, location=read.location),
        *body,
        Write(*place, following, location=write.location),
    ]
    for loop in reversed(outer):
        made = For(
            loop.counter, loop.start, loop.stop, loop.step, [], body, True, location=loop.location
        )
        body = [made]
    return made
