"""Instructions, RAM and flash on Cortex-M4: the MLPerf Tiny architectures, and a Kalman step.

python benchmarks/microcontroller.py

Needs `unicorn` and `ziglang`. Each result is checked against XLA's. The count is of a call from C
to the entry point that checks its arguments.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import tiny_models

import barejax

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from embedded import kalman
from export import emulator, tools

_SPACING = 1 << 16  # Between the arguments, in the chip's RAM.


def measure(folder: Path, fn, *arguments, x64: bool = False) -> list[int]:
    with jax.enable_x64(x64):
        expected = [np.asarray(x) for x in jax.tree.leaves(jax.jit(fn)(*arguments))]
    built = barejax.export(fn, *arguments, name="f", out=folder, target="cortex-m4", x64=x64)
    arrays = [*arguments, *expected]
    places = [emulator.RAM + k * _SPACING for k in range(len(arrays) + 1)]
    given = [f"(void *){at}" if x.ndim else f"*(float *){at}" for at, x in zip(places, arrays)]
    call = f"f({', '.join(given)}, (void *){places[-1]}, F_WORKSPACE_SIZE)"
    (folder / "run.c").write_text(f'#include "f.h"\nint run(void) {{ return {call}; }}\n')
    flags = [*emulator.ZIG_FLAGS["cortex-m4"], "-O2", "-Wl,-e,run,--gc-sections"]
    tools.run(*tools.zig(), *flags, "run.c", "libf.a", "-o", "run.elf", cwd=folder)
    chip = emulator.Emulator("cortex-m4", (folder / "run.elf").read_bytes())
    for at, argument in zip(places, arguments):
        chip.cpu.mem_write(at, argument.tobytes())
    instructions = chip.count_instructions()
    for at, want in zip(places[len(arguments) :], expected):
        got = np.frombuffer(chip.cpu.mem_read(at, want.nbytes), want.dtype)
        np.testing.assert_allclose(got, want.ravel(), atol=1e-4)
    ram = built.workspace_bytes + built.stack_bytes
    return [instructions, ram, built.code_bytes, built.weight_bytes]


def main() -> None:
    print(f"{'':<14}", *(f"{title:>12}" for title in ("instructions", "RAM", "code", "constants")))
    with tempfile.TemporaryDirectory() as name:
        models = tiny_models.ds_cnn, tiny_models.mobilenet, tiny_models.autoencoder
        rows = {make.__name__: measure(Path(name), *make(), x64=True) for make in models}
        rows["kalman"] = measure(Path(name), kalman.step, *kalman.arguments(0))
    for label, figures in rows.items():
        print(f"{label:<14}", *(f"{figure:>12,}" for figure in figures))


if __name__ == "__main__":
    main()
