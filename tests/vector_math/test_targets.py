"""What the pass leaves for the linker, and how much it adds."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from math_accuracy import FLOATS, UNARY
from math_kernels import HOST, compile_source, loop_source

from barejax.backend.host import describe
from barejax.core.target import Target

FIRMWARE = {"pointer_bits": 32, "relocation": "static", "has_sqrt": False, "small_code": True}
WASM = {"pointer_bits": 32, "relocation": "static", "vector_bits": 128, "has_rounding": True}
TARGETS = {
    "sse2": describe("x86_64-unknown-linux-gnu", "x86-64", ""),
    "avx2": describe("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma,+f16c,+sse4.1"),
    "aarch64": describe("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "cortex-m4": Target("thumbv7em-unknown-none-eabihf", "cortex-m4", **FIRMWARE),
    "cortex-m0": Target("thumbv6m-unknown-none-eabi", "cortex-m0", **FIRMWARE),
    "riscv32": Target("riscv32-unknown-none-elf", "generic-rv32", "+m,+a,+c", "ilp32", **FIRMWARE),
    "wasm32": Target("wasm32-unknown-unknown", "generic", "+simd128", **WASM),
}
ARITIES = dict.fromkeys([*UNARY, "floor", "ceil", "trunc", "round", "roundeven", "sqrt"], 1)
ARITIES |= dict.fromkeys(["atan2", "powf", "remf", "maximumf", "minimumf", "maxnumf"], 2)
ARITIES |= {"minnumf": 2, "fma": 3}
CALL = re.compile(r"^\s+(?:callq?|jmp|tail|bl|b(?:\.w)?)\s+\*?([A-Za-z_][\w.]*)", re.MULTILINE)


def callees(assembly):
    return {name for name in CALL.findall(assembly) if not name.startswith("barejax.")}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_nothing_calls_libm(target):
    cases = [(name, dtype) for name in ARITIES for dtype in FLOATS]
    cases += [(name, dtype) for name in ("exp", "powf") for dtype in (np.float16, jnp.bfloat16)]
    lanes = 3 if target.vector_bits else 0
    source = "".join(
        loop_source(name, [dtype] * (ARITIES[name] + 1), lanes, f"kernel{index}")
        for index, (name, dtype) in enumerate(cases)
    )
    names = callees(compile_source(source, target).assembly())
    # The compiler's own routines, such as soft-float arithmetic, start with two underscores.
    assert {name for name in names if not name.startswith("__")} == set()


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_libm_call_would_be_noticed(target):
    source = loop_source("sin", [np.float64] * 2, 0)
    assert "sin" in callees(compile_source(source, target, expand=False).assembly())


def test_f32_needs_no_soft_float_on_cortex_m4():
    source = "".join(loop_source(name, [np.float32] * 2, 0, f"f_{name}") for name in UNARY)
    assert callees(compile_source(source, TARGETS["cortex-m4"]).assembly()) == set()


def test_calls_share_one_reduction_of_huge_angles():
    source = "".join(loop_source(name, [np.float64] * 2, 4, f"f_{name}") for name in ("sin", "tan"))
    defined = re.findall(r"^define .*@(barejax[\w.]*)", compile_source(source, HOST).text(), re.M)
    assert sorted(defined) == ["barejax.reduce_angle.4xf64", "barejax.reduce_angle.f64"]
