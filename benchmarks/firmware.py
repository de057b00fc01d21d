"""Counts the Cortex-M4 instructions of an 8-64-64-2 policy, beside plain C loops with `tanhf`.

python benchmarks/firmware.py

Needs `unicorn`, and Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi. Both sides are linked
by the same GCC and run under the same emulator, on the same weights and inputs.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import barejax

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from export import emulator, programs

GCC = "arm-none-eabi-gcc"
FLAGS = "-O2 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -nostartfiles"
OURS = """
#include "policy.h"
static char workspace[POLICY_WORKSPACE_SIZE + 1];
int act(const float *x, float *y) { return policy(x, y, workspace, sizeof workspace); }
"""
PLAIN = """
#include <math.h>
static inline void layer(int inputs, int outputs, const float *w, const float *b, const float *x,
                         float *y, int squash) {
    for (int j = 0; j < outputs; j++) {
        float sum = b[j];
        for (int i = 0; i < inputs; i++) sum += w[j * inputs + i] * x[i];
        y[j] = squash ? tanhf(sum) : sum;
    }
}
int act(const float *x, float *y) {
    float first[64], second[64];
    layer(8, 64, w0, b0, x, first, 1);
    layer(64, 64, w1, b1, first, second, 1);
    layer(64, 2, w2, b2, second, y, 0);
    return 0;
}
"""


def weights_in_c() -> str:
    arrays = {
        f"{n}{k}": a for k, (w, b) in enumerate(programs.LAYERS) for n, a in zip("wb", (w.T, b))
    }
    values = {name: ", ".join(float(x).hex() for x in array.flat) for name, array in arrays.items()}
    return "".join(f"static const float {name}[] = {{{text}}};\n" for name, text in values.items())


def measure(folder: Path, source: str, libraries: list[str]) -> tuple[float, int, int]:
    """The mean instructions of a call, the bytes of code, and the bytes of stack."""
    (folder / "act.c").write_text(source)
    command = [
        GCC,
        *FLAGS.split(),
        "-Wl,-e,act,--gc-sections",
        "act.c",
        *libraries,
        "-o",
        "act.elf",
    ]
    subprocess.run(command, cwd=folder, check=True)
    sizes = subprocess.check_output(
        ["arm-none-eabi-size", "-A", folder / "act.elf"], text=True
    ).split()
    chip, counts = emulator.Emulator("cortex-m4", (folder / "act.elf").read_bytes()), []
    for x in np.random.default_rng(0).standard_normal((20, 8), np.float32):
        chip.cpu.mem_write(emulator.RAM, x.tobytes())
        counts.append(chip.count_instructions(emulator.RAM, emulator.RAM + 64))
        y = np.frombuffer(chip.cpu.mem_read(emulator.RAM + 64, 8), np.float32)
        np.testing.assert_allclose(y, programs.policy(x), atol=1e-5)
    return float(np.mean(counts)), int(sizes[sizes.index(".text") + 1]), chip.stack_used()


def main() -> None:
    if not shutil.which(GCC):
        sys.exit(f"{GCC} is missing: apt install gcc-arm-none-eabi libnewlib-arm-none-eabi")
    with tempfile.TemporaryDirectory() as name:
        folder, x = Path(name), np.zeros(8, np.float32)
        exported = barejax.export(programs.policy, x, name="policy", out=folder, target="cortex-m4")
        ours = measure(folder, OURS, ["libpolicy.a"])
        plain = measure(folder, weights_in_c() + PLAIN, ["-lm"])
    print(f"{'':<22}{'instructions':>14}{'code':>8}{'stack':>8}{'workspace':>11}")
    rows = ("barejax", ours, exported.workspace_bytes), ("C, gcc -O2 and newlib", plain, 0)
    for label, (count, code, stack), workspace in rows:
        print(f"{label:<22}{count:>14,.0f}{code:>8,}{stack:>8,}{workspace:>11,}")
    print(f"barejax runs {ours[0] / plain[0]:.2f} times the instructions of C")


if __name__ == "__main__":
    main()
