"""examples/keywords, from training to the emulated chip."""

import runpy
import sys

import numpy as np
from export import tools


def test_the_firmware_hears_what_xla_does_and_loses_under_a_point(tmp_path, monkeypatch):
    tools.program("qemu-system-arm"), tools.zig(), tools.module("flax")
    folder = tools.EXAMPLES / "keywords"
    monkeypatch.syspath_prepend(folder)
    script = runpy.run_path(str(folder / "run.py"))
    sys.modules.pop("keywords")
    network = script["train"]()
    quantized = script["quantize"](network)
    assert not quantized.report.left_in_float
    windows, labels = script["clips"](script["HELD_OUT"], seed=2)
    floats, integers = script["decisions"](network, quantized, windows)
    assert 0.9 < np.mean(floats == labels) < 0.995
    assert np.mean(integers == labels) > np.mean(floats == labels) - 0.01

    count, words = script["STREAMED"], list(script["WORDS"])
    script["export"](quantized, tmp_path)
    script["record"](quantized, windows[:count], labels[:count], tmp_path)
    done = script["emulate"](tmp_path)
    assert done.returncode == 0, done.stdout
    heard = [word for word in done.stdout.replace("(wrong)", "").split() if word in words]
    assert heard[:count] == [words[k] for k in integers[:count]]
    assert f"{np.sum((integers == labels)[:count])} of {count} right" in done.stdout
