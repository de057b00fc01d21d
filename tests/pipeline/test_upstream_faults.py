"""Faults in MLIR and LLVM that we steer round.

Each has a test of the right answer, and one that fails once upstream has mended the fault, when
the workaround can go.
"""

import platform
import re
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from against_python import assert_like_python
from against_xla import check
from jax import lax

import barejax
from barejax.backend import codegen, isolated
from barejax.backend.codegen import LlvmModule, target_machine
from barejax.backend.host import describe
from barejax.emit import ops
from barejax.jitted import specializer
from barejax.mlir import ir, passmanager

AVX512 = describe(
    "x86_64-unknown-linux-gnu", "znver4", "+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq"
)


def test_the_manual_lists_each_operation_on_tensors_that_upstream_may_fold():
    """Before adding one, have the random programs make it."""
    source = Path(barejax.__file__).parent
    rules = (
        path.read_text() for name in ("emit", "lowering") for path in (source / name).rglob("*.py")
    )
    emitted = set(re.findall(r'"((?:tensor|linalg)\.(?!yield|index)\w+)"', "".join(rules)))
    page = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    assert emitted == set(re.findall(r"`((?:tensor|linalg)\.\w+)`", page))


def test_the_gradient_of_a_strided_slice_lands_on_the_items_that_were_read():
    slope = barejax.grad(lambda x: (x[::2][1:] ** 2).sum())(np.arange(1, 9, dtype=np.float32))
    assert slope.tolist() == [0, 0, 6, 0, 10, 0, 14, 0]


@pytest.mark.parametrize("edges", [(1, 1), (2, 0), (0, 3)])
def test_a_padding_that_is_then_dilated(edges):
    def fn(x):
        padded = lax.pad(x, 0.0, [(*edges, 0), (1, 2, 0)])
        return lax.pad(padded, 0.0, [(0, 0, 1), (1, 0, 2)])

    check(fn, np.arange(1, 13, dtype=np.float32).reshape(3, 4))


def test_canonicalize_still_folds_a_padding_into_a_fill_without_its_stride():
    text = """
    func.func @f(%x: tensor<3xf32>, %zero: f32) -> tensor<9xf32> {
      %padded = tensor.pad %x low[1] high[1] {
      ^bb0(%i: index):
        tensor.yield %zero : f32
      } : tensor<3xf32> to tensor<5xf32>
      %empty = tensor.empty() : tensor<9xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<9xf32>) -> tensor<9xf32>
      %spread = tensor.insert_slice %padded into %zeros[0] [5] [2]
        : tensor<5xf32> into tensor<9xf32>
      return %spread : tensor<9xf32>
    }"""
    with ops.new_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        assert "[1] [3] [2]" in str(module)  # The right offset is 2.


def double_first(x, count):
    return jnp.where(jnp.arange(len(x)) < count, 2 * x, x)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_where_keeps_the_last_item(dtype):
    with jax.enable_x64():
        for length in (9, 10, 11, 18, 19, 26, 50):
            check(double_first, np.arange(1, length + 1, dtype=dtype), 3)


@pytest.mark.parametrize("length", [10, 18, 26])
def test_code_for_avx512_does_not_duplicate_the_first_of_two_last_items(length, monkeypatch):
    monkeypatch.setattr(specializer, "host_target", lambda: AVX512)
    assembly = barejax.jit(double_first, x64=True).lower(np.ones(length), 3).as_text("asm")
    assert "%zmm" in assembly
    assert "vmovddup" not in assembly


def test_llvm_still_mistranslates_a_vector_padded_with_its_last_lane():
    text = """
    define void @f(ptr %from, ptr %to, <8 x i64> %a, <8 x i64> %b) {
      %chosen = icmp slt <8 x i64> %a, %b
      %two = load <2 x double>, ptr %from, align 8
      %wide = shufflevector <2 x double> %two, <2 x double> poison,
        <8 x i32> <i32 0, i32 1, i32 1, i32 1, i32 1, i32 1, i32 1, i32 1>
      %twice = fadd <8 x double> %wide, %wide
      %all = select <8 x i1> %chosen, <8 x double> %twice, <8 x double> %wide
      %kept = shufflevector <8 x double> %all, <8 x double> poison, <2 x i32> <i32 0, i32 1>
      store <2 x double> %kept, ptr %to, align 8
      ret void
    }"""
    # That instruction gives lanes 0 and 0, where 0 and 1 are asked for.
    assert re.search(r"\bvmovddup\b", LlvmModule(AVX512, text).assembly())


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float64])
def test_a_short_row_that_is_padded_to_a_long_one(dtype):
    def fn(row, flags):
        return lax.pad(row[None], dtype(2), [(0, 39, 0), (0, 24, 0)]) + flags

    with jax.enable_x64():
        check(fn, np.arange(7, dtype=dtype), np.ones((40, 31), np.int8))


def test_llvm_still_aborts_when_it_splits_a_masked_load():
    mask = ", ".join(f"i1 {int(lane < 7)}" for lane in range(16))
    text = f"""
    define void @f(ptr %from, ptr %to, i64 %row) {{
      %first = icmp eq i64 %row, 0
      %one = insertelement <16 x i1> poison, i1 %first, i64 0
      %all = shufflevector <16 x i1> %one, <16 x i1> poison, <16 x i32> zeroinitializer
      %mask = and <16 x i1> %all, <{mask}>
      %items = call <16 x i32> @llvm.masked.load.v16i32.p0(
        ptr align 4 %from, <16 x i1> %mask, <16 x i32> splat (i32 2))
      store <16 x i32> %items, ptr %to
      ret void
    }}"""
    with pytest.raises(isolated.GeneratorFailed, match="unknown LocationSize"):
        isolated.generate(describe(AVX512.triple, "haswell", ""), text.encode())


def test_many_branches_that_differ_only_in_their_operands(monkeypatch):
    monkeypatch.delenv("BAREJAX_STRICT")  # This is the kind of loop that copies.

    def program(a, n, m):
        u, v, total = a, a * 2, 0
        p, q = u[::-1], v[1:]
        for i in range(m % 5):
            total = (total * 3 + p[m % 4]) % 1009
            if p[m % 4] % 2 == 0:
                u[m % 4] = (q[total % 4] + n + 1) % 97
                if i % 3 == 1:
                    u = (v * 2 + 1) % 97
                    p = u
                p, q = q, p
        v[3] = (u[total % 4] + m + 1) % 97
        return total, v

    assert_like_python(program, [(np.arange(100) * k, 2, m) for k in (1, 2) for m in range(5)])


def test_convert_vector_to_llvm_still_merges_blocks():
    text = """
    func.func @f(%which: i1, %a: i32, %b: i32) -> i32 {
      cf.cond_br %which, ^first, ^second
    ^first:
      return %a : i32
    ^second:
      return %b : i32
    }"""
    with ops.new_context():
        module = ir.Module.parse(text)
        manager = passmanager.PassManager.parse("builtin.module(convert-vector-to-llvm)")
        manager.run(module.operation)
        assert str(module).count("return") == 1


def test_an_array_that_is_filled_from_its_end():
    a = np.random.default_rng(1).integers(0, 100, (17, 8), dtype=np.int32)
    got = barejax.jit(lambda a: lax.cummin(a, 0, reverse=True) % 11)(a)
    np.testing.assert_array_equal(got, np.minimum.accumulate(a[::-1], 0)[::-1] % 11)


@pytest.mark.parametrize("rows, columns", [(4, 4), (2, 8), (3, 2)])
def test_an_array_that_is_joined_from_its_middle_after_a_short_loop(rows, columns):
    def fn(v):
        p = lax.fori_loop(0, 3, lambda _, p: jnp.where(p > v, v, p + 1), v)
        return jnp.concatenate([v[:, ::-1], p, v], 1), v

    check(fn, np.arange(rows * columns, dtype=np.float32).reshape(rows, columns))


@pytest.mark.parametrize("lifetime", ["", "call void @llvm.lifetime.start.p0(ptr %array)"])
def test_sroa_still_joins_vectors_before_they_are_made_unless_there_is_a_lifetime(lifetime):
    text = f"""
    define <8 x i32> @f(<4 x i32> %a) {{
      %array = alloca [8 x i32]
      {lifetime}
      %upper = getelementptr i32, ptr %array, i64 4
      store <4 x i32> %a, ptr %upper
      %later = add <4 x i32> %a, %a
      store <4 x i32> %later, ptr %array
      %all = load <8 x i32>, ptr %array
      ret <8 x i32> %all
    }}"""
    code, passes = LlvmModule(AVX512, text), llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    tuning = llvm.create_pipeline_tuning_options()
    passes.run(code.module, llvm.create_pass_builder(target_machine(AVX512), tuning))
    # The passes that follow abort the process over such a module.
    with nullcontext() if lifetime else pytest.raises(RuntimeError, match="does not dominate"):
        code.module.verify()


def doubled_rows(x, out):
    last = (x[0, 0],) * x.shape[1]
    for i in range(len(x)):
        last = tuple(2 * x[i, j] for j in range(x.shape[1]))
        for j, value in enumerate(last):
            out[i, j] = value
    return last


def _last_row(columns, dtype):
    x = np.arange(1000 * columns, dtype=dtype).reshape(-1, columns)
    return list(barejax.jit(doubled_rows, cache=False)(x, x * 0)), list(2 * x[-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("columns", [2, 4, 8])
def test_the_last_row_outlives_a_loop_over_rows_that_fill_a_register(columns, dtype):
    actual, expected = _last_row(columns, dtype)
    assert actual == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs SSE2 code")
def test_llvm_still_takes_that_row_from_the_wrong_lanes(monkeypatch):
    sse2 = describe("x86_64-unknown-linux-gnu", "x86-64", "+sse2")
    monkeypatch.setattr(specializer, "host_target", lambda: sse2)
    monkeypatch.setattr(codegen, "_without_interleave_groups", nullcontext)
    actual, expected = _last_row(2, np.float64)
    assert actual != expected
