"""Finds which arrays of a scalar program may be the same memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from barejax.backend.scalar.program import (
    ArrayValue,
    Invoke,
    Operation,
    Procedure,
    Statement,
    Value,
    View,
    Write,
    sources_of,
    walk,
)


def _flows(statement: Statement) -> list[tuple[ArrayValue, ArrayValue]]:
    """Pairs of an array that the statement defines or passes, and one whose address it may get."""
    pairs = [(value, x) for value, sources in sources_of(statement).items() for x in sources]
    if isinstance(statement, Operation):
        pairs += [(statement.result, x) for x in statement.operands]
    elif isinstance(statement, Invoke) and isinstance(statement.callee, Procedure):
        pairs += zip(statement.callee.parameters, statement.arguments)
    return [(a, b) for a, b in pairs if isinstance(a, ArrayValue) and isinstance(b, ArrayValue)]


def _reached(
    starts: Iterable[ArrayValue], edges: dict[ArrayValue, list[ArrayValue]]
) -> list[ArrayValue]:
    found = list(seen := dict.fromkeys(starts))
    for array in found:
        found += (new := [x for x in dict.fromkeys(edges.get(array, ())) if x not in seen])
        seen.update(dict.fromkeys(new))
    return found


class Aliases:
    """Follows addresses through variables and calls. A view counts as an array of its own."""

    def __init__(self, procedures: Sequence[Procedure]) -> None:
        self._either: dict[ArrayValue, list[ArrayValue]] = defaultdict(list)
        sources: dict[ArrayValue, list[ArrayValue]] = defaultdict(list)
        written: list[Value] = [x for p in procedures if p.body is None for x in p.parameters]
        self._groups: dict[ArrayValue, list[ArrayValue]] = {}
        for statement in walk(x for procedure in procedures for x in procedure.body or ()):
            for array, source in _flows(statement):
                sources[array].append(source)
                self._either[array].append(source)
                self._either[source].append(array)
            if isinstance(statement, View):
                sources[statement.result].append(statement.base)
            elif isinstance(statement, Write):
                written.append(statement.array)
        # Those through which something may be stored.
        self.written = set(_reached((x for x in written if isinstance(x, ArrayValue)), sources))

    def group(self, array: ArrayValue) -> list[ArrayValue]:
        """Those that share a variable with it, directly or not. It is one list for all of them."""
        if array not in self._groups:
            members = _reached([array], self._either)
            self._groups.update(dict.fromkeys(members, members))
        return self._groups[array]
