"""Float arithmetic on targets whose hardware has more than one way to do it."""

from contextlib import closing

import numpy as np
import pytest
from export import machines

import barejax


def functions(x):
    roundings = np.floor(x), np.round(x), x.astype(np.float16), np.clip(x, -9, 9).astype(np.int64)
    return np.sin(x), np.exp(x), np.log(abs(x)), x * 3 + x, np.maximum(x, -1), *roundings


def integers(a, scale):
    return a // a[::-1], a.astype(np.float32) * scale, a.astype(np.uint64).astype(np.float64)


def _floats(dtype):
    tiny = np.finfo(dtype).tiny
    special = [2.3, 0.5, 1.5, -2.5, tiny / 4, -tiny / 8, np.log(tiny) - 5, 2.0**23 + 1, 1e20]
    return np.concatenate([special, 10 * np.random.default_rng(0).standard_normal(30)], dtype=dtype)


CASES = {
    "floats": (functions, [_floats(np.float32)]),
    "doubles": (functions, [_floats(np.float64)]),
    "integers": (integers, [np.array([2**62 + 2**38 + 1, -(2**53) - 1, 7, 2**35]), np.float32(2)]),
}


@pytest.mark.parametrize(
    "target", ["i686-linux-gnu", pytest.param("armv7-linux-gnueabihf", marks=pytest.mark.sweep)]
)
def test_results_are_numpys(target, tmp_path):
    """The x87 has more digits than a type does, and NEON has no subnormal numbers."""
    machine = machines.machine_for(target, tmp_path)
    for name, (fn, arguments) in CASES.items():
        machine.add(name, fn, *arguments)
    with closing(machine.link()), np.errstate(over="ignore"):
        for name, (fn, arguments) in CASES.items():
            expected = fn(*arguments)
            results = machine.call(name, [], arguments, expected).results
            for k, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
                if fn is functions and k < 4:
                    np.testing.assert_array_max_ulp(actual, wanted, 4)
                else:
                    np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("target", "cpu", "words"),
    [
        ("i686-linux-gnu", "i686", "x87.*\n.*pentium4"),
        ("i686-pc-windows-msvc", "pentium3", "x87"),  # It has SSE for floats, but not for doubles.
        ("i386-none-elf", "haswell,-sse2", "x87"),
        ("x86_64-linux", "x86-64,-sse2", "x87"),
        ("i686-linux-gnu", "i686,-x87", "in software"),
        ("cortex-m4", "cortex-m3", "registers of an FPU"),
        ("arm-none-eabihf", None, "registers of an FPU"),
    ],
)
def test_a_cpu_whose_floats_would_be_wrong_is_refused(target, cpu, words, tmp_path):
    with pytest.raises(barejax.Error, match=words):
        barejax.export(np.sin, np.float32(1), name="f", out=tmp_path, target=target, cpu=cpu)
