"""Decides where in the tree each block goes.

A block with one way in goes where the jump to it is. One with several goes after the code of its
immediate dominator. What follows a loop, a `try` or a `with` goes after that statement.
"""

import ast
from collections import defaultdict
from copy import copy
from dataclasses import dataclass

from barejax.capture.convert.bytecode.graph import (
    BasicBlock,
    closure,
    predecessors,
    reverse_postorder,
)
from barejax.capture.convert.bytecode.nodes import Unrecoverable


@dataclass
class NaturalLoop:
    body: BasicBlock | None  # None for `while True`, whose header is part of the body.
    exhausted: BasicBlock | None  # Where the header's own test leads out.
    broken: BasicBlock | None  # Where `break` leads.
    followers: list[BasicBlock]


class Placement:
    def __init__(self, entry: BasicBlock) -> None:
        _unshare_returns(entry)
        self.order = reverse_postorder(entry)
        self.rank = {block: index for index, block in enumerate(self.order)}
        self.sources = predecessors(self.order)
        self.before = {b: [s for s in self.sources[b] if self._forward(s, b)] for b in self.order}
        self.after = {b: [s for s in b.successors if self._forward(b, s)] for b in self.order}
        self.dominator = self._dominators()
        self.dominated: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in self.order[1:]:
            self.dominated[self.dominator[block]].append(block)

        self.members = {b: found for b in self.order if (found := self._members(b))}
        self.loops: dict[BasicBlock, NaturalLoop] = {}
        self.followers: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        self.placed: set[BasicBlock] = set()
        for block in self.order:  # Outer statements claim their followers first.
            if block in self.members:
                self.loops[block] = self._loop(block)
            if isinstance(block.end, ast.Try | ast.With):
                followers = self._leaving({block} | self._guarded(block))
            else:
                followers = [b for b in self.dominated[block] if len(self.before[b]) > 1]
            self.followers[block] = self._claim(followers)

    def is_inline(self, source: BasicBlock, target: BasicBlock) -> bool:
        return target not in self.placed and self.before[target] == [source]

    def _forward(self, source: BasicBlock, target: BasicBlock) -> bool:
        return self.rank[source] < self.rank[target]

    def _dominators(self) -> dict[BasicBlock, BasicBlock]:
        """Every loop has one entry, which `_members` checks, so forward edges settle this."""
        dominator: dict[BasicBlock, BasicBlock] = {}
        for block in self.order[1:]:
            common, *others = self.before[block]
            for other in others:
                while common is not other:
                    if self._forward(common, other):
                        other = dominator[other]
                    else:
                        common = dominator[common]
            dominator[block] = common
        return dominator

    def _claim(self, blocks: list[BasicBlock]) -> list[BasicBlock]:
        claimed = sorted(set(blocks) - self.placed, key=self.rank.__getitem__)
        self.placed.update(claimed)
        return claimed

    def _leaving(self, members: set[BasicBlock]) -> list[BasicBlock]:
        """The unclaimed blocks outside `members` whose immediate dominator is inside."""
        children = {child for member in members for child in self.dominated[member]}
        return sorted(children - members - self.placed, key=self.rank.__getitem__)

    def _guarded(self, opening: BasicBlock) -> set[BasicBlock]:
        """The blocks in the body and the handler of the `try` or `with` that `opening` ends in."""
        depth = len(opening.regions)
        inside = opening.successors[: 1 if isinstance(opening.end, ast.With) else 2]
        outside = [block for block in self.order if len(block.regions) <= depth]
        return closure(inside, self.after, stop=outside)

    def _members(self, header: BasicBlock) -> set[BasicBlock]:
        """The blocks of the loop that starts at `header`, if one does."""
        latches = [source for source in self.sources[header] if not self._forward(source, header)]
        if not latches and not isinstance(header.end, ast.For):
            return set()
        members = closure(latches, self.sources, stop=[header]) | {header}
        if self.order[0] in members and header is not self.order[0]:
            raise Unrecoverable("this loop has two ways in", header.end)
        # Loops and regions inside are inside whole, with the parts that never come back.
        for member in (block for block in self.order if block in members):
            if isinstance(member.end, ast.Try | ast.With):
                members |= self._guarded(member)
            elif isinstance(member.end, ast.For):
                body = member.successors[0]
                if self.before[body] == [member] and body.regions == member.regions:
                    members.add(body)
        return members

    def _loop(self, header: BasicBlock) -> NaturalLoop:
        members = self.members[header]
        body = exhausted = None
        if isinstance(header.end, ast.For):
            body, exhausted = header.successors
        elif isinstance(header.end, ast.If) and not header.statements:
            staying = [each for each in header.successors if each in members]
            if len(staying) == 1:
                body = staying[0]
                exhausted = next(each for each in header.successors if each is not body)

        leaving = self._leaving(members)
        broken = self._break_target(header, members, leaving, exhausted)
        # Whatever the code after the loop leads to must come after the loop too.
        starts = [b for b in (broken, exhausted) if b and self._forward(header, b)]
        later = closure(starts, self.after)
        is_else = exhausted is not broken and exhausted and self.before[exhausted] == [header]
        followers = [b for b in leaving if b in later and not (is_else and b is exhausted)]
        return NaturalLoop(body, exhausted, broken, self._claim(followers))

    def _break_target(
        self,
        header: BasicBlock,
        members: set[BasicBlock],
        leaving: list[BasicBlock],
        exhausted: BasicBlock | None,
    ) -> BasicBlock | None:
        """Any choice is correct. The source's own needs no flags: it is the last way out."""

        def escapes(stop: list[BasicBlock]) -> list[BasicBlock]:
            """Where the body leads, beyond the blocks that can be written inside it."""
            own = [b for b in leaving if b not in stop and self.dominator[b] is not header]
            if exhausted is None:
                own = [b for b in leaving if b not in stop]
            inside = members | closure(own, self.dominated, stop=self.placed)
            sources = inside - {header} if exhausted else inside
            targets = {target for block in sources for target in block.successors}
            return sorted(targets - inside, key=self.rank.__getitem__)

        candidates = [b for b in leaving if b is exhausted or not _only_returns_none(b)]
        if exhausted is None:  # A `return` in an inner loop is no way out of this one.
            inner = (self.members[b] - {b} for b in members - {header} if b in self.members)
            nested = set().union(*inner)
            candidates = [b for b in candidates if not nested.issuperset(self.before[b])]
        if candidates and (exhausted is None or exhausted in candidates):
            last = max(candidates, key=lambda block: block.offset)
            if escapes([last]) in ([], [last]):
                return last
        return next(iter(escapes([])), exhausted)


def _only_returns_none(block: BasicBlock) -> bool:
    return not block.statements and isinstance(block.end, ast.Return) and block.end.value is None


def _unshare_returns(entry: BasicBlock) -> None:
    """A bare `return` is cheaper to repeat than to jump to."""
    for block in reverse_postorder(entry):
        for index, target in enumerate(block.successors):
            if _only_returns_none(target):
                fresh = BasicBlock(target.offset, block.regions, end=copy(target.end))
                block.successors = [
                    *block.successors[:index],
                    fresh,
                    *block.successors[index + 1 :],
                ]
