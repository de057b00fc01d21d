"""Times the C of `kind="c"` against exported object code for this machine, both on one thread.

python benchmarks/portable_c.py [--cc "gcc -O2"] [--suite loops|scalar_loops] [name ...]
"""

import argparse
import ctypes
import functools
import re
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import scalar_loops
import workloads
from timing import seconds

import barejax

SUITES = {
    "loops": {
        name: (x.native, x.args, x.rtol)
        for name, x in workloads.WORKLOADS.items()
        if x.suite == "loops"
    },
    "scalar_loops": {fn.__name__: (fn, args, 1e-6) for fn, args in scalar_loops.CASES.items()},
}
SHAPE = np.zeros(8, np.int64)  # Where a result whose size depends on the data reports it.


def built(fn, args, results, kind: str, cc: list[str], folder: Path) -> Callable[[int], int]:
    """A C function that calls the exported one so many times. It fills `results`."""
    folder = folder / kind
    files = barejax.export(fn, *args, name="f", out=folder, kind=kind, x64=True).files
    declared = re.search(r"^int f\((.*?)\);", files[1].read_text(), re.DOTALL | re.MULTILINE)[1]
    values, kept = iter([*args, *results]), []
    for parameter in declared.split(",")[:-2]:
        if parameter.endswith("_capacity"):
            kept.append(kept[-1].size)
        else:
            kept.append(SHAPE if parameter.endswith(("_size", "_shape")) else next(values))
    given = [
        f"(void *){x.ctypes.data}" if "*" in parameter else repr(np.asarray(x).item())
        for x, parameter in zip(kept, declared.split(","))
    ]
    (folder / "loop.c").write_text(f"""
        #include <stdlib.h>
        #include "f.h"
        int repeat(int count) {{
            static void *workspace;
            size_t size = f_workspace_size() + (1 << 24);
            int code = 0;
            if (!workspace) workspace = malloc(size);
            while (count--) code |= f({", ".join(given)}, workspace, size);
            return code;
        }}""")
    # As in an executable, the library's calls of its own functions need no indirection.
    flags = ["-shared", "-fPIC", "-fno-semantic-interposition"]
    subprocess.run([*cc, *flags, "loop.c", files[0], "-lm", "-o", "f.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "f.so")).repeat


def compare(fn, args, rtol: float, cc: list[str], folder: Path) -> tuple[float, float]:
    """The best seconds of a call, as C and as object code. The two take turns."""
    fresh = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
    expected = [np.array(x) for x in jax.tree.leaves(barejax.jit(fn, x64=True)(*fresh))]
    runs = []
    for kind in ("c", "static"):
        own = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
        results = list(map(np.empty_like, expected))
        repeat = built(fn, own, results, kind, cc, folder)
        assert repeat(1) == 0
        for got, wanted in zip(results, expected):
            np.testing.assert_allclose(got, wanted, rtol, rtol * np.max(np.abs(wanted)))
        count = max(1, int(0.01 / seconds(functools.partial(repeat, 1))))
        runs.append((functools.partial(repeat, count), count, own, results))
    rounds = [[seconds(call, 1) / count for call, count, *_ in runs] for _ in range(9)]
    return tuple(np.min(rounds, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", type=shlex.split, default=["gcc", "-std=c99", "-O2"])
    parser.add_argument("--suite", choices=SUITES, default="loops")
    parser.add_argument("names", nargs="*")
    options, ratios = parser.parse_args(), []
    print(f"{'':<18}{'C':>14}{'object code':>14}{'ratio':>8}")
    for name, case in SUITES[options.suite].items():
        if name in (options.names or [name]):
            with tempfile.TemporaryDirectory() as folder:
                source, ours = compare(*case, options.cc, Path(folder))
            ratios.append(source / ours)
            print(f"{name:<18}{source * 1e6:>11.1f} us{ours * 1e6:>11.1f} us{ratios[-1]:>8.2f}")
    print(f"{'geometric mean':<46}{statistics.geometric_mean(ratios):>8.2f}")


if __name__ == "__main__":
    main()
