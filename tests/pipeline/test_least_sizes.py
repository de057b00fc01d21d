"""The search for the least sizes at which a symbolic trace works."""

import jax
import numpy as np
import pytest

from barejax.core.errors import CompileError
from barejax.driver import shapes

AVALS = shapes.parse(["n"], [jax.core.ShapedArray((9,), np.float32)], str)


def test_our_own_error_starts_a_retry():
    def trace(avals):
        if shapes.substitute(avals[0].shape[0], {"n": 1}) < 5:
            raise CompileError("too short")
        return "traced"

    assert shapes.trace_widest(AVALS, trace) == ("traced", {"n": 5})


def test_any_other_exception_ends_the_search():
    traces = []

    def trace(avals):
        traces.append(avals)
        raise AttributeError("a fault")

    with pytest.raises(AttributeError, match="a fault"):
        shapes.trace_widest(AVALS, trace)
    assert len(traces) == 1
