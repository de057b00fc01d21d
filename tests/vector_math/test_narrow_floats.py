"""f16 and bf16: the conversions, and math by way of f32."""

import shutil
import subprocess

import jax.numpy as jnp
import numpy as np
import pytest
from math_accuracy import FLOATS, any_floats
from math_kernels import HOST, PLAIN, compile_source, loop_source, run

import barejax
from barejax.backend.helpers import missing_helpers

pytestmark = pytest.mark.filterwarnings("ignore")
each_narrow = pytest.mark.parametrize("narrow", [np.float16, jnp.bfloat16])
each_target = pytest.mark.parametrize("target", [HOST, PLAIN], ids=["host", "plain"])


def every(narrow):
    return np.arange(2**16, dtype=np.uint16).view(narrow)


def assert_same(result, expected):
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(result, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


def rounded(x, narrow):
    """In one step: NumPy takes an f64 to bf16 by way of f32."""
    info, x = jnp.finfo(narrow), x.astype(np.float64)
    unit = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.rint(np.ldexp(x, -unit)), unit).astype(narrow)


@each_narrow
@pytest.mark.parametrize("wide", FLOATS)
@pytest.mark.parametrize(
    "how",
    [{"target": HOST, "lanes": 8}, {"target": PLAIN}, {"target": PLAIN, "expand": False}],
    ids=["host", "plain", "helpers"],
)
def test_conversions(wide, narrow, how):
    values = every(narrow).astype(wide)
    assert_same(run("extf", every(narrow), result=wide, **how), values)
    ties = values[:-1] / 2 + values[1:] / 2
    beside = [np.nextafter(ties, wide(limit)) for limit in (-np.inf, np.inf)]
    x = np.concatenate([values, ties, *beside, any_floats(np.random.default_rng(0), wide, 9999)])
    assert_same(run("truncf", x, result=narrow, **how), rounded(x, narrow))


@each_target
@each_narrow
@pytest.mark.parametrize("name", ["exp", "sin", "floor", "sqrt"])
def test_math_is_rounded_from_f32(name, narrow, target):
    x = every(narrow)
    expected = getattr(np, name)(x.astype(np.float64)).astype(narrow).astype(np.float64)
    result = run(name, x, target=target).astype(np.float64)
    np.testing.assert_allclose(result, expected, rtol=float(jnp.finfo(narrow).eps), atol=1e-37)


def test_no_helpers_without_a_narrow_type():
    assert missing_helpers("define float @halfway(double %x)", PLAIN) == ""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a linker")
def test_two_objects_with_helpers_link_together(tmp_path):
    for symbol in ("first", "second"):
        source = loop_source("truncf", (np.float64, np.float16), 0, symbol)
        code = compile_source(source, PLAIN, expand=False).object_code()
        (tmp_path / f"{symbol}.o").write_bytes(code)
    (tmp_path / "main.c").write_text("""
        void first(int, double *, short *), second(int, double *, short *);
        int main(void) {
            double x = 1.5;
            short a, b;
            first(1, &x, &a), second(1, &x, &b);
            return a != 0x3e00 || b != 0x3e00;
        }""")
    subprocess.run(["cc", "main.c", "first.o", "second.o", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 0


@each_narrow
def test_a_constant_reaches_a_kernel_that_is_compiled_apart_from_its_caller(narrow):
    def many_kernels(x, y):
        rows = [getattr(jnp, f)(x) for f in "tanh arcsinh cbrt floor ceil rint trunc sign".split()]
        rows += [getattr(jnp, f)(abs(x)) for f in ("log", "log1p", "log2")]
        return jnp.stack([jnp.hypot(x, y), *rows])

    x, y = np.linspace([-2, 3], [2.5, 1], 19).T.astype(narrow)
    results = barejax.jit(many_kernels, shapes=("n", "n"))(x, y), many_kernels(x, y)
    np.testing.assert_allclose(*(np.asarray(z, float) for z in results), rtol=0.03)
