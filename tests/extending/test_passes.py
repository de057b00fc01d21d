"""The kinds of pass, their errors, the cache, and the hand-off of edited text."""

import pickle
import re
import sys
from pathlib import Path

import cloudpickle
import jax.numpy as jnp
import numpy as np
import pytest
from barejax.mlir.dialects import arith

import barejax
from barejax import Pass
from barejax.mlir import ir

X = np.arange(1, 7, dtype=np.float32)
STAGES = ("optimized", "bufferized", "llvm", "source", "asm")


def shift(x):
    return x + 3


def named(module, name):
    found = []
    module.operation.walk(lambda op: found.append(op) or ir.WalkResult.ADVANCE)
    return [op for op in found if op.name == name]


def replace_sums(module, by="arith.mulf"):
    for op in named(module, "arith.addf") + named(module, "llvm.fadd"):
        with ir.InsertionPoint(op), op.location:
            name = by if op.name == "arith.addf" else "llvm.fmul"
            new = ir.Operation.create(name, [op.result.type], list(op.operands))
        op.result.replace_all_uses_with(new.result)
        op.erase()


def run(*passes):
    return barejax.jit(shift, passes=passes)(X)


@pytest.mark.parametrize("before", STAGES)
def test_an_edit_before_any_stage_takes_effect(before):
    np.testing.assert_array_equal(run(Pass(replace_sums, before)), X * 3)


def test_passes_run_in_order_and_see_their_stage():
    seen = []

    def note(name):
        return lambda module: seen.append((name, str(module)))

    run(Pass(note("asm"), "asm"), note("first"), Pass(note("llvm"), "llvm"), note("second"))
    assert [name for name, _ in seen] == ["first", "second", "llvm", "asm"]
    for (_, text), word in zip(seen, ("tensor<", "tensor<", "memref<", "llvm.func")):
        assert word in text


def test_patterns_apply_until_none_matches():
    to_product = {arith.AddFOp: lambda op: arith.subf(*op.operands)}
    to_product["arith.subf"] = lambda op: arith.MulFOp(op.lhs, op.rhs)
    np.testing.assert_array_equal(run(Pass(to_product)), X * 3)


def test_a_pattern_may_build_something_and_then_decline():
    def declines(op):
        arith.negf(op.lhs)

    patterns = {"arith.addf": lambda op: arith.mulf(*op.operands), "arith.mulf": declines}
    np.testing.assert_array_equal(run(Pass(patterns)), X * 3)


def test_a_program_acts_as_a_pass():
    script = "import sys; print(sys.stdin.read().replace('arith.addf', 'arith.mulf'))"
    np.testing.assert_array_equal(run(Pass.command([sys.executable, "-Sc", script])), X * 3)


def test_the_wheels_own_mlir_opt_acts_as_a_pass():
    tool = Path(ir.__file__).parent / "_mlir_libs" / "torch-mlir-opt"
    f = barejax.jit(lambda x: x * 2 + 1, passes=[Pass.command([tool, "--cse"])])
    np.testing.assert_array_equal(f(X), X * 2 + 1)


def test_a_function_with_passes_can_be_pickled():
    f = barejax.jit(
        shift, passes=["cse", Pass({"arith.addf": lambda op: arith.mulf(*op.operands)})]
    )
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(f))(X), X * 3)


def test_a_crash_in_an_upstream_pass_is_an_error(tmp_path, monkeypatch):
    script = tmp_path / "crash.py"
    script.write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setattr("barejax.pipeline.user_passes.child.__file__", str(script))
    with pytest.raises(barejax.Error, match="`sccp` failed: it crashed MLIR"):
        run("sccp")


def raises(module):
    raise KeyError("no luck")


def drops_the_return(module):
    named(module, "func.return")[0].erase()


def erases_what_is_used(module):
    named(module, "arith.addf")[0].erase()


def renames_main(module):
    named(module, "func.func")[0].attributes["sym_name"] = ir.StringAttr.get("other")


def leaves_a_stranger(module):
    replace_sums(module, by="spirv.FAdd")


NO_OPERATION = """transform.named_sequence @__transform_main(%root: !transform.any_op) {
  %tile, %loop = transform.structured.tile_using_for %root tile_sizes [2]
    : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
  transform.yield
}"""


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("no-such-pass", "`no-such-pass` failed: .*does not refer to a registered pass"),
        ("canonicalize{nonsense=1}", "`canonicalize{nonsense=1}` failed: .*nonsense"),
        ("cse(", r"`cse\(` failed"),
        (Pass("func.func(cse)", "asm"), "holds no `func.func`"),
        ("one-shot-bufferize{bufferize-function-boundaries}", "must keep the function @main"),
        (raises, r"test_passes.py:\d+: the pass `raises` raised KeyError: 'no luck'"),
        (drops_the_return, "`drops_the_return` left invalid IR"),
        (erases_what_is_used, "`erases_what_is_used` raised .*replace_all_uses_with"),
        (renames_main, "`renames_main` must keep the function @main"),
        (leaves_a_stranger, r"test_passes.py:\d+: `spirv.FAdd` has no lowering"),
        (Pass(lambda module: "nonsense", name="garble"), "`garble` failed: its text is not valid"),
        (Pass({"arith.addf": lambda op: arith.addf(op.rhs, op.lhs)}), "never stop matching"),
        (Pass({"arith.addf": lambda op: True}), r"must return None or values of the types \(f32\)"),
        (Pass({"arith.add": lambda op: None}), "there is no operation `arith.add`"),
        (Pass({"nope.add": lambda op: None}), "there is no operation `nope.add`"),
        (Pass(NO_OPERATION, name="tiling"), "`tiling` failed"),
        (Pass.command(["./no-such-program"]), "`./no-such-program` raised FileNotFoundError"),
        (Pass.command([sys.executable, "-Sc", "import sys; sys.exit('bad')"]), "status 1\nbad"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", value)[:30] if isinstance(value, str) else None,
)
def test_a_faulty_pass_is_named(own, message):
    with pytest.raises(barejax.Error, match=re.compile(message, re.DOTALL)):
        run(own)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Pass("cse", before="mlir"),
        lambda: Pass(3),
        lambda: Pass(" "),
        lambda: Pass({"arith.addf": 3}),
        lambda: Pass("cse", dialects=["toy"]),
        lambda: Pass("cse", link=[3]),
        lambda: Pass.command("mlir-opt --cse"),
        lambda: barejax.register_lowering("add"),
    ],
)
def test_bad_arguments(make):
    with pytest.raises(barejax.Error):
        make()


def test_a_changed_pass_never_gets_a_stale_result(tmp_path, monkeypatch):
    monkeypatch.setenv("BAREJAX_CACHE", str(tmp_path))
    runs = []

    def call(by, **options):
        own = Pass(lambda module: runs.append(by) or replace_sums(module, by), **options)
        f = barejax.jit(shift, passes=[own])
        return f(X)[0], f.cache_info().disk_hits

    assert [call(f"arith.{x}") for x in ("mulf", "subf", "mulf")] == [(3, 0), (-2, 0), (3, 1)]
    assert len(runs) == 3
    assert [call("arith.mulf", version=1), call("arith.subf", version=2)] == [(3, 0), (-2, 0)]
    assert call("arith.subf", version=2) == (-2, 1)
    assert len(runs) == 5
    np.testing.assert_array_equal(run(Pass(lambda module: None, version=2)), X + 3)


def test_the_mlir_stage_is_stock_mlir():
    def f(x, n):
        while x.sum() < n:
            print(x)
            x = jnp.sort(jnp.outer(x, x) @ x)
        return x

    lowered = barejax.jit(f, checks=True).lower(X, 100)
    for stage in ("mlir", "optimized", "bufferized"):
        with ir.Context():
            module = ir.Module.parse(lowered.as_text(stage, locations=True))
            assert module.operation.verify()
            (loop,) = [x for x in named(module, "scf.while") if x.parent.name == "func.func"][:1]
            assert f'test_passes.py":{f.__code__.co_firstlineno + 1}:' in str(loop.location)


def test_source_lines_reach_llvm_and_assembly():
    lowered, line = barejax.jit(shift).lower(X), shift.__code__.co_firstlineno + 1
    assert re.search(rf"!DILocation\(line: {line},", lowered.as_text("llvm"))
    assert re.search(rf"\.loc\s+\d+ {line} ", lowered.as_text("asm"))
    assert "!DI" not in lowered.as_text("llvm", locations=False) + "".join(lowered.llvm_ir()[0])


@pytest.mark.parametrize("stage", ["mlir", "optimized", "bufferized", "llvm"])
def test_edited_text_is_compiled(stage):
    lowered = barejax.jit(shift).lower(X)
    text = lowered.as_text(stage).replace("addf", "mulf").replace("fadd", "fmul")
    edited = barejax.jit(shift, passes=[lowered.edit(stage, text)])
    np.testing.assert_array_equal(edited(X), X * 3)
    assert "mul" in edited.lower(X).as_text("asm")
    with pytest.raises(barejax.Error, match="made from another program"):
        edited(X[:5])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("fadd", "fodd"),
        lambda text: re.sub(r"(%\d+) = (fadd[^%]*)%\d+", r"\1 = \2\1", text),
        lambda text: text.replace("@barejax_entry", "@other"),
    ],
    ids=["syntax", "a value that uses itself", "no entry"],
)
def test_broken_llvm_text_is_an_error(spoil):
    lowered = barejax.jit(shift).lower(X)
    with pytest.raises(barejax.Error, match="edited llvm"):
        run(lowered.edit("llvm", spoil(lowered.as_text("llvm"))))


def test_passes_reach_exported_code(tmp_path):
    barejax.export(shift, X, name="f", out=tmp_path, kind="mlir", passes=[replace_sums])
    assert "arith.mulf" in (tmp_path / "f.mlir").read_text()
    lines = Pass("ensure-debug-info-scope-on-llvm-func", before="asm")
    barejax.export(shift, X, name="g", out=tmp_path, kind="object", passes=[replace_sums, lines])
    data = (tmp_path / "g.o").read_bytes()
    assert b"debug_line" in data and b"test_passes.py" in data
