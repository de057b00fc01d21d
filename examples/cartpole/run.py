"""Trains the policy, links it into firmware, and runs that under QEMU."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from cartpole import network, physics, train

import barejax

HERE = Path(__file__).parent
# For each target: the flags of `zig cc`, and the QEMU machine.
BOARDS = {
    "cortex-m4": (
        "-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp",
        "qemu-system-arm -M mps2-an386 -semihosting-config enable=on,target=native",
    ),
    "riscv32": (
        "-target riscv32-freestanding-none -mcpu=generic_rv32+m+a+c -mcmodel=medany",
        "qemu-system-riscv32 -M virt -bios none",
    ),
}


def build(weights, target, out):
    def policy(state):
        return network(weights, state)

    state = np.zeros(4, np.float32)
    print(barejax.export(policy, state, name="policy", target=target, out=out), end="\n\n")
    barejax.export(physics, state, 0.0, name="physics", target=target, out=out)
    board, firmware = HERE / "boards" / target, out / "firmware.elf"
    compiler = [sys.executable, "-m", "ziglang", "cc", *BOARDS[target][0].split(), "-Os"]
    sources = [HERE / "main.c", f"{board}.c", out / "libpolicy.a", out / "libphysics.a"]
    layout = ["-T", f"{board}.ld", "-Wl,-e,reset,--gc-sections"]
    subprocess.run([*compiler, "-I", out, *sources, *layout, "-o", firmware], check=True)
    return firmware


def emulate(firmware, target):
    """What the firmware prints. It ends with status 0 only if the pole stays up."""
    command = [*BOARDS[target][1].split(), "-nic", "none", "-nographic", "-kernel", firmware]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, text=True, timeout=60, **quiet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=BOARDS, action="append", help="default: both")
    parser.add_argument("-o", "--out", type=Path, default=Path("build"), help="default: build")
    arguments = parser.parse_args()
    targets = arguments.target or list(BOARDS)
    for qemu in (BOARDS[target][1].split()[0] for target in targets):
        if not shutil.which(qemu):
            sys.exit(f"{qemu} is missing: apt install qemu-system-arm qemu-system-misc")
    weights = train()
    for target in targets:
        print(f"== {target}")
        done = emulate(build(weights, target, arguments.out.absolute() / target), target)
        print(done.stdout)
        if done.returncode:
            sys.exit(done.returncode)


if __name__ == "__main__":
    main()
