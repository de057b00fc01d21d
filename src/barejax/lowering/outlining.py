"""Cuts a long list of equations into parts that become functions.

Runs that follow one another and are alike, as a network's layers are, share one function.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from barejax.core.jax_internals import Atom, Equation, Var, aval_of, core
from barejax.lowering.bodies import Body, Part, form_of, literal_of, wiring_of
from barejax.lowering.inlining import CostModel, may_cut

# Equations. A shorter period is taken several times over, so that few fusions are lost.
_SHORTEST = 48
_SEEN_AHEAD = 6  # A period is guessed from where this many equations recur...
_GUESSES = 12  # ...and only so many of the likeliest are tried.

Step = Equation | Part


def with_calls(
    equations: Sequence[Equation], results: Sequence[Atom], costs: CostModel
) -> list[Step]:
    """`equations`, with a `Part` for each layer or long stretch that is worth a function."""
    if not costs.is_enabled:
        return list(equations)
    stretches = costs.stretches(equations)
    if not stretches and len(equations) < costs.least_saving + _SHORTEST:
        return list(equations)
    return _Finder(equations, results, costs).steps()


def _is_number(atom: Atom) -> bool:
    """Such a literal may differ between layers. Any other might shape the code."""
    aval = aval_of(atom)
    return isinstance(atom, core.Literal) and not aval.shape and aval.dtype.kind == "f"


class _Finder:
    def __init__(
        self, equations: Sequence[Equation], results: Sequence[Atom], costs: CostModel
    ) -> None:
        self._equations, self._costs, self._least_saving = equations, costs, costs.least_saving
        numbers: dict[Hashable, int] = {}
        forms = (
            (form_of(x), *(literal_of(atom) for atom in x.invars if not _is_number(atom)))
            for x in equations
        )
        self._tokens = np.array([numbers.setdefault(form, len(numbers)) for form in forms])
        uses = [*enumerate(x.invars for x in equations), (len(equations), results)]
        self._last_use = {atom: k for k, atoms in uses for atom in atoms if isinstance(atom, Var)}

    def steps(self) -> list[Step]:
        found: list[Step] = []
        pending: list[tuple[int, int] | list[Step]] = [(0, len(self._equations))]
        while pending:
            if isinstance(part := pending.pop(), list):
                found += part
            elif (run := self._longest_run(*part)) is None:
                found += self._in_stretches(*part)
            else:
                first, period, count = run
                layers = self._layers(first, period, count)
                pending += [(first + period * count, part[1]), layers, (part[0], first)]
        return found

    def _in_stretches(self, start: int, stop: int) -> list[Step]:
        equations = self._equations[start:stop]
        steps: list[Step] = list(equations)
        for first, end in reversed(self._costs.stretches(equations)):
            steps[first:end] = self._parts([(equations[first:end], start + end)])
        return steps

    def _periods(self, tokens: Sequence[int]) -> list[int]:
        places: dict[Hashable, list[int]] = defaultdict(list)
        for k in range(len(tokens) - _SEEN_AHEAD):
            places[tuple(tokens[k : k + _SEEN_AHEAD])].append(k)
        votes = Counter(b - a for own in places.values() for a, b in pairwise(own))
        return [-(-_SHORTEST // period) * period for period, _ in votes.most_common(_GUESSES)]

    def _longest_run(self, start: int, stop: int) -> tuple[int, int, int] | None:
        """Where the layers that save the most begin, how long each is, and how many there are."""
        if stop - start < self._least_saving + _SHORTEST:
            return None
        tokens, best = self._tokens[start:stop], (0, 0, 0, 0)
        for period in self._periods(tokens.tolist()):
            unlike = np.flatnonzero(tokens[period:] != tokens[:-period])
            edges = np.array([-1, *unlike, max(len(tokens) - period, 0)])
            k = int(np.diff(edges).argmax())
            first, alike = int(edges[k]) + 1, int(edges[k + 1] - edges[k]) - 1
            # A long period has a long body to lower, which counts against it.
            best = max(best, (alike // period * period, -period, first, alike + period))
        saving, period, first, length = best[0], -best[1], start + best[2], best[3]
        if saving < self._least_saving:
            return None
        shift = self._narrowest_cut(first, period)
        count = (length - shift) // period
        return (
            (first + shift, period, count)
            if count > 1 and may_cut(self._equations, first + shift)
            else None
        )

    def _narrowest_cut(self, first: int, period: int) -> int:
        """The place in a layer across which the fewest bytes pass, since those must be stored."""
        allowed = [may_cut(self._equations, first + k) for k in range(period)]
        crossing = np.where(allowed, 0.0, np.inf)
        for k, equation in enumerate(self._equations[first : first + period]):
            for variable in equation.outvars:
                reach, aval = self._last_use.get(variable, 0) - first, aval_of(variable)
                if k < reach <= k + period and isinstance(size := getattr(aval, "size", 0), int):
                    crossing[np.arange(k + 1, reach + 1) % period] += size
        return int(crossing.argmin())

    def _layers(self, first: int, period: int, count: int) -> list[Step]:
        starts = range(first, first + period * count, period)
        layers = [self._equations[start : start + period] for start in starts]
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for number, layer in enumerate(layers):
            groups[wiring_of(layer)].append(number)
        steps: list[list[Step]] = [list(layer) for layer in layers]
        for members in groups.values():
            if len(members) > 1:
                own = [(layers[number], starts[number] + period) for number in members]
                for number, part in zip(members, self._parts(own)):
                    steps[number] = [part]
        return [step for layer in steps for step in layer]

    def _parts(self, layers: Sequence[tuple[Sequence[Equation], int]]) -> list[Part]:
        """For runs that are wired alike, each with the position at which it ends."""
        operands = [[atom for x in layer for atom in x.invars] for layer, _ in layers]
        made = [[variable for x in layer for variable in x.outvars] for layer, _ in layers]
        known, inputs = set(made[0]), []
        atoms = list(operands[0])
        for k, atom in enumerate(operands[0]):
            if isinstance(atom, Var) and atom not in known:
                known.add(atom)
                inputs.append(k)
            elif _is_number(atom) and len({literal_of(own[k]) for own in operands}) > 1:
                atoms[k] = Var(atom.aval)
                inputs.append(k)
        outputs = [
            k
            for k in range(len(made[0]))
            if any(self._last_use.get(own[k], 0) >= end for own, (_, end) in zip(made, layers))
        ]
        rest = iter(atoms)
        equations = [x.replace(invars=[next(rest) for _ in x.invars]) for x in layers[0][0]]
        params = [atom for k in inputs if isinstance(atom := atoms[k], Var)]
        body = Body(params, equations, [made[0][k] for k in outputs])
        return [
            Part(body, [given[k] for k in inputs], [own[k] for k in outputs], layer[0])
            for given, own, (layer, _) in zip(operands, made, layers)
        ]
