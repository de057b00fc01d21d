"""Users' primitives, dialects and C functions, and the two examples."""

import ctypes
import importlib.util
import runpy
import subprocess
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from barejax.mlir.dialects import arith, ext, func
from export import tools
from jax.extend.core import Primitive

import barejax
from barejax.mlir import ir

X = np.arange(1, 7, dtype=np.float32)


class Twin(ext.Dialect, name="twin"):
    pass


class Double(Twin.Operation, name="double"):
    x: ext.Operand[Any]
    y: ext.Result[Any]


def primitive(name):
    made = Primitive(name)
    made.def_abstract_eval(lambda x, **_: x)
    return made


def test_a_primitive_goes_through_a_dialect_and_its_own_pass():
    double_p, runs = primitive("double"), []
    lower = barejax.Pass({Double: lambda op: runs.append(op) or arith.addf(op.x, op.x)})

    @barejax.register_lowering(double_p, passes=[lower], dialects=[Twin])
    def rule(ctx, x):
        return Double(x, x.type)

    def f(x):
        while x.sum() < 100:
            x = double_p.bind(x)
        return x, double_p.bind(x[0])

    compiled = barejax.jit(f, passes=["linalg-fuse-elementwise-ops"], shapes=("n",))
    assert "twin.double" in compiled.lower(X).as_text("mlir")
    np.testing.assert_equal(compiled(X), (X * 8, 16))
    assert len(runs) == 2
    np.testing.assert_array_equal(barejax.jit(lambda x: x + x)(X), X * 2)


def test_an_operation_that_no_pass_lowers_is_named():
    double_p = primitive("double")

    @barejax.register_lowering(double_p)
    def rule(ctx, x):
        Twin.load()
        return Double(x, x.type)

    for argument in (X, X[0]):
        with pytest.raises(barejax.Error, match=r"test_rules.py:\d+: `twin.double`"):
            barejax.jit(lambda x: double_p.bind(x))(argument)


def test_a_rule_may_be_written_in_jax():
    power_p = primitive("power")
    barejax.register_lowering(power_p)(lambda ctx, x, *, by: ctx.call(lambda y: y**by, [x]))
    np.testing.assert_allclose(barejax.jit(lambda x: power_p.bind(x, by=3))(X), X**3)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda ctx, x: 1 / 0, "the rule for `faulty` raised ZeroDivisionError"),
        (lambda ctx, x: None, "the rule for `faulty` must return 1 MLIR value"),
        (lambda ctx, x: arith.constant(ir.F32Type.get(), 1.0), "the rule for `faulty` gave f32"),
        (lambda ctx, x: arith.addi(x, x), "what the rule for `faulty` left cannot be compiled"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    faulty_p = primitive("faulty")
    barejax.register_lowering(faulty_p)(rule)
    with pytest.raises(barejax.Error, match=message):
        barejax.jit(lambda x: faulty_p.bind(x))(X)


def calling(symbol, link=()):
    call_p = primitive(symbol)

    @barejax.register_lowering(call_p, link=link)
    def rule(ctx, x):
        ctx.declare(symbol, [x.type], ctx.result_types)
        return func.call(ctx.result_types, symbol, [x])

    return barejax.jit(lambda x: call_p.bind(call_p.bind(x)))


def test_c_functions_by_address_by_source_and_from_the_process(tmp_path, monkeypatch):
    tools.program("cc")
    monkeypatch.setenv("BAREJAX_CACHE", str(tmp_path / "cache"))
    prototype = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)
    for step in (1, 2):  # The second comes from the disk, and is linked afresh.
        f = calling("mine", {"mine": prototype(lambda x, step=step: x + step)})
        assert f(np.float32(1)) == 1 + 2 * step
    assert f.cache_info().disk_hits == 1
    source = tmp_path / "flip.c"
    for factor in (2, 3):
        loop = f"for (int i = 0; i < 6; i++) y[i] = {factor} * x[5 - i];"
        source.write_text(f"void flip(const float *x, float *y) {{ {loop} }}")
        np.testing.assert_array_equal(calling("flip", [source])(X), X * factor**2)
    assert calling("cbrtf")(np.float32(512)) == 2


def test_a_missing_c_function_is_named(tmp_path):
    with pytest.raises(barejax.Error, match=r"`nowhere` is not defined(.|\n)*`link=`"):
        calling("nowhere")(X)
    with pytest.raises(barejax.Error, match=r"no file .*absent\.so"):
        calling("nowhere", [tmp_path / "absent.so"])(X)


def test_the_peephole_example():
    path = tools.EXAMPLES / "peephole.py"
    scale = runpy.run_path(str(path))["scale"]
    text = scale.lower(X).as_text("optimized")
    assert (text.count("arith.divf"), text.count("1.250000e-01")) == (1, 1)
    np.testing.assert_allclose(scale(X), X / 8 + X / 3, rtol=1e-6)
    assert len(path.read_text().splitlines()) < 30


@pytest.fixture
def toy():
    tools.program("cc")
    spec = importlib.util.spec_from_file_location("toy", tools.EXAMPLES / "accelerator" / "toy.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_accelerator_example(toy, monkeypatch, capfd):
    monkeypatch.syspath_prepend(tools.EXAMPLES / "accelerator")
    runpy.run_path(str(tools.EXAMPLES / "accelerator" / "run.py"), run_name="__main__")
    printed = dict(line.split(": ") for line in capfd.readouterr().out.splitlines())
    expected, *others = (np.array(printed[x].split(), float) for x in ("NumPy", "JIT", "C"))
    np.testing.assert_allclose(others, [expected] * 2, atol=2e-3)
    assert printed["launches"] == "2"


def test_the_accelerator_takes_every_product_of_a_loop_and_its_gradient(toy, tmp_path):
    def loss(w, x):
        return jnp.sum(jax.lax.fori_loop(0, 3, lambda _, h: jnp.tanh(h @ w) + h, x) ** 2)

    library = tmp_path / "libtoy.so"
    subprocess.run(["cc", "-shared", "-fPIC", toy.DRIVER, "-o", library], check=True)
    w, x = (np.random.default_rng(0).normal(size=(n, 5)).astype(np.float32) for n in (5, 7))
    gradient = jax.grad(loss, (0, 1))
    for mine, theirs in zip(
        barejax.jit(gradient, passes=toy.passes(library))(w, x), gradient(w, x)
    ):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-3)
    assert ctypes.CDLL(str(library)).toy_launches() == 9
    options = {"kind": "shared", "link": [toy.DRIVER], "passes": toy.passes()}
    barejax.export(loss, w, x, name="loss", out=tmp_path, **options)
    assert b"toy_gemm" in (tmp_path / "libloss.so").read_bytes()
