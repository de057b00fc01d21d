"""Trains the network, quantises it, and runs it on a stream of frames under QEMU."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from keywords import BANDS, FRAMES, WORDS, clips, train

import barejax

HERE = Path(__file__).parent
BOARDS = HERE.parent / "cartpole" / "boards"
FLAGS = "-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp -Os"
QEMU = "qemu-system-arm -M mps2-an386 -semihosting-config enable=on,target=native"
HOP = 4  # Frames from one decision to the next.
HELD_OUT, STREAMED = 5000, 100  # Clips. The streamed ones have to fit in flash.


def quantize(network):
    return barejax.quantize(network, clips(300, seed=1)[0], io="int8")


def decisions(network, quantized, windows):
    """The word that the float network hears in each window, and that which the int8 one does."""
    (integers,) = quantized.quantize_inputs(windows)
    scores = jax.jit(jax.vmap(network))(windows), jax.jit(jax.vmap(quantized))(integers)
    return [np.argmax(each, -1) for each in scores]


def export(quantized, out):
    def listen(state, frame):
        """Takes one frame. Gives the word in the window, or -1 if no decision is due."""
        state["window"][:-1] = state["window"][1:]
        state["window"][-1] = frame
        state["due"] -= 1
        if state["due"] > 0:
            return -1
        state["due"] = HOP
        return jnp.argmax(quantized(state["window"]))

    state = {"window": np.zeros((FRAMES, BANDS), np.int8), "due": FRAMES}
    frame = np.zeros(BANDS, np.int8)
    return barejax.export(listen, state, frame, name="spot", target="cortex-m4", out=out)


def record(quantized, windows, labels, out):
    """Writes the clips as C, where a product would have a microphone and a filter bank."""
    (frames,) = quantized.quantize_inputs(windows.reshape(-1, BANDS))
    rows = ",\n".join(f"{{{', '.join(map(str, frame))}}}" for frame in frames)
    names = ", ".join(f'"{word}"' for word in WORDS)
    (out / "recording.h").write_text(
        f"enum {{ FRAMES = {FRAMES}, BANDS = {BANDS}, CLIPS = {len(labels)} }};\n"
        f"static const char *const words[] = {{{names}}};\n"
        f"static const int8_t spoken[CLIPS] = {{{', '.join(map(str, labels))}}};\n"
        f"static const int8_t recording[CLIPS * FRAMES][BANDS] = {{\n{rows}}};\n"
    )


def emulate(out):
    """Links the firmware, and gives what it prints."""
    firmware = out / "firmware.elf"
    compiler = [sys.executable, "-m", "ziglang", "cc", *FLAGS.split(), "-I", out, "-I", BOARDS]
    sources = [HERE / "main.c", BOARDS / "cortex-m4.c", out / "libspot.a"]
    layout = ["-T", BOARDS / "cortex-m4.ld", "-Wl,-e,reset,--gc-sections"]
    subprocess.run([*compiler, *sources, *layout, "-o", firmware], check=True)
    command = [*QEMU.split(), "-nic", "none", "-nographic", "-kernel", firmware]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, text=True, timeout=60, **quiet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--out", type=Path, default=Path("build"), help="default: build")
    out = parser.parse_args().out.absolute()
    if not shutil.which("qemu-system-arm"):
        sys.exit("qemu-system-arm is missing: apt install qemu-system-arm")
    network = train()
    quantized = quantize(network)
    print(quantized.report, end="\n\n")
    windows, labels = clips(HELD_OUT, seed=2)
    for name, heard in zip(("float", "int8"), decisions(network, quantized, windows)):
        print(f"{name}: {np.mean(heard == labels):.2%} of {HELD_OUT} held-out clips")
    print(f"\n{export(quantized, out)}\n")
    record(quantized, windows[:STREAMED], labels[:STREAMED], out)
    done = emulate(out)
    print(done.stdout)
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
