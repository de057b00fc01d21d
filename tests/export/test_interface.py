"""`barejax.export` as Python and C users meet it: options, headers, files and refusals."""

import ctypes
import functools
import os
import re
import sys

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from export import machines, tools
from export.programs import iterative_layer, normal, policy

import barejax
from barejax.backend.targets import NAMED, find_target
from barejax.emit import ops

X = np.arange(3, dtype=np.float32)
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def double(x):
    return 2 * x


def header_of(exported):
    return next(path for path in exported.files if path.suffix == ".h").read_text()


def declaration(exported, name):
    return " ".join(re.search(rf"^int {name}\(.*?;", header_of(exported), re.S | re.M)[0].split())


def test_the_header_follows_the_contract(tmp_path):
    def f(x, threshold):
        return x * threshold

    exported = barejax.export(
        f, X, np.float32(0.5), name="f", out=tmp_path / "new" / "folder", shapes=("n",)
    )
    assert [path.name for path in exported.files] == ["libf.a", "f.h", "fConfig.cmake"]
    assert declaration(exported, "f") == (
        "int f(int64_t n, const float *x, float threshold, float *out0, "
        "void *workspace, size_t workspace_size);"
    )
    for text in ("size_t f_workspace_size(int64_t n);", "const char *f_error(int code);", "f32[n]"):
        assert text in header_of(exported)
    assert "tuned to the machine" in header_of(exported) and "tuned to this machine" in str(
        exported
    )


def test_any_names_make_a_valid_header(tmp_path):
    def f(int, workspace, θ, out0, tree, size_t, *rest):
        print(int, "*/ \\ ??/")
        return {"*/ #error ??/": int + workspace + θ + out0 + size_t, "b\n": (tree, rest)}

    tree = {"a b": X, "a_b": True, "*/ /* \\": np.complex64(1), "": X.astype(np.float16)}
    specs = ("new", None, None, "new", {"a b": "int", "a_b": None, "*/ /* \\": None, "": None})
    exported = barejax.export(f, X, 1.0, 2, X, tree, 3.0, 4, name="f", out=tmp_path, shapes=specs)
    assert (
        "int64_t new_, int64_t int_2, const float *int_, double workspace_2, int64_t theta,"
        in declaration(exported, "f")
    )
    (tmp_path / "use.c").write_text('#include <stdio.h>\n#include "f.h"\n#include "f.h"\n')
    for compiler, *language in (("cc", "-std=c99"), ("c++", "-xc++", "-std=c++17")):
        tools.run(
            tools.program(compiler),
            *language,
            *STRICT,
            "-fsyntax-only",
            "use.c",
            "f_print.c",
            cwd=tmp_path,
        )


def test_a_jitted_function_brings_its_options(tmp_path):
    @barejax.jit(static_argnames="times", x64=True, shapes=("n", None, None), checks=True)
    def f(x, times, i):
        return jnp.tile(x, times)[i]

    example = jax.ShapeDtypeStruct((3,), np.float64)
    host = machines.Host("host", tmp_path).add("f", f, example, 2, 0).link()
    assert "(int64_t n, const double *x, int64_t i, double *out0," in declaration(
        host.exported["f"], "f"
    )
    x = np.arange(4.0)
    assert host.call("f", [4], (x, np.int64(7)), x[0]).results == [3]
    assert host.call("f", [4], (x, np.int64(8)), x[0]).message.startswith("IndexError")
    assert "const float *x" in declaration(
        barejax.export(f, X, 2, 0, name="g", out=tmp_path, x64=False), "g"
    )


def test_sizes_may_be_formulas_and_have_bounds(tmp_path):
    def f(x, y):
        return jnp.diff(x)[::3], jnp.outer(x, y).ravel(), y.max()

    sizes = jax.export.symbolic_shape("2*n + 1, m")
    examples = [jax.ShapeDtypeStruct((size,), np.float32) for size in sizes]
    host = machines.Host("host", tmp_path).add("f", f, *examples).link()
    assert re.search(r"m +size +at least 1\n.* f32\[2\*n \+ 1\]", header_of(host.exported["f"]))
    for n, m in ((1, 1), (2, 3), (6, 2)):
        x, y = normal(2 * n + 1), normal(m)
        for actual, expected in zip(host.call("f", [n, m], (x, y), f(x, y)).results, f(x, y)):
            np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert "below its bound" in host.call("f", [6, 0], (x, y), f(x, y), workspace=4096).message


def test_the_workspace_is_a_constant_where_it_can_be(tmp_path):
    arguments = normal(100, 100), normal(100, 100), 10.0
    host = machines.Host("host", tmp_path).add("f", iterative_layer, *arguments).link()
    size = host.exported["f"].workspace_bytes
    assert size == host.invoke("f", "_workspace_size", []) > 0
    assert f"#define F_WORKSPACE_SIZE {size}\n" in header_of(host.exported["f"])
    assert host.call("f", [], arguments, arguments[1], workspace=size).code == 0
    assert "too small" in host.call("f", [], arguments, arguments[1], workspace=size - 1).message


def test_a_shared_library_serves_ctypes(tmp_path):
    exported = barejax.export(double, X, name="twice", out=tmp_path, kind="shared")
    result, workspace = np.zeros_like(X), ctypes.create_string_buffer(256)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (X, result)]
    assert ctypes.CDLL(exported.files[0]).twice(*pointers, workspace, ctypes.c_size_t(256)) == 0
    np.testing.assert_array_equal(result, 2 * X)
    defined = tools.run(tools.program("nm"), "-D", "--defined-only", exported.files[0]).split()[
        2::3
    ]
    assert sorted(defined) == ["twice", "twice_error", "twice_unchecked", "twice_workspace_size"]


def test_print_goes_through_the_hook(tmp_path):
    def talk(x, count):
        for i in range(count):
            print(f"step {i}: {x[i]:.2f}", x[i] > 0)
        return x

    barejax.export(talk, X, 0, name="talk", out=tmp_path, kind="object")
    (tmp_path / "main.cpp").write_text("""
        #include "talk.h"
        int main() {
            static char workspace[4096];
            float x[3] = {0, 0.5f, 2}, y[3];
            int silent = talk(x, 3, y, workspace, sizeof workspace);
            talk_set_print(talk_print_stdio, nullptr);
            return silent || talk(x, 2, y, workspace, sizeof workspace);
        }""")
    tools.run(tools.program("cc"), "-c", "talk_print.c", cwd=tmp_path)
    tools.run(
        tools.program("c++"), "main.cpp", "talk_print.o", "talk.o", "-o", "main", cwd=tmp_path
    )
    assert tools.run(tmp_path / "main") == "step 0: 0.00 False\nstep 1: 0.50 True\n"


def test_the_text_kinds_are_whole_modules(tmp_path):
    import llvmlite.binding as llvm

    from barejax.mlir import ir

    text = (
        barejax.export(double, X, name="f", out=tmp_path, kind="llvm", target="cortex-m4")
        .files[0]
        .read_text()
    )
    module = llvm.parse_assembly(text)
    visible = {
        f.name for f in module.functions if not f.is_declaration and f.linkage.name == "external"
    }
    assert visible == {"f", "f_unchecked", "f_workspace_size", "f_error"}
    assert '"target-cpu"="cortex-m4"' in text
    text = barejax.export(double, X, name="f", out=tmp_path, kind="mlir").files[0].read_text()
    with ir.Context():
        assert "func.func @f(" in str(ir.Module.parse(text))


def test_libraries_need_no_other_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert barejax.export(double, X, name="f", out=tmp_path, target="riscv32").code_bytes > 0
    with pytest.raises(barejax.Error, match="apt install gcc"):
        barejax.export(double, X, name="f", out=tmp_path, kind="shared")
    with pytest.raises(barejax.Error, match="pip install ziglang"):
        barejax.export(double, X, name="f", out=tmp_path, kind="wasm")


def test_a_failed_build_leaves_earlier_output_whole(tmp_path, monkeypatch):
    def contents():
        return {path.name: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}

    barejax.export(double, X, name="f", out=tmp_path, kind="shared")
    (tmp_path / "f.ll").mkdir()
    before = contents()
    monkeypatch.setenv("CC", tools.program("false"))
    for kind, words in (("shared", "the linker failed"), ("llvm", "f.ll: it is a folder")):
        with pytest.raises(barejax.Error, match=words):
            barejax.export(double, 1, name="f", out=tmp_path, kind=kind)
    assert contents() == before


def test_a_callback_is_refused_at_its_line(tmp_path):
    def f(x):
        return jax.pure_callback(np.sort, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    with pytest.raises(
        barejax.Error, match=rf"test_interface.py:{f.__code__.co_firstlineno + 1}: .* callback"
    ):
        barejax.export(f, X, name="f", out=tmp_path / "out")
    assert not os.listdir(tmp_path)


def test_the_users_c_functions_are_linked_or_left_undefined(tmp_path):
    gain = jax.extend.core.Primitive("gain")
    gain.def_abstract_eval(lambda x: x)

    @barejax.register_lowering(gain)
    def call_gain(ctx, x):
        ctx.declare("gain", [x.type], [x.type])
        return ops.call("gain", [x], [x.type])

    source = tmp_path / "-my gain.c"
    source.write_text("#include <math.h>\nfloat gain(float x) { return cbrtf(x); }\n")
    export = functools.partial(
        barejax.export, lambda x: gain.bind(x) + 1, X[0], name="f", out=tmp_path
    )
    assert tools.undefined_symbols(export(kind="object").files[0]) == {"gain"}
    with pytest.raises(barejax.Error, match=r"(?s)gain.*link="):
        export(kind="shared")
    assert tools.run(export(kind="executable", link=[source]).files[0], 8) == "3.0\n"


def test_a_size_that_python_would_treat_otherwise_is_refused(tmp_path):
    def f(x):
        return x if x.shape[0] % 2 == 0 else -x

    with pytest.raises(barejax.Error, match=r"(?s)test_interface.py.*fixed size"):
        barejax.export(f, X, name="f", out=tmp_path, shapes=("n",), capture="trace")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(
            ({"name": name}, "cannot name a C function")
            for name in ("", "2x", "a-b", "../f", "int", "main", "tanh", "features", "f\n", None)
        ),
        ({"kind": "dll"}, "The kinds are object, static"),
        ({"target": "z80"}, "The targets are host"),
        ({"target": "mips-unknown-linux-gnu"}, "little-endian"),
        ({"cpu": "pentium9"}, "'pentium9' is not a recognized processor"),
        ({"cpu": "a b"}, "is not a CPU"),
        ({"target": "x86_64-linux", "cpu": "i386"}, "LLVM cannot build"),
        ({"kind": "executable", "target": "cortex-m4"}, "link it into your firmware"),
        ({"kind": "wasm", "target": "riscv32"}, "for the target wasm32"),
        ({"link": [__file__]}, "runs no linker"),
        ({"kind": "shared", "link": ["-lm"]}, "there is no file"),
        ({"shapes": ("n, m",)}, "argument x has shape"),
        ({"shapes": ("2*n",)}, "argument x has size 3"),
        ({"out": None}, "takes a path"),
        ({"out": __file__, "kind": "mlir"}, "not a folder"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, words):
    with pytest.raises(barejax.Error, match=words):
        barejax.export(double, X, **{"name": "f", "out": tmp_path} | options)


def test_a_cpu_gives_its_abilities():
    v3 = find_target("x86_64-linux", "x86-64-v3")
    assert (v3.vector_bits, v3.has_fma, v3.has_rounding, v3.small_code) == (256, True, True, False)
    assert find_target("x86_64-linux", "x86-64-v4").vector_bits == 512
    m7 = find_target("thumbv7em-none-eabihf", "cortex-m7")
    assert (m7.triple, m7.pointer_bits, m7.has_sqrt, m7.small_code) == (
        NAMED["cortex-m4"].triple,
        32,
        True,
        True,
    )
    assert find_target("riscv32", "generic-rv32+m+f+d").has_fma


@pytest.mark.parametrize("name", NAMED)
def test_the_named_targets_claim_only_what_llvm_finds(name):
    named = NAMED[name]
    found = find_target(named.triple, ",".join(filter(None, (named.cpu, named.features))))
    for ability in (
        "pointer_bits",
        "vector_bits",
        "has_fma",
        "has_rounding",
        "has_sqrt",
        "small_code",
        "dot_unit",
        "vector_float_bits",
    ):
        assert getattr(named, ability) == getattr(found, ability), ability


def test_a_policy_for_cortex_m4_is_small_and_self_contained(tmp_path):
    exported = barejax.export(policy, normal(8), name="policy", out=tmp_path, target="cortex-m4")
    assert exported.code_bytes < 4000
    assert abs(exported.weight_bytes - 4 * (9 * 64 + 65 * 64 + 65 * 2)) < 512
    assert all("mem" in symbol for symbol in tools.undefined_symbols(exported.files[0]))
    sections = tools.run(tools.program("readelf"), "-SW", exported.files[0])
    assert ".data" not in sections and ".bss" not in sections
