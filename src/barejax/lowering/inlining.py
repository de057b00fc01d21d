"""Decides whether code that recurs is lowered again where it stands, or called.

A call saves compile time. It costs what the passes could have done across it, and that matters only
in a loop. Code is inlined until its copies have cost a set amount, and called from then on.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from barejax.core import limits, stores, versions
from barejax.core.jax_internals import Aval, ClosedJaxpr, Equation, Jaxpr, aval_of, core
from barejax.lowering.bodies import Body
from barejax.lowering.registry import USER_RULES

# Work is counted in equations that are lowered.
_SMALLEST_FUNCTION = 24  # A call of a smaller one is about as much work.
_WORTH_A_FUNCTION = 150
# Where a call might keep a loop from being vectorised, or a product's operand from being packed
# once before it.
_WORTH_A_SLOWER_LOOP = 3000
_STRETCH = 500  # The least code that is a function although it does not recur.
_WORK_OF_RANDOM_BITS = 50  # Twenty rounds, in straight-line code.
_RANDOM = frozenset(("threefry2x32", "random_bits", "random_split", "random_fold_in"))
_PRODUCTS = frozenset(("dot_general", "conv_general_dilated"))
_TINY = 4
_LAYER_ITEMS = 256
_TO_A_HOLD = 4  # The most equations after a store, or a loop that stores, before one.


def work_of(equation: Equation) -> int:
    """Without that of the equations in it."""
    return _WORK_OF_RANDOM_BITS if equation.primitive.name in _RANDOM else 1


def may_cut(equations: Sequence[Equation], position: int) -> bool:
    """Not between a store to an argument and its `hold`, or both versions would have to be kept."""
    return not any(
        x.primitive is stores.hold_p for x in equations[position : position + _TO_A_HOLD]
    )


@dataclass
class CostModel:
    """What has been lowered so far, in one program."""

    is_enabled: bool  # Or else everything is inlined.
    # The program is firmware with layers, whose memory must be planned as a whole.
    keeps_arrays: bool = False
    work: int = 0
    _spent: Counter[Hashable] = field(default_factory=Counter)
    _sizes: dict[Hashable, int] = field(default_factory=dict)
    _counts: dict[Jaxpr, int] = field(default_factory=dict)
    _loops: list[ClosedJaxpr] = field(default_factory=list)
    _has_kernels: dict[ClosedJaxpr, bool] = field(default_factory=dict)

    @contextmanager
    def in_loop(self, body: ClosedJaxpr) -> Iterator[None]:
        self._loops.append(body)
        try:
            yield
        finally:
            self._loops.pop()

    @contextmanager
    def inlining(self, key: Hashable) -> Iterator[None]:
        """Counts what is lowered in this context as a copy of the code that `key` stands for."""
        before = self.work
        yield
        self._spent[key] += self.work - before
        self._sizes.setdefault(key, self.work - before)

    @property
    def least_saving(self) -> int:
        """The work that layers must save to become a function."""
        return _WORTH_A_SLOWER_LOOP if self._loops else _WORTH_A_FUNCTION

    def may_outline(self, body: Body) -> bool:
        if USER_RULES and any(x.primitive in USER_RULES for x in body.everything()):
            return False  # Such a rule may count on values of the main function.
        ends = (aval_of(atom) for atom in (*body.params, *body.results))
        return body.is_static() and not (self.keeps_arrays and any(map(_is_layer_sized, ends)))

    def has_recurred(self, key: Hashable) -> bool:
        """Whether the code has cost enough to be worth a call anywhere."""
        is_large = self._sizes.get(key, 0) >= _SMALLEST_FUNCTION
        return self.is_enabled and is_large and self._spent[key] >= _WORTH_A_FUNCTION

    def should_call(self, key: Hashable, body: Body) -> bool:
        """For code that `has_recurred`."""
        if not self._loops or self._spent[key] >= _WORTH_A_SLOWER_LOOP:
            return True
        return self._is_among_kernels() and not any(map(_is_large_product, body.everything()))

    def _is_among_kernels(self) -> bool:
        if (loop := self._loops[-1]) not in self._has_kernels:
            self._has_kernels[loop] = any(map(_is_kernel, Body.of(loop).everything()))
        return self._has_kernels[loop]

    def stretches(self, equations: Sequence[Equation]) -> list[tuple[int, int]]:
        """Where code that does not recur is better off as functions all the same.

        LLVM takes more than twice as long over a function of twice the size, and works on each
        with one core. In a loop, only an inner loop is sure to take much longer than its call.
        """
        sizes = [limits.count_operations([equation], self._counts) for equation in equations]
        if (total := sum(sizes)) < 2 * _STRETCH:
            return []
        if self._loops:
            found = (k for k, size in enumerate(sizes) if _STRETCH <= size <= total - _STRETCH)
            starts = (k for k in found if equations[k].primitive.name in ("while", "scan"))
            loops = [
                (k, k + 1) for k in starts if may_cut(equations, k) and may_cut(equations, k + 1)
            ]
            return loops if loops and self._is_among_kernels() else []
        cuts, size = [0], 0
        for k, own in enumerate(sizes):
            size, total = size + own, total - own
            if min(size, total) >= _STRETCH and may_cut(equations, k + 1):
                cuts, size = [*cuts, k + 1], 0
        return list(itertools.pairwise([*cuts, len(sizes)])) if len(cuts) > 1 else []


def _is_kernel(equation: Equation) -> bool:
    """Whether it computes an array, so that no loop around it runs in the lanes of a vector."""
    if any(core.jaxprs_in_params(equation.params)):
        return False
    sizes = (getattr(variable.aval, "size", 0) for variable in equation.outvars)
    is_large = any(not isinstance(size, int) or size > _TINY for size in sizes)
    is_view = equation.primitive.name in ("slice", "dynamic_slice", "squeeze", "broadcast_in_dim")
    return is_large and not is_view and versions.of_equation(equation)[0] is None


def has_layers(jaxpr: ClosedJaxpr) -> bool:
    products = (x for x in Body.of(jaxpr).everything() if x.primitive.name in _PRODUCTS)
    return any(_is_layer_sized(aval_of(atom)) for x in products for atom in x.invars)


def _is_layer_sized(aval: Aval) -> bool:
    return isinstance(aval.size, int) and aval.size >= _LAYER_ITEMS


def _is_large_product(equation: Equation) -> bool:
    is_product = equation.primitive.name in _PRODUCTS
    return is_product and not all(limits.is_small(aval_of(atom)) for atom in equation.invars)
