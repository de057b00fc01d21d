"""A sliding window moves within its own memory."""

import jax.numpy as jnp
import numpy as np
from embedded import chips
from jax import lax


def up(window, new):
    window[:-1] = window[1:]
    window[-1] = new[0]


def down_by_three(window, new):
    window[3:] = window[:-3]
    window[:3] = new


def sideways(window, new):
    window[2:-1, 1:-4] = window[2:-1, 5:]


def joined(window, new):
    window[:] = np.concatenate([window[3:], new + window[:3]])


def rolled(window, new):
    window[:] = np.roll(window, 2, axis=1)


def still_read(window, new):
    first = window[:3].sum()
    window[:-7] = window[7:]
    window[0, 0] = first


def test_no_second_window(tmp_path):
    functions = up, down_by_three, sideways, joined, rolled, still_read
    window, new = np.arange(47 * 30, dtype="i4").reshape(47, 30), -np.ones((3, 30), "i4")
    programs = {function.__name__: (function, window, new) for function in functions}
    with chips.running("cortex-m4", tmp_path, programs) as chip:
        for function in functions:
            name, expected = function.__name__, window.copy()
            function(expected, new)
            np.testing.assert_array_equal(
                chip.call(name, (), [window, new], []).inputs[0], expected
            )
            built = chip.exported[name]
            assert built.workspace_bytes + built.stack_bytes < window.nbytes / 8, name


def test_a_delay_line_gives_its_oldest_item_before_it_moves(tmp_path):
    def delay(line, samples):
        return lax.scan(lambda w, x: (jnp.concatenate([w[1:], x[None]]), w[0]), line, samples)

    line, samples = np.arange(250, dtype="f4"), -np.arange(20, dtype="f4")
    assert (
        chips.check_all("cortex-m4", tmp_path, {"f": (delay, line, samples)})["f"].workspace_bytes
        == 0
    )
