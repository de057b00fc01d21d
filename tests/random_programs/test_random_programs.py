"""A quick, seeded slice. `python -m random_programs` does long runs, as in `make sweep`."""

import pytest
from random_programs import settings
from random_programs.checking import agree, check, smooth_points
from random_programs.trials import ARRAY_KINDS, KINDS, trial

from barejax.pipeline import selection


def assert_right(kind, seed, **changes):
    program, setting = trial(kind, seed, **changes)
    failure = check(program, setting)
    assert failure is None, f"{setting}\n{program.body}\n{failure}"


@pytest.mark.parametrize("capture", settings.CAPTURES)
@pytest.mark.parametrize("seed", range(32))
def test_control_flow_agrees_with_python(seed, capture):
    assert_right("python", seed, capture=capture)


@pytest.mark.parametrize("seed", range(30))
def test_stores_agree_with_python_and_no_loop_copies(seed):
    assert_right("stores", seed)


@pytest.mark.parametrize("seed", range(30))
def test_views_of_replaced_arrays_agree_with_python_or_are_refused(seed):
    assert_right("aliases", seed)


@pytest.mark.parametrize("seed, meaning", list(enumerate(settings.MEANINGS)))
def test_gradient_agrees_with_eager_jax_and_finite_differences(seed, meaning):
    assert smooth_points(trial("smooth", seed)[0])
    assert_right("smooth", seed, meaning=meaning)


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("seed, machine", list(enumerate(settings.MACHINES)))
@pytest.mark.parametrize("kind", ARRAY_KINDS)
def test_array_programs_on_each_machine(kind, seed, machine, symbolic):
    if not settings.can_run(machine):
        pytest.skip(f"this machine can neither run nor emulate {machine} code")
    assert_right(kind, 2 * seed + symbolic, machine=machine, symbolic=symbolic)


@pytest.mark.parametrize("small_tiles", [False, True])
@pytest.mark.parametrize("seed", range(100, 110))
@pytest.mark.parametrize("kind", ARRAY_KINDS)
def test_array_programs_on_this_machine(kind, seed, small_tiles):
    assert_right(kind, seed + 10 * small_tiles, machine="host", small_tiles=small_tiles)


@pytest.mark.sweep
@pytest.mark.parametrize("name", selection.optimisations())
@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("kind", ARRAY_KINDS)
def test_an_optimisation_switched_off(kind, seed, name):
    assert_right(kind, seed, machine="host", without=name)


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_fixes_the_program(kind):
    (first, setting), again, other = trial(kind, 7), trial(kind, 7), trial(kind, 8)
    assert first.source == again[0].source != other[0].source
    assert agree([x.real for x in first.inputs[0]], [x.real for x in again[0].inputs[0]], 0)
    assert setting == again[1]
