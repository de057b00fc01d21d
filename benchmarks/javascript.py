"""Times a call through the `.mjs` module in Node, for functions that do next to nothing.

python benchmarks/javascript.py

Needs Node and `ziglang`. Each case has a process of its own, and gives its best of many short
rounds.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import barejax


def hypot(x, y):
    return np.sqrt(x * x + y * y)


def scale(x, gain):
    return x * gain


def step(state, x):
    state += x
    return state[0]


def summary(x):
    return x + 1, x * 2, x.sum()


def positive(x):
    return x[x > 0]


V, ONE = np.zeros(4, np.float32), np.float32(1)
# For each module: its function, the examples and their shapes.
MODULES = {
    "numbers": (hypot, (ONE, ONE), "static"),
    "fixed": (scale, (V, ONE), "static"),
    "symbolic": (scale, (V, ONE), ("n", None)),
    "matrix": (scale, (V.reshape(2, 2), ONE), "static"),
    "updating": (step, (V, V.copy()), "static"),
    "several": (summary, (V,), "static"),
    "selecting": (positive, (V,), "static"),
}
CASES = {
    "two numbers": ("numbers", "f(k, 2)"),
    "Float32Array of 4, and a number": ("fixed", "f(x, 2)"),
    "its own last result": ("fixed", "f(last ?? x, 1)"),
    "Array of 4": ("fixed", "f(plain, 2)"),
    "nested Arrays, 2 by 2": ("matrix", "f(nested, 2)"),
    "symbolic size": ("symbolic", "f(x, 2)"),
    "symbolic size, new in each call": ("symbolic", "f(k % 2 ? x : five, 2)"),
    "symbolic size, 128 items": ("symbolic", "f(block, 2)"),
    "state in a Float32Array": ("updating", "f(state, x)"),
    "state in an Array": ("updating", "f(plain, x)"),
    "three results": ("several", "f(x)"),
    "a size from the data": ("selecting", "f(x)"),
}
SCRIPT = """
import load from "./%s.mjs";
const f = await load(), calls = 500;
const x = Float32Array.of(1, -2, 3, 4), plain = [1, 2, 3, 4], nested = [[1, 2], [3, 4]];
const [state, five, block] = [4, 5, 128].map((n) => new Float32Array(n));
let best = Infinity, last;
for (const end = performance.now() + 400; performance.now() < end; ) {
  const start = performance.now();
  for (let k = 0; k < calls; k++) last = %s;
  best = Math.min(best, performance.now() - start);
}
console.log((1000 * best) / calls);
"""


def main() -> None:
    if not (node := shutil.which("node")):
        sys.exit("node is missing: apt install nodejs")
    with tempfile.TemporaryDirectory() as folder:
        for name, (function, examples, shapes) in MODULES.items():
            barejax.export(function, *examples, name=name, out=folder, kind="wasm", shapes=shapes)
        script = Path(folder, "main.mjs")
        print(f"{'':<34}{'µs a call':>10}")
        for label, case in CASES.items():
            script.write_text(SCRIPT % case)
            print(f"{label:<34}{float(subprocess.check_output([node, script])):>10.2f}")


if __name__ == "__main__":
    main()
