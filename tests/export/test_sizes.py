"""No size wraps on a 32-bit target: each call gives the right value or a code."""

import sys
from contextlib import closing

import jax.numpy as jnp
import numpy as np
import pytest
from export import machines
from jax import lax

import barejax

TOO_SMALL, BAD_SIZE = 1, 4
TABLE = np.arange(8, dtype=np.float32)


def joined(n):
    return np.concatenate([np.ones(n), np.zeros(n), np.ones(n), np.zeros(n)]).cumsum()[-1]


def count(n):
    return np.ones(n).sum()


def cube(n):
    return np.ones((n, n, n)).sum()


def tiled(n):
    return np.tile(TABLE, n).cumsum()[-1]


def guarded(n):
    line = np.arange(n)
    return np.ones((n, n)).sum() if n < 100 else 1.0 * line[-1]


def item(i):
    return TABLE[i] + TABLE[: i + 1].sum()


def last_five(n):
    total = 0
    for i in range(n - 5, n):
        total += i % 7
    return total


def pairs(x):
    return np.ones(len(x) * len(x)).cumsum()[-1]


def measures(x):
    return len(x) ** 2 * 3 // 7 + len(x[: sys.maxsize])


FROM_DATA = [joined, count, cube, tiled, guarded, item, last_five]


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    chip = machines.machine_for("riscv32", tmp_path_factory.mktemp("sizes"))
    for fn in FROM_DATA:
        chip.add(fn.__name__, fn, np.int64(1))
    for fn in (pairs, measures):
        chip.add(fn.__name__, fn, np.zeros(3, np.uint8), shapes=("n",))
    with closing(chip.link()):
        yield chip


@pytest.mark.parametrize(
    ("fn", "n"),
    [*((fn, 5) for fn in FROM_DATA), (guarded, 2**17), (last_five, 2**32 + 3), (last_five, 2**62)],
)
def test_what_fits_gives_numpys_value(chip, fn, n):
    expected = np.asarray(fn(n))
    outcome = chip.call(fn.__name__, [], np.int64(n), expected, workspace=1 << 12)
    assert (outcome.message, outcome.results) == ("success", [expected])


@pytest.mark.parametrize(
    ("fn", "n"),
    [
        *((joined, n) for n in (2**29, 2**30 + 1, 2**31 + 1)),
        *((count, n) for n in (2**31, 2**32, 2**32 + 3, 2**63 - 1)),
        *((cube, n) for n in (1291, 2**11, 2**16, 2**22)),
        (tiled, 2**29 + 1),
    ],
)
def test_a_size_from_the_data_that_would_wrap_gives_a_code(chip, fn, n):
    assert chip.call(fn.__name__, [], np.int64(n), np.float64(0)).code == BAD_SIZE


def test_bytes_that_would_wrap_give_a_code(chip):
    assert chip.call("joined", [], np.int64(2**27 + 1), np.float64(0)).code == TOO_SMALL


@pytest.mark.parametrize("i", [2**32 + 1, 1 - 2**32])
def test_a_wide_index_is_out_of_range(chip, i):
    assert chip.call("item", [], np.int64(i), np.float32(0)).message.startswith("IndexError")


@pytest.mark.parametrize("n", [23171, 2**16, 2**16 + 1])
def test_a_workspace_that_would_wrap_is_refused(chip, n):
    assert chip.invoke("pairs", "_workspace_size", [np.int64(n)]) == 2**32 - 1
    outcome = chip.call("pairs", [n], np.zeros(n, np.uint8), np.float64(0), workspace=1 << 12)
    assert outcome.code == BAD_SIZE


def test_integers_from_sizes_have_64_bits(chip):
    x = np.zeros(70_000, np.uint8)
    assert chip.call("measures", [len(x)], x, np.int64(0)).results == [measures(x)]


def test_a_loop_can_be_longer_than_a_word_counts(tmp_path):
    def stops_late(limit):
        total = 0
        for i in range(2**32 + 3):
            assert i < limit, "reached"
            total += i
        return total

    chip = machines.machine_for("riscv32", tmp_path).add("f", stops_late, np.int64(0)).link()
    assert "reached" in chip.call("f", [], np.int64(10), np.int64(0)).message


def test_loop_bounds_that_are_far_apart_in_the_wrong_order_give_no_iteration(tmp_path):
    def sums(start, stop):
        def row(i, totals):
            total = lax.fori_loop(start, stop, lambda j, t: t + jnp.sin(1.0 + i + j), 0.0)
            return lax.dynamic_update_slice(totals, total[None], [i])

        return lax.fori_loop(0, 4000, row, jnp.zeros(4000))

    bounds, zeros = (np.int32(2**31 - 1), np.int32(5 - 2**31)), np.zeros(4000, np.float32)
    machine = machines.machine_for("wasm32", tmp_path).add("f", sums, *bounds).link()
    np.testing.assert_array_equal(machine.call("f", [], bounds, zeros).results[0], zeros)


def virtual(x):
    return jnp.broadcast_to(x, (2**16, 2**16)).sum()


def stored(x):
    return jnp.broadcast_to(x, (2**30,)).cumsum().sum()


def returned(x):
    return jnp.broadcast_to(x, (2**30,))


@pytest.mark.parametrize(
    ("fn", "words", "line"),
    [
        (virtual, r"shape \(65536, 65536\) is too large for a 32-bit machine", 1),
        (stored, "takes 4,294,967,296 bytes", 0),
        (returned, r"result, of type f32\[1073741824\], takes 4,294,967,296 bytes", 0),
    ],
)
def test_a_fixed_size_that_the_target_cannot_hold_is_refused(fn, words, line, tmp_path):
    with pytest.raises(barejax.Error, match=words) as caught:
        barejax.export(fn, np.float32(1), name="f", out=tmp_path, target="cortex-m4")
    assert f"test_sizes.py:{fn.__code__.co_firstlineno + line}:" in str(caught.value)
    assert "64-bit target" in str(caught.value)
