"""The memory that one call of each array workload takes, beside XLA's. Linux only.

    python benchmarks/peak_memory.py

Each figure is from a fresh process: how far the resident set rises above its size before the call,
with the function compiled and the arguments in place. It covers results, scratch and threads.
The peak of the whole process, with its compiler loaded, stands beside it.
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
os.environ.setdefault("BAREJAX_CACHE", "off")

from workloads import WORKLOADS  # noqa: E402


def kilobytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(runner, workload):
    if runner == "xla":
        args = jax.block_until_ready(jax.device_put(workload.args))
        compiled = jax.jit(workload.xla).lower(*args).compile()
    else:
        barejax = importlib.import_module("barejax")
        args, compiled = workload.args, barejax.jit(workload.native)
        # A twin fills the disk cache and loads the runtime, so that the call below only runs.
        subprocess.run([sys.executable, __file__, "fill", sys.argv[2]], check=True)
        barejax.jit(lambda x: x @ x)(np.ones((256, 256)))
        compiled.lower(*args)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = kilobytes("VmRSS")
    for _ in range(3):
        jax.block_until_ready(compiled(*args))
    return kilobytes("VmHWM") - before, kilobytes("VmHWM")


def main():
    if len(sys.argv) == 3:
        runner, workload = sys.argv[1], WORKLOADS[sys.argv[2]]
        if runner == "fill":
            importlib.import_module("barejax").jit(workload.native)(*workload.args)
        else:
            print(*measure(runner, workload))
        return
    print("| workload | call: barejax | XLA | process: barejax | XLA |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "BAREJAX_CACHE": cache, "MALLOC_TRIM_THRESHOLD_": "0"}
        for name in (name for name, workload in WORKLOADS.items() if workload.suite == "arrays"):
            commands = ([sys.executable, __file__, runner, name] for runner in ("barejax", "xla"))
            outputs = [subprocess.check_output(x, env=environment).split() for x in commands]
            sizes = [f"{int(size) / 1024:.1f} MB" for pair in zip(*outputs) for size in pair]
            print(f"| `{name}` |", " | ".join(sizes), "|", flush=True)


if __name__ == "__main__":
    main()
