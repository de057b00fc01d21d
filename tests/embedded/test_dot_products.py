"""Products of narrow integers use each machine's instructions for them, and stay exact."""

import jax.numpy as jnp
import numpy as np
import pytest
from embedded import chips

import barejax
from barejax.backend import targets

RANDOM = np.random.default_rng(0)
INSTRUCTIONS = {
    "cortex-m4": "smlad",
    "helium": "vmlava.s8",
    "rvv": "vwmacc",
    "dotprod": "sdot",
    "wasm32": "i32x4.dot_i16x8_s",
    "x86_64-linux": "pmaddwd",
}
PAIRS = ["int8 int8", "uint8 int8", "uint8 uint8", "int16 int16", "int16 int8", "uint16 int8"]


def extreme(shape, dtype):
    """With rows of the least and the greatest value, whose sums wrap round."""
    limits = np.iinfo(dtype)
    items = RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    items[0], items[-1] = limits.min, limits.max
    return items


def product(x, rows):
    return jnp.dot(x.astype(jnp.int32), jnp.asarray(rows).astype(jnp.int32).T)


def exact(x, rows):
    return (x.astype(np.int64) @ rows.astype(np.int64).T).astype(np.int32)


@pytest.mark.parametrize("chip", INSTRUCTIONS)
def test_the_instruction_is_used(chip, tmp_path):
    w = extreme((64, 64), np.int8)
    text = chips.assembly(chip, tmp_path, lambda x: jnp.dot(x, w, preferred_element_type="i4"), w)
    assert INSTRUCTIONS[chip] in text


@pytest.mark.parametrize(
    "chip",
    ["cortex-m4", *(pytest.param(x, marks=pytest.mark.sweep) for x in list(INSTRUCTIONS)[1:])],
)
def test_every_pair_of_types_and_ragged_end(chip, tmp_path):
    cases = {}
    for pair, terms in zip(PAIRS, (67, 70, 81, 65, 71, 64)):
        left, right = pair.split()
        cases[f"{left}_by_{right}"] = extreme((5, terms), left), extreme((7, terms), right)
    programs = {name: (product, *pair) for name, pair in cases.items()}
    with chips.running(chip, tmp_path, programs) as machine:
        for name, pair in cases.items():
            (got,) = machine.call(name, (), pair, [exact(*pair)]).results
            np.testing.assert_array_equal(got, exact(*pair), name)


@pytest.mark.parametrize(
    "chip",
    ["helium", *(pytest.param(x, marks=pytest.mark.sweep) for x in INSTRUCTIONS if x != "helium")],
)
def test_a_symbolic_number_of_terms(chip, tmp_path):
    example = product, extreme((3, 9), np.int8), extreme((4, 9), np.int8)
    with chips.running(chip, tmp_path, {"f": example}, shapes=("m, k", "4, k")) as machine:
        for rows, terms in (1, 1), (2, 3), (5, 16), (3, 83):
            pair = extreme((rows, terms), np.int8), extreme((4, terms), np.int8)
            (got,) = machine.call("f", (rows, terms), pair, [exact(*pair)]).results
            np.testing.assert_array_equal(got, exact(*pair))


@pytest.mark.parametrize("pair", PAIRS[:4])
def test_in_this_process(pair):
    left, right = pair.split()
    x, rows = extreme((70, 203), left), extreme((90, 203), right)
    compiled = barejax.jit(lambda x, w: jnp.dot(x, w, preferred_element_type=jnp.int32))
    np.testing.assert_array_equal(compiled(x, rows.T.copy()), exact(x, rows))


def test_a_pass_sees_the_narrow_operands():
    x = np.zeros((8, 8), np.int8)
    lowered = barejax.jit(lambda x: jnp.dot(x, x, preferred_element_type=jnp.int32)).lower(x)
    assert "linalg.matmul ins(%arg0, %arg0 : tensor<8x8xi8>" in lowered.as_text("mlir")


def test_riscv_takes_roots_with_its_f_extension(tmp_path):
    assert "fsqrt.s" in chips.assembly("rvv", tmp_path, jnp.sqrt, np.float32(2))


def test_helium_keeps_subnormal_numbers(tmp_path):
    def halve(x):
        y = x * np.float32(0.5)
        for k in range(len(x)):
            y[k] += x[k]
        return y

    x = np.linspace(1e-40, 1e-39, 64, dtype=np.float32)
    with chips.running("helium", tmp_path, {"f": (halve, x)}) as machine:
        np.testing.assert_array_equal(machine.call("f", (), [x], [x]).results[0], halve(x))


@pytest.mark.parametrize("name", ["cortex-m4", "cortex-m55"])
def test_a_named_cortex_m_is_what_probing_its_cpu_finds(name):
    named = targets.NAMED[name]
    assert targets.find_target(named.triple, named.cpu) == named
