"""Which random numbers a device's seed gives, in this process and in exported code."""

import subprocess

import jax
import numpy as np
import pennylane as qml
import pytest

import barejax
from barejax.quantum.frontend import seeds


def coin(**options):
    @qml.set_shots(64)
    @qml.qnode(qml.device("default.qubit", wires=1, **options))
    def toss():
        qml.H(0)
        return qml.sample(wires=0)

    return toss


def distinct(*samples):
    return len({np.asarray(x).tobytes() for x in samples})


@pytest.mark.parametrize("seed", [5, 1 << 127, [3, 4]])
def test_a_seed_gives_one_stream_that_compiling_does_not_move(seed):
    def draws(inspects):
        toss = coin(seed=seed)
        one, other = (
            barejax.jit(toss),
            barejax.jit(lambda: jax.lax.map(lambda _: toss(), np.ones(2))),
        )
        if inspects:
            one.lower()
        return [one(), *other(), one()]

    first = draws(False)
    assert distinct(*first) == 4
    np.testing.assert_array_equal(first, draws(True))
    assert distinct(first[0], barejax.jit(coin(seed=6))()) == 2


def test_devices_that_share_a_generator_share_its_stream():
    generator = np.random.default_rng(0)
    assert distinct(*(barejax.jit(x)() for x in [coin(seed=generator) for _ in "12"])) == 2


def test_the_seed_is_not_compiled_in():
    assert len({barejax.jit(coin(**x)).lower().fingerprint() for x in ({}, {"seed": 1})}) == 1


def test_a_key_gives_the_same_numbers_on_every_call():
    keyed = barejax.jit(lambda key: coin(seed=key)())
    one, other = jax.random.PRNGKey(1), jax.random.PRNGKey(2)
    assert (distinct(keyed(one), keyed(one)), distinct(keyed(one), keyed(other))) == (1, 2)


def test_the_runs_of_one_call_differ_under_a_key():
    @qml.qnode(qml.device("default.qubit", wires=1, seed=jax.random.PRNGKey(0)), shots=64)
    def toss(angles):
        qml.RY(angles, 0)
        return qml.sample(wires=0)

    assert distinct(*barejax.jit(toss)(np.ones(4))) == 4
    assert distinct(*barejax.jit(qml.transforms.broadcast_expand(toss))(np.ones(4))) == 4


def test_a_device_that_the_function_makes_follows_its_generators():
    def after_seeding():
        np.random.seed(1)
        return coin()(), coin(seed=np.random.default_rng(3))(), np.random.random()

    compiled = barejax.jit(after_seeding, x64=True)
    first, second = compiled(), compiled()
    assert distinct(first[:2], second[:2]) == 1
    assert first[2] == after_seeding()[2]


def test_a_device_that_the_function_makes_starts_anew():
    def twice(seed):
        toss = coin(seed=seed)
        return toss(), toss()

    fixed, given = barejax.jit(lambda: twice(7)), barejax.jit(twice)
    assert distinct(fixed(), fixed(), given(7)) == 1
    assert distinct(*fixed(), *given(8)) == 4
    assert distinct(fixed()[0], barejax.jit(coin(seed=7))()) == 1
    unseeded = barejax.jit(lambda: coin()())
    assert distinct(unseeded(), unseeded()) == 2


@pytest.mark.parametrize(
    ("options", "count"), [({}, 2), ({"seed": None}, 2), ({"seed": 123456}, 1)]
)
def test_an_executable_repeats_only_if_it_has_a_seed(options, count, tmp_path):
    np.random.seed(0)
    toss = coin(**options)
    np.random.normal(size=1000)
    program = barejax.export(toss, name="toss", out=tmp_path, kind="executable").files[0]
    assert len({subprocess.check_output([program]) for _ in "12"}) == count


def test_an_export_has_the_same_bytes_after_the_stream_has_moved(tmp_path):
    toss = coin(seed=7)
    first = barejax.export(toss, name="toss", out=tmp_path).files[0].read_bytes()
    barejax.jit(toss)()
    assert barejax.export(toss, name="toss", out=tmp_path).files[0].read_bytes() == first


def test_the_global_generator_is_run_backwards():
    np.random.seed(3)
    drawn = np.random.randint(1 << 32, size=5000, dtype=np.uint32)
    np.testing.assert_array_equal(seeds._lately_drawn(4000)[-4000:], drawn[-4000:])
