"""The generators catch faults that are planted in passes, and the reducer says where they are."""

import inspect
import os
import textwrap

import pytest
from random_programs import oracles
from random_programs.checking import check
from random_programs.isolation import Child
from random_programs.programs import generate
from random_programs.shrinking import culprits, shrink
from random_programs.trials import trial

from barejax.pipeline.tensor import definitions, dependence, tiling

# For each pass: the generator, a function of the pass, and the text to change in it.
FAULTS = {
    "fuse": ("jax", definitions._pad, "shapes.node(filler)", "expression.constant(0, value.type)"),
    "raise-loops": ("nests", dependence._NestReader.nest, "are_apart(access, x)", "True"),
    "tile": ("updates", tiling._Tiler._emit_loop, "-(-extent.offset //", "(extent.offset //"),
}


def plant(function, old, new, monkeypatch):
    source, names = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert source.count(old) == 1
    exec(source.replace(old, new), names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)


@pytest.mark.parametrize(
    "name", ["fuse", *(pytest.param(x, marks=pytest.mark.sweep) for x in ("raise-loops", "tile"))]
)
def test_a_planted_fault_is_caught_and_traced_to_its_pass(name, monkeypatch):
    kind, *change = FAULTS[name]
    plant(*change, monkeypatch)
    trials = (trial(kind, n, machine="host", symbolic=False, small_tiles=True) for n in range(300))
    program, setting = next(pair for pair in trials if check(*pair))

    def is_wrong(candidate):
        return getattr(check(candidate, setting), "kind", None) == "wrong value"

    small = shrink(program, is_wrong)
    assert is_wrong(small)
    assert len(small.body) < len(program.body)
    assert name in culprits(small, setting, check)
    monkeypatch.undo()
    assert check(program, setting) is None


def abort(*_):
    os.abort()


def test_an_abort_is_a_failure_and_the_sweep_goes_on():
    with Child() as child:
        assert child.check(None, None, abort).kind == "abort"
        assert child.call(abs, -1) == 1


def test_shrinking_keeps_the_failure_and_drops_the_rest():
    def fails(program):
        for arguments in program.inputs:
            oracles.plain_python(program.source, arguments)
        return "continue" in program.source

    small = shrink(next(filter(fails, map(generate, range(100)))), fails)
    assert fails(small)
    assert len(small.inputs) == 1
    assert len(small.body.splitlines()) <= 5
