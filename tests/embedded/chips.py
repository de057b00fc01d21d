"""The machines that have instructions for narrow integers, and a way to compare one with XLA."""

import contextlib

import jax
import numpy as np
from export import machines

import barejax

# Those that `machines` does not know: a target, a CPU, and the emulator for them.
_CHIPS = {
    "helium": (
        "cortex-m55",
        None,
        "qemu-system-arm",
        "cortex-m55",
        "thumb-freestanding-eabihf -mcpu=cortex_m55",
    ),
    "rvv": (
        "riscv32-none-elf",
        "generic-rv32+m+f+c+zve32f+zvl128b",
        "qemu-riscv32",
        "rv32,v=true,vlen=128,vext_spec=v1.0",
        "riscv32-freestanding-none -mcpu=generic_rv32+m+f+c",
    ),
    "dotprod": (
        "aarch64-linux",
        "neoverse-n1",
        "qemu-aarch64",
        "neoverse-n1",
        "aarch64-freestanding",
    ),
}


def options(chip):
    return dict(zip(("target", "cpu"), _CHIPS.get(chip, (chip,))))


def assembly(chip, folder, fn, *examples):
    from llvmlite import binding

    from barejax.backend import codegen, targets

    barejax.export(fn, *examples, name="f", out=folder, kind="llvm", **options(chip))
    machine = codegen.target_machine(targets.find_target(*options(chip).values()))
    return machine.emit_assembly(binding.parse_assembly((folder / "f.ll").read_text()))


@contextlib.contextmanager
def running(chip, folder, programs, **more):
    """A machine with these functions, each under its name, for the examples that follow it."""
    target, cpu, *emulator = _CHIPS.get(chip, (chip, None))
    machine = (
        machines.Emulated(target, folder) if emulator else machines.machine_for(target, folder)
    )
    machine.emulator = emulator or None
    for name, (fn, *examples) in programs.items():
        machine.add(name, fn, *examples, cpu=cpu, **more)
    with contextlib.closing(machine.link()):
        yield machine


def check(machine, name, fn, *arguments, sizes=(), tolerance=1e-4):
    expected = [np.asarray(x) for x in jax.tree.leaves(jax.jit(fn)(*arguments))]
    outcome = machine.call(name, sizes, arguments, expected)
    assert outcome.code == 0, outcome.message
    for got, want in zip(outcome.results, expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, name)


def check_all(chip, folder, programs):
    with running(chip, folder, programs) as machine:
        for name, (fn, *arguments) in programs.items():
            check(machine, name, fn, *arguments)
    return machine.exported


def instructions(machine, run):
    """How many a Cortex-M runs in `run()`."""
    executed = []
    machine.on_instruction(lambda *_: executed.append(None))
    run()
    return len(executed)
