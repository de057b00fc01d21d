"""NumPy's arrays that a loop works out from constants, under JAX's meaning.

`jax.jit` would leave them to NumPy, in 64 bits. A loop carries only 32, so it is given back to
Python if the rest of the bits turn out to matter.
"""

import functools
from collections.abc import Hashable, Sequence

import jax

from barejax.capture.arrays.roots import Root
from barejax.capture.join.abstract import Array
from barejax.capture.loops.carries import Iteration
from barejax.capture.loops.constants import constant_part
from barejax.capture.loops.native import NativeLoop
from barejax.capture.state import deferral
from barejax.capture.state.restart import ask_for
from barejax.capture.state.unrolling import Speculation
from barejax.capture.state.values import Contents, is_traced


class WideArrays:
    """Those that one loop carries. To make it unrolls the loop, if its own body computes on one."""

    def __init__(
        self, traced: Iteration, native: NativeLoop, loop: Speculation | None, key: Hashable
    ) -> None:
        self._starts: dict[int, Contents] = {}
        self._remedy = lambda: deferral.prefer_own_types(None) if loop is None else None
        if loop and deferral.is_in_small_nest(loop):
            self._remedy = functools.partial(ask_for, deferral.Unrolled(key))
        first = traced.first
        # The arrays that it stores to come first, and are NumPy's whatever their kinds say.
        stored = sum(isinstance(x.owner, Root) and isinstance(k, Array) for x, k in traced.plan)
        found = {
            k: start
            for k, (start, kind) in enumerate(zip(first.values, first.kinds))
            if (k < stored or kind.is_numpy) and deferral.is_wide_array(start)
        }
        if not found or not native.is_deferred:
            return
        vary = native.inputs_vary()[: -len(first.values)]
        vary += [is_traced(x) and not deferral.are_wide(x) for x in first.values]
        static = constant_part(native.body, vary, len(first.arrays)).carried
        self._starts = {k: start for k, start in found.items() if k in static}
        if any(static[k] for k in self._starts):
            deferral.prefer_own_types(loop)

    def note_results(self, arrays: Sequence[jax.Array]) -> None:
        for k, start in self._starts.items():
            deferral.note_lost_twin(arrays[k], start, remedy=self._remedy)
