"""Places and routes exported modules for an iCE40 UP5K, and reports their area and clock.

python benchmarks/fpga.py [name ...]

It needs yosys and nextpnr-ice40. The chip's largest package has 39 pins and the module 79 ports, so
the module stands between two shift registers, which take 64 of the logic cells that are counted.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import barejax

rng = np.random.default_rng(0)
SHAPES = (8, 64), (64, 64), (64, 2)
WEIGHTS = [rng.integers(-127, 128, shape, np.int8) for shape in SHAPES]
BIASES = [rng.integers(-2000, 2000, shape[1], np.int32) for shape in SHAPES]
LAYERS = [rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in SHAPES]

TOP = """
module top(input clk, rst, bit_in, in_valid, out_ready, load, output in_ready, out_valid, out_last,
           bit_out, output [7:0] error);
    reg [31:0] given, taken;
    wire [31:0] result;
    always @(posedge clk) given <= {given[30:0], bit_in};
    always @(posedge clk) taken <= load ? result : taken << 1;
    assign bit_out = taken[31];
    f f(clk, rst, given, in_valid, in_ready, result, out_valid, out_ready, out_last, error);
endmodule
"""


def int8_policy(x):
    for w, b in zip(WEIGHTS, BIASES):
        sums = jnp.dot(x, w, preferred_element_type=jnp.int32) + b
        x = jnp.clip(sums >> 8, 0, 127).astype(jnp.int8)
    return sums


def float_policy(x):
    return jnp.tanh(jnp.tanh(x @ LAYERS[0]) @ LAYERS[1]) @ LAYERS[2]


class Pid:
    def __init__(self):
        self.integral, self.last = np.float32(0), np.float32(0)

    def step(self, error):
        self.integral = np.clip(self.integral + 0.01 * error, -1, 1)
        change, self.last = error - self.last, error
        return 2.5 * error + 0.3 * self.integral + 0.7 * change


def quantized():
    return barejax.quantize(float_policy, rng.standard_normal((256, 8), np.float32), io="int8")


DESIGNS = {
    "int8 policy": (lambda: int8_policy, np.zeros(8, np.int8), 1),
    "int8 policy, 8 lanes": (lambda: int8_policy, np.zeros(8, np.int8), 8),
    "quantized policy": (quantized, np.zeros(8, np.int8), 1),
    "float32 PID": (lambda: Pid().step, np.float32(0), 1),
}


def placed(folder: Path) -> dict:
    """nextpnr's report."""
    (folder / "top.v").write_text(TOP)
    script = "synth_ice40 -dsp -top top -json top.json"
    route = "--up5k --package sg48 --json top.json --asc top.asc --pcf-allow-unconstrained"
    for command in (
        ["yosys", "-q", "-p", script, "f.v", "top.v"],
        ["nextpnr-ice40", "-q", *route.split(), "--seed", "1", "--report", "report.json"],
    ):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
    return json.loads((folder / "report.json").read_text())


def main() -> None:
    if not (shutil.which("yosys") and shutil.which("nextpnr-ice40")):
        sys.exit("This needs Debian's yosys and nextpnr-ice40.")
    print(f"{'':<22}{'cycles':>8}{'bits':>8}{'cells':>7}{'RAMs':>6}{'DSPs':>6}{'MHz':>7}")
    for name, (make, example, lanes) in DESIGNS.items():
        if name not in (sys.argv[1:] or DESIGNS):
            continue
        with tempfile.TemporaryDirectory() as folder:
            built = barejax.export(
                make(), example, name="f", out=folder, kind="verilog", lanes=lanes
            )
            report = placed(Path(folder))
        used = [report["utilization"][f"ICESTORM_{x}"]["used"] for x in ("LC", "RAM", "DSP")]
        clock = min(x["achieved"] for x in report["fmax"].values())
        print(
            f"{name:<22}{built.cycles:>8}{built.memory_bits:>8}{used[0]:>7}{used[1]:>6}{used[2]:>6}{clock:>7.1f}"
        )


if __name__ == "__main__":
    main()
