"""Splits a large LLVM module into parts, so that several cores can compile it."""

import functools
import re

# Lines of IR. A part has a cost of its own, which a smaller module would not repay.
_WORTH_SPLITTING = 400
_PARTS = 2
_DEFINITION = re.compile(r"^define ([^\n]*)\{\n.*?^\}\n", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r'@("[^"]*"|[\w.$-]+)\(')
_NO_INLINE = re.compile(r"^attributes (#\d+) = \{[^\n]*\bnoinline\b", re.MULTILINE)


def partition(text: str) -> list[str]:
    """Modules that together define what `text` does. The first has the entry points.

    Only functions that are never inlined move. The parts depend on the text alone, and so the code
    does not depend on the machine's cores.
    """
    groups = set(_NO_INLINE.findall(text))
    definitions = list(_DEFINITION.finditer(text))
    sizes = {x: x[0].count("\n") for x in definitions}
    movable = [x for x in definitions if not groups.isdisjoint(x[1].split())]
    loads = [sum(sizes.values()) - sum(map(sizes.__getitem__, movable)), *[0] * (_PARTS - 1)]
    homes = {}
    for definition in sorted(movable, key=lambda x: -sizes[x]):
        homes[definition.start()] = part = loads.index(min(loads))
        loads[part] += sizes[definition]
    if min(loads) < _WORTH_SPLITTING:
        return [text]

    def as_seen_from(part: int, definition: re.Match[str]) -> str:
        home = homes.get(definition.start())
        if home is None:  # Each part may inline an internal function, and drops it if unused.
            return definition[0] if part == 0 or _is_helper(definition[1]) else ""
        if home == part:
            return definition[0].replace("internal ", "", 1)
        return f"declare {definition[1].replace('internal ', '', 1)}\n"

    return [_DEFINITION.sub(functools.partial(as_seen_from, k), text) for k in range(_PARTS)]


def _is_helper(header: str) -> bool:
    name = _NAME.search(header)
    return name is not None and name[1].strip('"').startswith("barejax.")
