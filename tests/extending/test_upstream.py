"""Upstream's passes and schedules keep the answers right, before whichever stage they run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from random_programs import checking, jax_arrays, oracles

import barejax
from barejax import Pass

ANY = "!transform.any_op"


def schedule(*steps, root="linalg.matmul", before="optimized"):
    match = f'%op = transform.structured.match ops{{["{root}"]}} in %root : ({ANY}) -> {ANY}'
    functions = f'%fn = transform.structured.match ops{{["func.func"]}} in %root : ({ANY}) -> {ANY}'
    body = "\n".join([match, functions, *steps, "transform.yield"])
    head = f"transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}})"
    return Pass(f"{head} {{\n{body}\n}}", before)


def step(results, text, count, operands=1):
    signature = f"({', '.join([ANY] * operands)}) -> ({', '.join([ANY] * count)})"
    return f"{results} = transform.structured.{text} : {signature}"


def patterns(*names):
    listed = " ".join(f"transform.apply_patterns.{name}" for name in names)
    return f"transform.apply_patterns to %fn {{ {listed} }} : {ANY}"


TILE = step("%tile, %loops:3", "tile_using_for %op tile_sizes [4, 8, 4]", 4)
FORALL = step("%tile, %loop", "tile_using_forall %op tile_sizes [5, 8]", 2)
VECTORIZE = step("%new", "vectorize_children_and_apply_patterns %fn", 1)
MASKED = f"transform.structured.vectorize %tile vector_sizes [4, 8, 4] : {ANY}"
ZEROS = "padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32], padding_dimensions = [0, 1, 2]"
PAD = step("%padded, %pad, %back", f"pad %tile pad_to_multiple_of [4, 8, 4] {{{ZEROS}}}", 3)
CONTRACT = f"transform.structured.vectorize %padded : {ANY}\n" + patterns(
    "vector.transfer_permutation_patterns", "vector.reduction_to_contract"
)
PACK = step("%packed", "pack %op packed_sizes = [4, 8, 4]", 1)
FUSE = (
    f"%user = transform.get_producer_of_operand %op[2] : ({ANY}) -> {ANY}",
    FORALL,
    step("%fused, %into", "fuse_into_containing_op %user into %loop", 2, operands=2),
)
ROWS = step("%tile, %loop", "tile_using_for %op tile_sizes [3]", 2)
AFFINE = "convert-linalg-to-affine-loops"

ON_TENSORS = [
    "linalg-fuse-elementwise-ops,canonicalize,cse",
    "linalg-specialize-generic-ops",
    "linalg-fold-unit-extent-dims",
    "linalg-fold-unit-extent-dims{use-rank-reducing-slices}",
]
ON_MEMREFS = [
    "canonicalize,cse",
    "convert-linalg-to-loops",
    "convert-linalg-to-parallel-loops",
    "linalg-specialize-generic-ops,linalg-fold-unit-extent-dims",
    "buffer-loop-hoisting,promote-buffers-to-stack",
    f"{AFFINE},affine-loop-unroll{{unroll-factor=4}}",
    f"builtin.module(func.func({AFFINE},affine-loop-tile{{tile-size=8}}))",
]
PIPELINES = [
    *(Pass(x, before) for before in ("optimized", "bufferized") for x in ON_TENSORS),
    *(Pass(x, "llvm") for x in ON_MEMREFS),
    Pass("canonicalize,cse,inline,mem2reg", "asm"),
]
SCHEDULES = {
    "tile": schedule(TILE),
    "forall": schedule(FORALL),
    "fuse": schedule(*FUSE),
    "pad": schedule(TILE, PAD),
    "pack": schedule(PACK),
    "masked vectors": schedule(TILE, MASKED),
    "vectors": schedule(TILE, PAD, CONTRACT),
    "outer products": schedule(
        TILE,
        PAD,
        CONTRACT,
        patterns('vector.lower_contraction lowering_strategy = "outerproduct"'),
    ),
    "rows of fused kernels": schedule(ROWS, root="linalg.generic", before="bufferized"),
    "rows of memrefs": schedule(ROWS, root="linalg.generic", before="llvm"),
    "block packing": Pass("linalg-block-pack-matmul{block-factors=4,8,4}"),
}


def network(x, w, b):
    def layer(state):
        h, count = state
        return jnp.tanh(h @ w + b[None, :]), count + 1

    h, _ = lax.while_loop(lambda state: state[1] < 3, layer, (x, 0))
    positive = h > 0
    total = jnp.where(positive, jnp.exp(h), 0).sum(axis=1, keepdims=True)
    return h / (1 + total), positive, h.at[1:].set(h[:-1]).max(axis=0), total.sum()


def inputs(rows, width):
    rng = np.random.default_rng(rows)
    shapes = (rows, width), (width, width), (width,)
    return [(rng.normal(size=shape) / width**0.5).astype(np.float32) for shape in shapes]


def assert_same(actual, expected, tolerance=1e-4):
    for mine, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance)


def check(own, rows, width, shapes="static"):
    arguments = inputs(rows, width)
    actual = barejax.jit(network, passes=[own], shapes=shapes)(*arguments)
    assert_same(actual, jax.jit(network)(*arguments))


def label(own):
    return f"{own.before}-{own.name}"


@pytest.mark.parametrize("before", ["optimized", "bufferized"])
def test_pipelines_on_tensors(before):
    check(Pass(",".join(ON_TENSORS[:3]), before), 9, 11)


@pytest.mark.parametrize("own", PIPELINES[2 * len(ON_TENSORS) + 2 :], ids=label)
def test_later_pipelines(own):
    check(own, 9, 11)


@pytest.mark.parametrize("target", ["cortex-m4", "wasm32"])
def test_vectors_compile_for_32_bit_targets(target, tmp_path):
    options = {"kind": "object", "target": target, "passes": [SCHEDULES["masked vectors"]]}
    barejax.export(jnp.matmul, *inputs(9, 11)[:2], name="f", out=tmp_path, **options)
    assert (tmp_path / "f.o").read_bytes()[:4] == (b"\0asm" if target == "wasm32" else b"\x7fELF")


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(name):
    check(SCHEDULES[name], 9, 11)


@pytest.mark.parametrize("before", ["optimized", "bufferized", "llvm"])
def test_everything_vectorised(before):
    check(schedule(VECTORIZE, before=before), 3, 6)


def test_a_vector_as_large_as_an_array_is_refused():
    with pytest.raises(barejax.Error, match="Tile the operation"):
        check(schedule(VECTORIZE), 1003, 70)


def test_upstream_bufferization():
    def f(x, w, b):
        return jnp.tanh(x @ w + b).at[0].set(b).sum(axis=0), x.T * 2

    arguments = inputs(9, 11)
    assert_same(barejax.jit(f, passes=["one-shot-bufferize"])(*arguments), f(*arguments))
    with pytest.raises(barejax.Error, match="hands it to its next iteration"):
        check("one-shot-bufferize{allow-return-allocs-from-loops}", 9, 11)


def test_affine_fusion_sees_no_two_views_of_one_array():
    def f(x, w, n):
        y = x * 2
        for i in range(n):
            y[i] = np.tanh(y[i] @ w)
        return y.T

    x, w, _ = inputs(5, 6)
    fused = barejax.jit(f, passes=[Pass(f"{AFFINE},affine-loop-fusion", "llvm")])
    assert_same(fused(x, w, 4), f(x, w, 4))


def test_a_schedule_takes_effect():
    lowered = barejax.jit(network, passes=[SCHEDULES["vectors"]]).lower(*inputs(9, 11))
    assert "vector.contract" in lowered.as_text("bufferized")


def test_scratch_that_is_hoisted_out_of_a_parallel_loop_is_not_shared_by_threads():
    def softmax(x):
        e = jnp.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = np.random.default_rng(0).normal(size=(2048, 256)).astype(np.float32)
    for pipeline, is_parallel in (("cse", True), ("buffer-loop-hoisting", False)):
        f = barejax.jit(softmax, passes=[Pass(pipeline, "llvm")], threads=2)
        assert ("@barejax_parallel" in f.lower(x).as_text("llvm")) == is_parallel
        np.testing.assert_allclose(f(x), softmax(x), rtol=1e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("own", [*PIPELINES, *SCHEDULES.values()], ids=label)
@pytest.mark.parametrize("shapes", ["static", ("n, _", None, None)], ids=["static", "symbolic"])
def test_large_and_symbolic_sizes(own, shapes):
    check(own, 1003, 70, shapes)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(64))
def test_random_programs(seed):
    own, made = PIPELINES[seed % len(PIPELINES)], jax_arrays.generate(seed, most_items=20_000)
    program, arguments = oracles.define(made.source), made.inputs[0]
    with jax.enable_x64():
        actual = barejax.jit(program, capture="trace", passes=[own])(*arguments)
        expected = jax.jit(program)(*arguments)
        assert checking.are_equal(
            actual, expected, oracles.rounding(made.source, arguments, expected)
        )
