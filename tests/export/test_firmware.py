"""What firmware pays for a library, in instructions, flash and RAM, when GCC links it."""

import itertools
import re

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from export.c_programs import CORTEX_M4, firmware, shown
from export.programs import normal

import barejax

F32 = np.float32


def symbols(elf):
    """The address and size of each."""
    rows = re.findall(r"(?m)^(\w+) (\w+) \w (\S+)$", tools.run(tools.program("nm"), "-S", elf))
    return {name: (int(start, 16) & ~1, int(size, 16)) for start, size, name in rows}


def chip_for(elf):
    tools.module("unicorn")
    from export import emulator

    return emulator.Emulator("cortex-m4", elf.read_bytes()), emulator.RAM


def executed_in(chip, elf, names, *arguments):
    """The instructions that a call runs in those functions."""
    spans, addresses = [symbols(elf)[name] for name in names], []
    hook = chip.on_instruction(lambda _, address, *__: addresses.append(address))
    assert chip.call(*arguments) == 0
    chip.cpu.hook_del(hook)
    return sum(0 <= x - start < size for x in addresses for start, size in spans)


def test_a_ring_buffer_costs_what_it_does_in_c(tmp_path):
    def push(state, x):
        state["items"][state["count"] % 16] = x
        state["count"] += 1

    state = {"items": np.ones(16, F32), "count": np.uint32(5)}
    barejax.export(push, state, F32(0), name="ring", out=tmp_path, target="cortex-m4")
    source = """int run(ring_state *state, int k) {
        if (k < 0) return ring_init(state), 0;
        return ring_step_unchecked(state, k, 0, 0);
    }"""
    elf = firmware(tmp_path, source, *CORTEX_M4, "-Wl,--gc-sections")
    assert not {"ring", "ring_step", "ring_error"} & symbols(elf).keys()
    chip, at = chip_for(elf)
    chip.call(at, 2**32 - 1)
    for k in range(40):
        count = executed_in(chip, elf, ["ring_step_unchecked", "ring_unchecked"], at, k)
        push(state, F32(k))
        assert chip.cpu.mem_read(at, 68) == state["count"].tobytes() + state["items"].tobytes()
    assert count <= 16


def test_checks_are_cheap_and_the_stack_is_tight(tmp_path):
    def blend(x, p, z, u):
        y = jnp.tanh(p @ x + u) @ p
        return y / z.sum(), jnp.outer(y, y) @ p

    examples = normal(4), normal(4, 4), normal(2), F32(0)
    built = barejax.export(blend, *examples, name="blend", out=tmp_path, target="cortex-m4")
    source = """int run(float *at) {
        return blend(at, at + 4, at + 20, 1, at + 22, at + 26, at + 42, BLEND_WORKSPACE_SIZE);
    }"""
    elf = firmware(tmp_path, source, *CORTEX_M4)
    chip, at = chip_for(elf)
    assert executed_in(chip, elf, ["blend"], at) <= 55
    own = 24  # The frame of `run`.
    assert built.stack_bytes - 48 <= chip.stack_used() <= built.stack_bytes + own


def test_an_int8_autoencoder_fits_in_a_thousand_bytes(tmp_path):
    rng, sizes = np.random.default_rng(0), (128, 32, 8, 32, 128)
    layers = [rng.integers(-127, 128, pair, np.int8) for pair in itertools.pairwise(sizes)]

    def rebuild(x):
        for w in layers:
            total = jnp.dot(x, w, preferred_element_type=jnp.int32)
            x = jnp.clip(total >> 8, -128, 127).astype(jnp.int8)
        return x

    x = np.zeros(128, np.int8)
    built = barejax.export(rebuild, x, name="rebuild", out=tmp_path, target="cortex-m4")
    assert built.workspace_bytes + built.stack_bytes <= 1000


@pytest.mark.parametrize("count", [2, pytest.param(12, marks=pytest.mark.sweep)])
def test_every_overlap_is_found_to_the_byte(tmp_path, count):
    """Few arrays are compared in line, and many in a loop."""
    x = np.zeros(3, np.int8)
    barejax.export(lambda x: [x[:2] + k for k in range(count)], x, name="f", out=tmp_path)
    others = "".join(f"at + {100 + 2 * k}, " for k in range(count - 1))
    body = f"""int8_t at[200] = {{0}};
        for (int k = 0; k < 104; k++) SHOW(f(at + 10, {others} at + k, ROOM) == F_BAD_POINTER);
        SHOW(f(NULL, {others} at, ROOM) == F_BAD_POINTER);"""
    taken = {10, 11, 12, *range(100, 98 + 2 * count)}
    assert shown(tmp_path, body).tolist() == [bool({k, k + 1} & taken) for k in range(104)] + [1]


@pytest.mark.parametrize(
    ("target", "cpu", "flags"),
    [
        ("cortex-m4", None, CORTEX_M4),
        pytest.param("cortex-m0", None, ["-mcpu=cortex-m0"], marks=pytest.mark.sweep),
        pytest.param(
            "thumbv8m.main-none-eabi", "cortex-m33", ["-mcpu=cortex-m33"], marks=pytest.mark.sweep
        ),
        pytest.param("armv7r-none-eabi", "cortex-r4", ["-mcpu=cortex-r4"], marks=pytest.mark.sweep),
    ],
)
def test_gcc_needs_three_functions_and_libgcc(tmp_path, target, cpu, flags):
    def push(state, frame):
        state["window"][:-1] = state["window"][1:]
        state["window"][-1] = frame
        return np.zeros(500, F32), frame.astype(np.float16) * 3

    examples = {"window": normal(49, 40)}, normal(40)
    barejax.export(push, *examples, name="push", out=tmp_path, target=target, cpu=cpu)
    source = "void run(push_state *state) { push_init(state); }\n"
    firmware(tmp_path, source, *flags)  # With newlib.
    source += "void memcpy(void) {} void memmove(void) {} void memset(void) {}"
    firmware(tmp_path, source, *flags, "-ffreestanding", "-nostdlib", "-lgcc")


def test_weights_are_stored_once(tmp_path):
    weights, x = normal(64, 64), normal(64)
    options = {"out": tmp_path, "target": "cortex-m4"}
    both = {"act": (lambda x: jnp.tanh(x @ weights), x), "top": (lambda x: (x @ weights).max(), x)}
    assert barejax.export(both, name="net", **options).weight_bytes < 1.1 * weights.nbytes
    barejax.export(lambda x: -(x @ weights), x, name="other", **options)
    source = """int run(float *x) {
        return net_act(x, x, x, 0) + net_top(x, x, x, 0) + other(x, x, x, 0);
    }"""
    sizes = [size for _, size in symbols(firmware(tmp_path, source, *CORTEX_M4)).values()]
    assert sizes.count(weights.nbytes) == 1
    flash = int(tools.run(tools.program("size"), tmp_path / "run.elf").split()[6])
    assert flash < 1.3 * weights.nbytes
